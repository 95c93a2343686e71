// Sparse matrices from entries in random order, through files and products.
#include "trial.h"

enum {
    ROW_ENTRIES = 5,
    DENSE_COLUMNS = 8,
};

typedef enum matrix_shape {
    SQUARE,  // With a few entries in each row.
    ONE_ROW, // Which has them all.
    SHAPE_COUNT,
} matrix_shape;

static void measure_file(trial *run, const trv_tensor *matrix, const char *name,
                         const char *write_step, const char *read_step) {
    const char *path = trial_path(run, name);
    STEP(run, write_step) {
        require(trv_sparse_save(matrix, path));
    }

    trv_tensor *copy = NULL;
    STEP(run, read_step) {
        require(trv_sparse_load(run->runtime, path, NULL, &copy));
    }
    trv_tensor_release(copy);
}

static void measure_einsum(trial *run, const char *step, const char *spec, const trv_tensor *left,
                           const trv_tensor *right) {
    trv_tensor *result = NULL;
    STEP(run, step) {
        require(trv_einsum(spec, (const trv_tensor *[]){left, right}, 2, NULL, &result));
    }
    trv_tensor_release(result);
}

static void measure_writes(trial *run, trv_type type, const int64_t *indices,
                           const double *values) {
    trv_sparse_options options;
    trv_sparse_options_init(&options);
    options.format = "Dense(SparseDict(Element))";

    trv_tensor *matrix = NULL;
    STEP(run, "Set one by one") {
        require(trv_sparse_create(run->runtime, type, &options, &matrix));
        for (size_t i = 0; i < run->size; i++) {
            require(trv_sparse_write(matrix, 0, indices + 2 * i, values + i));
        }
        require(trv_sparse_freeze(matrix));
    }
    trv_tensor_release(matrix);
}

static void run_matrix(trial *run, size_t shape) {
    size_t columns = shape == SQUARE ? run->size / ROW_ENTRIES : run->size * ROW_ENTRIES;
    size_t rows = shape == SQUARE ? columns : 1;
    trv_type type = TRV_TYPE(TRV_F64, (int64_t)rows, (int64_t)columns);
    int64_t *indices = trial_allocate(run, 2 * run->size, sizeof *indices);
    double *values = trial_allocate(run, run->size, sizeof *values);
    for (size_t i = 0; i < run->size; i++) {
        indices[2 * i] = (int64_t)(trv_hash_integer(2 * i) % rows);
        indices[2 * i + 1] = (int64_t)(trv_hash_integer(2 * i + 1) % columns);
        values[i] = (double)(i % 100) + 0.5;
    }

    trv_tensor *matrix = NULL;
    STEP(run, "Sort") {
        require(
            trv_sparse_from_entries(run->runtime, type, indices, values, run->size, NULL, &matrix));
    }
    measure_writes(run, type, indices, values);
    measure_file(run, matrix, "matrix.mtx", "Write .mtx", "Read .mtx");
    measure_file(run, matrix, "matrix.tns", "Write .tns", "Read .tns");

    trv_tensor *dense = NULL;
    int64_t width = shape == SQUARE ? DENSE_COLUMNS : 1;
    require(
        trv_tensor_create(run->runtime, TRV_TYPE(TRV_F64, type.dims[1], width), NULL, 0, &dense));
    measure_einsum(run, "Times a dense matrix", "ij,jk->ik", matrix, dense);
    measure_einsum(run, "Times its transpose", "ij,kj->ik", matrix, matrix);
    trv_tensor_release(dense);
    trv_tensor_release(matrix);
}

static const char *shape_name(size_t shape) {
    static const char *const names[SHAPE_COUNT + 1] = {"square", "one row"};
    return names[shape];
}

const job matrix_job = {"50,000 entries", 50000, shape_name, run_matrix};
