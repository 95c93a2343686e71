// Affine quantization, and the products of quantized tensors, whose integer sums are exact.
#include "import/onnx/translation.h"
#include "import/onnx/weights.h"

// A scale or a zero point for `x`: one, one for each place along an axis, or one for each block.
static trv_value *spread(trv_onnx_site *site, trv_value *parameter, const trv_value *x) {
    trv_builder *builder = site->builder;
    int64_t block = trv_onnx_integer(site, "block_size", 0);
    if (trv_rank_of(parameter) <= 1 && trv_dim_of(parameter, 0) == 1) {
        return trv_reshape(builder, parameter, TRV_NO_INTS);
    }

    int axis = trv_onnx_axis(site, 1, trv_rank_of(x));
    if (block <= 0) {
        return trv_onnx_along(builder, parameter, axis, trv_rank_of(x));
    }
    trv_value *places = trv_iota(builder, TRV_TYPE(TRV_I64, trv_dim_of(x, axis)), 0);
    return trv_take(builder, parameter,
                    trv_div(builder, places, trv_integer(builder, TRV_I64, block)), axis);
}

// The division has the type of the scale, unless an attribute names one.
static trv_value *translate_quantize(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    trv_dtype precision = trv_onnx_dtype(site, "precision", trv_dtype_of(site->inputs[1]));
    precision = trv_dtype_is(precision, TRV_KIND_FLOAT) ? precision : TRV_F64;
    trv_value *zero_point =
        site->inputs[2] ? spread(site, site->inputs[2], x)
                        : trv_integer(builder, trv_onnx_dtype(site, "output_dtype", TRV_U8), 0);
    return trv_quantize_affine(builder, trv_convert(builder, x, precision),
                               trv_convert(builder, spread(site, site->inputs[1], x), precision),
                               zero_point);
}

static const trv_tensor *match_reshaped_constant(const trv_value *value) {
    const trv_node *reshape = trv_match(value, TRV_OP_RESHAPE);
    return trv_match_constant(reshape ? reshape->inputs[0] : value);
}

// Folding at most doubles a constant's size at each step, so constant bytes go by way of f16, which
// holds them exactly.
static trv_value *widen(trv_builder *builder, trv_value *q) {
    bool is_bytes = match_reshaped_constant(q) && trv_dtype_size(trv_dtype_of(q)) == 1;
    return is_bytes ? trv_convert(builder, q, TRV_F16) : q;
}

// Where the blocks are whole they get an axis of their own, along which their parameters are
// broadcast. Unlike spreading them, that can be folded.
static trv_value *dequantize(trv_onnx_site *site, trv_value *const *operands) {
    trv_builder *builder = site->builder;
    trv_value *q = operands[0];
    int rank = trv_rank_of(q);
    int64_t block = trv_onnx_integer(site, "block_size", 0);
    int axis = block > 0 ? trv_onnx_axis(site, 1, rank) : 0;
    int64_t size = trv_dim_of(q, axis);
    bool has_whole_blocks = block > 0 && size > 0 && size % block == 0 && rank < TRV_MAX_RANK &&
                            trv_rank_of(operands[1]) == rank;

    trv_value *parameters[2];
    for (int i = 0; i < 2; i++) {
        trv_value *given = operands[1 + i];
        parameters[i] = !given             ? trv_scalar_like(builder, q, 0)
                        : has_whole_blocks ? trv_expand_dims(builder, given, axis + 1)
                                           : spread(site, given, q);
    }
    if (has_whole_blocks) {
        trv_ints dims = trv_dims_of(trv_expand_dims(builder, q, axis + 1));
        dims.values[axis] = size / block;
        dims.values[axis + 1] = block;
        q = trv_reshape(builder, q, dims);
    }

    trv_value *y = trv_dequantize_affine(builder, widen(builder, q),
                                         trv_convert(builder, parameters[0], TRV_F32),
                                         widen(builder, parameters[1]));
    return has_whole_blocks ? trv_reshape(builder, y, trv_dims_of(operands[0])) : y;
}

static trv_value *translate_dequantize(trv_onnx_site *site) {
    return trv_convert(site->builder, dequantize(site, site->inputs),
                       trv_onnx_dtype(site, "output_dtype", trv_dtype_of(site->inputs[1])));
}

