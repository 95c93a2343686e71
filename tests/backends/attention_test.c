// The attention ops on the CPU, against the formula in doubles and against their decompositions.
#include <math.h>

#include "base/arithmetic.h"
#include "ir/builder.h"
#include "support/graph.h"

#define DATA(type, tensor) ((type *)trv_tensor_data(tensor))

// The outputs of the node that made `value`, built again from its decomposition.
static trv_value *decompose(trv_builder *builder, const trv_value *value, trv_value **out_all) {
    assert_non_null(value);
    const trv_node *node = value->node;
    trv_value *outputs[4] = {NULL};
    trv_operation operation = {node->op, node->attributes, node->inputs, node->input_count};
    trv_ops[node->op].decompose(builder, &operation, out_all ? out_all : outputs);
    return outputs[0];
}

static trv_tensor *filled(test_graph *test, trv_type type, int byte) {
    trv_tensor *tensor = NULL;
    assert_ok(trv_tensor_create(test->runtime, type, NULL, 0, &tensor));
    memset(trv_tensor_data(tensor), byte, trv_tensor_size(tensor));
    return test_adopt(test, tensor);
}

// Tensors are [batch, tokens, heads, size], as a transformer has them.
typedef struct dense_case {
    trv_tensor *queries;
    trv_tensor *keys;
    trv_tensor *values;
    trv_tensor *mask; // [batch, 1, query_count, key_count]
    trv_attention_options options;
} dense_case;

static const float *head_of(const trv_tensor *tensor, int64_t batch, int64_t token, int64_t head) {
    const int64_t *dims = trv_tensor_type(tensor)->dims;
    return DATA(float, tensor) + ((batch * dims[1] + token) * dims[2] + head) * dims[3];
}

static double exact_weight(const dense_case *made, int64_t batch, int64_t token, int64_t head,
                           int64_t key) {
    const int64_t *dims = trv_tensor_type(made->queries)->dims;
    const int64_t *key_dims = trv_tensor_type(made->keys)->dims;
    const trv_attention_options *options = &made->options;
    int64_t age = key_dims[1] - dims[1] + token - key;
    if ((options->causal && age < 0) || (options->window > 0 && age >= options->window)) {
        return 0;
    }

    const float *query = head_of(made->queries, batch, token, head);
    const float *stored = head_of(made->keys, batch, key, head / (dims[2] / key_dims[2]));
    double score = 0;
    for (int64_t i = 0; i < dims[3]; i++) {
        score += (double)query[i] * stored[i];
    }
    score *= options->scale != 0 ? options->scale : 1 / sqrt((double)dims[3]);
    score = options->soft_cap != 0 ? options->soft_cap * tanh(score / options->soft_cap) : score;
    if (!made->mask) {
        return exp(score);
    }

    double mask = element_of(made->mask, (batch * dims[1] + token) * key_dims[1] + key);
    return trv_tensor_type(made->mask)->dtype == TRV_BOOL ? exp(score) * mask : exp(score + mask);
}

static void check_dense(const dense_case *made, const trv_tensor *result, double tolerance) {
    const int64_t *dims = trv_tensor_type(made->queries)->dims;
    const int64_t *value_dims = trv_tensor_type(made->values)->dims;

    for (int64_t row = 0; row < dims[0] * dims[1] * dims[2]; row++) {
        int64_t batch = row / dims[2] / dims[1];
        int64_t head = row % dims[2];
        double sums[128] = {0};
        double total = 0;
        for (int64_t key = 0; key < value_dims[1]; key++) {
            double weight = exact_weight(made, batch, row / dims[2] % dims[1], head, key);
            const float *value =
                head_of(made->values, batch, key, head / (dims[2] / value_dims[2]));
            total += weight;
            for (int64_t i = 0; i < value_dims[3]; i++) {
                sums[i] += weight * value[i];
            }
        }
        for (int64_t i = 0; i < value_dims[3]; i++) {
            assert_near(DATA(float, result)[row * value_dims[3] + i],
                        total > 0 ? sums[i] / total : 0, tolerance);
        }
    }
}

