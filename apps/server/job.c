#include "server/job.h"

#include <stdlib.h>

#include <event2/event.h>

#include "report.h"

job *job_create(const job_kind *kind, buffer body, struct event *wake) {
    job *work = allocate(1, sizeof *work);
    *work = (job){kind, body, seconds_now(), .lock = PTHREAD_MUTEX_INITIALIZER, .wake = wake};
    return work;
}

void job_free(job *work) {
    event_free(work->wake);
    pthread_mutex_destroy(&work->lock);
    buffer_free(&work->output);
    free(work);
}

void job_take_up(job *work) {
    flag_shortages(&work->lacks_memory);
}

// Text with a part missing is never sent.
static void post(job *work, buffer *text, bool is_stream) {
    pthread_mutex_lock(&work->lock);
    if (!job_is_over(work)) {
        append_view(&work->output, buffer_from(text, 0));
    }
    if (!job_is_over(work)) {
        work->unsent += text->size;
        work->is_stream = is_stream;
        event_active(work->wake, 0, 0);
    }
    pthread_mutex_unlock(&work->lock);
    buffer_truncate(text, 0);
}

void job_post_events(job *work, buffer *events) {
    if (events->size > 0) {
        post(work, events, true);
    }
}

void job_post_body(job *work, buffer *body) {
    post(work, body, false);
}

void job_finish(job *work) {
    flag_shortages(NULL);
    if (work->lacks_memory) {
        refuse_for_memory(&work->error);
    }

    buffer_free(&work->body);
    if (work->state) {
        work->kind->free(work->state);
    }

    pthread_mutex_lock(&work->lock);
    work->is_finished = true;
    event_active(work->wake, 0, 0);
    pthread_mutex_unlock(&work->lock);
}

void job_queue_push(job_queue *queue, job *work) {
    work->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = work;
    queue->last = work;
}

job *job_queue_pop(job_queue *queue) {
    job *work = queue->first;
    queue->first = work ? work->next : NULL;
    return work;
}
