// RNN, GRU and LSTM, and the recurrent layers of linear attention.
//
// The input's share of the gates is one product for all steps. Only the state's is in the loop.
#include <math.h>

#include "import/onnx/loop.h"

// The number of gates.
enum {
    RNN = 1,
    GRU = 3,
    LSTM = 4
};

enum {
    X,
    W,
    R,
    B,
    LENGTHS,
    INITIAL_H,
    INITIAL_C,
    PEEPHOLES
};

typedef enum activation_kind {
    SIGMOID,
    TANH,
    RELU,
    SOFTSIGN,
    SOFTPLUS,
    ELU,
    LEAKY_RELU,
    THRESHOLDED_RELU,
    AFFINE,
    SCALED_TANH,
    HARD_SIGMOID,
} activation_kind;

typedef struct activation {
    activation_kind kind;
    const char *name;
    int parameter_count;
    float alpha;
    float beta;
} activation;

static const activation activations[] = {
    {SIGMOID, "Sigmoid"},
    {TANH, "Tanh"},
    {RELU, "Relu"},
    {SOFTSIGN, "Softsign"},
    {SOFTPLUS, "Softplus"},
    {ELU, "Elu", 1, 1},
    {LEAKY_RELU, "LeakyRelu", 1, 0.01F},
    {THRESHOLDED_RELU, "ThresholdedRelu", 1, 1},
    {AFFINE, "Affine", 2, 1, 0},
    {SCALED_TANH, "ScaledTanh", 2, 1, 1},
    {HARD_SIGMOID, "HardSigmoid", 2, 0.2F, 0.5F},
};

static trv_value *activate(trv_builder *builder, const activation *function, trv_value *x) {
    trv_value *alpha = trv_scalar_like(builder, x, function->alpha);
    switch (function->kind) {
    case SIGMOID:
        return trv_sigmoid(builder, x);
    case TANH:
        return trv_tanh(builder, x);
    case RELU:
        return trv_relu(builder, x);
    case SOFTSIGN:
        return trv_div(builder, x, trv_onnx_plus(builder, trv_abs(builder, x), 1));
    case SOFTPLUS:
        return trv_softplus(builder, x);
    case ELU:
        return trv_elu(builder, x, function->alpha);
    case LEAKY_RELU:
        return trv_leaky_relu(builder, x, alpha);
    case THRESHOLDED_RELU:
        return trv_select(builder, trv_greater(builder, x, alpha), x,
                          trv_scalar_like(builder, x, 0));
    case AFFINE:
        return trv_onnx_plus(builder, trv_mul(builder, x, alpha), function->beta);
    case SCALED_TANH:
        return trv_mul(builder, trv_tanh(builder, trv_onnx_times(builder, x, function->beta)),
                       alpha);
    default:
        return trv_hard_sigmoid(builder, x, function->alpha, function->beta);
    }
}

// Those that have parameters take them from the lists in turn.
static void read_activations(trv_onnx_site *site, int each, int directions, activation *chosen) {
    const trv_onnx_attribute *names = trv_onnx_find(site, "activations", TRV_ONNX_STRINGS);
    const trv_onnx_attribute *lists[] = {trv_onnx_find(site, "activation_alpha", TRV_ONNX_FLOATS),
                                         trv_onnx_find(site, "activation_beta", TRV_ONNX_FLOATS)};
    size_t used[2] = {0};
    for (int i = 0; i < each * directions; i++) {
        chosen[i] = activations[each == 1 || i % each > 0 ? TANH : SIGMOID];
        if (!names ||
            !trv_onnx_expect(site, (size_t)i < names->texts.count, "too few activations")) {
            continue;
        }

        size_t kind = 0;
        while (kind < TRV_COUNT_OF(activations) &&
               !trv_string_is_any_case(names->texts.items[i], activations[kind].name)) {
            kind++;
        }
        if (kind == TRV_COUNT_OF(activations)) {
            trv_onnx_refuse(site, "the activation %.*s", TRV_SHOW(names->texts.items[i]));
            continue;
        }
        chosen[i] = activations[kind];
        for (int k = 0; k < 2 && k < chosen[i].parameter_count; k++) {
            if (lists[k] && used[k] < lists[k]->reals.count) {
                *(k == 0 ? &chosen[i].alpha : &chosen[i].beta) = lists[k]->reals.items[used[k]++];
            }
        }
    }
}

