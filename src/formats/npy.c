// NumPy's .npy: "\x93NUMPY", two version bytes, the header's length, the header and the elements.
// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#include <trivet/npy.h>

#include "base/cursor.h"
#include "base/file_output.h"
#include "base/writer.h"
#include "tensor/tensor.h"

#define MAGIC "\x93NUMPY"

enum {
    PREFIX_SIZE = 10, // Of version 1, whose length has 16 bits.
    HEADER_ALIGNMENT = 64,
};

static const char *const type_codes[TRV_PLAIN_DTYPE_COUNT] = {
    [TRV_BOOL] = "b1", [TRV_I8] = "i1",  [TRV_I16] = "i2", [TRV_I32] = "i4", [TRV_I64] = "i8",
    [TRV_U8] = "u1",   [TRV_U16] = "u2", [TRV_U32] = "u4", [TRV_U64] = "u8", [TRV_F16] = "f2",
    [TRV_BF16] = "V2", [TRV_F32] = "f4", [TRV_F64] = "f8",
};

typedef struct npy_header {
    trv_type type;
    bool is_big_endian;
    bool is_fortran_order;
} npy_header;

static bool accept_token(trv_cursor *cursor, const char *token) {
    trv_cursor_take_while(cursor, trv_is_space);
    return trv_cursor_accept(cursor, token);
}

static trv_status expected(const trv_cursor *cursor, const char *what) {
    return trv_fail(TRV_INVALID_DATA, "expected %s at byte %zu of the header", what, cursor->at);
}

static bool is_not_quote(int byte) {
    return byte != '\'' && byte != '"';
}

static bool accept_quote(trv_cursor *cursor) {
    return accept_token(cursor, "'") || accept_token(cursor, "\"");
}

static trv_status read_quoted(trv_cursor *cursor, trv_string *out_text) {
    bool is_open = accept_quote(cursor);
    *out_text = trv_cursor_take_while(cursor, is_not_quote);
    return is_open && accept_quote(cursor) ? TRV_OK : expected(cursor, "a string");
}

static trv_status read_dtype(trv_cursor *cursor, npy_header *header) {
    TRV_REQUIRE(!accept_token(cursor, "["), TRV_UNSUPPORTED, "structured arrays are not supported");
    trv_string description;
    TRV_TRY(read_quoted(cursor, &description));

    bool has_order = description.size > 0 && strchr("<>|=", description.data[0]);
    trv_string code = trv_string_slice(description, has_order, description.size);
    header->is_big_endian = trv_string_starts_with(description, ">");
    for (int dtype = TRV_BOOL; dtype < TRV_PLAIN_DTYPE_COUNT; dtype++) {
        if (trv_string_is(code, type_codes[dtype])) {
            header->type.dtype = dtype;
            return TRV_OK;
        }
    }
    return trv_fail(TRV_UNSUPPORTED,
                    "the type '%.*s' is not supported: expected booleans, integers or real floats",
                    TRV_SHOW(description));
}

static trv_status read_shape(trv_cursor *cursor, trv_type *type) {
    if (!accept_token(cursor, "(")) {
        return expected(cursor, "'('");
    }

    for (type->rank = 0; !accept_token(cursor, ")"); type->rank++) {
        TRV_REQUIRE(type->rank < TRV_MAX_RANK, TRV_UNSUPPORTED, "the array has more than %d axes",
                    TRV_MAX_RANK);
        int64_t *dim = &type->dims[type->rank];
        if (!trv_is_digit(trv_cursor_peek(cursor, 0)) || !trv_cursor_parse_i64(cursor, dim)) {
            return expected(cursor, "a dimension");
        }

        // Python 2 wrote its long integers as 3L.
        trv_cursor_accept(cursor, "L");
        if (!accept_token(cursor, ",") && trv_cursor_peek(cursor, 0) != ')') {
            return expected(cursor, "',' or ')'");
        }
    }
    return TRV_OK;
}

static trv_status read_member(trv_cursor *cursor, npy_header *header) {
    trv_string key;
    TRV_TRY(read_quoted(cursor, &key));
    if (!accept_token(cursor, ":")) {
        return expected(cursor, "':'");
    }

    if (trv_string_is(key, "descr")) {
        return read_dtype(cursor, header);
    }
    if (trv_string_is(key, "shape")) {
        return read_shape(cursor, &header->type);
    }
    TRV_REQUIRE(trv_string_is(key, "fortran_order"), TRV_INVALID_DATA,
                "the header has the unknown key '%.*s'", TRV_SHOW(key));
    header->is_fortran_order = accept_token(cursor, "True");
    return header->is_fortran_order || accept_token(cursor, "False")
               ? TRV_OK
               : expected(cursor, "True or False");
}

static trv_status read_dictionary(trv_cursor *cursor, npy_header *out_header) {
    *out_header = (npy_header){.type.rank = -1};
    if (!accept_token(cursor, "{")) {
        return expected(cursor, "'{'");
    }
    while (!accept_token(cursor, "}")) {
        TRV_TRY(read_member(cursor, out_header));
        accept_token(cursor, ",");
    }

    TRV_REQUIRE(out_header->type.dtype != TRV_DTYPE_NONE && out_header->type.rank >= 0,
                TRV_INVALID_DATA, "the header lacks 'descr' or 'shape'");
    return trv_type_check(&out_header->type);
}