// The range is widened to hold 0. Gives the elements, the scale and the zero point.
static void quantize_by_range(trv_builder *builder, trv_value *x, trv_value **out_results) {
    trv_ints all = trv_ints_range(0, trv_rank_of(x));
    trv_value *zero = trv_scalar_like(builder, x, 0);
    trv_value *most = trv_max(builder, trv_reduce(builder, TRV_REDUCE_MAX, x, all, false), zero);
    trv_value *least = trv_min(builder, trv_reduce(builder, TRV_REDUCE_MIN, x, all, false), zero);
    trv_value *scale =
        trv_div(builder, trv_sub(builder, most, least), trv_scalar_like(builder, x, 255));
    scale =
        trv_select(builder, trv_equal(builder, most, least), trv_scalar_like(builder, x, 1), scale);

    out_results[1] = scale;
    out_results[2] = trv_quantize_affine(builder, trv_neg(builder, least), scale,
                                         trv_integer(builder, TRV_U8, 0));
    out_results[0] = trv_quantize_affine(builder, x, scale, out_results[2]);
}

static trv_value *translate_dynamic_quantize(trv_onnx_site *site) {
    quantize_by_range(site->builder, site->inputs[0], site->outputs);
    return site->outputs[0];
}

// ---- Products ----

// Bytes less their zero points are integers of up to 255, which f16 holds, and f32 holds a sum of
// this many of their products. So the tuned float kernels sum exactly, a part at a time.
enum {
    EXACT_TERMS = (1 << 24) / (255 * 255),
    MOST_PARTS = 256,
};

// Whether a zero point is left out, or is a constant that is 0 throughout.
static bool is_symmetric(const trv_value *zero_point) {
    const trv_tensor *known = match_reshaped_constant(zero_point);
    size_t zeros = 0;
    while (known && zeros < known->size && ((const uint8_t *)known->data)[zeros] == 0) {
        zeros++;
    }
    return !zero_point || (known && zeros == known->size);
}

// Symmetric weights need no arithmetic, and so are packed straight from their file.
static trv_value *centre(trv_builder *builder, trv_value *q, trv_value *zero_point,
                         trv_dtype dtype) {
    q = trv_convert(builder, q, dtype);
    return is_symmetric(zero_point) ? q
                                    : trv_sub(builder, q, trv_convert(builder, zero_point, dtype));
}

// A vector has an element for each place along an axis. Others broadcast as they are.
static trv_value *along(trv_builder *builder, trv_value *parameter, int axis, int rank) {
    return parameter && trv_rank_of(parameter) == 1 && axis < rank
               ? trv_onnx_along(builder, parameter, axis, rank)
               : parameter;
}

static trv_value *multiply(trv_onnx_site *site, trv_value *a, trv_value *b) {
    return trv_onnx_matmul(site, a, trv_convert(site->builder, b, trv_dtype_of(a)));
}

typedef struct integer_product {
    trv_value *(*apply)(trv_onnx_site *site, trv_value *a, trv_value *b);
    int axes[2];   // Those that are summed over.
    int64_t reach; // How much of them one part may take, or 0.
} integer_product;

// The operands are a, b and their zero points.
static trv_value *sum_exactly(trv_onnx_site *site, const integer_product *product,
                              trv_value **operands) {
    trv_builder *builder = site->builder;
    int64_t depth = trv_dim_of(operands[1], product->axes[1]);
    trv_onnx_expect(site,
                    trv_dtype_size(trv_dtype_of(operands[0])) == 1 &&
                        trv_dtype_size(trv_dtype_of(operands[1])) == 1,
                    "the operands must be bytes");
    if (depth <= 0 || depth > product->reach * MOST_PARTS) {
        return product->apply(site, centre(builder, operands[0], operands[2], TRV_I32),
                              centre(builder, operands[1], operands[3], TRV_I32));
    }

    trv_value *a = centre(builder, operands[0], operands[2], TRV_F32);
    trv_value *b = centre(builder, operands[1], operands[3], TRV_F16);
    if (depth <= product->reach) {
        return trv_convert(builder, product->apply(site, a, b), TRV_I32);
    }

    trv_value *sum = NULL;
    trv_onnx_expect(site, trv_dims_agree(trv_dim_of(a, product->axes[0]), depth),
                    "%s and %s do not fit", TRV_SHOW_TYPE(trv_value_type(operands[0])),
                    TRV_SHOW_TYPE(trv_value_type(operands[1])));
    for (int64_t start = 0; start < depth; start += product->reach) {
        int64_t end = TRV_MIN(start + product->reach, depth);
        trv_value *part =
            product->apply(site, trv_slice_axis(builder, a, product->axes[0], start, end),
                           trv_slice_axis(builder, b, product->axes[1], start, end));
        part = trv_convert(builder, part, TRV_I32);
        sum = start > 0 ? trv_add(builder, sum, part) : part;
    }
    return sum;
}

