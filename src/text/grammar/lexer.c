// JSON strings and numbers (RFC 8259), and UTF-8 (RFC 3629), one byte at a time.
#include "text/grammar/lexer.h"

#include "base/cursor.h"

// A number in a name says how many bytes of that kind are still to come.
enum string_state {
    TEXT = TRV_LEX_START,
    TAIL_1,
    TAIL_2,
    TAIL_3,
    AFTER_E0,
    AFTER_ED,
    AFTER_F0,
    AFTER_F4,
    ESCAPE,
    HEX_1,
    HEX_2,
    HEX_3,
    HEX_4,
    AFTER_D, // \uD starts both ordinary characters and surrogates.
    HIGH_1,
    HIGH_2,
    LOW_BACKSLASH,
    LOW_U,
    LOW_D,
    LOW_SECOND,
};

static int if_between(int value, int low, int high, int next) {
    return value >= low && value <= high ? next : TRV_LEX_REJECT;
}

static int start_character(uint8_t byte) {
    if (byte < 0x80) {
        return byte == '\\' ? ESCAPE : byte < 0x20 || byte == '"' ? TRV_LEX_REJECT : TEXT;
    }
    if (byte < 0xE0) {
        return if_between(byte, 0xC2, 0xDF, TAIL_1);
    }
    if (byte < 0xF0) {
        return byte == 0xE0 ? AFTER_E0 : byte == 0xED ? AFTER_ED : TAIL_2;
    }
    return byte == 0xF0 ? AFTER_F0 : byte == 0xF4 ? AFTER_F4 : if_between(byte, 0xF1, 0xF3, TAIL_3);
}

static int continue_escape(int state, uint8_t byte) {
    int digit = trv_hex_value(byte);
    switch (state) {
    case ESCAPE:
        return byte == 'u' ? HEX_4 : byte && strchr("\"\\/bfnrt", byte) ? TEXT : TRV_LEX_REJECT;
    case HEX_4:
        return if_between(digit, 0, 0xF, digit == 0xD ? AFTER_D : HEX_3);
    case HEX_1:
        return if_between(digit, 0, 0xF, TEXT);
    case AFTER_D:
        return if_between(digit, 0, 0xB, digit < 8 ? HEX_2 : HIGH_2);
    case HIGH_1:
        return if_between(digit, 0, 0xF, LOW_BACKSLASH);
    case LOW_BACKSLASH:
        return byte == '\\' ? LOW_U : TRV_LEX_REJECT;
    case LOW_U:
        return byte == 'u' ? LOW_D : TRV_LEX_REJECT;
    case LOW_D:
        return digit == 0xD ? LOW_SECOND : TRV_LEX_REJECT;
    case LOW_SECOND:
        return if_between(digit, 0xC, 0xF, HEX_2);
    default:
        return if_between(digit, 0, 0xF, state - 1);
    }
}

int trv_lex_string(int state, uint8_t byte) {
    switch (state) {
    case TEXT:
        return start_character(byte);
    case TAIL_1:
    case TAIL_2:
    case TAIL_3:
        return if_between(byte, 0x80, 0xBF, state - 1);
    case AFTER_E0:
        return if_between(byte, 0xA0, 0xBF, TAIL_1);
    case AFTER_ED:
        return if_between(byte, 0x80, 0x9F, TAIL_1);
    case AFTER_F0:
        return if_between(byte, 0x90, 0xBF, TAIL_2);
    case AFTER_F4:
        return if_between(byte, 0x80, 0x8F, TAIL_2);
    default:
        return continue_escape(state, byte);
    }
}

static int add_digit(int state, uint8_t byte, uint32_t *digits) {
    int count = (int)++*digits;
    if (state <= TRV_LEX_MINUS) {
        return byte == '0' ? TRV_LEX_ZERO : TRV_LEX_INTEGER;
    }
    if (state <= TRV_LEX_INTEGER) {
        return if_between(count, 1, state == TRV_LEX_ZERO ? 0 : TRV_LEX_INTEGER_DIGITS,
                          TRV_LEX_INTEGER);
    }
    return state <= TRV_LEX_FRACTION
               ? if_between(count, 1, TRV_LEX_FRACTION_DIGITS, TRV_LEX_FRACTION)
               : if_between(count, 1, TRV_LEX_EXPONENT_DIGITS, TRV_LEX_EXPONENT);
}

int trv_lex_number(int state, uint8_t byte, bool is_integer, uint32_t *digits) {
    if (trv_is_digit(byte)) {
        return add_digit(state, byte, digits);
    }

    *digits = 0;
    if (state == TRV_LEX_START || is_integer) {
        return state == TRV_LEX_START && byte == '-' ? TRV_LEX_MINUS : TRV_LEX_REJECT;
    }
    if (byte == '.') {
        return if_between(state, TRV_LEX_ZERO, TRV_LEX_INTEGER, TRV_LEX_POINT);
    }
    if (byte == 'e' || byte == 'E') {
        return state != TRV_LEX_EXPONENT && trv_lex_number_is_whole(state) ? TRV_LEX_LETTER_E
                                                                           : TRV_LEX_REJECT;
    }
    return state == TRV_LEX_LETTER_E && (byte == '+' || byte == '-') ? TRV_LEX_EXPONENT_SIGN
                                                                     : TRV_LEX_REJECT;
}

bool trv_lex_number_is_whole(int state) {
    return state == TRV_LEX_ZERO || state == TRV_LEX_INTEGER || state == TRV_LEX_FRACTION ||
           state == TRV_LEX_EXPONENT;
}
