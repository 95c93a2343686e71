// A thread, and the jobs that others leave for it. While there are none, it sleeps.
#ifndef TRIVET_APPS_SERVER_MAILBOX_H
#define TRIVET_APPS_SERVER_MAILBOX_H

#include "server/job.h"

typedef enum mail {
    MAIL_NONE,
    MAIL_NEW,
    MAIL_CLOSED,
} mail;

typedef struct mailbox {
    bool is_open;
    pthread_t thread;
    pthread_mutex_t lock; // Guards the rest.
    pthread_cond_t changed;
    job_queue jobs;
    mail state;
} mailbox;

// Starts the thread, which returns once it has taken MAIL_CLOSED.
TRV_MUST_USE trv_status mailbox_open(mailbox *box, void *(*run)(void *), void *user);

// Waits for the thread. Does nothing to a mailbox of zeros.
void mailbox_close(mailbox *box);

// With NULL, only wakes the thread.
void mailbox_put(mailbox *box, job *work);

// Takes all of the jobs.
mail mailbox_take(mailbox *box, bool waits, job_queue *out_jobs);

#endif
