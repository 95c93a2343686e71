#include "server/intake.h"

#include <stdlib.h>

#include "report.h"
#include "server/mailbox.h"

#define LANE_COUNT 2

typedef struct lane {
    mailbox inbox;
    const model_list *models;
    engine *next_stage;
} lane;

struct intake {
    lane lanes[LANE_COUNT];
};

static void read_job(const model_list *models, job *work) {
    job_take_up(work);
    json_document *document = NULL;
    field body = {.error = &work->error};
    trv_status status = json_open(buffer_from(&work->body, 0), &document, &body.value);
    if (status) {
        reject(body, "invalid_json", "the body is not valid JSON: %s", trv_status_message(status));
    } else if (!json_is_object(body.value)) {
        reject_type(body, "a JSON object as the body");
    } else {
        work->model = choose_model(models, member_of(body, "model"), work->kind->task);
    }

    if (work->model) {
        work->kind->read(work, body);
    }
    trv_status_release(status);
    json_close(document);
    buffer_free(&work->body);
}

static void *run_lane(void *user) {
    lane *own = user;
    job_queue jobs = {0};
    while (mailbox_take(&own->inbox, true, &jobs) != MAIL_CLOSED) {
        for (job *work; (work = job_queue_pop(&jobs));) {
            if (!job_is_over(work)) {
                read_job(own->models, work);
            }
            if (job_is_over(work)) {
                job_finish(work);
            } else {
                engine_submit(own->next_stage, work);
            }
        }
    }
    return NULL;
}

trv_status intake_start(const model_list *models, engine *next_stage, intake **out_intake) {
    *out_intake = allocate(1, sizeof **out_intake);
    for (lane *own = (*out_intake)->lanes; own < (*out_intake)->lanes + LANE_COUNT; own++) {
        *own = (lane){.models = models, .next_stage = next_stage};
        TRY(mailbox_open(&own->inbox, run_lane, own));
    }
    return TRV_OK;
}

void intake_stop(intake *readers) {
    for (size_t i = 0; readers && i < LANE_COUNT; i++) {
        mailbox_close(&readers->lanes[i].inbox);
    }
    free(readers);
}

void intake_submit(intake *readers, job *work) {
    mailbox_put(&readers->lanes[work->body.size > LARGE_BODY_BYTES].inbox, work);
}
