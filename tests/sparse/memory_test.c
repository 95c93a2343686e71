// What sparse tensors do with memory: how much they ask for, and what happens when it is refused.
#include "base/arithmetic.h"
#include "sparse/random_tensors.h"

static void *allocate_up_to_a_megabyte(void *user, size_t size, size_t alignment) {
    (void)user;
    return size > 1 << 20 ? NULL : aligned_alloc(alignment, trv_round_up(size, alignment));
}

static void free_memory(void *user, void *memory) {
    (void)user;
    free(memory);
}

static void a_billion_rows_with_ten_entries_need_no_large_block(void **state) {
    (void)state;
    trv_runtime_options options;
    trv_runtime_options_init(&options);
    options.allocator = &(trv_allocator){allocate_up_to_a_megabyte, free_memory};
    trv_runtime *runtime = NULL;
    assert_ok(trv_runtime_create(&options, &runtime));

    // A cycle through ten vertices, whose k-th edge has the weight k.
    char text[600] = "%%MatrixMarket matrix coordinate real general\n1000000000 1000000000 10\n";
    for (int k = 1; k <= 10; k++) {
        sprintf(text + strlen(text), "%d00000000 %d00000000 %d\n", k, k % 10 + 1, k);
    }
    trv_tensor *made[6] = {NULL};
    assert_ok(trv_sparse_load(runtime, temporary_text("huge.mtx", text), NULL, &made[0]));
    const trv_tensor *operands[] = {made[0], made[0], made[0]};
    assert_ok(trv_einsum("ij,jk->ik", operands, 2, NULL, &made[1]));
    assert_ok(trv_einsum("ij,jk,kl->li", operands, 3, NULL, &made[2]));
    assert_ok(trv_sparse_union(TRV_COMBINE_ADD, made[1], made[2], NULL, &made[3]));
    assert_ok(trv_einsum("ij->j", operands, 1, NULL, &made[4]));
    assert_ok(trv_einsum("ij,j->i", (const trv_tensor *[]){made[0], made[4]}, 2, NULL, &made[5]));

    double value = 0;
    assert_int_equal(trv_sparse_stored_count(made[3]), 20);
    assert_ok(trv_sparse_read(made[3], (int64_t[]){899999999, 99999999}, &value));
    assert_true(value == 9 * 10);
    assert_ok(trv_sparse_read(made[3], (int64_t[]){499999999, 199999999}, &value));
    assert_true(value == 2 * 3 * 4);
    assert_ok(trv_sparse_read(made[5], (int64_t[]){699999999}, &value));
    assert_true(value == 7 * 7);

    trv_tensor *endless = NULL;
    trv_einsum_options shortest = {sizeof shortest, TRV_MIN_PLUS};
    assert_fails(trv_einsum("ij,jk->ik", operands, 2, &shortest, &endless), TRV_OUT_OF_RANGE,
                 "not the semiring's zero");
    for (size_t i = 0; i < TRV_COUNT_OF(made); i++) {
        trv_tensor_release(made[i]);
    }
    trv_runtime_release(runtime);
}

typedef struct workload {
    const char *format;
    const char *path;
    trv_tensor *made[16];
} workload;

static trv_status convert_and_write(workload *self, const trv_sparse_options *options) {
    trv_tensor **made = self->made;
    TRV_TRY(trv_sparse_transpose(made[0], TRV_INTS(1, 0), &made[1]));
    TRV_TRY(trv_sparse_resize(made[0], TRV_INTS(2, 9), &made[2]));
    TRV_TRY(trv_sparse_pattern(made[0], &made[3]));
    TRV_TRY(trv_sparse_compact(made[0], &made[4]));
    TRV_TRY(trv_sparse_convert(made[0], &(trv_sparse_options){sizeof *options, TRV_FORMAT_DENSE},
                               &made[5]));
    TRV_TRY(trv_sparse_thaw(made[1]));
    TRV_TRY(trv_sparse_write(made[1], 0, (int64_t[]){0, 0}, &(double){3}));
    TRV_TRY(trv_sparse_freeze(made[1]));
    return trv_sparse_save(made[1], temporary_path("saved.tns"));
}

