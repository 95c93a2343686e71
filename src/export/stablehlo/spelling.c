// The table of ops, a row each, and the attributes that it describes.
#include "export/stablehlo/spelling.h"

#include "ir/ops/convolution.h"
#include "ir/ops/regions.h"

static void write_list(const trv_ints *list, trv_writer *writer) {
    for (int i = 0; i < list->count; i++) {
        trv_write_format(writer, "%s%lld", i > 0 ? ", " : "", (long long)list->values[i]);
    }
}

static void write_padding(const trv_ints *low, const trv_ints *high, trv_writer *writer) {
    trv_write_text(writer, ", padding = dense<");
    for (int i = 0; i < low->count; i++) {
        trv_write_format(writer, "%s[%lld, %lld]", i > 0 ? ", " : "[", (long long)low->values[i],
                         (long long)high->values[i]);
    }
    trv_write_format(writer, "%s> : tensor<%dx2xi64>", low->count > 0 ? "]" : "", low->count);
}

static void write_window_padding(const trv_node *node, trv_writer *writer) {
    const trv_window *window = &((const trv_window_attributes *)node->attributes)->window;
    write_padding(&window->padding_low, &window->padding_high, writer);
}

// As in [b, 0, 1, f]. `axes` has the places of the two named axes, and then of the spatial ones.
static void write_layout(const trv_ints *axes, const char *names, trv_writer *writer) {
    for (int axis = 0; axis < axes->count; axis++) {
        int role = trv_ints_find(axes, axis);
        trv_write_format(writer, "%s%c", axis > 0 ? ", " : "[",
                         role < 2 ? names[role] : '0' + role - 2);
    }
    trv_write_text(writer, "]");
}

static void write_convolution(const trv_node *node, trv_writer *writer) {
    const trv_convolution_attributes *convolution = node->attributes;
    write_padding(&convolution->padding_low, &convolution->padding_high, writer);

    trv_write_text(writer, ", dimension_numbers = #stablehlo.conv<");
    write_layout(&convolution->input_axes, "bf", writer);
    trv_write_text(writer, "x");
    write_layout(&convolution->kernel_axes, "oi", writer);
    trv_write_text(writer, "->");
    write_layout(&convolution->output_axes, "bf", writer);
    trv_write_text(writer, ">");
}

static void write_value(const trv_node *node, trv_writer *writer) {
    trv_spell_elements(trv_match_constant(node->outputs), writer);
}

static void write_triangle(const trv_node *node, trv_writer *writer) {
    const trv_triangle_attributes *triangle = node->attributes;
    trv_write_format(writer, ", lower = %s, unit_diagonal = %s", triangle->lower ? "true" : "false",
                     triangle->unit_diagonal ? "true" : "false");
}

#define COMPARE(direction) \
    "stablehlo.compare", "comparison_direction = #stablehlo<comparison_direction " direction ">"

// Without it, a GPU may round f32 operands to 10 bits.
#define FULL_PRECISION \
    "precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]"

