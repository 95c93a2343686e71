// The methods of Python's str. Their results keep the marks of the bytes that they copy.
#include <utf8proc.h>

#include "text/template/builtin.h"
#include "text/template/operators.h"
#include "text/template/print.h"

// A string that is markup if the receiver is.
static jinja_value like_subject(const jinja_call *call, jinja_text text) {
    jinja_value result = call->subject;
    result.text = text;
    return result;
}

static jinja_value strip(jinja_state *state, const jinja_call *call) {
    bool listed = jinja_is_given(call->at[0]);
    jinja_text characters = listed ? trv_jinja_text_of(state, call->at[0]) : jinja_literal("");
    return like_subject(call, trv_jinja_strip(state, call->subject.text,
                                              listed ? &characters : NULL, call->variant));
}

static jinja_value change_case(jinja_state *state, const jinja_call *call) {
    return like_subject(call, trv_jinja_change_case(state, call->subject.text, call->variant));
}

// The part of the receiver that the second and third arguments select.
static jinja_text searched_part(jinja_state *state, const jinja_call *call) {
    if (call->at[1].kind == JINJA_ABSENT && call->at[2].kind == JINJA_ABSENT) {
        return call->subject.text;
    }

    const jinja_value bounds[3] = {call->at[1], call->at[2]};
    return trv_jinja_slice(state, call->subject, bounds).text;
}

static bool has_affix(jinja_state *state, jinja_text text, jinja_text affix, jinja_sides side) {
    if (affix.size > text.size) {
        return false;
    }

    size_t start = side == JINJA_LEFT ? 0 : text.size - affix.size;
    jinja_text end = jinja_part(text, start, start + affix.size);
    return trv_jinja_equal(state, jinja_string(end), jinja_string(affix));
}

static jinja_value starts_or_ends(jinja_state *state, const jinja_call *call) {
    jinja_text text = searched_part(state, call);
    jinja_value wanted = call->at[0];
    jinja_list affixes =
        wanted.kind == JINJA_TUPLE ? trv_jinja_items(state, wanted) : (jinja_list){&wanted, 1};

    for (size_t i = 0; i < affixes.count; i++) {
        if (has_affix(state, text, trv_jinja_text_of(state, affixes.items[i]), call->variant)) {
            return jinja_boolean(true);
        }
    }
    return jinja_boolean(false);
}

static jinja_value remove_affix(jinja_state *state, const jinja_call *call) {
    jinja_text text = call->subject.text;
    jinja_text affix = trv_jinja_text_of(state, call->at[0]);
    if (!has_affix(state, text, affix, call->variant)) {
        return call->subject;
    }

    size_t start = call->variant == JINJA_LEFT ? affix.size : 0;
    return like_subject(call, jinja_part(text, start, start + text.size - affix.size));
}

static size_t find_from(jinja_state *state, jinja_text text, jinja_text part, jinja_sides side) {
    return side == JINJA_LEFT ? trv_jinja_find(state, text, part, 0)
                              : trv_jinja_find_last(state, text, part);
}

static jinja_value find(jinja_state *state, const jinja_call *call) {
    jinja_text text = searched_part(state, call);
    size_t found = find_from(state, text, trv_jinja_text_of(state, call->at[0]), call->variant);
    if (found == SIZE_MAX || state->status) {
        return jinja_integer(-1);
    }

    found += text.data - call->subject.text.data;
    return jinja_integer(
        trv_jinja_character_count(state, jinja_part(call->subject.text, 0, found)));
}

static jinja_value find_or_fail(jinja_state *state, const jinja_call *call) {
    jinja_value place = find(state, call);
    return place.integer < 0 ? JINJA_FAIL(state, "the substring was not found") : place;
}

// Where to search on after a match. An empty match moves by a character, and at last past the end.
static size_t after_match(jinja_text text, size_t found, size_t size) {
    if (size > 0 || found == text.size) {
        return found + TRV_MAX(size, 1);
    }

    trv_jinja_next_character(text, &found);
    return found;
}

