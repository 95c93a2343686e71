// Reading an op's attributes, and the shapes that it takes as operands.
#include "import/stablehlo/translation.h"
#include "ir/ops/attributes.h"
#include "ir/shape.h"

static void reject(trv_site *site, const char *names, const char *expected) {
    trv_builder_fail(site->builder, "expected %s for the attribute %.*s", expected,
                     (int)strcspn(names, "|"), names);
}

// Numbers far below zero would be taken for symbols.
static bool is_integer(const trv_mlir_attribute *attribute) {
    return attribute->kind == TRV_MLIR_INTEGER && !trv_dim_is_symbol(attribute->integer);
}

int64_t trv_site_integer(trv_site *site, const char *names, int64_t fallback) {
    const trv_mlir_attribute *attribute = trv_mlir_find(&site->op->attributes, names);
    if (attribute && !is_integer(attribute)) {
        reject(site, names, "an integer");
        return fallback;
    }
    return attribute ? attribute->integer : fallback;
}

double trv_site_real(trv_site *site, const char *names, double fallback) {
    const trv_mlir_attribute *attribute = trv_mlir_find(&site->op->attributes, names);
    if (!attribute || attribute->kind == TRV_MLIR_REAL) {
        return attribute ? attribute->real : fallback;
    }
    return (double)trv_site_integer(site, names, 0);
}

int trv_site_axis(trv_site *site, const char *names, int rank) {
    int64_t axis = trv_site_integer(site, names, -1);
    if (axis < 0 || axis >= rank) {
        reject(site, names, "one of the axes");
        return 0;
    }
    return (int)axis;
}

int trv_site_choice(trv_site *site, const char *names, const char *choices) {
    trv_string text = trv_mlir_find_text(&site->op->attributes, names);
    int place = trv_import_find_word(choices, text);
    if (place < 0) {
        reject(site, names, choices);
    }
    return place < 0 ? 0 : place;
}

// Room for a pair of numbers for each axis.
typedef struct numbers {
    int count;
    int64_t values[2 * TRV_MAX_RANK];
} numbers;

static bool push_number(numbers *list, int64_t value) {
    if (list->count == 2 * TRV_MAX_RANK || trv_dim_is_symbol(value)) {
        return false;
    }
    list->values[list->count++] = value;
    return true;
}

static bool flatten(const trv_mlir_attribute *attribute, numbers *list) {
    bool fits = attribute->kind == TRV_MLIR_LIST ||
                (attribute->kind == TRV_MLIR_DENSE &&
                 trv_dtype_is(attribute->type->dtype, TRV_KIND_BITS)) ||
                (attribute->kind == TRV_MLIR_INTEGER && push_number(list, attribute->integer));

    for (size_t i = 0; fits && attribute->kind == TRV_MLIR_LIST && i < attribute->items.count;
         i++) {
        fits = flatten(&attribute->items.items[i], list);
    }
    for (size_t i = 0;
         fits && attribute->kind == TRV_MLIR_DENSE && i < trv_type_elements(attribute->type); i++) {
        const trv_tensor *elements = attribute->elements;
        fits = push_number(list, trv_element_get_i64(elements->type.dtype, elements->data,
                                                     elements->type.rank == 0 ? 0 : i));
    }
    return fits;
}

trv_ints trv_site_ints_of(trv_site *site, const trv_mlir_attribute *attribute) {
    numbers list = {0};
    trv_ints ints = {0};
    if (attribute && (!flatten(attribute, &list) || list.count > TRV_MAX_RANK)) {
        trv_builder_fail(site->builder, "expected at most %d integers for the attribute %.*s",
                         TRV_MAX_RANK, TRV_SHOW(attribute->name));
        return ints;
    }
    for (int i = 0; i < list.count; i++) {
        trv_ints_push(&ints, list.values[i]);
    }
    return ints;
}

trv_ints trv_site_ints(trv_site *site, const char *names) {
    return trv_site_ints_of(site, trv_mlir_find(&site->op->attributes, names));
}

void trv_site_padding(trv_site *site, const char *names, trv_ints *out_low, trv_ints *out_high) {
    const trv_mlir_attribute *attribute = trv_mlir_find(&site->op->attributes, names);
    numbers list = {0};
    if (attribute && (!flatten(attribute, &list) || list.count % 2 != 0)) {
        reject(site, names, "a pair of integers for each axis");
    }
    *out_low = TRV_NO_INTS;
    *out_high = TRV_NO_INTS;
    for (int i = 0; i + 1 < list.count; i += 2) {
        trv_ints_push(out_low, list.values[i]);
        trv_ints_push(out_high, list.values[i + 1]);
    }
}

