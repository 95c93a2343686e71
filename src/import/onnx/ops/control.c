// If, Loop and Scan.
#include "import/onnx/loop.h"

static bool has_outputs(trv_onnx_site *site, const trv_onnx_graph *graph, size_t count) {
    return graph && trv_onnx_expect(site, graph->outputs.count == count,
                                    "expected a subgraph with %zu outputs, found %zu", count,
                                    graph->outputs.count);
}

// ---- If ----

// The tensors of a value: itself, or the items of a sequence.
static trv_value **tensors_of(trv_onnx_value *value, size_t *out_count) {
    *out_count = value->is_sequence ? value->count : value->tensor != NULL;
    return value->is_sequence ? value->items : &value->tensor;
}

// Makes the branches give their results, and gives the count of tensors.
static size_t end_branches(trv_onnx_site *site, trv_builder **branches, trv_onnx_value **results) {
    size_t total = 0;
    for (size_t i = 0; i < site->output_count; i++) {
        size_t counts[2];
        trv_value **tensors[] = {tensors_of(&results[0][i], &counts[0]),
                                 tensors_of(&results[1][i], &counts[1])};
        if (counts[0] != counts[1] || results[0][i].is_sequence != results[1][i].is_sequence) {
            trv_onnx_refuse(site,
                            "a sequence or an optional whose length depends on the condition");
            return 0;
        }

        for (size_t k = 0; k < counts[0]; k++, total++) {
            if (trv_rank_of(tensors[0][k]) != trv_rank_of(tensors[1][k])) {
                trv_onnx_refuse(site, "a result whose rank depends on the condition: fix the "
                                      "dimensions or inputs that it follows from");
            }
            trv_output(branches[0], NULL, tensors[0][k]);
            trv_output(branches[1], NULL, tensors[1][k]);
        }
    }
    return total;
}

// A condition that is known leaves only its branch.
static trv_value *translate_if(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    const trv_onnx_graph *graphs[] = {trv_onnx_subgraph(site, "else_branch"),
                                      trv_onnx_subgraph(site, "then_branch")};
    trv_term condition = trv_onnx_term(site, site->inputs[0], 0);
    if (!has_outputs(site, graphs[0], site->output_count) ||
        !has_outputs(site, graphs[1], site->output_count)) {
        return NULL;
    }

    trv_onnx_value *results[2] = {NULL};
    if (trv_term_is_number(condition, NULL)) {
        results[0] = trv_onnx_inline(site, graphs[!trv_term_is(condition, 0)], NULL, 0);
        for (size_t i = 0; results[0] && i < site->output_count; i++) {
            site->results[i] = results[0][i];
        }
        return NULL;
    }

    trv_builder *branches[2];
    for (int side = 0; side < 2; side++) {
        trv_onnx_site inner = trv_onnx_enter(site);
        branches[side] = inner.builder;
        results[side] = trv_onnx_inline(&inner, graphs[side], NULL, 0);
    }
    size_t count = results[0] && results[1] ? end_branches(site, branches, results) : 0;
    trv_value **chosen = trv_builder_allocate(builder, count, sizeof *chosen);
    trv_case(builder, trv_onnx_scalar(site, condition, TRV_I32), branches, 2, chosen, count);

    for (size_t i = 0; chosen && results[0] && i < site->output_count; i++) {
        trv_onnx_value *result = &site->results[i];
        *result = results[0][i];
        result->items = chosen;
        result->tensor = result->tensor ? *chosen : NULL;
        chosen += result->is_sequence ? result->count : result->tensor != NULL;
    }
    return NULL;
}

// ---- Loop ----

typedef struct subgraph {
    const trv_onnx_graph *graph;
    size_t state_count;

    // For Scan: what each turn takes a row of.
    trv_value **scanned;
    size_t scanned_count;
} subgraph;

// The first two arguments of a Loop's body. Inside it, the condition always holds.
static void start_arguments(trv_builder *builder, const trv_onnx_graph *graph, trv_value *index,
                            trv_onnx_value *arguments) {
    trv_value *scalars[] = {index, trv_integer(builder, TRV_BOOL, 1)};
    for (size_t i = 0; i < 2; i++) {
        bool is_vector = i < graph->inputs.count && graph->inputs.items[i].dims.count == 1;
        arguments[i] =
            (trv_onnx_value){is_vector ? trv_expand_dims(builder, scalars[i], 0) : scalars[i]};
    }
}

