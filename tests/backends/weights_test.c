// linear, embedding and quantizing converts on the CPU back end, and the packing of their weights.
#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "ir/module.h"
#include "kernels/recode.h"
#include "support/graph.h"

#define FOR_EACH_WEIGHT_TYPE(dtype) \
    for (trv_dtype dtype = TRV_F16; dtype < TRV_DTYPE_COUNT; dtype += dtype == TRV_F32 ? 2 : 1)

static trv_tensor *recoded(test_graph *test, const trv_tensor *tensor, trv_dtype dtype) {
    trv_type type = trv_type_with_dtype(&tensor->type, dtype);
    trv_tensor *result = NULL;
    assert_ok(trv_tensor_allocate(test->runtime, &type, &result));
    trv_recode(TRV_ISA_PORTABLE, dtype, result->data, tensor->type.dtype, tensor->data,
               trv_type_elements(&type));
    return test_adopt(test, result);
}

static trv_tensor *random_weight(test_graph *test, trv_dtype dtype, int64_t rows, int64_t depth) {
    return recoded(test, test_random(test, TRV_TYPE(TRV_F32, rows, depth)), dtype);
}

// Multiples of 1/127 that reach 1 in every part, which rounding to int8 leaves as they are.
static trv_tensor *exact_tokens(test_graph *test, int64_t count, int64_t depth) {
    trv_tensor *tokens = test_random(test, TRV_TYPE(TRV_F32, count, depth));
    float *values = tokens->data;
    for (int64_t i = 0; i < count * depth; i++) {
        values[i] = i % 32 == 0 ? 1 : (float)(int)(values[i] * 127) / 127;
    }
    return tokens;
}

static trv_tensor *calculate(test_graph *test, const trv_tensor *x, const trv_tensor *weight) {
    bool is_rounded = weight->type.dtype == TRV_Q16;
    const float *tokens =
        (is_rounded ? recoded(test, recoded(test, x, TRV_Q16), TRV_F32) : x)->data;
    const float *rows = recoded(test, weight, TRV_F32)->data;
    int64_t row_count = weight->type.dims[0];
    int64_t depth = weight->type.dims[1];

    trv_tensor *result = test_random(test, TRV_TYPE(TRV_F32, x->type.dims[0], row_count));
    for (int64_t i = 0; i < x->type.dims[0] * row_count; i++) {
        double sum = 0;
        for (int64_t k = 0; k < depth; k++) {
            sum += (double)tokens[i / row_count * depth + k] * rows[i % row_count * depth + k];
        }
        ((float *)result->data)[i] = (float)sum;
    }
    return result;
}

// The distinct constants of that storage in a compiled module, and the last of them.
static size_t count_constants(const trv_executable *executable, trv_storage storage,
                              const trv_tensor **out_last) {
    const trv_module *module = trv_executable_module(executable);
    const trv_tensor *seen[16];
    size_t count = 0;
    for (size_t entry = 0; entry < module->entries.count; entry++) {
        const trv_function *function = module->entries.items[entry].function;
        for (size_t i = 0; i < function->node_count; i++) {
            const trv_tensor *tensor = trv_match_constant(function->nodes[i]->outputs);
            bool is_new = tensor && tensor->type.storage == storage;
            for (size_t k = 0; k < count; k++) {
                is_new = is_new && seen[k] != tensor;
            }
            if (is_new) {
                *out_last = seen[count++] = tensor;
            }
        }
    }
    return count;
}

static void linear_takes_every_type_as_a_constant_or_an_input(void **state) {
    (void)state;
    static const int64_t token_counts[] = {1, 3, 131};
    FOR_EACH_WEIGHT_TYPE(dtype) {
        for (size_t i = 0; i < 3; i++) {
            test_graph *test = test_graph_start(3);
            trv_tensor *weight = random_weight(test, dtype, i == 2 ? 37 : 333, 512);
            trv_tensor *tokens = exact_tokens(test, token_counts[i], 512);

            trv_value *x = test_input(test, tokens);
            trv_value *outputs[] = {
                trv_linear(test->builder, x, trv_constant(test->builder, weight), NULL),
                trv_linear(test->builder, x, test_input(test, weight), NULL),
            };
            trv_tensor *results[2];
            test_run_all(test, outputs, 2, results);
            assert_tensors_near(results[0], calculate(test, tokens, weight), 1e-4);
            assert_same_bits(results[1], results[0]);
            test_graph_end(test);
        }
    }
}

