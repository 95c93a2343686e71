// The JSON writer. It keeps no state: the last byte written says whether a comma is due.
#include "base/utf8.h"
#include "formats/json.h"

static void write_character(trv_writer *writer, int32_t character, bool ascii_only) {
    static const char escaped[] = "\"\\\b\f\n\r\t";
    const char *found = character < 0x80 ? memchr(escaped, character, sizeof escaped - 1) : NULL;

    if (found) {
        trv_write_byte(writer, '\\');
        trv_write_byte(writer, "\"\\bfnrt"[found - escaped]);
    } else if (character >= ' ' && (character <= '~' || !ascii_only)) {
        trv_write_utf8(writer, character);
    } else if (character < 0x10000) {
        trv_write_format(writer, "\\u%04x", character);
    } else {
        int32_t offset = character - 0x10000;
        trv_write_format(writer, "\\u%04x\\u%04x", 0xD800 + offset / 0x400,
                         0xDC00 + offset % 0x400);
    }
}

void trv_json_quote(trv_writer *writer, trv_string string, bool ascii_only) {
    trv_write_byte(writer, '"');
    size_t size = 0;
    for (size_t at = 0; at < string.size; at += size) {
        int32_t character = trv_utf8_decode(trv_string_slice(string, at, string.size), &size);
        write_character(writer, character < 0 ? TRV_REPLACEMENT_CHARACTER : character, ascii_only);
    }
    trv_write_byte(writer, '"');
}

static void separate(trv_writer *writer) {
    trv_string text = trv_writer_string(writer);
    if (text.size > 0 && !strchr("[{:", text.data[text.size - 1])) {
        trv_write_byte(writer, ',');
    }
}

void trv_json_write_bracket(trv_writer *writer, char bracket) {
    if (bracket == '[' || bracket == '{') {
        separate(writer);
    }
    trv_write_byte(writer, bracket);
}

void trv_json_write_string(trv_writer *writer, trv_string string) {
    separate(writer);
    trv_json_quote(writer, string, false);
}

void trv_json_write_key(trv_writer *writer, trv_string key) {
    trv_json_write_string(writer, key);
    trv_write_byte(writer, ':');
}

void trv_json_write_i64(trv_writer *writer, int64_t value) {
    separate(writer);
    trv_write_format(writer, "%lld", (long long)value);
}

void trv_json_open_member(trv_writer *writer, const char *key, char bracket) {
    trv_json_write_key(writer, trv_string_of(key));
    trv_json_write_bracket(writer, bracket);
}

void trv_json_write_text_member(trv_writer *writer, const char *key, const char *text) {
    if (text && text[0]) {
        trv_json_write_key(writer, trv_string_of(key));
        trv_json_write_string(writer, trv_string_of(text));
    }
}

void trv_json_write_integer_member(trv_writer *writer, const char *key, int64_t value) {
    trv_json_write_key(writer, trv_string_of(key));
    trv_json_write_i64(writer, value);
}

void trv_json_write(trv_writer *writer, const trv_json *value) {
    separate(writer);
    switch (trv_json_kind_of(value)) {
    case TRV_JSON_NULL:
        trv_write_text(writer, "null");
        break;
    case TRV_JSON_BOOL:
        trv_write_text(writer, value->boolean ? "true" : "false");
        break;
    case TRV_JSON_NUMBER:
        trv_write_string(writer, trv_json_text(value));
        break;
    case TRV_JSON_STRING:
        trv_json_quote(writer, trv_json_text(value), false);
        break;
    case TRV_JSON_ARRAY:
        trv_write_byte(writer, '[');
        for (size_t i = 0; i < value->count; i++) {
            trv_json_write(writer, &value->items[i]);
        }
        trv_write_byte(writer, ']');
        break;
    case TRV_JSON_OBJECT:
        trv_write_byte(writer, '{');
        for (size_t i = 0; i < value->count; i++) {
            trv_json_write_key(writer, value->members[i].key);
            trv_json_write(writer, &value->members[i].value);
        }
        trv_write_byte(writer, '}');
        break;
    }
}