static dense_case random_case(test_graph *test, int64_t batch, int64_t queries, int64_t keys) {
    int64_t kv_heads = random_between(&test->seed, 1, 3);
    int64_t heads = kv_heads * random_between(&test->seed, 1, 3);
    int64_t key_size = random_between(&test->seed, 1, 40);
    int64_t value_size = random_between(&test->seed, 1, 70);

    dense_case made = {0};
    made.queries = test_random(test, TRV_TYPE(TRV_F32, batch, queries, heads, key_size));
    made.keys = test_random(test, TRV_TYPE(TRV_F32, batch, keys, kv_heads, key_size));
    made.values = test_random(test, TRV_TYPE(TRV_F32, batch, keys, kv_heads, value_size));
    trv_attention_options_init(&made.options);
    made.options.scale = random_between(&test->seed, 0, 1) ? 0 : 1.5F;
    made.options.soft_cap = random_between(&test->seed, 0, 2) ? 0 : 3;
    made.options.window =
        random_between(&test->seed, 0, 1) ? 0 : random_between(&test->seed, 1, keys + 1);
    return made;
}

static trv_value *swap_heads(test_graph *test, trv_value *x) {
    return trv_transpose(test->builder, x, TRV_INTS(0, 2, 1, 3));
}

static void test_dense_attention_follows_the_formula(void **state) {
    (void)state;
    test_graph *test = test_graph_start(3);
    for (int round = 0; round < (test_is_full() ? 200 : 36); round++) {
        int64_t queries = random_between(&test->seed, 1, round % 4 ? 5 : 110);
        int64_t keys = round == 5 ? 0 : random_between(&test->seed, 1, round % 4 ? 700 : 100);
        dense_case made = random_case(test, 2, queries, keys);
        made.options.causal = random_between(&test->seed, 0, 1);
        if (round % 3 > 0) {
            made.mask = test_random(
                test, TRV_TYPE(round % 3 == 1 ? TRV_BOOL : TRV_F32, 2, 1, queries, keys));
        }

        trv_value *inputs[4] = {NULL};
        inputs[0] = swap_heads(test, test_input(test, made.queries));
        inputs[1] = swap_heads(test, test_input(test, made.keys));
        inputs[2] = swap_heads(test, test_input(test, made.values));
        inputs[3] = made.mask ? test_input(test, made.mask) : NULL;
        trv_value *mixed =
            trv_attention(test->builder, inputs[0], inputs[1], inputs[2], inputs[3], &made.options);

        trv_value *outputs[] = {swap_heads(test, mixed),
                                swap_heads(test, decompose(test->builder, mixed, NULL))};
        trv_tensor *results[2];
        test_run_all(test, outputs, 2, results);
        check_dense(&made, results[0], 1e-5);
        check_dense(&made, results[1], 1e-5);
    }
    test_graph_end(test);
}

static void test_dense_attention_decomposes_with_symbols_for_every_size(void **state) {
    (void)state;
    test_graph *test = test_graph_start(2);
    trv_builder *builder = test->builder;
    int64_t dims[7];
    for (size_t i = 0; i < TRV_COUNT_OF(dims); i++) {
        dims[i] = trv_builder_symbol(builder);
    }

    trv_value *queries =
        trv_input(builder, NULL, TRV_TYPE(TRV_F32, dims[0], dims[1], dims[2], dims[3]));
    trv_value *keys =
        trv_input(builder, NULL, TRV_TYPE(TRV_F32, dims[0], dims[4], dims[5], dims[3]));
    trv_value *values =
        trv_input(builder, NULL, TRV_TYPE(TRV_F32, dims[0], dims[4], dims[5], dims[6]));
    trv_attention_options options = {.size = sizeof options, .window = 5, .causal = true};
    trv_value *mixed = trv_attention(builder, swap_heads(test, queries), swap_heads(test, keys),
                                     swap_heads(test, values), NULL, &options);
    trv_output(builder, NULL, swap_heads(test, mixed));
    trv_output(builder, NULL, swap_heads(test, decompose(builder, mixed, NULL)));
    trv_executable *executable = test_compile(test);

    for (int64_t tokens = 1; tokens < 30; tokens += 9) {
        dense_case made = random_case(test, 2, tokens, 20);
        made.options = options;
        trv_tensor *inputs[] = {made.queries, made.keys, made.values};
        trv_tensor *results[2] = {NULL};
        assert_ok(trv_executable_run(executable, inputs, 3, results, 2, NULL));
        check_dense(&made, test_adopt(test, results[0]), 1e-5);
        check_dense(&made, test_adopt(test, results[1]), 1e-5);
    }
    test_graph_end(test);
}

