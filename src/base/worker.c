#include "base/worker.h"

#include "base/threads.h"

struct trv_worker {
    trv_runtime *runtime;
    pthread_t thread;
    bool frees_itself; // Only its own thread sets this.

    pthread_mutex_t lock;
    pthread_cond_t changed;
    trv_job *first;
    trv_job **end; // Where the next job is linked in.
    bool is_closing;
};

static void free_worker(trv_worker *worker) {
    pthread_cond_destroy(&worker->changed);
    pthread_mutex_destroy(&worker->lock);
    trv_runtime_free_handle(worker->runtime, worker);
}

// NULL once the worker is closing and has nothing left to do.
static trv_job *take_job(trv_worker *worker) {
    pthread_mutex_lock(&worker->lock);
    while (!worker->first && !worker->is_closing) {
        pthread_cond_wait(&worker->changed, &worker->lock);
    }

    trv_job *job = worker->first;
    worker->first = job ? job->next : NULL;
    if (!worker->first) {
        worker->end = &worker->first;
    }
    pthread_mutex_unlock(&worker->lock);
    return job;
}

static void *work(void *argument) {
    trv_worker *worker = argument;
    for (trv_job *job = take_job(worker); job; job = take_job(worker)) {
        job->perform(job);
    }

    if (worker->frees_itself) {
        pthread_detach(pthread_self());
        free_worker(worker);
    }
    return NULL;
}

trv_status trv_worker_create(trv_runtime *runtime, trv_worker **out_worker) {
    *out_worker = NULL;
    trv_worker *worker = NULL;
    TRV_TRY(TRV_NEW(&runtime->allocator, worker, 1));
    *worker = (trv_worker){.runtime = trv_runtime_retain(runtime),
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .changed = PTHREAD_COND_INITIALIZER,
                           .end = &worker->first};

    int error = trv_thread_start(work, worker, &worker->thread);
    if (error) {
        free_worker(worker);
        return trv_fail_system(error, "starting the thread for asynchronous runs");
    }

    *out_worker = worker;
    return TRV_OK;
}

void trv_worker_destroy(trv_worker *worker) {
    if (!worker) {
        return;
    }

    pthread_mutex_lock(&worker->lock);
    worker->is_closing = true;
    pthread_cond_signal(&worker->changed);
    pthread_mutex_unlock(&worker->lock);

    if (pthread_equal(worker->thread, pthread_self())) {
        worker->frees_itself = true;
        return;
    }
    pthread_join(worker->thread, NULL);
    free_worker(worker);
}

pthread_t trv_worker_thread(const trv_worker *worker) {
    return worker->thread;
}

void trv_worker_post(trv_worker *worker, trv_job *job) {
    job->next = NULL;
    pthread_mutex_lock(&worker->lock);
    *worker->end = job;
    worker->end = &job->next;
    pthread_cond_signal(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
}