static trv_value *matmul_integers(trv_onnx_site *site, trv_value *a, trv_value *b,
                                  trv_value *a_zero, trv_value *b_zero) {
    integer_product product = {multiply, {-1, trv_rank_of(b) > 1 ? -2 : -1}, EXACT_TERMS / 16 * 16};
    a_zero = trv_rank_of(a) > 1 ? along(site->builder, a_zero, 0, 2) : a_zero;
    return sum_exactly(site, &product, (trv_value *[]){a, b, a_zero, b_zero});
}

static trv_value *convolve_integers(trv_onnx_site *site, trv_value *x, trv_value *kernel,
                                    trv_value *x_zero, trv_value *kernel_zero) {
    int64_t taps = trv_onnx_span(site, kernel, 2, trv_rank_of(kernel));
    integer_product product = {trv_onnx_convolve, {1, 1}, taps > 0 ? EXACT_TERMS / taps : 0};
    if (trv_onnx_integer(site, "group", 1) != 1 && product.reach < trv_dim_of(kernel, 1)) {
        product.reach = 0;
    }
    kernel_zero = along(site->builder, kernel_zero, 0, trv_rank_of(kernel));
    return sum_exactly(site, &product, (trv_value *[]){x, kernel, x_zero, kernel_zero});
}

enum {
    MATMUL,
    CONVOLUTION
};

static trv_value *translate_integer_product(trv_onnx_site *site) {
    trv_value **inputs = site->inputs;
    return (site->node->row->variant == MATMUL ? matmul_integers : convolve_integers)(
        site, inputs[0], inputs[1], inputs[2], inputs[3]);
}

static trv_value *rescale(trv_builder *builder, trv_value *sums, trv_value *factor) {
    return trv_mul(builder, trv_convert(builder, sums, TRV_F32), factor);
}

// Each of a, b and the result comes with a scale and a zero point.
static trv_value *translate_linear_product(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value **inputs = site->inputs;
    bool is_matmul = site->node->row->variant == MATMUL;
    trv_value *sums = (is_matmul ? matmul_integers : convolve_integers)(site, inputs[0], inputs[3],
                                                                        inputs[2], inputs[5]);
    int rank = trv_rank_of(sums);
    if (inputs[8]) {
        sums = trv_add(builder, sums, along(builder, inputs[8], 1, rank));
    }

    trv_value *a_scale = is_matmul && rank > 1 ? along(builder, inputs[1], 0, 2) : inputs[1];
    trv_value *b_scale = is_matmul ? inputs[4] : along(builder, inputs[4], 1, rank);
    trv_value *factor = trv_div(builder, trv_mul(builder, a_scale, b_scale), inputs[6]);
    return trv_quantize_affine(builder, rescale(builder, sums, factor),
                               trv_scalar(builder, TRV_F32, 1), inputs[7]);
}

// ---- ONNX Runtime's ----

// The inputs are a, b, their scales, their zero points and a bias.
static trv_value *matmul_to_float(trv_onnx_site *site, trv_value *const *inputs) {
    trv_builder *builder = site->builder;
    trv_value *y =
        rescale(builder, matmul_integers(site, inputs[0], inputs[1], inputs[4], inputs[5]),
                trv_mul(builder, inputs[2], inputs[3]));
    return inputs[6] ? trv_add(builder, y, inputs[6]) : y;
}