static jinja_value count(jinja_state *state, const jinja_call *call) {
    jinja_text text = searched_part(state, call);
    jinja_text part = trv_jinja_text_of(state, call->at[0]);
    int64_t matches = 0;
    for (size_t at = 0; (at = trv_jinja_find(state, text, part, at)) != SIZE_MAX; matches++) {
        at = after_match(text, at, part.size);
    }
    return jinja_integer(matches);
}

static jinja_value replace(jinja_state *state, const jinja_call *call) {
    jinja_text text = call->subject.text;
    jinja_text old = trv_jinja_text_of(state, call->at[0]);
    jinja_text replacement = trv_jinja_text_of(state, call->at[1]);
    uint64_t left = trv_jinja_integer_or(state, call->at[2], -1);

    jinja_builder out = trv_jinja_builder(state);
    size_t written = 0;
    size_t at = 0;
    for (; left > 0 && (at = trv_jinja_find(state, text, old, at)) != SIZE_MAX; left--) {
        trv_jinja_write(&out, jinja_part(text, written, at));
        trv_jinja_write(&out, replacement);
        written = at + old.size;
        at = after_match(text, at, old.size);
    }

    jinja_text rest = jinja_part(text, written, text.size);
    return like_subject(call, trv_jinja_concatenate(state, trv_jinja_built(&out), rest));
}

// The offset of the first or last white space, or SIZE_MAX.
static size_t find_space(jinja_state *state, jinja_text text, jinja_sides side) {
    for (size_t i = 0; i < text.size && trv_jinja_charge(state, i % 4 == 0); i++) {
        size_t offset = side == JINJA_LEFT ? i : text.size - 1 - i;
        if (trv_jinja_is_space(trv_jinja_next_character(text, &(size_t){offset}))) {
            return offset;
        }
    }
    return SIZE_MAX;
}

// Takes the piece before the first separator, or after the last, off `rest`. Without a separator,
// cuts at white space.
static bool cut(jinja_state *state, jinja_text *rest, const jinja_text *separator, jinja_sides side,
                jinja_text *out_piece) {
    size_t start =
        separator ? find_from(state, *rest, *separator, side) : find_space(state, *rest, side);
    if (start == SIZE_MAX) {
        return false;
    }

    size_t end = after_match(*rest, start, separator ? separator->size : 0);
    jinja_text before = jinja_part(*rest, 0, start);
    jinja_text after = jinja_part(*rest, end, rest->size);
    *out_piece = side == JINJA_LEFT ? before : after;
    *rest = side == JINJA_LEFT ? after : before;
    return true;
}

static jinja_text separator_of(jinja_state *state, jinja_value value) {
    jinja_text separator = trv_jinja_text_of(state, value);
    if (separator.size == 0) {
        trv_jinja_error(state, TRV_INVALID_DATA, "the separator is empty");
        return jinja_literal(" ");
    }
    return separator;
}

static jinja_value split(jinja_state *state, const jinja_call *call) {
    bool by_space = !jinja_is_given(call->at[0]);
    jinja_text separator = by_space ? jinja_literal("") : separator_of(state, call->at[0]);
    uint64_t limit = trv_jinja_integer_or(state, call->at[1], -1);
    jinja_text rest = call->subject.text;
    jinja_list pieces = {0};

    while (!state->status) {
        jinja_text piece;
        rest = by_space ? trv_jinja_strip(state, rest, NULL, call->variant) : rest;
        if (pieces.count == limit ||
            !cut(state, &rest, by_space ? NULL : &separator, call->variant, &piece)) {
            break;
        }
        JINJA_PUSH(state, &pieces, like_subject(call, piece));
    }
    if (!by_space || rest.size > 0) {
        JINJA_PUSH(state, &pieces, like_subject(call, rest));
    }

    const jinja_value bounds[3] = {[2] = jinja_integer(call->variant == JINJA_LEFT ? 1 : -1)};
    return trv_jinja_slice(state, trv_jinja_sequence(state, JINJA_LIST, pieces), bounds);
}

