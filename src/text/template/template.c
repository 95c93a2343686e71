// What `transformers` does around Jinja: the variables that a template sees, and continuing the
// final message.
#include "text/template/template.h"

#include "base/number.h"
#include "formats/json.h"
#include "text/template/syntax.h"

struct trv_template {
    jinja_state state; // Its arena holds the tree.
    const jinja_node *statements;
};

// Appended to the final message, to find where that ends in the rendered text. Its space shows
// whether the template trims the message.
#define CONTINUATION "TRIVET_CONTINUES_HERE "

typedef struct rendering {
    jinja_state state;

    // One array of true serves as the marks of every string from the conversation.
    bool *marks;
    size_t mark_count;
} rendering;

trv_status trv_template_parse(const trv_allocator *allocator, trv_string source,
                              trv_template **out_template) {
    *out_template = NULL;
    trv_template *template = NULL;
    TRV_TRY(TRV_NEW(allocator, template, 1));

    trv_jinja_state_init(&template->state, allocator);
    template->statements = trv_jinja_parse(&template->state, source);

    trv_status status = template->state.status;
    if (status) {
        trv_template_free(template);
        return status;
    }
    *out_template = template;
    return TRV_OK;
}

void trv_template_free(trv_template *template) {
    if (template) {
        trv_arena_clear(&template->state.arena);
        trv_free(template->state.source, template);
    }
}

static jinja_value import_string(rendering *job, trv_string string, bool marked) {
    if (marked && string.size > job->mark_count) {
        job->mark_count = 2 * string.size;
        job->marks = trv_jinja_allocate(&job->state, job->mark_count, sizeof *job->marks);
        if (job->marks) {
            memset(job->marks, true, job->mark_count);
        }
    }
    return jinja_string((jinja_text){string.data, marked ? job->marks : NULL, string.size});
}

static jinja_value import_number(trv_string text) {
    int64_t integer = 0;
    if (trv_parse_i64(text, &integer) == text.size) {
        return jinja_integer(integer);
    }

    jinja_value number = jinja_real(0);
    trv_parse_f64(text, &number.real);

    size_t end = text.data[0] == '-';
    while (end < text.size && text.data[end] >= '0' && text.data[end] <= '9') {
        end++;
    }
    number.digits = trv_string_slice(text, 0, end == text.size ? end : 0);
    return number;
}

// The JSON reader has bounded the depth.
static jinja_value import(rendering *job, const trv_json *json, bool marked) {
    jinja_state *state = &job->state;
    jinja_list items = {0};
    jinja_dict entries = {0};

    switch (trv_json_kind_of(json)) {
    case TRV_JSON_BOOL:
        return jinja_boolean(json->boolean);
    case TRV_JSON_NUMBER:
        return import_number(trv_json_text(json));
    case TRV_JSON_STRING:
        return import_string(job, trv_json_text(json), marked);
    case TRV_JSON_ARRAY:
        for (size_t i = 0; i < json->count && !state->status; i++) {
            jinja_value item = import(job, &json->items[i], marked);
            JINJA_PUSH(state, &items, item);
        }
        return trv_jinja_sequence(state, JINJA_LIST, items);
    case TRV_JSON_OBJECT:
        for (size_t i = 0; i < json->count && !state->status; i++) {
            jinja_value key = import_string(job, json->members[i].key, marked);
            trv_jinja_store(state, &entries, key, import(job, &json->members[i].value, marked));
        }
        return trv_jinja_mapping(state, JINJA_DICT, entries);
    default:
        return jinja_none();
    }
}

static jinja_value *member(jinja_state *state, jinja_value object, const char *name) {
    jinja_value key = jinja_name(trv_string_of(name));
    return object.kind == JINJA_DICT ? trv_jinja_lookup(state, object.dict, key) : NULL;
}

static void store(jinja_state *state, jinja_dict *dict, const char *name, jinja_value value) {
    trv_jinja_store(state, dict, jinja_name(trv_string_of(name)), value);
}

static bool is_plain_word(jinja_value value) {
    for (size_t i = 0; value.kind == JINJA_STRING && i < value.text.size; i++) {
        char byte = value.text.data[i];
        if ((byte < 'a' || byte > 'z') && byte != '_') {
            return false;
        }
    }
    return value.kind == JINJA_STRING;
}

// Templates disagree on the name of a message's reasoning, so it goes by the two usual ones.
static void alias_reasoning(jinja_state *state, jinja_value message) {
    static const char *const names[] = {"reasoning_content", "thinking", "reasoning"};
    for (size_t i = 0; i < TRV_COUNT_OF(names); i++) {
        const jinja_value *found = member(state, message, names[i]);
        if (found) {
            jinja_value reasoning = *found;
            if (!member(state, message, "thinking")) {
                store(state, message.dict, "thinking", reasoning);
            }
            store(state, message.dict, "reasoning_content", reasoning);
            return;
        }
    }
}

// Members that are null are dropped: templates test for a missing key, and would print "None".
static void normalize_message(jinja_state *state, jinja_value message) {
    jinja_dict *dict = message.dict;
    size_t kept = 0;
    for (size_t i = 0; i < dict->count; i++) {
        if (dict->items[i].value.kind != JINJA_NONE) {
            dict->items[kept++] = dict->items[i];
        }
    }
    dict->count = kept;

    jinja_value *role = member(state, message, "role");
    if (role && is_plain_word(*role)) {
        role->text.marks = NULL;
    }
    alias_reasoning(state, message);
}

