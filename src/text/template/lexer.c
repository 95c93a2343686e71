// The lexer. It works on a copy of the source that ends in a NUL, so looking ahead needs no check.
#include "text/template/lexer.h"

#include "base/cursor.h"
#include "base/number.h"
#include "base/utf8.h"

typedef struct lexer {
    jinja_state *state;
    const char *start;
    const char *at;
    const char *end;
    size_t open_brackets;
    TRV_ARRAY(jinja_token) tokens;
} lexer;

#define FAIL(in, ...) trv_jinja_error((in)->state, TRV_INVALID_DATA, __VA_ARGS__)

// As Jinja does, turns CR and CRLF into LF and drops one final line break.
static trv_string normalize(jinja_state *state, trv_string source) {
    char *copy = trv_jinja_allocate(state, source.size + 1, 1);
    if (!copy) {
        return trv_string_of("");
    }

    size_t size = 0;
    for (size_t i = 0; i < source.size; i++) {
        if (source.data[i] != '\n' || i == 0 || source.data[i - 1] != '\r') {
            copy[size++] = source.data[i] == '\r' ? '\n' : source.data[i];
        }
    }
    if (size > 0 && copy[size - 1] == '\n') {
        copy[--size] = '\0';
    }
    return (trv_string){copy, size};
}

static void move_to(lexer *in, const char *place) {
    for (; in->at < place; in->at++) {
        in->state->line += *in->at == '\n';
    }
}

static void emit(lexer *in, jinja_token_kind kind, trv_string text, jinja_value literal) {
    JINJA_PUSH(in->state, &in->tokens, (jinja_token){kind, in->state->line, text, literal});
}

// Emits the source up to `end`, and moves past it.
static void consume(lexer *in, jinja_token_kind kind, const char *end, jinja_value literal) {
    emit(in, kind, (trv_string){in->at, end - in->at}, literal);
    move_to(in, end);
}

static bool is_one_of(char byte, const char *set) {
    return byte && strchr(set, byte);
}

static bool starts(const char *place, const char *text) {
    return strncmp(place, text, strlen(text)) == 0;
}

static const char *past_space(const lexer *in, const char *place) {
    jinja_text rest = {place, NULL, in->end - place};
    return trv_jinja_strip(in->state, rest, NULL, JINJA_LEFT).data;
}

// The end of the delimiter at `place` and of the space that it removes, or NULL if it is not there.
static const char *past_delimiter(const lexer *in, const char *place, const char *delimiter) {
    bool is_block = delimiter[0] != '}';
    if (*place == '-' && starts(place + 1, delimiter)) {
        return past_space(in, place + 3);
    }
    if (is_block && *place == '+' && starts(place + 1, delimiter)) {
        return place + 3;
    }
    return starts(place, delimiter) ? place + 2 + (is_block && place[2] == '\n') : NULL;
}

// Emits the text before the tag that opens at `tag`, less the space that the tag removes.
static void emit_text(lexer *in, const char *tag) {
    jinja_text text = {in->at, NULL, tag - in->at};
    size_t kept = trv_jinja_strip(in->state, text, NULL, JINJA_RIGHT).size;

    if (tag < in->end && tag[2] == '-') {
        text.size = kept;
    } else if (tag < in->end && tag[1] != '{' && tag[2] != '+') {
        for (const char *line = tag; line >= in->at + kept; line--) {
            if (line == in->start || line[-1] == '\n') {
                text.size = line - in->at;
                break;
            }
        }
    }

    if (text.size > 0) {
        emit(in, JINJA_TOKEN_TEXT, jinja_bytes(text), jinja_string(text));
    }
    move_to(in, tag);
}

// The value of a digit in any base up to 16, or 16.
static int digit_value(char byte) {
    int value = trv_hex_value(byte);
    return value < 0 ? 16 : value;
}

