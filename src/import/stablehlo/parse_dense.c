// Constants: dense<1.5>, dense<[[1, 2], [3, 4]]> and dense<"0x0000803F">. The type comes after the
// elements, so they are skipped first and read once it is known.
#include "base/arithmetic.h"
#include "import/stablehlo/parser.h"

// Bytes decoded by one task, and by one loop that the compiler turns into vector code.
#define HEX_TASK_SIZE ((size_t)1 << 18)
#define HEX_BLOCK_SIZE 32

static inline uint8_t nibble(uint8_t digit, uint8_t *is_bad) {
    uint8_t is_letter = (uint8_t)((digit | 0x20) - 'a') < 6;
    uint8_t is_digit = (uint8_t)(digit - '0') < 10;
    *is_bad |= !(is_letter | is_digit);
    return (uint8_t)((digit & 15) + (is_letter ? 9 : 0));
}

static inline bool decode_block(uint8_t *restrict bytes, const uint8_t *restrict digits,
                                size_t size) {
    uint8_t is_bad = 0;
    for (size_t i = 0; i < size; i++) {
        uint8_t high = nibble(digits[2 * i], &is_bad);
        bytes[i] = (uint8_t)(high << 4 | nibble(digits[2 * i + 1], &is_bad));
    }
    return !is_bad;
}

typedef struct hex_job {
    uint8_t *bytes;
    size_t size;
    trv_cursor digits;
} hex_job;

static trv_status decode_task(void *context, size_t task, size_t worker) {
    (void)worker;
    const hex_job *job = context;
    const uint8_t *digits = (const uint8_t *)trv_cursor_rest(&job->digits).data;
    size_t at = task * HEX_TASK_SIZE;
    size_t end = TRV_MIN(at + HEX_TASK_SIZE, job->size);

    while (at + HEX_BLOCK_SIZE <= end &&
           decode_block(job->bytes + at, digits + 2 * at, HEX_BLOCK_SIZE)) {
        at += HEX_BLOCK_SIZE;
    }
    for (; at < end; at++) {
        if (!decode_block(job->bytes + at, digits + 2 * at, 1)) {
            trv_cursor place = {job->digits.input, job->digits.at + 2 * at};
            return trv_cursor_fail(&place, "expected two hexadecimal digits");
        }
    }
    return TRV_OK;
}

static trv_status allocate_elements(trv_mlir_parser *parser, trv_mlir_attribute *dense,
                                    bool is_splat) {
    trv_type type = is_splat ? TRV_SCALAR(dense->type->dtype) : *dense->type;
    TRV_TRY(trv_tensor_allocate(parser->import->runtime, &type, &dense->elements));
    trv_status status = trv_tensor_keep(dense->elements, &parser->import->arena);
    trv_tensor_release(dense->elements);
    return status;
}

// Booleans come as a byte each or, from older versions of MLIR, as a bit each.
static void unpack_booleans(trv_tensor *tensor, bool are_bits) {
    uint8_t *bytes = tensor->data;
    for (size_t i = tensor->size; i-- > 0;) {
        bytes[i] = are_bits ? bytes[i / 8] >> (i % 8) & 1 : bytes[i] != 0;
    }
}

// `parser` is at the quote, and the digits end at `end`.
static trv_status parse_hex(trv_mlir_parser *parser, size_t end, trv_mlir_attribute *dense) {
    TRV_TRY(trv_mlir_expect(parser, "\"0x"));
    size_t digit_count = end - parser->cursor.at;
    hex_job job = {.size = digit_count / 2, .digits = parser->cursor};

    size_t whole_size = trv_type_bytes(dense->type);
    bool is_bool = dense->type->dtype == TRV_BOOL;
    bool are_bits = is_bool && job.size == trv_divide_up(whole_size, 8);
    bool is_splat = !are_bits && job.size == trv_dtype_size(dense->type->dtype);
    if (digit_count % 2 != 0 || (job.size != whole_size && !are_bits && !is_splat)) {
        return trv_cursor_fail(&parser->cursor, "expected %zu hexadecimal digits for %s, found %zu",
                               2 * whole_size, TRV_SHOW_TYPE(dense->type), digit_count);
    }

    TRV_TRY(allocate_elements(parser, dense, is_splat));
    job.bytes = dense->elements->data;
    TRV_TRY(trv_pool_try(parser->import->runtime->pool, trv_divide_up(job.size, HEX_TASK_SIZE),
                         decode_task, &job));
    if (is_bool) {
        unpack_booleans(dense->elements, are_bits);
    }
    parser->cursor.at = end + 1;
    return TRV_OK;
}

// The bits of an element in hexadecimal, after "0x".
static bool read_bits(trv_cursor *cursor, size_t size, uint64_t *out_bits) {
    size_t start = cursor->at;
    for (; trv_hex_value(trv_cursor_peek(cursor, 0)) >= 0; cursor->at++) {
        if (*out_bits >> (8 * size - 4) != 0) {
            return false;
        }
        *out_bits = *out_bits * 16 + (uint64_t)trv_hex_value(trv_cursor_peek(cursor, 0));
    }
    return cursor->at > start;
}