static void test_a_mask_may_be_transposed_or_hide_whole_rows(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_value *zeros = trv_full(test->builder, TRV_TYPE(TRV_F32, 1, 2, 2, 1), 0);
    trv_value *values =
        test_input(test, test_tensor(test, TRV_TYPE(TRV_F32, 1, 2, 2, 1), ELEMENTS(1, 3, 5, 9)));
    trv_value *mask =
        test_input(test, test_tensor(test, TRV_TYPE(TRV_BOOL, 2, 2), ELEMENTS(0, 1, 0, 1)));
    mask = trv_transpose(test->builder, mask, TRV_INTS(1, 0));

    trv_tensor *result =
        test_run(test, trv_attention(test->builder, zeros, zeros, values, mask, NULL));
    assert_elements(result, TRV_TYPE(TRV_F32, 1, 2, 2, 1), ELEMENTS(0, 2, 0, 7));
    test_graph_end(test);
}

static trv_value *tokens_of(test_graph *test, trv_value *x, int64_t first, int64_t end) {
    return trv_slice_axis(test->builder, x, 0, first, end);
}

// Dense attention on tokens `first` up to `end` alone, with the bias spelled out as a mask.
static trv_value *attend_alone(test_graph *test, trv_value *const *operands, trv_tensor *bias,
                               int64_t first, int64_t end, const trv_attention_options *options) {
    trv_value *dense[3];
    for (size_t i = 0; i < 3; i++) {
        dense[i] = swap_heads(
            test, trv_expand_dims(test->builder, tokens_of(test, operands[i], first, end), 0));
    }

    trv_value *mask = NULL;
    if (bias) {
        const int64_t *dims = trv_tensor_type(bias)->dims;
        int64_t count = end - first;
        trv_tensor *spelled = filled(test, TRV_TYPE(TRV_F32, dims[0], count, count), 0);
        for (int64_t i = 0; i < dims[0] * count * count; i++) {
            int64_t distance = i % count - i / count % count;
            DATA(float, spelled)
            [i] = DATA(float, bias)[i / count / count * dims[1] + dims[1] / 2 + distance];
        }
        mask = test_input(test, spelled);
    }
    trv_value *mixed = trv_attention(test->builder, dense[0], dense[1], dense[2], mask, options);
    return trv_reshape(test->builder, swap_heads(test, mixed), TRV_INTS(end - first, 4, 9));
}

static void test_ragged_attention_has_the_bits_of_each_sequence_alone(void **state) {
    (void)state;
    static const int64_t ends[] = {1, 8, 12, 312, 313, 410};
    static const int32_t numbers[] = {5, 0, -1, 5, 2, 0};
    for (int variant = 0; variant < 4; variant++) {
        test_graph *test = test_graph_start(1 + variant);
        trv_attention_options options;
        trv_attention_options_init(&options);
        options.causal = variant == 2;
        options.window = variant == 2 ? 50 : 0;

        trv_value *operands[] = {test_input(test, test_random(test, TRV_TYPE(TRV_F32, 410, 4, 20))),
                                 test_input(test, test_random(test, TRV_TYPE(TRV_F32, 410, 2, 20))),
                                 test_input(test, test_random(test, TRV_TYPE(TRV_F32, 410, 2, 9)))};
        trv_tensor *bias = variant % 2 ? test_random(test, TRV_TYPE(TRV_F32, 4, 599)) : NULL;
        trv_tensor *sequences = filled(test, TRV_TYPE(TRV_I32, 410), 0);
        trv_value *parts[TRV_COUNT_OF(ends)];
        for (int64_t i = 0, first = 0; first < 410; first = ends[i++]) {
            for (int64_t token = first; token < ends[i]; token++) {
                DATA(int32_t, sequences)[token] = numbers[i];
            }
            parts[i] = numbers[i] < 0
                           ? test_input(test, filled(test, TRV_TYPE(TRV_F32, 4, 4, 9), 0))
                           : attend_alone(test, operands, bias, first, ends[i], &options);
        }

        trv_value *outputs[3] = {trv_concat(test->builder, parts, TRV_COUNT_OF(parts), 0)};
        outputs[1] = trv_ragged_attention(test->builder, operands[0], operands[1], operands[2],
                                          test_input(test, sequences),
                                          bias ? test_input(test, bias) : NULL, &options);
        outputs[2] = decompose(test->builder, outputs[1], NULL);
        trv_tensor *results[3];
        test_run_all(test, outputs, 3, results);
        assert_same_bits(results[1], results[0]);
        assert_tensors_near(results[2], results[0], 1e-5);
        test_graph_end(test);
    }
}

