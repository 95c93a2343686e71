#include "base/number.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arithmetic.h"

enum {
    // No double's rounding depends on more digits than this, plus whether any later one is not 0.
    SIGNIFICANT_DIGITS = 780,

    // So many digits, and 5 to this power, fit in 64 bits.
    INTEGER_DIGITS = 19,
    HIGHEST_POWER = 27,
};

static bool is_digit_at(trv_string text, size_t at) {
    return at < text.size && text.data[at] >= '0' && text.data[at] <= '9';
}

static size_t read_sign(trv_string text, size_t at, bool *out_negative) {
    *out_negative = at < text.size && text.data[at] == '-';
    return at + (*out_negative || (at < text.size && text.data[at] == '+'));
}

// Appends the digits at `at` to `value`, which wraps.
static inline size_t append_digits(trv_string text, size_t at, uint64_t *value) {
    for (; is_digit_at(text, at); at++) {
        *value = *value * 10 + (uint64_t)(text.data[at] - '0');
    }
    return at;
}

// The same for what is likely to be many: eight bytes are tested and converted at once.
static inline size_t append_many_digits(trv_string text, size_t at, uint64_t *value) {
    const uint64_t each_byte = UINT64_C(0x0101010101010101);
    for (; text.size - at >= 8; at += 8) {
        uint64_t bytes = 0;
        memcpy(&bytes, text.data + at, sizeof bytes);
        bytes ^= each_byte * '0';
        if ((bytes | (bytes + each_byte * (0x80 - 10))) & each_byte * 0x80) {
            break;
        }

        // Neighbours join into numbers of 2, 4 and 8 digits.
        bytes = (bytes * 10 + (bytes >> 8)) & UINT64_C(0x00FF00FF00FF00FF);
        bytes = (bytes * 100 + (bytes >> 16)) & UINT64_C(0x0000FFFF0000FFFF);
        *value = *value * 100000000 + (uint32_t)(bytes * 10000 + (bytes >> 32));
    }
    return append_digits(text, at, value);
}

static inline size_t read_magnitude(trv_string text, size_t start, uint64_t *out_value) {
    uint64_t value = 0;
    size_t end = append_digits(text, start, &value);
    if (end - start > INTEGER_DIGITS) {
        value = 0;
        for (size_t at = start; at < end; at++) {
            if (!TRV_CHECKED_MULTIPLY(value, 10, &value) ||
                !TRV_CHECKED_ADD(value, text.data[at] - '0', &value)) {
                return 0;
            }
        }
    }

    *out_value = value;
    return end > start ? end : 0;
}

size_t trv_parse_u64(trv_string text, uint64_t *out_value) {
    *out_value = 0;
    bool negative = false;
    size_t start = read_sign(text, 0, &negative);
    return negative ? 0 : read_magnitude(text, start, out_value);
}

size_t trv_parse_i64(trv_string text, int64_t *out_value) {
    bool negative = false;
    uint64_t magnitude = 0;
    size_t end = read_magnitude(text, read_sign(text, 0, &negative), &magnitude);
    return TRV_CHECKED_MULTIPLY(magnitude, negative ? -1 : 1, out_value) ? end : 0;
}

static size_t read_exponent(trv_string text, size_t start, int64_t *out_exponent) {
    int letter = start < text.size ? text.data[start] | 0x20 : 0;
    bool negative = false;
    size_t at = read_sign(text, start + 1, &negative);
    if ((letter != 'e' && letter != 'd') || !is_digit_at(text, at)) {
        return start;
    }

    int64_t exponent = 0;
    for (; is_digit_at(text, at); at++) {
        exponent = TRV_MIN(exponent * 10 + (text.data[at] - '0'), INT64_C(1) << 50);
    }
    *out_exponent = negative ? -exponent : exponent;
    return at;
}

static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(1023 + exponent) << 52;
    double power = 0;
    memcpy(&power, &bits, sizeof power);
    return power;
}

