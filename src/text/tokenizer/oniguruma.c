// Rewrites a regular expression from Oniguruma's dialect to PCRE2's. Where the two differ:
//
//   \s \w \h \b     other sets of characters          spelled out
//   [a[bc]] [a&&b]  literal text to PCRE2             alternatives and lookaheads
//   \p{Han}         a script, without its extensions  \p{sc:Han}
//   x{1,3}+ x{2}?   a repeat of a repeat              (?:x{1,3})+
//   x{,3} \u00E9    unknown to PCRE2                  x{0,3} \x{00E9}
//   (?m)            the dot takes line ends           (?s)
#include "text/tokenizer/oniguruma.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/arithmetic.h"
#include "base/cursor.h"
#include "base/limits.h"
#include "base/utf8.h"

// Unicode's White_Space and word characters, as members of a class. PCRE2's own \s also takes
// U+180E, and its \w leaves out marks.
#define SPACE_MEMBERS "\\t-\\r\\x{85}\\p{Z}"
#define ALPHABETIC_MEMBERS                                                       \
    "\\p{L}\\p{Nl}\\x{24B6}-\\x{24E9}\\x{1F130}-\\x{1F149}\\x{1F150}-\\x{1F169}" \
    "\\x{1F170}-\\x{1F189}"
#define WORD_MEMBERS ALPHABETIC_MEMBERS "\\p{M}\\p{Nd}\\p{Pc}"

// Outside a class, Oniguruma also counts Latin-1's superscripts and fractions as word characters.
#define BARE_WORD_MEMBERS WORD_MEMBERS "\\x{B2}\\x{B3}\\x{B9}\\x{BC}-\\x{BE}"
#define WORD "[" BARE_WORD_MEMBERS "]"

// Before 10.40, a script's bare name meant the script alone.
#define HAS_SCRIPT_PREFIX (PCRE2_MINOR >= 40)

static const struct {
    char escape;
    const char *name;
    const char *members;
} named_sets[] = {
    {'s', "space", SPACE_MEMBERS},
    {'w', "word", WORD_MEMBERS},
    {'d', "digit", "\\p{Nd}"},
    {'h', "xdigit", "0-9A-Fa-f"},
    {0, "white_space", SPACE_MEMBERS},
    {0, "ascii", "\\x{0}-\\x{7F}"},
    {0, "punct", "\\p{P}"},
    {0, "punctuation", "\\p{P}"},
    {0, "letter", "\\p{L}"},
    {0, "mark", "\\p{M}"},
    {0, "number", "\\p{N}"},
    {0, "symbol", "\\p{S}"},
    {0, "cntrl", "\\p{Cc}"},
};

// Either one character or a set, as it is written inside a class.
typedef struct class_item {
    const char *before;
    trv_string text;
    const char *after;
    bool is_negated;
} class_item;

static void write_item(trv_writer *output, class_item item) {
    trv_write_text(output, item.before);
    trv_write_string(output, item.text);
    trv_write_text(output, item.after);
}

static void write_item_as_class(trv_writer *output, class_item item) {
    trv_write_text(output, item.is_negated ? "[^" : "[");
    write_item(output, item);
    trv_write_byte(output, ']');
}

static trv_string take_character(trv_cursor *cursor) {
    size_t size = 0;
    trv_utf8_decode(trv_cursor_rest(cursor), &size);

    trv_string character = trv_string_slice(trv_cursor_rest(cursor), 0, size);
    cursor->at += character.size;
    return character;
}

static trv_status take_until(trv_cursor *cursor, const char *end, trv_string *out_text) {
    size_t found = trv_string_find(cursor->input, trv_string_of(end), cursor->at);
    TRV_REQUIRE(found != SIZE_MAX, TRV_INVALID_DATA, "a '%s' is missing", end);

    *out_text = trv_string_slice(cursor->input, cursor->at, found);
    cursor->at = found + strlen(end);
    return TRV_OK;
}

