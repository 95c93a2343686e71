// Recognition. Each form is compared with the same graph left as it is spelled, and so is each near
// miss, which must not become the composite.
#include <float.h>
#include <math.h>

#include "base/arithmetic.h"
#include "passes/passes.h"
#include "support/graph.h"

typedef struct spelling {
    test_graph *test;
    trv_builder *builder;
    int variant;
    bool has_symbols; // Every first axis is a symbol of its own.
} spelling;

typedef trv_value *speller(spelling *self);

static trv_value *number(spelling *self, double value) {
    return trv_scalar(self->builder, TRV_F32, value);
}

static trv_value *input_of(spelling *self, trv_tensor *tensor) {
    trv_type type = tensor->type;
    type.dims[0] = self->has_symbols ? trv_builder_symbol(self->builder) : type.dims[0];
    assert_ok(TRV_ARRAY_PUSH(&self->test->arena.allocator, &self->test->inputs, tensor));
    return trv_input(self->builder, NULL, type);
}

static trv_value *input(spelling *self, trv_ints dims) {
    return input_of(self, test_random(self->test, trv_type_of(TRV_F32, dims)));
}

static trv_value *constant(spelling *self, trv_ints dims) {
    return trv_constant(self->builder, test_random(self->test, trv_type_of(TRV_F32, dims)));
}

static size_t count_ops(const trv_function *function, trv_op op) {
    size_t count = 0;
    for (size_t i = 0; i < function->node_count; i++) {
        count += function->nodes[i]->op == op;
    }
    return count;
}

// Gives how many nodes of `op` are left.
static size_t recognize(speller *spell, int variant, bool has_symbols, trv_op op) {
    test_graph *test = test_graph_start(1);
    spelling self = {test, test->builder, variant, has_symbols};
    trv_output(self.builder, NULL, spell(&self));
    trv_function *functions[2] = {test_finish(test)};
    assert_ok(trv_recognize(functions[0], NULL, &functions[1]));

    trv_tensor *results[2] = {0};
    for (size_t i = 0; i < 2; i++) {
        assert_ok(trv_executable_run(test_compile_function(test, functions[i]), test->inputs.items,
                                     functions[i]->input_count, &results[i], 1, NULL));
        test_adopt(test, results[i]);
    }
    assert_tensors_near(results[1], results[0], 2e-5);

    size_t count = count_ops(functions[1], op);
    trv_function_release(functions[1]);
    test_graph_end(test);
    return count;
}

// Variants below `first_miss` leave `found` nodes of the op, and those up to `end` another count.
static void check_variants(speller *spell, int first_miss, int end, trv_op op, size_t found) {
    for (int i = 0; i < 2 * end; i++) {
        size_t count = recognize(spell, i / 2, i % 2, op);
        if ((count == found) != (i / 2 < first_miss)) {
            fail_msg("variant %d, symbols %d: %zu nodes of %s", i / 2, i % 2, count,
                     trv_ops[op].name);
        }
    }
}

// ---- Attention ----

enum {
    PLAIN,
    SCALED_SIDES,
    SCALE_FROM_SIZE,
    MASK_FIRST,
    SHARED_KEYS,
    KEEPING_MASK,
    HIDING_MASK,
    GUARDED,

    OTHER_AXIS,
    WEIGHTS_USED,
    SCORES_USED,
    MILD_FILLER,
    GUARD_OF_ONES,
    NEGATIVE_SCALE,
    ATTENTION_VARIANTS,
};

static trv_value *mask_scores(spelling *self, trv_value *scores) {
    trv_builder *builder = self->builder;
    trv_value *sees = trv_greater(builder, input(self, TRV_INTS(2, 1, 5, 3)), number(self, 0));
    switch (self->variant) {
    case KEEPING_MASK:
        return trv_select(builder, sees, scores, number(self, -FLT_MAX));
    case HIDING_MASK:
        return trv_select(builder, sees, number(self, -FLT_MAX), scores);
    case MILD_FILLER:
        return trv_select(builder, sees, scores, number(self, -3));
    case GUARDED:
    case GUARD_OF_ONES:
        return trv_add(builder, scores,
                       trv_select(builder, sees, number(self, 0), number(self, -INFINITY)));
    case MASK_FIRST:
        return trv_add(builder, input(self, TRV_INTS(2, 1, 1, 3)), scores);
    default:
        return scores;
    }
}