const trv_spelling trv_spellings[TRV_OP_COUNT] = {
    [TRV_OP_ABS] = {"stablehlo.abs"},
    [TRV_OP_NEG] = {"stablehlo.negate"},
    [TRV_OP_SIGN] = {"stablehlo.sign"},
    [TRV_OP_CEIL] = {"stablehlo.ceil"},
    [TRV_OP_FLOOR] = {"stablehlo.floor"},
    [TRV_OP_ROUND_EVEN] = {"stablehlo.round_nearest_even"},
    [TRV_OP_ROUND_AWAY] = {"stablehlo.round_nearest_afz"},
    [TRV_OP_SQRT] = {"stablehlo.sqrt"},
    [TRV_OP_RSQRT] = {"stablehlo.rsqrt"},
    [TRV_OP_CBRT] = {"stablehlo.cbrt"},
    [TRV_OP_EXP] = {"stablehlo.exponential"},
    [TRV_OP_EXPM1] = {"stablehlo.exponential_minus_one"},
    [TRV_OP_LOG] = {"stablehlo.log"},
    [TRV_OP_LOG1P] = {"stablehlo.log_plus_one"},
    [TRV_OP_SIGMOID] = {"stablehlo.logistic"},
    [TRV_OP_SIN] = {"stablehlo.sine"},
    [TRV_OP_COS] = {"stablehlo.cosine"},
    [TRV_OP_TAN] = {"stablehlo.tan"},
    [TRV_OP_ASIN] = {"chlo.asin"},
    [TRV_OP_ACOS] = {"chlo.acos"},
    [TRV_OP_ATAN] = {"chlo.atan"},
    [TRV_OP_SINH] = {"chlo.sinh"},
    [TRV_OP_COSH] = {"chlo.cosh"},
    [TRV_OP_TANH] = {"stablehlo.tanh"},
    [TRV_OP_ASINH] = {"chlo.asinh"},
    [TRV_OP_ACOSH] = {"chlo.acosh"},
    [TRV_OP_ATANH] = {"chlo.atanh"},
    [TRV_OP_ERF] = {"chlo.erf"},
    [TRV_OP_ERFC] = {"chlo.erfc"},
    [TRV_OP_IS_FINITE] = {"stablehlo.is_finite"},
    [TRV_OP_NOT] = {"stablehlo.not"},
    [TRV_OP_POPCOUNT] = {"stablehlo.popcnt"},
    [TRV_OP_LEADING_ZEROS] = {"stablehlo.count_leading_zeros"},
    [TRV_OP_ADD] = {"stablehlo.add"},
    [TRV_OP_SUB] = {"stablehlo.subtract"},
    [TRV_OP_MUL] = {"stablehlo.multiply"},
    [TRV_OP_DIV] = {"stablehlo.divide"},
    [TRV_OP_REM] = {"stablehlo.remainder"},
    [TRV_OP_POW] = {"stablehlo.power"},
    [TRV_OP_MAX] = {"stablehlo.maximum"},
    [TRV_OP_MIN] = {"stablehlo.minimum"},
    [TRV_OP_ATAN2] = {"stablehlo.atan2"},
    [TRV_OP_AND] = {"stablehlo.and"},
    [TRV_OP_OR] = {"stablehlo.or"},
    [TRV_OP_XOR] = {"stablehlo.xor"},
    [TRV_OP_SHIFT_LEFT] = {"stablehlo.shift_left"},
    [TRV_OP_SHIFT_RIGHT_LOGICAL] = {"stablehlo.shift_right_logical"},
    [TRV_OP_SHIFT_RIGHT_ARITHMETIC] = {"stablehlo.shift_right_arithmetic"},
    [TRV_OP_EQUAL] = {COMPARE("EQ")},
    [TRV_OP_NOT_EQUAL] = {COMPARE("NE")},
    [TRV_OP_LESS] = {COMPARE("LT")},
    [TRV_OP_LESS_EQUAL] = {COMPARE("LE")},
    [TRV_OP_GREATER] = {COMPARE("GT")},
    [TRV_OP_GREATER_EQUAL] = {COMPARE("GE")},
    [TRV_OP_SELECT] = {"stablehlo.select"},

    [TRV_OP_CONSTANT] = {"stablehlo.constant", "value = ", write_value},
    [TRV_OP_IOTA] = {"stablehlo.iota", "iota_dimension = $axis : i64"},
    [TRV_OP_CONVERT] = {"stablehlo.convert"},
    [TRV_OP_BITCAST] = {"stablehlo.bitcast_convert"},
    [TRV_OP_RESHAPE] = {"stablehlo.reshape"},
    [TRV_OP_BROADCAST] = {"stablehlo.broadcast_in_dim", "broadcast_dimensions = @axes"},
    [TRV_OP_TRANSPOSE] = {"stablehlo.transpose", "permutation = @axes"},
    [TRV_OP_REVERSE] = {"stablehlo.reverse", "dimensions = @axes"},
    [TRV_OP_SLICE] = {"stablehlo.slice",
                      "start_indices = @starts, limit_indices = @limits, strides = @steps"},
    [TRV_OP_DYNAMIC_SLICE] = {"stablehlo.dynamic_slice", "slice_sizes = @dims"},
    [TRV_OP_DYNAMIC_UPDATE_SLICE] = {"stablehlo.dynamic_update_slice"},
    [TRV_OP_CONCAT] = {"stablehlo.concatenate", "dimension = $axis : i64"},
    [TRV_OP_PAD] = {"stablehlo.pad", "edge_padding_low = @low, edge_padding_high = @high, "
                                     "interior_padding = @interior"},
    [TRV_OP_GATHER] = {"stablehlo.gather",
                       "dimension_numbers = #stablehlo.gather<offset_dims = [$offset_dims], "
                       "collapsed_slice_dims = [$collapsed_slice_dims], "
                       "operand_batching_dims = [$operand_batching_dims], "
                       "start_indices_batching_dims = [$start_indices_batching_dims], "
                       "start_index_map = [$start_index_map], "
                       "index_vector_dim = $index_vector_dim>, slice_sizes = @slice_sizes"},
    [TRV_OP_SCATTER_WITH] = {"stablehlo.scatter",
                             "scatter_dimension_numbers = #stablehlo.scatter<"
                             "update_window_dims = [$axes.update_window_dims], "
                             "inserted_window_dims = [$axes.inserted_window_dims], "
                             "input_batching_dims = [$axes.input_batching_dims], "
                             "scatter_indices_batching_dims = "
                             "[$axes.scatter_indices_batching_dims], "
                             "scatter_dims_to_operand_dims = [$axes.scatter_dims_to_operand_dims], "
                             "index_vector_dim = $axes.index_vector_dim>"},
    [TRV_OP_REDUCE_WITH] = {"stablehlo.reduce", "dimensions = @axes"},
    [TRV_OP_REDUCE_WINDOW_WITH] = {"stablehlo.reduce_window",
                                   "window_dimensions = @window.sizes, "
                                   "window_strides = @window.strides, "
                                   "base_dilations = @window.input_dilation, "
                                   "window_dilations = @window.window_dilation",
                                   write_window_padding},
    [TRV_OP_SORT_WITH] = {"stablehlo.sort", "dimension = $axis : i64, is_stable = true"},
    [TRV_OP_CHOLESKY] = {"stablehlo.cholesky", "lower = true"},
    [TRV_OP_TRIANGULAR_SOLVE] =
        {"stablehlo.triangular_solve",
         "left_side = true, transpose_a = #stablehlo<transpose NO_TRANSPOSE>", write_triangle},
    [TRV_OP_DOT] = {"stablehlo.dot_general",
                    "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [$a_batch], "
                    "rhs_batching_dimensions = [$b_batch], "
                    "lhs_contracting_dimensions = [$a_contracted], "
                    "rhs_contracting_dimensions = [$b_contracted]>, " FULL_PRECISION},
    [TRV_OP_CONVOLUTION] = {"stablehlo.convolution",
                            "window_strides = @strides, lhs_dilation = @input_dilation, "
                            "rhs_dilation = @kernel_dilation, "
                            "feature_group_count = $feature_groups : i64, "
                            "batch_group_count = $batch_groups : i64, " FULL_PRECISION,
                            write_convolution},
    [TRV_OP_WHILE] = {"stablehlo.while"},
    [TRV_OP_CASE] = {"stablehlo.case"},
};

