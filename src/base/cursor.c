#include "base/cursor.h"

#include "base/number.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are read as they lie in memory");

trv_cursor trv_cursor_of_text(trv_string text) {
    trv_cursor cursor = {{text.data ? text.data : "", text.size}, 0};
    trv_cursor_accept(&cursor, "\xEF\xBB\xBF");
    return cursor;
}

bool trv_cursor_take(trv_cursor *cursor, uint64_t size, trv_string *out_bytes) {
    *out_bytes = (trv_string){"", 0};
    if (size > trv_cursor_left(cursor)) {
        return false;
    }

    *out_bytes = (trv_string){cursor->input.data + cursor->at, size};
    cursor->at += size;
    return true;
}

bool trv_cursor_read(trv_cursor *cursor, void *out_value, size_t size) {
    trv_string bytes;
    if (!trv_cursor_take(cursor, size, &bytes)) {
        memset(out_value, 0, size);
        return false;
    }

    memcpy(out_value, bytes.data, size);
    return true;
}

static bool advance(trv_cursor *cursor, size_t length) {
    cursor->at += length;
    return length > 0;
}

bool trv_cursor_parse_u64(trv_cursor *cursor, uint64_t *out_value) {
    return advance(cursor, trv_parse_u64(trv_cursor_rest(cursor), out_value));
}

bool trv_cursor_parse_i64(trv_cursor *cursor, int64_t *out_value) {
    return advance(cursor, trv_parse_i64(trv_cursor_rest(cursor), out_value));
}

bool trv_cursor_parse_f64(trv_cursor *cursor, double *out_value) {
    return advance(cursor, trv_parse_f64(trv_cursor_rest(cursor), out_value));
}

trv_status trv_cursor_annotate(const trv_cursor *cursor, trv_status status) {
    if (!status) {
        return TRV_OK;
    }
    if (trv_string_starts_with(cursor->input, "\xFF\xFE") ||
        trv_string_starts_with(cursor->input, "\xFE\xFF")) {
        trv_status_release(status);
        return trv_fail(TRV_INVALID_DATA, "it is UTF-16: save it as UTF-8");
    }

    size_t line = 1;
    size_t column = 1;
    for (size_t i = trv_cursor_of_text(cursor->input).at; i < cursor->at; i++) {
        char byte = cursor->input.data[i];
        bool starts_character = (byte & 0xC0) != 0x80;
        line += byte == '\n';
        column = byte == '\n' ? 1 : column + starts_character;
    }
    return trv_annotate(status, "line %zu, column %zu", line, column);
}

trv_status trv_cursor_fail(const trv_cursor *cursor, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    trv_status status = trv_fail_list(TRV_INVALID_DATA, format, arguments);
    va_end(arguments);
    return trv_cursor_annotate(cursor, status);
}
