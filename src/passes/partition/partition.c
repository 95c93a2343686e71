// The partitioner's steps, in order.
#include "passes/partition/steps.h"

static trv_status check_static(const trv_function *function) {
    for (size_t i = 0; i < function->node_count; i++) {
        const trv_node *node = function->nodes[i];
        for (size_t k = 0; k < node->dependency_count + node->output_count; k++) {
            const trv_type *type = k < node->dependency_count
                                       ? trv_input_type(node, k)
                                       : &node->outputs[k - node->dependency_count].type;
            TRV_REQUIRE(trv_type_is_static(type), TRV_UNSUPPORTED,
                        "%s%s%s (node %zu) has the dynamic shape %s, but the device takes only "
                        "static ones: give the inputs' shapes",
                        node->label, node->label[0] ? ": " : "", trv_ops[node->op].name, i,
                        TRV_SHOW_TYPE(type));
        }
    }

    TRV_REQUIRE(!trv_function_has_symbols(function), TRV_UNSUPPORTED,
                "the function has dynamic shapes, but the device takes only static ones: give the "
                "inputs' shapes");
    return TRV_OK;
}

static trv_status rewrite_for_device(const trv_function *function, const trv_split_target *target,
                                     trv_arena *arena, trv_function **out_graph) {
    const trv_capabilities *capabilities = target->capabilities;
    bool lacks_wide = trv_port_dtype(capabilities, TRV_I64) == TRV_DTYPE_NONE;
    trv_pass *passes = NULL;
    size_t count = 0;
    TRV_TRY(TRV_NEW(&arena->allocator, passes, capabilities->rewrite_count + 3));

    passes[count++] = (trv_pass){trv_expand_for_device, target};
    passes[count++] = (trv_pass){lacks_wide ? trv_narrow_integers : NULL};
    for (size_t i = 0; i < capabilities->rewrite_count; i++) {
        passes[count++] = capabilities->rewrites[i];
    }
    passes[count++] = (trv_pass){target->evaluator ? trv_fold_constants : NULL, target->evaluator};

    TRV_TRY(trv_apply_passes(function, passes, count, out_graph));
    return trv_function_give(*out_graph, arena);
}

static trv_status cut_segments(const trv_split_target *target, trv_arena *arena, trv_arena *scratch,
                               trv_partition *partition) {
    trv_cutter cutter;
    TRV_TRY(trv_cutter_init(&cutter, partition->graph, partition->segment_of, scratch));

    for (size_t i = 0; i < partition->segment_count; i++) {
        trv_segment *segment = &partition->segments[i];
        TRV_TRY(trv_cutter_begin(&cutter, segment->is_device ? target->capabilities : NULL));
        for (size_t k = 0; k < segment->node_count; k++) {
            trv_cutter_copy(&cutter, segment->nodes[k]);
            trv_cutter_export(&cutter, segment->nodes[k]);
        }

        trv_cut cut;
        TRV_TRY(trv_cutter_end(&cutter, arena, &cut));
        segment->function = cut.function;
        segment->inputs = cut.inputs;
        segment->outputs = cut.outputs;
    }
    return TRV_OK;
}

static trv_status split_graph(const trv_split_target *target, trv_arena *arena, trv_arena *scratch,
                              trv_partition *partition) {
    size_t count = partition->graph->node_count;
    TRV_TRY(TRV_NEW(&arena->allocator, partition->segment_of, count));
    TRV_TRY(TRV_NEW(&arena->allocator, partition->reasons, count));

    TRV_TRY(trv_choose_sides(target, scratch, partition));
    TRV_TRY(trv_group_nodes(target, arena, scratch, partition));
    return cut_segments(target, arena, scratch, partition);
}

trv_status trv_partition_function(const trv_function *function, const trv_split_target *target,
                                  trv_arena *arena, trv_partition *out_partition) {
    *out_partition = (trv_partition){0};
    TRV_TRY(check_static(function));

    TRV_TRY(rewrite_for_device(function, target, arena, &out_partition->graph));

    trv_arena scratch;
    trv_arena_init(&scratch, &function->runtime->allocator);
    trv_status status = split_graph(target, arena, &scratch, out_partition);
    trv_arena_clear(&scratch);
    return status;
}
