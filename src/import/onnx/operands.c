// Operands that hold sizes, and the small tensors that translations make.
#include "import/onnx/translation.h"

// ---- From tensors to terms ----

trv_term_list trv_onnx_terms(trv_onnx_site *site, trv_value *tensor) {
    trv_term_list list = {0};
    if (!tensor) {
        return list;
    }
    if (!trv_type_is_static(&tensor->type)) {
        trv_onnx_refuse(site,
                        "a list of sizes or axes whose length is open: make it a constant, or "
                        "fix the dimensions that it follows from");
        return list;
    }

    size_t count = trv_type_elements(&tensor->type);
    if (count > TRV_MOST_TERMS) {
        trv_onnx_refuse(site, "a list of more than %d sizes or axes", TRV_MOST_TERMS);
        return list;
    }
    for (; (size_t)list.count < count; list.count++) {
        list.items[list.count] =
            trv_term_convert(site, trv_term_of_element(site, tensor, list.count), TRV_I64);
    }
    return list;
}

trv_term_list trv_onnx_list(trv_onnx_site *site, const char *name, size_t input) {
    const trv_onnx_attribute *found = trv_onnx_find(site, name, TRV_ONNX_INTS);
    return trv_onnx_terms(
        site,
        found ? trv_import_literal(site->builder, TRV_TYPE(TRV_I64, (int64_t)found->integers.count),
                                   found->integers.items)
              : site->inputs[input]);
}

trv_term trv_onnx_term(trv_onnx_site *site, trv_value *tensor, int64_t fallback) {
    if (!tensor) {
        return TERM(site, fallback);
    }
    trv_value *scalar = trv_reshape(site->builder, tensor, TRV_NO_INTS);
    return trv_term_convert(site, trv_term_of_element(site, scalar, 0), TRV_I64);
}

trv_ints trv_onnx_dims(trv_onnx_site *site, const trv_term_list *sizes) {
    trv_ints dims = {0};
    if (sizes->count > TRV_MAX_RANK) {
        trv_onnx_refuse(site, "more than %d axes", TRV_MAX_RANK);
    }
    while (dims.count < TRV_MIN(sizes->count, TRV_MAX_RANK)) {
        trv_ints_push(&dims, trv_term_dim(site, sizes->items[dims.count]));
    }
    return dims;
}

void trv_onnx_settle_axes(trv_onnx_site *site, trv_term_list *axes, int rank) {
    for (int i = 0; i < axes->count; i++) {
        int64_t axis = 0;
        axes->items[i] = trv_term_is_number(axes->items[i], &axis)
                             ? TERM(site, trv_onnx_place(site, axis, rank))
                             : trv_term_from_end(site, axes->items[i], TERM(site, rank));
    }
}

trv_term trv_onnx_for_axis(trv_onnx_site *site, const trv_term_list *axes, const trv_term *values,
                           int axis, trv_term fallback) {
    trv_term found = values ? fallback : TERM_EQUAL(site, 0, 1);
    for (int i = 0; i < axes->count; i++) {
        trv_term is_it = TERM_EQUAL(site, axes->items[i], axis);
        found = values ? TERM_IF(site, is_it, values[i], found) : TERM_OP(site, OR, found, is_it);
    }
    return found;
}

int64_t trv_onnx_span(trv_onnx_site *site, const trv_value *x, int start, int end) {
    // The numbers are kept together, so that a later division by them cancels.
    trv_term products[2] = {TERM(site, 1), TERM(site, 1)};
    for (int axis = start; axis < end; axis++) {
        int64_t dim = trv_dim_of(x, axis);
        products[trv_dim_is_symbol(dim)] = TERM_MUL(site, products[trv_dim_is_symbol(dim)], dim);
    }
    return trv_term_dim(site, TERM_MUL(site, products[1], products[0]));
}

int64_t trv_dim_of(const trv_value *x, int axis) {
    const trv_type *type = trv_value_type(x);
    int64_t place = trv_axis_of(axis, type->rank);
    return place >= 0 && place < type->rank ? type->dims[place] : 1;
}

