#include "server/mailbox.h"

#include <errno.h>

#include "report.h"

trv_status mailbox_open(mailbox *box, void *(*run)(void *), void *user) {
    *box = (mailbox){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    errno = pthread_create(&box->thread, NULL, run, user);
    box->is_open = errno == 0;
    return box->is_open ? TRV_OK : fail_system("cannot start a thread");
}

static void deliver(mailbox *box, job *work, mail state) {
    pthread_mutex_lock(&box->lock);
    if (work) {
        job_queue_push(&box->jobs, work);
    }
    box->state = state;
    pthread_cond_signal(&box->changed);
    pthread_mutex_unlock(&box->lock);
}

void mailbox_close(mailbox *box) {
    if (box->is_open) {
        deliver(box, NULL, MAIL_CLOSED);
        pthread_join(box->thread, NULL);
        pthread_cond_destroy(&box->changed);
        pthread_mutex_destroy(&box->lock);
    }
}

void mailbox_put(mailbox *box, job *work) {
    deliver(box, work, MAIL_NEW);
}

mail mailbox_take(mailbox *box, bool waits, job_queue *out_jobs) {
    pthread_mutex_lock(&box->lock);
    while (waits && box->state == MAIL_NONE) {
        pthread_cond_wait(&box->changed, &box->lock);
    }

    mail state = box->state;
    *out_jobs = box->jobs;
    box->jobs = (job_queue){0};
    box->state = MAIL_NONE;
    pthread_mutex_unlock(&box->lock);
    return state;
}
