// Reads a schema's keywords. One that is neither enforced nor an annotation is refused.
#include "text/grammar/keywords.h"

#include "base/arithmetic.h"
#include "base/cursor.h"
#include "base/number.h"

// What it costs to look a keyword up, to visit a value, and to keep the tree of a pattern.
enum {
    STEPS_PER_KEYWORD = 64,
    STEPS_PER_VALUE = 8,
    STEPS_PER_PATTERN_BYTE = 128,
};

typedef struct named_types {
    const char *name;
    unsigned types;
} named_types;

static const named_types type_names[] = {
    {"null", TRV_JSON_TYPE_NULL},       {"boolean", TRV_JSON_TYPE_BOOLEAN},
    {"integer", TRV_JSON_TYPE_INTEGER}, {"number", TRV_JSON_TYPE_NUMBER},
    {"string", TRV_JSON_TYPE_STRING},   {"array", TRV_JSON_TYPE_ARRAY},
    {"object", TRV_JSON_TYPE_OBJECT},   {NULL},
};

static const named_types known_keywords[] = {
    {"minLength", TRV_JSON_TYPE_STRING},
    {"maxLength", TRV_JSON_TYPE_STRING},
    {"pattern", TRV_JSON_TYPE_STRING},
    {"minimum", TRV_JSON_TYPE_NUMBER},
    {"maximum", TRV_JSON_TYPE_NUMBER},
    {"exclusiveMinimum", TRV_JSON_TYPE_NUMBER},
    {"exclusiveMaximum", TRV_JSON_TYPE_NUMBER},
    {"multipleOf", TRV_JSON_TYPE_NUMBER},
    {"items", TRV_JSON_TYPE_ARRAY},
    {"minItems", TRV_JSON_TYPE_ARRAY},
    {"maxItems", TRV_JSON_TYPE_ARRAY},
    {"properties", TRV_JSON_TYPE_OBJECT},
    {"required", TRV_JSON_TYPE_OBJECT},
    {"additionalProperties", TRV_JSON_TYPE_OBJECT},
    {"format"}, // Only some formats say anything.
    {"type"},
    {"enum"},
    {"const"},
    {"anyOf"},
    {"$ref"},
    {"$defs"},
    {"definitions"},
    {"$schema"},
    {"$id"},
    {"$comment"},
    {"title"},
    {"description"},
    {"default"},
    {"examples"},
    {"deprecated"},
    {"readOnly"},
    {"writeOnly"},
    {NULL},
};

static const named_types *look_up(const named_types *table, trv_string name) {
    while (table->name && !trv_string_is(name, table->name)) {
        table++;
    }
    return table->name ? table : NULL;
}

static trv_status read_types(const trv_json *type, unsigned *out_types) {
    bool is_list = type->kind == TRV_JSON_ARRAY;
    *out_types = 0;
    for (size_t i = 0; i < (is_list ? type->count : 1); i++) {
        trv_string name = trv_json_text(is_list ? &type->items[i] : type);
        const named_types *found = look_up(type_names, name);
        TRV_REQUIRE(found, TRV_INVALID_DATA, "type: expected the name of a JSON type, found '%.*s'",
                    TRV_SHOW(name));
        *out_types |= found->types;
    }
    return TRV_OK;
}

static trv_status read_bounds(const trv_json *schema, const char *least_key, const char *most_key,
                              uint32_t out_bounds[2]) {
    int64_t least = 0;
    int64_t most = UINT32_MAX;
    TRV_TRY(trv_json_get_i64(schema, least_key, &least));
    TRV_TRY(trv_json_get_i64(schema, most_key, &most));
    TRV_REQUIRE(least >= 0 && least <= INT32_MAX, TRV_INVALID_DATA,
                "%s: expected 0 to %d, found %lld", least_key, INT32_MAX, (long long)least);
    TRV_REQUIRE(most >= 0, TRV_INVALID_DATA, "%s: expected 0 or more, found %lld", most_key,
                (long long)most);

    out_bounds[0] = (uint32_t)least;
    out_bounds[1] = (uint32_t)TRV_MIN(most, UINT32_MAX);
    return TRV_OK;
}

