// The bounds-checked place from which every parser reads, whether of text or of bytes.
//
// A read that does not fit, or finds something else, gives false and does not move.
#ifndef TRV_BASE_CURSOR_H
#define TRV_BASE_CURSOR_H

#include "base/string.h"

typedef struct trv_cursor {
    trv_string input;
    size_t at;
} trv_cursor;

// A cursor at the start of text, past a byte-order mark if there is one.
trv_cursor trv_cursor_of_text(trv_string text);

static inline size_t trv_cursor_left(const trv_cursor *cursor) {
    return cursor->input.size - cursor->at;
}

static inline trv_string trv_cursor_rest(const trv_cursor *cursor) {
    return (trv_string){cursor->input.data + cursor->at, trv_cursor_left(cursor)};
}

// The byte `ahead` places on, or -1 past the end.
static inline int trv_cursor_peek(const trv_cursor *cursor, size_t ahead) {
    return ahead < trv_cursor_left(cursor) ? (unsigned char)cursor->input.data[cursor->at + ahead]
                                           : -1;
}

// Moves past `text` if it comes next.
static inline bool trv_cursor_accept(trv_cursor *cursor, const char *text) {
    size_t size = strlen(text);
    if (size > trv_cursor_left(cursor) ||
        memcmp(cursor->input.data + cursor->at, text, size) != 0) {
        return false;
    }
    cursor->at += size;
    return true;
}

// Moves past the bytes for which `belongs` holds, and gives them.
static inline trv_string trv_cursor_take_while(trv_cursor *cursor, bool (*belongs)(int byte)) {
    size_t start = cursor->at;
    while (trv_cursor_left(cursor) > 0 && belongs(trv_cursor_peek(cursor, 0))) {
        cursor->at++;
    }
    return (trv_string){cursor->input.data + start, cursor->at - start};
}

// ASCII classes, the same in every locale.
static inline bool trv_is_digit(int byte) {
    return byte >= '0' && byte <= '9';
}

static inline bool trv_is_letter(int byte) {
    return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
}

static inline bool trv_is_space(int byte) {
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

// The value of a hexadecimal digit, or -1.
static inline int trv_hex_value(int byte) {
    if (trv_is_digit(byte)) {
        return byte - '0';
    }
    return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'f' ? (byte | 0x20) - 'a' + 10 : -1;
}

// The next `size` bytes, as a view or as a copy. Trivet runs on little-endian processors only, so
// a copy into an integer or a float reads a little-endian one.
bool trv_cursor_take(trv_cursor *cursor, uint64_t size, trv_string *out_bytes);
bool trv_cursor_read(trv_cursor *cursor, void *out_value, size_t size);

// Decimal numbers, as number.h reads them.
bool trv_cursor_parse_u64(trv_cursor *cursor, uint64_t *out_value);
bool trv_cursor_parse_i64(trv_cursor *cursor, int64_t *out_value);
bool trv_cursor_parse_f64(trv_cursor *cursor, double *out_value);

// An error of TRV_INVALID_DATA that starts with the cursor's place: "line 3, column 7: ...".
TRV_FAILS TRV_FORMAT(2, 3) trv_status
    trv_cursor_fail(const trv_cursor *cursor, const char *format, ...);

// Puts the cursor's place before the message of another error.
TRV_MUST_USE trv_status trv_cursor_annotate(const trv_cursor *cursor, trv_status status);

#endif
