// The inside of a communicator.
//
// Everything that ranks do together is a run of rounds. In a round each rank sends every other one
// message:
//
//     | header: what the rank is doing, and whether it has failed | payload, or the error's text |
//
// So all ranks see all headers and come to the same verdict, and whatever two ranks are doing,
// their messages match up: neither waits for one that will not come.
#ifndef TRV_RUNTIME_COLLECTIVES_COMMUNICATOR_H
#define TRV_RUNTIME_COLLECTIVES_COMMUNICATOR_H

#include <pthread.h>
#include <stdatomic.h>

#include <trivet/communicator.h>

#include "base/refcount.h"
#include "tensor/type.h"

// The most bytes in one message's payload. Larger values take several rounds.
#define TRV_PAYLOAD_SIZE ((size_t)256 << 10)

// What a rank is doing. It has no padding, and ranks are in step if its bytes are equal.
typedef struct trv_purpose {
    char name[32];
    int64_t detail; // The axis or the root, or -1.
    int32_t dtype;  // TRV_DTYPE_NONE if there is no operand.
    int32_t rank;
    int64_t dims[TRV_MAX_RANK];
} trv_purpose;

trv_purpose trv_purpose_of(const char *name, int64_t detail, const trv_type *type);

struct trv_communicator {
    trv_refcount references;
    trv_allocator allocator;
    trv_communicator_options options;

    pthread_mutex_t lock; // Held for a whole collective, and guards the rest.
    trv_transfer *transfers;
    char *messages;     // One to each rank, and then one from each.
    trv_status failure; // What has put the ranks out of step for good.

    // The runs that have failed here since the ranks last agreed. Ranks with different counts may
    // have skipped different collectives, so that ones that look alike do not belong together.
    atomic_uint failed_runs;
};

// Bytes for the other ranks. With a `piece` of 0 each gets them all, and otherwise rank r gets up
// to that many from r * piece on.
typedef struct trv_payload {
    const char *data;
    size_t size;
    size_t piece;
} trv_payload;

// One round, with the lock held. Afterwards the other ranks' payloads are there to be read,
// aligned.
TRV_MUST_USE trv_status trv_communicator_round(trv_communicator *communicator,
                                               const trv_purpose *purpose, trv_payload payload);
const char *trv_communicator_received(const trv_communicator *communicator, size_t rank);

// As trv_communicator_agree, for ranks that must also hold the same `digest`. `*flags` becomes the
// union of all ranks' flags.
TRV_MUST_USE trv_status trv_communicator_vote(trv_communicator *communicator, const char *stage,
                                              trv_status status, uint64_t digest, uint64_t *flags);

#endif
