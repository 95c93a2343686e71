#include "base/event.h"

#include "base/array.h"

typedef struct listener {
    trv_event_callback *callback;
    void *user;
} listener;

// Once `is_done` is set nothing changes, so it is then read without the lock.
struct trv_event {
    trv_refcount references;
    trv_runtime *runtime;
    pthread_t ender;

    pthread_mutex_t lock;
    pthread_cond_t ended;
    atomic_bool is_done;
    trv_status outcome;
    TRV_ARRAY(listener) listeners;
};

trv_status trv_event_create(trv_runtime *runtime, pthread_t ender, trv_event **out_event) {
    TRV_TRY(TRV_NEW(&runtime->allocator, *out_event, 1));
    **out_event = (trv_event){.runtime = trv_runtime_retain(runtime),
                              .ender = ender,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .ended = PTHREAD_COND_INITIALIZER};
    return TRV_OK;
}

trv_event *trv_event_retain(trv_event *event) {
    if (event) {
        trv_refcount_retain(&event->references);
    }
    return event;
}

void trv_event_release(trv_event *event) {
    if (!event || !trv_refcount_release(&event->references)) {
        return;
    }

    trv_status_release(event->outcome);
    trv_free(&event->runtime->allocator, event->listeners.items);
    pthread_cond_destroy(&event->ended);
    pthread_mutex_destroy(&event->lock);
    trv_runtime_free_handle(event->runtime, event);
}

void trv_event_end(trv_event *event, trv_status outcome) {
    pthread_mutex_lock(&event->lock);
    event->outcome = outcome;
    atomic_store_explicit(&event->is_done, true, memory_order_release);
    pthread_cond_broadcast(&event->ended);
    pthread_mutex_unlock(&event->lock);

    for (size_t i = 0; i < event->listeners.count; i++) {
        event->listeners.items[i].callback(event->listeners.items[i].user, outcome);
    }
}

bool trv_event_is_done(const trv_event *event) {
    return event && atomic_load_explicit(&event->is_done, memory_order_acquire);
}

trv_status trv_event_wait(trv_event *event) {
    TRV_REQUIRE_ARGUMENT(event);
    if (trv_event_is_done(event)) {
        return trv_status_retain(event->outcome);
    }
    TRV_REQUIRE(!pthread_equal(event->ender, pthread_self()), TRV_INVALID_ARGUMENT,
                "a callback cannot wait for a run that its own session has yet to finish");

    pthread_mutex_lock(&event->lock);
    while (!trv_event_is_done(event)) {
        pthread_cond_wait(&event->ended, &event->lock);
    }
    pthread_mutex_unlock(&event->lock);
    return trv_status_retain(event->outcome);
}

trv_status trv_event_on_done(trv_event *event, trv_event_callback *callback, void *user) {
    TRV_REQUIRE_ARGUMENT(event);
    TRV_REQUIRE_ARGUMENT(callback);

    pthread_mutex_lock(&event->lock);
    bool is_done = trv_event_is_done(event);
    trv_status status = is_done ? TRV_OK
                                : TRV_ARRAY_PUSH(&event->runtime->allocator, &event->listeners,
                                                 (listener){callback, user});
    pthread_mutex_unlock(&event->lock);

    if (is_done) {
        // The callback may release the event.
        trv_status outcome = trv_status_retain(event->outcome);
        callback(user, outcome);
        trv_status_release(outcome);
    }
    return status;
}
