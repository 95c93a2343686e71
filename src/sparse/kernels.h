// The tuned kernels on matrices. Every operand has the algebra's elements and indices, an entry
// that is not stored is the algebra's zero, and `options` are checked and say how the result is
// stored.
#ifndef TRV_SPARSE_KERNELS_H
#define TRV_SPARSE_KERNELS_H

#include "sparse/matrix.h"

// The memory of a dense result. `finish`, unless it is NULL, is called once for each run of
// elements, when they are final and while they are in cache.
typedef struct trv_dense_target {
    void *data;
    void (*finish)(const void *context, size_t start, size_t count, size_t worker);
    const void *context;
} trv_dense_target;

// out = a b, where b is dense with `width` columns: SpMV and SpMM.
TRV_MUST_USE trv_status trv_spmm(trv_runtime *runtime, trv_algebra algebra, const trv_matrix *a,
                                 const void *b, size_t width, const trv_dense_target *out);

// out = a b, where a is dense with `height` rows.
TRV_MUST_USE trv_status trv_dense_times_sparse(trv_runtime *runtime, trv_algebra algebra,
                                               const void *a, size_t height, const trv_matrix *b,
                                               const trv_dense_target *out);

TRV_MUST_USE trv_status trv_spgemm(trv_runtime *runtime, trv_algebra algebra, const trv_matrix *a,
                                   const trv_matrix *b, const trv_sparse_options *options,
                                   trv_tensor **out_tensor);

// A product that is computed only where a mask stores an entry, and perhaps multiplied by that.
typedef struct trv_sampling {
    trv_algebra algebra;
    trv_matrix mask;
    bool scales;
} trv_sampling;

// Of the dense a and the transpose of the dense b, both with `width` columns.
TRV_MUST_USE trv_status trv_sddmm(trv_runtime *runtime, const trv_sampling *sampling, const void *a,
                                  const void *b, size_t width, const trv_sparse_options *options,
                                  trv_tensor **out_tensor);

TRV_MUST_USE trv_status trv_masked_spgemm(trv_runtime *runtime, const trv_sampling *sampling,
                                          const trv_matrix *a, const trv_matrix *b,
                                          const trv_sparse_options *options,
                                          trv_tensor **out_tensor);

// Two matrices combined element by element, with fill values of any kind. A union applies the
// algebra's sum where either stores an entry, and an intersection its product where both do.
typedef struct trv_merge {
    trv_algebra algebra;
    bool is_union;
    trv_matrix operands[2];
    trv_datum fills[2];
    trv_datum fill; // The result's.
} trv_merge;

TRV_MUST_USE trv_status trv_matrix_merge(trv_runtime *runtime, const trv_merge *merge,
                                         const trv_sparse_options *options,
                                         trv_tensor **out_tensor);

// A compact copy of a tensor that trv_matrix_of takes, and whose leaf is an Element.
TRV_MUST_USE trv_status trv_matrix_compact(const trv_tensor *tensor, trv_tensor **out_tensor);

#endif
