// Random values from elementwise ops alone. Element i is output i + 1 of SplitMix64, started from
// the scrambled seed, so that neighbouring seeds give unrelated sequences.
#include <trivet/elementwise.h>
#include <trivet/ops.h>
#include <trivet/random.h>

#include <math.h>

#include "ir/builder.h"
#include "ir/shape.h"

static trv_value *word(trv_builder *builder, uint64_t value) {
    return trv_integer(builder, TRV_U64, (int64_t)value);
}

static trv_value *fold_down(trv_builder *builder, trv_value *x, int shift) {
    return trv_xor(builder, x, trv_shift_right_logical(builder, x, word(builder, shift)));
}

static trv_value *scramble(trv_builder *builder, trv_value *x) {
    x = trv_mul(builder, fold_down(builder, x, 30), word(builder, UINT64_C(0xBF58476D1CE4E5B9)));
    x = trv_mul(builder, fold_down(builder, x, 27), word(builder, UINT64_C(0x94D049BB133111EB)));
    return fold_down(builder, x, 31);
}

// Each element's place in row-major order.
static trv_value *places(trv_builder *builder, const trv_type *type) {
    trv_type words = trv_type_with_dtype(type, TRV_U64);
    trv_value *place = trv_full(builder, words, 0);
    for (int axis = 0; place && axis < type->rank; axis++) {
        trv_value *size =
            trv_convert(builder, trv_dim_to_value(builder, type->dims[axis]), TRV_U64);
        place = trv_add(builder, trv_mul(builder, place, size), trv_iota(builder, words, axis));
    }
    return place;
}

static trv_status check_draw(const trv_type *type, trv_kind kinds, const trv_type *seed) {
    TRV_TRY(trv_expect_kind(type, kinds, "the result"));
    TRV_EXPECT(seed->rank == 0 && trv_dtype_is(seed->dtype, TRV_KIND_INTEGER),
               "the seed must be an integer scalar, found %s", TRV_SHOW_TYPE(seed));
    return TRV_OK;
}

static trv_value *random_words(trv_builder *builder, const trv_type *type, trv_kind kinds,
                               trv_value *seed) {
    if (trv_builder_check(builder,
                          trv_annotate(check_draw(type, kinds, trv_value_type(seed)), "random"))) {
        return NULL;
    }

    trv_value *step = word(builder, UINT64_C(0x9E3779B97F4A7C15));
    trv_value *start =
        trv_add(builder, scramble(builder, trv_convert(builder, seed, TRV_U64)), step);
    return scramble(builder,
                    trv_add(builder, trv_mul(builder, places(builder, type), step), start));
}

// The top bits as a fraction. There are as many as the type holds, so that none rounds up to 1.
static trv_value *to_fraction(trv_builder *builder, trv_value *words, trv_dtype dtype) {
    int bits = dtype == TRV_F64 ? 53 : dtype == TRV_F32 ? 24 : dtype == TRV_F16 ? 11 : 8;
    trv_value *top = trv_shift_right_logical(builder, words, word(builder, 64 - bits));
    trv_value *whole =
        trv_convert(builder, trv_convert(builder, top, bits > 31 ? TRV_I64 : TRV_I32), dtype);
    return trv_mul(builder, whole, trv_scalar(builder, dtype, ldexp(1, -bits)));
}

trv_value *trv_random_uniform(trv_builder *builder, trv_type type, trv_value *seed) {
    size_t scope = trv_scope_begin(builder);
    trv_value *words = random_words(builder, &type, TRV_KIND_FLOAT, seed);
    return trv_scope_end(builder, scope, to_fraction(builder, words, type.dtype));
}

// Box and Muller: sqrt(-2 log(1 - u)) cos(2 pi v), for uniform u and v.
trv_value *trv_random_normal(trv_builder *builder, trv_type type, trv_value *seed) {
    size_t scope = trv_scope_begin(builder);
    trv_dtype wide = trv_dtype_computed(type.dtype);
    trv_value *words = random_words(builder, &type, TRV_KIND_FLOAT, seed);
    trv_value *u = to_fraction(builder, words, wide);
    trv_value *v = to_fraction(builder, scramble(builder, words), wide);

    trv_value *logarithm = trv_log(builder, trv_sub(builder, trv_scalar(builder, wide, 1), u));
    trv_value *radius =
        trv_sqrt(builder, trv_mul(builder, logarithm, trv_scalar(builder, wide, -2)));
    trv_value *cosine = trv_cos(builder, trv_mul(builder, v, trv_scalar(builder, wide, 2 * M_PI)));
    return trv_scope_end(builder, scope,
                         trv_convert(builder, trv_mul(builder, radius, cosine), type.dtype));
}

trv_value *trv_random_integers(trv_builder *builder, trv_type type, trv_value *seed, int64_t low,
                               int64_t high) {
    if (low >= high) {
        return trv_builder_fail(builder, "random: there is no integer from %lld up to %lld",
                                (long long)low, (long long)high);
    }

    size_t scope = trv_scope_begin(builder);
    trv_value *words = random_words(builder, &type, TRV_KIND_INTEGER, seed);
    trv_value *offset = trv_rem(builder, words, word(builder, (uint64_t)high - (uint64_t)low));
    trv_value *drawn = trv_add(builder, offset, word(builder, low));
    return trv_scope_end(builder, scope, trv_convert(builder, drawn, type.dtype));
}