static jinja_value partition(jinja_state *state, const jinja_call *call) {
    jinja_text text = call->subject.text;
    jinja_text separator = separator_of(state, call->at[0]);
    size_t start = find_from(state, text, separator, call->variant);
    size_t end = start + separator.size;
    if (start == SIZE_MAX) {
        start = end = call->variant == JINJA_LEFT ? text.size : 0;
    }

    jinja_list pieces = {0};
    JINJA_PUSH(state, &pieces, like_subject(call, jinja_part(text, 0, start)));
    JINJA_PUSH(state, &pieces, like_subject(call, jinja_part(text, start, end)));
    JINJA_PUSH(state, &pieces, like_subject(call, jinja_part(text, end, text.size)));
    return trv_jinja_sequence(state, JINJA_TUPLE, pieces);
}

static bool ends_line(int32_t character) {
    return (character >= '\n' && character <= '\r') || (character >= 0x1C && character <= 0x1E) ||
           character == 0x85 || character == 0x2028 || character == 0x2029;
}

static jinja_value split_lines(jinja_state *state, const jinja_call *call) {
    jinja_text text = call->subject.text;
    bool keep_ends = trv_jinja_is_true(call->at[0]);
    jinja_list lines = {0};
    trv_jinja_charge_scan(state, text);

    for (size_t start = 0, next = 0; next < text.size && !state->status;) {
        size_t end = next;
        int32_t character = trv_jinja_next_character(text, &next);
        next += character == '\r' && next < text.size && text.data[next] == '\n';

        if (ends_line(character) || next == text.size) {
            end = keep_ends || !ends_line(character) ? next : end;
            JINJA_PUSH(state, &lines, like_subject(call, jinja_part(text, start, end)));
            start = next;
        }
    }
    return trv_jinja_sequence(state, JINJA_LIST, lines);
}

static jinja_value join(jinja_state *state, const jinja_call *call) {
    jinja_list items = trv_jinja_items(state, call->at[0]);
    jinja_builder out = trv_jinja_builder(state);
    for (size_t i = 0; i < items.count; i++) {
        trv_jinja_write(&out, i > 0 ? call->subject.text : jinja_literal(""));
        trv_jinja_write(&out, trv_jinja_text_of(state, items.items[i]));
    }
    return jinja_string(trv_jinja_built(&out));
}

// The variant is the side that is filled.
static jinja_value pad(jinja_state *state, const jinja_call *call) {
    int64_t length = trv_jinja_character_count(state, call->subject.text);
    int64_t width = trv_jinja_integer_or(state, call->at[0], 0);
    int64_t padding = TRV_MAX(width, length) - length;
    jinja_text fill =
        jinja_is_given(call->at[1]) ? trv_jinja_text_of(state, call->at[1]) : jinja_literal(" ");
    int64_t before = call->variant == JINJA_BOTH   ? padding / 2 + (padding & width & 1)
                     : call->variant == JINJA_LEFT ? padding
                                                   : 0;

    jinja_builder out = trv_jinja_builder(state);
    trv_jinja_write_repeated(&out, fill, before);
    trv_jinja_write(&out, call->subject.text);
    trv_jinja_write_repeated(&out, fill, padding - before);
    return like_subject(call, trv_jinja_built(&out));
}

static jinja_value zero_fill(jinja_state *state, const jinja_call *call) {
    jinja_text text = call->subject.text;
    size_t sign = text.size > 0 && (text.data[0] == '-' || text.data[0] == '+');
    int64_t length = trv_jinja_character_count(state, text);
    int64_t width = trv_jinja_integer_or(state, call->at[0], 0);

    jinja_builder out = trv_jinja_builder(state);
    trv_jinja_write(&out, jinja_part(text, 0, sign));
    trv_jinja_write_repeated(&out, jinja_literal("0"), TRV_MAX(width, length) - length);
    trv_jinja_write(&out, jinja_part(text, sign, text.size));
    return like_subject(call, trv_jinja_built(&out));
}

