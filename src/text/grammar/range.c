// The numbers that start with some text fill a few intervals: "12" stands for 12 up to 13, 120 up
// to 130 and so on, and "1.2" for 1.2 up to 1.3. The text may go on while one of them holds a
// number of the range.
#include "text/grammar/range.h"

#include <math.h>

#include "base/arithmetic.h"
#include "base/cursor.h"
#include "base/number.h"
#include "text/grammar/lexer.h"

#define ONE power_of_ten(TRV_LEX_FRACTION_DIGITS)
#define ALL_DIGITS (TRV_LEX_INTEGER_DIGITS + TRV_LEX_FRACTION_DIGITS)

// The first magnitude that cannot be written. Larger ones are read as this.
#define TOO_LARGE power_of_ten(ALL_DIGITS)
#define NO_BOUND (-TOO_LARGE - 1)

// The decimals on either side of a number, which are equal if it is one.
typedef struct enclosure {
    trv_decimal below;
    trv_decimal above;
} enclosure;

static trv_decimal power_of_ten(int64_t exponent) {
    trv_decimal power = 1;
    while (exponent-- > 0) {
        power *= 10;
    }
    return power;
}

static bool is_digit_or_point(int byte) {
    return trv_is_digit(byte) || byte == '.';
}

// `text` is a JSON number, or an infinity.
static enclosure enclose(trv_string text) {
    trv_cursor cursor = {text};
    bool is_negative = trv_cursor_accept(&cursor, "-");
    trv_string digits = trv_cursor_take_while(&cursor, is_digit_or_point);
    int64_t exponent = 0;
    if ((trv_cursor_accept(&cursor, "e") || trv_cursor_accept(&cursor, "E")) &&
        !trv_cursor_parse_i64(&cursor, &exponent)) {
        exponent = trv_cursor_peek(&cursor, 0) == '-' ? INT64_MIN : INT64_MAX;
    }

    size_t point = trv_string_find(digits, trv_string_of("."), 0);
    int64_t place = (int64_t)TRV_MIN(point, digits.size) + TRV_LEX_FRACTION_DIGITS +
                    TRV_MAX(TRV_MIN(exponent, INT64_MAX / 2), INT64_MIN / 2);
    trv_decimal whole = digits.size == 0 ? TOO_LARGE : 0;
    bool has_rest = false;
    for (size_t i = 0; i < digits.size && whole < TOO_LARGE; i++) {
        int digit = i == point ? 0 : digits.data[i] - '0';
        place -= i != point;
        if (digit > 0 && place >= 0) {
            whole = place < ALL_DIGITS ? whole + digit * power_of_ten(place) : TOO_LARGE;
        }
        has_rest |= digit > 0 && place < 0;
    }
    return is_negative ? (enclosure){-whole - has_rest, -whole}
                       : (enclosure){whole, whole + has_rest};
}

// The least decimal above a bound, or with a `side` of -1 the greatest below it, times `side`.
// Most readers round a fraction to a double, so it has to differ from the bound as that too.
static trv_decimal first_beyond(trv_string bound, int side, bool is_integer) {
    enclosure exact = enclose(bound);
    trv_decimal first = (side > 0 ? exact.below : -exact.above) + 1;

    double rounded = 0;
    trv_parse_f64(bound, &rounded);
    trv_number_text next = trv_format_f64(nextafter(side * rounded, INFINITY));
    return is_integer ? first : TRV_MAX(first, enclose(trv_string_of(next.text)).above);
}

static trv_status get_number(const trv_json *schema, const char *key, const trv_json **out_value) {
    double value = 0;
    *out_value = NULL;
    TRV_TRY(trv_json_get_f64(schema, key, &value));
    TRV_REQUIRE(!isnan(value), TRV_INVALID_DATA, "%s: expected a number, found NaN", key);
    return trv_json_get(schema, key, TRV_JSON_NUMBER, out_value);
}

// The lower bound, or with a `side` of -1 the upper one, negated. Draft 4 and OpenAPI 3.0 have a
// flag in place of an exclusive bound.
static trv_status read_bound(const trv_json *schema, int side, bool is_integer,
                             trv_decimal *out_bound) {
    const char *exclusive_key = side > 0 ? "exclusiveMinimum" : "exclusiveMaximum";
    const trv_json *inclusive = NULL;
    const trv_json *exclusive = trv_json_find(schema, exclusive_key);
    TRV_TRY(get_number(schema, side > 0 ? "minimum" : "maximum", &inclusive));
    if (trv_json_kind_of(exclusive) == TRV_JSON_BOOL) {
        exclusive = exclusive->boolean ? inclusive : NULL;
    } else {
        TRV_TRY(get_number(schema, exclusive_key, &exclusive));
    }

    *out_bound = NO_BOUND;
    if (inclusive) {
        enclosure exact = enclose(trv_json_text(inclusive));
        *out_bound = side > 0 ? exact.above : -exact.below;
    }
    if (exclusive) {
        trv_decimal first = first_beyond(trv_json_text(exclusive), side, is_integer);
        *out_bound = TRV_MAX(*out_bound, first);
    }
    return TRV_OK;
}

