// Compiles a JSON Schema into choices and rules.
//
// Each schema that a value stands under becomes one choice, made once and filled from a work list,
// so recursion through $ref needs nothing more. anyOf, $ref and lists of types flatten into the
// choice's rules. A fixed point then finds how deep the shallowest value of each rule is: the
// automaton enters only rules that it has the room to finish.
#include "text/grammar/schema.h"

#include <math.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "base/limits.h"
#include "base/map.h"
#include "text/grammar/keywords.h"

typedef struct pending_choice {
    const trv_json *schema;
    trv_choice *choice;
} pending_choice;

typedef struct scalar_rules {
    trv_rule number;
    trv_rule string;
} scalar_rules;

typedef struct compiler {
    trv_arena *arena;
    const trv_json *root;
    trv_schema *output;
    TRV_ARRAY(pending_choice) choices;
    trv_map places;  // From a schema's address to its place in `choices`.
    trv_map visited; // From a schema's address and types to the last choice that took them in.
    size_t part_count;
    size_t step_count;
    trv_choice *choice; // The one being filled, and all of its literals.
    trv_rule literals;
} compiler;

static const trv_json anything = {TRV_JSON_BOOL, .boolean = true};
static const trv_json nothing = {TRV_JSON_BOOL, .boolean = false};

static trv_status count_part(compiler *build) {
    TRV_REQUIRE(++build->part_count <= TRV_LIMIT_SCHEMA_PARTS, TRV_OUT_OF_RANGE,
                "it has more than %d parts", TRV_LIMIT_SCHEMA_PARTS);
    return TRV_OK;
}

static trv_status choice_of(compiler *build, const trv_json *schema,
                            const trv_choice **out_choice) {
    uintptr_t place = build->choices.count;
    if (!trv_map_get_integer(&build->places, (uintptr_t)schema, &place)) {
        pending_choice pending = {schema};
        TRV_TRY(TRV_NEW(&build->arena->allocator, pending.choice, 1));
        pending.choice->depth = TRV_UNBOUNDED;
        TRV_TRY(TRV_ARRAY_PUSH(&build->arena->allocator, &build->choices, pending));
        TRV_TRY(trv_map_put_integer(&build->places, (uintptr_t)schema, place));
    }
    *out_choice = build->choices.items[place].choice;
    return TRV_OK;
}

static int compare_literals(const void *a, const void *b) {
    return trv_string_compare(((const trv_literal *)a)->text, ((const trv_literal *)b)->text);
}

static bool has_value(const trv_rule *rule) {
    uint32_t shortest = rule->pattern ? rule->pattern->distances.items[TRV_DFA_START] : rule->least;
    return shortest != TRV_UNBOUNDED && shortest <= rule->most &&
           !(rule->range && trv_range_is_empty(rule->range));
}

static trv_status add_rule(compiler *build, trv_rule rule) {
    if (!has_value(&rule)) {
        return TRV_OK;
    }
    TRV_REQUIRE(build->choice->rules.count < TRV_LIMIT_GRAMMAR_READINGS, TRV_OUT_OF_RANGE,
                "a value has more than %d alternatives", TRV_LIMIT_GRAMMAR_READINGS);
    if (rule.literals.count > 0) {
        qsort(rule.literals.items, rule.literals.count, sizeof(trv_literal), compare_literals);
    }
    return TRV_ARRAY_PUSH(&build->arena->allocator, &build->choice->rules, rule);
}

static trv_status add_literal(compiler *build, trv_rule *rule, const trv_json *value) {
    trv_writer text = {&build->arena->allocator};
    trv_json_write(&text, value);
    TRV_TRY(trv_writer_status(&text));
    TRV_TRY(count_part(build));

    trv_literal literal = {trv_writer_string(&text), (uint32_t)rule->literals.count};
    for (size_t i = 0; i < literal.text.size; i++) {
        build->output->needs_byte[(uint8_t)literal.text.data[i]] = true;
    }
    return TRV_ARRAY_PUSH(&build->arena->allocator, &rule->literals, literal);
}

