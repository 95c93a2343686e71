// Many tasks at once: writers of a Shard, and kernels on matrices large enough to be split.
#include "base/arithmetic.h"
#include "base/hash.h"
#include "sparse/random_tensors.h"

enum {
    TASKS = 8,
    ROWS = 2000,
    COLUMNS = 5
};

static const char sharded[] = "Dense(Shard(SparseList(Element)))";

typedef struct race {
    trv_tensor *tensor;
    atomic_size_t refused;
} race;

// Every task tries every row, and writes its own number plus 1.
static trv_status write_every_row(void *user, size_t start, size_t end, size_t task) {
    (void)start;
    (void)end;
    race *self = user;
    int32_t value = (int32_t)task + 1;
    for (int64_t at = 0; at < ROWS * COLUMNS; at++) {
        trv_status status =
            trv_sparse_write(self->tensor, task, (int64_t[]){at / COLUMNS, at % COLUMNS}, &value);
        self->refused += status != TRV_OK;
        trv_status_release(status);
    }
    return TRV_OK;
}

static void one_of_eight_racing_tasks_gets_each_row(void **state) {
    (void)state;
    trv_runtime *runtime = test_runtime(TASKS, NULL);
    race self = {0};
    trv_sparse_options options = {sizeof options, sharded};
    assert_ok(trv_sparse_create(runtime, TRV_TYPE(TRV_I32, ROWS, COLUMNS), &options, &self.tensor));
    assert_ok(trv_parallel_for(runtime, TASKS, NULL, write_every_row, &self));
    assert_ok(trv_sparse_freeze(self.tensor));

    assert_int_equal(self.refused, (TASKS - 1) * ROWS * COLUMNS);
    assert_int_equal(trv_sparse_stored_count(self.tensor), ROWS * COLUMNS);
    for (int64_t row = 0; row < ROWS; row++) {
        int32_t ends[2];
        assert_ok(trv_sparse_read(self.tensor, (int64_t[]){row, 0}, &ends[0]));
        assert_ok(trv_sparse_read(self.tensor, (int64_t[]){row, COLUMNS - 1}, &ends[1]));
        assert_true(ends[0] >= 1 && ends[0] <= TASKS && ends[0] == ends[1]);
    }
    trv_tensor_release(self.tensor);
    trv_runtime_release(runtime);
}

static trv_status write_diagonal(void *user, size_t start, size_t end, size_t task) {
    for (size_t row = start; row < end; row++) {
        double value = (double)(row % 3);
        TRV_TRY(trv_sparse_write(user, task, (int64_t[]){(int64_t)row, 1}, &value));
    }
    return TRV_OK;
}

static void both_schedules_fill_a_shard(void **state) {
    (void)state;
    trv_runtime *runtime = test_runtime(TASKS, NULL);
    static double expected[2 * ROWS];
    for (size_t row = 0; row < ROWS; row++) {
        expected[2 * row + 1] = (double)(row % 3);
    }

    for (trv_schedule schedule = 0; schedule <= TRV_SCHEDULE_DYNAMIC; schedule++) {
        trv_tensor *tensor = NULL;
        trv_sparse_options options = {sizeof options, sharded};
        trv_parallel_options loop = {sizeof loop, schedule, TASKS, 7};
        assert_ok(trv_sparse_create(runtime, TRV_TYPE(TRV_F64, ROWS, 2), &options, &tensor));
        assert_ok(trv_parallel_for(runtime, ROWS, &loop, write_diagonal, tensor));
        assert_ok(trv_sparse_freeze(tensor));
        assert_int_equal(trv_sparse_stored_count(tensor), ROWS * 2 / 3);
        assert_holds(tensor, expected);
    }
    trv_runtime_release(runtime);
}

// The first rows and columns are the fullest, and indices are multiples of `spread`.
static trv_tensor *skewed_matrix(trv_runtime *runtime, uint64_t seed, int64_t spread) {
    enum {
        SIZE = 3000,
        COUNT = 24000
    };
    static int64_t indices[2 * COUNT];
    static float values[COUNT];
    for (size_t i = 0; i < TRV_COUNT_OF(indices); i++) {
        indices[i] = spread * (int64_t)random_below(&seed, 1 + random_below(&seed, SIZE));
        values[i / 2] = random_float(&seed);
    }

    trv_tensor *matrix = NULL;
    assert_ok(trv_sparse_from_entries(runtime, TRV_TYPE(TRV_F32, SIZE * spread, SIZE * spread),
                                      indices, values, COUNT, NULL, &matrix));
    return matrix;
}

typedef struct digest {
    uint64_t hash;
    int64_t spread;
} digest;

static trv_status hash_entry(void *user, const int64_t *index, const void *value) {
    digest *self = user;
    self->hash =
        trv_hash(self->hash, (int64_t[]){index[0] / self->spread, index[1] / self->spread}, 16);
    self->hash = trv_hash(self->hash, value, sizeof(float));
    return TRV_OK;
}

// A hash of the bits of each kernel's result, some of which are inputs to the next.
static uint64_t run_kernels(size_t thread_count, int64_t spread, const char *format) {
    trv_runtime *runtime = test_runtime(thread_count, NULL);
    trv_sparse_options stored = {sizeof stored, format};
    trv_einsum_options options = {sizeof options, .result = &stored};
    trv_tensor *made[8] = {skewed_matrix(runtime, 1, spread), skewed_matrix(runtime, 2, spread)};

    assert_ok(trv_sparse_union(TRV_COMBINE_ADD, made[0], made[1], &stored, &made[2]));
    assert_ok(
        trv_einsum("ij,jk->ik", (const trv_tensor *[]){made[0], made[2]}, 2, &options, &made[3]));
    assert_ok(trv_sparse_intersect(TRV_COMBINE_MUL, made[3], made[2], &stored, &made[4]));
    assert_ok(trv_einsum("ik,kj,ij->ij", (const trv_tensor *[]){made[0], made[2], made[1]}, 3,
                         &options, &made[5]));
    assert_ok(trv_einsum("ij,jk,jk->ik", (const trv_tensor *[]){made[4], made[0], made[2]}, 3,
                         &options, &made[6]));
    assert_ok(trv_sparse_compact(made[3], &made[7]));

    digest result = {0, spread};
    for (size_t i = 0; i < TRV_COUNT_OF(made); i++) {
        assert_true(trv_sparse_stored_count(made[i]) > 1000);
        assert_ok(trv_sparse_visit(made[i], hash_entry, &result));
        trv_tensor_release(made[i]);
    }
    trv_runtime_release(runtime);
    return result.hash;
}

// Spreading the indices changes which accumulators and lists of rows are used, and no sum's order.
static void bits_depend_on_neither_threads_nor_shards_nor_spread(void **state) {
    (void)state;
    uint64_t expected = run_kernels(1, 1, NULL);
    assert_int_equal(run_kernels(TASKS, 1, NULL), expected);
    assert_int_equal(run_kernels(TASKS, 1, sharded), expected);
    assert_int_equal(run_kernels(3, 100, NULL), expected);
    assert_int_equal(run_kernels(TASKS, INT64_C(1) << 40, "SparseList(Shard(SparseList(Element)))"),
                     expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_of_eight_racing_tasks_gets_each_row),
        cmocka_unit_test(both_schedules_fill_a_shard),
        cmocka_unit_test(bits_depend_on_neither_threads_nor_shards_nor_spread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