static bool is_hex_digit(int byte) {
    return trv_hex_value(byte) >= 0;
}

static bool is_in_name(int byte) {
    return trv_is_letter(byte) || trv_is_digit(byte) || (byte && strchr(" _-&", byte));
}

// What goes between braces in the result must not be able to close them.
static trv_status expect_only(trv_string text, bool (*belongs)(int byte), const char *what) {
    TRV_REQUIRE(trv_cursor_take_while(&(trv_cursor){text}, belongs).size == text.size,
                TRV_INVALID_DATA, "expected %s, found '%.*s'", what, TRV_SHOW(text));
    return TRV_OK;
}

static trv_status read_named_set(trv_cursor *cursor, const char *end, bool is_negated,
                                 class_item *out_item) {
    is_negated ^= trv_cursor_accept(cursor, "^");
    trv_string name = {"", 0};
    TRV_TRY(take_until(cursor, end, &name));
    TRV_TRY(expect_only(name, is_in_name, "the name of a class"));

    for (size_t i = 0; i < TRV_COUNT_OF(named_sets); i++) {
        if (trv_string_is_any_case(name, named_sets[i].name)) {
            *out_item = (class_item){"", trv_string_of(named_sets[i].members), "", is_negated};
            return TRV_OK;
        }
    }

    bool is_category = name.size <= 2 && !trv_string_is(name, "Yi");
    const char *before = is_negated ? "\\P{" : "\\p{";
    if (!is_category && HAS_SCRIPT_PREFIX) {
        before = is_negated ? "\\P{sc:" : "\\p{sc:";
    }
    *out_item = (class_item){before, name, "}"};
    return TRV_OK;
}

// Reads what follows a backslash.
static trv_status read_escape(trv_cursor *cursor, class_item *out_item) {
    int letter = trv_cursor_peek(cursor, 0);
    TRV_REQUIRE(letter >= 0, TRV_INVALID_DATA, "a backslash ends it");

    for (size_t i = 0; i < TRV_COUNT_OF(named_sets); i++) {
        if (trv_is_letter(letter) && (letter | 0x20) == named_sets[i].escape) {
            cursor->at++;
            *out_item = (class_item){"", trv_string_of(named_sets[i].members), "", letter < 'a'};
            return TRV_OK;
        }
    }
    if (trv_cursor_accept(cursor, "p{") || trv_cursor_accept(cursor, "P{")) {
        return read_named_set(cursor, "}", letter == 'P', out_item);
    }

    *out_item = (class_item){"\\x{", {"", 0}, "}"};
    if (trv_cursor_accept(cursor, "x{")) {
        TRV_TRY(take_until(cursor, "}", &out_item->text));
        return expect_only(out_item->text, is_hex_digit, "hexadecimal digits");
    }
    if (trv_cursor_accept(cursor, "u") || trv_cursor_accept(cursor, "x")) {
        TRV_REQUIRE(trv_cursor_take(cursor, letter == 'u' ? 4 : 2, &out_item->text),
                    TRV_INVALID_DATA, "\\%c lacks its digits", letter);
        return expect_only(out_item->text, is_hex_digit, "hexadecimal digits");
    }
    if (trv_cursor_accept(cursor, "v")) {
        out_item->text = trv_string_of("B");
        return TRV_OK;
    }

    bool is_plain = !trv_is_letter(letter) && !trv_is_digit(letter);
    TRV_REQUIRE(is_plain || strchr("tnrfae", letter), TRV_UNSUPPORTED, "\\%c is not supported",
                letter);
    *out_item = (class_item){"\\", take_character(cursor), ""};
    return TRV_OK;
}