// ---- Making tensors ----

// A weight that is not aligned in its file stays there as bytes, for the ops that pack it or read
// only a few of its rows.
static trv_value *load_dense(trv_onnx_site *site, const trv_onnx_tensor *header) {
    const trv_onnx_op *row = site->node ? site->node->row : NULL;
    bool may_be_bytes = row && row->traits & TRV_ONNX_TAKES_WEIGHTS;
    uintptr_t key = (uintptr_t)header + may_be_bytes;
    trv_onnx_translator *translator = site->translator;
    uintptr_t known = 0;
    trv_map_get_integer(&translator->constants, key, &known);

    trv_tensor *tensor = (trv_tensor *)known;
    if (!tensor && !trv_builder_failed(site->builder) &&
        !trv_builder_check(site->builder, trv_onnx_tensor_load(&translator->source, header,
                                                               may_be_bytes, &tensor))) {
        trv_builder_check(site->builder,
                          trv_map_put_integer(&translator->constants, key, (uintptr_t)tensor));
    }
    return trv_bitcast(site->builder, trv_constant(site->builder, tensor),
                       trv_onnx_element_type_of(header->data_type).dtype);
}

// The indices of a sparse one are places in row-major order, or rows of coordinates.
trv_value *trv_onnx_load(trv_onnx_site *site, const trv_onnx_constant *constant) {
    trv_builder *builder = site->builder;
    trv_value *values = load_dense(site, &constant->values);
    if (!constant->indices) {
        return values;
    }

    trv_value *indices = load_dense(site, constant->indices);
    trv_value *zeros =
        trv_full(builder, trv_type_of(trv_dtype_of(values), constant->dense_dims), 0);
    if (trv_rank_of(indices) == 1) {
        trv_value *flat = trv_reshape(builder, zeros, TRV_INTS(-1));
        return trv_reshape(builder, trv_put(builder, flat, indices, values, 0, false),
                           constant->dense_dims);
    }
    trv_ints all = trv_ints_range(0, constant->dense_dims.count);
    return trv_scatter(builder, zeros, indices, values,
                       (trv_scatter_axes){.inserted_window_dims = all,
                                          .scatter_dims_to_operand_dims = all,
                                          .index_vector_dim = 1});
}

trv_value *trv_onnx_vector(trv_onnx_site *site, const trv_term_list *terms) {
    trv_value *parts[TRV_MOST_TERMS];
    for (int i = 0; i < terms->count; i++) {
        parts[i] = trv_expand_dims(site->builder, trv_term_value(site, terms->items[i]), 0);
    }
    return terms->count > 0 ? trv_concat(site->builder, parts, terms->count, 0)
                            : trv_full(site->builder, TRV_TYPE(TRV_I64, 0), 0);
}

trv_value *trv_onnx_scalar(trv_onnx_site *site, trv_term term, trv_dtype dtype) {
    return trv_builder_failed(site->builder)
               ? NULL
               : trv_term_value(site, trv_term_convert(site, term, dtype));
}

trv_value *trv_onnx_times(trv_builder *builder, trv_value *x, double factor) {
    return factor == 1 ? x : trv_mul(builder, x, trv_scalar_like(builder, x, factor));
}

trv_value *trv_onnx_plus(trv_builder *builder, trv_value *x, double term) {
    return trv_add(builder, x, trv_scalar_like(builder, x, term));
}

trv_value *trv_onnx_along(trv_builder *builder, trv_value *vector, int axis, int rank) {
    trv_ints dims = trv_ints_repeat(1, rank);
    dims.values[axis] = trv_dim_of(vector, 0);
    return trv_rank_of(vector) == 0 ? vector : trv_reshape(builder, vector, dims);
}

trv_value *trv_onnx_places(trv_builder *builder, trv_dtype dtype, int64_t count, int axis,
                           int rank) {
    return trv_onnx_along(builder, trv_iota(builder, TRV_TYPE(dtype, count), 0), axis, rank);
}