// `place` is past the backslash. Gives the end of the escape.
static const char *read_escape(lexer *in, const char *place, trv_writer *out) {
    static const char letters[] = "\\'\"abfnrtv";
    if (is_one_of(*place, letters)) {
        trv_write_byte(out, "\\'\"\a\b\f\n\r\t\v"[strchr(letters, *place) - letters]);
        return place + 1;
    }
    if (!is_one_of(*place, "xuU01234567")) {
        trv_write_text(out, *place == '\n' ? "" : "\\");
        return place + (*place == '\n');
    }

    int base = digit_value(*place) < 8 ? 8 : 16;
    int digits = base == 8 ? 3 : *place == 'x' ? 2 : *place == 'u' ? 4 : 8;
    int64_t code = 0;
    for (place += base == 16; digits > 0 && digit_value(*place) < base; digits--) {
        code = code * base + digit_value(*place++);
    }

    if ((base == 16 && digits > 0) || code > 0x10FFFF) {
        FAIL(in, "a string has a malformed escape");
    } else {
        trv_write_utf8(out, code >= 0xD800 && code < 0xE000 ? TRV_REPLACEMENT_CHARACTER : code);
    }
    return place;
}

static void read_string(lexer *in) {
    trv_writer out = {&in->state->arena.allocator};
    const char *place = in->at + 1;
    while (place < in->end && *place != *in->at) {
        if (*place == '\\') {
            place = read_escape(in, place + 1, &out);
        } else {
            trv_write_byte(&out, *place++);
        }
    }

    if (place == in->end) {
        FAIL(in, "a string is not closed");
    } else if (trv_jinja_check(in->state, trv_writer_status(&out))) {
        consume(in, JINJA_TOKEN_LITERAL, place + 1, jinja_name(trv_writer_string(&out)));
    }
}

// Copies digits without the underscores between them.
static const char *copy_digits(const char *place, int base, trv_writer *out) {
    while (digit_value(place[*place == '_']) < base) {
        place += *place == '_';
        trv_write_byte(out, *place++);
    }
    return place;
}

static const char *copy_fraction_and_exponent(const char *place, trv_writer *out) {
    if (*place == '.' && digit_value(place[1]) < 10) {
        trv_write_byte(out, '.');
        place = copy_digits(place + 1, 10, out);
    }

    if (is_one_of(*place, "eE")) {
        size_t lead = 1 + is_one_of(place[1], "+-");
        if (digit_value(place[lead]) < 10) {
            trv_write(out, place, lead);
            place = copy_digits(place + lead, 10, out);
        }
    }
    return place;
}

static jinja_value integer_of(lexer *in, trv_string digits, int base) {
    int64_t integer = 0;
    for (size_t i = 0; i < digits.size; i++) {
        if (!TRV_CHECKED_MULTIPLY(integer, base, &integer) ||
            !TRV_CHECKED_ADD(integer, digit_value(digits.data[i]), &integer)) {
            return JINJA_FAIL(in->state, "an integer does not fit in 64 bits");
        }
    }
    return jinja_integer(integer);
}

static void read_number(lexer *in) {
    int letter = in->at[0] == '0' ? in->at[1] | 0x20 : 0;
    int base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
    trv_writer digits = {&in->state->arena.allocator};
    const char *whole_end = copy_digits(in->at + (base == 10 ? 0 : 2), base, &digits);

    // In `pairs.0.1`, the numbers are indices.
    bool may_be_real = base == 10 && in->at[-1] != '.';
    const char *end = may_be_real ? copy_fraction_and_exponent(whole_end, &digits) : whole_end;
    trv_jinja_check(in->state, trv_writer_status(&digits));

    double real = 0;
    trv_string text = trv_writer_string(&digits);
    trv_parse_f64(text, &real);
    consume(in, JINJA_TOKEN_LITERAL, end,
            end > whole_end ? jinja_real(real) : integer_of(in, text, base));
}

static bool continues_word(char byte) {
    return trv_is_letter(byte) || trv_is_digit(byte) || byte == '_' || byte & 0x80;
}

