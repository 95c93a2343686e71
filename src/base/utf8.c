#include "base/utf8.h"

int32_t trv_utf8_decode(trv_string text, size_t *out_size) {
    *out_size = text.size > 0;
    if (text.size == 0) {
        return TRV_UTF8_INCOMPLETE;
    }

    const uint8_t *bytes = (const uint8_t *)text.data;
    uint8_t lead = bytes[0];
    if (lead < 0x80) {
        return lead;
    }
    if (lead < 0xC2 || lead > 0xF4) {
        return TRV_UTF8_INVALID;
    }

    // The second byte's range rules out overlong forms, surrogates and what lies past U+10FFFF.
    size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    uint8_t lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    uint8_t highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    int32_t code_point = lead & (0x7F >> size);

    for (size_t i = 1; i < size; i++) {
        if (i == text.size) {
            return TRV_UTF8_INCOMPLETE;
        }
        if (bytes[i] < lowest || bytes[i] > highest) {
            return TRV_UTF8_INVALID;
        }

        code_point = code_point << 6 | (bytes[i] & 0x3F);
        *out_size = i + 1;
        lowest = 0x80;
        highest = 0xBF;
    }
    return code_point;
}

size_t trv_utf8_valid_size(trv_string text) {
    size_t at = 0;
    size_t size = 0;
    while (at < text.size &&
           trv_utf8_decode((trv_string){text.data + at, text.size - at}, &size) >= 0) {
        at += size;
    }
    return at;
}

void trv_write_utf8(trv_writer *writer, int32_t code_point) {
    if (code_point < 0x80) {
        trv_write_byte(writer, code_point);
        return;
    }

    int trailing = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
    trv_write_byte(writer, 0xFF80 >> trailing | code_point >> 6 * trailing);
    while (trailing-- > 0) {
        trv_write_byte(writer, 0x80 | (code_point >> 6 * trailing & 0x3F));
    }
}
