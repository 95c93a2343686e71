// The sparse ops. None has a decomposition, so they stay on the host when a graph is split.
#include "ir/ops/sparse.h"

#include "ir/builder.h"
#include "ir/shape.h"
#include "sparse/einsum.h"
#include <trivet/elementwise.h>

TRV_SCHEMA(contract, TRV_FIELD(contract, spec, TEXT), TRV_FIELD(contract, semiring, INT),
           TRV_FIELD(contract, has_mask, BOOL));
TRV_SCHEMA(combine, TRV_FIELD(combine, combiner, INT), TRV_FIELD(combine, is_union, BOOL));
TRV_SCHEMA(reduce_sparse, TRV_FIELD(reduce_sparse, reduction, INT),
           TRV_FIELD(reduce_sparse, axes, INTS));
TRV_SCHEMA(reformat, TRV_FIELD(reformat, format, TEXT), TRV_FIELD(reformat, dtype, DTYPE),
           TRV_FIELD(reformat, is_stand_in, BOOL));

trv_status trv_infer_contract(trv_node *node) {
    const trv_contract_attributes *attributes = node->attributes;
    size_t count = node->input_count - attributes->has_mask;
    TRV_EXPECT(count >= 1 && count <= TRV_LIMIT_EINSUM_OPERANDS,
               "expected from 1 to %d operands, found %zu", TRV_LIMIT_EINSUM_OPERANDS, count);
    TRV_EXPECT(attributes->semiring >= 0 && attributes->semiring <= TRV_OR_AND,
               "%lld is not a semiring", (long long)attributes->semiring);

    const trv_type *types[TRV_LIMIT_EINSUM_OPERANDS];
    for (size_t i = 0; i < count; i++) {
        types[i] = trv_input_type(node, i);
    }

    trv_formula formula;
    trv_type *type = &node->outputs[0].type;
    TRV_TRY(trv_formula_parse(attributes->spec, types, count, &formula));
    *type = trv_formula_type(&formula, types, attributes->has_mask,
                             trv_einsum_dtype(attributes->semiring, types, count));
    TRV_EXPECT(!attributes->has_mask || trv_type_merge_dims(type, trv_input_type(node, count)),
               "the mask must have the dimensions of %s", TRV_SHOW_TYPE(type));
    return TRV_OK;
}

trv_value *trv_contract(trv_builder *builder, const char *spec, trv_semiring semiring,
                        trv_value *const *operands, size_t operand_count, trv_value *mask) {
    if (!operands || operand_count > TRV_LIMIT_EINSUM_OPERANDS) {
        return trv_builder_fail(builder, "contract: expected a list of up to %d operands",
                                TRV_LIMIT_EINSUM_OPERANDS);
    }

    trv_value *inputs[TRV_LIMIT_EINSUM_OPERANDS + 1];
    memcpy(inputs, operands, operand_count * sizeof *inputs);
    inputs[operand_count] = mask;
    trv_contract_attributes attributes = {spec, semiring, mask != NULL};
    return trv_emit(builder, TRV_OP_CONTRACT, &attributes, inputs,
                    operand_count + attributes.has_mask);
}

static trv_status set_combined_dtype(trv_node *node, trv_combiner combiner) {
    trv_dtype joined = trv_dtype_join(trv_input_type(node, 0)->dtype,
                                      trv_input_type(node, node->input_count - 1)->dtype);
    return trv_combined_dtype(combiner, joined, TRV_DTYPE_NONE, &node->outputs[0].type.dtype);
}

trv_status trv_infer_combine(trv_node *node) {
    const trv_combine_attributes *attributes = node->attributes;
    const trv_type *right = trv_input_type(node, 1);
    trv_type *type = &node->outputs[0].type;
    *type = *trv_input_type(node, 0);
    TRV_EXPECT(trv_type_merge_dims(type, right), "the operands must have the same dimensions");
    TRV_EXPECT(attributes->combiner >= 0 && attributes->combiner <= TRV_COMBINE_DIV,
               "%lld is not a combiner", (long long)attributes->combiner);

    int sparse_count = (type->storage == TRV_SPARSE) + (right->storage == TRV_SPARSE);
    type->storage = type->rank > 0 && sparse_count > attributes->is_union ? TRV_SPARSE : TRV_DENSE;
    return set_combined_dtype(node, attributes->combiner);
}

