// Lines are read in pieces of a fixed size. Counting each piece's line ends bounds its entries, so
// every piece parses straight into its own part of the list, and gaps are closed afterwards.
#include "formats/entry_lines.h"

#include "base/arithmetic.h"

enum {
    PIECE_BYTES = 1 << 18,
};

static bool is_blank(int byte) {
    return byte == ' ' || byte == '\t' || byte == '\r';
}

static bool is_comment_mark(int byte) {
    return byte == '%' || byte == '#';
}

static bool is_in_field(int byte) {
    return byte >= 0 && !is_blank(byte) && byte != '\n' && !is_comment_mark(byte);
}

static void skip_line(trv_cursor *cursor) {
    trv_string rest = trv_cursor_rest(cursor);
    const char *end = memchr(rest.data, '\n', rest.size);
    cursor->at += end ? (size_t)(end - rest.data) + 1 : rest.size;
}

static inline bool skip_blank_lines(trv_cursor *cursor) {
    for (;; skip_line(cursor)) {
        trv_cursor_take_while(cursor, is_blank);
        if (trv_cursor_left(cursor) == 0 || is_in_field(trv_cursor_peek(cursor, 0))) {
            return trv_cursor_left(cursor) > 0;
        }
    }
}

bool trv_lines_skip_blank(trv_cursor *cursor) {
    return skip_blank_lines(cursor);
}

trv_string trv_line_field(trv_cursor *cursor) {
    trv_cursor_take_while(cursor, is_blank);
    return trv_cursor_take_while(cursor, is_in_field);
}

static TRV_FAILS trv_status unexpected(trv_cursor cursor, const char *expected) {
    trv_cursor_take_while(&cursor, is_blank);
    trv_cursor after = cursor;
    trv_string found = trv_line_field(&after);
    return found.size > 0
               ? trv_cursor_fail(&cursor, "expected %s, found '%.*s'", expected, TRV_SHOW(found))
               : trv_cursor_fail(&cursor, "expected %s, found the end of the line", expected);
}

trv_status trv_line_expect_end(trv_cursor *cursor) {
    trv_cursor_take_while(cursor, is_blank);
    if (is_in_field(trv_cursor_peek(cursor, 0))) {
        return unexpected(*cursor, "the end of the line");
    }
    skip_line(cursor);
    return TRV_OK;
}

// Moves past a number of that length if it is a whole field.
static inline bool take_field(trv_cursor *cursor, size_t length) {
    bool is_whole = length > 0 && !is_in_field(trv_cursor_peek(cursor, length));
    cursor->at += is_whole ? length : 0;
    return is_whole;
}

static inline bool read_real(trv_cursor *cursor, double *out_value) {
    trv_cursor_take_while(cursor, is_blank);
    return take_field(cursor, trv_parse_f64(trv_cursor_rest(cursor), out_value));
}

// Programs that print a whole table in one format write 3 as 3.000e+00.
static inline bool read_integer(trv_cursor *cursor, int64_t *out_value) {
    trv_cursor_take_while(cursor, is_blank);
    if (take_field(cursor, trv_parse_i64(trv_cursor_rest(cursor), out_value))) {
        return true;
    }

    trv_cursor after = *cursor;
    double real = 0;
    if (!read_real(&after, &real) || real != floor(real) || fabs(real) >= 0x1p53) {
        return false;
    }
    *out_value = (int64_t)real;
    *cursor = after;
    return true;
}

trv_status trv_line_count(trv_cursor *cursor, const char *what, int64_t *out_count) {
    trv_cursor start = *cursor;
    return read_integer(cursor, out_count) && *out_count >= 0 ? TRV_OK : unexpected(start, what);
}

static TRV_FAILS trv_status bad_index(trv_cursor cursor, int64_t dim) {
    char expected[64];
    trv_format(expected, sizeof expected, "an index from 1 to %lld", (long long)dim);
    return unexpected(cursor, dim == INT64_MAX ? "an index from 1 on" : expected);
}