static void a_linear_over_no_columns_gives_zeros(void **state) {
    (void)state;
    FOR_EACH_WEIGHT_TYPE(dtype) {
        test_graph *test = test_graph_start(1);
        trv_value *x = test_input(test, test_random(test, TRV_TYPE(TRV_F32, 2, 0)));
        trv_value *weight = trv_constant(test->builder, random_weight(test, dtype, 1, 0));
        assert_elements(test_run(test, trv_linear(test->builder, x, weight, NULL)),
                        TRV_TYPE(TRV_F32, 2, 1), ELEMENTS(0, 0));
        test_graph_end(test);
    }
}

// A gated layer, whose linears share their input and have epilogues.
static trv_tensor *run_gated(test_graph *test, int64_t token_count) {
    trv_builder *builder = test->builder;
    trv_value *gate = trv_constant(builder, random_weight(test, TRV_Q4_0, 256, 256));
    trv_value *up = trv_constant(builder, random_weight(test, TRV_Q4_K, 256, 256));
    trv_value *down = trv_constant(builder, random_weight(test, TRV_Q8_0, 256, 256));
    trv_value *bias = trv_constant(builder, test_random(test, TRV_TYPE(TRV_F32, 256)));

    trv_value *x = test_input(test, test_random(test, TRV_TYPE(TRV_F32, token_count, 256)));
    trv_value *hidden = trv_mul(builder, trv_silu(builder, trv_linear(builder, x, gate, NULL)),
                                trv_linear(builder, x, up, bias));
    return test_run(test, trv_add(builder, x, trv_linear(builder, hidden, down, bias)));
}

static void threads_fusion_and_other_tokens_change_no_bit(void **state) {
    (void)state;
    test_graph *plain = test_graph_start(1);
    plain->options.fuse = false;
    const trv_tensor *expected = run_gated(plain, 260);

    static const int64_t token_counts[] = {1, 2, 7, 121, 260};
    for (size_t i = 0; i < 5; i++) {
        test_graph *test = test_graph_start(2 + i % 2);
        const trv_tensor *found = run_gated(test, token_counts[i]);
        assert_memory_equal(found->data, expected->data, found->size);
        test_graph_end(test);
    }
    test_graph_end(plain);
}

static void embedding_reads_packed_and_plain_tables_and_clamps(void **state) {
    (void)state;
    static const size_t rows[] = {3, 20, 0, 20, 17};
    FOR_EACH_WEIGHT_TYPE(dtype) {
        for (size_t is_tied = 0; is_tied < 2; is_tied++) {
            test_graph *test = test_graph_start(2);
            trv_tensor *table = random_weight(test, dtype, 21, 1280);
            trv_value *weight = trv_constant(test->builder, table);
            trv_value *ids = test_input(
                test, test_tensor(test, TRV_TYPE(TRV_I64, 5), ELEMENTS(3, 20, -4, 1e15, 17)));

            trv_value *found = trv_embedding(test->builder, weight, ids);
            trv_value *outputs[] = {found, trv_linear(test->builder, found, weight, NULL)};
            trv_tensor *results[2];
            test_run_all(test, outputs, 1 + is_tied, results);

            const float *expected = recoded(test, table, TRV_F32)->data;
            for (size_t i = 0; i < 5; i++) {
                assert_memory_equal((float *)results[0]->data + i * 1280, expected + rows[i] * 1280,
                                    1280 * sizeof(float));
            }
            test_graph_end(test);
        }
    }
}

static void convert_goes_to_and_from_quantized_types(void **state) {
    (void)state;
    test_graph *test = test_graph_start(2);
    trv_tensor *source = random_weight(test, TRV_BF16, 70, 512);
    trv_value *steps[3] = {trv_convert(test->builder, test_input(test, source), TRV_Q6_K)};
    steps[1] = trv_convert(test->builder, steps[0], TRV_Q5_1);
    steps[2] = trv_convert(test->builder, steps[1], TRV_F64);

    trv_tensor *results[3];
    test_run_all(test, steps, 3, results);
    assert_same_bits(results[0], recoded(test, source, TRV_Q6_K));
    assert_same_bits(results[1], recoded(test, results[0], TRV_Q5_1));
    assert_tensors_near(results[2], recoded(test, source, TRV_F64), 1.0 / 32 + 1.0 / 31);
    test_graph_end(test);
}

typedef trv_value *derivation(trv_builder *builder, trv_value *source);

