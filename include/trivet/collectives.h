// Ops among the ranks of the session's communicator: see <trivet/communicator.h>.
//
// They run on the host, in the order in which they were built, and are never removed, merged or
// folded. Every rank gives an operand of the same type. With one rank, compiling removes them.
#ifndef TRIVET_COLLECTIVES_H
#define TRIVET_COLLECTIVES_H

#include <trivet/ops.h>

TRV_BEGIN_DECLARATIONS

// Combines the ranks' elements in the order of the ranks, so that all get the same bits. f16 and
// bf16 are combined as f32, and rounded once. The mean takes floats.
TRV_API trv_value *trv_all_reduce(trv_builder *builder, trv_reduction reduction, trv_value *x);
TRV_API trv_value *trv_all_mean(trv_builder *builder, trv_value *x);

// Joins the ranks' values along `axis`. The result's shape depends on `rank_count`, so the function
// compiles only for a job of that size.
TRV_API trv_value *trv_all_gather(trv_builder *builder, trv_value *x, int axis, size_t rank_count);

// The value of rank `root`.
TRV_API trv_value *trv_broadcast_from(trv_builder *builder, trv_value *x, size_t root);

// No rank passes it before all have reached it.
TRV_API void trv_barrier(trv_builder *builder);

// The number of this rank, as a scalar of i32.
TRV_API trv_value *trv_own_rank(trv_builder *builder);

TRV_END_DECLARATIONS

#endif
