// Sequences and optionals. They exist only during the import, so their lengths must be known then.
#include "import/onnx/translation.h"

static const trv_onnx_value *sequence_of(trv_onnx_site *site) {
    trv_onnx_expect(site, site->operands[0].is_sequence, "input 0 must be a sequence");
    return &site->operands[0];
}

// Makes an output a sequence, and gives its items, or NULL.
static trv_value **give_sequence(trv_onnx_site *site, size_t output, size_t count) {
    trv_value **items = trv_import_spend(site->translator->import, site->builder, count)
                            ? trv_builder_allocate(site->builder, count, sizeof *items)
                            : NULL;
    site->results[output] = (trv_onnx_value){NULL, true, items, items ? count : 0};
    return items;
}

static size_t position_in(trv_onnx_site *site, trv_value *given, int64_t count, int64_t last) {
    int64_t position = 0;
    if (!trv_term_is_number(trv_onnx_term(site, given, last), &position)) {
        trv_onnx_refuse(site, "a position that is not constant");
    }
    bool fits = position >= -count && position <= last && last >= 0;
    return trv_onnx_expect(site, fits, "a sequence of %lld has no position %lld", (long long)count,
                           (long long)position)
               ? (size_t)(position < 0 ? position + count : position)
               : 0;
}

static trv_value *translate_construct(trv_onnx_site *site) {
    trv_value **items = give_sequence(site, 0, site->input_count);
    for (size_t i = 0; items && i < site->input_count; i++) {
        items[i] = site->inputs[i];
        trv_onnx_expect(site, items[i], "input %zu must be a tensor", i);
    }
    return NULL;
}

static trv_value *translate_insert(trv_onnx_site *site) {
    const trv_onnx_value *old = sequence_of(site);
    size_t place = position_in(site, site->inputs[2], (int64_t)old->count, (int64_t)old->count);
    trv_onnx_expect(site, site->inputs[1], "input 1 must be a tensor");
    trv_value **items = give_sequence(site, 0, old->count + 1);
    for (size_t i = 0; items && i <= old->count; i++) {
        items[i] = i == place ? site->inputs[1] : old->items[i - (i > place)];
    }
    return NULL;
}

static trv_value *translate_erase(trv_onnx_site *site) {
    const trv_onnx_value *old = sequence_of(site);
    size_t place = position_in(site, site->inputs[1], (int64_t)old->count, (int64_t)old->count - 1);
    trv_value **items = give_sequence(site, 0, TRV_MAX(old->count, 1) - 1);
    for (size_t i = 0; items && i + 1 < old->count; i++) {
        items[i] = old->items[i + (i >= place)];
    }
    return NULL;
}

static trv_value *join(trv_onnx_site *site, const trv_onnx_value *sequence, int axis, bool stacks) {
    trv_value **parts = trv_builder_allocate(site->builder, sequence->count, sizeof *parts);
    for (size_t i = 0; parts && i < sequence->count; i++) {
        parts[i] =
            stacks ? trv_expand_dims(site->builder, sequence->items[i], axis) : sequence->items[i];
    }
    return trv_concat(site->builder, parts, sequence->count, axis);
}

// At a position that only a run will show, the tensors must have one shape.
static trv_value *translate_at(trv_onnx_site *site) {
    const trv_onnx_value *sequence = sequence_of(site);
    int64_t count = (int64_t)sequence->count;
    trv_term position = trv_onnx_term(site, site->inputs[1], 0);
    if (!trv_term_is_number(position, NULL)) {
        return trv_onnx_take(site, join(site, sequence, 0, true), trv_term_value(site, position),
                             0);
    }
    size_t place = position_in(site, site->inputs[1], count, count - 1);
    return place < sequence->count ? sequence->items[place] : NULL;
}

static trv_value *translate_length(trv_onnx_site *site) {
    return trv_integer(site->builder, TRV_I64, (int64_t)sequence_of(site)->count);
}

static trv_value *translate_concat_from(trv_onnx_site *site) {
    const trv_onnx_value *sequence = sequence_of(site);
    bool stacks = trv_onnx_integer(site, "new_axis", 0);
    int rank = sequence->count > 0 ? trv_rank_of(sequence->items[0]) : 0;
    return join(site, sequence, trv_onnx_axis(site, 0, rank + stacks), stacks);
}

