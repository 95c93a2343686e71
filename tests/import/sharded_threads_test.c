// A StableHLO module for several devices: its result, damaged text, and failed allocations.
// tests/mpi compares such modules with JAX.
#include <string.h>

#include "support/ranks.h"
#include "tensor/tensor.h"

// Each device gets the column of the other, in the halves that all_to_all deals out.
static const char text[] =
    "module attributes {mhlo.num_partitions = 2 : i32} {\n"
    "sdy.mesh @m = <[\"a\"=1, \"b\"=2]>\n"
    "func.func @main() -> tensor<1x4xi32> {\n"
    "%x = stablehlo.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>\n"
    "%y = sdy.manual_computation(%x) in_shardings=[<@m, [{}, {\"a\", \"b\"}]>]\n"
    " out_shardings=[<@m, [{?}, {\"b\"}p1], replicated={\"a\"}>] manual_axes={\"a\", \"b\"}\n"
    " (%s: tensor<2x1xi32>) {\n"
    "%p = \"stablehlo.collective_permute\"(%s) {source_target_pairs = dense<[[0, 1], [1, 0]]> :\n"
    " tensor<2x2xi64>, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>} :\n"
    " (tensor<2x1xi32>) -> tensor<2x1xi32>\n"
    "%t = \"stablehlo.all_to_all\"(%p) {split_dimension = 0, concat_dimension = 1,\n"
    " replica_groups = dense<[[1, 0]]> : tensor<1x2xi64>,\n"
    " channel_handle = #stablehlo.channel_handle<handle = 2, type = 1>} :\n"
    " (tensor<2x1xi32>) -> tensor<1x2xi32>\n"
    "sdy.return %t : tensor<1x2xi32>\n"
    "} : (tensor<2x2xi32>) -> tensor<1x4xi32>\n"
    "return %y : tensor<1x4xi32>\n"
    "}}\n";

static trv_status run_text(test_rank *self, void *context) {
    (void)context;
    trv_module *module = NULL;
    trv_executable *executable = NULL;
    trv_tensor *output = NULL;
    int32_t found[4] = {0};
    trv_status status = trv_module_parse(self->runtime, text, strlen(text), NULL, &module);
    status = status ? status : trv_session_compile(self->session, module, NULL, &executable);
    status = status ? status : trv_executable_run(executable, NULL, 0, &output, 1, NULL);
    status = status ? status : trv_tensor_read(output, found, sizeof found);
    trv_tensor_release(output);
    trv_executable_release(executable);
    trv_module_release(module);
    TRV_TRY(status);

    // The group starts with rank 1, so rank 0 gets the second halves, that of rank 1 first.
    RANK_CHECK(memcmp(found, (int32_t[]){3, 4, 1, 2}, sizeof found) == 0);
    return TRV_OK;
}

static void groups_keep_their_order_and_any_allocation_may_fail(void **state) {
    (void)state;
    fail_each_allocation_of_a_rank(run_text, NULL);
}

static void damaged_text_gives_an_error_or_a_module(void **state) {
    (void)state;
    watched_allocator watched;
    trv_runtime *runtime = test_runtime(1, &watched);
    size_t refusals = 0;
    for (size_t at = 0; at < strlen(text); at++) {
        for (const char *byte = "039 b-"; *byte; byte++) {
            char damaged[sizeof text];
            memcpy(damaged, text, sizeof text);
            damaged[at] = *byte;

            trv_module *module = NULL;
            trv_status status = trv_module_parse(runtime, damaged, strlen(text), NULL, &module);
            assert_true(!status != !module);
            refusals += status != TRV_OK;
            trv_status_release(status);
            trv_module_release(module);
        }
    }
    trv_runtime_release(runtime);
    assert_true(refusals > strlen(text));
    assert_int_equal(watched.live, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(groups_keep_their_order_and_any_allocation_may_fail),
        cmocka_unit_test(damaged_text_gives_an_error_or_a_module),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