static trv_status read_class_item(trv_cursor *cursor, class_item *out_item) {
    if (trv_cursor_accept(cursor, "\\")) {
        return read_escape(cursor, out_item);
    }
    if (trv_cursor_accept(cursor, "[:punct:]")) {
        *out_item = (class_item){"", trv_string_of("\\p{P}\\p{S}"), ""};
        return TRV_OK;
    }
    if (trv_cursor_accept(cursor, "[:")) {
        return read_named_set(cursor, ":]", false, out_item);
    }

    int byte = trv_cursor_peek(cursor, 0);
    TRV_REQUIRE(byte >= 0, TRV_INVALID_DATA, "a ']' is missing");
    *out_item = (class_item){byte && strchr("^]:.=", byte) ? "\\" : "", take_character(cursor), ""};
    return TRV_OK;
}

// One operand of `&&`: the members that a PCRE2 class can hold, and the rest as alternatives.
typedef struct class_union {
    trv_writer members;
    trv_writer alternatives;
} class_union;

static trv_status translate_class(trv_cursor *cursor, size_t depth, trv_writer *output);

static trv_status read_union(trv_cursor *cursor, size_t depth, class_union *set) {
    size_t start = cursor->at;
    while (cursor->at == start || trv_cursor_peek(cursor, 0) != ']') {
        if (trv_string_starts_with(trv_cursor_rest(cursor), "&&")) {
            break;
        }
        if (trv_cursor_peek(cursor, 1) != ':' && trv_cursor_accept(cursor, "[")) {
            TRV_TRY(translate_class(cursor, depth + 1, &set->alternatives));
            trv_write_byte(&set->alternatives, '|');
            continue;
        }

        class_item item = {0};
        TRV_TRY(read_class_item(cursor, &item));
        if (item.is_negated) {
            write_item_as_class(&set->alternatives, item);
            trv_write_byte(&set->alternatives, '|');
        } else {
            write_item(&set->members, item);
        }
    }

    TRV_TRY(trv_writer_status(&set->members));
    return trv_writer_status(&set->alternatives);
}

static void write_union(trv_writer *output, const class_union *set) {
    trv_write_string(output, trv_writer_string(&set->alternatives));
    if (set->members.bytes.count == 0) {
        trv_write_text(output, "(?!)");
    } else {
        write_item_as_class(output, (class_item){"", trv_writer_string(&set->members), ""});
    }
}

// Reads what follows a '['. [A&&B] becomes (?:(?=(?=A)(?=B))(?s:.)), with (?! for [^.
static trv_status translate_class(trv_cursor *cursor, size_t depth, trv_writer *output) {
    TRV_REQUIRE(depth < TRV_LIMIT_NESTING, TRV_OUT_OF_RANGE, "classes nest more than %d deep",
                TRV_LIMIT_NESTING);
    bool is_negated = trv_cursor_accept(cursor, "^");

    trv_status status = TRV_OK;
    for (bool is_first = true, is_last = false; !is_last; is_first = false) {
        class_union set = {{output->allocator}, {output->allocator}};
        status = read_union(cursor, depth, &set);
        is_last = status || !trv_cursor_accept(cursor, "&&");

        if (is_first && is_last && set.alternatives.bytes.count == 0) {
            write_item_as_class(output,
                                (class_item){"", trv_writer_string(&set.members), "", is_negated});
        } else {
            trv_write_text(output, !is_first ? "(?=" : is_negated ? "(?:(?!(?=" : "(?:(?=(?=");
            write_union(output, &set);
            trv_write_text(output, is_last ? "))(?s:.))" : ")");
        }
        trv_writer_free(&set.members);
        trv_writer_free(&set.alternatives);
    }

    trv_cursor_accept(cursor, "]");
    return status;
}

