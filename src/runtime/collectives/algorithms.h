// The collectives on dense memory, among several ranks. They allocate nothing, and a result
// overlaps no operand.
#ifndef TRV_RUNTIME_COLLECTIVES_ALGORITHMS_H
#define TRV_RUNTIME_COLLECTIVES_ALGORITHMS_H

#include "base/cpu.h"
#include "ir/ops/collectives.h"
#include "runtime/collectives/communicator.h"

TRV_MUST_USE trv_status trv_run_all_reduce(trv_communicator *communicator, trv_isa isa,
                                           const trv_all_reduce_attributes *attributes,
                                           const trv_type *type, const void *in, void *out);

TRV_MUST_USE trv_status trv_run_all_gather(trv_communicator *communicator, int axis,
                                           const trv_type *type, const void *in, void *out);

// Here, `in` may be `out`.
TRV_MUST_USE trv_status trv_run_broadcast(trv_communicator *communicator, size_t root,
                                          const trv_type *type, const void *in, void *out);
TRV_MUST_USE trv_status trv_run_barrier(trv_communicator *communicator);

#endif