// Reads one name of a JSON pointer in a URI's fragment, which has the escapes of both.
static void read_pointer_name(trv_cursor *pointer, trv_writer *name) {
    trv_writer_truncate(name, 0);
    for (int byte; (byte = trv_cursor_peek(pointer, 0)) >= 0 && byte != '/';) {
        int high = trv_hex_value(trv_cursor_peek(pointer, 1));
        int low = trv_hex_value(trv_cursor_peek(pointer, 2));
        if (byte == '%' && high >= 0 && low >= 0) {
            byte = high * 16 + low;
            pointer->at += 3;
        } else if (trv_cursor_accept(pointer, "~1")) {
            byte = '/';
        } else if (!trv_cursor_accept(pointer, "~0")) {
            pointer->at++;
        }
        trv_write_byte(name, byte);
    }
}

static const trv_json *child_of(const trv_json *parent, trv_string name) {
    uint64_t index = 0;
    if (name.size > 0 && trv_parse_u64(name, &index) == name.size &&
        index < trv_json_item_count(parent)) {
        return &parent->items[index];
    }
    return trv_json_find_string(parent, name);
}

static trv_status resolve(trv_arena *arena, const trv_json *root, trv_string reference,
                          trv_keywords *keywords) {
    trv_cursor pointer = {reference};
    TRV_REQUIRE(trv_cursor_accept(&pointer, "#"), TRV_UNSUPPORTED,
                "$ref: '%.*s' is outside this schema", TRV_SHOW(reference));

    trv_writer name = {&arena->allocator};
    const trv_json *target = root;
    while (trv_cursor_accept(&pointer, "/")) {
        read_pointer_name(&pointer, &name);
        keywords->steps += trv_json_member_count(target) * (1 + name.bytes.count / 64);
        target = child_of(target, trv_writer_string(&name));
    }

    TRV_TRY(trv_writer_status(&name));
    TRV_REQUIRE(target && trv_cursor_left(&pointer) == 0, TRV_INVALID_DATA,
                "$ref: '%.*s' points to nothing", TRV_SHOW(reference));
    keywords->reference = target;
    return TRV_OK;
}

// These four each settle the value. Only "type" is intersected with them, and for the last two,
// the keywords for strings and numbers.
static trv_status check_combination(const trv_json *schema, const char *constraint) {
    static const char *const settling[] = {"$ref", "anyOf", "enum", "const"};

    const char *found = NULL;
    for (size_t i = 0; i < TRV_COUNT_OF(settling); i++) {
        if (trv_json_find(schema, settling[i])) {
            const char *other = i < 2 && constraint ? constraint : found;
            TRV_REQUIRE(!other, TRV_UNSUPPORTED, "'%s' is not supported beside '%s'", settling[i],
                        other);
            found = settling[i];
        }
    }
    return TRV_OK;
}

static trv_status check_keywords(const trv_json *root, const trv_json *schema,
                                 trv_keywords *keywords) {
    keywords->format = trv_string_format_find(trv_json_text(trv_json_find(schema, "format")));
    keywords->constrained_types = keywords->format ? TRV_JSON_TYPE_STRING : 0;

    const char *constraint = keywords->format ? "format" : NULL;
    for (size_t i = 0; i < schema->count; i++) {
        trv_string key = schema->members[i].key;
        const named_types *known = look_up(known_keywords, key);
        TRV_REQUIRE(known, TRV_UNSUPPORTED, "the keyword '%.*s' is not supported", TRV_SHOW(key));
        keywords->constrained_types |= known->types;
        keywords->steps += STEPS_PER_KEYWORD;
        if (schema->members[i].value.kind == TRV_JSON_NUMBER) {
            keywords->steps += schema->members[i].value.count;
        }
        constraint = known->types ? known->name : constraint;
    }

    // An inner $id would change what the references below it mean.
    TRV_REQUIRE(schema == root || !trv_json_find(schema, "$id"), TRV_UNSUPPORTED,
                "the keyword '$id' is supported only at the top");
    return check_combination(schema, constraint);
}

