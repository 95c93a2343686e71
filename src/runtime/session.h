// The inside of a session.
#ifndef TRV_RUNTIME_SESSION_H
#define TRV_RUNTIME_SESSION_H

#include <trivet/communicator.h>

#include "backends/backend.h"
#include "base/worker.h"

struct trv_session {
    trv_refcount references;
    trv_runtime *runtime;
    trv_backend *backend;
    trv_communicator *communicator; // May be NULL.

    pthread_mutex_t lock; // Guards the next.
    trv_worker *worker;
};

// Borrows the thread for asynchronous runs, which the first call starts.
TRV_MUST_USE trv_status trv_session_worker(trv_session *session, trv_worker **out_worker);

#endif
