// The inside of a session.
#ifndef TRV_RUNTIME_SESSION_H
#define TRV_RUNTIME_SESSION_H

#include "backends/backend.h"

struct trv_session {
    trv_refcount references;
    trv_runtime *runtime;
    trv_backend *backend;
};

#endif
