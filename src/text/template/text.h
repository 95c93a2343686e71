// Text that remembers where its bytes came from, and Python's view of its characters.
#ifndef TRV_TEXT_TEMPLATE_TEXT_H
#define TRV_TEXT_TEMPLATE_TEXT_H

#include "text/template/state.h"

typedef enum jinja_sides {
    JINJA_LEFT = 1,
    JINJA_RIGHT = 2,
    JINJA_BOTH = JINJA_LEFT | JINJA_RIGHT,
} jinja_sides;

typedef enum jinja_case {
    JINJA_LOWER,
    JINJA_UPPER,
    JINJA_CAPITALIZED,
    JINJA_TITLE,       // Python's: a word starts after anything but a letter.
    JINJA_TITLE_WORDS, // Jinja's: a word starts after a space, a hyphen or an opening bracket.
} jinja_case;

static inline jinja_text jinja_plain(trv_string string) {
    return (jinja_text){string.data, NULL, string.size};
}

static inline jinja_text jinja_literal(const char *text) {
    return jinja_plain(trv_string_of(text));
}

static inline trv_string jinja_bytes(jinja_text text) {
    return (trv_string){text.data, text.size};
}

// The bytes from `start` up to `end`, which must both be within the text.
static inline jinja_text jinja_part(jinja_text text, size_t start, size_t end) {
    return (jinja_text){text.data + start, text.marks ? text.marks + start : NULL, end - start};
}

static inline bool jinja_is_marked(jinja_text text, size_t offset) {
    return text.marks && text.marks[offset];
}

jinja_builder trv_jinja_builder(jinja_state *state);
void trv_jinja_write(jinja_builder *builder, jinja_text text);
void trv_jinja_write_literal(jinja_builder *builder, const char *text);
void trv_jinja_write_marked(jinja_builder *builder, trv_string bytes, bool marked);
void trv_jinja_write_repeated(jinja_builder *builder, jinja_text text, int64_t count);
jinja_text trv_jinja_built(const jinja_builder *builder);

jinja_text trv_jinja_concatenate(jinja_state *state, jinja_text left, jinja_text right);

// The character at `*offset`, which moves past it.
int32_t trv_jinja_next_character(jinja_text text, size_t *offset);

// Counts a pass over each of the text's characters. False once anything has failed.
bool trv_jinja_charge_scan(jinja_state *state, jinja_text text);

// Lengths and places in characters. An index past the end gives the text's size.
size_t trv_jinja_character_count(jinja_state *state, jinja_text text);
size_t trv_jinja_character_offset(jinja_state *state, jinja_text text, size_t index);

// The offset of the first `part` from `start` on, or of the last in the text, or SIZE_MAX.
size_t trv_jinja_find(jinja_state *state, jinja_text text, jinja_text part, size_t start);
size_t trv_jinja_find_last(jinja_state *state, jinja_text text, jinja_text part);

bool trv_jinja_is_space(int32_t character);

// Removes any of `characters` or, if that is NULL, white space.
jinja_text trv_jinja_strip(jinja_state *state, jinja_text text, const jinja_text *characters,
                           jinja_sides sides);

jinja_text trv_jinja_change_case(jinja_state *state, jinja_text text, jinja_case wanted);
jinja_text trv_jinja_escape_html(jinja_state *state, jinja_text text);

#endif
