// Sparse tensors in graphs. An input whose type has the storage TRV_SPARSE takes any frozen sparse
// tensor of that type, whatever its levels and entries, without a new compilation or plan. A sparse
// tensor can also be a constant, and a sparse value an output, which cannot be bound.
//
// The ops compute what the functions of einsum.h do. Other ops take only dense values.
#ifndef TRIVET_SPARSE_OPS_H
#define TRIVET_SPARSE_OPS_H

#include <trivet/einsum.h>
#include <trivet/graph.h>

TRV_BEGIN_DECLARATIONS

#define TRV_SPARSE_TYPE(dtype, ...) TRV_STORED_TYPE(dtype, TRV_SPARSE, __VA_ARGS__)

// `mask` may be NULL. Elementwise ops on a dense result run inside the kernel.
TRV_API trv_value *trv_contract(trv_builder *builder, const char *spec, trv_semiring semiring,
                                trv_value *const *operands, size_t operand_count, trv_value *mask);

TRV_API trv_value *trv_union(trv_builder *builder, trv_combiner combiner, trv_value *left,
                             trv_value *right);
TRV_API trv_value *trv_intersect(trv_builder *builder, trv_combiner combiner, trv_value *left,
                                 trv_value *right);
TRV_API trv_value *trv_reduce_sparse(trv_builder *builder, trv_reduction reduction, trv_value *x,
                                     trv_ints axes);

// As trv_sparse_convert: to a format of levels, or to TRV_FORMAT_DENSE. NULL keeps a sparse value's
// format, and TRV_DTYPE_NONE its elements.
TRV_API trv_value *trv_reformat(trv_builder *builder, trv_value *x, const char *format,
                                trv_dtype dtype);

// A function that takes sparse tensors for the dense inputs marked in `is_sparse`, and gives the
// same outputs. They stay sparse through matrix products and the ops that docs/sparse.md lists, and
// are made dense only for others. trv_function_bind does the same for a sparse constant.
TRV_API TRV_MUST_USE trv_status trv_function_with_sparse_inputs(const trv_function *function,
                                                                const bool *is_sparse, size_t count,
                                                                trv_function **out_function);

TRV_END_DECLARATIONS

#endif
