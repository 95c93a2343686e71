// Typical uses of the public API, for the tests of what it promises whatever goes on around it.
//
// A workload first makes the objects that threads may share, and then uses them. All that it
// computes goes into a digest, which must be the same with failed allocations and other threads.
#ifndef TRV_TESTS_PROMISES_WORKLOADS_H
#define TRV_TESTS_PROMISES_WORKLOADS_H

#include "base/arena.h"
#include "support/test.h"

typedef struct shared_objects {
    trv_session *session;
    trv_module *module;
    trv_executable *executable;
    trv_tensor *tensor;
    trv_model *model;
} shared_objects;

// One user of a workload.
typedef struct client {
    shared_objects shared;
    size_t variant; // Chooses its inputs.
    uint64_t digest;
    trv_arena owned; // Releases what the client has made.

    // If not NULL, each step is made to fail in every way before it may succeed.
    watched_allocator *hindrance;
    size_t failures;
    size_t late_failures; // That may yet come from an earlier step.
} client;

typedef struct workload {
    trv_status (*prepare)(client *self);
    trv_status (*use)(client *self);
} workload;

extern const workload graph_workload;
extern const workload stream_workload;
extern const workload sparse_workload;
extern const workload chat_workload;
extern const workload context_workload;

// An entry in cmocka's list for each workload, which the test gets as its state.
#define WITH_WORKLOAD(test, kind) \
    { #test " (" #kind ")", test, NULL, NULL, (void *)&kind##_workload }
#define FOR_EACH_WORKLOAD(test)                                                           \
    WITH_WORKLOAD(test, graph), WITH_WORKLOAD(test, stream), WITH_WORKLOAD(test, sparse), \
        WITH_WORKLOAD(test, chat), WITH_WORKLOAD(test, context)

// That the workloads read.
void write_model_files(void);

// The client must not move. It takes a reference of its own to each object of `from`, if given.
void client_start(client *self, const client *from, size_t variant);
void client_end(client *self);

// Opens a session, and prepares.
trv_status client_prepare(client *self, trv_runtime *runtime, const workload *work);

// The digest of a client that is alone and unhindered, on one thread.
uint64_t expected_digest(const workload *work, size_t variant);

// For the workloads

// Returns from the calling function if `call` fails, other than by the client's hindrance.
#define STEP(self, call)                              \
    for (size_t spared_ = 0; spared_ != SIZE_MAX;) {  \
        begin_attempt(self, spared_);                 \
        TRV_TRY(end_attempt(self, (call), &spared_)); \
    }

void begin_attempt(client *self, size_t spared);
trv_status end_attempt(client *self, trv_status status, size_t *out_spared);

// A step whose last argument receives a handle of the type trv_KIND, which the client then owns.
#define MAKE(self, kind, name, function, ...) \
    trv_##kind *name = NULL;                  \
    STEP(self, function(__VA_ARGS__, &name))  \
    own_##kind(self, name)

#define OWNED_KINDS(X) X(tensor) X(function) X(module) X(stream) X(context) X(chat) X(generation)
#define DECLARE_OWN(kind) void own_##kind(client *self, trv_##kind *handle);
OWNED_KINDS(DECLARE_OWN)

void note_bytes(client *self, const void *data, size_t size);
void note_tensor(client *self, const trv_tensor *tensor); // Dense or sparse.

// A path of the variant's own. Variant 0 prepares, and has the model files.
const char *client_path(client *self, const char *name);

// Seeded by the client's variant.
trv_status random_matrix(client *self, int64_t rows, int64_t columns, trv_tensor **out_tensor);

#endif
