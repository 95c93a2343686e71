// Building, searching and transforming marked text. Every scan is charged to the step budget.
#include "text/template/text.h"

#include <utf8proc.h>

#include "base/utf8.h"

enum {
    BYTES_COPIED_PER_STEP = 64,
    BYTES_DECODED_PER_STEP = 8,
    LONG_TEXT = 512,
};

jinja_builder trv_jinja_builder(jinja_state *state) {
    return (jinja_builder){.state = state, .bytes = {&state->arena.allocator}};
}

// Appends bytes, and gives the place of their marks or NULL.
static bool *extend(jinja_builder *builder, trv_string bytes) {
    jinja_state *state = builder->state;
    size_t start = builder->marks.count;
    if (bytes.size == 0 || !trv_jinja_charge(state, 1 + bytes.size / BYTES_COPIED_PER_STEP)) {
        return NULL;
    }

    trv_write_string(&builder->bytes, bytes);
    if (!trv_jinja_check(state, trv_writer_status(&builder->bytes)) ||
        !trv_jinja_check(state, TRV_ARRAY_RESERVE(&state->arena.allocator, &builder->marks,
                                                  start + bytes.size))) {
        return NULL;
    }

    builder->marks.count += bytes.size;
    return builder->marks.items + start;
}

void trv_jinja_write_marked(jinja_builder *builder, trv_string bytes, bool marked) {
    bool *marks = extend(builder, bytes);
    if (marks) {
        memset(marks, marked, bytes.size);
    }
}

void trv_jinja_write(jinja_builder *builder, jinja_text text) {
    if (!text.marks) {
        trv_jinja_write_marked(builder, jinja_bytes(text), false);
        return;
    }

    bool *marks = extend(builder, jinja_bytes(text));
    if (marks) {
        memcpy(marks, text.marks, text.size);
    }
}

void trv_jinja_write_literal(jinja_builder *builder, const char *text) {
    trv_jinja_write(builder, jinja_literal(text));
}

void trv_jinja_write_repeated(jinja_builder *builder, jinja_text text, int64_t count) {
    if (count > 0 && text.size > TRV_LIMIT_TEMPLATE_MEMORY / (uint64_t)count) {
        builder->state->over_budget = true;
        trv_jinja_check(builder->state, trv_out_of_memory());
    }
    for (int64_t i = 0; i < count && text.size > 0 && !builder->state->status; i++) {
        trv_jinja_write(builder, text);
    }
}

jinja_text trv_jinja_built(const jinja_builder *builder) {
    const char *data = trv_writer_string(&builder->bytes).data;
    return (jinja_text){data, builder->marks.items, builder->marks.count};
}

// A builder that holds exactly `text`. Appending to it leaves earlier views of it as they were.
static jinja_builder *growing_from(jinja_state *state, jinja_text text) {
    for (size_t i = 0; i < TRV_COUNT_OF(state->growing); i++) {
        jinja_builder *builder = &state->growing[i];
        if (builder->bytes.bytes.items == text.data && builder->marks.count == text.size) {
            return builder;
        }
    }

    jinja_builder *builder = &state->growing[state->growing_count++ % TRV_COUNT_OF(state->growing)];
    *builder = trv_jinja_builder(state);
    trv_jinja_write(builder, text);
    return builder;
}

jinja_text trv_jinja_concatenate(jinja_state *state, jinja_text left, jinja_text right) {
    if (left.size == 0 || right.size == 0) {
        return left.size == 0 ? right : left;
    }

    if (left.size >= LONG_TEXT) {
        jinja_builder *builder = growing_from(state, left);
        trv_jinja_write(builder, right);
        return trv_jinja_built(builder);
    }

    jinja_builder builder = trv_jinja_builder(state);
    trv_jinja_write(&builder, left);
    trv_jinja_write(&builder, right);
    return trv_jinja_built(&builder);
}

int32_t trv_jinja_next_character(jinja_text text, size_t *offset) {
    size_t size = 0;
    int32_t character = trv_utf8_decode(jinja_bytes(jinja_part(text, *offset, text.size)), &size);
    *offset += size;
    return character < 0 ? TRV_REPLACEMENT_CHARACTER : character;
}

static bool continues_character(char byte) {
    return (byte & 0xC0) == 0x80;
}

bool trv_jinja_charge_scan(jinja_state *state, jinja_text text) {
    return trv_jinja_charge(state, text.size / BYTES_DECODED_PER_STEP);
}

size_t trv_jinja_character_count(jinja_state *state, jinja_text text) {
    if (!trv_jinja_charge(state, text.size / BYTES_COPIED_PER_STEP)) {
        return 0;
    }

    size_t count = 0;
    for (size_t i = 0; i < text.size; i++) {
        count += !continues_character(text.data[i]);
    }
    return count;
}

size_t trv_jinja_character_offset(jinja_state *state, jinja_text text, size_t index) {
    size_t end = state->status ? 0 : text.size;
    size_t offset = 0;
    while (offset < end && (continues_character(text.data[offset]) || index-- > 0)) {
        offset++;
    }

    trv_jinja_charge(state, offset / BYTES_COPIED_PER_STEP);
    return offset;
}

size_t trv_jinja_find(jinja_state *state, jinja_text text, jinja_text part, size_t start) {
    if (start > text.size || part.size > text.size - start || !trv_jinja_charge_scan(state, part)) {
        return SIZE_MAX;
    }

    size_t found = trv_string_find(jinja_bytes(text), jinja_bytes(part), start);
    trv_jinja_charge(state, 1 + (TRV_MIN(found, text.size) - start) / BYTES_COPIED_PER_STEP);
    return found;
}