// One direction of a layer.
typedef struct pass {
    int gates;
    int direction;
    bool goes_back;
    int64_t size;
    const activation *functions;
    trv_value *projected; // [steps, batch, gates * size]
} pass;

// Gates `first` up to `end`, along an axis that has all of them.
static trv_value *part(trv_builder *builder, const pass *self, trv_value *x, int axis, int first,
                       int end) {
    return trv_slice_axis(builder, x, axis, first * self->size, end * self->size);
}

// x times the rows of W or R for those gates, plus their bias.
static trv_value *project(trv_onnx_site *site, const pass *self, trv_value *x, int weights,
                          int first, int end) {
    trv_builder *builder = site->builder;
    trv_value *rows = trv_onnx_pick(builder, site->inputs[weights], 0, self->direction);
    rows = trv_transpose(builder, part(builder, self, rows, 0, first, end), TRV_INTS(1, 0));
    trv_value *product = trv_onnx_matmul(site, x, rows);
    if (!site->inputs[B]) {
        return product;
    }

    int shift = weights == R ? self->gates : 0;
    trv_value *biases = trv_onnx_pick(builder, site->inputs[B], 0, self->direction);
    return trv_add(builder, product, part(builder, self, biases, 0, shift + first, shift + end));
}

static trv_value *gate(trv_onnx_site *site, const activation *function, trv_value *x) {
    trv_builder *builder = site->builder;
    double bound = trv_onnx_real(site, "clip", INFINITY);
    if (bound < INFINITY) {
        x = trv_clamp(builder, x, trv_scalar_like(builder, x, -bound),
                      trv_scalar_like(builder, x, bound));
    }
    return activate(builder, function, x);
}

// The gates are z, r and h.
static trv_value *step_gru(trv_onnx_site *site, const pass *self, trv_value *input, trv_value *h) {
    trv_builder *builder = site->builder;
    trv_value *both = gate(
        site, &self->functions[0],
        trv_add(builder, part(builder, self, input, 1, 0, 2), project(site, self, h, R, 0, 2)));
    trv_value *update = part(builder, self, both, 1, 0, 1);
    trv_value *reset = part(builder, self, both, 1, 1, 2);
    trv_value *recalled = trv_onnx_integer(site, "linear_before_reset", 0)
                              ? trv_mul(builder, reset, project(site, self, h, R, 2, 3))
                              : project(site, self, trv_mul(builder, reset, h), R, 2, 3);
    trv_value *fresh = gate(site, &self->functions[1],
                            trv_add(builder, part(builder, self, input, 1, 2, 3), recalled));
    trv_value *rest = trv_onnx_plus(builder, trv_neg(builder, update), 1);
    return trv_add(builder, trv_mul(builder, rest, fresh), trv_mul(builder, update, h));
}

static trv_value *lstm_gate(trv_onnx_site *site, const pass *self, trv_value *sums, int index,
                            trv_value *cell) {
    trv_builder *builder = site->builder;
    trv_value *sum = part(builder, self, sums, 1, index, index + 1);
    if (site->inputs[PEEPHOLES]) {
        trv_value *all = trv_onnx_pick(builder, site->inputs[PEEPHOLES], 0, self->direction);
        sum = trv_add(builder, sum,
                      trv_mul(builder, cell, part(builder, self, all, 0, index, index + 1)));
    }
    return gate(site, &self->functions[0], sum);
}

// The gates are i, o, f and c.
static trv_value *step_lstm(trv_onnx_site *site, const pass *self, trv_value *sums,
                            trv_value **cell) {
    trv_builder *builder = site->builder;
    trv_value *input = lstm_gate(site, self, sums, 0, *cell);
    trv_value *forget = trv_onnx_integer(site, "input_forget", 0)
                            ? trv_onnx_plus(builder, trv_neg(builder, input), 1)
                            : lstm_gate(site, self, sums, 2, *cell);
    trv_value *fresh = gate(site, &self->functions[1], part(builder, self, sums, 1, 3, 4));
    *cell = trv_add(builder, trv_mul(builder, forget, *cell), trv_mul(builder, input, fresh));
    return trv_mul(builder, lstm_gate(site, self, sums, 1, *cell),
                   activate(builder, &self->functions[2], *cell));
}