static void test_a_ragged_sequence_must_be_within_the_reach_of_its_bias(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_value *x = test_input(test, test_random(test, TRV_TYPE(TRV_F32, 3, 1, 4)));
    trv_value *sequences = test_input(test, filled(test, TRV_TYPE(TRV_I32, 3), 0));
    trv_value *bias = test_input(test, test_random(test, TRV_TYPE(TRV_F32, 1, 3)));
    trv_output(test->builder, NULL,
               trv_ragged_attention(test->builder, x, x, x, sequences, bias, NULL));

    trv_tensor *result = NULL;
    assert_fails(trv_executable_run(test_compile(test), test->inputs.items, 3, &result, 1, NULL),
                 TRV_OUT_OF_RANGE, "a sequence has 3 tokens, and the bias reaches over 2");
    test_graph_end(test);
}

static trv_kv_cache cache_of_nans(test_graph *test, trv_dtype dtype, int64_t pages, int64_t blocks,
                                  int64_t kv_heads, int64_t key_size, int64_t value_size) {
    trv_type types[4];
    trv_value *tensors[4] = {NULL};
    size_t count = trv_kv_cache_types(dtype, pages, kv_heads, blocks, key_size, value_size, types);
    for (size_t i = 0; i < count; i++) {
        tensors[i] = test_input(test, filled(test, types[i], 0xFF));
    }
    return (trv_kv_cache){tensors[0], tensors[1], tensors[2], tensors[3]};
}

// The tokens from `first` on of each sequence of a dense case, as a ragged batch.
static trv_value *ragged(test_graph *test, trv_tensor *tensor, int64_t first) {
    const int64_t *dims = trv_tensor_type(tensor)->dims;
    trv_value *tokens = trv_slice_axis(test->builder, test_input(test, tensor), 1, first, dims[1]);
    return trv_reshape(test->builder, tokens, TRV_INTS(-1, dims[2], dims[3]));
}

static trv_token_places places_of(test_graph *test, trv_value *table, int64_t first, int64_t end) {
    trv_builder *builder = test->builder;
    trv_type grid = TRV_TYPE(TRV_I32, trv_value_type(table)->dims[0], end - first);
    trv_value *positions =
        trv_add(builder, trv_iota(builder, grid, 1), trv_integer(builder, TRV_I32, first));
    return (trv_token_places){trv_reshape(builder, positions, TRV_INTS(-1)),
                              trv_reshape(builder, trv_iota(builder, grid, 0), TRV_INTS(-1)),
                              table};
}