size_t trv_jinja_find_last(jinja_state *state, jinja_text text, jinja_text part) {
    for (size_t end = text.size; end >= part.size; end--) {
        size_t steps = (end % BYTES_DECODED_PER_STEP == 0) + part.size / BYTES_COPIED_PER_STEP;
        if (!trv_jinja_charge(state, steps)) {
            break;
        }
        if (memcmp(text.data + end - part.size, part.data, part.size) == 0) {
            return end - part.size;
        }
    }
    return SIZE_MAX;
}

// Python counts the four ASCII separators as space, beside Unicode's White_Space.
bool trv_jinja_is_space(int32_t character) {
    if (character < 0x80) {
        return (character >= '\t' && character <= '\r') || (character >= 0x1C && character <= ' ');
    }

    utf8proc_category_t category = utf8proc_category(character);
    return character == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
           category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

static bool is_stripped(jinja_state *state, jinja_text character, const jinja_text *characters) {
    if (characters) {
        return trv_jinja_find(state, *characters, character, 0) != SIZE_MAX;
    }
    return trv_jinja_charge(state, 1) &&
           trv_jinja_is_space(trv_jinja_next_character(character, &(size_t){0}));
}

jinja_text trv_jinja_strip(jinja_state *state, jinja_text text, const jinja_text *characters,
                           jinja_sides sides) {
    while ((sides & JINJA_LEFT) && text.size > 0) {
        size_t end = 0;
        trv_jinja_next_character(text, &end);
        if (!is_stripped(state, jinja_part(text, 0, end), characters)) {
            break;
        }
        text = jinja_part(text, end, text.size);
    }

    while ((sides & JINJA_RIGHT) && text.size > 0) {
        size_t start = text.size - 1;
        while (start > 0 && text.size - start < 4 && continues_character(text.data[start])) {
            start--;
        }
        if (!is_stripped(state, jinja_part(text, start, text.size), characters)) {
            break;
        }
        text.size = start;
    }
    return text;
}

static bool is_cased(int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

static void write_character(jinja_builder *builder, int32_t character, bool marked) {
    uint8_t bytes[4];
    size_t size = utf8proc_encode_char(character, bytes);
    trv_jinja_write_marked(builder, (trv_string){(const char *)bytes, size}, marked);
}

// Letters such as the sharp s and the ligatures have several capitals: those of their case folding.
static void write_capital(jinja_builder *builder, int32_t character, bool title, bool marked) {
    int32_t letters[4] = {character};
    utf8proc_ssize_t count = 1;
    if (utf8proc_category(character) == UTF8PROC_CATEGORY_LL) {
        count = utf8proc_decompose_char(character, letters, 4, UTF8PROC_CASEFOLD, NULL);
    }

    write_character(builder, (title ? utf8proc_totitle : utf8proc_toupper)(letters[0]), marked);
    for (utf8proc_ssize_t i = 1; i < count && i < 4; i++) {
        write_character(builder, title ? letters[i] : utf8proc_toupper(letters[i]), marked);
    }
}

static void write_small(jinja_builder *builder, int32_t character, bool ends_word, bool marked) {
    enum {
        CAPITAL_SIGMA = 0x3A3,
        FINAL_SIGMA = 0x3C2,
        DOTTED_CAPITAL_I = 0x130,
        COMBINING_DOT = 0x307,
    };

    bool final = character == CAPITAL_SIGMA && ends_word;
    write_character(builder, final ? FINAL_SIGMA : utf8proc_tolower(character), marked);
    if (character == DOTTED_CAPITAL_I) {
        write_character(builder, COMBINING_DOT, marked);
    }
}

// `previous` is -1 at the start of the text.
static bool takes_capital(jinja_case wanted, int32_t previous) {
    switch (wanted) {
    case JINJA_UPPER:
        return true;
    case JINJA_CAPITALIZED:
        return previous < 0;
    case JINJA_TITLE:
        return previous < 0 || !is_cased(previous);
    case JINJA_TITLE_WORDS:
        return previous < 0 || trv_jinja_is_space(previous) ||
               (previous > 0 && previous < 0x80 && strchr("-({[<", previous));
    default:
        return false;
    }
}

jinja_text trv_jinja_change_case(jinja_state *state, jinja_text text, jinja_case wanted) {
    jinja_builder builder = trv_jinja_builder(state);
    bool title = wanted == JINJA_CAPITALIZED || wanted == JINJA_TITLE;
    int32_t previous = -1;

    for (size_t offset = 0; offset < text.size && !state->status;) {
        bool marked = jinja_is_marked(text, offset);
        int32_t character = trv_jinja_next_character(text, &offset);

        if (takes_capital(wanted, previous)) {
            write_capital(&builder, character, title, marked);
        } else {
            int32_t next = trv_jinja_next_character(text, &(size_t){offset});
            bool ends_word = previous >= 0 && is_cased(previous) && !is_cased(next);
            write_small(&builder, character, ends_word, marked);
        }
        previous = character;
    }
    return trv_jinja_built(&builder);
}

jinja_text trv_jinja_escape_html(jinja_state *state, jinja_text text) {
    static const char special[] = "&<>'\"";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};

    jinja_builder builder = trv_jinja_builder(state);
    for (size_t i = 0; i < text.size && !state->status; i++) {
        const char *found = memchr(special, text.data[i], sizeof special - 1);
        trv_string bytes =
            found ? trv_string_of(entities[found - special]) : (trv_string){text.data + i, 1};
        trv_jinja_write_marked(&builder, bytes, jinja_is_marked(text, i));
    }
    return trv_jinja_built(&builder);
}
