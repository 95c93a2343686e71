// What Resize shares with the ops that sample an image at coordinates.
#ifndef TRV_IMPORT_ONNX_OPS_TAPS_H
#define TRV_IMPORT_ONNX_OPS_TAPS_H

#include "import/onnx/translation.h"

enum {
    NEAREST,
    LINEAR,
    CUBIC
};

// The weight of a tap at a distance: a triangle, or Keys's kernel with its parameter `a`.
static inline trv_value *weigh(trv_builder *builder, trv_value *distance, int mode, double a) {
    trv_value *x = trv_abs(builder, distance);
    if (mode == LINEAR) {
        return trv_relu(builder, trv_onnx_plus(builder, trv_neg(builder, x), 1));
    }

    x = trv_min(builder, x, trv_scalar_like(builder, x, 2));
    trv_value *near = trv_onnx_plus(builder, trv_onnx_times(builder, x, a + 2), -(a + 3));
    near = trv_onnx_plus(builder, trv_mul(builder, trv_mul(builder, near, x), x), 1);
    trv_value *rest = trv_onnx_plus(builder, x, -2);
    trv_value *far = trv_mul(builder, trv_mul(builder, rest, rest), trv_onnx_plus(builder, x, -1));
    return trv_select(builder, trv_less_equal(builder, x, trv_scalar_like(builder, x, 1)), near,
                      trv_onnx_times(builder, far, a));
}

static inline trv_value *is_between(trv_builder *builder, trv_value *x, double least,
                                    trv_value *most) {
    return trv_and(builder, trv_greater_equal(builder, x, trv_scalar_like(builder, x, least)),
                   trv_less_equal(builder, x, most));
}

static inline trv_value *or_zero(trv_builder *builder, trv_value *condition, trv_value *x) {
    return trv_select(builder, condition, x, trv_scalar_like(builder, x, 0));
}

#endif
