// Convolution.
#include "ir/ops/convolution.h"

#include <trivet/elementwise.h>

#include "base/arithmetic.h"
#include "base/limits.h"
#include "base/options.h"
#include "ir/builder.h"
#include "ir/shape.h"

#define FIELD(member, kind) TRV_FIELD(convolution, member, kind)

TRV_SCHEMA(convolution, FIELD(input_axes, INTS), FIELD(kernel_axes, INTS), FIELD(output_axes, INTS),
           FIELD(strides, INTS), FIELD(padding_low, DIMS), FIELD(padding_high, DIMS),
           FIELD(input_dilation, INTS), FIELD(kernel_dilation, INTS), FIELD(reversal, INTS),
           FIELD(feature_groups, INT), FIELD(batch_groups, INT),
           TRV_PRIVATE_FIELD(convolution, packed_dims, INTS));

static trv_status check_layout(const trv_ints *axes, int rank, const char *what) {
    TRV_TRY(trv_expect_count(axes, rank, what));
    return trv_expect_axes(axes, rank, what);
}

// Bounding the numbers keeps the arithmetic on coordinates far from overflow.
static trv_status check_numbers(const trv_ints *list, int count, int64_t least, int64_t most,
                                const char *what) {
    TRV_TRY(trv_expect_count(list, count, what));
    for (int i = 0; i < count; i++) {
        int64_t value = list->values[i];
        TRV_EXPECT((value >= least && value <= most) || (least < 0 && trv_dim_is_symbol(value)),
                   "expected %s from %lld to %lld, found %s", what, (long long)least,
                   (long long)most, TRV_SHOW_INTS(list));
    }
    return TRV_OK;
}

static trv_status check_attributes(const trv_convolution_attributes *window, int rank) {
    const int64_t most = TRV_LIMIT_ELEMENTS;
    TRV_TRY(check_layout(&window->input_axes, rank, "the input's axes"));
    TRV_TRY(check_layout(&window->kernel_axes, rank, "the kernel's axes"));
    TRV_TRY(check_layout(&window->output_axes, rank, "the output's axes"));
    TRV_TRY(check_numbers(&window->strides, rank - 2, 1, most, "strides"));
    TRV_TRY(check_numbers(&window->padding_low, rank - 2, -most, most, "low paddings"));
    TRV_TRY(check_numbers(&window->padding_high, rank - 2, -most, most, "high paddings"));
    TRV_TRY(check_numbers(&window->input_dilation, rank - 2, 1, most, "input dilations"));
    TRV_TRY(check_numbers(&window->kernel_dilation, rank - 2, 1, most, "kernel dilations"));
    TRV_TRY(check_numbers(&window->reversal, rank - 2, 0, 1, "reversals"));

    TRV_EXPECT(TRV_MIN(window->feature_groups, window->batch_groups) == 1,
               "expected group counts of 1 or more, and one of them 1, found %lld and %lld",
               (long long)window->feature_groups, (long long)window->batch_groups);
    return TRV_OK;
}

static trv_status divide_in_groups(int64_t dim, int64_t groups, const char *what,
                                   int64_t *out_dim) {
    if (trv_dim_is_symbol(dim)) {
        *out_dim = groups == 1 ? dim : TRV_DIM_UNKNOWN;
        return TRV_OK;
    }
    TRV_EXPECT(dim % groups == 0, "cannot divide %s of %lld into %lld groups", what, (long long)dim,
               (long long)groups);
    *out_dim = dim / groups;
    return TRV_OK;
}

static trv_status dilate(int64_t size, int64_t dilation, int64_t *out_size) {
    TRV_EXPECT(TRV_CHECKED_MULTIPLY(TRV_MAX(size - 1, 0), dilation, out_size) &&
                   *out_size <= TRV_LIMIT_ELEMENTS,
               "an axis of %lld is too long when dilated by %lld", (long long)size,
               (long long)dilation);
    *out_size += size > 0;
    return TRV_OK;
}

static trv_status count_windows(const trv_convolution_attributes *window, int axis, int64_t input,
                                int64_t kernel, int64_t *out_count) {
    int64_t low = window->padding_low.values[axis];
    int64_t high = window->padding_high.values[axis];
    *out_count = TRV_DIM_UNKNOWN;
    if (trv_dim_is_symbol(kernel) || trv_dim_is_symbol(low) || trv_dim_is_symbol(high)) {
        return TRV_OK;
    }

    int64_t stride = window->strides.values[axis];
    int64_t dilation = window->input_dilation.values[axis];
    TRV_TRY(dilate(kernel, window->kernel_dilation.values[axis], &kernel));
    if (trv_dim_is_symbol(input)) {
        bool keeps_size = stride == 1 && dilation == 1 && kernel > 0 && low + high == kernel - 1;
        *out_count = keeps_size ? input : TRV_DIM_UNKNOWN;
        return TRV_OK;
    }

    TRV_TRY(dilate(input, dilation, &input));
    int64_t padded = low + input + high;
    *out_count = padded <= 0 || kernel > padded ? 0 : (padded - kernel) / stride + 1;
    return TRV_OK;
}

trv_type trv_convolution_kernel_type(const trv_node *node) {
    const trv_convolution_attributes *window = node->attributes;
    const trv_type *operand = trv_input_type(node, 1);
    if (operand->storage != TRV_PACKED) {
        return *operand;
    }

    trv_type type = trv_type_of(operand->dtype, window->packed_dims);
    type.storage = TRV_PACKED;
    return type;
}

