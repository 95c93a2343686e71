// The threads that read jobs: they parse the JSON, render the template and tokenize, so that
// neither the event loop nor the engine waits for any of that. Large bodies have a thread of their
// own, and so hold up no small one.
#ifndef TRIVET_APPS_SERVER_INTAKE_H
#define TRIVET_APPS_SERVER_INTAKE_H

#include "server/engine.h"

typedef struct intake intake;

// Stop it after a failure too.
TRV_MUST_USE trv_status intake_start(const model_list *models, engine *next_stage,
                                     intake **out_intake);

// Every job has been finished. Takes NULL too.
void intake_stop(intake *readers);

void intake_submit(intake *readers, job *work);

#endif