// Past the end of its sequence, a state stays as it is and the output is 0.
static trv_value *step(trv_onnx_site *site, const void *context, trv_value *index,
                       trv_value **values) {
    trv_builder *builder = site->builder;
    const pass *self = context;
    int state_count = 1 + (self->gates == LSTM);
    if (self->goes_back) {
        trv_term last = TERM_SUB(site, trv_dim_of(self->projected, 0), 1);
        index = trv_sub(builder, trv_term_value(site, last), index);
    }

    trv_value *input = trv_onnx_row(site, self->projected, index);
    trv_value *next[] = {NULL, values[state_count - 1]};
    if (self->gates == GRU) {
        next[0] = step_gru(site, self, input, values[0]);
    } else {
        trv_value *sums =
            trv_add(builder, input, project(site, self, values[0], R, 0, self->gates));
        next[0] = self->gates == LSTM ? step_lstm(site, self, sums, &next[1])
                                      : gate(site, &self->functions[0], sums);
    }

    next[0] = trv_reshape(builder, next[0], trv_dims_of(values[0]));
    values[state_count] = next[0];
    if (site->inputs[LENGTHS]) {
        trv_value *lengths = trv_convert(builder, site->inputs[LENGTHS], TRV_I64);
        trv_value *is_live = trv_less(
            builder, index, trv_reshape(builder, lengths, TRV_INTS(trv_dim_of(input, 0), 1)));
        values[state_count] =
            trv_select(builder, is_live, next[0], trv_scalar_like(builder, input, 0));
        for (int i = 0; i < state_count; i++) {
            next[i] = trv_select(builder, is_live, next[i], values[i]);
        }
    }
    memcpy(values, next, state_count * sizeof *values);
    return NULL;
}

// Gives Y, H and C of one direction, each with an axis for it.
static void run_pass(trv_onnx_site *site, pass *self, trv_value *x, trv_value **out_results) {
    trv_builder *builder = site->builder;
    bool is_batch_first = trv_onnx_integer(site, "layout", 0);
    int state_count = 1 + (self->gates == LSTM);
    trv_type state = TRV_TYPE(trv_dtype_of(x), trv_dim_of(x, 1), self->size);
    trv_value *values[3];
    for (int i = 0; i < state_count; i++) {
        trv_value *given = site->inputs[INITIAL_H + i];
        values[i] =
            given ? trv_reshape(builder,
                                trv_onnx_pick(builder, given, is_batch_first, self->direction),
                                trv_type_dims(&state))
                  : trv_full(builder, state, 0);
    }

    self->projected = project(site, self, x, W, 0, self->gates);
    trv_onnx_run_loop(site, &(trv_onnx_loop){TERM(site, trv_dim_of(x, 0)), values, state_count, 1,
                                             true, step, self});
    if (trv_builder_failed(builder)) {
        return;
    }

    trv_value *y = values[state_count];
    y = trv_expand_dims(builder, self->goes_back ? trv_reverse(builder, y, TRV_INTS(0)) : y, 1);
    out_results[0] = y;
    for (int i = 0; i < 2; i++) {
        out_results[1 + i] =
            trv_expand_dims(builder, values[TRV_MIN(i, state_count - 1)], is_batch_first);
    }
}

// Only slices of the weights are used, so any that are too large would otherwise pass.
static void expect_rows(trv_onnx_site *site, int input, const char *name, int directions,
                        int64_t rows) {
    const trv_value *x = site->inputs[input];
    trv_onnx_expect(site,
                    !x || (trv_dims_agree(trv_dim_of(x, 0), directions) &&
                           trv_dims_agree(trv_dim_of(x, 1), rows)),
                    "%s must start with the dimensions %d and %lld, found %s", name, directions,
                    (long long)rows, TRV_SHOW_TYPE(trv_value_type(x)));
}