trv_ints trv_features_last_axes(int rank) {
    trv_ints axes = TRV_INTS(0, rank - 1);
    for (int axis = 1; axis < rank - 1; axis++) {
        trv_ints_push(&axes, axis);
    }
    return axes;
}

static trv_status check_operands(const trv_node *node, const trv_type *kernel) {
    const trv_convolution_attributes *window = node->attributes;
    const trv_type *input = trv_input_type(node, 0);
    const trv_type *operand = trv_input_type(node, 1);
    TRV_EXPECT(input->rank >= 2 && kernel->rank == input->rank,
               "expected an input and a kernel of one rank, 2 or more");
    TRV_TRY(check_attributes(window, input->rank));

    if (operand->storage == TRV_PACKED) {
        TRV_EXPECT(input->storage == TRV_DENSE && input->dtype == TRV_F32 &&
                       operand->dtype == TRV_F32 && window->batch_groups == 1 &&
                       operand->dims[0] == kernel->dims[window->kernel_axes.values[0]] &&
                       trv_type_elements(operand) == trv_type_elements(kernel),
                   "this convolution cannot take that packed kernel");
        return TRV_OK;
    }

    TRV_EXPECT(input->storage == TRV_DENSE && trv_dtype_is(input->dtype, TRV_KIND_PLAIN) &&
                   kernel->dtype == input->dtype &&
                   input->dtype == trv_dtype_computed(input->dtype),
               "expected an input and a kernel of one plain dtype, other than f16 and bf16");
    return TRV_OK;
}

trv_status trv_infer_convolution(trv_node *node) {
    const trv_convolution_attributes *window = node->attributes;
    const trv_type *input = trv_input_type(node, 0);
    const trv_type unpacked = trv_convolution_kernel_type(node);
    const trv_type *kernel = &unpacked;
    TRV_TRY(check_operands(node, kernel));

    const int64_t *in = window->input_axes.values;
    const int64_t *taps = window->kernel_axes.values;
    const int64_t *out = window->output_axes.values;
    trv_type *result = &node->outputs[0].type;
    *result = *input;
    result->dims[out[1]] = kernel->dims[taps[0]];

    int64_t part = 0;
    int64_t groups = window->feature_groups * window->batch_groups;
    TRV_TRY(divide_in_groups(input->dims[in[0]], window->batch_groups, "a batch",
                             &result->dims[out[0]]));
    TRV_TRY(divide_in_groups(kernel->dims[taps[0]], groups, "an output feature count", &part));
    TRV_TRY(divide_in_groups(input->dims[in[1]], window->feature_groups, "a feature count", &part));
    TRV_EXPECT(trv_dims_agree(part, kernel->dims[taps[1]]),
               "expected a kernel with %lld input features, found %lld", (long long)part,
               (long long)kernel->dims[taps[1]]);

    for (int axis = 2; axis < input->rank; axis++) {
        TRV_TRY(count_windows(window, axis - 2, input->dims[in[axis]], kernel->dims[taps[axis]],
                              &result->dims[out[axis]]));
    }
    return TRV_OK;
}

void trv_convolution_options_init_sized(trv_convolution_options *options, size_t size) {
    trv_convolution_options defaults = {
        .size = sizeof defaults,
        .feature_groups = 1,
        .batch_groups = 1,
    };
    trv_options_fill(options, size, &defaults);
}

static trv_ints or_default(trv_ints list, trv_ints fallback) {
    return list.count == 0 ? fallback : list;
}

static trv_convolution_attributes fill_defaults(const trv_convolution_options *options, int rank) {
    trv_ints in_order = trv_ints_range(0, rank);
    trv_ints zeros = trv_ints_repeat(0, TRV_MAX(rank - 2, 0));
    trv_ints ones = trv_ints_repeat(1, zeros.count);
    return (trv_convolution_attributes){
        .input_axes = or_default(options->input_axes, in_order),
        .kernel_axes = or_default(options->kernel_axes, in_order),
        .output_axes = or_default(options->output_axes, in_order),
        .strides = or_default(options->strides, ones),
        .padding_low = or_default(options->padding_low, zeros),
        .padding_high = or_default(options->padding_high, zeros),
        .input_dilation = or_default(options->input_dilation, ones),
        .kernel_dilation = or_default(options->kernel_dilation, ones),
        .reversal = or_default(options->reversal, zeros),
        .feature_groups = options->feature_groups,
        .batch_groups = options->batch_groups,
    };
}

// The operands are converted to the type in which the result is summed.
trv_value *trv_convolution(trv_builder *builder, trv_value *input, trv_value *kernel,
                           const trv_convolution_options *options) {
    trv_convolution_options read;
    trv_convolution_options_init(&read);
    if (trv_builder_check(builder, trv_options_copy(&read, options))) {
        return NULL;
    }

    const trv_type *type = trv_value_type(input);
    trv_dtype dtype = read.result_dtype == TRV_DTYPE_NONE ? type->dtype : read.result_dtype;
    if (input && !trv_dtype_is(dtype, TRV_KIND_PLAIN)) {
        return trv_builder_fail(builder, "convolution(%s): the result must have a plain dtype",
                                TRV_SHOW_TYPE(type));
    }

    trv_convolution_attributes attributes = fill_defaults(&read, type->rank);
    input = trv_convert(builder, input, trv_dtype_computed(dtype));
    kernel = trv_convert(builder, kernel, trv_dtype_computed(dtype));
    return trv_convert(builder, TRV_EMIT(builder, TRV_OP_CONVOLUTION, &attributes, input, kernel),
                       dtype);
}