static void read_symbol(lexer *in) {
    char first = *in->at;
    bool doubled = (is_one_of(first, "*/") && in->at[1] == first) ||
                   (is_one_of(first, "=!<>") && in->at[1] == '=');
    if (!doubled && !is_one_of(first, "+-*/%~[](){}<>=.:|,")) {
        FAIL(in, "unexpected character '%.1s'", in->at);
    }

    in->open_brackets += is_one_of(first, "([{");
    in->open_brackets -= is_one_of(first, ")]}") && in->open_brackets > 0;
    consume(in, JINJA_TOKEN_SYMBOL, in->at + 1 + doubled, jinja_none());
}

static void read_token(lexer *in) {
    if (is_one_of(*in->at, "'\"")) {
        read_string(in);
    } else if (digit_value(*in->at) < 10) {
        read_number(in);
    } else if (continues_word(*in->at)) {
        const char *end = in->at;
        while (continues_word(*end) && past_space(in, end) == end) {
            end++;
        }
        consume(in, JINJA_TOKEN_WORD, end, jinja_none());
    } else {
        read_symbol(in);
    }
}

static const char *past_opening(const char *tag) {
    return tag + 2 + is_one_of(tag[2], "-+");
}

static void read_tag(lexer *in, const char *delimiter) {
    const char *inside = past_opening(in->at);
    consume(in, JINJA_TOKEN_SYMBOL, in->at + 2, jinja_none());
    move_to(in, past_space(in, inside));

    while (in->at < in->end && !in->state->status) {
        const char *end = in->open_brackets == 0 ? past_delimiter(in, in->at, delimiter) : NULL;
        if (end) {
            emit(in, JINJA_TOKEN_SYMBOL, trv_string_of(delimiter), jinja_none());
            move_to(in, end);
            return;
        }

        read_token(in);
        move_to(in, past_space(in, in->at));
    }
}

static void skip_comment(lexer *in) {
    for (const char *place = past_opening(in->at); place < in->end; place++) {
        const char *end = past_delimiter(in, place, "#}");
        if (end) {
            move_to(in, end);
            return;
        }
    }
    FAIL(in, "a comment is not closed");
}

// If `tag` holds just that word, gives the place of its closing delimiter; otherwise NULL.
static const char *match_tag(const lexer *in, const char *tag, const char *word) {
    const char *place = starts(tag, "{%") ? past_space(in, past_opening(tag)) : "";
    if (!starts(place, word)) {
        return NULL;
    }

    place = past_space(in, place + strlen(word));
    return past_delimiter(in, place, "%}") ? place : NULL;
}

// The tag that opens a raw block keeps the line break after it.
static void read_raw(lexer *in, const char *delimiter) {
    move_to(in, *delimiter == '%' ? delimiter + 2 : past_delimiter(in, delimiter, "%}"));

    for (const char *tag = in->at; tag < in->end; tag++) {
        const char *closing = match_tag(in, tag, "endraw");
        if (closing) {
            emit_text(in, tag);
            move_to(in, past_delimiter(in, closing, "%}"));
            return;
        }
    }
    FAIL(in, "a raw block is not closed");
}

static void read_text_and_tag(lexer *in) {
    const char *tag = in->at;
    while (tag < in->end && !(tag[0] == '{' && is_one_of(tag[1], "{%#"))) {
        tag++;
    }
    emit_text(in, tag);
    if (tag == in->end) {
        return;
    }

    const char *raw = match_tag(in, tag, "raw");
    if (raw) {
        read_raw(in, raw);
    } else if (tag[1] == '#') {
        skip_comment(in);
    } else {
        read_tag(in, tag[1] == '{' ? "}}" : "%}");
    }
}

const jinja_token *trv_jinja_tokenize(jinja_state *state, trv_string source) {
    trv_string text = normalize(state, source);
    lexer in = {state, text.data, text.data, text.data + text.size};

    size_t valid = trv_utf8_valid_size(text);
    if (valid < text.size) {
        move_to(&in, text.data + valid);
        FAIL(&in, "the text is not valid UTF-8");
    }

    while (in.at < in.end && !state->status) {
        read_text_and_tag(&in);
    }
    emit(&in, JINJA_TOKEN_END, trv_string_of("the end of the template"), jinja_none());
    return state->status ? NULL : in.tokens.items;
}