trv_value *trv_union(trv_builder *builder, trv_combiner combiner, trv_value *left,
                     trv_value *right) {
    trv_combine_attributes attributes = {combiner, true};
    return TRV_EMIT(builder, TRV_OP_COMBINE, &attributes, left, right);
}

trv_value *trv_intersect(trv_builder *builder, trv_combiner combiner, trv_value *left,
                         trv_value *right) {
    trv_combine_attributes attributes = {combiner, false};
    return TRV_EMIT(builder, TRV_OP_COMBINE, &attributes, left, right);
}

trv_status trv_infer_reduce_sparse(trv_node *node) {
    const trv_reduce_sparse_attributes *attributes = node->attributes;
    const trv_type *operand = trv_input_type(node, 0);
    trv_combiner combiner = TRV_COMBINE_ADD;
    TRV_TRY(trv_combiner_of(attributes->reduction, &combiner));
    TRV_TRY(trv_expect_axes(&attributes->axes, operand->rank, "the axes"));

    trv_type *type = &node->outputs[0].type;
    *type = trv_type_of(operand->dtype, trv_dims_without(operand, &attributes->axes));
    type->storage = type->rank > 0 ? TRV_SPARSE : TRV_DENSE;
    return set_combined_dtype(node, combiner);
}

trv_value *trv_reduce_sparse(trv_builder *builder, trv_reduction reduction, trv_value *x,
                             trv_ints axes) {
    trv_reduce_sparse_attributes attributes = {reduction,
                                               trv_axes_of(axes, trv_value_type(x)->rank)};
    return TRV_EMIT(builder, TRV_OP_REDUCE_SPARSE, &attributes, x);
}

trv_status trv_infer_reformat(trv_node *node) {
    const trv_reformat_attributes *attributes = node->attributes;
    trv_sparse_options options = {sizeof options, attributes->format, attributes->dtype};
    trv_sparse_options checked;
    TRV_TRY(trv_sparse_options_read(&options, &checked));

    trv_type *type = &node->outputs[0].type;
    *type = trv_type_with_dtype(trv_input_type(node, 0), attributes->dtype);
    trv_layout layout = trv_layout_default(type, trv_datum_of(0), 0);
    TRV_TRY(trv_layout_apply(&layout, &checked, type, 1));
    type->storage = layout.count > 0 ? TRV_SPARSE : TRV_DENSE;
    return TRV_OK;
}

trv_value *trv_reformat(trv_builder *builder, trv_value *x, const char *format, trv_dtype dtype) {
    trv_reformat_attributes attributes = {
        format, dtype ? dtype : trv_dtype_join(0, trv_value_type(x)->dtype)};
    return TRV_EMIT(builder, TRV_OP_REFORMAT, &attributes, x);
}

void trv_widen_factors(trv_builder *builder, trv_value **factors, trv_dtype dtype) {
    trv_dtype joined =
        trv_dtype_join(trv_value_type(factors[0])->dtype, trv_value_type(factors[1])->dtype);
    trv_dtype wide = trv_dtype_join(joined, dtype);
    if (wide == joined) {
        return;
    }

    trv_value **chosen = &factors[trv_value_type(factors[0])->storage == TRV_SPARSE];
    *chosen = trv_value_type(*chosen)->storage == TRV_SPARSE
                  ? trv_reformat(builder, *chosen, NULL, wide)
                  : trv_convert(builder, *chosen, wide);
}

trv_value *trv_dense_stand_in(trv_builder *builder, trv_value *x) {
    const trv_type *type = trv_value_type(x);
    trv_reformat_attributes attributes = {TRV_FORMAT_DENSE, type->dtype, true};
    return type->storage == TRV_SPARSE ? TRV_EMIT(builder, TRV_OP_REFORMAT, &attributes, x) : x;
}