// The JSON reader takes Python's NaN and Infinity, which are not JSON.
static bool is_strict_json(const trv_json *value) {
    bool is_strict = value->kind != TRV_JSON_NUMBER || value->bytes[value->count - 1] <= '9';
    for (size_t i = 0; i < trv_json_item_count(value); i++) {
        is_strict &= is_strict_json(&value->items[i]);
    }
    for (size_t i = 0; i < trv_json_member_count(value); i++) {
        is_strict &= is_strict_json(&value->members[i].value);
    }
    return is_strict;
}

// What a schema asks of strings and numbers, compiled.
static trv_status compile_scalars(compiler *build, const trv_json *schema,
                                  const trv_keywords *keywords, scalar_rules *out_rules) {
    bool is_integer = !(keywords->types & TRV_JSON_TYPE_FRACTION);
    *out_rules = (scalar_rules){{is_integer ? TRV_RULE_INTEGER : TRV_RULE_NUMBER},
                                {TRV_RULE_STRING, keywords->length[0], keywords->length[1]}};
    if (keywords->constrained_types & TRV_JSON_TYPE_NUMBER) {
        TRV_TRY(trv_range_read(build->arena, schema, is_integer, &out_rules->number.range));
    }

    // A format's pattern is narrower than the format, so it does not judge the values of an enum.
    const trv_regex *expressions[2];
    size_t count = 0;
    trv_rule *string = &out_rules->string;
    if (keywords->format && !keywords->values && !keywords->constant) {
        string->most = TRV_MIN(string->most, keywords->format->most);
        TRV_TRY(trv_regex_parse(build->arena, trv_string_of(keywords->format->pattern),
                                &expressions[count++]));
    }
    if (keywords->pattern) {
        trv_string source = trv_json_text(keywords->pattern);
        TRV_TRY(trv_annotate(trv_regex_parse(build->arena, source, &expressions[count++]),
                             "pattern '%.*s'", TRV_SHOW(source)));
    }
    if (count == 0) {
        return TRV_OK;
    }

    trv_dfa *dfa = NULL;
    TRV_TRY(
        trv_dfa_build(build->arena, expressions, count, string->least, &build->step_count, &dfa));
    trv_dfa_mark_bytes(dfa, build->output->needs_byte);
    string->pattern = dfa;
    return TRV_OK;
}

static bool is_allowed(const scalar_rules *rules, const trv_json *value) {
    trv_string text = trv_json_text(value);
    if (value->kind == TRV_JSON_NUMBER) {
        return !rules->number.range || trv_range_has_number(rules->number.range, text);
    }

    size_t length = 0;
    for (size_t i = 0; i < text.size; i++) {
        length += (text.data[i] & 0xC0) != 0x80;
    }
    const trv_rule *string = &rules->string;
    return value->kind != TRV_JSON_STRING ||
           (length >= string->least && length <= string->most &&
            (!string->pattern || trv_dfa_matches(string->pattern, text)));
}

// Adds a value of enum or const, unless the keywords beside it rule it out.
static trv_status add_value(compiler *build, const trv_keywords *keywords,
                            const scalar_rules *rules, const trv_json *value) {
    static const unsigned type_of_kind[] = {
        [TRV_JSON_NULL] = TRV_JSON_TYPE_NULL,       [TRV_JSON_BOOL] = TRV_JSON_TYPE_BOOLEAN,
        [TRV_JSON_NUMBER] = TRV_JSON_TYPE_FRACTION, [TRV_JSON_STRING] = TRV_JSON_TYPE_STRING,
        [TRV_JSON_ARRAY] = TRV_JSON_TYPE_ARRAY,     [TRV_JSON_OBJECT] = TRV_JSON_TYPE_OBJECT,
    };
    TRV_REQUIRE(is_strict_json(value), TRV_INVALID_DATA, "NaN and Infinity are not JSON");

    unsigned type = type_of_kind[value->kind];
    if (value->kind == TRV_JSON_NUMBER) {
        double number = 0;
        TRV_TRY(trv_json_to_f64(value, &number));
        type = number == floor(number) ? TRV_JSON_TYPE_INTEGER : type;
    }
    if (!(type & keywords->types) || !is_allowed(rules, value)) {
        return TRV_OK;
    }

    TRV_REQUIRE(
        !(type & keywords->constrained_types & (TRV_JSON_TYPE_ARRAY | TRV_JSON_TYPE_OBJECT)),
        TRV_UNSUPPORTED, "%s in 'enum' or 'const' is not supported beside other keywords for it",
        trv_json_kind_name(value->kind));
    return add_literal(build, &build->literals, value);
}

