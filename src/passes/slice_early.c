// slice(op(x)) = op(slice(x)), for ops that take each row by itself.
//
// A classifier reads only the first token of its last layer, whose products then need no other. A
// walk backwards finds the values of which all users want the same slice, and each of those gets a
// narrow twin. That leaves the whole one dead.
#include "ir/ops/attributes.h"
#include "ir/rewriter.h"
#include "passes/passes.h"

// A product with fewer would change its kernel, and with that its bits.
enum {
    FEWEST_PRODUCT_ROWS = 4
};

// What a value's users read of it.
typedef struct demand {
    enum {
        NOTHING_YET,
        PART,
        WHOLE,
    } kind;
    int axis;
    int64_t start;
    int64_t limit;
    trv_value *twin;
} demand;

typedef struct narrowing {
    const trv_function *function;
    demand *demands; // By value id.
} narrowing;

static demand demand_of_slice(const trv_node *node) {
    const trv_slice_attributes *slice = node->attributes;
    const trv_type *type = trv_input_type(node, 0);
    demand found = {NOTHING_YET};
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t start = slice->starts.values[axis];
        int64_t limit = slice->limits.values[axis];
        bool is_cut = start != 0 || limit != type->dims[axis];
        if (slice->steps.values[axis] != 1 ||
            (is_cut &&
             (found.kind == PART || trv_dim_is_symbol(start) || trv_dim_is_symbol(limit)))) {
            return (demand){WHOLE};
        }
        found = is_cut ? (demand){PART, axis, start, limit} : found;
    }
    return found.kind == PART ? found : (demand){WHOLE};
}

static bool multiplies_rows(const trv_node *node) {
    const trv_dot_attributes *axes = node->op == TRV_OP_DOT ? node->attributes : NULL;
    if (!axes) {
        return node->op == TRV_OP_LINEAR;
    }

    const trv_type *result = &node->outputs->type;
    return axes->a_batch.count == 0 && trv_input_type(node, 1)->rank == 2 &&
           trv_ints_equal(&axes->a_contracted, &TRV_INTS(result->rank - 1)) &&
           result->dims[result->rank - 1] >= FEWEST_PRODUCT_ROWS;
}

// How many of the node's first operands can be sliced in the place of its result.
static size_t count_sliced(const narrowing *self, const trv_node *node) {
    const demand *wanted = node->output_count == 1 ? &self->demands[node->outputs->id] : NULL;
    if (!wanted || wanted->kind != PART) {
        return 0;
    }

    const trv_type *type = &node->outputs->type;
    if (trv_op_has(node->op, TRV_MAPS_ELEMENTS)) {
        // An operand with a symbol of its own may turn out to have a single row.
        bool fits = true;
        for (size_t i = 0; i < node->input_count && wanted->limit > 1; i++) {
            fits &= trv_input_type(node, i)->dims[wanted->axis] == type->dims[wanted->axis];
        }
        return fits ? node->input_count : 0;
    }
    return wanted->axis < type->rank - 1 &&
           (node->op == TRV_OP_LAYER_NORM || node->op == TRV_OP_RMS_NORM || multiplies_rows(node));
}

static void add_demand(demand *total, demand added) {
    bool agrees = total->kind == added.kind && total->axis == added.axis &&
                  total->start == added.start && total->limit == added.limit;
    *total = total->kind == NOTHING_YET || agrees ? added : (demand){WHOLE};
}

// True if a product can be narrowed. Nothing else is worth it.
static bool find_demands(const narrowing *self) {
    const trv_function *function = self->function;
    for (size_t i = 0; i < function->output_count; i++) {
        self->demands[function->outputs[i]->id].kind = WHOLE;
    }

    bool is_worth_it = false;
    for (size_t i = function->node_count; i-- > 0;) {
        const trv_node *node = function->nodes[i];
        size_t sliced = count_sliced(self, node);
        size_t read = node->region_count > 0 ? node->dependency_count : node->input_count;
        is_worth_it |= sliced > 0 && multiplies_rows(node);
        for (size_t k = 0; k < read; k++) {
            add_demand(&self->demands[node->inputs[k]->id],
                       node->op == TRV_OP_SLICE ? demand_of_slice(node)
                       : k < sliced             ? self->demands[node->outputs->id]
                                                : (demand){WHOLE});
        }
    }
    return is_worth_it;
}

static bool narrow_node(trv_rewriter *rewriter, const trv_node *node) {
    const narrowing *self = rewriter->context;
    if (rewriter->source != self->function) {
        return false;
    }
    if (node->op == TRV_OP_SLICE) {
        trv_value *twin = self->demands[node->inputs[0]->id].twin;
        return twin && trv_rewriter_set(rewriter, node->outputs, twin);
    }

    size_t sliced = count_sliced(self, node);
    trv_value *inputs[3] = {0};
    for (size_t i = 0; sliced > 0 && i < node->input_count; i++) {
        const demand *wanted = &self->demands[node->outputs->id];
        trv_value *twin = self->demands[node->inputs[i]->id].twin;
        inputs[i] = trv_rewriter_get(rewriter, node->inputs[i]);
        if (i < sliced) {
            inputs[i] = twin ? twin
                             : trv_slice_axis(rewriter->builder, inputs[i], wanted->axis,
                                              wanted->start, wanted->limit);
        }
    }
    if (sliced > 0) {
        self->demands[node->outputs->id].twin =
            trv_emit(rewriter->builder, node->op, node->attributes, inputs, node->input_count);
    }
    return false;
}

trv_status trv_slice_early(const trv_function *function, void *context,
                           trv_function **out_function) {
    (void)context;
    *out_function = NULL;
    const trv_allocator *allocator = &function->runtime->allocator;
    narrowing self = {function};
    TRV_TRY(TRV_NEW(allocator, self.demands, function->value_count));

    trv_status status = TRV_OK;
    if (find_demands(&self)) {
        status = trv_rewrite(function, narrow_node, &self, out_function);
    } else {
        *out_function = trv_function_retain((trv_function *)function);
    }
    trv_free(allocator, self.demands);
    return status;
}
