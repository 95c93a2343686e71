#include "runtime/session.h"

#include "backends/cpu/backend.h"

static trv_status open_backend(trv_runtime *runtime, const char *device,
                               trv_backend **out_backend) {
    TRV_REQUIRE(strcmp(device, "cpu") == 0, TRV_NOT_FOUND, "unknown device '%s': expected cpu",
                device);
    return trv_cpu_backend_create(runtime, out_backend);
}

trv_status trv_session_open(trv_runtime *runtime, const char *device, trv_session **out_session) {
    TRV_REQUIRE_ARGUMENT(out_session);
    *out_session = NULL;
    TRV_REQUIRE_ARGUMENT(runtime);

    trv_session *session = NULL;
    TRV_TRY(TRV_NEW(&runtime->allocator, session, 1));
    session->runtime = trv_runtime_retain(runtime);

    trv_status status = open_backend(runtime, device ? device : "cpu", &session->backend);
    if (status) {
        trv_session_release(session);
        return status;
    }

    *out_session = session;
    return TRV_OK;
}

trv_session *trv_session_retain(trv_session *session) {
    if (session) {
        trv_refcount_retain(&session->references);
    }
    return session;
}

void trv_session_release(trv_session *session) {
    if (!session || !trv_refcount_release(&session->references)) {
        return;
    }

    if (session->backend) {
        session->backend->methods->destroy(session->backend);
    }
    trv_runtime_free_handle(session->runtime, session);
}

trv_runtime *trv_session_runtime(const trv_session *session) {
    return session->runtime;
}