static trv_value *translate_recurrent(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    int gates = site->node->row->variant;
    int direction = trv_onnx_choice(site, "direction", "forward|reverse|bidirectional");
    int count = direction == 2 ? 2 : 1;
    bool is_batch_first = trv_onnx_integer(site, "layout", 0);
    int64_t size = trv_onnx_has(site, "hidden_size") ? trv_onnx_count(site, "hidden_size")
                                                     : trv_dim_of(site->inputs[R], 2);
    if (!trv_onnx_expect_rank(site, site->inputs[X], 3, 3) ||
        !trv_onnx_expect(site, size > 0, "the hidden size must be a positive number")) {
        return NULL;
    }
    expect_rows(site, W, "W", count, gates * size);
    expect_rows(site, R, "R", count, gates * size);
    expect_rows(site, B, "B", count, 2 * size * gates);
    expect_rows(site, PEEPHOLES, "P", count, 3 * size);

    activation functions[6];
    int each = gates == RNN ? 1 : gates - 1;
    read_activations(site, each, count, functions);
    trv_value *x = trv_onnx_move_axis(builder, site->inputs[X], is_batch_first, 0);
    trv_value *results[2][3] = {{NULL}};
    for (int i = 0; i < count; i++) {
        pass self = {gates, i, direction == 1 || i == 1, size, &functions[(ptrdiff_t)i * each]};
        run_pass(site, &self, x, results[i]);
    }

    for (int k = 0; k < 3; k++) {
        trv_value *both[] = {results[0][k], results[1][k]};
        site->outputs[k] =
            count == 1 ? both[0] : trv_concat(builder, both, 2, k == 0 || is_batch_first);
    }
    return is_batch_first ? trv_onnx_move_axis(builder, site->outputs[0], 2, 0) : site->outputs[0];
}

// ---- Linear attention ----

// Each is [steps, batch, heads, ...], and the last two may be NULL.
typedef struct linear_inputs {
    trv_value *queries; // [..., queries of a head, key size]
    trv_value *keys;    // [..., key size, 1]
    trv_value *values;  // [..., 1, value size]
    trv_value *decay;   // [..., key size or 1, 1]
    trv_value *beta;    // [..., 1, 1]
} linear_inputs;

// S = S * exp(decay) + k (beta (v - k^T S)), and the output is q S.
static trv_value *step_linear(trv_onnx_site *site, const void *context, trv_value *index,
                              trv_value **values) {
    trv_builder *builder = site->builder;
    const linear_inputs *inputs = context;
    trv_value *state = values[0];
    trv_value *key = trv_onnx_row(site, inputs->keys, index);
    trv_value *value = trv_onnx_row(site, inputs->values, index);
    if (inputs->decay) {
        state = trv_mul(builder, state, trv_exp(builder, trv_onnx_row(site, inputs->decay, index)));
    }
    if (inputs->beta) {
        trv_value *recalled = trv_matmul(builder, trv_onnx_move_axis(builder, key, -1, -2), state);
        value = trv_mul(builder, trv_onnx_row(site, inputs->beta, index),
                        trv_sub(builder, value, recalled));
    }

    state = trv_add(builder, state, trv_mul(builder, key, value));
    values[0] = trv_reshape(builder, state, trv_dims_of(values[0]));
    values[1] = trv_matmul(builder, trv_onnx_row(site, inputs->queries, index), values[0]);
    if (site->output_count > 2) {
        values[2] = values[0];
    }
    return NULL;
}

// [batch, steps, heads * rows * columns] as [steps, batch, heads * repeats, rows, columns]. One of
// the three sizes is -1.
static trv_value *by_step(trv_onnx_site *site, trv_value *x, trv_ints sizes, int64_t repeats) {
    trv_builder *builder = site->builder;
    if (!x) {
        return NULL;
    }

    const trv_value *query = site->inputs[0];
    int open = trv_ints_find(&sizes, -1);
    int64_t known = -sizes.values[0] * sizes.values[1] * sizes.values[2];
    sizes.values[open] = trv_term_dim(site, TERM_DIV(site, trv_dim_of(x, 2), known));
    x = trv_reshape(builder, x,
                    TRV_INTS(trv_dim_of(query, 0), trv_dim_of(query, 1), sizes.values[0],
                             sizes.values[1], sizes.values[2]));
    return trv_onnx_move_axis(builder, trv_onnx_repeat(site, x, 2, repeats), 1, 0);
}