static trv_value *widen_and_turn(trv_builder *builder, trv_value *source) {
    trv_value *turned =
        trv_transpose(builder, trv_convert(builder, source, TRV_F32), TRV_INTS(1, 0));
    return trv_slice_axis(builder, turned, 0, 5, 40);
}

static trv_value *quantize_turned(trv_builder *builder, trv_value *source) {
    trv_value *turned = trv_transpose(builder, source, TRV_INTS(1, 0));
    return trv_convert(builder, trv_slice_axis(builder, turned, 0, 5, 40), TRV_Q4_0);
}

static trv_value *cut_rows(trv_builder *builder, trv_value *source) {
    return trv_slice_axis(builder, source, 0, 3, 50);
}

static trv_value *requantize(trv_builder *builder, trv_value *source) {
    return cut_rows(builder, trv_convert(builder, source, TRV_Q5_0));
}

static trv_value *cut_across_blocks(trv_builder *builder, trv_value *source) {
    return trv_slice_axis(builder, trv_convert(builder, source, TRV_F32), 1, 7, 39);
}

static void a_weight_may_be_turned_cut_and_converted(void **state) {
    (void)state;
    static const struct {
        derivation *derive;
        trv_dtype dtype;
    } cases[] = {
        {widen_and_turn, TRV_F16},     {widen_and_turn, TRV_Q8_0}, {quantize_turned, TRV_BF16},
        {cut_rows, TRV_Q4_0},          {requantize, TRV_Q8_0},     {requantize, TRV_F64},
        {cut_across_blocks, TRV_Q8_0},
    };

    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        test_graph *test = test_graph_start(2);
        trv_builder *builder = test->builder;
        trv_tensor *source = random_weight(test, cases[i].dtype, 64, 96);
        trv_value *constant = cases[i].derive(builder, trv_constant(builder, source));
        trv_value *variable = cases[i].derive(builder, test_input(test, source));
        trv_value *x = test_input(test, exact_tokens(test, 3, trv_value_type(constant)->dims[1]));
        trv_value *ids = test_input(test, test_tensor(test, TRV_TYPE(TRV_U8, 2), ELEMENTS(1, 30)));

        trv_value *outputs[] = {
            trv_linear(builder, x, constant, NULL), trv_linear(builder, x, variable, NULL),
            trv_embedding(builder, constant, ids), trv_embedding(builder, variable, ids)};
        trv_tensor *results[4];
        test_run_all(test, outputs, 4, results);
        assert_same_bits(results[0], results[1]);
        assert_same_bits(results[2], results[3]);
        test_graph_end(test);
    }
}

static void a_tied_table_is_packed_once_for_all_functions(void **state) {
    (void)state;
    test_graph *test = test_graph_start(2);
    trv_tensor *table = random_weight(test, TRV_BF16, 40, 64);
    trv_module *module = NULL;
    assert_ok(trv_module_create(test->runtime, &module));

    static const char *const names[] = {"embed", "prefill", "decode"};
    for (size_t i = 0; i < 3; i++) {
        trv_builder *builder = test->builder;
        trv_value *weight = trv_convert(builder, trv_constant(builder, table), TRV_Q8_0);
        trv_value *x = trv_input(builder, "x", TRV_TYPE(i == 0 ? TRV_I32 : TRV_F32, 64));
        trv_output(builder, "y",
                   i == 0 ? trv_embedding(builder, weight, x)
                          : trv_linear(builder, x, weight, NULL));
        assert_ok(trv_module_add(module, names[i], test_finish(test)));
    }

    trv_executable *executable = NULL;
    const trv_tensor *packed = NULL;
    assert_ok(trv_session_compile(test->session, module, NULL, &executable));
    assert_int_equal(count_constants(executable, TRV_DENSE, &packed), 0);
    assert_int_equal(count_constants(executable, TRV_PACKED, &packed), 1);
    assert_int_equal(packed->size, 48 * 2 * 34);

    trv_executable_release(executable);
    trv_module_release(module);
    test_graph_end(test);
}

static void a_table_that_is_only_looked_up_is_not_copied(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_tensor *table = random_weight(test, TRV_BF16, 40, 64);
    trv_value *widened = trv_convert(builder, trv_constant(builder, table), TRV_F32);
    trv_output(builder, "y",
               trv_embedding(builder, widened, trv_input(builder, "x", TRV_SCALAR(TRV_I32))));

    const trv_tensor *found = NULL;
    assert_int_equal(count_constants(test_compile(test), TRV_DENSE, &found), 1);
    assert_ptr_equal(found, table);
    test_graph_end(test);
}

