// Blocks grow backwards: a node joins the block that holds all of its users.
#include "passes/fusion.h"

#include "ir/ops/attributes.h"

typedef struct value_facts {
    bool follows_reduction; // Made from a reduction of rows by maps and reshapes alone.
    bool has_users;
    trv_block *users; // NULL if they are not all in one block.
} value_facts;

typedef struct finder {
    const trv_allocator *allocator;
    bool fuse;
    value_facts *values;
    trv_block **block_of;
} finder;

static size_t count_of(const trv_value *value) {
    return trv_type_elements(&value->type);
}

// Whether, leaving aside axes of size 1, every axis in `axes` comes after every other.
static bool are_last(const trv_type *type, const trv_ints *axes) {
    bool has_begun = false;
    for (int axis = 0; axis < type->rank; axis++) {
        bool is_listed = trv_ints_find(axes, axis) >= 0;
        if (type->dims[axis] != 1 && has_begun && !is_listed) {
            return false;
        }
        has_begun |= type->dims[axis] != 1 && is_listed;
    }
    return true;
}

static trv_block_role role_of_broadcast(const trv_node *node) {
    const trv_ints *axes = &((const trv_broadcast_attributes *)node->attributes)->axes;
    const trv_type *operand = trv_input_type(node, 0);
    const trv_type *result = &node->outputs[0].type;

    trv_ints repeated = {0};
    int latest = -1;
    for (int axis = 0; axis < result->rank; axis++) {
        int source = trv_ints_find(axes, axis);
        if (source < 0 || operand->dims[source] == 1) {
            trv_ints_push(&repeated, axis);
        } else if (source < latest) {
            return TRV_ROLE_NONE;
        } else {
            latest = source;
        }
    }

    if (count_of(node->inputs[0]) == count_of(node->outputs)) {
        return TRV_ROLE_RELABEL;
    }
    return are_last(result, &repeated) ? TRV_ROLE_REPEAT : TRV_ROLE_NONE;
}

static trv_block_role role_of_reduce(const trv_node *node) {
    const trv_ints *axes = &((const trv_reduce_attributes *)node->attributes)->axes;
    bool has_rows = count_of(node->inputs[0]) > count_of(node->outputs);
    return has_rows && are_last(trv_input_type(node, 0), axes) ? TRV_ROLE_REDUCE : TRV_ROLE_NONE;
}

trv_block_role trv_block_role_of(const trv_node *node) {
    if (node->input_count == 0 || node->output_count != 1 || count_of(node->outputs) == 0) {
        return TRV_ROLE_NONE;
    }

    trv_dtype from = trv_input_type(node, 0)->dtype;
    trv_dtype to = node->outputs[0].type.dtype;
    switch (node->op) {
    case TRV_OP_CONVERT:
        return trv_dtype_is(from, TRV_KIND_PLAIN) && trv_dtype_is(to, TRV_KIND_PLAIN)
                   ? TRV_ROLE_MAP
                   : TRV_ROLE_NONE;
    case TRV_OP_BITCAST:
        return trv_dtype_size(from) == trv_dtype_size(to) ? TRV_ROLE_RELABEL : TRV_ROLE_NONE;
    case TRV_OP_RESHAPE:
        return TRV_ROLE_RELABEL;
    case TRV_OP_BROADCAST:
        return role_of_broadcast(node);
    case TRV_OP_REDUCE:
        return role_of_reduce(node);
    default:
        return trv_op_has(node->op, TRV_MAPS_ELEMENTS) ? TRV_ROLE_MAP : TRV_ROLE_NONE;
    }
}

// The block's first node with rows settles their length, and the others must agree.
static bool adopt_rows(trv_block *block, size_t element_count, size_t row_count) {
    size_t columns = element_count / row_count;
    if (columns > TRV_LONG_ROW) {
        return false;
    }

    if (block->columns == 1) {
        block->columns = columns;
        block->element_count = element_count;
    }
    return block->columns == columns && block->element_count == element_count;
}

