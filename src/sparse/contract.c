// Finds the tuned kernel that a contraction's labels describe, and else takes the general path.
#include "base/arithmetic.h"
#include "kernels/copy.h"
#include "sparse/einsum.h"

enum {
    // From this many rows on, a dense matrix times a sparse one is worth transposing into an SpMM.
    TRANSPOSED_PRODUCT_ROWS = 16,
    FINISH_ELEMENTS = 16384,
};

// True if the factor has these two labels, in either order, and they differ.
static bool is_matrix_of(const trv_factor *factor, int64_t row, int64_t column) {
    return factor->labels.count == 2 && row != column && trv_factor_has(factor, row) &&
           trv_factor_has(factor, column);
}

static int64_t other_label(const trv_factor *factor, int64_t label) {
    return factor->labels.values[factor->labels.values[0] == label];
}

static trv_status open_sparse(const trv_contraction *self, const trv_factor *factor,
                              int64_t row_label, trv_matrix *out_matrix) {
    return trv_matrix_open(factor->tensor, factor->labels.values[0] != row_label, self->algebra,
                           self->arena, out_matrix);
}

typedef struct transposition {
    trv_copy_kernel *copy;
    size_t size;
    char *out; // rows x columns
    const char *in;
    size_t rows;
    size_t columns;
    size_t rows_per_task;
} transposition;

static void transpose_task(void *context, size_t task, size_t worker) {
    (void)worker;
    const transposition *self = context;
    size_t first = task * self->rows_per_task;
    self->copy(self->out + first * self->columns * self->size, (ptrdiff_t)self->columns,
               self->in + first * self->size, 1, (ptrdiff_t)self->rows,
               TRV_MIN(self->rows_per_task, self->rows - first), self->columns);
}

static void transpose(const trv_contraction *self, void *out, const void *in, size_t rows,
                      size_t columns) {
    size_t size = trv_dtype_size(self->algebra.dtype);
    transposition job = {
        trv_find_copy_kernel(self->runtime->isa, size), size, out, in, rows, columns};
    if (columns > 0) {
        job.rows_per_task = trv_round_up(trv_divide_up(FINISH_ELEMENTS, columns), 32);
        trv_pool_run(self->runtime->pool, trv_divide_up(rows, job.rows_per_task), transpose_task,
                     &job);
    }
}

static trv_status allocate_dense(const trv_contraction *self, trv_ints dims, void **out_data) {
    trv_type type = trv_type_of(self->algebra.dtype, dims);
    trv_tensor *tensor = NULL;
    const trv_tensor *kept = NULL;
    TRV_TRY(trv_tensor_allocate(self->runtime, &type, &tensor));
    *out_data = tensor->data;
    return trv_operand_keep(tensor, self->arena, &kept);
}

// The elements of a dense vector, or of a matrix with `row_label` along its rows.
static trv_status open_dense(const trv_contraction *self, const trv_factor *factor,
                             int64_t row_label, const void **out_data) {
    const trv_tensor *tensor = NULL;
    TRV_TRY(trv_operand_cast(factor->tensor, self->algebra.dtype, self->arena, &tensor));
    *out_data = tensor->data;
    if (factor->labels.count == 2 && factor->labels.values[0] != row_label) {
        const int64_t *dims = tensor->type.dims;
        void *transposed = NULL;
        TRV_TRY(allocate_dense(self, TRV_INTS(dims[1], dims[0]), &transposed));
        transpose(self, transposed, tensor->data, dims[1], dims[0]);
        *out_data = transposed;
    }
    return TRV_OK;
}

static void finish_task(void *context, size_t task, size_t worker) {
    const trv_contraction *self = context;
    size_t start = task * FINISH_ELEMENTS;
    size_t count = TRV_MIN((size_t)FINISH_ELEMENTS, trv_type_elements(&self->type) - start);
    self->target.finish(self->target.context, start, count, worker);
}

