// Finds the composites that another tool has spelled out in primitives or regions.
#include "passes/recognize.h"

#include "base/arithmetic.h"
#include "passes/passes.h"

// For the function that is being rewritten, by value id.
typedef struct reader_table {
    const trv_function *function;
    size_t *shape_uses;
} reader_table;

size_t trv_count_readers(trv_rewriter *rewriter, const trv_value *value) {
    reader_table *table = rewriter->context;
    const trv_function *function = rewriter->source;
    if (value->use_count == 1 || trv_type_is_static(&value->type)) {
        return value->use_count;
    }

    if (table->function != function) {
        table->function = function;
        table->shape_uses =
            trv_builder_allocate(rewriter->builder, function->value_count, sizeof(size_t));
        for (size_t i = 0; table->shape_uses && i < function->node_count; i++) {
            const trv_node *node = function->nodes[i];
            for (size_t k = node->input_count; !node->regions && k < node->dependency_count; k++) {
                table->shape_uses[node->inputs[k]->id]++;
            }
        }
    }
    return value->use_count - (table->shape_uses ? table->shape_uses[value->id] : 0);
}

// The layers' kernels are f32, and other types would round differently.
static bool recognize_node(trv_rewriter *rewriter, const trv_node *node) {
    static trv_rewrite_rule *const layer_rules[] = {trv_recognize_activation, trv_recognize_norm,
                                                    trv_recognize_batch_norm, trv_recognize_softmax,
                                                    trv_recognize_attention};
    bool is_layer = node->output_count == 1 && node->outputs->type.dtype == TRV_F32 &&
                    node->outputs->type.rank > 0;
    for (size_t i = 0; is_layer && i < TRV_COUNT_OF(layer_rules); i++) {
        if (layer_rules[i](rewriter, node)) {
            return true;
        }
    }
    return trv_recognize_argmax(rewriter, node) || trv_recognize_sort(rewriter, node);
}

trv_status trv_recognize(const trv_function *function, void *context, trv_function **out_function) {
    (void)context;
    return trv_rewrite(function, recognize_node, &(reader_table){0}, out_function);
}