static bool try_join(const finder *self, trv_block *block, const trv_node *node,
                     trv_block_role role) {
    if (!block || !self->fuse || block->node_count == TRV_BLOCK_NODES) {
        return false;
    }

    switch (role) {
    case TRV_ROLE_REDUCE:
        return adopt_rows(block, count_of(node->inputs[0]), count_of(node->outputs));
    case TRV_ROLE_REPEAT:
        // Any other broadcast is better left as a view, which costs nothing.
        return self->values[node->inputs[0]->id].follows_reduction &&
               adopt_rows(block, count_of(node->outputs), count_of(node->inputs[0]));
    default:
        return role != TRV_ROLE_NONE;
    }
}

static trv_status start_block(const finder *self, const trv_node *node, trv_block **out_block) {
    TRV_TRY(TRV_NEW(self->allocator, *out_block, 1));
    (*out_block)->element_count = count_of(node->inputs[0]);
    (*out_block)->columns = count_of(node->inputs[0]) / count_of(node->outputs);
    return TRV_OK;
}

static void note_user(const finder *self, const trv_value *value, trv_block *block) {
    value_facts *facts = &self->values[value->id];
    facts->users = !facts->has_users || facts->users == block ? block : NULL;
    facts->has_users = true;
}

static trv_status place_node(const finder *self, const trv_node *node) {
    trv_block_role role = trv_block_role_of(node);
    trv_block *users = node->output_count == 1 ? self->values[node->outputs[0].id].users : NULL;
    trv_block *block = NULL;

    if (try_join(self, users, node, role)) {
        block = users;
    } else if (role == TRV_ROLE_MAP || role == TRV_ROLE_REDUCE) {
        TRV_TRY(start_block(self, node, &block));
    } else if (users && self->fuse && !users->anchor && trv_op_has(node->op, TRV_HAS_EPILOGUE)) {
        users->anchor = node;
    }

    self->block_of[node->index] = block;
    if (block) {
        block->node_count++;
    }
    for (size_t i = 0; i < node->dependency_count; i++) {
        note_user(self, node->inputs[i], block);
    }
    return TRV_OK;
}

static void find_reduced_values(const finder *self, const trv_function *function) {
    for (size_t i = 0; i < function->node_count; i++) {
        const trv_node *node = function->nodes[i];
        trv_block_role role = trv_block_role_of(node);
        bool passes_on = role == TRV_ROLE_MAP || role == TRV_ROLE_RELABEL;

        bool follows = role == TRV_ROLE_REDUCE;
        for (size_t k = 0; passes_on && k < node->input_count; k++) {
            follows |= self->values[node->inputs[k]->id].follows_reduction;
        }
        if (follows) {
            self->values[node->outputs[0].id].follows_reduction = true;
        }
    }
}

// An epilogue sees its anchor's result in parts of any shape, so it cannot reduce rows.
static trv_status list_nodes(const finder *self, const trv_function *function) {
    for (size_t i = 0; i < function->node_count; i++) {
        trv_block *block = self->block_of[i];
        if (block && !block->nodes) {
            TRV_TRY(TRV_NEW(self->allocator, block->nodes, block->node_count));
            block->node_count = 0;
        }
        if (block) {
            block->nodes[block->node_count++] = function->nodes[i];
            block->anchor = block->columns == 1 ? block->anchor : NULL;
        }
    }

    for (size_t i = function->node_count; i-- > 0;) {
        if (self->block_of[i] && self->block_of[i]->anchor) {
            self->block_of[self->block_of[i]->anchor->index] = self->block_of[i];
        }
    }
    return TRV_OK;
}

trv_status trv_find_blocks(const trv_function *function, bool fuse, trv_arena *arena,
                           trv_block ***out_block_of) {
    finder self = {&arena->allocator, fuse};
    TRV_TRY(TRV_NEW(self.allocator, self.values, function->value_count));
    TRV_TRY(TRV_NEW(self.allocator, self.block_of, function->node_count));
    *out_block_of = self.block_of;

    find_reduced_values(&self, function);
    for (size_t i = 0; i < function->output_count; i++) {
        note_user(&self, function->outputs[i], NULL);
    }
    for (size_t i = function->node_count; i-- > 0;) {
        TRV_TRY(place_node(&self, function->nodes[i]));
    }
    return list_nodes(&self, function);
}
