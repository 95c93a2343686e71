// A function: an SSA graph whose nodes are listed in an order in which they can run.
//
// Only a builder makes one, so every function has passed its ops' shape rules and holds no dead
// node. It never changes afterwards: a pass builds a new one (see rewriter.h).
#ifndef TRV_IR_FUNCTION_H
#define TRV_IR_FUNCTION_H

#include "ir/op.h"

struct trv_value {
    trv_type type;
    trv_function *function;
    trv_node *node;   // NULL for an input of the function.
    size_t id;        // Below the function's value_count, for tables beside the graph.
    size_t use_count; // By nodes and as an output.
    bool is_handle;   // A stream's, and the start of a trv_handle.
};

// A region is a closed function. Its inputs are its arguments, and then one for each value that it
// captured from around it.
typedef struct trv_region_use {
    trv_function *function;
    size_t argument_count;
    trv_value **captures; // Part of the node's `inputs`.
    size_t capture_count;
} trv_region_use;

struct trv_node {
    trv_op op;
    bool has_effect; // By its op, or by a node in one of its regions.
    size_t index;    // Its place in the function's `nodes`.
    const char *label;
    const void *attributes;

    // Everything that the node depends on:
    //
    //     | operands | each region's captures | a value whose type has each symbol in attributes |
    //     0          input_count                                                  dependency_count
    trv_value **inputs;
    size_t input_count;
    size_t dependency_count;

    trv_value *outputs;
    size_t output_count;
    trv_region_use *regions;
    size_t region_count;
};

struct trv_function {
    trv_refcount references;
    trv_runtime *runtime;
    trv_arena arena;

    trv_value **inputs;
    trv_port *input_ports;
    size_t input_count;

    trv_value **outputs;
    trv_port *output_ports;
    size_t output_count;

    trv_node **nodes;
    size_t node_count;
    size_t value_count;
    bool has_effect;
};

// Hands the caller's reference to the arena, as trv_arena_adopt does.
TRV_MUST_USE trv_status trv_function_give(trv_function *function, trv_arena *arena);

// Keeps a reference to the function until the arena is cleared.
TRV_MUST_USE trv_status trv_function_keep(trv_function *function, trv_arena *arena);

// That a value of this type can be the function's input at `index`.
TRV_MUST_USE trv_status trv_function_check_input(const trv_function *function, size_t index,
                                                 const trv_type *type);

// Counts the uses of every value, and drops the nodes that no output or effect needs.
void trv_function_drop_dead_code(trv_function *function);

static inline const trv_type *trv_input_type(const trv_node *node, size_t index) {
    return &node->inputs[index]->type;
}

// By its op or, for a custom node, by the custom op.
bool trv_node_has(const trv_node *node, trv_op_trait trait);

// Whether `test` holds for the node, or for any of the function's, or for any in their regions.
typedef bool trv_node_test(const void *context, const trv_node *node);
bool trv_node_any(const trv_node *node, trv_node_test *test, const void *context);
bool trv_function_any(const trv_function *function, trv_node_test *test, const void *context);

// The matcher: the node that made `value` if it is an `op`, and otherwise NULL. These three take
// NULL and give NULL, so a pattern is a chain of calls with one test at its end.
static inline const trv_node *trv_match(const trv_value *value, trv_op op) {
    return value && value->node && value->node->op == op ? value->node : NULL;
}

static inline trv_value *trv_match_input(const trv_node *node, size_t index) {
    return node && index < node->input_count ? node->inputs[index] : NULL;
}

trv_tensor *trv_match_constant(const trv_value *value);

// True if `value` is one constant element, perhaps broadcast or reshaped.
bool trv_match_scalar(const trv_value *value, double *out_scalar);

// Whether it must be specialized before it can be planned.
bool trv_function_has_symbols(const trv_function *function);

// Appends bytes that are equal exactly when two functions are, but for names and labels.
void trv_function_write_key(const trv_function *function, trv_writer *key);

// The listing that trv_module_print gives for each function.
void trv_function_write(const trv_function *function, const char *name, trv_writer *writer);

#endif
