// The steps of the automaton, one function for each kind of rule.
//
// An object's properties come in the schema's order, and additional ones after them.
#include "text/grammar/automaton.h"

#include "base/arithmetic.h"
#include "text/grammar/lexer.h"

// A gap between JSON's tokens is one space, or a line feed and this many spaces or tabs a level.
#define INDENT_PER_LEVEL 4
#define GAP_IS_FULL UINT16_MAX

enum phase {
    UNOPENED,    // Before the first byte.
    AFTER_MINUS, // Anywhere in a negative number.
    IN_STRING,
    OPENED, // After the bracket.
    IN_KEY,
    IN_ADDITIONAL_KEY,
    BEFORE_COLON,
    BEFORE_VALUE, // An object's `low` is then the index of the property, or the count of them.
    AFTER_VALUE,
    AFTER_COMMA,
};

static void step(const trv_frame *frame, uint8_t byte, trv_readings *after);

bool trv_reading_equal(const trv_frame *a, const trv_frame *b) {
    for (; a != b; a = a->parent, b = b->parent) {
        size_t start = offsetof(trv_frame, rule);
        if (!a || !b ||
            memcmp((const char *)a + start, (const char *)b + start, sizeof *a - start) != 0) {
            return false;
        }
    }
    return true;
}

// Past the limit a reading is dropped, which narrows the output and leaves it valid.
static void emit(trv_readings *after, const trv_frame *top) {
    for (size_t i = 0; i < after->count; i++) {
        if (trv_reading_equal(&after->tops[i], top)) {
            return;
        }
    }
    if (after->count < TRV_LIMIT_GRAMMAR_READINGS) {
        after->tops[after->count++] = *top;
    }
}

static trv_frame in_phase(const trv_frame *frame, enum phase phase) {
    return (trv_frame){frame->parent, frame->rule, frame->count, .depth = frame->depth,
                       .phase = phase};
}

static void emit_phase(trv_readings *after, const trv_frame *frame, enum phase phase) {
    trv_frame next = in_phase(frame, phase);
    emit(after, &next);
}

static bool has_room(const trv_frame *frame, uint32_t depth) {
    return depth <= (uint32_t)TRV_LIMIT_GRAMMAR_DEPTH - frame->depth;
}