trv_value *trv_site_constant(trv_site *site, const char *names) {
    const trv_mlir_attribute *attribute = trv_mlir_find(&site->op->attributes, names);
    if (!attribute || attribute->kind != TRV_MLIR_DENSE) {
        reject(site, names, "dense elements");
        return NULL;
    }
    return trv_broadcast_to(site->builder, trv_constant(site->builder, attribute->elements),
                            trv_type_dims(attribute->type));
}

// JAX makes a shape by reshaping and joining scalars. Steps back through one such op, if it can.
static bool step_to_source(trv_value **tensor, int64_t *index) {
    const trv_node *node = (*tensor)->node;
    if (!node || node->input_count == 0 || !trv_type_is_static(trv_input_type(node, 0))) {
        return false;
    }
    if (node->op == TRV_OP_RESHAPE ||
        (node->op == TRV_OP_BROADCAST && trv_type_elements(trv_input_type(node, 0)) == 1)) {
        *index = node->op == TRV_OP_RESHAPE ? *index : 0;
        *tensor = node->inputs[0];
        return true;
    }

    bool joins_rows =
        node->op == TRV_OP_CONCAT && ((const trv_axis_attributes *)node->attributes)->axis == 0;
    int64_t rest = *index;
    for (size_t i = 0; joins_rows && i < node->input_count; i++) {
        if (!trv_type_is_static(trv_input_type(node, i))) {
            return false;
        }
        int64_t count = (int64_t)trv_type_elements(trv_input_type(node, i));
        if (rest < count) {
            *index = rest;
            *tensor = node->inputs[i];
            return true;
        }
        rest -= count;
    }
    return false;
}

static int64_t count_numbers(trv_builder *builder, const trv_value *tensor) {
    const trv_type *type = trv_value_type(tensor);
    if (!trv_dtype_is(type->dtype, TRV_KIND_INTEGER) || !trv_type_is_static(type)) {
        trv_builder_fail(builder, "expected a known number of integers, found %s",
                         TRV_SHOW_TYPE(type));
        return 0;
    }
    return (int64_t)trv_type_elements(type);
}

trv_value *trv_element_at(trv_builder *builder, trv_value *tensor, int64_t index) {
    if (index >= count_numbers(builder, tensor)) {
        return trv_builder_fail(builder, "%s has too few elements",
                                TRV_SHOW_TYPE(trv_value_type(tensor)));
    }
    while (step_to_source(&tensor, &index)) {
    }

    const trv_tensor *constant = trv_match_constant(tensor);
    if (tensor->type.rank == 0) {
        return tensor;
    }
    if (constant) {
        trv_dtype dtype = constant->type.dtype;
        return trv_integer(builder, dtype,
                           trv_element_get_i64(dtype, constant->data, (size_t)index));
    }
    trv_value *flat = trv_reshape(builder, tensor, TRV_INTS(-1));
    return trv_reshape(builder, trv_slice_axis(builder, flat, 0, index, index + 1), TRV_NO_INTS);
}

int64_t trv_dim_of_scalar(trv_builder *builder, trv_value *scalar) {
    const trv_tensor *constant = trv_match_constant(scalar);
    if (constant && count_numbers(builder, scalar) == 1) {
        int64_t number = trv_element_get_i64(constant->type.dtype, constant->data, 0);
        if (!trv_dim_is_symbol(number)) {
            return number;
        }
    }

    // A dimension that went through get_dimension_size comes back as the same symbol.
    trv_value *wide = trv_match_input(trv_match(scalar, TRV_OP_CONVERT), 0);
    bool is_dim = trv_match(wide, TRV_OP_DIM_TO_VALUE) && scalar->type.dtype == TRV_I32;
    return trv_value_to_dim(builder, is_dim ? wide : scalar);
}

trv_ints trv_dims_of_tensor(trv_builder *builder, trv_value *tensor, int first, int step) {
    trv_ints dims = {0};
    int64_t count = count_numbers(builder, tensor);
    if (count > TRV_MAX_RANK * step) {
        trv_builder_fail(builder, "%s has more than a number for each axis",
                         TRV_SHOW_TYPE(&tensor->type));
        return dims;
    }
    for (int64_t i = first; i < count; i += step) {
        trv_ints_push(&dims, trv_dim_of_scalar(builder, trv_element_at(builder, tensor, i)));
    }
    return dims;
}

trv_ints trv_site_dims(trv_site *site, size_t output, trv_value *shape) {
    trv_ints dims = trv_type_dims(&site->output_types[output]);
    for (int axis = 0; axis < dims.count; axis++) {
        if (trv_dim_is_symbol(dims.values[axis])) {
            dims.values[axis] =
                trv_dim_of_scalar(site->builder, trv_element_at(site->builder, shape, axis));
        }
    }
    return dims;
}
