// A job: a request that needs a model, on its way through the threads.
//
//     event loop ---> intake ---> engine
//         ^           reads it    computes it
//         +--------- the outbox -----+
//
// One thread at a time works on a job. The event loop keeps it alive until that thread has called
// job_finish, and meanwhile touches only the outbox.
#ifndef TRIVET_APPS_SERVER_JOB_H
#define TRIVET_APPS_SERVER_JOB_H

#include <pthread.h>
#include <stdatomic.h>

#include "server/fields.h"
#include "server/models.h"

typedef struct job job;

// What one route does with its requests.
typedef struct job_kind {
    model_task task;
    void (*read)(job *work, field body); // Sets `state`, and perhaps the error.
    void (*free)(void *state);
} job_kind;

struct job {
    const job_kind *kind;
    buffer body;
    double arrival; // In seconds.

    served_model *model;
    void *state;
    api_error error;
    bool lacks_memory; // Something is missing from its state or its text.
    job *next;         // In a queue.

    atomic_bool is_cancelled;
    atomic_size_t unsent; // Bytes that were posted, and that the socket has yet to take.

    pthread_mutex_t lock; // Guards the outbox, which is the rest.
    struct event *wake;
    buffer output;
    bool is_stream;
    bool is_finished;
};

// `wake` is made active whenever the outbox changes.
job *job_create(const job_kind *kind, buffer body, struct event *wake);
void job_free(job *work);

// From now on, a shortage of memory on this thread fails this job.
void job_take_up(job *work);

// Whether there is no reason to go on with it.
static inline bool job_is_over(const job *work) {
    return work->error.status || work->lacks_memory || work->is_cancelled;
}

// These move text to the outbox: server-sent events, or the whole body.
void job_post_events(job *work, buffer *events);
void job_post_body(job *work, buffer *body);

// Hands the job back to the event loop, which answers with its error if it has one.
void job_finish(job *work);

// First in, first out. Starts as zeros.
typedef struct job_queue {
    job *first;
    job *last;
} job_queue;

void job_queue_push(job_queue *queue, job *work);
job *job_queue_pop(job_queue *queue); // NULL if it is empty.

#endif