static void a_dot_with_a_folded_matrix_has_it_packed(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_value *matrix =
        trv_neg(builder, trv_constant(builder, random_weight(test, TRV_F32, 24, 32)));
    trv_value *x = trv_input(builder, "x", TRV_TYPE(TRV_F32, trv_builder_symbol(builder), 24));
    trv_output(builder, "y", trv_matmul(builder, x, matrix));

    const trv_tensor *packed = NULL;
    assert_int_equal(count_constants(test_compile(test), TRV_PACKED, &packed), 1);
    test_graph_end(test);
}

// ---- The cache ----

// Every weight of a layer is `value`, so its result for a token of ones is 64 * 17 * value^2.
typedef struct layer {
    uint64_t cache_key;
    float value;
    float result;
} layer;

static trv_status build_layer(trv_runtime *runtime, const layer *job, trv_module *module) {
    trv_tensor *ones = NULL;
    TRV_TRY(trv_tensor_allocate(runtime, &TRV_TYPE(TRV_F32, 17, 64), &ones));
    for (size_t i = 0; i < ones->size / sizeof(float); i++) {
        ((float *)ones->data)[i] = job->value;
    }

    trv_builder *builder = NULL;
    trv_function *function = NULL;
    trv_status status = trv_builder_create(runtime, &builder);
    if (!status) {
        trv_value *weight = trv_constant(builder, ones);
        trv_value *x = trv_full(builder, TRV_TYPE(TRV_F32, 64), 1);
        x = trv_linear(builder, x, trv_convert(builder, weight, TRV_Q4_0), NULL);
        trv_output(builder, "y", trv_matmul(builder, x, weight));
        status = trv_builder_finish(builder, &function);
    }
    status = status ? status : trv_module_add(module, "main", function);

    trv_function_release(function);
    trv_builder_release(builder);
    trv_tensor_release(ones);
    return status;
}

static trv_status run_layer(trv_runtime *runtime, void *context) {
    layer *job = context;
    trv_compile_options options;
    trv_compile_options_init(&options);
    options.cache_key = job->cache_key;

    trv_module *module = NULL;
    trv_session *session = NULL;
    trv_executable *executable = NULL;
    trv_tensor *result = NULL;
    trv_status status = trv_module_create(runtime, &module);
    status = status ? status : build_layer(runtime, job, module);
    status = status ? status : trv_session_open(runtime, NULL, &session);
    status = status ? status : trv_session_compile(session, module, &options, &executable);
    status = status ? status : trv_executable_run(executable, NULL, 0, &result, 1, NULL);
    job->result = status ? 0 : ((float *)result->data)[63];

    trv_tensor_release(result);
    trv_executable_release(executable);
    trv_session_release(session);
    trv_module_release(module);
    return status;
}

// The value of the weights that the layer ran with.
static double cached_value_on(const char *isa, const char *folder, uint64_t cache_key,
                              float value) {
    trv_runtime_options options;
    trv_runtime_options_init(&options);
    options.cache_folder = folder;
    options.isa = isa;
    trv_runtime *runtime = NULL;
    assert_ok(trv_runtime_create(&options, &runtime));

    layer job = {cache_key, value};
    assert_ok(run_layer(runtime, &job));
    trv_runtime_release(runtime);
    return sqrt(job.result / (64.0 * 17));
}

static double cached_value(const char *folder, uint64_t cache_key, float value) {
    return cached_value_on(NULL, folder, cache_key, value);
}

static void weights_come_from_the_cache_for_the_same_key_only(void **state) {
    (void)state;
    const char *folder = temporary_path("same_key");
    assert_near(cached_value(folder, 7, 2), 2, 1e-5);
    assert_near(cached_value(folder, 7, 3), 2, 1e-5);
    assert_near(cached_value_on("portable", folder, 7, 3), 2, 1e-5);
    assert_near(cached_value(folder, 8, 4), 4, 1e-5);
    assert_near(cached_value(folder, 0, 5), 5, 1e-5);
    assert_near(cached_value(folder, 0, 6), 6, 1e-5);
}