static trv_decimal common_multiple(trv_decimal a, trv_decimal b) {
    trv_decimal divisor = a;
    for (trv_decimal rest = b; rest != 0;) {
        trv_decimal next = divisor % rest;
        divisor = rest;
        rest = next;
    }
    return a / divisor > TOO_LARGE / b ? TOO_LARGE : a / divisor * b;
}

static trv_status read_step(const trv_json *schema, bool is_integer, trv_decimal *out_step) {
    const trv_json *multiple = NULL;
    TRV_TRY(get_number(schema, "multipleOf", &multiple));

    enclosure step = multiple ? enclose(trv_json_text(multiple)) : (enclosure){1, 1};
    TRV_REQUIRE(step.above > 0, TRV_INVALID_DATA, "multipleOf: expected more than 0, found %.*s",
                TRV_SHOW(trv_json_text(multiple)));
    TRV_REQUIRE(step.below == step.above, TRV_UNSUPPORTED,
                "multipleOf: %.*s has more than %d digits after the point",
                TRV_SHOW(trv_json_text(multiple)), TRV_LEX_FRACTION_DIGITS);
    *out_step = is_integer ? common_multiple(step.above, ONE) : step.above;
    return TRV_OK;
}

trv_status trv_range_read(trv_arena *arena, const trv_json *schema, bool is_integer,
                          const trv_range **out_range) {
    trv_range range = {0};
    *out_range = NULL;
    TRV_TRY(read_bound(schema, 1, is_integer, &range.least));
    TRV_TRY(read_bound(schema, -1, is_integer, &range.most));
    TRV_TRY(read_step(schema, is_integer, &range.step));
    range.most = -range.most;

    if (range.least != NO_BOUND || range.most != -NO_BOUND || trv_json_find(schema, "multipleOf")) {
        trv_range *kept = NULL;
        TRV_TRY(TRV_NEW(&arena->allocator, kept, 1));
        *kept = range;
        *out_range = kept;
    }
    return TRV_OK;
}

// Whether it has a number of that sign, with a magnitude from `low` up to `end`.
static bool meets(const trv_range *range, bool is_negative, trv_decimal low, trv_decimal end) {
    trv_decimal least = is_negative ? TRV_MAX(-range->most, 1) : range->least;
    trv_decimal most = TRV_MIN(end - 1, is_negative ? -range->least : range->most);
    return most >= 0 && most - most % range->step >= TRV_MAX(low, least);
}

bool trv_range_is_empty(const trv_range *range) {
    return !meets(range, false, 0, TOO_LARGE) && !meets(range, true, 0, TOO_LARGE);
}

bool trv_range_has(const trv_range *range, bool is_negative, trv_decimal magnitude) {
    return meets(range, is_negative, magnitude, magnitude + 1);
}

// One with more digits than can be written is in no range.
bool trv_range_has_number(const trv_range *range, trv_string number) {
    enclosure value = enclose(number);
    trv_decimal magnitude = TRV_MAX(value.below, -value.below);
    return value.below == value.above && magnitude < TOO_LARGE &&
           trv_range_has(range, value.below < 0, magnitude);
}

bool trv_range_step(const trv_range *range, bool is_negative, int state, uint32_t digits,
                    uint8_t byte, trv_decimal *magnitude) {
    if (state == TRV_LEX_MINUS) {
        return meets(range, true, 0, TOO_LARGE);
    }
    if (state == TRV_LEX_ZERO || state == TRV_LEX_POINT) {
        return meets(range, is_negative, *magnitude, *magnitude + ONE);
    }
    if (state == TRV_LEX_FRACTION) {
        trv_decimal unit = power_of_ten(TRV_LEX_FRACTION_DIGITS - digits);
        *magnitude += (byte - '0') * unit;
        return meets(range, is_negative, *magnitude, *magnitude + unit);
    }
    if (state != TRV_LEX_INTEGER) {
        return false;
    }

    trv_decimal one = ONE;
    *magnitude = 10 * *magnitude + (byte - '0') * one;
    for (trv_decimal scale = 1; digits <= TRV_LEX_INTEGER_DIGITS; digits++, scale *= 10) {
        if (meets(range, is_negative, *magnitude * scale, (*magnitude + one) * scale)) {
            return true;
        }
    }
    return false;
}