static trv_value *translate_matmul_to_float(trv_onnx_site *site) {
    return matmul_to_float(site, site->inputs);
}

static trv_value *translate_dynamic_matmul(trv_onnx_site *site) {
    trv_value **inputs = site->inputs;
    trv_value *a[3];
    quantize_by_range(site->builder, inputs[0], a);
    return matmul_to_float(
        site, (trv_value *[]){a[0], inputs[1], a[1], inputs[2], a[2], inputs[3], inputs[4]});
}

static trv_value *requantize(trv_onnx_site *site, trv_value *y, trv_value *const *parameters) {
    return trv_quantize_affine(site->builder, y, parameters[0],
                               parameters[1] ? parameters[1]
                                             : trv_scalar_like(site->builder, site->inputs[0], 0));
}

static trv_value *translate_linear_elementwise(trv_onnx_site *site) {
    trv_value *operands[] = {dequantize(site, site->inputs), dequantize(site, site->inputs + 3)};
    return requantize(site, trv_emit_elementwise(site->builder, site->node->row->variant, operands),
                      site->inputs + 6);
}

// QLinearNAME is NAME, with the same attributes, between a dequantization and a quantization.
static trv_value *translate_linear_unary(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    bool has_channels_last = trv_onnx_integer(site, "channels_last", 0);
    trv_value *operands[TRV_ONNX_PLACES] = {dequantize(site, site->inputs)};
    operands[0] = has_channels_last ? trv_onnx_move_axis(builder, operands[0], -1, 1) : operands[0];

    trv_onnx_node node = *site->node;
    node.row = trv_onnx_row_of(node.row->name + strlen("com.microsoft.QLinear"));
    trv_onnx_site plain = *site;
    plain.node = &node;
    plain.inputs = operands;
    plain.input_count = 1;
    plain.opset = trv_onnx_integer(site, "opset", 13);
    trv_value *y = trv_builder_failed(builder) ? NULL : node.row->translate(&plain);
    return requantize(site, has_channels_last ? trv_onnx_move_axis(builder, y, 1, -1) : y,
                      site->inputs + 3);
}

// The result's scale and zero point come first, and then each part with its own.
static trv_value *translate_linear_concat(trv_onnx_site *site) {
    size_t count = (site->input_count - 2) / 3;
    trv_value **parts = trv_builder_allocate(site->builder, count, sizeof *parts);
    trv_onnx_expect(site, site->input_count == 2 + 3 * count,
                    "each part must have a scale and a zero point");
    for (size_t i = 0; parts && i < count; i++) {
        parts[i] = requantize(site, dequantize(site, site->inputs + 2 + 3 * i), site->inputs);
    }
    int axis = trv_onnx_axis(site, 0, trv_rank_of(site->inputs[2]));
    return parts ? trv_concat(site->builder, parts, count, axis) : NULL;
}

static trv_value *translate_linear_where(trv_onnx_site *site) {
    trv_value *chosen = dequantize(site, site->inputs + 1);
    trv_value *other = dequantize(site, site->inputs + 4);
    return requantize(site, trv_select(site->builder, site->inputs[0], chosen, other),
                      site->inputs + 7);
}

static trv_value *translate_quantized_gemm(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value **inputs = site->inputs;
    trv_value *a =
        trv_onnx_move_axis(builder, inputs[0], 0, trv_onnx_integer(site, "transA", 0) != 0);
    trv_value *b =
        trv_onnx_move_axis(builder, inputs[3], 0, trv_onnx_integer(site, "transB", 0) != 0);
    trv_value *sums = matmul_integers(site, a, b, inputs[2], inputs[5]);
    trv_value *factor = trv_onnx_times(builder, trv_mul(builder, inputs[1], inputs[4]),
                                       trv_onnx_real(site, "alpha", 1));
    trv_value *y = rescale(builder, inputs[6] ? trv_add(builder, sums, inputs[6]) : sums, factor);
    return inputs[7] ? requantize(site, y, inputs + 7) : y;
}

