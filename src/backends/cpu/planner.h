// What a lowering uses to turn one node, whose dimensions are all numbers, into steps.
//
// A lowering asks where its operands are and where its results go, and then adds steps. The planner
// learns from those questions which buffers the steps that follow touch, and from that works out
// waves and the reuse of memory. So a step may touch only what its node has asked for before it.
// The steps of one node run in order. A node whose outputs are all empty is not lowered, unless it
// has an effect; its operands may be empty.
#ifndef TRV_BACKENDS_CPU_PLANNER_H
#define TRV_BACKENDS_CPU_PLANNER_H

#include "backends/cpu/view.h"
#include "ir/ops/attributes.h"

typedef struct trv_planner trv_planner;

// One for each op, listed in lowering.h.
typedef trv_status trv_lowering(trv_planner *planner, const trv_node *node);

trv_runtime *trv_planner_runtime(const trv_planner *planner);

// What is allocated or adopted here lives as long as the plan.
trv_arena *trv_planner_arena(trv_planner *planner);

// An operand as it lies, whatever its strides.
trv_view trv_plan_view(trv_planner *planner, const trv_value *value);

// An operand without gaps, copied once if it has any.
TRV_MUST_USE trv_status trv_plan_dense(trv_planner *planner, const trv_value *value,
                                       trv_address *out_address);

// The same for a view that the lowering has made from an operand's, such as its transpose.
TRV_MUST_USE trv_status trv_plan_compact(trv_planner *planner, const trv_view *view,
                                         trv_address *out_address);

// Dense memory for a result, which overlaps no operand.
TRV_MUST_USE trv_status trv_plan_output(trv_planner *planner, const trv_value *value,
                                        trv_address *out_address);

// Dense memory for `output` that starts out holding `input`, which has its type: the operand's own
// memory if this is its last use, and otherwise a copy.
TRV_MUST_USE trv_status trv_plan_update(trv_planner *planner, const trv_value *input,
                                        const trv_value *output, trv_address *out_address);

// Gives a result the dense memory of an operand, if the node's `use_count` uses of that operand are
// the last of anything that lies there.
bool trv_plan_overwrite(trv_planner *planner, const trv_value *input, size_t use_count,
                        const trv_value *output, trv_address *out_address);

// The address of memory that outlives the plan, and is only read.
TRV_MUST_USE trv_status trv_plan_constant(trv_planner *planner, const void *data,
                                          trv_address *out_address);

// Makes a result a view of an operand's memory, with no step.
void trv_plan_alias(trv_planner *planner, const trv_value *output, const trv_view *view);

// Aligned memory that lasts from the node's next step to its last.
TRV_MUST_USE trv_status trv_plan_temporary(trv_planner *planner, size_t size,
                                           trv_address *out_address);

// Shares a temporary that holds another form of an operand, such as its quantized rows, with later
// nodes. Call it just after the step that fills it. `form` is any number but 0 that names the form.
TRV_MUST_USE trv_status trv_plan_share(trv_planner *planner, const trv_value *value, uint32_t form,
                                       trv_address address);
bool trv_plan_find_shared(trv_planner *planner, const trv_value *value, uint32_t form,
                          trv_address *out_address);

// Adds a step, with a copy of its arguments.
TRV_MUST_USE trv_status trv_plan_step(trv_planner *planner, trv_step step, const void *arguments,
                                      size_t arguments_size);

// Adds a threaded step that copies between two views of one type.
TRV_MUST_USE trv_status trv_plan_copy(trv_planner *planner, const trv_view *to,
                                      const trv_view *from);

// Adds the steps that fill `to` with the scalar at `fill`, and put `from` in its padded places.
TRV_MUST_USE trv_status trv_plan_pad(trv_planner *planner, trv_view to, trv_view from,
                                     trv_address fill, const trv_pad_attributes *attributes);

// Copies a result from where its transpose by `order` lies dense.
TRV_MUST_USE trv_status trv_plan_transposed_output(trv_planner *planner, const trv_value *value,
                                                   trv_address transposed, const trv_ints *order);

// Adds a threaded step that converts `count` dense elements between plain types.
TRV_MUST_USE trv_status trv_plan_convert(trv_planner *planner, trv_address to, trv_dtype to_dtype,
                                         trv_address from, trv_dtype from_dtype, size_t count);

// A plan for a function, usually a region's, that a step runs with trv_plan_run on a temporary of
// its memory_size. It lives as long as this one.
TRV_MUST_USE trv_status trv_plan_nested(trv_planner *planner, const trv_function *function,
                                        const trv_use *uses, const trv_plan **out_plan);

// For an op with TRV_HAS_EPILOGUE, in place of trv_plan_output: where its kernel writes, and the
// elementwise ops that fusion has attached to it. If a lowering does not ask, they run by
// themselves.
typedef struct trv_result {
    trv_address address;
    const struct trv_program *epilogue; // NULL if there is none.
    size_t scratch_size;                // What trv_result_finish needs.
} trv_result;

TRV_MUST_USE trv_status trv_plan_result(trv_planner *planner, const trv_node *node,
                                        trv_result *out_result);

// Runs the epilogue, if any, over a finished part of the result while that is still in cache:
// `rows` runs of `columns` elements, `pitch` apart, from element `start` on. Every element must be
// finished exactly once. Wider parts cost less. `scratch` is aligned, and is overwritten.
void trv_result_finish(const trv_result *result, const trv_frame *frame, size_t start, size_t rows,
                       size_t columns, size_t pitch, void *scratch);

#endif
