// Ops that make a tensor from attributes and sizes: constants, ranges and random values.
#include "import/onnx/translation.h"

static trv_value *translate_constant(trv_onnx_site *site) {
    const trv_onnx_attributes *given = &site->node->attributes;
    const trv_onnx_attribute *value = NULL;
    for (size_t i = 0; !value && i < given->count; i++) {
        trv_string name = given->items[i].name;
        value = trv_string_starts_with(name, "_") ? NULL : trv_onnx_attribute_of(site, name, 0);
    }
    if (!value) {
        return trv_builder_fail(site->builder, "it has no value");
    }
    if (value->constant) {
        return trv_onnx_load(site, value->constant);
    }

    bool is_real = value->kind == TRV_ONNX_FLOAT || value->kind == TRV_ONNX_FLOATS;
    bool is_list = value->kind == TRV_ONNX_FLOATS || value->kind == TRV_ONNX_INTS;
    if (!is_real && !is_list && value->kind != TRV_ONNX_INT) {
        return trv_onnx_refuse(site, "a value that is no number");
    }
    size_t count = is_real ? value->reals.count : value->integers.count;
    trv_type type = {is_real ? TRV_F32 : TRV_I64, TRV_DENSE, is_list, {(int64_t)count}};
    const void *elements = is_real ? (void *)value->reals.items : (void *)value->integers.items;
    return trv_import_literal(site->builder, type, count > 0 ? elements : &(int64_t){0});
}

static trv_value *translate_constant_of_shape(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    const trv_onnx_attribute *value = trv_onnx_find(site, "value", TRV_ONNX_TENSOR);
    trv_value *fill = value
                          ? trv_reshape(builder, trv_onnx_load(site, value->constant), TRV_NO_INTS)
                          : trv_scalar(builder, TRV_F32, 0);
    trv_term_list sizes = trv_onnx_terms(site, site->inputs[0]);
    return trv_broadcast_to(builder, trv_term_fold(site, fill), trv_onnx_dims(site, &sizes));
}

// ceil((limit - start) / delta), and at least 0.
static trv_term count_steps(trv_onnx_site *site, const trv_term *bounds, bool is_real) {
    trv_term distance = TERM_SUB(site, bounds[1], bounds[0]);
    trv_term delta = bounds[2];
    if (is_real) {
        trv_term steps =
            trv_term_apply(site, TRV_OP_CEIL, TERM_DIV(site, distance, delta), NULL, NULL);
        return TERM_MAX(site, trv_term_convert(site, steps, TRV_I64), 0);
    }

    trv_term sign = TERM_IF(site, TERM_LESS(site, delta, 0), -1, 1);
    trv_onnx_expect(site, !trv_term_is(delta, 0), "the step is 0");
    return trv_term_divide_up(site, TERM_MAX(site, TERM_MUL(site, distance, sign), 0),
                              TERM_MUL(site, delta, sign));
}

static trv_value *translate_range(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_dtype dtype = trv_dtype_of(site->inputs[0]);
    bool is_real = trv_dtype_is(dtype, TRV_KIND_FLOAT);
    trv_term bounds[3];
    for (int i = 0; i < 3; i++) {
        trv_value *scalar = trv_reshape(builder, site->inputs[i], TRV_NO_INTS);
        bounds[i] = trv_term_convert(site, trv_term_of_element(site, scalar, 0),
                                     is_real ? TRV_F64 : TRV_I64);
    }

    int64_t count = trv_term_dim(site, count_steps(site, bounds, is_real));
    trv_value *range = trv_iota(builder, TRV_TYPE(dtype, count), 0);
    if (!trv_term_is(bounds[2], 1)) {
        range = trv_mul(builder, range, trv_onnx_scalar(site, bounds[2], dtype));
    }
    return trv_term_is(bounds[0], 0)
               ? range
               : trv_add(builder, range, trv_onnx_scalar(site, bounds[0], dtype));
}

// The column minus the row, for the matrices in the last two axes.
static trv_value *diagonals_of(trv_onnx_site *site, const trv_value *x) {
    trv_onnx_expect_rank(site, x, 2, TRV_MAX_RANK);
    return trv_sub(site->builder, trv_onnx_places(site->builder, TRV_I64, trv_dim_of(x, -1), 1, 2),
                   trv_onnx_places(site->builder, TRV_I64, trv_dim_of(x, -2), 0, 2));
}

static trv_value *translate_eye_like(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    trv_value *is_on = trv_equal(builder, diagonals_of(site, x),
                                 trv_integer(builder, TRV_I64, trv_onnx_integer(site, "k", 0)));
    return trv_convert(builder, is_on, trv_onnx_dtype(site, "dtype", trv_dtype_of(x)));
}

static trv_value *translate_trilu(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    trv_value *k = trv_term_value(site, trv_onnx_term(site, site->inputs[1], 0));
    trv_value *is_kept = (trv_onnx_integer(site, "upper", 1) ? trv_greater_equal : trv_less_equal)(
        builder, diagonals_of(site, x), k);
    return trv_select(builder, is_kept, x, trv_scalar_like(builder, x, 0));
}

// ---- Random values ----

// A node's draws depend on its seed, or else on its place in the model. They are the same in every
// run.
static trv_value *seed_of(trv_onnx_site *site) {
    const trv_onnx_attribute *given = trv_onnx_find(site, "seed", 0);
    int64_t seed = ++site->translator->draws << 32;
    if (given) {
        double real = given->kind == TRV_ONNX_INT ? (double)trv_onnx_integer(site, "seed", 0)
                                                  : trv_onnx_real(site, "seed", 0);
        memcpy(&seed, &real, sizeof seed);
    }
    return trv_integer(site->builder, TRV_I64, seed);
}