// The content itself, or the text of its last part that has one.
static jinja_value *final_text(jinja_state *state, jinja_list messages) {
    jinja_value *content =
        messages.count > 0 ? member(state, messages.items[messages.count - 1], "content") : NULL;
    if (!content || content->kind != JINJA_LIST) {
        return content;
    }

    jinja_value *text = NULL;
    for (size_t i = content->list->count; i > 0 && !text; i--) {
        text = member(state, content->list->items[i - 1], "text");
    }
    return text;
}

static jinja_value import_messages(rendering *job, const trv_template_input *input) {
    jinja_state *state = &job->state;
    jinja_value messages = import(job, input->messages, true);
    jinja_list items = messages.kind == JINJA_LIST ? *messages.list : (jinja_list){0};
    for (size_t i = 0; i < items.count && !state->status; i++) {
        normalize_message(state, items.items[i]);
    }

    if (input->continue_final_message) {
        jinja_value *text = final_text(state, items);
        if (text && text->kind == JINJA_STRING) {
            text->text = trv_jinja_concatenate(state, text->text, jinja_literal(CONTINUATION));
        } else if (!state->status) {
            state->status = trv_fail(TRV_INVALID_ARGUMENT, "there is no final message to continue");
        }
    }
    return trv_jinja_sequence(state, JINJA_LIST, items);
}

static jinja_dict import_variables(rendering *job, const trv_template_input *input) {
    jinja_state *state = &job->state;
    jinja_dict variables = {0};
    store(state, &variables, "messages", import_messages(job, input));
    store(state, &variables, "tools", import(job, input->tools, true));
    store(state, &variables, "documents", import(job, input->documents, true));
    store(state, &variables, "add_generation_prompt", jinja_boolean(input->add_generation_prompt));

    for (size_t i = 0; i < input->token_count; i++) {
        const trv_template_token *token = &input->tokens[i];
        trv_jinja_store(state, &variables, jinja_name(token->name), jinja_name(token->text));
    }

    for (size_t i = 0; i < trv_json_member_count(input->variables); i++) {
        const trv_json_member *variable = &input->variables->members[i];
        bool marked = trv_string_is(variable->key, "messages") ||
                      trv_string_is(variable->key, "tools") ||
                      trv_string_is(variable->key, "documents");
        trv_jinja_store(state, &variables, jinja_name(variable->key),
                        import(job, &variable->value, marked));
    }
    return variables;
}

static jinja_text cut_at_continuation(jinja_state *state, jinja_text text) {
    jinja_text whole = jinja_literal(CONTINUATION);
    size_t end = trv_jinja_find_last(state, text, jinja_part(whole, 0, whole.size - 1));
    if (end == SIZE_MAX) {
        trv_jinja_error(state, TRV_INVALID_DATA, "the final message is not printed as it is");
        return text;
    }

    jinja_text start = jinja_part(text, 0, end);
    bool trimmed = trv_jinja_find(state, text, whole, end) != end;
    return trimmed ? trv_jinja_strip(state, start, NULL, JINJA_RIGHT) : start;
}

// Counts the runs of marked bytes, and writes them if there is a place.
static size_t find_spans(jinja_text text, trv_text_span *spans) {
    size_t count = 0;
    for (size_t end = 0; end < text.size; end++) {
        size_t start = end;
        while (end < text.size && jinja_is_marked(text, end)) {
            end++;
        }

        if (end > start && spans) {
            spans[count] = (trv_text_span){start, end};
        }
        count += end > start;
    }
    return count;
}

static trv_status export(jinja_text text, const trv_allocator *allocator,
                         trv_marked_text *out_rendered) {
    size_t count = find_spans(text, NULL);
    trv_text_span *spans = trv_allocate(allocator, count, sizeof *spans);
    char *copy = trv_string_copy(allocator, jinja_bytes(text));
    *out_rendered = (trv_marked_text){{copy, text.size}, spans, count};
    if (!spans || !copy) {
        trv_rendered_text_free(allocator, out_rendered);
        return trv_out_of_memory();
    }

    find_spans(text, spans);
    return TRV_OK;
}

static trv_status check_messages(const trv_json *messages) {
    if (messages) {
        TRV_TRY(trv_annotate(trv_json_expect(messages, TRV_JSON_ARRAY), "messages"));
    }
    for (size_t i = 0; i < trv_json_item_count(messages); i++) {
        TRV_TRY(
            trv_annotate(trv_json_expect(&messages->items[i], TRV_JSON_OBJECT), "message %zu", i));
    }
    return TRV_OK;
}

trv_status trv_template_render(const trv_template *template, const trv_template_input *input,
                               const trv_allocator *allocator, trv_marked_text *out_rendered) {
    *out_rendered = (trv_marked_text){0};
    TRV_TRY(check_messages(input->messages));

    rendering job = {0};
    jinja_state *state = &job.state;
    trv_jinja_state_init(state, allocator);
    state->now = input->now;

    jinja_text text = trv_jinja_run(state, template->statements, import_variables(&job, input));
    if (input->continue_final_message) {
        text = cut_at_continuation(state, text);
    }

    trv_status status = state->status ? state->status : export(text, allocator, out_rendered);
    trv_arena_clear(&state->arena);
    return status;
}

void trv_rendered_text_free(const trv_allocator *allocator, trv_marked_text *rendered) {
    trv_free(allocator, rendered->text.data);
    trv_free(allocator, rendered->spans);
    *rendered = (trv_marked_text){0};
}