// MLIR's integers have no sign, so an i8 may be written as anything from -128 to 255.
static bool read_integer(trv_cursor *cursor, trv_dtype dtype, uint64_t *out_bits) {
    uint64_t greatest = dtype == TRV_BOOL ? 1 : UINT64_MAX >> (64 - 8 * trv_dtype_size(dtype));
    bool is_negative = trv_cursor_accept(cursor, "-");
    if (!trv_cursor_parse_u64(cursor, out_bits) || trv_cursor_peek(cursor, 0) == '.') {
        return false;
    }
    if (!is_negative) {
        return *out_bits <= greatest;
    }
    bool fits = trv_dtype_is(dtype, TRV_KIND_SIGNED) && *out_bits <= greatest / 2 + 1;
    *out_bits = -*out_bits;
    return fits;
}

static bool read_element(trv_cursor *cursor, trv_dtype dtype, uint64_t *out_bits) {
    if (dtype == TRV_BOOL) {
        *out_bits = trv_cursor_accept(cursor, "true");
        return *out_bits || trv_cursor_accept(cursor, "false") ||
               read_integer(cursor, dtype, out_bits);
    }
    if (trv_cursor_accept(cursor, "0x")) {
        return read_bits(cursor, trv_dtype_size(dtype), out_bits);
    }
    if (!trv_dtype_is(dtype, TRV_KIND_FLOAT)) {
        return read_integer(cursor, dtype, out_bits);
    }
    double value = 0;
    bool is_read = trv_cursor_parse_f64(cursor, &value);
    trv_element_set_f64(dtype, out_bits, 0, value);
    return is_read;
}

// Reads the part of `tensor` from `axis` on to `*next`, and moves that along.
static trv_status parse_nested(trv_mlir_parser *parser, const trv_tensor *tensor, int axis,
                               char **next) {
    const trv_type *type = &tensor->type;
    if (axis == type->rank) {
        trv_mlir_peek(parser);
        trv_cursor ahead = parser->cursor;
        uint64_t bits = 0;
        if (!read_element(&ahead, type->dtype, &bits)) {
            return trv_mlir_unexpected(parser, trv_dtype_name(type->dtype));
        }
        parser->cursor = ahead;
        memcpy(*next, &bits, trv_dtype_size(type->dtype));
        *next += trv_dtype_size(type->dtype);
        return TRV_OK;
    }

    TRV_TRY(trv_mlir_expect(parser, "["));
    int64_t count = 0;
    while (count < type->dims[axis] && (count == 0 || trv_mlir_accept(parser, ","))) {
        TRV_TRY(parse_nested(parser, tensor, axis + 1, next));
        count++;
    }
    if (count < type->dims[axis] || !trv_mlir_accept(parser, "]")) {
        return trv_cursor_fail(&parser->cursor, "expected %lld items along axis %d of %s",
                               (long long)type->dims[axis], axis, TRV_SHOW_TYPE(type));
    }
    return TRV_OK;
}

// `parser` is at the first of the elements, whose text ends at `end`.
static trv_status parse_elements(trv_mlir_parser *parser, size_t end, trv_mlir_attribute *dense) {
    int first = trv_mlir_peek(parser);
    if (!trv_type_is_static(dense->type)) {
        return trv_cursor_fail(&parser->cursor, "a constant needs known dimensions");
    }
    if (first == '"') {
        return parse_hex(parser, end, dense);
    }

    size_t count = trv_type_elements(dense->type);
    if (first == '[' && count > end - parser->cursor.at) {
        return trv_cursor_fail(&parser->cursor, "too few elements for %s",
                               TRV_SHOW_TYPE(dense->type));
    }
    bool is_empty = first == '>' && count == 0;
    TRV_TRY(allocate_elements(parser, dense, first != '[' && !is_empty));
    char *next = dense->elements->data;
    return is_empty ? TRV_OK : parse_nested(parser, dense->elements, 0, &next);
}

// Moves past "<...>", and gives the offset at which the elements end.
static trv_status skip_elements(trv_mlir_parser *parser, size_t *out_end) {
    bool is_quoted = trv_mlir_accept(parser, "\"");
    trv_string rest = trv_cursor_rest(&parser->cursor);
    const char *end = memchr(rest.data, is_quoted ? '"' : '>', rest.size);
    if (!end) {
        return trv_cursor_fail(&parser->cursor, "the constant does not end");
    }
    *out_end = parser->cursor.at + (size_t)(end - rest.data);
    parser->cursor.at = *out_end + is_quoted;
    return trv_mlir_expect(parser, ">");
}

trv_status trv_mlir_parse_dense(trv_mlir_parser *parser, trv_mlir_attribute *attribute) {
    TRV_TRY(trv_mlir_expect(parser, "<"));
    trv_mlir_peek(parser);
    trv_mlir_parser elements = *parser;
    size_t first_line = parser->line;

    size_t end = 0;
    trv_mlir_type type;
    TRV_TRY(skip_elements(parser, &end));
    TRV_TRY(trv_mlir_expect(parser, ":"));
    TRV_TRY(trv_mlir_parse_type(parser, &type));
    if (type.leaf_count != 1) {
        return trv_cursor_fail(&elements.cursor, "a constant must be a tensor");
    }
    attribute->kind = TRV_MLIR_DENSE;
    attribute->type = type.leaves;
    attribute->elements = NULL;

    // Once anything is unsupported, only the list of such things is wanted.
    if (parser->import->unsupported.count > 0) {
        return TRV_OK;
    }
    TRV_TRY(parse_elements(&elements, end, attribute));
    parser->line += elements.line - first_line;
    return trv_mlir_expect(&elements, ">");
}