// Gives the property of that name, which is added after the others if it is new.
static trv_status find_property(compiler *build, trv_rule *rule, trv_map *places, trv_string name,
                                trv_property **out_property) {
    uintptr_t place = rule->properties.count;
    if (!trv_map_get(places, name, &place)) {
        trv_json key = {TRV_JSON_STRING, (uint32_t)name.size, .bytes = name.data};
        TRV_TRY(add_literal(build, rule, &key));
        TRV_TRY(TRV_ARRAY_PUSH(&build->arena->allocator, &rule->properties, (trv_property){0}));
        TRV_TRY(trv_map_put(places, name, place));
    }
    *out_property = &rule->properties.items[place];
    return TRV_OK;
}

static trv_status add_object(compiler *build, const trv_keywords *keywords) {
    trv_rule rule = {TRV_RULE_OBJECT};
    trv_map places = {&build->arena->allocator};
    trv_property *property = NULL;
    for (size_t i = 0; i < trv_json_member_count(keywords->properties); i++) {
        const trv_json_member *member = &keywords->properties->members[i];
        TRV_TRY(find_property(build, &rule, &places, member->key, &property));
        TRV_TRY(choice_of(build, &member->value, &property->value));
    }

    const trv_json *additional = keywords->additional ? keywords->additional : &anything;
    for (size_t i = 0; i < trv_json_item_count(keywords->required); i++) {
        const trv_json *name = &keywords->required->items[i];
        TRV_TRY(trv_annotate(trv_json_expect(name, TRV_JSON_STRING), "required"));
        TRV_TRY(find_property(build, &rule, &places, trv_json_text(name), &property));
        TRV_TRY(property->value ? TRV_OK : choice_of(build, additional, &property->value));
        property->is_required = true;
    }

    uint32_t next_required = (uint32_t)rule.properties.count;
    for (uint32_t i = next_required; i-- > 0;) {
        next_required = rule.properties.items[i].is_required ? i : next_required;
        rule.properties.items[i].next_required = next_required;
    }

    // Whoever lists properties does not want the model to invent more, unless they say so.
    bool is_closed = !keywords->additional && trv_json_member_count(keywords->properties) > 0;
    TRV_TRY(choice_of(build, is_closed ? &nothing : additional, &rule.item));
    return add_rule(build, rule);
}

static trv_status add_types(compiler *build, const trv_keywords *keywords,
                            const scalar_rules *rules) {
    // With no "type", keywords for objects ask for an object, though anything else is valid too.
    unsigned types = keywords->types;
    if (types == TRV_JSON_TYPE_ANY && keywords->constrained_types) {
        types = keywords->constrained_types;
    }

    if (types & TRV_JSON_TYPE_NULL) {
        TRV_TRY(add_literal(build, &build->literals, &(trv_json){TRV_JSON_NULL}));
    }
    if (types & TRV_JSON_TYPE_BOOLEAN) {
        TRV_TRY(add_literal(build, &build->literals, &anything));
        TRV_TRY(add_literal(build, &build->literals, &nothing));
    }
    if (types & TRV_JSON_TYPE_INTEGER) {
        TRV_TRY(add_rule(build, rules->number));
    }
    if (types & TRV_JSON_TYPE_STRING) {
        TRV_TRY(add_rule(build, rules->string));
    }
    if (types & TRV_JSON_TYPE_ARRAY) {
        trv_rule array = {TRV_RULE_ARRAY, keywords->item_count[0], keywords->item_count[1]};
        TRV_TRY(choice_of(build, keywords->items ? keywords->items : &anything, &array.item));
        TRV_TRY(add_rule(build, array));
    }
    return types & TRV_JSON_TYPE_OBJECT ? add_object(build, keywords) : TRV_OK;
}