static uint32_t first_literal_from(const trv_frame *frame, int byte) {
    uint32_t low = frame->low;
    for (uint32_t high = frame->high; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        trv_string text = frame->rule->literals.items[middle].text;
        if (text.size <= frame->offset || (uint8_t)text.data[frame->offset] < byte) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

// Keeps the literals that go on with the byte. False if there are none.
static bool narrow(trv_frame *frame, uint8_t byte) {
    frame->low = first_literal_from(frame, byte);
    frame->high = first_literal_from(frame, byte + 1);
    frame->offset++;
    return frame->low < frame->high;
}

// The literal that the bytes so far spell in full, which sorts before those that go on.
static const trv_literal *whole_literal(const trv_frame *frame) {
    const trv_literal *literals = frame->rule->literals.items;
    bool is_whole = frame->low < frame->high && literals[frame->low].text.size == frame->offset;
    return is_whole ? &literals[frame->low] : NULL;
}

// Numbers and literals have no closing byte: they end when their parent takes one.
static bool is_whole_scalar(const trv_frame *frame) {
    const trv_rule *rule = frame->rule;
    if (rule->kind != TRV_RULE_INTEGER && rule->kind != TRV_RULE_NUMBER) {
        return rule->kind == TRV_RULE_LITERALS && whole_literal(frame);
    }
    return trv_lex_number_is_whole(frame->lexer_state) &&
           (!rule->range ||
            trv_range_has(rule->range, frame->phase == AFTER_MINUS, frame->magnitude));
}

static bool take_number_byte(trv_frame *frame, uint8_t byte) {
    const trv_rule *rule = frame->rule;
    int state =
        trv_lex_number(frame->lexer_state, byte, rule->kind == TRV_RULE_INTEGER, &frame->count);
    frame->lexer_state = (uint16_t)state;
    frame->phase = state == TRV_LEX_MINUS ? AFTER_MINUS : frame->phase;
    return state != TRV_LEX_REJECT &&
           (!rule->range || trv_range_step(rule->range, frame->phase == AFTER_MINUS, state,
                                           frame->count, byte, &frame->magnitude));
}

static void step_scalar(const trv_frame *frame, uint8_t byte, trv_readings *after) {
    trv_frame next = *frame;
    bool goes_on = frame->rule->kind == TRV_RULE_LITERALS ? narrow(&next, byte)
                                                          : take_number_byte(&next, byte);
    if (goes_on) {
        emit(after, &next);
    } else if (is_whole_scalar(frame)) {
        step(frame->parent, byte, after);
    }
}

static bool take_string_byte(trv_frame *frame, uint8_t byte) {
    int state = trv_lex_string(frame->lexer_state, byte);
    frame->lexer_state = (uint16_t)state;
    return state != TRV_LEX_REJECT;
}

static uint32_t state_after(const trv_frame *frame, int32_t first, int32_t last) {
    return trv_dfa_step(frame->rule->pattern, frame->state, first, last,
                        frame->rule->most - frame->count);
}

static bool take_character(trv_frame *frame, int32_t character) {
    frame->state = state_after(frame, character, character);
    frame->bits = 0;
    frame->offset = 0;
    return frame->state != TRV_DFA_DEAD;
}

static bool may_escape(const trv_frame *frame) {
    const char *character = TRV_ESCAPED_CHARACTERS;
    while (*character && state_after(frame, *character, *character) == TRV_DFA_DEAD) {
        character++;
    }
    return *character != '\0';
}

// The lexer has taken the byte. Within a character of UTF-8, `offset` counts the bytes to come, and
// the pattern must have a use for some character that they can make.
static bool follow_pattern(trv_frame *frame, uint8_t byte, bool starts_character) {
    static const int32_t first_of_size[] = {0, 0x80, 0x800, 0x10000};
    if (byte < 0x80 && starts_character) {
        return byte == '\\' ? may_escape(frame) : take_character(frame, byte);
    }
    if (byte < 0x80) {
        const char *letters = TRV_ESCAPE_LETTERS;
        const char *letter = strchr(letters, byte);
        return letter && take_character(frame, TRV_ESCAPED_CHARACTERS[letter - letters]);
    }

    frame->offset = starts_character ? 1U + (byte >= 0xE0) + (byte >= 0xF0) : frame->offset - 1;
    frame->bits = frame->bits << 6 | (byte & 0x3F >> (starts_character ? frame->offset : 0));
    int32_t first = (int32_t)(frame->bits << 6 * frame->offset);
    int32_t last = first + (1 << 6 * frame->offset) - 1;
    if (frame->offset == 0) {
        return take_character(frame, first);
    }
    first = starts_character ? TRV_MAX(first, first_of_size[frame->offset]) : first;
    return state_after(frame, first, last) != TRV_DFA_DEAD;
}

static void step_string(const trv_frame *frame, uint8_t byte, trv_readings *after) {
    const trv_rule *rule = frame->rule;
    bool is_between_characters = frame->lexer_state == TRV_LEX_START;
    trv_frame next = *frame;

    if (byte == '"' && frame->phase == UNOPENED) {
        next.phase = IN_STRING;
        next.state = TRV_DFA_START;
        emit(after, &next);
    } else if (byte == '"' && is_between_characters) {
        if (frame->count >= rule->least &&
            (!rule->pattern || rule->pattern->distances.items[frame->state] == 0)) {
            emit(after, frame->parent);
        }
    } else if (frame->phase == IN_STRING && (!is_between_characters || frame->count < rule->most)) {
        next.count += is_between_characters;
        if (take_string_byte(&next, byte) &&
            (!rule->pattern || follow_pattern(&next, byte, is_between_characters))) {
            emit(after, &next);
        }
    }
}

// False if the byte is not white space.
static bool step_gap(const trv_frame *frame, uint8_t byte, trv_readings *after) {
    if (byte != ' ' && byte != '\n' && byte != '\t') {
        return false;
    }

    trv_frame next = *frame;
    bool is_first = frame->spaces == 0;
    next.spaces = is_first && byte == ' ' ? GAP_IS_FULL : frame->spaces + 1;
    if (is_first ? byte != '\t'
                 : byte != '\n' && frame->spaces <= INDENT_PER_LEVEL * frame->depth) {
        emit(after, &next);
    }
    return true;
}

// Starts each rule of the choice on the byte. `count` is the frame's once the value has ended.
static void start_value(const trv_frame *frame, const trv_choice *choice, uint32_t count,
                        uint8_t byte, trv_readings *after) {
    trv_frame *parent = &after->pushed[after->pushed_count++];
    *parent = in_phase(frame, AFTER_VALUE);
    parent->count = count;

    for (size_t i = 0; i < choice->rules.count; i++) {
        const trv_rule *rule = &choice->rules.items[i];
        if (has_room(frame, rule->depth)) {
            trv_frame value = {parent, rule, .high = (uint32_t)rule->literals.count,
                               .depth = frame->depth + 1};
            step(&value, byte, after);
        }
    }
}

static void step_array(const trv_frame *frame, uint8_t byte, trv_readings *after) {
    const trv_rule *rule = frame->rule;
    bool may_grow = frame->count < rule->most && has_room(frame, rule->item->depth);

    if (byte == ']') {
        if (frame->phase != AFTER_COMMA && frame->count >= rule->least) {
            emit(after, frame->parent);
        }
    } else if (may_grow && frame->phase != AFTER_VALUE) {
        start_value(frame, rule->item, frame->count + 1, byte, after);
    } else if (may_grow && byte == ',') {
        emit_phase(after, frame, AFTER_COMMA);
    }
}

static uint32_t next_required(const trv_frame *object) {
    const trv_rule *rule = object->rule;
    return object->count < rule->properties.count
               ? rule->properties.items[object->count].next_required
               : (uint32_t)rule->properties.count;
}

// Whether one of the keys from `low` up to `high` may come next: it skips nothing required.
static bool has_next_key(const trv_frame *object, uint32_t low, uint32_t high) {
    const trv_rule *rule = object->rule;
    for (uint32_t last = next_required(object); low < high; low++) {
        uint32_t index = rule->literals.items[low].index;
        if (index >= object->count && index <= last &&
            has_room(object, rule->properties.items[index].value->depth)) {
            return true;
        }
    }
    return false;
}

static void emit_colon(trv_readings *after, const trv_frame *object, size_t property) {
    trv_frame next = in_phase(object, BEFORE_COLON);
    next.low = (uint32_t)property;
    emit(after, &next);
}

static void step_key(const trv_frame *frame, uint8_t byte, trv_readings *after) {
    trv_frame next = *frame;
    if (!narrow(&next, byte) || !has_next_key(frame, next.low, next.high)) {
        return;
    }

    const trv_literal *key = whole_literal(&next);
    if (key) {
        emit_colon(after, frame, key->index);
    } else {
        emit(after, &next);
    }
}

// The key must differ from every property's. With an escape it could spell one in other bytes.
static void step_additional_key(const trv_frame *frame, uint8_t byte, trv_readings *after) {
    size_t property_count = frame->rule->properties.count;
    trv_frame next = *frame;
    bool is_declared = narrow(&next, byte);

    if (byte == '"' && frame->lexer_state == TRV_LEX_START) {
        if (!is_declared) {
            emit_colon(after, frame, property_count);
        }
    } else if ((byte != '\\' || property_count == 0) && take_string_byte(&next, byte)) {
        emit(after, &next);
    }
}

static void step_between_members(const trv_frame *frame, uint8_t byte, trv_readings *after) {
    const trv_rule *rule = frame->rule;
    uint32_t key_count = (uint32_t)rule->literals.count;
    bool is_complete = next_required(frame) == key_count;
    bool may_add = is_complete && has_room(frame, rule->item->depth);

    if (byte == '}' && is_complete && frame->phase != AFTER_COMMA) {
        emit(after, frame->parent);
    } else if (byte == ',' && frame->phase == AFTER_VALUE) {
        if (may_add || has_next_key(frame, 0, key_count)) {
            emit_phase(after, frame, AFTER_COMMA);
        }
    } else if (byte == '"' && frame->phase != AFTER_VALUE) {
        trv_frame key = in_phase(frame, IN_KEY);
        key.high = key_count;
        step_key(&key, byte, after);
        if (may_add) {
            key.phase = IN_ADDITIONAL_KEY;
            narrow(&key, byte);
            emit(after, &key);
        }
    }
}

static void step_object(const trv_frame *frame, uint8_t byte, trv_readings *after) {
    const trv_rule *rule = frame->rule;
    if (frame->phase == BEFORE_COLON) {
        trv_frame next = in_phase(frame, BEFORE_VALUE);
        next.low = frame->low;
        if (byte == ':') {
            emit(after, &next);
        }
    } else if (frame->phase != BEFORE_VALUE) {
        step_between_members(frame, byte, after);
    } else if (frame->low < rule->properties.count) {
        start_value(frame, rule->properties.items[frame->low].value, frame->low + 1, byte, after);
    } else {
        start_value(frame, rule->item, frame->low, byte, after);
    }
}

static void step_container(const trv_frame *frame, uint8_t byte, trv_readings *after) {
    bool is_array = frame->rule->kind == TRV_RULE_ARRAY;
    if (frame->phase == UNOPENED) {
        if (byte == (is_array ? '[' : '{')) {
            emit_phase(after, frame, OPENED);
        }
    } else if (frame->phase == IN_KEY) {
        step_key(frame, byte, after);
    } else if (frame->phase == IN_ADDITIONAL_KEY) {
        step_additional_key(frame, byte, after);
    } else if (!step_gap(frame, byte, after)) {
        (is_array ? step_array : step_object)(frame, byte, after);
    }
}

// This recurses one level at most: into a value that starts, or out of a scalar that ends.
static void step(const trv_frame *frame, uint8_t byte, trv_readings *after) {
    switch (frame->rule->kind) {
    case TRV_RULE_STRING:
        step_string(frame, byte, after);
        break;
    case TRV_RULE_ARRAY:
    case TRV_RULE_OBJECT:
        step_container(frame, byte, after);
        break;
    case TRV_RULE_DOCUMENT:
        if (frame->phase == BEFORE_VALUE && !step_gap(frame, byte, after)) {
            start_value(frame, frame->rule->item, 0, byte, after);
        }
        break;
    default:
        step_scalar(frame, byte, after);
    }
}

trv_frame trv_automaton_start(const trv_schema *schema, bool allows_gap) {
    return (trv_frame){
        .rule = &schema->document, .phase = BEFORE_VALUE, .spaces = allows_gap ? 0 : GAP_IS_FULL};
}

bool trv_automaton_step(const trv_readings *before, uint8_t byte, trv_readings *out_after) {
    out_after->count = 0;
    out_after->pushed_count = 0;
    for (size_t i = 0; i < before->count; i++) {
        step(&before->tops[i], byte, out_after);
    }
    return out_after->count > 0;
}

bool trv_reading_may_end(const trv_frame *top) {
    return top->depth == 0 ? top->phase == AFTER_VALUE : top->depth == 1 && is_whole_scalar(top);
}

bool trv_reading_is_in_text(const trv_frame *top, uint32_t *out_room) {
    *out_room = top->phase == IN_STRING ? top->rule->most - top->count : TRV_UNBOUNDED;
    return (top->phase == IN_STRING || top->phase == IN_ADDITIONAL_KEY) &&
           top->lexer_state == TRV_LEX_START && !top->rule->pattern;
}
