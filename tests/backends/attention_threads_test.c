// Decoding shares one query's spans among threads, and the last to finish merges them.
#include "support/graph.h"

enum {
    PAGES = 40,
    RUNS = 50,
};

static trv_executable *compile_decode(test_graph *test, const trv_type *types) {
    trv_builder *builder = test->builder;
    trv_kv_cache cache = {0};
    cache.keys = trv_input(builder, "keys", types[0]);
    cache.values = trv_input(builder, "values", types[1]);

    trv_value *queries = trv_input(builder, "queries", TRV_TYPE(TRV_F32, 1, 9, 32));
    trv_token_places places = {
        .positions = trv_full(builder, TRV_TYPE(TRV_I32, 1), PAGES * TRV_KV_BLOCK - 7),
        .sequences = trv_full(builder, TRV_TYPE(TRV_I32, 1), 0),
        .page_table = trv_iota(builder, TRV_TYPE(TRV_I32, 1, PAGES), 1),
    };
    trv_output(builder, NULL, trv_paged_attention(builder, queries, cache, places, NULL));
    return test_compile(test);
}

static void test_every_run_on_four_threads_has_the_bits_of_one_thread(void **state) {
    (void)state;
    test_graph *one = test_graph_start(1);
    test_graph *four = test_graph_start(4);
    trv_type types[4];
    trv_kv_cache_types(TRV_F16, PAGES, 3, 1, 32, 32, types);
    trv_executable *alone = compile_decode(one, types);
    trv_executable *shared = compile_decode(four, types);
    trv_tensor *inputs[3] = {test_random(one, types[0])};
    inputs[1] = test_random(one, types[1]);

    for (int run = 0; run < RUNS; run++) {
        trv_tensor *expected = NULL;
        trv_tensor *found = NULL;
        inputs[2] = test_random(one, TRV_TYPE(TRV_F32, 1, 9, 32));
        assert_ok(trv_executable_run(alone, inputs, 3, &expected, 1, NULL));
        assert_ok(trv_executable_run(shared, inputs, 3, &found, 1, NULL));
        assert_same_bits(test_adopt(four, found), test_adopt(one, expected));
    }
    test_graph_end(four);
    test_graph_end(one);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_run_on_four_threads_has_the_bits_of_one_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
