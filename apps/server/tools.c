#include "server/tools.h"

#include <stdio.h>

#include "report.h"
#include "server/reply.h"

static json_value function_of(json_value tool) {
    return json_member(tool, "function");
}

static text_view name_of(json_value tool) {
    return json_view(json_member(function_of(tool), "name"));
}

static bool is_strict(json_value tool) {
    return json_is_true(json_member(function_of(tool), "strict"));
}

// A tool, or a choice of one: both are {"type": "function", "function": {"name": ...}}.
static void check_tool(field tool) {
    is_object_with(required(tool), NULL);
    read_word(required(member_of(tool, "type")), "function", &(text_view){0});

    field function = required(member_of(tool, "function"));
    is_object_with(function, NULL);
    read_string(required(member_of(function, "name")), &(text_view){0});
    is_object_with(member_of(function, "parameters"), NULL);
    read_flag(member_of(function, "strict"), &(bool){false});
}

// One that is named again is not added again, which would multiply its text in the prompt.
static void choose_tool(field tools, field chosen, tool_set *set) {
    check_tool(chosen);
    for (size_t i = 0; i < set->count; i++) {
        if (views_equal(name_of(set->tools[i]), name_of(chosen.value))) {
            return;
        }
    }

    for (size_t i = 0; i < json_count(tools.value); i++) {
        if (views_equal(name_of(json_at(tools.value, i)), name_of(chosen.value))) {
            set->tools[set->count++] = json_at(tools.value, i);
            return;
        }
    }
    reject(chosen, "invalid_value", "no tool is named '%.*s'", SHOW(name_of(chosen.value)));
}

static void choose_allowed(field tools, field allowed, tool_set *set) {
    text_view mode = {0};
    is_object_with(allowed, "mode tools");
    read_word(required(member_of(allowed, "mode")), "auto required", &mode);
    set->is_forced = view_is(mode, "required");

    field list = required(member_of(allowed, "tools"));
    for (size_t i = 0; is_array_of(list, 1, MOST_TOOLS) && i < json_count(list.value); i++) {
        choose_tool(tools, item_of(list, i), set);
    }
}

void read_tools(field body, tool_set *out_tools) {
    *out_tools = (tool_set){0};
    field tools = member_of(body, "tools");
    for (size_t i = 0; is_array_of(tools, 0, MOST_TOOLS) && i < json_count(tools.value); i++) {
        check_tool(item_of(tools, i));
    }

    bool is_parallel = true;
    read_flag(member_of(body, "parallel_tool_calls"), &is_parallel);
    if (has_failed(body)) {
        return;
    }

    field choice = member_of(body, "tool_choice");
    text_view mode = view_of("auto");
    if (view_is(json_view(json_member(choice.value, "type")), "allowed_tools")) {
        choose_allowed(tools, required(member_of(choice, "allowed_tools")), out_tools);
    } else if (json_is_object(choice.value)) {
        choose_tool(tools, choice, out_tools);
        out_tools->is_forced = true;
        is_parallel = false;
    } else {
        read_word(choice, "none auto required", &mode);
        out_tools->is_forced = view_is(mode, "required");
        for (size_t i = 0; i < json_count(tools.value) && !view_is(mode, "none"); i++) {
            out_tools->tools[out_tools->count++] = json_at(tools.value, i);
        }
    }

    if (out_tools->is_forced && out_tools->count == 0) {
        reject(choice, "invalid_value", "a call is required, and there are no tools");
    }
    if (out_tools->count > 0) {
        out_tools->most_calls = is_parallel ? SIZE_MAX : 1;
    }
}

void append_tool_list(buffer *to, const tool_set *set) {
    append(to, "[");
    for (size_t i = 0; i < set->count; i++) {
        append_comma(to);
        append_json(to, set->tools[i]);
    }
    append(to, "]");
}

void append_tool_instructions(buffer *to, const tool_set *set) {
    append(to, "These functions are available to you:\n");
    for (size_t i = 0; i < set->count; i++) {
        append_json(to, function_of(set->tools[i]));
        append(to, "\n");
    }
    append(to, "\nTo call one, write:\n" CALL_OPENING
               "\n{\"name\": \"NAME\", \"arguments\": {...}}\n" CALL_CLOSING);
}

// A tool's parameters become a part of the call's schema, so their references get a prefix.
typedef struct schema_copy {
    buffer *to;
    char prefix[64];
    bool is_strict; // Otherwise what the grammar cannot enforce is left out.
} schema_copy;