// An integer is read as one, since a double does not hold every i64.
static inline trv_status read_value(trv_cursor *cursor, trv_value_field field, trv_dtype dtype,
                                    trv_datum *out_value) {
    trv_cursor start = *cursor;
    trv_dtype written = TRV_F64;
    if (field == TRV_VALUES_INTEGER || !trv_dtype_is(dtype, TRV_KIND_FLOAT)) {
        written = read_integer(cursor, &out_value->integer) ? TRV_I64 : TRV_F64;
    }
    if (written == TRV_F64 && field == TRV_VALUES_INTEGER) {
        return unexpected(start, "an integer of 64 bits");
    }
    if (written == TRV_F64 && !read_real(cursor, &out_value->f64)) {
        return unexpected(start, "a number");
    }

    bool fits = dtype == TRV_I32
                    ? written == TRV_I64 && out_value->integer == (int32_t)out_value->integer
                    : dtype != TRV_I64 || written == TRV_I64;
    if (!fits) {
        return unexpected(start,
                          dtype == TRV_I32 ? "a value that fits i32" : "a value that fits i64");
    }
    if (written != dtype) {
        *out_value = trv_datum_cast(written, *out_value, dtype);
    }
    return TRV_OK;
}

static trv_status read_entry(trv_cursor *cursor, trv_value_field field, const trv_entries *entries,
                             size_t at) {
    const trv_type *type = &entries->type;
    for (int axis = 0; axis < type->rank; axis++) {
        trv_cursor start = *cursor;
        int64_t index = 0;
        if (!read_integer(cursor, &index) || index < 1 || index > type->dims[axis]) {
            return bad_index(start, type->dims[axis]);
        }
        trv_index_set(entries->wide, entries->indices[axis].data, at, index - 1);
    }

    trv_datum value = trv_datum_of(1);
    if (field != TRV_VALUES_ABSENT) {
        TRV_TRY(read_value(cursor, field, type->dtype, &value));
    }
    trv_datum_set(type->dtype, entries->values.data, at, value);
    return trv_cursor_accept(cursor, "\n") ? TRV_OK : trv_line_expect_end(cursor);
}

// Nearly every line is digits, single spaces and a number that fits the element type. This reads
// one such from byte `start` on and gives the next line's start, or else 0: read_entry then takes
// it.
static inline size_t read_usual_entry(trv_string text, size_t start, trv_value_field field,
                                      const trv_entries *entries, size_t at) {
    const trv_type *type = &entries->type;
    const char *next = text.data + start;
    const char *end = text.data + text.size;
    for (int axis = 0; axis < type->rank; axis++) {
        uint64_t index = 0;
        size_t length = trv_parse_u64((trv_string){next, end - next}, &index);
        next += length;
        if (length == 0 || index - 1 >= (uint64_t)type->dims[axis] || next == end ||
            !trv_is_space(*next)) {
            return 0;
        }
        trv_index_set(entries->wide, entries->indices[axis].data, at, (int64_t)index - 1);
        next += *next == ' ' || *next == '\t';
    }

    double value = 1;
    if (field != TRV_VALUES_ABSENT) {
        size_t length = trv_parse_f64((trv_string){next, end - next}, &value);
        bool needs_integer =
            field == TRV_VALUES_INTEGER || (type->dtype != TRV_F64 && type->dtype != TRV_F32);
        if (length == 0 ||
            (needs_integer && !(fabs(value) < INT32_MAX && value == (int32_t)value))) {
            return 0;
        }
        next += length;
    }

    int64_t integer = type->dtype == TRV_BOOL   ? value != 0
                      : fabs(value) < INT32_MAX ? (int64_t)value
                                                : 0;
    trv_datum_set(type->dtype, entries->values.data, at, (trv_datum){(float)value, value, integer});
    next += next < end && *next == '\r';
    return next < end && *next == '\n' ? (size_t)(next + 1 - text.data) : 0;
}

bool trv_lines_find_comment(trv_cursor cursor, const char *label, trv_cursor *out_place) {
    trv_cursor first_field = cursor;
    skip_blank_lines(&first_field);
    for (; cursor.at < first_field.at; skip_line(&cursor)) {
        trv_cursor_take_while(&cursor, is_blank);
        trv_cursor_take_while(&cursor, is_comment_mark);
        trv_cursor_take_while(&cursor, is_blank);
        if (trv_cursor_accept(&cursor, label)) {
            *out_place = cursor;
            return true;
        }
    }
    return false;
}

trv_status trv_lines_read_fill(trv_cursor cursor, trv_dtype dtype, trv_datum *out_fill) {
    *out_fill = trv_datum_of(0);
    return trv_lines_find_comment(cursor, TRV_FILL_LABEL, &cursor)
               ? read_value(&cursor, TRV_VALUES_REAL, dtype, out_fill)
               : TRV_OK;
}

typedef struct piece {
    trv_range bytes;
    size_t first_entry;
    size_t count; // Of lines, until the piece is parsed, and then of entries.
} piece;