// For a kernel that has not called the target's `finish` itself.
static void finish_all(const trv_contraction *self) {
    if (self->target.finish) {
        trv_pool_run(self->runtime->pool,
                     trv_divide_up(trv_type_elements(&self->type), FINISH_ELEMENTS), finish_task,
                     (void *)self);
    }
}

// result[i, k] or result[k, i] = sparse[i, shared] dense[shared, k], where there may be no k.
static trv_status multiply_dense(const trv_contraction *self, const trv_factor *sparse,
                                 const trv_factor *dense, int64_t shared) {
    int64_t i = other_label(sparse, shared);
    int64_t k = dense->labels.count == 2 ? other_label(dense, shared) : -1;
    size_t width = k >= 0 ? self->dims[k] : 1;
    bool is_i_first = self->labels.values[0] == i;
    const trv_sparse *stored = trv_sparse_of(sparse->tensor);
    bool has_shared_rows = sparse->labels.values[stored->is_column_major] == shared;

    trv_matrix matrix;
    const void *data = NULL;
    if (has_shared_rows && (width == 1 || (!is_i_first && width < TRANSPOSED_PRODUCT_ROWS))) {
        TRV_TRY(open_sparse(self, sparse, shared, &matrix));
        TRV_TRY(open_dense(self, dense, k, &data));
        return trv_dense_times_sparse(self->runtime, self->algebra, data, width, &matrix,
                                      &self->target);
    }

    TRV_TRY(open_sparse(self, sparse, i, &matrix));
    TRV_TRY(open_dense(self, dense, shared, &data));
    if (is_i_first || width == 1) {
        return trv_spmm(self->runtime, self->algebra, &matrix, data, width, &self->target);
    }

    trv_dense_target transposed = {0};
    TRV_TRY(allocate_dense(self, TRV_INTS(self->dims[i], (int64_t)width), &transposed.data));
    TRV_TRY(trv_spmm(self->runtime, self->algebra, &matrix, data, width, &transposed));
    transpose(self, self->target.data, transposed.data, width, self->dims[i]);
    finish_all(self);
    return TRV_OK;
}

int64_t trv_shared_label(const trv_factor *a, const trv_factor *b, const trv_ints *result) {
    int counts[TRV_MAX_LABELS] = {0};
    const trv_ints *lists[] = {&a->labels, &b->labels, result};
    for (size_t i = 0; i < TRV_COUNT_OF(lists); i++) {
        if (lists[i]->count < 1 || lists[i]->count > 2) {
            return -1;
        }
        for (int axis = 0; axis < lists[i]->count; axis++) {
            counts[lists[i]->values[axis]] += 1 << 2 * i;
        }
    }

    // Each label is in exactly two of the three, once.
    int64_t shared = -1;
    for (int label = 0; label < TRV_MAX_LABELS; label++) {
        if (counts[label] == 0x05 && shared < 0) {
            shared = label;
        } else if (counts[label] != 0 && counts[label] != 0x11 && counts[label] != 0x14) {
            return -1;
        }
    }
    return shared;
}

// result[i, j] = a[i, shared] b[shared, j], where `mask` has an entry unless it is NULL.
static trv_status multiply_to_sparse(const trv_contraction *self, const trv_factor *mask,
                                     const trv_factor *a, const trv_factor *b, int64_t shared,
                                     trv_tensor **out_tensor) {
    int64_t i = self->labels.values[0];
    int64_t j = self->labels.values[1];
    trv_sampling sampling = {self->algebra, .scales = mask && !mask->is_mask};
    if (mask) {
        TRV_TRY(open_sparse(self, mask, i, &sampling.mask));
    }

    if (trv_factor_is_dense(a)) {
        const void *rows[2];
        TRV_TRY(open_dense(self, a, i, &rows[0]));
        TRV_TRY(open_dense(self, b, j, &rows[1]));
        return trv_sddmm(self->runtime, &sampling, rows[0], rows[1], self->dims[shared],
                         &self->options, out_tensor);
    }

    trv_matrix left;
    trv_matrix right;
    TRV_TRY(open_sparse(self, a, i, &left));
    TRV_TRY(open_sparse(self, b, shared, &right));
    return mask ? trv_masked_spgemm(self->runtime, &sampling, &left, &right, &self->options,
                                    out_tensor)
                : trv_spgemm(self->runtime, self->algebra, &left, &right, &self->options,
                             out_tensor);
}