static void copy_schema(const schema_copy *copy, json_value schema, bool is_root);

// The keyword that alone decides the value, if there is one.
static const char *settling_keyword(json_value schema) {
    static const char *const keywords[] = {"$ref", "const", "enum", "anyOf", "oneOf"};
    for (size_t i = 0; i < COUNT_OF(keywords); i++) {
        if (json_member(schema, keywords[i])) {
            return keywords[i];
        }
    }
    return json_count(json_member(schema, "allOf")) == 1 ? "allOf" : NULL;
}

static bool is_enforceable(const char *settling, text_view key, json_value value) {
    if (settling || view_is_among(key, "type $defs definitions")) {
        return view_is_among(key, "type $defs definitions") || view_is(key, settling);
    }
    return view_is_among(key, "properties required additionalProperties minItems maxItems "
                              "minLength maxLength format") ||
           (view_is_among(key, "minimum maximum exclusiveMinimum exclusiveMaximum") &&
            json_is_number(value)) ||
           (view_is(key, "items") && !json_is_array(value));
}

// An array of schemas, or an object whose values are.
static void copy_schemas(const schema_copy *copy, json_value schemas) {
    bool has_keys = json_is_object(schemas);
    append(copy->to, has_keys ? "{" : "[");
    for (size_t i = 0; i < json_count(schemas); i++) {
        append_comma(copy->to);
        if (has_keys) {
            append_quoted(copy->to, json_key_at(schemas, i));
            append(copy->to, ":");
        }
        copy_schema(copy, json_at(schemas, i), false);
    }
    append(copy->to, has_keys ? "}" : "]");
}

static void copy_keyword(const schema_copy *copy, text_view key, json_value value) {
    bool is_union = !copy->is_strict && view_is_among(key, "oneOf allOf");
    append_comma(copy->to);
    append_quoted(copy->to, is_union ? view_of("anyOf") : key);
    append(copy->to, ":");

    text_view text = json_view(value);
    if (view_is(key, "$ref") && text.size > 0 && text.data[0] == '#') {
        buffer reference = {0};
        append(&reference, copy->prefix);
        append_bytes(&reference, text.data + 1, text.size - 1);
        append_quoted(copy->to, buffer_from(&reference, 0));
        buffer_free(&reference);
    } else if (json_count(value) > 0 &&
               (is_union || view_is_among(key, "properties $defs definitions anyOf"))) {
        copy_schemas(copy, value);
    } else if (view_is_among(key, "items additionalProperties")) {
        copy_schema(copy, value, false);
    } else {
        append_json(copy->to, value);
    }
}

static void copy_schema(const schema_copy *copy, json_value schema, bool is_root) {
    if (!json_is_object(schema) && !is_root) {
        append_json(copy->to, schema);
        return;
    }

    // Arguments are an object, and a function that lists none takes none. Later keys override.
    append(copy->to, is_root ? "{\"type\":\"object\"" : "{");
    const char *settling = settling_keyword(schema);
    if (is_root && !settling) {
        append(copy->to, ",\"additionalProperties\":false");
    }

    for (size_t i = 0; i < json_count(schema); i++) {
        text_view key = json_key_at(schema, i);
        json_value value = json_at(schema, i);
        if (copy->is_strict ? !view_is(key, "$id") : is_enforceable(settling, key, value)) {
            copy_keyword(copy, key, value);
        }
    }
    append(copy->to, "}");
}

bool has_strict_tool(const tool_set *set) {
    bool is_found = false;
    for (size_t i = 0; i < set->count; i++) {
        is_found |= is_strict(set->tools[i]);
    }
    return is_found;
}

void append_call_schema(buffer *to, const tool_set *set) {
    append(to, "{\"anyOf\":[");
    for (size_t i = 0; i < set->count; i++) {
        append_comma(to);
        append(to, "{\"required\":[\"name\",\"arguments\"],\"properties\":{\"name\":{\"const\":");
        append_quoted(to, name_of(set->tools[i]));
        append(to, "},\"arguments\":");

        schema_copy copy = {to, .is_strict = is_strict(set->tools[i])};
        snprintf(copy.prefix, sizeof copy.prefix, "#/anyOf/%zu/properties/arguments", i);
        copy_schema(&copy, json_member(function_of(set->tools[i]), "parameters"), true);
        append(to, "}}");
    }
    append(to, "]}");
}
