// Random tensors in random formats, each with a plain array of what it should hold.
//
// Values are small whole numbers, so every sum and product is exact in every element type.
#ifndef TRV_TESTS_SPARSE_RANDOM_TENSORS_H
#define TRV_TESTS_SPARSE_RANDOM_TENSORS_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/test.h"
#include "tensor/tensor.h"

enum {
    MOST_ELEMENTS = 4096
};

typedef struct sample {
    trv_tensor *tensor;
    double fill;
    double values[MOST_ELEMENTS];
    bool is_stored[MOST_ELEMENTS];
} sample;

// A cmocka group's state is a runtime.
static inline int open_runtime(void **state) {
    *state = test_runtime(2, NULL);
    return 0;
}

static inline int close_runtime(void **state) {
    trv_runtime_release(*state);
    return 0;
}

static inline trv_dtype random_dtype(uint64_t *seed) {
    static const trv_dtype dtypes[] = {TRV_F32, TRV_F64, TRV_I32, TRV_I64, TRV_BOOL};
    return dtypes[random_below(seed, 5)];
}

// What an element of that type makes of a number.
static inline double as_element(trv_dtype dtype, double value) {
    char cell[8] __attribute__((aligned(8)));
    trv_element_set_f64(dtype, cell, 0, value);
    return trv_element_get_f64(dtype, cell, 0);
}

static inline void index_of(const trv_type *type, size_t offset, int64_t *out_index) {
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        out_index[axis] = (int64_t)(offset % type->dims[axis]);
        offset /= type->dims[axis];
    }
}

// Every level kind and a Shard anywhere, with the formats of the tuned kernels favoured.
static inline trv_type_text random_format(uint64_t *seed, int rank, const char *leaf) {
    static const char *const names[] = {"Dense", "SparseList", "SparseDict", "SparseCOO{1}"};
    bool is_rows = rank == 2 && random_below(seed, 2);
    size_t shard_axis = is_rows ? 1 + 2 * random_below(seed, 2) : random_below(seed, 2 * rank + 2);

    trv_type_text format = {{0}};
    size_t length = 0;
    int depth = 0;
    for (int axis = 0; axis <= rank; axis++) {
        if ((size_t)axis == shard_axis) {
            length += sprintf(format.text + length, "Shard(");
            depth++;
        }
        if (!is_rows && axis + 2 <= rank && random_below(seed, 4) == 0) {
            length += sprintf(format.text + length, "SparseCOO{2}(");
            depth++;
            axis++;
        } else if (axis < rank) {
            size_t kind = !is_rows ? random_below(seed, 4) : axis == 1 ? 1 : random_below(seed, 2);
            length += sprintf(format.text + length, "%s(", names[kind]);
            depth++;
        }
    }
    length += sprintf(format.text + length, "%s", leaf);
    memset(format.text + length, ')', depth);
    return format;
}

static inline trv_sparse_options random_options(uint64_t *seed, const char *format) {
    trv_sparse_options options = {sizeof options, format};
    options.index_dtype = random_below(seed, 4) ? TRV_DTYPE_NONE : TRV_I64;
    options.task_count = random_below(seed, 5);
    return options;
}

// Stored values run from `lowest` to 3, and are never the fill value. A dense tensor stores all.
static inline void make_sample(trv_runtime *runtime, uint64_t *seed, trv_type type, double fill,
                               int lowest, bool is_sparse, sample *out) {
    size_t count = trv_type_elements(&type);
    size_t density = random_below(seed, 9);
    int64_t elements[MOST_ELEMENTS];
    out->fill = as_element(type.dtype, fill);
    for (size_t at = 0; at < count; at++) {
        bool is_drawn = !is_sparse || random_below(seed, 8) < density;
        double value = lowest + (double)random_below(seed, 4 - lowest);
        trv_element_set_f64(type.dtype, elements, at, is_drawn ? value : fill);
        out->values[at] = trv_element_get_f64(type.dtype, elements, at);
        out->is_stored[at] = !is_sparse || out->values[at] != out->fill;
    }
    assert_ok(trv_tensor_create(runtime, type, elements, trv_type_bytes(&type), &out->tensor));

    if (is_sparse) {
        char leaf[40];
        sprintf(leaf, "Element(%g)", type.dtype == TRV_BOOL ? out->fill : fill);
        trv_type_text format = random_format(seed, type.rank, leaf);
        trv_sparse_options options = random_options(seed, format.text);
        trv_tensor *dense = out->tensor;
        assert_ok(trv_sparse_convert(dense, &options, &out->tensor));
        trv_tensor_release(dense);
    }
}

static inline trv_type random_type(uint64_t *seed, int rank) {
    trv_type type = {random_dtype(seed), TRV_DENSE, rank};
    for (int axis = 0; axis < rank; axis++) {
        type.dims[axis] = random_below(seed, 30) ? 1 + (int64_t)random_below(seed, 6) : 0;
    }
    return type;
}

// Compares every element, both by look-up and after conversion to dense. Releases the tensor.
static inline void assert_holds(trv_tensor *tensor, const double *expected) {
    trv_sparse_options options = {sizeof options, TRV_FORMAT_DENSE};
    trv_tensor *dense = NULL;
    assert_ok(trv_sparse_convert(tensor, &options, &dense));

    const trv_type *type = &dense->type;
    for (size_t at = 0; at < trv_type_elements(type); at++) {
        double found = trv_element_get_f64(type->dtype, dense->data, at);
        double looked_up = found;
        if (tensor->type.storage == TRV_SPARSE) {
            int64_t index[TRV_MAX_RANK];
            int64_t cell = 0;
            index_of(type, at, index);
            assert_ok(trv_sparse_read(tensor, index, &cell));
            looked_up = trv_element_get_f64(type->dtype, &cell, 0);
        }

        bool agrees = isnan(expected[at]) ? isnan(found) && isnan(looked_up)
                                          : found == expected[at] && looked_up == found;
        if (!agrees) {
            fail_msg("element %zu of %s %s is %g, and %g by look-up, not %g", at,
                     TRV_SHOW_TYPE(&tensor->type), trv_sparse_format(tensor).text, found, looked_up,
                     expected[at]);
        }
    }
    trv_tensor_release(dense);
    trv_tensor_release(tensor);
}

#endif