static void a_cut_off_entry_is_made_again(void **state) {
    (void)state;
    const char *folder = temporary_path("cut_off");
    assert_near(cached_value(folder, 7, 2), 2, 1e-5);

    glob_t entries;
    assert_int_equal(glob(temporary_path("cut_off/weights*"), 0, NULL, &entries), 0);
    assert_int_equal(truncate(entries.gl_pathv[0], 1000), 0);
    globfree(&entries);

    assert_near(cached_value(folder, 7, 3), 3, 1e-5);
    assert_near(cached_value(folder, 7, 4), 3, 1e-5);
}

// False if there is no packed weight.
static bool scramble_packed(const trv_executable *executable, uint64_t *seed) {
    const trv_function *function = trv_module_find(trv_executable_module(executable), NULL);
    bool is_found = false;
    for (size_t i = 0; i < function->node_count; i++) {
        const trv_tensor *tensor = trv_match_constant(function->nodes[i]->outputs);
        for (size_t at = 0; tensor && tensor->type.storage == TRV_PACKED && at < tensor->size;
             at++) {
            ((uint8_t *)tensor->data)[at] = (uint8_t)random_below(seed, 256);
            is_found = true;
        }
    }
    return is_found;
}

// An entry has no checksum. The sanitizers watch that no value in it leads outside a tensor.
static void packed_weights_of_any_bytes_stay_in_bounds(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    uint64_t seed = 1;
    FOR_EACH_WEIGHT_TYPE(dtype) {
        for (int64_t token_count = 1; token_count <= 9; token_count += 8) {
            trv_builder *g = test->builder;
            trv_value *weight = trv_constant(g, random_weight(test, dtype, 17, 256));
            trv_tensor *inputs[] = {exact_tokens(test, token_count, 256),
                                    test_tensor(test, TRV_TYPE(TRV_I32, 2), ELEMENTS(0, 16))};
            trv_output(g, NULL, trv_linear(g, trv_input(g, NULL, inputs[0]->type), weight, NULL));
            trv_output(g, NULL, trv_embedding(g, weight, trv_input(g, NULL, inputs[1]->type)));
            trv_executable *executable = test_compile(test);
            assert_true(scramble_packed(executable, &seed));

            trv_tensor *results[2] = {NULL};
            assert_ok(trv_executable_run(executable, inputs, 2, results, 2, NULL));
            test_adopt(test, results[0]);
            test_adopt(test, results[1]);
        }
    }
    test_graph_end(test);
}

static void a_cache_that_cannot_be_written_costs_only_speed(void **state) {
    (void)state;
    temporary_text("not_a_folder", "");
    assert_near(cached_value(temporary_path("not_a_folder/cache"), 7, 2), 2, 1e-5);
}

// Each run has a folder of its own, so that each has to write the cache.
static trv_status run_cached_layer(trv_runtime *runtime, void *parent) {
    static int runs;
    char folder[1024];
    snprintf(folder, sizeof folder, "%s/%d", (const char *)parent, ++runs);
    const char *own_folder = runtime->cache_folder;
    runtime->cache_folder = folder;

    trv_status status = run_layer(runtime, &(layer){1, 1});
    runtime->cache_folder = own_folder;
    return status;
}

static void packing_survives_each_failed_allocation(void **state) {
    (void)state;
    fail_each_allocation(run_layer, &(layer){0, 1});
    fail_each_allocation(run_cached_layer, (void *)temporary_path("failing"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(linear_takes_every_type_as_a_constant_or_an_input),
        cmocka_unit_test(a_linear_over_no_columns_gives_zeros),
        cmocka_unit_test(threads_fusion_and_other_tokens_change_no_bit),
        cmocka_unit_test(embedding_reads_packed_and_plain_tables_and_clamps),
        cmocka_unit_test(convert_goes_to_and_from_quantized_types),
        cmocka_unit_test(a_weight_may_be_turned_cut_and_converted),
        cmocka_unit_test(a_tied_table_is_packed_once_for_all_functions),
        cmocka_unit_test(a_table_that_is_only_looked_up_is_not_copied),
        cmocka_unit_test(a_dot_with_a_folded_matrix_has_it_packed),
        cmocka_unit_test(weights_come_from_the_cache_for_the_same_key_only),
        cmocka_unit_test(a_cut_off_entry_is_made_again),
        cmocka_unit_test(packed_weights_of_any_bytes_stay_in_bounds),
        cmocka_unit_test(a_cache_that_cannot_be_written_costs_only_speed),
        cmocka_unit_test(packing_survives_each_failed_allocation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