typedef struct reader {
    trv_cursor body;
    trv_value_field field;
    trv_entries *entries;
    piece *pieces;
    size_t piece_count;
} reader;

// A piece has the lines that start in it.
static size_t piece_start(const reader *self, size_t number) {
    trv_cursor cursor = self->body;
    if (number > 0) {
        cursor.at = TRV_MIN(cursor.at + number * PIECE_BYTES - 1, cursor.input.size);
        skip_line(&cursor);
    }
    return cursor.at;
}

static void count_lines(void *context, size_t number, size_t worker) {
    (void)worker;
    const reader *self = context;
    const char *text = self->body.input.data;
    trv_range bytes = {piece_start(self, number), piece_start(self, number + 1)};

    // Blocks of a constant length, with a narrow count, are what compilers vectorize.
    size_t count = bytes.start < bytes.end && text[bytes.end - 1] != '\n';
    size_t at = bytes.start;
    for (; bytes.end - at >= 128; at += 128) {
        uint8_t in_block = 0;
        for (size_t i = 0; i < 128; i++) {
            in_block += text[at + i] == '\n';
        }
        count += in_block;
    }
    for (; at < bytes.end; at++) {
        count += text[at] == '\n';
    }
    self->pieces[number] = (piece){bytes, 0, count};
}

static trv_status parse_piece(void *context, size_t number, size_t worker) {
    (void)worker;
    const reader *self = context;
    piece *part = &self->pieces[number];
    trv_string text = {self->body.input.data, part->bytes.end};

    size_t at = part->first_entry;
    for (size_t start = part->bytes.start; start < text.size; at++) {
        size_t next = read_usual_entry(text, start, self->field, self->entries, at);
        if (next == 0) {
            trv_cursor cursor = {text, start};
            if (!skip_blank_lines(&cursor)) {
                break;
            }
            TRV_TRY(read_entry(&cursor, self->field, self->entries, at));
            next = cursor.at;
        }
        start = next;
    }
    part->count = at - part->first_entry;
    return TRV_OK;
}

static void move_items(void *items, size_t size, size_t to, const piece *part) {
    memmove((char *)items + to * size, (char *)items + part->first_entry * size,
            part->count * size);
}

static trv_status read_pieces(trv_runtime *runtime, reader *self) {
    trv_pool_run(runtime->pool, self->piece_count, count_lines, self);
    size_t line_count = 0;
    for (size_t i = 0; i < self->piece_count; i++) {
        self->pieces[i].first_entry = line_count;
        line_count += self->pieces[i].count;
    }

    trv_entries *entries = self->entries;
    TRV_TRY(trv_entries_reserve(entries, line_count));
    TRV_TRY(trv_pool_try(runtime->pool, self->piece_count, parse_piece, self));

    for (const piece *part = self->pieces; part < self->pieces + self->piece_count; part++) {
        if (part->first_entry > entries->count) {
            for (int axis = 0; axis < entries->type.rank; axis++) {
                move_items(entries->indices[axis].data, trv_index_size(entries->wide),
                           entries->count, part);
            }
            move_items(entries->values.data, trv_dtype_size(entries->type.dtype), entries->count,
                       part);
        }
        entries->count += part->count;
    }
    return TRV_OK;
}

trv_status trv_entry_lines_read(trv_runtime *runtime, trv_cursor cursor, trv_value_field field,
                                trv_entries *entries) {
    reader self = {cursor, field, entries};
    self.piece_count = trv_divide_up(trv_cursor_left(&cursor), PIECE_BYTES);
    TRV_TRY(TRV_NEW(&runtime->allocator, self.pieces, self.piece_count));
    trv_status status = read_pieces(runtime, &self);
    trv_free(&runtime->allocator, self.pieces);
    return status;
}

trv_cursor trv_entry_lines_find(trv_cursor cursor, size_t entry) {
    for (; skip_blank_lines(&cursor) && entry > 0; entry--) {
        skip_line(&cursor);
    }
    return cursor;
}

trv_status trv_entry_lines_check_count(trv_cursor declaration, trv_cursor body, uint64_t expected,
                                       size_t found) {
    if (found > expected) {
        trv_cursor extra = trv_entry_lines_find(body, expected);
        return trv_cursor_fail(&extra,
                               "expected %llu entries, found %zu: this is the first too many",
                               (unsigned long long)expected, found);
    }
    if (found < expected) {
        return trv_cursor_fail(&declaration, "expected %llu entries, but the file ends after %zu",
                               (unsigned long long)expected, found);
    }
    return TRV_OK;
}
