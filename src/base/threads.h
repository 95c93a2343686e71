// What the pool, its loops and the workers share.
#ifndef TRV_BASE_THREADS_H
#define TRV_BASE_THREADS_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/status.h"

// As pthread_create. The thread has every signal blocked, so that the host's handlers run on the
// host's own threads.
int trv_thread_start(void *(*work)(void *argument), void *argument, pthread_t *out_thread);

// The error of the lowest of a loop's parts that fail, which does not depend on their timing.
typedef struct trv_first_failure {
    pthread_mutex_t lock;
    atomic_size_t part; // Those from here on need not run.
    trv_status status;
} trv_first_failure;

void trv_first_failure_init(trv_first_failure *failure, size_t part_count);

// Consumes the status, which may be TRV_OK.
void trv_first_failure_note(trv_first_failure *failure, size_t part, trv_status status);

// Once the loop has ended.
TRV_MUST_USE trv_status trv_first_failure_end(trv_first_failure *failure);

#endif