// Writes a dense case's keys and values, and gives the attention of its queries from `first` on.
// The sequences' pages alternate, in falling order.
static trv_value *build_paged(test_graph *test, const dense_case *made, trv_dtype dtype,
                              int64_t blocks, int64_t first, trv_kv_cache *out_cache) {
    const int64_t *dims = trv_tensor_type(made->keys)->dims;
    int64_t columns = dims[1] / (blocks * TRV_KV_BLOCK) + 1;
    trv_tensor *entries = filled(test, TRV_TYPE(TRV_I32, dims[0], columns), 0);
    for (int64_t i = 0; i < dims[0] * columns; i++) {
        DATA(int32_t, entries)[i] = (int32_t)((columns - 1 - i % columns) * dims[0] + i / columns);
    }

    trv_value *table = test_input(test, entries);
    trv_kv_cache cache = cache_of_nans(test, dtype, dims[0] * columns, blocks, dims[2], dims[3],
                                       trv_tensor_type(made->values)->dims[3]);
    trv_value *keys = ragged(test, made->keys, 0);
    trv_value *values = ragged(test, made->values, 0);
    *out_cache =
        trv_kv_cache_write(test->builder, cache, keys, values, places_of(test, table, 0, dims[1]));

    trv_value *queries = ragged(test, made->queries, first);
    int64_t position = dims[1] - trv_tensor_type(made->queries)->dims[1] + first;
    return trv_paged_attention(test->builder, queries, *out_cache,
                               places_of(test, table, position, dims[1]), &made->options);
}

static const trv_dtype cache_dtypes[] = {TRV_F32, TRV_F16, TRV_Q8_0};

static void test_paged_attention_follows_the_formula_and_its_decomposition(void **state) {
    (void)state;
    static const double rounding[] = {1e-5, 3e-3, 4e-2};
    test_graph *test = test_graph_start(2);

    for (int round = 0; round < (test_is_full() ? 120 : 18); round++) {
        int64_t keys = random_between(&test->seed, 1, 600);
        int64_t queries = random_between(&test->seed, 1, TRV_MIN(keys, round % 2 ? 3 : 50));
        dense_case made = random_case(test, random_between(&test->seed, 1, 2), queries, keys);
        made.options.causal = true;

        trv_kv_cache cache;
        int64_t blocks = round % 5 == 0 ? 10 : random_between(&test->seed, 1, 2);
        trv_value *outputs[10] = {
            build_paged(test, &made, cache_dtypes[round % 3], blocks, 0, &cache)};
        size_t tensors = cache.key_scales ? 4 : 2;
        outputs[1] = decompose(test->builder, outputs[0], NULL);
        memcpy(&outputs[2], &cache, sizeof cache);
        decompose(test->builder, cache.keys, &outputs[2 + tensors]);

        trv_tensor *results[10];
        test_run_all(test, outputs, 2 + 2 * tensors, results);
        check_dense(&made, results[0], rounding[round % 3]);
        assert_tensors_near(results[0], results[1], 1e-5);
        for (size_t i = 2; i < 2 + tensors; i++) {
            assert_same_bits(results[i], results[i + tensors]);
        }
    }
    test_graph_end(test);
}

static void test_bits_do_not_depend_on_threads_pages_or_other_queries(void **state) {
    (void)state;
    test_graph *tests[] = {test_graph_start(1), test_graph_start(2), test_graph_start(3)};

    for (int round = 0; round < (test_is_full() ? 60 : 9); round++) {
        dense_case made = random_case(tests[0], 1, 120, random_between(&tests[0]->seed, 120, 1500));
        trv_dtype dtype = cache_dtypes[round % 3];
        trv_kv_cache cache;
        trv_tensor *all = test_run(tests[0], build_paged(tests[0], &made, dtype, 1, 0, &cache));

        static const int64_t firsts[] = {0, 113, 119};
        for (int i = 0; i < 9; i++) {
            test_graph *test = tests[i % 3];
            trv_tensor *last = test_run(
                test, build_paged(test, &made, dtype, 1 + i % 2 * 6, firsts[i / 3], &cache));
            size_t size = trv_tensor_size(last);
            assert_memory_equal(DATA(char, last), DATA(char, all) + trv_tensor_size(all) - size,
                                size);
        }
    }
    for (int i = 3; i-- > 0;) {
        test_graph_end(tests[i]);
    }
}