static trv_value *uniform_like(trv_onnx_site *site, const trv_value *x) {
    trv_type type = trv_type_with_dtype(trv_value_type(x), trv_dtype_computed(trv_dtype_of(x)));
    return trv_random_uniform(site->builder, type, seed_of(site));
}

enum {
    UNIFORM,
    NORMAL
};

static trv_value *translate_random(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    const trv_value *like = site->inputs[0];
    trv_term_list sizes = trv_onnx_list(site, "shape", 1);
    trv_dtype dtype = trv_onnx_dtype(site, "dtype", like ? trv_dtype_of(like) : TRV_F32);
    trv_type type = trv_type_of(trv_dtype_computed(dtype),
                                like ? trv_dims_of(like) : trv_onnx_dims(site, &sizes));

    bool is_normal = site->node->row->variant == NORMAL;
    double offset = trv_onnx_real(site, is_normal ? "mean" : "low", 0);
    double scale =
        is_normal ? trv_onnx_real(site, "scale", 1) : trv_onnx_real(site, "high", 1) - offset;
    trv_value *unit =
        (is_normal ? trv_random_normal : trv_random_uniform)(builder, type, seed_of(site));
    return trv_convert(builder,
                       trv_onnx_plus(builder, trv_onnx_times(builder, unit, scale), offset), dtype);
}

static trv_value *translate_bernoulli(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *chances = site->inputs[0];
    trv_value *draws = uniform_like(site, chances);
    trv_value *is_hit =
        trv_less(builder, draws, trv_convert(builder, chances, trv_dtype_of(draws)));
    return trv_convert(builder, is_hit, trv_onnx_dtype(site, "dtype", trv_dtype_of(chances)));
}

// A sample is the count of the classes whose running total of probability lies below a draw.
static trv_value *translate_multinomial(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *logits = site->inputs[0];
    trv_onnx_expect_rank(site, logits, 2, 2);
    int64_t samples = trv_onnx_has(site, "sample_size") ? trv_onnx_count(site, "sample_size") : 1;
    trv_value *totals = trv_expand_dims(
        builder, trv_cumulative(builder, TRV_REDUCE_SUM, trv_softmax(builder, logits, 1), 1, false),
        1);

    trv_value *draws = trv_random_uniform(
        builder, TRV_TYPE(trv_dtype_of(logits), trv_dim_of(logits, 0), samples, 1), seed_of(site));
    draws = trv_mul(builder, draws, trv_reduce(builder, TRV_REDUCE_MAX, totals, TRV_INTS(2), true));
    trv_value *is_passed = trv_convert(builder, trv_less_equal(builder, totals, draws),
                                       trv_onnx_dtype(site, "dtype", TRV_I32));
    return trv_reduce(builder, TRV_REDUCE_SUM, is_passed, TRV_INTS(2), false);
}

// Outside training it changes nothing. Before opset 10, the mask has the type of the data.
static trv_value *translate_dropout(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    trv_term is_training = trv_onnx_term(site, site->inputs[2], 0);
    if (trv_term_is(is_training, 0)) {
        trv_dtype dtype = site->opset < 10 ? trv_dtype_of(x) : TRV_BOOL;
        site->outputs[1] = trv_full(builder, trv_type_with_dtype(&x->type, dtype), 1);
        return x;
    }

    trv_value *draws = uniform_like(site, x);
    trv_dtype dtype = trv_dtype_of(draws);
    trv_value *ratio = site->inputs[1] ? trv_convert(builder, site->inputs[1], dtype)
                                       : trv_scalar(builder, dtype, 0.5);
    ratio = trv_mul(builder, ratio, trv_onnx_scalar(site, is_training, dtype));
    site->outputs[1] = trv_greater_equal(builder, draws, ratio);
    trv_value *kept = trv_div(builder, trv_convert(builder, x, dtype),
                              trv_onnx_plus(builder, trv_neg(builder, ratio), 1));
    return trv_convert(builder,
                       trv_select(builder, site->outputs[1], kept, trv_scalar(builder, dtype, 0)),
                       trv_dtype_of(x));
}

// clang-format off
const trv_onnx_op trv_onnx_sources[] = {
    {"Bernoulli",         15, 1, 1, "dtype seed", translate_bernoulli},
    {"Constant",          1,  0, 0, "sparse_value value value_float value_floats value_int value_ints",
     translate_constant},
    {"ConstantOfShape",   9,  1, 1, "value", translate_constant_of_shape},
    {"Dropout",           7,  1, 3, "ratio seed", translate_dropout},
    {"EyeLike",           9,  1, 1, "dtype k", translate_eye_like},
    {"Multinomial",       7,  1, 1, "dtype sample_size seed", translate_multinomial, TRV_ONNX_WIDENS},
    {"RandomNormal",      1,  0, 0, "dtype mean scale seed shape", translate_random, 0, NORMAL},
    {"RandomNormalLike",  1,  1, 1, "dtype mean scale seed", translate_random, 0, NORMAL},
    {"RandomUniform",     1,  0, 0, "dtype high low seed shape", translate_random, 0, UNIFORM},
    {"RandomUniformLike", 1,  1, 1, "dtype high low seed", translate_random, 0, UNIFORM},
    {"Range",             11, 3, 3, "stash_type", translate_range, TRV_ONNX_WIDENS},
    {"Trilu",             14, 1, 2, "upper", translate_trilu},
    {NULL},
};
// clang-format on
