#include "server/engine.h"

#include <math.h>
#include <stdlib.h>

#include "report.h"
#include "server/batch.h"
#include "server/encoding.h"
#include "server/mailbox.h"

// One model's work.
typedef struct station {
    batch *answers;  // Of a language model.
    job_queue texts; // Of an encoder.
    bool may_have_work;
    double seconds; // Of the engine's time so far. Time spent idle is not saved up.
} station;

struct engine {
    mailbox inbox;
    const model_list *models;
    station *stations;
    double clock; // The seconds of the station that last had its turn.
};

static void hand_out(engine *self, job_queue *jobs) {
    for (job *work; (work = job_queue_pop(jobs));) {
        station *own = &self->stations[work->model - self->models->items];
        if (own->answers) {
            batch_add(own->answers, work);
        } else {
            job_queue_push(&own->texts, work);
        }
    }

    for (station *own = self->stations; own < self->stations + self->models->count; own++) {
        own->seconds = fmax(own->seconds, self->clock);
        own->may_have_work = true;
    }
}

static station *next_in_turn(const engine *self) {
    station *next = NULL;
    for (station *own = self->stations; own < self->stations + self->models->count; own++) {
        if (own->may_have_work && (!next || own->seconds < next->seconds)) {
            next = own;
        }
    }
    return next;
}

static void take_turn(engine *self, station *own) {
    double start = seconds_now();
    self->clock = own->seconds;
    own->may_have_work = own->answers ? batch_step(own->answers) : encoding_step(&own->texts);
    own->seconds += seconds_now() - start;
}

static void *run_engine(void *user) {
    engine *self = user;
    job_queue jobs = {0};
    for (mail news;
         (news = mailbox_take(&self->inbox, !next_in_turn(self), &jobs)) != MAIL_CLOSED;) {
        if (news == MAIL_NEW) {
            hand_out(self, &jobs);
        }
        take_turn(self, next_in_turn(self));
    }
    return NULL;
}

trv_status engine_start(const model_list *models, const server_settings *settings,
                        engine **out_engine) {
    engine *self = allocate(1, sizeof *self);
    *self = (engine){.models = models, .stations = allocate(models->count, sizeof(station))};
    for (size_t i = 0; i < models->count; i++) {
        if (models->items[i].task == TASK_GENERATE) {
            self->stations[i].answers = batch_create(&models->items[i], settings);
        }
    }

    *out_engine = self;
    return mailbox_open(&self->inbox, run_engine, self);
}

void engine_stop(engine *self) {
    if (!self) {
        return;
    }

    mailbox_close(&self->inbox);
    for (size_t i = 0; i < self->models->count; i++) {
        batch_free(self->stations[i].answers);
    }
    free(self->stations);
    free(self);
}

void engine_submit(engine *self, job *work) {
    mailbox_put(&self->inbox, work);
}

void engine_wake(engine *self) {
    mailbox_put(&self->inbox, NULL);
}
