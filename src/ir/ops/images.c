// Pooling, transposed convolution and the norms by channel, made from the primitives.
#include <trivet/convolution.h>
#include <trivet/elementwise.h>
#include <trivet/images.h>
#include <trivet/layers.h>
#include <trivet/reduction.h>

#include "ir/builder.h"
#include "ir/shape.h"

// Gives an empty list its default. False, with the error recorded, if the list does not fit `x`.
static bool settle(trv_builder *builder, const trv_value *x, trv_ints *list, int64_t fallback,
                   const char *what) {
    int count = trv_value_type(x)->rank - 2;
    *list = list->count == 0 ? trv_ints_repeat(fallback, count) : *list;

    bool fits = count > 0 && list->count == count;
    for (int i = 0; fits && i < count; i++) {
        fits = list->values[i] >= 0 && list->values[i] <= INT32_MAX;
    }
    if (!fits) {
        trv_builder_fail(builder, "%s must have a size for each spatial axis of %s, found %s", what,
                         TRV_SHOW_TYPE(trv_value_type(x)), TRV_SHOW_INTS(list));
    }
    return fits;
}

static trv_ints after_channels(const trv_ints *spatial, int64_t leading) {
    trv_ints all = trv_ints_repeat(leading, 2);
    for (int i = 0; i < spatial->count; i++) {
        trv_ints_push(&all, spatial->values[i]);
    }
    return all;
}

static trv_value *pool(trv_builder *builder, trv_reduction reduction, trv_value *x, trv_ints sizes,
                       trv_ints strides, trv_ints padding) {
    strides = strides.count == 0 ? sizes : strides;
    if (!settle(builder, x, &sizes, 1, "a pool's sizes") ||
        !settle(builder, x, &strides, 1, "a pool's strides") ||
        !settle(builder, x, &padding, 0, "a pool's padding")) {
        return NULL;
    }

    trv_window window = {after_channels(&sizes, 1), after_channels(&strides, 1),
                         after_channels(&padding, 0), after_channels(&padding, 0)};
    return trv_reduce_window(builder, reduction, x, window);
}

trv_value *trv_max_pool(trv_builder *builder, trv_value *x, trv_ints sizes, trv_ints strides,
                        trv_ints padding) {
    return pool(builder, TRV_REDUCE_MAX, x, sizes, strides, padding);
}

trv_value *trv_average_pool(trv_builder *builder, trv_value *x, trv_ints sizes, trv_ints strides,
                            trv_ints padding, bool count_padding) {
    size_t scope = trv_scope_begin(builder);
    trv_dtype dtype = trv_value_type(x)->dtype;
    trv_value *wide = trv_convert(builder, x, trv_dtype_computed(dtype));
    trv_value *sums = pool(builder, TRV_REDUCE_SUM, wide, sizes, strides, padding);

    double window = 1;
    for (int i = 0; sums && i < sizes.count; i++) {
        window *= (double)sizes.values[i];
    }

    trv_type plane = *trv_value_type(wide);
    plane.dims[0] = plane.dims[1] = 1;
    trv_value *counts =
        count_padding || padding.count == 0
            ? trv_scalar_like(builder, sums, window)
            : pool(builder, TRV_REDUCE_SUM, trv_full(builder, plane, 1), sizes, strides, padding);
    return trv_scope_end(builder, scope,
                         trv_convert(builder, trv_div(builder, sums, counts), dtype));
}

// [groups * in, out, ...] -> [in, groups * out, ...]
static trv_value *regroup(trv_builder *builder, trv_value *kernel, int64_t groups) {
    trv_ints dims = trv_type_dims(&kernel->type);
    if (groups < 1 || dims.values[0] < 0 || dims.values[1] < 0 || dims.values[0] % groups != 0) {
        return trv_builder_fail(builder, "the kernel %s cannot be cut into %lld groups",
                                TRV_SHOW_TYPE(&kernel->type), (long long)groups);
    }
    if (groups == 1 || dims.values[0] == 0) {
        return kernel;
    }

    dims.values[0] /= groups;
    trv_value *grouped = trv_reshape(builder, kernel, TRV_INTS(groups, dims.values[0], -1));
    dims.values[1] *= groups;
    return trv_reshape(builder, trv_transpose(builder, grouped, TRV_INTS(1, 0, 2)), dims);
}