static trv_value *translate_linear_attention(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value **given = site->inputs;
    int64_t heads = trv_onnx_count(site, "kv_num_heads");
    int64_t group = trv_onnx_count(site, "q_num_heads") / heads;
    int64_t value_heads =
        trv_onnx_integer(site, "v_num_heads", 0) ? trv_onnx_count(site, "v_num_heads") : heads;
    trv_onnx_expect(site, group > 0 && value_heads % heads == 0,
                    "the counts of heads must be multiples of kv_num_heads");
    int rule = trv_onnx_choice(site, "update_rule", "gated_delta|gated|delta|linear");
    trv_onnx_expect(site, !given[4] == (rule >= 2) && !given[5] == (rule % 2 == 1),
                    "the decay and beta inputs do not fit the update rule");

    linear_inputs inputs = {
        by_step(site, given[0], TRV_INTS(heads, group, -1), value_heads / heads),
        by_step(site, given[1], TRV_INTS(heads, -1, 1), value_heads / heads),
        by_step(site, given[2], TRV_INTS(value_heads, 1, -1), 1),
        by_step(site, given[4], TRV_INTS(value_heads, -1, 1), 1),
        by_step(site, given[5], TRV_INTS(-1, 1, 1), 1),
    };
    trv_ints dims = TRV_INTS(trv_dim_of(given[0], 0), value_heads, trv_dim_of(inputs.keys, 3),
                             trv_dim_of(inputs.values, 4));
    trv_value *values[3] = {given[3]
                                ? trv_reshape(builder, given[3], dims)
                                : trv_full(builder, trv_type_of(trv_dtype_of(given[0]), dims), 0)};
    trv_onnx_run_loop(site,
                      &(trv_onnx_loop){TERM(site, trv_dim_of(given[0], 1)), values, 1,
                                       1 + (site->output_count > 2), true, step_linear, &inputs});

    // The states keep the type of the one that was given.
    trv_dtype dtype = trv_dtype_of(site->operands[given[3] ? 3 : 0].tensor);
    site->results[1].tensor = trv_convert(builder, values[0], dtype);
    if (site->output_count > 2) {
        site->results[2].tensor =
            trv_convert(builder, trv_onnx_move_axis(builder, values[2], 0, 1), dtype);
    }

    double scale = trv_onnx_real(site, "scale", 0);
    trv_value *y = trv_onnx_move_axis(builder, values[1], 0, 1);
    y = trv_reshape(builder, y,
                    TRV_INTS(dims.values[0], trv_dim_of(y, 1), trv_onnx_span(site, y, 2, 5)));
    trv_value *size = trv_onnx_scalar(site, TERM(site, dims.values[2]), trv_dtype_of(y));
    return scale != 0 ? trv_onnx_times(builder, y, scale)
                      : trv_div(builder, y, trv_sqrt(builder, size));
}

// A depthwise convolution over the past and the input. The second output is the next past.
static trv_value *translate_causal_conv(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    trv_convolution_options options;
    trv_convolution_options_init(&options);
    options.kernel_dilation =
        TRV_INTS(trv_onnx_has(site, "dilation") ? trv_onnx_count(site, "dilation") : 1);
    options.feature_groups = trv_dim_of(site->inputs[1], 0);
    trv_term history = TERM_MUL(site, TERM_SUB(site, trv_dim_of(site->inputs[1], 2), 1),
                                options.kernel_dilation.values[0]);

    trv_type past =
        TRV_TYPE(trv_dtype_of(x), trv_dim_of(x, 0), trv_dim_of(x, 1), trv_term_dim(site, history));
    trv_value *all = trv_concat(
        builder, (trv_value *[]){site->inputs[3] ? site->inputs[3] : trv_full(builder, past, 0), x},
        2, 2);
    site->outputs[1] = trv_onnx_cut(site, all, 2, TERM(site, trv_dim_of(x, 2)), history);

    trv_value *y = trv_convolution(builder, all, site->inputs[1], &options);
    y = site->inputs[2] ? trv_add(builder, y, trv_onnx_along(builder, site->inputs[2], 1, 3)) : y;
    return trv_onnx_choice(site, "activation", "none|silu|swish") ? trv_silu(builder, y) : y;
}

#define LAYER "activation_alpha activation_beta activations clip direction hidden_size layout"
#define WIDENS TRV_ONNX_WIDENS

// clang-format off
const trv_onnx_op trv_onnx_recurrent[] = {
    {"CausalConvWithState", 27, 2, 4, "activation dilation", translate_causal_conv, WIDENS},
    {"GRU",  7, 3, 6, LAYER " linear_before_reset", translate_recurrent, WIDENS, GRU},
    {"LinearAttention", 27, 3, 6, "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads",
     translate_linear_attention, WIDENS},
    {"LSTM", 7, 3, 8, LAYER " input_forget", translate_recurrent, WIDENS, LSTM},
    {"RNN",  7, 3, 6, LAYER, translate_recurrent, WIDENS, RNN},
    {NULL},
};
// clang-format on