static trv_status multiply_elements(const trv_contraction *self, trv_tensor **out_tensor) {
    trv_merge merge = {self->algebra, .fill = trv_algebra_zero(self->algebra)};
    for (int i = 0; i < 2; i++) {
        TRV_TRY(open_sparse(self, &self->factors[i], self->labels.values[0], &merge.operands[i]));
    }
    return trv_matrix_merge(self->runtime, &merge, &self->options, out_tensor);
}

static bool is_sparse_matrix(const trv_factor *factor) {
    return factor->annihilates && !factor->is_mask && factor->labels.count == 2;
}

static bool covers_result(const trv_contraction *self, const trv_factor *factor) {
    return factor->annihilates && self->labels.count == 2 &&
           is_matrix_of(factor, self->labels.values[0], self->labels.values[1]);
}

static trv_status contract_to_sparse(const trv_contraction *self, trv_tensor **out_tensor) {
    const trv_factor *factors = self->factors;
    size_t count = self->factor_count;
    if (count == 2 && covers_result(self, &factors[0]) && covers_result(self, &factors[1]) &&
        !factors[1].is_mask && self->algebra.sum == TRV_COMBINE_ADD) {
        return multiply_elements(self, out_tensor);
    }

    for (size_t first = 0; first < count && count <= 3 && self->labels.count == 2; first++) {
        const trv_factor *mask = count == 3 ? &factors[(first + 2) % 3] : NULL;
        const trv_factor *a = &factors[first];
        const trv_factor *b = &factors[(first + 1) % count];
        int64_t shared = trv_shared_label(a, b, &self->labels);
        bool fits = (is_sparse_matrix(a) && is_sparse_matrix(b)) ||
                    (mask && trv_factor_is_dense(a) && trv_factor_is_dense(b));
        if (shared >= 0 && fits && (!mask || covers_result(self, mask))) {
            bool is_a_left = trv_factor_has(a, self->labels.values[0]);
            return multiply_to_sparse(self, mask, is_a_left ? a : b, is_a_left ? b : a, shared,
                                      out_tensor);
        }
    }
    return trv_join(self, out_tensor);
}

static trv_status contract_to_dense(const trv_contraction *self) {
    for (size_t sparse = 0; sparse < 2 && self->factor_count == 2; sparse++) {
        const trv_factor *a = &self->factors[sparse];
        const trv_factor *b = &self->factors[!sparse];
        int64_t shared = trv_shared_label(a, b, &self->labels);
        if (shared >= 0 && is_sparse_matrix(a) && trv_factor_is_dense(b)) {
            return multiply_dense(self, a, b, shared);
        }
    }

    TRV_TRY(trv_join(self, NULL));
    finish_all(self);
    return TRV_OK;
}

trv_status trv_contraction_run(trv_contraction *self, trv_tensor **out_tensor) {
    if (self->target.data) {
        return contract_to_dense(self);
    }
    if (self->type.storage == TRV_SPARSE) {
        return contract_to_sparse(self, out_tensor);
    }

    TRV_TRY(trv_tensor_allocate(self->runtime, &self->type, out_tensor));
    self->target.data = (*out_tensor)->data;
    trv_prefer_huge_pages(&self->runtime->allocator, self->target.data, (*out_tensor)->size);
    trv_status status = contract_to_dense(self);
    if (status) {
        trv_tensor_release(*out_tensor);
        *out_tensor = NULL;
        return status;
    }
    return trv_sparse_deliver(&self->options, trv_algebra_zero(self->algebra), out_tensor);
}
