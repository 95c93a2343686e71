// Parses by recursive descent:
//
//     either   = sequence ("|" sequence)*
//     sequence = (atom quantifier?)*
//     atom     = "(" either ")" | "[" class "]" | "." | "^" | "$" | escape | character
//
// Beyond the standard, it takes Python's named groups, a backslash before any punctuation, and a
// brace that starts no quantifier.
#include "text/grammar/regex.h"

#include "base/arithmetic.h"
#include "base/cursor.h"
#include "base/limits.h"
#include "base/number.h"
#include "base/utf8.h"

// In place of a character: an escape such as \d has added its runs to the class.
#define SEVERAL (-1)

typedef struct parser {
    const trv_allocator *allocator;
    trv_cursor cursor;
    size_t depth;
} parser;

// Each rises, and ends in zeros.
static const trv_character_run digits[] = {{'0', '9'}, {0}};
static const trv_character_run word_characters[] = {
    {'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}, {0}};
static const trv_character_run line_ends[] = {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}, {0}};
static const trv_character_run spaces[] = {{'\t', '\r'},
                                           {' ', ' '},
                                           {0xA0, 0xA0},
                                           {0x1680, 0x1680},
                                           {0x2000, 0x200A},
                                           {0x2028, 0x2029},
                                           {0x202F, 0x202F},
                                           {0x205F, 0x205F},
                                           {0x3000, 0x3000},
                                           {0xFEFF, 0xFEFF},
                                           {0}};

static trv_status parse_either(parser *self, trv_regex **out_regex);

static trv_status expected(const parser *self, const char *what) {
    return trv_fail(TRV_INVALID_DATA, "expected %s after %zu bytes", what, self->cursor.at);
}

static trv_status create(parser *self, trv_regex_kind kind, trv_regex **out_regex) {
    TRV_TRY(TRV_NEW(self->allocator, *out_regex, 1));
    (*out_regex)->kind = kind;
    return TRV_OK;
}

static void add_part(trv_regex *parent, trv_regex *part) {
    part->previous = parent->last_part;
    parent->last_part = part;
}

static trv_status add_run(parser *self, trv_regex *class, int32_t first, int32_t last) {
    return TRV_ARRAY_PUSH(self->allocator, &class->runs, (trv_character_run){first, last});
}

// With `is_negated`, adds the gaps between them.
static trv_status add_runs(parser *self, trv_regex *class, const trv_character_run *runs,
                           bool is_negated) {
    int32_t gap = 0;
    for (; runs->last > 0; gap = runs++->last + 1) {
        TRV_TRY(is_negated ? add_run(self, class, gap, runs->first - 1)
                           : add_run(self, class, runs->first, runs->last));
    }
    return is_negated ? add_run(self, class, gap, TRV_LAST_CHARACTER) : TRV_OK;
}

// `count` digits, or with 0 as many as there are.
static trv_status parse_hexadecimal(parser *self, size_t count, int32_t *out_character) {
    size_t taken = 0;
    *out_character = 0;
    for (int digit; (count == 0 || taken < count) && *out_character <= TRV_LAST_CHARACTER &&
                    (digit = trv_hex_value(trv_cursor_peek(&self->cursor, 0))) >= 0;
         taken++) {
        *out_character = 16 * *out_character + digit;
        self->cursor.at++;
    }

    bool is_whole = taken >= TRV_MAX(count, 1) && *out_character <= TRV_LAST_CHARACTER;
    return is_whole ? TRV_OK : expected(self, "a character's hexadecimal number");
}

// After "\u": "{1F600}", "00E9", or a pair of surrogates.
static trv_status parse_code_point(parser *self, int32_t *out_character) {
    if (trv_cursor_accept(&self->cursor, "{")) {
        TRV_TRY(parse_hexadecimal(self, 0, out_character));
        return trv_cursor_accept(&self->cursor, "}") ? TRV_OK : expected(self, "'}'");
    }

    TRV_TRY(parse_hexadecimal(self, 4, out_character));
    if (*out_character >> 10 == 0xD800 >> 10 && trv_cursor_accept(&self->cursor, "\\u")) {
        int32_t low = 0;
        TRV_TRY(parse_hexadecimal(self, 4, &low));
        TRV_TRY(low >> 10 == 0xDC00 >> 10 ? TRV_OK : expected(self, "a low surrogate"));
        *out_character = 0x10000 + ((*out_character & 0x3FF) << 10 | (low & 0x3FF));
    }
    return TRV_OK;
}

// `character` holds the letter or digit that follows a backslash, and gets what the two stand for.
static trv_status parse_escape(parser *self, trv_regex *class, int32_t *character) {
    static const char letters[] = "0tnvfr";
    static const char controls[] = "\0\t\n\v\f\r";
    int letter = *character;
    int small = letter | 0x20;

    if (small == 'd' || small == 'w' || small == 's') {
        *character = SEVERAL;
        return add_runs(self, class,
                        small == 'd'   ? digits
                        : small == 'w' ? word_characters
                                       : spaces,
                        letter != small);
    }
    if (letter == 'x' || letter == 'u') {
        return letter == 'x' ? parse_hexadecimal(self, 2, character)
                             : parse_code_point(self, character);
    }

    const char *found = strchr(letters, letter);
    TRV_REQUIRE(found, TRV_UNSUPPORTED, "'\\%c' is not supported", letter);
    *character = (unsigned char)controls[found - letters];
    return TRV_OK;
}

static trv_status parse_character(parser *self, trv_regex *class, int32_t *out_character) {
    bool is_escaped = trv_cursor_accept(&self->cursor, "\\");
    size_t size = 0;
    *out_character = trv_utf8_decode(trv_cursor_rest(&self->cursor), &size);
    if (*out_character < 0) {
        return expected(self, "a character");
    }

    self->cursor.at += size;
    bool has_meaning = trv_is_letter(*out_character) || trv_is_digit(*out_character);
    return is_escaped && has_meaning ? parse_escape(self, class, out_character) : TRV_OK;
}

// A dash beside a bracket, or after an escape such as \w, stands for itself.
static trv_status parse_class(parser *self, trv_regex *class) {
    trv_cursor *cursor = &self->cursor;
    class->is_negated = trv_cursor_accept(cursor, "^");
    while (!trv_cursor_accept(cursor, "]")) {
        int32_t first = 0;
        TRV_TRY(trv_cursor_left(cursor) > 0 ? TRV_OK : expected(self, "']'"));
        TRV_TRY(parse_character(self, class, &first));
        if (first == SEVERAL) {
            continue;
        }

        int32_t last = first;
        if (trv_cursor_peek(cursor, 1) != ']' && trv_cursor_accept(cursor, "-")) {
            TRV_TRY(parse_character(self, class, &last));
        }
        TRV_TRY(last >= first ? add_run(self, class, first, last)
                              : expected(self, "a range that rises"));
    }
    return TRV_OK;
}

static bool is_in_name(int byte) {
    return trv_is_letter(byte) || trv_is_digit(byte) || byte == '_';
}

static trv_status parse_group(parser *self, trv_regex **out_regex) {
    trv_cursor *cursor = &self->cursor;
    trv_string opening = trv_string_slice(cursor->input, cursor->at - 1, cursor->at + 3);
    if (trv_cursor_accept(cursor, "?") && !trv_cursor_accept(cursor, ":")) {
        bool is_named = (trv_cursor_accept(cursor, "<") || trv_cursor_accept(cursor, "P<")) &&
                        trv_cursor_take_while(cursor, is_in_name).size > 0 &&
                        trv_cursor_accept(cursor, ">");
        TRV_REQUIRE(is_named, TRV_UNSUPPORTED,
                    "a group that looks around or sets flags, as '%.*s' does, is not supported",
                    TRV_SHOW(opening));
    }

    TRV_REQUIRE(++self->depth <= TRV_LIMIT_NESTING, TRV_OUT_OF_RANGE,
                "groups nest more than %d deep", TRV_LIMIT_NESTING);
    TRV_TRY(parse_either(self, out_regex));
    self->depth--;
    return trv_cursor_accept(cursor, ")") ? TRV_OK : expected(self, "')'");
}

static trv_status parse_atom(parser *self, trv_regex **out_regex) {
    trv_cursor *cursor = &self->cursor;
    int next = trv_cursor_peek(cursor, 0);
    if (next == '*' || next == '+' || next == '?') {
        return expected(self, "something to repeat");
    }
    if (trv_cursor_accept(cursor, "(")) {
        return parse_group(self, out_regex);
    }
    if (trv_cursor_accept(cursor, "^") || trv_cursor_accept(cursor, "$")) {
        return create(self, next == '^' ? TRV_REGEX_START : TRV_REGEX_END, out_regex);
    }

    TRV_TRY(create(self, TRV_REGEX_CLASS, out_regex));
    if (trv_cursor_accept(cursor, "[")) {
        return parse_class(self, *out_regex);
    }
    if (trv_cursor_accept(cursor, ".")) {
        return add_runs(self, *out_regex, line_ends, true);
    }

    int32_t character = 0;
    TRV_TRY(parse_character(self, *out_regex, &character));
    return character == SEVERAL ? TRV_OK : add_run(self, *out_regex, character, character);
}

// No automaton holds a count that has to be cut.
static bool parse_count(trv_cursor *cursor, uint32_t *count) {
    trv_string text = trv_cursor_take_while(cursor, trv_is_digit);
    uint64_t value = UINT64_MAX;
    if (text.size > 0) {
        bool fits = trv_parse_u64(text, &value) > 0 && value < UINT32_MAX;
        *count = fits ? (uint32_t)value : UINT32_MAX - 1;
    }
    return text.size > 0;
}

// False, without a move, if there is none.
static bool parse_quantifier(trv_cursor *cursor, uint32_t *out_least, uint32_t *out_most) {
    int sign = trv_cursor_peek(cursor, 0);
    *out_least = sign == '+';
    *out_most = sign == '?' ? 1 : UINT32_MAX;
    if (sign == '*' || sign == '+' || sign == '?') {
        cursor->at++;
        return true;
    }

    trv_cursor ahead = *cursor;
    if (!trv_cursor_accept(&ahead, "{") || !parse_count(&ahead, out_least)) {
        return false;
    }
    if (trv_cursor_accept(&ahead, ",")) {
        parse_count(&ahead, out_most);
    } else {
        *out_most = *out_least;
    }
    if (!trv_cursor_accept(&ahead, "}")) {
        return false;
    }
    *cursor = ahead;
    return true;
}

// A lazy quantifier matches the same texts as a greedy one.
static trv_status parse_repeat(parser *self, trv_regex **out_regex) {
    uint32_t least = 0;
    uint32_t most = 0;
    TRV_TRY(parse_atom(self, out_regex));
    if (!parse_quantifier(&self->cursor, &least, &most)) {
        return TRV_OK;
    }
    trv_cursor_accept(&self->cursor, "?");
    TRV_TRY(least <= most ? TRV_OK : expected(self, "counts that rise"));

    trv_regex *atom = *out_regex;
    TRV_TRY(create(self, TRV_REGEX_REPEAT, out_regex));
    add_part(*out_regex, atom);
    (*out_regex)->least = least;
    (*out_regex)->most = most;
    return TRV_OK;
}

static trv_status parse_either(parser *self, trv_regex **out_regex) {
    TRV_TRY(create(self, TRV_REGEX_EITHER, out_regex));
    do {
        trv_regex *sequence = NULL;
        TRV_TRY(create(self, TRV_REGEX_SEQUENCE, &sequence));
        add_part(*out_regex, sequence);

        for (int next;
             (next = trv_cursor_peek(&self->cursor, 0)) >= 0 && next != '|' && next != ')';) {
            trv_regex *part = NULL;
            TRV_TRY(parse_repeat(self, &part));
            add_part(sequence, part);
        }
    } while (trv_cursor_accept(&self->cursor, "|"));
    return TRV_OK;
}

trv_status trv_regex_parse(trv_arena *arena, trv_string source, const trv_regex **out_regex) {
    parser self = {&arena->allocator, {source}};
    trv_regex *regex = NULL;
    *out_regex = NULL;
    TRV_TRY(parse_either(&self, &regex));
    TRV_TRY(trv_cursor_left(&self.cursor) == 0 ? TRV_OK : expected(&self, "the end, not ')',"));
    *out_regex = regex;
    return TRV_OK;
}