static trv_status compute(trv_runtime *runtime, workload *self) {
    trv_tensor **made = self->made;
    trv_sparse_options stored = {sizeof stored, self->format, .task_count = 2};
    TRV_TRY(trv_sparse_load(runtime, self->path, &stored, &made[0]));
    TRV_TRY(convert_and_write(self, &stored));

    trv_einsum_options options = {sizeof options, .result = &stored};
    TRV_TRY(trv_einsum("ij,jk,kl->il", (const trv_tensor *[]){made[0], made[3], made[1]}, 3,
                       &options, &made[6]));
    TRV_TRY(trv_einsum("ij,ik,kj->ij", (const trv_tensor *[]){made[0], made[5], made[5]}, 3,
                       &options, &made[7]));
    TRV_TRY(trv_einsum("ij,kj->ik", (const trv_tensor *[]){made[5], made[0]}, 2, NULL, &made[8]));
    TRV_TRY(trv_einsum("ij,kl->ijk", (const trv_tensor *[]){made[0], made[2]}, 2, NULL, &made[9]));
    options.mask = made[5];
    TRV_TRY(
        trv_einsum("ij,jk->ik", (const trv_tensor *[]){made[0], made[1]}, 2, &options, &made[10]));
    TRV_TRY(trv_sparse_union(TRV_COMBINE_MAX, made[0], made[1], &stored, &made[11]));
    TRV_TRY(trv_sparse_union(TRV_COMBINE_ADD, made[9], made[9], NULL, &made[12]));
    TRV_TRY(trv_sparse_union(TRV_COMBINE_ADD, made[0], made[5], &stored, &made[13]));
    return trv_sparse_reduce(TRV_REDUCE_SUM, made[9], TRV_INTS(0), &stored, &made[14]);
}

static trv_status run_workload(trv_runtime *runtime, void *context) {
    workload self = *(const workload *)context;
    trv_status status = compute(runtime, &self);
    for (size_t i = 0; i < TRV_COUNT_OF(self.made); i++) {
        trv_tensor_release(self.made[i]);
    }
    return status;
}

static void every_allocation_may_fail(void **state) {
    (void)state;
    static const char *const formats[] = {NULL, "SparseList(Shard(SparseList(Element)))",
                                          "SparseDict(SparseDict(Element))"};
    const char *path = temporary_text(
        "small.mtx",
        "%%MatrixMarket matrix coordinate real symmetric\n3 3 3\n3 1 2\n1 1 4\n3 2 5\n");
    for (size_t i = 0; i < TRV_COUNT_OF(formats); i++) {
        fail_each_allocation(run_workload, &(workload){formats[i], path});
    }
}

static void a_write_that_runs_out_of_memory_stores_nothing(void **state) {
    (void)state;
    watched_allocator watched;
    watched_allocator_init(&watched);
    trv_runtime *runtime = test_runtime(1, &watched);

    size_t written = 0;
    for (size_t refused = 1; written < 40; refused++) {
        trv_tensor *tensor = NULL;
        assert_ok(trv_sparse_create(runtime, TRV_TYPE(TRV_F32, 40), NULL, &tensor));
        watched.fail_at = watched.made + refused;
        trv_status status = TRV_OK;
        for (written = 0; written < 40 && !status; written += !status) {
            status = trv_sparse_write(tensor, 0, &(int64_t){(int64_t)written}, &(float){1});
        }
        watched.fail_at = 0;
        trv_status_release(status);

        assert_ok(trv_sparse_freeze(tensor));
        assert_int_equal(trv_sparse_stored_count(tensor), written);
        trv_tensor_release(tensor);
    }
    trv_runtime_release(runtime);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_billion_rows_with_ten_entries_need_no_large_block),
        cmocka_unit_test(every_allocation_may_fail),
        cmocka_unit_test(a_write_that_runs_out_of_memory_stores_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