static void write_field(const trv_node *node, trv_string name, bool as_array, trv_writer *writer) {
    const trv_schema *schema = trv_ops[node->op].schema;
    for (const trv_field *field = schema->fields; field < schema->fields + schema->field_count;
         field++) {
        const void *place = trv_field_in(field, node->attributes);
        if (!trv_string_is(name, field->name)) {
            continue;
        }

        bool is_list = field->kind == TRV_FIELD_INTS || field->kind == TRV_FIELD_DIMS;
        trv_ints list = is_list ? *(const trv_ints *)place : TRV_INTS(*(const int64_t *)place);
        if (as_array) {
            trv_write_text(writer, list.count > 0 ? "array<i64: " : "array<i64");
        }
        write_list(&list, writer);
        trv_write_text(writer, as_array ? ">" : "");
    }
}

void trv_spell_attributes(const trv_node *node, trv_writer *writer) {
    const trv_spelling *spelling = &trv_spellings[node->op];
    if (!spelling->attributes) {
        return;
    }

    trv_write_text(writer, " {");
    for (const char *text = spelling->attributes; *text;) {
        size_t plain = strcspn(text, "$@");
        trv_write(writer, text, plain);
        text += plain;
        if (*text) {
            trv_string name = {text + 1, strcspn(text + 1, " ,]>")};
            write_field(node, name, *text == '@', writer);
            text = name.data + name.size;
        }
    }
    if (spelling->write_more) {
        spelling->write_more(node, writer);
    }
    trv_write_text(writer, "}");
}