static trv_status translate_escape(trv_cursor *cursor, trv_writer *output) {
    int letter = trv_cursor_peek(cursor, 0);
    if (trv_cursor_accept(cursor, "b")) {
        trv_write_text(output, "(?(?<=" WORD ")(?!" WORD ")|(?=" WORD "))");
    } else if (trv_cursor_accept(cursor, "B")) {
        trv_write_text(output, "(?(?<=" WORD ")(?=" WORD ")|(?!" WORD "))");
    } else if (trv_cursor_accept(cursor, "w") || trv_cursor_accept(cursor, "W")) {
        trv_write_text(output, letter == 'w' ? WORD : "[^" BARE_WORD_MEMBERS "]");
    } else if (letter > 0 && strchr("AzZRX123456789", letter)) {
        trv_write_byte(output, '\\');
        trv_write_string(output, take_character(cursor));
    } else {
        class_item item = {0};
        TRV_TRY(read_escape(cursor, &item));
        write_item_as_class(output, item);
    }
    return TRV_OK;
}

// Reads what follows a '{', which is a literal unless it starts an interval.
static void translate_interval(trv_cursor *cursor, size_t atom_start, trv_writer *output) {
    trv_cursor ahead = *cursor;
    trv_string least = trv_cursor_take_while(&ahead, trv_is_digit);
    bool has_comma = trv_cursor_accept(&ahead, ",");
    trv_string most = trv_cursor_take_while(&ahead, trv_is_digit);
    if (least.size + most.size == 0 || !trv_cursor_accept(&ahead, "}")) {
        trv_write_text(output, "\\{");
        return;
    }

    trv_write_text(output, least.size == 0 ? "{0" : "{");
    trv_write_string(output, trv_string_slice(cursor->input, cursor->at, ahead.at));
    *cursor = ahead;

    int next = trv_cursor_peek(cursor, 0);
    if (next == '+' || (next == '?' && !has_comma)) {
        size_t atom_size = output->bytes.count - atom_start;
        trv_write_text(output, "...)");
        if (!output->failed) {
            char *atom = output->bytes.items + atom_start;
            memmove(atom + 3, atom, atom_size);
            memcpy(atom, (const char[]){'(', '?', ':'}, 3);
        }
    }
}

static void translate_group_options(trv_cursor *cursor, trv_writer *output) {
    if (!trv_cursor_accept(cursor, "?")) {
        return;
    }

    trv_write_byte(output, '?');
    for (int byte; (byte = trv_cursor_peek(cursor, 0)) > 0 && strchr("imx-", byte); cursor->at++) {
        trv_write_byte(output, byte == 'm' ? 's' : byte);
    }
}

// Translates up to the end of the pattern, or of the group that is `depth` levels in.
static trv_status translate_group(trv_cursor *cursor, size_t depth, trv_writer *output) {
    TRV_REQUIRE(depth < TRV_LIMIT_NESTING, TRV_OUT_OF_RANGE, "groups nest more than %d deep",
                TRV_LIMIT_NESTING);

    size_t atom_start = output->bytes.count;
    while (trv_cursor_left(cursor) > 0) {
        if (trv_cursor_accept(cursor, "{")) {
            translate_interval(cursor, atom_start, output);
            continue;
        }

        atom_start = output->bytes.count;
        if (trv_cursor_accept(cursor, "\\")) {
            TRV_TRY(translate_escape(cursor, output));
        } else if (trv_cursor_accept(cursor, "[")) {
            TRV_TRY(translate_class(cursor, depth, output));
        } else if (trv_cursor_accept(cursor, "(")) {
            TRV_REQUIRE(trv_cursor_peek(cursor, 0) != '*', TRV_UNSUPPORTED, "(* is not supported");
            trv_write_byte(output, '(');
            translate_group_options(cursor, output);
            TRV_TRY(translate_group(cursor, depth + 1, output));
        } else {
            trv_string character = take_character(cursor);
            trv_write_string(output, character);
            if (depth > 0 && trv_string_is(character, ")")) {
                break;
            }
        }
    }
    return TRV_OK;
}

trv_status trv_translate_oniguruma(trv_string source, trv_writer *output) {
    trv_cursor cursor = {source};
    TRV_TRY(translate_group(&cursor, 0, output));
    return trv_writer_status(output);
}