// One head of one element, with equal scores: a result is the mean of the values that are seen. The
// count of tokens is a symbol.
static trv_function *finish_means(test_graph *test, int64_t window, bool decomposed) {
    trv_builder *builder = test->builder;
    int64_t tokens = trv_builder_symbol(builder);
    trv_value *values = trv_input(builder, "values", TRV_TYPE(TRV_F32, tokens, 1, 1));
    trv_token_places places = {0};
    places.positions = trv_input(builder, "positions", TRV_TYPE(TRV_I32, tokens));
    places.sequences = trv_input(builder, "sequences", TRV_TYPE(TRV_I32, tokens));
    places.page_table = trv_input(builder, "table", TRV_TYPE(TRV_I32, 1, 2));

    trv_type types[4];
    trv_kv_cache_types(TRV_F32, 2, 1, 1, 1, 1, types);
    trv_kv_cache cache = {trv_full(builder, types[0], NAN), trv_full(builder, types[1], NAN)};
    trv_value *zeros = trv_full(builder, *trv_value_type(values), 0);
    cache = trv_kv_cache_write(builder, cache, zeros, values, places);
    if (decomposed) {
        trv_value *tensors[4];
        decompose(builder, cache.keys, tensors);
        cache = (trv_kv_cache){tensors[0], tensors[1]};
    }

    trv_attention_options options = {.size = sizeof options, .window = window};
    trv_value *means = trv_paged_attention(builder, zeros, cache, places, &options);
    trv_output(builder, "means", decomposed ? decompose(builder, means, NULL) : means);
    return test_finish(test);
}

// `columns` has three numbers for each token: the values, the positions, and then the sequences.
static trv_status run_means(test_graph *test, trv_function *function, const double *table,
                            const double *columns, size_t count, trv_tensor **out_means) {
    size_t tokens = count / 3;
    trv_tensor *inputs[] = {
        test_tensor(test, TRV_TYPE(TRV_F32, tokens, 1, 1), columns, tokens),
        test_tensor(test, TRV_TYPE(TRV_I32, tokens), columns + tokens, tokens),
        test_tensor(test, TRV_TYPE(TRV_I32, tokens), columns + 2 * tokens, tokens),
        test_tensor(test, TRV_TYPE(TRV_I32, 1, 2), table, 2),
    };
    *out_means = NULL;
    TRV_TRY(
        trv_executable_run(test_compile_function(test, function), inputs, 4, out_means, 1, NULL));
    test_adopt(test, *out_means);
    return TRV_OK;
}

static void test_padding_stores_nothing_and_gives_zeros(void **state) {
    (void)state;
    test_graph *test = test_graph_start(2);
    for (int decomposed = 0; decomposed < 2; decomposed++) {
        trv_function *function = finish_means(test, 0, decomposed);
        const double table[] = {1, -1};
        trv_tensor *means = NULL;

        assert_ok(run_means(test, function, table, ELEMENTS(2, 9, 4, 9, 0, 0, 1, -7, 0, -1, 0, -1),
                            &means));
        assert_elements(means, TRV_TYPE(TRV_F32, 4, 1, 1), ELEMENTS(2, 0, 3, 0));
        assert_ok(run_means(test, function, table, table, 0, &means));
        assert_int_equal(trv_tensor_size(means), 0);
    }
    test_graph_end(test);
}

static void test_only_places_that_are_used_must_be_in_range(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_function *whole = finish_means(test, 0, false);
    trv_function *windowed = finish_means(test, 1, false);
    const double table[] = {2, 0};
    trv_tensor *means = NULL;

    assert_ok(run_means(test, windowed, table, ELEMENTS(5, 64, 0), &means));
    assert_elements(means, TRV_TYPE(TRV_F32, 1, 1, 1), ELEMENTS(5));
    assert_fails(run_means(test, whole, table, ELEMENTS(5, 64, 0), &means), TRV_OUT_OF_RANGE,
                 "page_table[0][0]: expected one of the cache's 2 pages, found 2");
    assert_fails(run_means(test, whole, table, ELEMENTS(5, 128, 0), &means), TRV_OUT_OF_RANGE,
                 "within 2 pages of 64 positions, found 128");
    assert_fails(run_means(test, whole, table, ELEMENTS(5, -1, 0), &means), TRV_OUT_OF_RANGE,
                 "found -1");
    assert_fails(run_means(test, whole, table, ELEMENTS(5, 64, 1), &means), TRV_OUT_OF_RANGE,
                 "1 sequences, found 1");
    assert_fails(run_means(test, whole, table, ELEMENTS(5, 64, -2), &means), TRV_OUT_OF_RANGE,
                 "found -2");
    test_graph_end(test);
}