static trv_status add_values(compiler *build, const trv_json *schema,
                             const trv_keywords *keywords) {
    scalar_rules rules;
    TRV_TRY(compile_scalars(build, schema, keywords, &rules));
    if (keywords->constant) {
        return add_value(build, keywords, &rules, keywords->constant);
    }

    for (size_t i = 0; i < trv_json_item_count(keywords->values); i++) {
        TRV_TRY(add_value(build, keywords, &rules, &keywords->values->items[i]));
    }
    return keywords->values ? TRV_OK : add_types(build, keywords, &rules);
}

// Adds to the current choice the values of `schema` that are of `types`.
static trv_status flatten(compiler *build, const trv_json *schema, unsigned types, size_t depth) {
    TRV_REQUIRE(depth < TRV_LIMIT_NESTING, TRV_OUT_OF_RANGE,
                "anyOf and $ref nest more than %d deep", TRV_LIMIT_NESTING);
    TRV_TRY(count_part(build));

    uint64_t visit = (uint64_t)(uintptr_t)schema << 7 | types;
    uintptr_t visitor = 0;
    if (trv_map_get_integer(&build->visited, visit, &visitor) &&
        visitor == (uintptr_t)build->choice) {
        return TRV_OK;
    }
    TRV_TRY(trv_map_put_integer(&build->visited, visit, (uintptr_t)build->choice));

    trv_keywords keywords;
    TRV_TRY(trv_keywords_read(build->arena, build->root, schema, &keywords));
    build->step_count += keywords.steps;
    TRV_REQUIRE(build->step_count <= TRV_LIMIT_SCHEMA_STEPS, TRV_OUT_OF_RANGE,
                "it takes more than %d steps to read", TRV_LIMIT_SCHEMA_STEPS);

    keywords.types &= types;
    if (keywords.reference) {
        return flatten(build, keywords.reference, keywords.types, depth + 1);
    }

    for (size_t i = 0; i < trv_json_item_count(keywords.any_of); i++) {
        TRV_TRY(flatten(build, &keywords.any_of->items[i], keywords.types, depth + 1));
    }
    return keywords.any_of ? TRV_OK : add_values(build, schema, &keywords);
}

static uint32_t depth_of(const trv_rule *rule) {
    uint32_t inner = rule->kind == TRV_RULE_ARRAY && rule->least > 0 ? rule->item->depth : 0;
    for (size_t i = 0; i < rule->properties.count; i++) {
        const trv_property *property = &rule->properties.items[i];
        inner = property->is_required ? TRV_MAX(inner, property->value->depth) : inner;
    }
    return inner < TRV_LIMIT_GRAMMAR_DEPTH ? inner + 1 : TRV_UNBOUNDED;
}

// After round n, every depth up to n is final.
static void find_depths(compiler *build) {
    for (size_t round = 0; round < TRV_LIMIT_GRAMMAR_DEPTH; round++) {
        for (size_t i = 0; i < build->choices.count; i++) {
            trv_choice *choice = build->choices.items[i].choice;
            for (size_t k = 0; k < choice->rules.count; k++) {
                trv_rule *rule = &choice->rules.items[k];
                rule->depth = depth_of(rule);
                choice->depth = TRV_MIN(choice->depth, rule->depth);
            }
        }
    }
}

trv_status trv_schema_compile(trv_arena *arena, trv_string text, trv_schema *out_schema) {
    *out_schema = (trv_schema){{TRV_RULE_DOCUMENT}};
    compiler build = {arena, NULL, out_schema, .places = {&arena->allocator},
                      .visited = {&arena->allocator}};
    TRV_TRY(trv_json_parse(arena, text, &build.root));
    TRV_TRY(choice_of(&build, build.root, &out_schema->document.item));

    for (size_t i = 0; i < build.choices.count; i++) {
        build.choice = build.choices.items[i].choice;
        build.literals = (trv_rule){TRV_RULE_LITERALS};
        TRV_TRY(flatten(&build, build.choices.items[i].schema, TRV_JSON_TYPE_ANY, 0));
        TRV_TRY(build.literals.literals.count > 0 ? add_rule(&build, build.literals) : TRV_OK);
    }

    find_depths(&build);
    TRV_REQUIRE(out_schema->document.item->depth != TRV_UNBOUNDED, TRV_INVALID_DATA,
                "no document of at most %d levels satisfies it", TRV_LIMIT_GRAMMAR_DEPTH);
    return TRV_OK;
}