// At accuracy level 4, the model allows the input to be rounded to 8 bits, as Trivet's kernels for
// quantized weights do.
static trv_value *translate_matmul_n_bits(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value **inputs = site->inputs;
    trv_block_weights weights = {trv_onnx_count(site, "N"),
                                 trv_onnx_count(site, "K"),
                                 trv_onnx_count(site, "block_size"),
                                 trv_onnx_integer(site, "bits", 4),
                                 trv_match_constant(site->operands[1].tensor),
                                 trv_match_constant(site->operands[2].tensor),
                                 trv_match_constant(site->operands[3].tensor)};
    if (!weights.codes || !weights.scales || (inputs[3] && !weights.zero_points) || inputs[4]) {
        return trv_onnx_refuse(site, "weights that are not constant, or g_idx");
    }

    trv_tensor *matrix = NULL;
    if (!trv_builder_failed(builder)) {
        bool may_round = trv_onnx_integer(site, "accuracy_level", 0) == 4;
        trv_builder_check(builder,
                          trv_annotate(trv_block_weights_convert(&weights, may_round, &matrix),
                                       "%s", builder->label));
    }
    trv_value *y = trv_linear(builder, inputs[0], trv_constant(builder, matrix), inputs[5]);
    trv_tensor_release(matrix);
    return y;
}

#define QUANTIZE "axis block_size output_dtype precision saturate"
#define DEQUANTIZE "axis block_size output_dtype"
#define WINDOW "auto_pad dilations group kernel_shape pads strides"
#define POOL "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"
#define WIDENS TRV_ONNX_WIDENS

// clang-format off
const trv_onnx_op trv_onnx_quantized[] = {
    {"ConvInteger",           10, 2, 4, WINDOW, translate_integer_product, 0, CONVOLUTION},
    {"DequantizeLinear",      10, 2, 3, DEQUANTIZE, translate_dequantize, TRV_ONNX_TAKES_PACKED},
    {"DynamicQuantizeLinear", 11, 1, 1, "", translate_dynamic_quantize},
    {"MatMulInteger",         10, 2, 4, "", translate_integer_product, 0, MATMUL},
    {"QLinearConv",           10, 8, 9, WINDOW, translate_linear_product, WIDENS, CONVOLUTION},
    {"QLinearMatMul",         10, 8, 8, "", translate_linear_product, WIDENS, MATMUL},
    {"QuantizeLinear",        10, 2, 3, QUANTIZE, translate_quantize},

    {"com.microsoft.DequantizeLinear",      1, 2, 3, "axis", translate_dequantize, TRV_ONNX_TAKES_PACKED},
    {"com.microsoft.DynamicQuantizeMatMul", 1, 3, 5, "", translate_dynamic_matmul},
    {"com.microsoft.MatMulIntegerToFloat",  1, 4, 7, "", translate_matmul_to_float},
    {"com.microsoft.MatMulNBits",           1, 3, 6, "K N accuracy_level bits block_size",
     translate_matmul_n_bits, WIDENS},
    {"com.microsoft.QGemm",                 1, 6, 9, "alpha transA transB", translate_quantized_gemm},
    {"com.microsoft.QLinearAdd",            1, 2, 8, "", translate_linear_elementwise, 0, TRV_OP_ADD},
    {"com.microsoft.QLinearAveragePool",    1, 2, 5, POOL, translate_linear_unary},
    {"com.microsoft.QLinearConcat",         1, 5, TRV_ONNX_MANY, "axis", translate_linear_concat},
    {"com.microsoft.QLinearGlobalAveragePool", 1, 5, 5, "channels_last", translate_linear_unary},
    {"com.microsoft.QLinearLeakyRelu",      1, 2, 5, "alpha", translate_linear_unary},
    {"com.microsoft.QLinearMul",            1, 2, 8, "", translate_linear_elementwise, 0, TRV_OP_MUL},
    {"com.microsoft.QLinearSigmoid",        1, 2, 5, "", translate_linear_unary},
    {"com.microsoft.QLinearSoftmax",        1, 2, 5, "axis opset", translate_linear_unary},
    {"com.microsoft.QLinearWhere",          1, 9, 9, "", translate_linear_where},
    {"com.microsoft.QuantizeLinear",        1, 2, 3, "axis", translate_quantize},
    {NULL},
};
// clang-format on
