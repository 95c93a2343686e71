// Common subexpressions: a node with the op, attributes and operands of an earlier one in the same
// region is that one. Nodes with effects or regions are left alone.
#include "ir/rewriter.h"
#include "passes/passes.h"

typedef struct seen_nodes {
    trv_arena arena;
    trv_writer key;
    trv_map by_key;
} seen_nodes;

static trv_string key_of(trv_writer *key, const trv_builder *builder,
                         const trv_operation *operation, size_t output_count) {
    uintptr_t head[] = {(uintptr_t)builder, operation->op, operation->input_count, output_count};
    trv_writer_truncate(key, 0);
    trv_write(key, head, sizeof head);
    trv_write(key, operation->inputs, operation->input_count * sizeof(trv_value *));
    trv_attributes_write_key(trv_ops[operation->op].schema, operation->attributes, key);
    return trv_writer_string(key);
}

static trv_status remember(seen_nodes *seen, trv_string key, const trv_value *first_output) {
    TRV_TRY(TRV_NEW_COPY(&seen->arena.allocator, key.data, key.data, key.size));
    return trv_map_put(&seen->by_key, key, (uintptr_t)(first_output ? first_output->node : NULL));
}

static bool merge_node(trv_rewriter *rewriter, const trv_node *node) {
    trv_attribute_storage storage;
    trv_operation operation;
    if (node->has_effect || node->region_count > 0 ||
        !trv_rewriter_operation(rewriter, node, &storage, &operation)) {
        return false;
    }

    seen_nodes *seen = rewriter->context;
    trv_string key = key_of(&seen->key, rewriter->builder, &operation, node->output_count);
    uintptr_t earlier = 0;
    if (trv_builder_check(rewriter->builder, trv_writer_status(&seen->key))) {
        return true;
    }

    if (trv_map_get(&seen->by_key, key, &earlier)) {
        for (size_t i = 0; i < node->output_count; i++) {
            trv_rewriter_set(rewriter, &node->outputs[i], &((trv_node *)earlier)->outputs[i]);
        }
    } else {
        trv_rewriter_replace(rewriter, node, &operation, NULL);
        trv_builder_check(rewriter->builder,
                          remember(seen, key, trv_rewriter_get(rewriter, node->outputs)));
    }
    return true;
}

trv_status trv_merge_common(const trv_function *function, void *context,
                            trv_function **out_function) {
    (void)context;
    seen_nodes seen = {.key = {&seen.arena.allocator}, .by_key = {&seen.arena.allocator}};
    trv_arena_init(&seen.arena, &function->runtime->allocator);

    trv_status status = trv_rewrite(function, merge_node, &seen, out_function);
    trv_arena_clear(&seen.arena);
    return status;
}