static size_t steps_for_keys(const trv_json *object) {
    size_t steps = 0;
    for (size_t i = 0; i < trv_json_member_count(object); i++) {
        steps += STEPS_PER_VALUE + object->members[i].key.size;
    }
    return steps;
}

static size_t steps_for_whole(const trv_json *value) {
    size_t steps = STEPS_PER_VALUE + trv_json_text(value).size + steps_for_keys(value);
    for (size_t i = 0; i < trv_json_item_count(value); i++) {
        steps += steps_for_whole(&value->items[i]);
    }
    for (size_t i = 0; i < trv_json_member_count(value); i++) {
        steps += steps_for_whole(&value->members[i].value);
    }
    return steps;
}

trv_status trv_keywords_read(trv_arena *arena, const trv_json *root, const trv_json *schema,
                             trv_keywords *out_keywords) {
    *out_keywords =
        (trv_keywords){TRV_JSON_TYPE_ANY, .length[1] = UINT32_MAX, .item_count[1] = UINT32_MAX};
    if (schema->kind == TRV_JSON_BOOL) {
        out_keywords->types = schema->boolean ? TRV_JSON_TYPE_ANY : 0;
        return TRV_OK;
    }
    TRV_REQUIRE(schema->kind == TRV_JSON_OBJECT, TRV_INVALID_DATA, "expected a schema, found %s",
                trv_json_kind_name(schema->kind));
    TRV_TRY(check_keywords(root, schema, out_keywords));

    const trv_json *type = trv_json_find(schema, "type");
    const trv_json *reference = NULL;
    TRV_TRY(type ? read_types(type, &out_keywords->types) : TRV_OK);
    TRV_TRY(trv_json_get(schema, "$ref", TRV_JSON_STRING, &reference));
    if (reference) {
        TRV_TRY(resolve(arena, root, trv_json_text(reference), out_keywords));
    }

    out_keywords->constant = trv_json_find(schema, "const");
    out_keywords->items = trv_json_find(schema, "items");
    out_keywords->additional = trv_json_find(schema, "additionalProperties");
    TRV_REQUIRE(trv_json_kind_of(out_keywords->items) != TRV_JSON_ARRAY, TRV_UNSUPPORTED,
                "'items' is not supported as a list of schemas");

    TRV_TRY(trv_json_get(schema, "anyOf", TRV_JSON_ARRAY, &out_keywords->any_of));
    TRV_TRY(trv_json_get(schema, "enum", TRV_JSON_ARRAY, &out_keywords->values));
    TRV_TRY(trv_json_get(schema, "properties", TRV_JSON_OBJECT, &out_keywords->properties));
    TRV_TRY(trv_json_get(schema, "required", TRV_JSON_ARRAY, &out_keywords->required));
    TRV_TRY(trv_json_get(schema, "pattern", TRV_JSON_STRING, &out_keywords->pattern));

    const trv_json *read_whole[] = {type, reference, out_keywords->constant, out_keywords->values,
                                    out_keywords->required};
    for (size_t i = 0; i < TRV_COUNT_OF(read_whole); i++) {
        out_keywords->steps += steps_for_whole(read_whole[i]);
    }
    out_keywords->steps += steps_for_keys(out_keywords->properties) +
                           STEPS_PER_PATTERN_BYTE * trv_json_text(out_keywords->pattern).size;

    TRV_TRY(read_bounds(schema, "minLength", "maxLength", out_keywords->length));
    return read_bounds(schema, "minItems", "maxItems", out_keywords->item_count);
}
