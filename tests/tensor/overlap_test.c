// Lists of tensors that share memory, as the index counts them and as a run treats them.
#include "support/graph.h"
#include "tensor/overlap.h"

enum {
    COUNT = 200
};

static trv_tensor *borrowed(test_graph *test, float *data, size_t count) {
    trv_tensor *tensor = NULL;
    assert_ok(trv_tensor_borrow(test->runtime, TRV_TYPE(TRV_F32, (int64_t)count), data,
                                count * sizeof *data, NULL, NULL, &tensor));
    return test_adopt(test, tensor);
}

static void the_index_counts_as_comparing_every_pair_does(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    float memory[2 * COUNT + 4];
    trv_tensor *tensors[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        float *start = memory + random_below(&test->seed, 2 * (size_t)COUNT);
        tensors[i] = i % 10 == 9 ? NULL : borrowed(test, start, random_below(&test->seed, 5));
    }

    uintptr_t words[2 * COUNT];
    for (size_t count = 0; count <= COUNT; count += 25) {
        assert_true(trv_overlap_index_words(count) <= 2 * count);
        trv_overlap_index index = trv_overlap_index_of(tensors, count, words);
        for (size_t i = 0; i < COUNT; i += 1 + (i % 10 == 8)) {
            size_t expected = 0;
            for (size_t k = 0; k < count; k++) {
                expected += tensors[k] && trv_tensors_overlap(tensors[i], tensors[k]);
            }
            assert_int_equal(trv_overlap_count(&index, tensors[i]), expected);
        }
    }
    test_graph_end(test);
}

// Each output is bound to the next one's input, so none may be written before all are computed.
static void many_outputs_may_be_bound_to_inputs_and_a_warm_run_allocates_nothing(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    float memory[COUNT];
    trv_tensor *tensors[COUNT + 1];
    trv_use uses[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        memory[i] = (float)i;
        tensors[i] = borrowed(test, memory + i, 1);
        uses[i] = i % 2 ? TRV_READ_WRITE : TRV_READ_ONLY;
        trv_output(test->builder, NULL, trv_neg(test->builder, test_input(test, tensors[i])));
    }
    tensors[COUNT] = tensors[0];

    trv_executable *executable = test_compile(test);
    trv_run_options options;
    trv_run_options_init(&options);
    options.uses = uses;
    assert_ok(trv_executable_run(executable, tensors, COUNT, tensors + 1, COUNT, &options));
    size_t made = test->watched.made;
    assert_ok(trv_executable_run(executable, tensors, COUNT, tensors + 1, COUNT, &options));
    assert_int_equal(test->watched.made, made);
    for (size_t i = 0; i < COUNT; i++) {
        assert_near(memory[(i + 2) % COUNT], (double)i, 0);
    }

    tensors[150] = borrowed(test, memory + 7, 1);
    assert_fails(trv_executable_run(executable, tensors, COUNT, tensors + 1, COUNT, &options),
                 TRV_INVALID_ARGUMENT, "input 7 is donated, but shares its memory with input 150");
    test_graph_end(test);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_index_counts_as_comparing_every_pair_does),
        cmocka_unit_test(many_outputs_may_be_bound_to_inputs_and_a_warm_run_allocates_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