static void take_tensors(trv_onnx_site *site, const trv_onnx_value *results, size_t count,
                         trv_value **values) {
    for (size_t i = 0; i < count; i++) {
        values[i] = results ? results[i].tensor : NULL;
        trv_onnx_expect(site, values[i], "the body must give tensors");
    }
}

static trv_value *loop_turn(trv_onnx_site *site, const void *context, trv_value *index,
                            trv_value **values) {
    const subgraph *body = context;
    size_t count = 2 + body->state_count;
    trv_onnx_value *arguments = trv_builder_allocate(site->builder, count, sizeof *arguments);
    if (!arguments) {
        return NULL;
    }
    start_arguments(site->builder, body->graph, index, arguments);
    for (size_t i = 2; i < count; i++) {
        arguments[i].tensor = values[i - 2];
    }

    const trv_onnx_value *results = trv_onnx_inline(site, body->graph, arguments, count);
    take_tensors(site, results ? results + 1 : NULL, body->graph->outputs.count - 1, values);
    return results ? results[0].tensor : NULL;
}

// A sequence has no place in a while node, so a loop that carries one is written out.
static void unroll(trv_onnx_site *site, const subgraph *body, trv_term turns) {
    trv_builder *builder = site->builder;
    size_t state_count = body->state_count;
    trv_value_list *rows = trv_builder_allocate(builder, site->output_count, sizeof *rows);
    int64_t count = 0;
    bool is_known = trv_term_is_number(turns, &count);

    for (int64_t turn = 0; turn < count && is_known && rows; turn++) {
        start_arguments(builder, body->graph, trv_integer(builder, TRV_I64, turn), site->operands);
        const trv_onnx_value *results =
            trv_onnx_inline(site, body->graph, site->operands, 2 + state_count);
        if (!results) {
            return;
        }
        memcpy(site->operands + 2, results + 1, state_count * sizeof *results);
        for (size_t i = state_count; i < site->output_count; i++) {
            trv_value *row = trv_expand_dims(builder, results[1 + i].tensor, 0);
            trv_builder_check(builder,
                              TRV_ARRAY_PUSH(&builder->root->scratch.allocator, &rows[i], row));
        }

        trv_term goes_on = trv_onnx_term(site, results[0].tensor, 1);
        is_known = trv_term_is_number(goes_on, NULL);
        count = trv_term_is(goes_on, 0) ? 0 : count;
    }
    if (!is_known) {
        trv_onnx_refuse(site, "a carried sequence and a count of turns that is not constant");
    }

    for (size_t i = 0; rows && i < site->output_count; i++) {
        site->results[i] =
            i < state_count
                ? site->operands[2 + i]
                : (trv_onnx_value){trv_concat(builder, rows[i].items, rows[i].count, 0)};
    }
}

static trv_value *translate_loop(trv_onnx_site *site) {
    subgraph body = {trv_onnx_subgraph(site, "body"), TRV_MAX(site->input_count, 2) - 2};
    if (!has_outputs(site, body.graph, 1 + site->output_count) ||
        !trv_onnx_expect(site, site->output_count >= body.state_count,
                         "it carries %zu values, but has %zu outputs", body.state_count,
                         site->output_count)) {
        return NULL;
    }

    trv_term is_skipped = TERM_EQUAL(site, trv_onnx_term(site, site->inputs[1], 1), 0);
    trv_term turns = TERM_IF(site, is_skipped, 0, trv_onnx_term(site, site->inputs[0], INT64_MAX));
    for (size_t i = 0; i < body.state_count; i++) {
        if (!site->inputs[2 + i]) {
            unroll(site, &body, turns);
            return NULL;
        }
    }

    memcpy(site->outputs, site->inputs + 2, body.state_count * sizeof *site->outputs);
    trv_onnx_run_loop(site, &(trv_onnx_loop){turns, site->outputs, body.state_count,
                                             site->output_count - body.state_count, false,
                                             loop_turn, &body});
    return site->outputs[0];
}

// ---- Scan ----

static trv_value *scan_turn(trv_onnx_site *site, const void *context, trv_value *index,
                            trv_value **values) {
    const subgraph *body = context;
    size_t count = body->state_count + body->scanned_count;
    trv_onnx_value *arguments = trv_builder_allocate(site->builder, count, sizeof *arguments);
    for (size_t i = 0; arguments && i < count; i++) {
        arguments[i].tensor = i < body->state_count
                                  ? values[i]
                                  : trv_onnx_row(site, body->scanned[i - body->state_count], index);
    }
    take_tensors(site, arguments ? trv_onnx_inline(site, body->graph, arguments, count) : NULL,
                 body->graph->outputs.count, values);
    return NULL;
}

