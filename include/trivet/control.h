// Control flow: calls, loops and branches.
#ifndef TRIVET_CONTROL_H
#define TRIVET_CONTROL_H

#include <trivet/graph.h>

TRV_BEGIN_DECLARATIONS

// A builder for the body of a loop, a branch or a reducer. It takes its arguments with trv_input,
// gives its results with trv_output, and may use any value of the builders around it. It belongs to
// `parent`, which also keeps its errors, and serves one op: do not finish, retain or release it.
TRV_API trv_builder *trv_region(trv_builder *parent);

// Copies the nodes of `function` into the builder.
TRV_API void trv_call(trv_builder *builder, const trv_function *function, trv_value *const *inputs,
                      size_t input_count, trv_value **out_outputs, size_t output_count);

// Both regions take the `count` carried values. `condition` gives a bool scalar, and `body` the
// next values, of the same types. A dimension that both take as TRV_DIM_UNKNOWN may change from
// turn to turn.
TRV_API void trv_while(trv_builder *builder, trv_builder *condition, trv_builder *body,
                       trv_value *const *initial, size_t count, trv_value **out_outputs);

// Runs the branch that the i32 scalar `index` names, or the last if it names none. Branches take
// no arguments, and give the same dtypes and ranks.
TRV_API void trv_case(trv_builder *builder, trv_value *index, trv_builder *const *branches,
                      size_t branch_count, trv_value **out_outputs, size_t output_count);

TRV_END_DECLARATIONS

#endif
