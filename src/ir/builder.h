// Adding nodes, for those who write op functions, importers and passes.
//
// Like the op functions, everything here accepts NULL for a builder or an operand that an earlier
// failure left behind.
#ifndef TRV_IR_BUILDER_H
#define TRV_IR_BUILDER_H

#include <trivet/stream.h>

#include "base/map.h"
#include "ir/function.h"

// A node to be.
struct trv_operation {
    trv_op op;
    const void *attributes;
    trv_value *const *inputs;
    size_t input_count;
    trv_builder *const *regions;
    size_t region_count;
};

typedef TRV_ARRAY(trv_value *) trv_value_list;

// What makes a builder a stream's: it hands operations on, and builds no function of its own.
typedef struct trv_recorder {
    trv_status (*record)(trv_builder *builder, const trv_operation *operation,
                         trv_value **out_outputs, size_t output_count);
    size_t (*begin_scope)(trv_builder *builder);
    void (*end_scope)(trv_builder *builder, size_t scope, trv_value *kept);
    trv_status (*compute)(trv_builder *builder, trv_value *value, trv_tensor **out_tensor);
} trv_recorder;

struct trv_builder {
    trv_refcount references;      // Unused in the builder of a region or a stream.
    const trv_recorder *recorder; // NULL for a graph.
    trv_runtime *runtime;
    trv_function *function; // Its arena holds the nodes and values.
    trv_builder *root;
    trv_builder *parent; // NULL but for a region.
    int depth;
    bool is_finished;
    const char *label;

    TRV_ARRAY(trv_node *) nodes;
    TRV_ARRAY(trv_port) input_ports;
    TRV_ARRAY(trv_port) output_ports;
    trv_value_list inputs;
    trv_value_list outputs;

    // A region's captures: the parent's values, the inputs that stand for them, and the one by the
    // address of the other.
    trv_value_list captured;
    trv_value_list stand_ins;
    trv_map stand_in_of;

    // The root's alone. `scratch` holds all these lists, and the regions' builders.
    trv_arena scratch;
    trv_status error;
    size_t open_regions;
    trv_value_list witnesses; // For each symbol, a value whose type has it.
};

// Checks the operation by its op's row and shape rule, and adds it.
void trv_emit_operation(trv_builder *builder, const trv_operation *operation,
                        trv_value **out_outputs, size_t output_count);

// The same for one output and no regions: TRV_EMIT(builder, TRV_OP_PAD, &attributes, x, fill).
trv_value *trv_emit(trv_builder *builder, trv_op op, const void *attributes,
                    trv_value *const *inputs, size_t input_count);

#define TRV_EMIT(builder, op, attributes, ...)                           \
    trv_emit(builder, op, attributes, (trv_value *const[]){__VA_ARGS__}, \
             sizeof((trv_value *const[]){__VA_ARGS__}) / sizeof(trv_value *))

// An elementwise op by its number, with NumPy's broadcasting. It has as many inputs as it takes.
trv_value *trv_emit_elementwise(trv_builder *builder, trv_op op, trv_value *const *inputs);

static inline bool trv_builder_failed(const trv_builder *builder) {
    return !builder || builder->root->error;
}

// Consumes `status`, keeping it if it is the builder's first error. True if the builder has failed.
bool trv_builder_check(trv_builder *builder, trv_status status);

// Records an error of TRV_INVALID_ARGUMENT, and gives NULL for an op function to return.
TRV_FORMAT(2, 3) trv_value *trv_builder_fail(trv_builder *builder, const char *format, ...);

// `count` zeroed objects that last as long as the builder, or NULL with the error recorded.
void *trv_builder_allocate(trv_builder *builder, size_t count, size_t size);

// Finishes the builder, and releases it whether or not that succeeds.
TRV_MUST_USE trv_status trv_builder_consume(trv_builder *builder, trv_function **out_function);

// For emit.c: the value that stands for `value` in this builder, captured if it is an outer one;
// giving a new value its id and its symbols; and making the builder's function whole.
TRV_MUST_USE trv_status trv_builder_localize(trv_builder *builder, trv_value *value,
                                             trv_value **out_local);
TRV_MUST_USE trv_status trv_builder_define(trv_builder *builder, trv_value *value);
TRV_MUST_USE trv_status trv_builder_close(trv_builder *builder);

// For a recorder: a root builder inside another struct; a checked node that is in no function, and
// lies in the arena of the builder's; and freeing that arena, with the scratch if `is_idle` says
// that no op function is under way.
TRV_MUST_USE trv_status trv_builder_init(trv_builder *builder, trv_runtime *runtime);
void trv_builder_destroy(trv_builder *builder);
TRV_MUST_USE trv_status trv_builder_make_node(trv_builder *builder, const trv_operation *operation,
                                              size_t output_count, trv_node **out_node);
void trv_builder_forget_nodes(trv_builder *builder, bool is_idle);

// A scalar with the dtype of `like`.
trv_value *trv_scalar_like(trv_builder *builder, const trv_value *like, double value);

#endif
