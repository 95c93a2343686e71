// Ops of the application's own. They run on the host, in the order in which they were built, and
// are never removed, merged or folded.
//
// An op never changes once it is made, so any number of threads may use it at once.
#ifndef TRIVET_CUSTOM_H
#define TRIVET_CUSTOM_H

#include <trivet/graph.h>

TRV_BEGIN_DECLARATIONS

typedef struct trv_custom_op trv_custom_op;

// A named value that a node passes to its op, in whichever field the two agree on. A list from an
// imported model has an entry for each element, in order and all under its name.
typedef struct trv_attribute {
    const char *name;
    int64_t integer;
    double real;
    const char *text; // May be NULL.
} trv_attribute;

// One use of an op. Tensors are dense, and valid during the callback.
typedef struct trv_custom_call {
    void *user;
    trv_runtime *runtime; // For trv_parallel_for.
    const trv_attribute *attributes;
    size_t attribute_count;
    const trv_type *input_types;
    size_t input_count;
    const trv_type *output_types; // NULL in `infer`, as are the elements below.
    size_t output_count;
    const void *const *inputs;
    void *const *outputs;
} trv_custom_call;

typedef struct trv_custom_op_options {
    size_t size;
    const char *name;

    // Checks the inputs and gives the outputs' types. While dimensions are symbols it may pass them
    // on, or give TRV_DIM_UNKNOWN; it is called again with numbers. NULL for an op with no outputs.
    trv_status (*infer)(const trv_custom_call *call, trv_type *out_types);

    // Several runs may call it at once.
    trv_status (*run)(const trv_custom_call *call);

    void *user;
    void (*release)(void *user); // May be NULL. Called when the op is destroyed.
} trv_custom_op_options;

TRV_API void trv_custom_op_options_init_sized(trv_custom_op_options *options, size_t size);
#define trv_custom_op_options_init(options) \
    trv_custom_op_options_init_sized(options, sizeof(trv_custom_op_options))

TRV_API TRV_MUST_USE trv_status trv_custom_op_create(trv_runtime *runtime,
                                                     const trv_custom_op_options *options,
                                                     trv_custom_op **out_op);
TRV_API trv_custom_op *trv_custom_op_retain(trv_custom_op *op);
TRV_API void trv_custom_op_release(trv_custom_op *op);

// Keeps a reference to the op, and copies the attributes.
TRV_API void trv_custom(trv_builder *builder, trv_custom_op *op, const trv_attribute *attributes,
                        size_t attribute_count, trv_value *const *inputs, size_t input_count,
                        trv_value **out_outputs, size_t output_count);

TRV_END_DECLARATIONS

#endif