static trv_status read_header(trv_cursor *cursor, npy_header *out_header) {
    TRV_REQUIRE(!trv_string_starts_with(cursor->input, "PK"), TRV_UNSUPPORTED,
                "this is an archive (.npz): save each array with numpy.save");
    TRV_REQUIRE(trv_cursor_accept(cursor, MAGIC), TRV_INVALID_DATA,
                "not a .npy file: it does not start with \"\\x93NUMPY\"");

    uint8_t version[2];
    uint32_t size = 0;
    trv_cursor text = {0};
    bool is_whole = trv_cursor_read(cursor, version, sizeof version);
    TRV_REQUIRE(!is_whole || (version[0] >= 1 && version[0] <= 3), TRV_UNSUPPORTED,
                "expected .npy version 1, 2 or 3, found %d", version[0]);
    TRV_REQUIRE(is_whole && trv_cursor_read(cursor, &size, version[0] == 1 ? 2 : 4) &&
                    trv_cursor_take(cursor, size, &text.input),
                TRV_INVALID_DATA, "the file is cut off inside its header");
    return read_dictionary(&text, out_header);
}

// Walks `from` in its own order, where the first axis runs fastest.
static void copy_from_fortran_order(const trv_type *type, const char *from, char *to) {
    size_t size = trv_dtype_size(type->dtype);
    size_t strides[TRV_MAX_RANK];
    for (int axis = 0; axis < type->rank; axis++) {
        strides[axis] = trv_type_span(type, axis + 1, type->rank) * size;
    }

    int64_t index[TRV_MAX_RANK] = {0};
    size_t offset = 0;
    for (size_t left = trv_type_elements(type); left > 0; left--, from += size) {
        memcpy(to + offset, from, size);
        for (int axis = 0; axis < type->rank; axis++) {
            offset += strides[axis];
            if (++index[axis] < type->dims[axis]) {
                break;
            }
            offset -= strides[axis] * index[axis];
            index[axis] = 0;
        }
    }
}

static void swap_byte_order(trv_tensor *tensor) {
    size_t size = trv_dtype_size(tensor->type.dtype);
    for (size_t at = 0; at < tensor->size; at += size) {
        uint64_t bits = 0;
        memcpy(&bits, (char *)tensor->data + at, size);
        bits = __builtin_bswap64(bits) >> (64 - 8 * size);
        memcpy((char *)tensor->data + at, &bits, size);
    }
}

static trv_status read_array(trv_runtime *runtime, trv_string bytes, trv_tensor **out_tensor) {
    trv_cursor cursor = {bytes};
    npy_header header;
    trv_string elements;
    TRV_TRY(read_header(&cursor, &header));
    TRV_REQUIRE(trv_cursor_take(&cursor, trv_type_bytes(&header.type), &elements), TRV_INVALID_DATA,
                "the file is cut off: %s takes %zu bytes, found %zu", TRV_SHOW_TYPE(&header.type),
                trv_type_bytes(&header.type), trv_cursor_left(&cursor));

    TRV_TRY(trv_tensor_allocate(runtime, &header.type, out_tensor));
    char *data = (*out_tensor)->data;
    if (header.is_fortran_order) {
        copy_from_fortran_order(&header.type, elements.data, data);
    } else {
        memcpy(data, elements.data, elements.size);
    }

    if (header.is_big_endian) {
        swap_byte_order(*out_tensor);
    }
    for (size_t i = 0; header.type.dtype == TRV_BOOL && i < elements.size; i++) {
        data[i] = data[i] != 0;
    }
    return TRV_OK;
}

trv_status trv_npy_load(trv_runtime *runtime, const char *path, trv_tensor **out_tensor) {
    TRV_REQUIRE_ARGUMENT(out_tensor);
    *out_tensor = NULL;
    TRV_REQUIRE_ARGUMENT(runtime);
    TRV_REQUIRE_ARGUMENT(path);

    trv_file *file = NULL;
    TRV_TRY(trv_file_open(&runtime->allocator, path, &file));
    trv_status status = read_array(runtime, file->bytes, out_tensor);
    trv_file_release(file);
    return trv_annotate(status, "%s", path);
}

static trv_status write_header(trv_writer *header, const trv_type *type) {
    trv_write(header, MAGIC "\1\0\0\0", PREFIX_SIZE);
    trv_write_format(header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                     trv_dtype_size(type->dtype) == 1 ? '|' : '<', type_codes[type->dtype]);
    for (int axis = 0; axis < type->rank; axis++) {
        trv_write_format(header, "%s%lld", axis > 0 ? ", " : "", (long long)type->dims[axis]);
    }
    trv_write_text(header, type->rank == 1 ? ",), }" : "), }");
    int padding = (int)(-(header->bytes.count + 1) % HEADER_ALIGNMENT);
    trv_write_format(header, "%*s\n", padding, "");
    TRV_TRY(trv_writer_status(header));

    uint16_t size = header->bytes.count - PREFIX_SIZE;
    memcpy(header->bytes.items + PREFIX_SIZE - sizeof size, &size, sizeof size);
    return TRV_OK;
}

static trv_status write_array(trv_file_output *output, const trv_tensor *tensor) {
    trv_writer header = {output->allocator};
    trv_status status = write_header(&header, &tensor->type);
    if (!status) {
        status = trv_file_output_write(output, header.bytes.items, header.bytes.count);
    }
    trv_writer_free(&header);
    return status ? status : trv_file_output_write(output, tensor->data, tensor->size);
}

trv_status trv_npy_save(const trv_tensor *tensor, const char *path) {
    TRV_REQUIRE_ARGUMENT(tensor);
    TRV_REQUIRE_ARGUMENT(path);
    TRV_REQUIRE(trv_tensor_data(tensor) && trv_dtype_is(tensor->type.dtype, TRV_KIND_PLAIN),
                TRV_UNSUPPORTED,
                "cannot write %s: expected a dense, unquantized tensor in host memory, found %s",
                path, TRV_SHOW_TYPE(&tensor->type));

    trv_file_output output;
    TRV_TRY(trv_file_output_open(&tensor->runtime->allocator, path, &output));
    return trv_file_output_close(&output, write_array(&output, tensor));
}
