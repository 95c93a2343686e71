#include "base/threads.h"

#include <signal.h>

int trv_thread_start(void *(*work)(void *argument), void *argument, pthread_t *out_thread) {
    sigset_t all;
    sigset_t host_mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &host_mask);
    int error = pthread_create(out_thread, NULL, work, argument);
    pthread_sigmask(SIG_SETMASK, &host_mask, NULL);
    return error;
}

void trv_first_failure_init(trv_first_failure *failure, size_t part_count) {
    *failure = (trv_first_failure){PTHREAD_MUTEX_INITIALIZER, part_count, TRV_OK};
}

void trv_first_failure_note(trv_first_failure *failure, size_t part, trv_status status) {
    if (!status) {
        return;
    }

    pthread_mutex_lock(&failure->lock);
    trv_status dropped = status;
    if (part < failure->part) {
        dropped = failure->status;
        failure->status = status;
        failure->part = part;
    }
    pthread_mutex_unlock(&failure->lock);
    trv_status_release(dropped);
}

trv_status trv_first_failure_end(trv_first_failure *failure) {
    pthread_mutex_destroy(&failure->lock);
    return failure->status;
}