// A convolution of the input with gaps between its elements, by the flipped kernel.
trv_value *trv_transposed_convolution(trv_builder *builder, trv_value *x, trv_value *kernel,
                                      trv_ints strides, trv_ints padding, trv_ints output_padding,
                                      trv_ints dilation, int64_t groups) {
    if (!settle(builder, kernel, &strides, 1, "the strides") ||
        !settle(builder, kernel, &padding, 0, "the padding") ||
        !settle(builder, kernel, &output_padding, 0, "the output padding") ||
        !settle(builder, kernel, &dilation, 1, "the dilation")) {
        return NULL;
    }

    trv_convolution_options options;
    trv_convolution_options_init(&options);
    options.kernel_axes = trv_ints_range(0, kernel->type.rank);
    options.kernel_axes.values[0] = 1;
    options.kernel_axes.values[1] = 0;
    options.input_dilation = strides;
    options.kernel_dilation = dilation;
    options.reversal = trv_ints_repeat(1, strides.count);
    options.feature_groups = groups;

    for (int i = 0; i < strides.count; i++) {
        int64_t size = kernel->type.dims[2 + i];
        if (size < 0 || size > INT32_MAX) {
            return trv_builder_fail(builder,
                                    "the spatial dimensions of the kernel %s must be numbers",
                                    TRV_SHOW_TYPE(&kernel->type));
        }
        int64_t low = (size - 1) * dilation.values[i] - padding.values[i];
        trv_ints_push(&options.padding_low, low);
        trv_ints_push(&options.padding_high, low + output_padding.values[i]);
    }

    size_t scope = trv_scope_begin(builder);
    return trv_scope_end(builder, scope,
                         trv_convolution(builder, x, regroup(builder, kernel, groups), &options));
}

static trv_value *along_channels(trv_builder *builder, trv_value *vector, const trv_value *x) {
    return trv_broadcast(builder, vector, trv_type_dims(trv_value_type(x)), TRV_INTS(1));
}

static trv_value *scale_and_shift(trv_builder *builder, trv_value *x, trv_value *scale,
                                  trv_value *bias) {
    x = scale ? trv_mul(builder, x, along_channels(builder, scale, x)) : x;
    return bias ? trv_add(builder, x, along_channels(builder, bias, x)) : x;
}

trv_value *trv_batch_norm(trv_builder *builder, trv_value *x, trv_value *mean, trv_value *variance,
                          trv_value *scale, trv_value *bias, double epsilon) {
    size_t scope = trv_scope_begin(builder);
    trv_value *factor =
        trv_rsqrt(builder, trv_add(builder, variance, trv_scalar_like(builder, variance, epsilon)));
    trv_value *centred = trv_sub(builder, x, along_channels(builder, mean, x));
    factor = scale ? trv_mul(builder, factor, scale) : factor;
    return trv_scope_end(builder, scope, scale_and_shift(builder, centred, factor, bias));
}

trv_value *trv_group_norm(trv_builder *builder, trv_value *x, int64_t groups, trv_value *scale,
                          trv_value *bias, double epsilon) {
    const trv_type *type = trv_value_type(x);
    if (type->rank < 2 || groups < 1 || type->dims[1] < 0 || type->dims[1] % groups != 0) {
        return trv_builder_fail(builder,
                                "group_norm(%s): the channels cannot be cut into %lld groups",
                                TRV_SHOW_TYPE(type), (long long)groups);
    }

    size_t scope = trv_scope_begin(builder);
    trv_value *rows = trv_reshape(builder, x, TRV_INTS(type->dims[0], groups, -1));
    trv_value *unit = trv_reshape(builder, trv_layer_norm(builder, rows, NULL, NULL, epsilon),
                                  trv_type_dims(type));
    return trv_scope_end(builder, scope, scale_and_shift(builder, unit, scale, bias));
}