static int64_t entry_of(trv_onnx_site *site, const char *name, size_t index) {
    const trv_onnx_attribute *list = trv_onnx_find(site, name, TRV_ONNX_INTS);
    return list && index < list->integers.count ? list->integers.items[index] : 0;
}

// `inputs` has the states and then what is scanned.
static void scan(trv_onnx_site *site, subgraph body, trv_value **inputs, trv_value **outputs) {
    trv_builder *builder = site->builder;
    body.scanned = inputs + body.state_count;
    for (size_t i = 0; i < body.scanned_count; i++) {
        trv_value *x = body.scanned[i];
        x = trv_onnx_move_axis(
            builder, x, trv_onnx_place(site, entry_of(site, "scan_input_axes", i), trv_rank_of(x)),
            0);
        bool goes_back =
            entry_of(site, site->opset < 9 ? "directions" : "scan_input_directions", i);
        x = goes_back ? trv_reverse(builder, x, TRV_INTS(0)) : x;

        trv_ints dims = trv_dims_of(x);
        dims.values[0] = trv_dim_of(i > 0 ? body.scanned[0] : x, 0);
        body.scanned[i] = trv_reshape(builder, x, dims);
    }

    size_t row_count = site->output_count - body.state_count;
    memcpy(outputs, inputs, body.state_count * sizeof *outputs);
    trv_onnx_run_loop(site, &(trv_onnx_loop){TERM(site, trv_dim_of(body.scanned[0], 0)), outputs,
                                             body.state_count, row_count, true, scan_turn, &body});
    for (size_t i = 0; i < row_count; i++) {
        trv_value *y = outputs[body.state_count + i];
        y = entry_of(site, "scan_output_directions", i) ? trv_reverse(builder, y, TRV_INTS(0)) : y;
        outputs[body.state_count + i] = trv_onnx_move_axis(
            builder, y, 0,
            trv_onnx_place(site, entry_of(site, "scan_output_axes", i), trv_rank_of(y)));
    }
}

// In opset 8, every input and output has a batch axis first.
static trv_value *batch_turn(trv_onnx_site *site, const void *context, trv_value *index,
                             trv_value **values) {
    size_t count = site->input_count - 1;
    trv_value **rows = trv_builder_allocate(site->builder, count, sizeof *rows);
    for (size_t i = 0; rows && i < count; i++) {
        rows[i] = trv_onnx_row(site, site->inputs[1 + i], index);
    }
    if (rows) {
        scan(site, *(const subgraph *)context, rows, values);
    }
    return NULL;
}

static trv_value *translate_scan(trv_onnx_site *site) {
    bool has_batch = site->opset < 9;
    subgraph body = {trv_onnx_subgraph(site, "body"),
                     .scanned_count = trv_onnx_count(site, "num_scan_inputs")};
    body.state_count = site->input_count - has_batch - body.scanned_count;
    if (!has_outputs(site, body.graph, site->output_count) ||
        !trv_onnx_expect(site,
                         has_batch + body.scanned_count <= site->input_count &&
                             body.state_count <= site->output_count,
                         "num_scan_inputs does not fit its inputs and outputs")) {
        return NULL;
    }

    if (!has_batch) {
        scan(site, body, site->inputs, site->outputs);
    } else if (site->inputs[0]) {
        trv_onnx_refuse(site, "sequence_lens");
    } else {
        trv_onnx_run_loop(site, &(trv_onnx_loop){TERM(site, trv_dim_of(site->inputs[1], 0)),
                                                 site->outputs, 0, site->output_count, true,
                                                 batch_turn, &body});
    }
    return site->outputs[0];
}

// clang-format off
const trv_onnx_op trv_onnx_control[] = {
    {"If",   1, 1, 1, "else_branch then_branch", translate_if, TRV_ONNX_TAKES_ANY},
    {"Loop", 1, 0, TRV_ONNX_MANY, "body", translate_loop, TRV_ONNX_TAKES_ANY},
    {"Scan", 8, 0, TRV_ONNX_MANY, "body directions num_scan_inputs scan_input_axes "
     "scan_input_directions scan_output_axes scan_output_directions", translate_scan},
    {NULL},
};
// clang-format on
