// Opening a back end by its name, and what a session does besides compiling.
#include "runtime/session.h"

#include "backends/cpu/backend.h"
#include "backends/pjrt/backend.h"

// Takes over the back end.
static trv_status create_session(trv_backend *backend, trv_session **out_session) {
    *out_session = trv_allocate(&backend->runtime->allocator, 1, sizeof **out_session);
    if (!*out_session) {
        backend->methods->destroy(backend);
        return trv_out_of_memory();
    }

    **out_session = (trv_session){.runtime = trv_runtime_retain(backend->runtime),
                                  .backend = backend,
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    return TRV_OK;
}

trv_status trv_session_open(trv_runtime *runtime, const char *device, trv_session **out_session) {
    TRV_REQUIRE_ARGUMENT(out_session);
    *out_session = NULL;
    TRV_REQUIRE_ARGUMENT(runtime);

    trv_backend *backend = NULL;
    if (!device || strcmp(device, "cpu") == 0) {
        TRV_TRY(trv_cpu_backend_create(runtime, &backend));
    } else {
        TRV_TRY(trv_pjrt_backend_open(runtime, device, &backend));
    }
    return create_session(backend, out_session);
}

trv_status trv_session_wrap_pjrt(trv_runtime *runtime, const struct PJRT_Api *api,
                                 struct PJRT_Client *client, struct PJRT_Device *device,
                                 trv_session **out_session) {
    TRV_REQUIRE_ARGUMENT(out_session);
    *out_session = NULL;
    TRV_REQUIRE_ARGUMENT(runtime);
    TRV_REQUIRE_ARGUMENT(api);
    TRV_REQUIRE_ARGUMENT(client);

    trv_backend *backend = NULL;
    TRV_TRY(trv_pjrt_backend_wrap(runtime, api, client, device, &backend));
    return create_session(backend, out_session);
}

trv_status trv_runtime_list_devices(trv_runtime *runtime, trv_device_callback *found, void *user) {
    TRV_REQUIRE_ARGUMENT(runtime);
    TRV_REQUIRE_ARGUMENT(found);

    trv_backend *cpu = NULL;
    TRV_TRY(trv_cpu_backend_create(runtime, &cpu));
    found(user, &cpu->device, TRV_OK);
    cpu->methods->destroy(cpu);
    return trv_pjrt_list_devices(runtime, found, user);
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

    trv_worker_destroy(session->worker);
    session->backend->methods->destroy(session->backend);
    trv_communicator_release(session->communicator);
    pthread_mutex_destroy(&session->lock);
    trv_runtime_free_handle(session->runtime, session);
}

trv_runtime *trv_session_runtime(const trv_session *session) {
    return session ? session->runtime : NULL;
}

const trv_device_info *trv_session_get_device_info(const trv_session *session) {
    return session ? &session->backend->device : NULL;
}

trv_status trv_session_set_communicator(trv_session *session, trv_communicator *communicator) {
    TRV_REQUIRE_ARGUMENT(session);
    TRV_REQUIRE(!session->communicator, TRV_INVALID_ARGUMENT,
                "the session has a communicator already");
    session->communicator = trv_communicator_retain(communicator);
    return TRV_OK;
}

trv_communicator *trv_session_communicator(const trv_session *session) {
    return session ? session->communicator : NULL;
}

trv_status trv_session_worker(trv_session *session, trv_worker **out_worker) {
    pthread_mutex_lock(&session->lock);
    trv_status status =
        session->worker ? TRV_OK : trv_worker_create(session->runtime, &session->worker);
    *out_worker = session->worker;
    pthread_mutex_unlock(&session->lock);
    return status;
}

trv_status trv_session_upload(trv_session *session, trv_tensor *tensor, trv_tensor **out_tensor) {
    TRV_REQUIRE_ARGUMENT(out_tensor);
    *out_tensor = NULL;
    TRV_REQUIRE_ARGUMENT(session);
    TRV_REQUIRE_ARGUMENT(tensor);
    TRV_REQUIRE(tensor->type.storage == TRV_DENSE, TRV_UNSUPPORTED,
                "only a dense tensor can be uploaded, found %s", TRV_SHOW_TYPE(&tensor->type));

    trv_backend *backend = session->backend;
    trv_tensor *host = NULL;
    TRV_TRY(trv_tensor_to_host(tensor, &host));
    trv_status status = backend->memory ? backend->methods->upload(backend, host, out_tensor)
                                        : trv_tensor_create(session->runtime, host->type,
                                                            host->data, host->size, out_tensor);
    trv_tensor_release(host);
    return status;
}