static trv_value *spell_attention(spelling *self) {
    trv_builder *builder = self->builder;
    int variant = self->variant;
    int64_t key_batch = variant == SHARED_KEYS ? 1 : 2;
    trv_value *queries = input(self, TRV_INTS(2, 3, 5, 4));
    trv_value *keys = input(self, TRV_INTS(key_batch, 3, 4, 3));
    trv_value *values = input(self, TRV_INTS(key_batch, 3, 3, 3));

    trv_value *size = trv_convert(builder, trv_integer(builder, TRV_I64, 4), TRV_F32);
    trv_value *root =
        variant == SCALE_FROM_SIZE
            ? trv_sqrt(builder, trv_div(builder, number(self, 1), trv_sqrt(builder, size)))
            : number(self, 0.7);
    trv_value *scores =
        variant == SCALED_SIDES || variant == SCALE_FROM_SIZE
            ? trv_matmul(builder, trv_mul(builder, queries, root), trv_mul(builder, keys, root))
            : trv_div(builder, trv_matmul(builder, queries, keys),
                      number(self, variant == NEGATIVE_SCALE ? -2 : 2));
    scores = mask_scores(self, scores);

    trv_value *weights = trv_softmax(builder, scores, variant == OTHER_AXIS ? 2 : 3);
    if (variant == GUARDED || variant == GUARD_OF_ONES) {
        weights = trv_select(builder, trv_not_equal(builder, weights, weights),
                             number(self, variant == GUARD_OF_ONES), weights);
    }
    trv_value *mixed = trv_matmul(builder, weights, values);
    return variant == WEIGHTS_USED  ? trv_add(builder, mixed, weights)
           : variant == SCORES_USED ? trv_add(builder, mixed, scores)
                                    : mixed;
}

static void test_attention_and_its_near_misses(void **state) {
    (void)state;
    check_variants(spell_attention, OTHER_AXIS, ATTENTION_VARIANTS, TRV_OP_ATTENTION, 1);
}

// ---- Norms ----

enum {
    BY_POWER,
    BY_RECIPROCAL,
    BY_MOMENTS,

    BY_FOURTH_POWER,
    ALONG_OTHER_AXIS,
    OF_OTHER_VALUE,
    EPSILON_OUTSIDE,
    NORM_VARIANTS,
};

static trv_value *mean_of(spelling *self, trv_value *x) {
    return trv_mean(self->builder, x, TRV_INTS(self->variant == ALONG_OTHER_AXIS ? 1 : 2), true);
}

static trv_value *spell_norm(spelling *self, bool centres) {
    trv_builder *builder = self->builder;
    int variant = self->variant;
    trv_value *x = input(self, TRV_INTS(2, 12, 12));
    trv_value *mean = mean_of(self, x);
    trv_value *y = centres ? trv_sub(builder, x, mean) : x;
    trv_value *measured = variant == OF_OTHER_VALUE ? trv_exp(builder, y) : y;
    trv_value *spread =
        mean_of(self, trv_pow(builder, measured, number(self, variant == BY_FOURTH_POWER ? 4 : 2)));
    if (variant == BY_MOMENTS && centres) {
        spread =
            trv_sub(builder, mean_of(self, trv_mul(builder, x, x)), trv_mul(builder, mean, mean));
        spread = trv_max(builder, number(self, 0), spread);
    }

    trv_value *epsilon = number(self, 0.01);
    trv_value *scale = constant(self, TRV_INTS(12));
    trv_value *root = variant == EPSILON_OUTSIDE
                          ? trv_add(builder, trv_sqrt(builder, spread), epsilon)
                          : trv_sqrt(builder, trv_add(builder, spread, epsilon));
    trv_value *inverse = trv_div(builder, number(self, 1), root);
    y = variant == BY_MOMENTS      ? trv_mul(builder, y, trv_mul(builder, inverse, scale))
        : variant == BY_RECIPROCAL ? trv_mul(builder, scale, trv_mul(builder, y, inverse))
                                   : trv_mul(builder, trv_div(builder, y, root), scale);
    return centres ? trv_add(builder, y, constant(self, TRV_INTS(12))) : y;
}

static trv_value *spell_layer_norm(spelling *self) {
    return spell_norm(self, true);
}

static trv_value *spell_rms_norm(spelling *self) {
    return spell_norm(self, false);
}

