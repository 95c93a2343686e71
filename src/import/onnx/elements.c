// Finds the term for one element of a small tensor, by following it back through the nodes.
#include "import/onnx/translation.h"
#include "ir/ops/attributes.h"
#include "ir/ops/combiners.h"

// Further back than this, an element counts as data. That bounds every recursion over terms.
enum {
    GREATEST_DEPTH = 32
};

_Static_assert(sizeof(trv_value) >= TRV_MOST_TERMS, "an address plus an index names one element");

typedef struct search {
    trv_onnx_site *site;
    int depth;
} search;

static trv_term find(search from, trv_value *tensor, size_t index);

static bool is_small(const trv_value *value) {
    return trv_type_is_static(&value->type) && trv_type_elements(&value->type) <= TRV_MOST_TERMS &&
           value->type.storage == TRV_DENSE && trv_dtype_is(value->type.dtype, TRV_KIND_PLAIN);
}

static trv_ints place_of(const trv_type *type, size_t index) {
    trv_ints place = {type->rank};
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        place.values[axis] = (int64_t)index % type->dims[axis];
        index /= type->dims[axis];
    }
    return place;
}

static trv_term find_at(search from, trv_value *tensor, const trv_ints *place) {
    size_t index = 0;
    for (int axis = 0; axis < tensor->type.rank; axis++) {
        index = index * tensor->type.dims[axis] + place->values[axis];
    }
    return find(from, tensor, index);
}

// The ops that move elements. Gives the operand that one comes from, and changes its place to the
// one there.
static trv_value *find_origin(const trv_node *node, trv_ints *place) {
    const trv_type *type = trv_input_type(node, 0);
    const trv_ints own = *place;
    if (node->op == TRV_OP_CONCAT) {
        int64_t axis = ((const trv_axis_attributes *)node->attributes)->axis;
        size_t part = 0;
        while (place->values[axis] >= trv_input_type(node, part)->dims[axis]) {
            place->values[axis] -= trv_input_type(node, part++)->dims[axis];
        }
        return node->inputs[part];
    }

    const trv_slice_attributes *slice = node->attributes;
    const trv_broadcast_attributes *broadcast = node->attributes;
    const trv_axes_attributes *listed = node->attributes;
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t at = own.values[axis];
        if (node->op == TRV_OP_SLICE) {
            place->values[axis] = slice->starts.values[axis] + at * slice->steps.values[axis];
        } else if (node->op == TRV_OP_BROADCAST) {
            place->values[axis] = own.values[broadcast->axes.values[axis]] % type->dims[axis];
        } else if (node->op == TRV_OP_TRANSPOSE) {
            place->values[listed->axes.values[axis]] = at;
        } else if (trv_ints_find(&listed->axes, axis) >= 0) {
            place->values[axis] = type->dims[axis] - 1 - at;
        }
    }
    return node->inputs[0];
}

// Only a lookup in a vector.
static trv_term find_gathered(search from, const trv_node *node, size_t index) {
    const trv_type *table = trv_input_type(node, 0);
    int64_t place = 0;
    bool is_lookup = table->rank == 1 &&
                     ((const trv_gather_axes *)node->attributes)->collapsed_slice_dims.count == 1;
    return is_lookup && trv_term_is_number(find(from, node->inputs[1], index), &place)
               ? find(from, node->inputs[0], TRV_MIN(TRV_MAX(place, 0), table->dims[0] - 1))
               : NULL;
}

// Only a reduction of all elements, in a type where their order does not matter.
static trv_term find_reduced(search from, const trv_node *node) {
    const trv_type *type = trv_input_type(node, 0);
    if (!is_small(node->inputs[0]) || trv_type_elements(&node->outputs[0].type) != 1 ||
        !trv_dtype_is(type->dtype, TRV_KIND_BITS)) {
        return NULL;
    }

    trv_op combiner = ((const trv_reduce_attributes *)node->attributes)->combiner;
    trv_element identity = {0};
    trv_write_identity(combiner, type->dtype, &identity);
    trv_term total = trv_term_of_constant(from.site, type->dtype, &identity);
    for (size_t i = 0; i < trv_type_elements(type); i++) {
        total = trv_term_apply(from.site, combiner, total, find(from, node->inputs[0], i), NULL);
    }
    return total;
}

// Only a vector that is padded at its ends.
static trv_term find_padded(search from, const trv_node *node, size_t index) {
    const trv_pad_attributes *pad = node->attributes;
    if (pad->low.count != 1 || pad->interior.values[0] != 0) {
        return NULL;
    }
    int64_t place = (int64_t)index - pad->low.values[0];
    bool is_inside = place >= 0 && place < trv_input_type(node, 0)->dims[0];
    return find(from, node->inputs[!is_inside], is_inside ? place : 0);
}

