#include "base/number.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arithmetic.h"

// No double's rounding depends on more digits than this, plus whether any later one is not 0.
enum {
    SIGNIFICANT_DIGITS = 780
};

// The value is digits x 10^exponent.
typedef struct decimal {
    char digits[SIGNIFICANT_DIGITS + 32];
    size_t count;
    uint64_t integer; // The digits as a number, while there are at most 19.
    int64_t exponent;
    bool inexact;
} decimal;

static bool is_digit_at(trv_string text, size_t at) {
    return at < text.size && text.data[at] >= '0' && text.data[at] <= '9';
}

static size_t read_sign(trv_string text, size_t at, bool *out_negative) {
    *out_negative = at < text.size && text.data[at] == '-';
    return at + (*out_negative || (at < text.size && text.data[at] == '+'));
}

static size_t read_magnitude(trv_string text, size_t start, uint64_t *out_value) {
    uint64_t value = 0;
    size_t at = start;
    for (; is_digit_at(text, at); at++) {
        if (!TRV_CHECKED_MULTIPLY(value, 10, &value) ||
            !TRV_CHECKED_ADD(value, text.data[at] - '0', &value)) {
            return 0;
        }
    }

    *out_value = value;
    return at > start ? at : 0;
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

static size_t read_digits(trv_string text, size_t at, bool in_fraction, decimal *number) {
    for (; is_digit_at(text, at); at++) {
        char digit = text.data[at];
        number->exponent -= in_fraction;
        if (number->count == SIGNIFICANT_DIGITS) {
            number->exponent++;
            number->inexact |= digit != '0';
        } else if (number->count > 0 || digit != '0') {
            number->digits[number->count++] = digit;
            number->integer = number->integer * 10 + (uint64_t)(digit - '0');
        }
    }
    return at;
}

static size_t read_exponent(trv_string text, size_t start, decimal *number) {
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
    number->exponent += negative ? -exponent : exponent;
    return at;
}

static double round_decimal(decimal *number) {
    static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                    1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    if (number->count == 0) {
        return 0;
    }

    // Both factors are exact, so one operation rounds correctly.
    if (number->count <= 15 && llabs(number->exponent) < (int64_t)TRV_COUNT_OF(powers)) {
        return number->exponent < 0 ? (double)number->integer / powers[-number->exponent]
                                    : (double)number->integer * powers[number->exponent];
    }

    // Written without a decimal point, the number reads the same in every locale.
    snprintf(number->digits + number->count, sizeof number->digits - number->count, "%se%lld",
             number->inexact ? "1" : "", (long long)number->exponent - number->inexact);
    return strtod(number->digits, NULL);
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

    decimal number;
    number.count = 0;
    number.integer = 0;
    number.exponent = 0;
    number.inexact = false;
    size_t end = read_digits(text, start, false, &number);
    if (end < text.size && text.data[end] == '.' && (end > start || is_digit_at(text, end + 1))) {
        end = read_digits(text, end + 1, true, &number);
    }

    double magnitude = 0;
    if (end > start) {
        end = read_exponent(text, end, &number);
        magnitude = round_decimal(&number);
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