static void test_rope_on_a_slice_has_the_bits_of_its_decomposition(void **state) {
    (void)state;
    test_graph *test = test_graph_start(2);
    for (int round = 0; round < 8; round++) {
        int64_t pairs = round < 2 ? 21 : random_between(&test->seed, 0, 20);
        trv_value *wide = test_input(test, test_random(test, TRV_TYPE(TRV_F32, 150, 5, 42)));
        trv_value *cos = test_input(test, test_random(test, TRV_TYPE(TRV_F32, 150, pairs)));
        trv_value *sin = test_input(test, test_random(test, TRV_TYPE(TRV_F32, 150, pairs)));
        trv_value *x = trv_slice_axis(test->builder, wide, 1, 1, 4);

        trv_value *outputs[2] = {trv_rope(test->builder, x, cos, sin, round % 2)};
        outputs[1] = decompose(test->builder, outputs[0], NULL);
        trv_tensor *results[2];
        test_run_all(test, outputs, 2, results);
        assert_same_bits(results[0], results[1]);
    }
    test_graph_end(test);
}

static void test_row_ops_match_their_decompositions_on_any_view(void **state) {
    (void)state;
    const trv_ints orders[] = {TRV_INTS(0, 1, 2, 3), TRV_INTS(1, 2, 0, 3), TRV_INTS(2, 1, 0, 3),
                               TRV_INTS(3, 1, 2, 0)};
    test_graph *test = test_graph_start(2);
    for (size_t i = 0; i < TRV_COUNT_OF(orders); i++) {
        trv_builder *builder = test->builder;
        trv_value *x = test_input(test, test_random(test, TRV_TYPE(TRV_F32, 37, 3, 7, 37)));
        trv_value *scale = test_input(test, test_random(test, TRV_TYPE(TRV_F32, 37)));
        x = trv_transpose(builder, x, orders[i]);

        trv_value *outputs[8] = {trv_rms_norm(builder, x, NULL, 0.1),
                                 trv_rms_norm(builder, x, scale, 0.1),
                                 trv_layer_norm(builder, x, scale, trv_neg(builder, scale), 0.1),
                                 trv_softmax(builder, x, -1)};
        for (size_t op = 0; op < 4; op++) {
            outputs[4 + op] = decompose(builder, outputs[op], NULL);
        }
        trv_tensor *results[8];
        test_run_all(test, outputs, 8, results);
        for (size_t op = 0; op < 4; op++) {
            assert_tensors_near(results[op], results[4 + op], 2e-6);
        }
    }
    test_graph_end(test);
}

static void test_wrong_operands_are_named(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_value *three = trv_full(builder, TRV_TYPE(TRV_F32, 1, 3, 4, 8), 0);
    trv_value *two = trv_full(builder, TRV_TYPE(TRV_F32, 1, 2, 4, 8), 0);
    trv_value *heads = trv_full(builder, TRV_TYPE(TRV_F32, 4, 2, 8), 0);
    trv_value *angles = trv_full(builder, TRV_TYPE(TRV_F32, 4, 5), 0);
    trv_value *ids = trv_full(builder, TRV_TYPE(TRV_I32, 4), 0);
    trv_token_places places = {ids, ids, trv_expand_dims(builder, ids, 0)};
    trv_kv_cache cache = cache_of_nans(test, TRV_Q8_0, 1, 1, 2, 8, 6);

    trv_attention(builder, three, two, two, NULL, NULL);
    assert_fails(trv_builder_status(builder), TRV_INVALID_ARGUMENT, "multiple of the 2 KV heads");
    trv_attention(builder, two, two, two, NULL,
                  &(trv_attention_options){sizeof(trv_attention_options), .window = -1});
    assert_fails(trv_builder_status(builder), TRV_INVALID_ARGUMENT, "window");
    trv_rope(builder, heads, angles, angles, TRV_ROPE_HALVES);
    assert_fails(trv_builder_status(builder), TRV_INVALID_ARGUMENT, "at most 4 angles");
    trv_kv_cache_write(builder, cache, heads, heads, places);
    assert_fails(trv_builder_status(builder), TRV_INVALID_ARGUMENT, "f32[4,2,6]");
    trv_paged_attention(builder, heads, (trv_kv_cache){cache.keys, cache.values}, places, NULL);
    assert_fails(trv_builder_status(builder), TRV_INVALID_ARGUMENT, "expected 4 tensors");
    trv_paged_attention(builder, heads, cache, (trv_token_places){ids, ids, ids}, NULL);
    assert_fails(trv_builder_status(builder), TRV_INVALID_ARGUMENT, "page table");
    test_graph_end(test);
}