// NULL if the node is not one to look through.
static trv_term find_in_node(search from, const trv_node *node, size_t index) {
    const trv_type *type = &node->outputs[0].type;
    if (node->op == TRV_OP_DIM_TO_VALUE) {
        return trv_term_of_dim(from.site, ((const trv_dim_attributes *)node->attributes)->dim);
    }
    for (size_t i = 0; i < node->dependency_count; i++) {
        if (i >= node->input_count || !trv_type_is_static(trv_input_type(node, i)) ||
            !trv_dtype_is(trv_input_type(node, i)->dtype, TRV_KIND_PLAIN)) {
            return NULL;
        }
    }

    if (trv_op_is_elementwise(node->op)) {
        trv_term operands[3] = {NULL};
        for (size_t i = 0; i < node->input_count; i++) {
            operands[i] = find(from, node->inputs[i], index);
        }
        return trv_term_apply(from.site, node->op, operands[0], operands[1], operands[2]);
    }

    trv_ints place = node->output_count == 1 ? place_of(type, index) : TRV_NO_INTS;
    switch (node->op) {
    case TRV_OP_IOTA: {
        int64_t axis = ((const trv_iota_attributes *)node->attributes)->axis;
        return trv_term_convert(from.site, TERM(from.site, place.values[axis]), type->dtype);
    }
    case TRV_OP_CONVERT:
        return trv_term_convert(from.site, find(from, node->inputs[0], index), type->dtype);
    case TRV_OP_RESHAPE:
        return find(from, node->inputs[0], index);
    case TRV_OP_CONCAT:
    case TRV_OP_SLICE:
    case TRV_OP_BROADCAST:
    case TRV_OP_TRANSPOSE:
    case TRV_OP_REVERSE:
        return find_at(from, find_origin(node, &place), &place);
    case TRV_OP_GATHER:
        return find_gathered(from, node, index);
    case TRV_OP_REDUCE:
        return find_reduced(from, node);
    case TRV_OP_PAD:
        return find_padded(from, node, index);
    default:
        return NULL;
    }
}

// The value around a region that an input of the region stands for, or NULL.
static trv_value *find_captured(const trv_builder *builder, const trv_value *input) {
    while (builder && builder->function != input->function) {
        builder = builder->parent;
    }
    for (size_t i = 0; builder && i < builder->stand_ins.count; i++) {
        if (builder->stand_ins.items[i] == input) {
            return builder->captured.items[i];
        }
    }
    return NULL;
}

static trv_term find(search from, trv_value *tensor, size_t index) {
    trv_onnx_site *site = from.site;
    const trv_tensor *constant = trv_match_constant(tensor);
    if (constant) {
        size_t size = trv_dtype_size(constant->type.dtype);
        return trv_term_of_constant(site, constant->type.dtype,
                                    (const char *)constant->data + index * size);
    }
    if (!is_small(tensor) || from.depth++ >= GREATEST_DEPTH) {
        return trv_term_of_data(site, tensor, index);
    }

    trv_map *known = &site->translator->terms.by_element;
    uintptr_t found = 0;
    if (trv_map_get_integer(known, (uintptr_t)tensor + index, &found)) {
        return (trv_term)found;
    }

    trv_value *captured = tensor->node ? NULL : find_captured(site->builder, tensor);
    trv_term term = captured       ? find(from, captured, index)
                    : tensor->node ? find_in_node(from, tensor->node, index)
                                   : NULL;
    if (!term || trv_term_height(term) > GREATEST_DEPTH) {
        term = trv_term_of_data(site, tensor, index);
    }
    trv_builder_check(site->builder,
                      trv_map_put_integer(known, (uintptr_t)tensor + index, (uintptr_t)term));
    return term;
}

trv_term trv_term_of_element(trv_onnx_site *site, trv_value *tensor, size_t index) {
    const trv_type *type = trv_value_type(tensor);
    bool has_it = tensor && (!trv_type_is_static(type) || index < trv_type_elements(type));
    return trv_onnx_expect(site, has_it, "%s has no element %zu", TRV_SHOW_TYPE(type), index)
               ? find((search){site}, tensor, index)
               : site->translator->terms.zero;
}

trv_value *trv_term_fold(trv_onnx_site *site, trv_value *tensor) {
    if (!tensor || trv_match_constant(tensor) || !is_small(tensor)) {
        return tensor;
    }

    trv_element elements[TRV_MOST_TERMS] = {0};
    size_t size = trv_dtype_size(tensor->type.dtype);
    for (size_t i = 0; i < trv_type_elements(&tensor->type); i++) {
        const void *element = trv_term_constant(find((search){site}, tensor, i));
        if (!element) {
            return tensor;
        }
        memcpy((char *)elements + i * size, element, size);
    }
    return trv_import_literal(site->builder, tensor->type, elements);
}