// digits x 10^exponent is digits x 5^exponent x 2^exponent, and the first product or quotient is
// exact in 128 bits but for a remainder. That sets the lowest bit, far below those that a double
// keeps, so the conversion rounds as it would the true value.
static double round_short(uint64_t digits, int exponent) {
    static const uint64_t low_powers[] = {1, 5, 25, 125, 625, 3125, 15625, 78125};
    static const uint64_t high_powers[] = {1, 390625, 152587890625, 59604644775390625};
    uint64_t power = low_powers[abs(exponent) % 8] * high_powers[abs(exponent) / 8];
    if (digits < UINT64_C(1) << 53 && power < UINT64_C(1) << 53) {
        // Both are exact as doubles, so one operation on them rounds correctly.
        double a = (double)(int64_t)digits;
        double b = (double)(int64_t)power;
        return (exponent < 0 ? a / b : a * b) * power_of_two(exponent);
    }
    if (exponent >= 0) {
        return (double)((__uint128_t)digits * power) * power_of_two(exponent);
    }

    // The quotient gets 62 or 63 bits.
    int shift = 62 + __builtin_clzll(digits) - __builtin_clzll(power);
    __uint128_t scaled = (__uint128_t)digits << shift;
    uint64_t quotient = (uint64_t)(scaled / power);
    bool is_inexact = quotient * power != (uint64_t)scaled;
    return (double)(int64_t)(quotient | is_inexact) * power_of_two(exponent - shift);
}

// The same for any digits, which may have a point among them, through the C library.
static __attribute__((noinline)) double round_long(trv_string digits, int64_t exponent) {
    char text[SIGNIFICANT_DIGITS + 32] = "0";
    size_t count = 1;
    bool is_inexact = false;
    for (size_t at = 0; at < digits.size; at++) {
        char digit = digits.data[at];
        if (digit != '.' && count > SIGNIFICANT_DIGITS) {
            exponent++;
            is_inexact |= digit != '0';
        } else if (digit != '.' && (count > 1 || digit != '0')) {
            text[count++] = digit;
        }
    }

    // Written without a decimal point, the number reads the same in every locale.
    snprintf(text + count, sizeof text - count, "%se%lld", is_inexact ? "1" : "",
             (long long)exponent - is_inexact);
    return strtod(text, NULL);
}

static bool fits_integer(trv_string digits, size_t count) {
    for (size_t at = 0; count > INTEGER_DIGITS && digits.data[at] <= '0'; at++) {
        count -= digits.data[at] == '0';
    }
    return count <= INTEGER_DIGITS;
}

static size_t read_word(trv_string text, size_t at, double *out_value) {
    static const char *const words[] = {"infinity", "inf", "nan"};
    for (size_t i = 0; i < TRV_COUNT_OF(words); i++) {
        size_t end = at + strlen(words[i]);
        if (trv_string_is_any_case(trv_string_slice(text, at, end), words[i])) {
            *out_value = words[i][0] == 'n' ? NAN : INFINITY;
            return end;
        }
    }
    return 0;
}

size_t trv_parse_f64(trv_string text, double *out_value) {
    bool negative = false;
    size_t start = read_sign(text, 0, &negative);

    uint64_t integer = 0;
    size_t point = append_digits(text, start, &integer);
    size_t end = point;
    if (end < text.size && text.data[end] == '.' && (end > start || is_digit_at(text, end + 1))) {
        end = append_many_digits(text, point + 1, &integer);
    }

    double magnitude = 0;
    if (end > start) {
        trv_string digits = {text.data + start, end - start};
        size_t fraction = end > point ? end - point - 1 : 0;
        int64_t exponent = 0;
        end = read_exponent(text, end, &exponent);
        exponent -= (int64_t)fraction;

        if (!fits_integer(digits, point - start + fraction) || llabs(exponent) > HIGHEST_POWER) {
            magnitude = round_long(digits, exponent);
        } else if (integer > 0) {
            magnitude = round_short(integer, (int)exponent);
        }
    } else {
        end = read_word(text, start, &magnitude);
    }
    *out_value = negative ? -magnitude : magnitude;
    return end;
}

trv_number_text trv_format_f64(double value) {
    trv_number_text result = {{0}};
    for (int digits = isnormal(value) ? 15 : 1; digits <= 17; digits++) {
        double read_back = 0;
        trv_format(result.text, sizeof result.text, "%.*g", digits, value);
        if (trv_parse_f64(trv_string_of(result.text), &read_back) && read_back == value) {
            break;
        }
    }
    return result;
}

size_t trv_format_list(char *buffer, size_t size, const char *format, va_list arguments) {
    // The C locale is built in, so asking for it allocates nothing.
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    locale_t host = uselocale(plain);
    int length = vsnprintf(buffer, size, format, arguments);
    uselocale(host);
    if (plain) {
        freelocale(plain);
    }
    return length < 0 ? 0 : (size_t)length;
}

size_t trv_format(char *buffer, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t length = trv_format_list(buffer, size, format, arguments);
    va_end(arguments);
    return length;
}