static void build_every_op(trv_builder *builder) {
    trv_type types[4];
    trv_value *tensors[4];
    trv_kv_cache_types(TRV_Q8_0, 1, 1, 1, 4, 4, types);
    for (size_t i = 0; i < 4; i++) {
        tensors[i] = trv_full(builder, types[i], 0);
    }

    trv_value *ids = trv_full(builder, TRV_TYPE(TRV_I32, 1), 0);
    trv_value *angles = trv_full(builder, TRV_TYPE(TRV_F32, 1, 2), 1);
    trv_token_places places = {ids, ids, trv_expand_dims(builder, ids, 0)};
    trv_value *x = trv_full(builder, TRV_TYPE(TRV_F32, 1, 1, 4), 1);
    x = trv_rope(builder, x, angles, angles, TRV_ROPE_HALVES);

    trv_kv_cache cache = {tensors[0], tensors[1], tensors[2], tensors[3]};
    cache = trv_kv_cache_write(builder, cache, x, x, places);
    x = trv_expand_dims(builder, trv_paged_attention(builder, x, cache, places, NULL), 0);
    x = trv_attention(builder, x, x, x, NULL, NULL);
    trv_output(builder, NULL, trv_convolution(builder, x, x, NULL));
}

static trv_status run_every_op(trv_runtime *runtime, void *context) {
    (void)context;
    trv_builder *builder = NULL;
    trv_function *function = NULL;
    TRV_TRY(trv_builder_create(runtime, &builder));
    build_every_op(builder);
    trv_status status = trv_builder_finish(builder, &function);
    trv_builder_release(builder);

    trv_module *module = NULL;
    trv_session *session = NULL;
    trv_executable *executable = NULL;
    trv_tensor *result = NULL;
    status = status ? status : trv_module_from_function(function, &module);
    status = status ? status : trv_session_open(runtime, NULL, &session);
    status = status ? status : trv_session_compile(session, module, NULL, &executable);
    status = status ? status : trv_executable_run(executable, NULL, 0, &result, 1, NULL);

    trv_tensor_release(result);
    trv_executable_release(executable);
    trv_session_release(session);
    trv_module_release(module);
    trv_function_release(function);
    return status;
}

static void test_a_failed_allocation_is_reported(void **state) {
    (void)state;
    fail_each_allocation(run_every_op, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_dense_attention_follows_the_formula),
        cmocka_unit_test(test_dense_attention_decomposes_with_symbols_for_every_size),
        cmocka_unit_test(test_a_mask_may_be_transposed_or_hide_whole_rows),
        cmocka_unit_test(test_ragged_attention_has_the_bits_of_each_sequence_alone),
        cmocka_unit_test(test_a_ragged_sequence_must_be_within_the_reach_of_its_bias),
        cmocka_unit_test(test_paged_attention_follows_the_formula_and_its_decomposition),
        cmocka_unit_test(test_bits_do_not_depend_on_threads_pages_or_other_queries),
        cmocka_unit_test(test_padding_stores_nothing_and_gives_zeros),
        cmocka_unit_test(test_only_places_that_are_used_must_be_in_range),
        cmocka_unit_test(test_rope_on_a_slice_has_the_bits_of_its_decomposition),
        cmocka_unit_test(test_row_ops_match_their_decompositions_on_any_view),
        cmocka_unit_test(test_wrong_operands_are_named),
        cmocka_unit_test(test_a_failed_allocation_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