// `split` lists the sizes, or is the size of all parts but the last.
static trv_value *translate_split_to(trv_onnx_site *site) {
    trv_value *x = site->inputs[0];
    trv_value *split = site->inputs[1];
    int axis = trv_onnx_axis(site, 0, trv_rank_of(x));
    bool is_listed = trv_rank_of(split) > 0;
    trv_term whole = TERM(site, trv_dim_of(x, axis));
    trv_term even = trv_onnx_term(site, is_listed ? NULL : split, 1);
    trv_term parts =
        is_listed ? TERM(site, trv_dim_of(split, 0)) : trv_term_divide_up(site, whole, even);
    int64_t count = 0;
    if (!trv_term_is_number(parts, &count) || count < 0) {
        return trv_onnx_refuse(site, "a count of parts that is not constant");
    }

    trv_value **items = give_sequence(site, 0, (size_t)count);
    bool drops_axis = !split && !trv_onnx_integer(site, "keepdims", 1);
    trv_term start = TERM(site, 0);
    for (int64_t i = 0; items && i < count; i++) {
        trv_term size = is_listed
                            ? trv_term_convert(site, trv_term_of_element(site, split, i), TRV_I64)
                            : TERM_MIN(site, even, TERM_SUB(site, whole, start));
        items[i] = drops_axis ? trv_onnx_pick(site->builder, x, axis, i)
                              : trv_onnx_cut(site, x, axis, start, size);
        start = TERM_ADD(site, start, size);
    }
    return NULL;
}

// Inputs that are tensors go to every call whole.
static trv_value *translate_map(trv_onnx_site *site) {
    const trv_onnx_graph *body = trv_onnx_subgraph(site, "body");
    size_t count = sequence_of(site)->count;
    trv_onnx_expect(site, body && body->outputs.count == site->output_count,
                    "the body must have %zu outputs", site->output_count);
    for (size_t k = 0; k < site->output_count; k++) {
        give_sequence(site, k, count);
    }

    trv_onnx_value *arguments =
        trv_builder_allocate(site->builder, site->input_count, sizeof *arguments);
    for (size_t i = 0; arguments && i < count; i++) {
        for (size_t k = 0; k < site->input_count; k++) {
            const trv_onnx_value *operand = &site->operands[k];
            arguments[k].tensor = operand->count == count ? operand->items[i] : operand->tensor;
        }
        const trv_onnx_value *results = trv_onnx_inline(site, body, arguments, site->input_count);
        for (size_t k = 0; results && k < site->output_count; k++) {
            site->results[k].items[i] = results[k].tensor;
        }
    }
    return NULL;
}

// An optional is its content, or nothing.
static trv_value *translate_optional(trv_onnx_site *site) {
    site->results[0] = site->operands[0];
    return NULL;
}

static trv_value *translate_has_element(trv_onnx_site *site) {
    return trv_integer(site->builder, TRV_BOOL, site->inputs[0] || site->operands[0].is_sequence);
}

#define ANY TRV_ONNX_TAKES_ANY

// clang-format off
const trv_onnx_op trv_onnx_sequences[] = {
    {"ConcatFromSequence", 11, 1, 1, "axis new_axis", translate_concat_from, ANY},
    {"Optional",           15, 0, 1, "type", translate_optional, ANY},
    {"OptionalGetElement", 15, 1, 1, "", translate_optional, ANY},
    {"OptionalHasElement", 15, 0, 1, "", translate_has_element, ANY},
    {"SequenceAt",         11, 2, 2, "", translate_at, ANY},
    {"SequenceConstruct",  11, 1, TRV_ONNX_MANY, "", translate_construct, ANY},
    {"SequenceEmpty",      11, 0, 0, "dtype", translate_construct, ANY},
    {"SequenceErase",      11, 1, 2, "", translate_erase, ANY},
    {"SequenceInsert",     11, 2, 3, "", translate_insert, ANY},
    {"SequenceLength",     11, 1, 1, "", translate_length, ANY},
    {"SequenceMap",        17, 1, TRV_ONNX_MANY, "body", translate_map, ANY},
    {"SplitToSequence",    11, 1, 2, "axis keepdims", translate_split_to, ANY},
    {NULL},
};
// clang-format on