static jinja_value format(jinja_state *state, const jinja_call *call) {
    return jinja_string(trv_jinja_format_braces(
        state, call->subject.text, &call->arguments->positional, &call->arguments->keywords));
}

// Sets of characters: a bit for each Unicode category, and one for white space.
enum {
    CAPITALS = 1 << UTF8PROC_CATEGORY_LU,
    SMALL_LETTERS = 1 << UTF8PROC_CATEGORY_LL,
    CASED = CAPITALS | SMALL_LETTERS | 1 << UTF8PROC_CATEGORY_LT,
    LETTERS = CASED | 1 << UTF8PROC_CATEGORY_LM | 1 << UTF8PROC_CATEGORY_LO,
    DIGITS = 1 << UTF8PROC_CATEGORY_ND,
    NUMERALS = DIGITS | 1 << UTF8PROC_CATEGORY_NL | 1 << UTF8PROC_CATEGORY_NO,
    SPACES = 1 << 30,
};

static int sets_in(jinja_state *state, jinja_text text) {
    int sets = 0;
    for (size_t offset = 0; offset < text.size && trv_jinja_charge(state, 1);) {
        int32_t character = trv_jinja_next_character(text, &offset);
        sets |= trv_jinja_is_space(character) ? SPACES : 1 << utf8proc_category(character);
    }
    return sets;
}

static jinja_value is_all(jinja_state *state, const jinja_call *call) {
    int sets = sets_in(state, call->subject.text);
    return jinja_boolean(sets != 0 && (sets & ~call->variant) == 0);
}

static jinja_value is_in_case(jinja_state *state, const jinja_call *call) {
    return jinja_boolean((sets_in(state, call->subject.text) & CASED) == call->variant);
}

const jinja_builtin trv_jinja_string_methods[] = {
    {"split", split, "sep? maxsplit?", JINJA_LEFT},
    {"rsplit", split, "sep? maxsplit?", JINJA_RIGHT},
    {"startswith", starts_or_ends, "prefix start? end?", JINJA_LEFT},
    {"endswith", starts_or_ends, "suffix start? end?", JINJA_RIGHT},
    {"strip", strip, "chars?", JINJA_BOTH},
    {"lstrip", strip, "chars?", JINJA_LEFT},
    {"rstrip", strip, "chars?", JINJA_RIGHT},
    {"replace", replace, "old new count?"},
    {"format", format, "*"},
    {"join", join, "iterable"},
    {"lower", change_case, "", JINJA_LOWER},
    {"upper", change_case, "", JINJA_UPPER},
    {"capitalize", change_case, "", JINJA_CAPITALIZED},
    {"title", change_case, "", JINJA_TITLE},
    {"removeprefix", remove_affix, "prefix", JINJA_LEFT},
    {"removesuffix", remove_affix, "suffix", JINJA_RIGHT},
    {"find", find, "sub start? end?", JINJA_LEFT},
    {"rfind", find, "sub start? end?", JINJA_RIGHT},
    {"index", find_or_fail, "sub start? end?", JINJA_LEFT},
    {"rindex", find_or_fail, "sub start? end?", JINJA_RIGHT},
    {"count", count, "sub start? end?"},
    {"partition", partition, "sep", JINJA_LEFT},
    {"rpartition", partition, "sep", JINJA_RIGHT},
    {"splitlines", split_lines, "keepends?"},
    {"ljust", pad, "width fillchar?", JINJA_RIGHT},
    {"rjust", pad, "width fillchar?", JINJA_LEFT},
    {"center", pad, "width fillchar?", JINJA_BOTH},
    {"zfill", zero_fill, "width"},
    {"isalpha", is_all, "", LETTERS},
    {"isalnum", is_all, "", LETTERS | NUMERALS},
    {"isdigit", is_all, "", DIGITS},
    {"isdecimal", is_all, "", DIGITS},
    {"isnumeric", is_all, "", NUMERALS},
    {"isspace", is_all, "", SPACES},
    {"islower", is_in_case, "", SMALL_LETTERS},
    {"isupper", is_in_case, "", CAPITALS},
    {NULL},
};
