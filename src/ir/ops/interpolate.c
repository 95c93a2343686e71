// Resampling, one axis at a time: each output is a weighted sum of a few inputs, its taps. Their
// places and weights are worked out here and become constants.
#include <trivet/elementwise.h>
#include <trivet/images.h>
#include <trivet/indexing.h>

#include <math.h>

#include "base/arithmetic.h"
#include "ir/builder.h"
#include "ir/shape.h"

typedef struct axis_resampling {
    trv_resampling kind;
    bool align_corners;
    int64_t from;
    int64_t to;
} axis_resampling;

static int64_t tap_count(const axis_resampling *self) {
    static const int64_t counts[] = {
        [TRV_RESAMPLE_NEAREST] = 1, [TRV_RESAMPLE_LINEAR] = 2, [TRV_RESAMPLE_CUBIC] = 4};
    return self->kind == TRV_RESAMPLE_AREA ? self->from / self->to + (self->from % self->to ? 2 : 0)
                                           : counts[self->kind];
}

// Keys's kernel, with a = -0.75.
static double cubic_weight(double distance) {
    const double a = -0.75;
    return distance <= 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                         : ((distance - 5) * distance + 8) * distance * a - 4 * a;
}

// The weight of one tap of output `index`. Its place may lie outside the input.
static double find_tap(const axis_resampling *self, int64_t index, int64_t tap,
                       int64_t *out_place) {
    int64_t start = index * self->from / self->to;
    if (self->kind == TRV_RESAMPLE_NEAREST) {
        *out_place = start;
        return 1;
    }
    if (self->kind == TRV_RESAMPLE_AREA) {
        int64_t end = (int64_t)trv_divide_up((index + 1) * self->from, self->to);
        *out_place = TRV_MIN(start + tap, end - 1);
        return start + tap < end ? 1 / (double)(end - start) : 0;
    }

    double centre = self->align_corners
                        ? (double)(index * (self->from - 1)) / (double)TRV_MAX(self->to - 1, 1)
                        : ((double)index + 0.5) * (double)self->from / (double)self->to - 0.5;
    *out_place = (int64_t)floor(centre) + tap - (self->kind == TRV_RESAMPLE_CUBIC);
    double distance = fabs(centre - (double)*out_place);
    return self->kind == TRV_RESAMPLE_CUBIC ? cubic_weight(distance) : 1 - distance;
}

static trv_value *weighted_tap(trv_builder *builder, trv_value *x, int axis,
                               const axis_resampling *self, int64_t tap) {
    trv_dtype dtype = trv_value_type(x)->dtype;
    trv_tensor *places = NULL;
    trv_tensor *weights = NULL;
    if (!trv_builder_failed(builder) &&
        !trv_builder_check(builder, trv_tensor_allocate(builder->runtime,
                                                        &TRV_TYPE(TRV_I64, self->to), &places)) &&
        !trv_builder_check(
            builder, trv_tensor_allocate(builder->runtime, &TRV_TYPE(dtype, self->to), &weights))) {
        for (int64_t i = 0; i < self->to; i++) {
            trv_element_set_f64(dtype, weights->data, i,
                                find_tap(self, i, tap, (int64_t *)places->data + i));
        }
    }

    // Taking clamps the places, which repeats the edge.
    trv_value *taken = trv_take(builder, x, trv_constant(builder, places), axis);
    if (self->kind != TRV_RESAMPLE_NEAREST) {
        trv_ints dims = trv_type_dims(trv_value_type(taken));
        taken =
            trv_mul(builder, taken,
                    trv_broadcast(builder, trv_constant(builder, weights), dims, TRV_INTS(axis)));
    }
    trv_tensor_release(places);
    trv_tensor_release(weights);
    return taken;
}

static trv_status check_resampling(const trv_type *type, const trv_ints *sizes,
                                   trv_resampling kind) {
    TRV_EXPECT((unsigned)kind <= TRV_RESAMPLE_AREA, "%d is not a kind of resampling", (int)kind);
    TRV_TRY(trv_expect_kind(type, kind == TRV_RESAMPLE_NEAREST ? TRV_KIND_PLAIN : TRV_KIND_FLOAT,
                            "the operand"));
    TRV_EXPECT(type->rank > 2, "the operand has no spatial axis");
    TRV_TRY(trv_expect_count(sizes, type->rank - 2, "the sizes"));

    for (int i = 0; i < sizes->count; i++) {
        TRV_EXPECT(TRV_MIN(sizes->values[i], type->dims[2 + i]) > 0 &&
                       TRV_MAX(sizes->values[i], type->dims[2 + i]) <= INT32_MAX,
                   "its spatial dimensions and the sizes %s must be positive numbers",
                   TRV_SHOW_INTS(sizes));
    }
    return TRV_OK;
}

trv_value *trv_interpolate(trv_builder *builder, trv_value *x, trv_ints sizes,
                           trv_resampling resampling, bool align_corners) {
    trv_type type = *trv_value_type(x);
    trv_status status = check_resampling(&type, &sizes, resampling);
    if (trv_builder_check(builder,
                          status ? trv_annotate(status, "interpolate(%s)", TRV_SHOW_TYPE(&type))
                                 : TRV_OK)) {
        return NULL;
    }

    size_t scope = trv_scope_begin(builder);
    x = resampling == TRV_RESAMPLE_NEAREST
            ? x
            : trv_convert(builder, x, trv_dtype_computed(type.dtype));
    for (int axis = 2; axis < type.rank; axis++) {
        axis_resampling self = {resampling, align_corners, type.dims[axis], sizes.values[axis - 2]};
        trv_value *source = x;
        for (int64_t tap = 0; self.from != self.to && tap < tap_count(&self); tap++) {
            trv_value *term = weighted_tap(builder, source, axis, &self, tap);
            x = tap == 0 ? term : trv_add(builder, x, term);
        }
    }
    return trv_scope_end(builder, scope, trv_convert(builder, x, type.dtype));
}
