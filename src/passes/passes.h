// The passes from one function to another. Each is a file, and fits trv_module_transform.
#ifndef TRV_PASSES_PASSES_H
#define TRV_PASSES_PASSES_H

#include "ir/module.h"

// Runs a function that has no inputs. Passes get the CPU back end in this form.
typedef struct trv_evaluator {
    trv_status (*evaluate)(const trv_function *function, trv_tensor **out_outputs);
} trv_evaluator;

typedef struct trv_pass {
    trv_transform *transform; // NULL skips the pass.
    const void *context;
} trv_pass;

// A set of dtypes is a union of these.
#define TRV_DTYPE_BIT(dtype) (UINT32_C(1) << (dtype))

// Says which nodes a back end runs as they are. A node's regions are no part of the answer.
typedef struct trv_capabilities {
    bool (*takes)(const void *context, const trv_node *node);
    const void *context;

    // The rest is for the partitioner, and may be zero.

    // Why a node is not taken, as a literal such as "its rank is above 5". May give NULL.
    const char *(*explain)(const void *context, const trv_node *node);

    uint32_t missing_dtypes; // No value on the device has these.
    uint32_t inner_dtypes;   // These it computes with, but no input or output has them.
    bool needs_input;        // It refuses a program that has none.

    // The passes that it wants a graph to have been through.
    const trv_pass *rewrites;
    size_t rewrite_count;
} trv_capabilities;

// The dtype in which a value enters and leaves the device, or TRV_DTYPE_NONE if the device cannot
// have it.
trv_dtype trv_port_dtype(const trv_capabilities *capabilities, trv_dtype dtype);

// Replaces the composites that a back end does not take. The context is its trv_capabilities, or
// NULL to leave only primitives.
trv_transform trv_decompose;

// Takes out the checks of indices, which no device has: see ir/ops/checks.h. No context.
trv_transform trv_drop_index_checks;

// Rewrites by identities that keep every bit. No context.
trv_transform trv_simplify;

// Moves ops from the dense stand-ins of sparse values to the values themselves. No context.
trv_transform trv_keep_sparse;

// Puts composites in the place of the primitives that spell them out: activations, norms, softmax,
// attention, argmax and sorts by keys. Folds batch norms into convolutions. The rounding may
// differ. No context.
trv_transform trv_recognize;

// Has convolutions with constant kernels keep their features last, and cancels transposes across
// the ops between them. In a function with such convolutions, sums may change their order. No
// context.
trv_transform trv_choose_layouts;

// Computes only those rows of a product that a slice takes. No context.
trv_transform trv_slice_early;

// Reduces first and transposes afterwards, so that no reduce is fed by a transpose. No context.
trv_transform trv_reduce_before_transpose;

// In a batch norm that is spelled out after a convolution, multiplies by the reciprocal instead of
// dividing. The quotient may change in its last places. No context.
trv_transform trv_batch_norm_by_reciprocal;

// Computes in i32 those i64 values that provably fit. No context.
trv_transform trv_narrow_integers;

// Computes equal nodes once. No context.
trv_transform trv_merge_common;

// Computes what depends on constants alone. The context is a trv_evaluator.
trv_transform trv_fold_constants;

// Whether specializing folds the node, given constant operands.
bool trv_is_shape_arithmetic(const trv_node *node);

// The function for inputs of these types, with no symbol left in it. It fails for a shape that
// depends on data: see stages.h.
TRV_MUST_USE trv_status trv_specialize(const trv_function *function, const trv_type *input_types,
                                       const trv_evaluator *evaluator, trv_function **out_function);

// Takes the function through the passes, in order.
TRV_MUST_USE trv_status trv_apply_passes(const trv_function *function, const trv_pass *passes,
                                         size_t count, trv_function **out_function);

// Takes every function of the module through the passes, in order.
TRV_MUST_USE trv_status trv_run_passes(const trv_module *module, const trv_pass *passes,
                                       size_t count, trv_module **out_module);

#endif