static void test_norms_and_their_near_misses(void **state) {
    (void)state;
    check_variants(spell_layer_norm, BY_FOURTH_POWER, NORM_VARIANTS, TRV_OP_LAYER_NORM, 1);
    check_variants(spell_rms_norm, BY_FOURTH_POWER, NORM_VARIANTS, TRV_OP_RMS_NORM, 1);
}

// ---- GELU ----

// Every variant but the first has one constant wrong.
static trv_value *spell_gelu(spelling *self) {
    trv_builder *builder = self->builder;
    trv_value *x = input(self, TRV_INTS(3, 7));
    trv_value *gate =
        trv_erf(builder, trv_div(builder, x, number(self, self->variant == 1 ? 1.414 : M_SQRT2)));
    gate = trv_add(builder, gate, number(self, self->variant == 2 ? 2 : 1));
    return trv_mul(builder, trv_mul(builder, x, gate),
                   number(self, self->variant == 3 ? 0.51 : 0.5));
}

static trv_value *spell_gelu_tanh(spelling *self) {
    trv_builder *builder = self->builder;
    trv_value *x = input(self, TRV_INTS(3, 7));
    trv_value *cube = trv_pow(builder, x, number(self, self->variant == 1 ? 5 : 3));
    cube = trv_mul(builder, cube, number(self, self->variant == 2 ? 0.045 : 0.044715));
    trv_value *gate =
        trv_tanh(builder, trv_mul(builder, trv_add(builder, x, cube), number(self, sqrt(M_2_PI))));
    return trv_mul(builder, trv_mul(builder, x, number(self, 0.5)),
                   trv_add(builder, gate, number(self, 1)));
}

static void test_gelu_and_its_near_misses(void **state) {
    (void)state;
    check_variants(spell_gelu, 1, 4, TRV_OP_GELU, 1);
    check_variants(spell_gelu_tanh, 1, 3, TRV_OP_GELU_TANH, 1);
}

// ---- Batch norm ----

enum {
    DENSE,
    DEPTHWISE,
    BIASED,
    LARGE_KERNEL,

    ALONG_ROWS,
    SUMS_USED,
    MEAN_GIVEN,
    AFTER_RELU,
    BATCH_NORM_VARIANTS,
};

static trv_value *spell_batch_norm(spelling *self) {
    trv_builder *builder = self->builder;
    int variant = self->variant;
    int64_t count = variant == LARGE_KERNEL ? 90 : 6;
    trv_tensor *images = test_random(self->test, TRV_TYPE(TRV_F32, 2, count, 8, 8));
    trv_type type = images->type;
    type.dims[3] = self->has_symbols ? trv_builder_symbol(builder) : 8;
    assert_ok(TRV_ARRAY_PUSH(&self->test->arena.allocator, &self->test->inputs, images));

    trv_convolution_options options;
    trv_convolution_options_init(&options);
    options.feature_groups = variant == DEPTHWISE ? count : 1;
    trv_value *x = trv_mul(builder, trv_input(builder, NULL, type), number(self, 0.1));
    trv_value *sums = trv_convolution(
        builder, x, constant(self, TRV_INTS(count, count / options.feature_groups, 3, 3)),
        &options);

    trv_ints dims = variant == ALONG_ROWS ? TRV_INTS(count, 1) : TRV_INTS(count, 1, 1);
    x = variant == BIASED       ? trv_add(builder, constant(self, dims), sums)
        : variant == AFTER_RELU ? trv_relu(builder, sums)
                                : sums;
    x = trv_sub(builder, x, variant == MEAN_GIVEN ? input(self, dims) : constant(self, dims));
    x = trv_div(builder, x, trv_exp(builder, constant(self, dims)));
    x = trv_add(builder, trv_mul(builder, x, constant(self, dims)), constant(self, dims));
    return variant == SUMS_USED ? trv_add(builder, x, sums) : x;
}

// Folded, the only quotients left are of vectors: one for the factor and one for the shift.
static void test_batch_norm_and_its_near_misses(void **state) {
    (void)state;
    check_variants(spell_batch_norm, ALONG_ROWS, BATCH_NORM_VARIANTS, TRV_OP_DIV, 2);
    check_variants(spell_batch_norm, BATCH_NORM_VARIANTS, BATCH_NORM_VARIANTS, TRV_OP_CONVOLUTION,
                   1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_attention_and_its_near_misses),
        cmocka_unit_test(test_norms_and_their_near_misses),
        cmocka_unit_test(test_gelu_and_its_near_misses),
        cmocka_unit_test(test_batch_norm_and_its_near_misses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
