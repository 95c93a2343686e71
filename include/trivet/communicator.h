// A communicator joins the ranks of a job: processes or threads that run the same program, each on
// its share of the data. It works over any transport; <trivet/mpi.h> makes one from an MPI_Comm.
//
// Every rank makes the same collective calls in the same order, one at a time. Ranks that find
// themselves in different calls, or with different shapes, all get one error that says so, and
// every later collective on the communicator gives that error again.
//
// Any thread may make those calls, as long as they do not overlap.
#ifndef TRIVET_COMMUNICATOR_H
#define TRIVET_COMMUNICATOR_H

#include <trivet/session.h>

TRV_BEGIN_DECLARATIONS

typedef struct trv_communicator trv_communicator;

// A message to one other rank, and room for the message from it.
typedef struct trv_transfer {
    const void *outgoing;
    size_t outgoing_size; // Never 0, and at most `capacity`.
    void *incoming;
    size_t capacity; // The same on every rank, and below a megabyte.
} trv_transfer;

typedef struct trv_communicator_options {
    size_t size;
    size_t rank; // From 0.
    size_t rank_count;

    // Sends a message to every other rank and receives one from each, all at once, and returns when
    // the buffers are free again. `transfers` has an entry for each rank; the caller's own is
    // empty. Messages between two ranks keep their order. It is called by one thread at a time.
    trv_status (*exchange)(void *user, const trv_transfer *transfers);

    void *user;
    void (*release)(void *user); // May be NULL. Called when the communicator is destroyed.

    // Copied. NULL means the C library's allocator.
    const trv_allocator *allocator;
} trv_communicator_options;

TRV_API void trv_communicator_options_init_sized(trv_communicator_options *options, size_t size);
#define trv_communicator_options_init(options) \
    trv_communicator_options_init_sized(options, sizeof(trv_communicator_options))

TRV_API TRV_MUST_USE trv_status trv_communicator_create(const trv_communicator_options *options,
                                                        trv_communicator **out_communicator);
TRV_API trv_communicator *trv_communicator_retain(trv_communicator *communicator);
TRV_API void trv_communicator_release(trv_communicator *communicator);

// For the four calls below, NULL is a job of one rank.
TRV_API size_t trv_communicator_rank(const trv_communicator *communicator);
TRV_API size_t trv_communicator_rank_count(const trv_communicator *communicator);

// Consumes `status`, and gives every rank the error of the first rank that has one, or TRV_OK.
// `stage` names this place in the program, as in "the end"; its first 31 bytes count.
//
// If all ranks are at the same stage, they can go on afterwards. A rank that has failed by itself
// must call this, wherever the others are: the collective in which they wait then gives its error.
TRV_API TRV_MUST_USE trv_status trv_communicator_agree(trv_communicator *communicator,
                                                       const char *stage, trv_status status);

// Gives every rank the bytes of rank `root`, such as a prompt or a seed. The root only reads them.
TRV_API TRV_MUST_USE trv_status trv_communicator_broadcast(trv_communicator *communicator,
                                                           size_t root, void *data, size_t size);

// From now on, the collectives that the session compiles run among these ranks, and the language
// models that it loads are split among them. A session takes one communicator, before it is shared
// between threads. Without one, it is a job of one rank.
TRV_API TRV_MUST_USE trv_status trv_session_set_communicator(trv_session *session,
                                                             trv_communicator *communicator);

// Borrows the session's communicator, or gives NULL.
TRV_API trv_communicator *trv_session_communicator(const trv_session *session);

TRV_END_DECLARATIONS

#endif
