// Every function goes through this as it is finished, so no pass has to clean up after itself.
#include "ir/function.h"

static bool is_needed(const trv_node *node) {
    for (size_t i = 0; i < node->output_count; i++) {
        if (node->outputs[i].use_count > 0) {
            return true;
        }
    }
    return node->has_effect;
}

void trv_function_drop_dead_code(trv_function *function) {
    for (size_t i = 0; i < function->output_count; i++) {
        function->outputs[i]->use_count++;
    }

    // Going backwards, all of a node's users have been counted when it is reached.
    for (size_t i = function->node_count; i-- > 0;) {
        const trv_node *node = function->nodes[i];
        for (size_t k = is_needed(node) ? node->dependency_count : 0; k-- > 0;) {
            node->inputs[k]->use_count++;
        }
    }

    size_t kept = 0;
    for (size_t i = 0; i < function->node_count; i++) {
        trv_node *node = function->nodes[i];
        if (is_needed(node)) {
            node->index = kept;
            function->nodes[kept++] = node;
            function->has_effect |= node->has_effect;
        }
    }
    function->node_count = kept;
}
