// A thread that does jobs one after another, in the order in which they were posted.
#ifndef TRV_BASE_WORKER_H
#define TRV_BASE_WORKER_H

#include <pthread.h>

#include "base/runtime.h"

typedef struct trv_worker trv_worker;

// The start of a job's own struct, which `perform` frees.
typedef struct trv_job {
    void (*perform)(struct trv_job *job);
    struct trv_job *next;
} trv_job;

TRV_MUST_USE trv_status trv_worker_create(trv_runtime *runtime, trv_worker **out_worker);

// Waits for the jobs that are left. A job may destroy its own worker, which then ends after them.
void trv_worker_destroy(trv_worker *worker);

pthread_t trv_worker_thread(const trv_worker *worker);

void trv_worker_post(trv_worker *worker, trv_job *job);

#endif
