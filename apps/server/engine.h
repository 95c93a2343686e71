// The engine: the one thread that computes, for every model, on the runtime's one pool.
//
// It works in short steps, and gives the next to the model that has had the least time.
#ifndef TRIVET_APPS_SERVER_ENGINE_H
#define TRIVET_APPS_SERVER_ENGINE_H

#include "server/job.h"

typedef struct engine engine;

// Stop it after a failure too.
TRV_MUST_USE trv_status engine_start(const model_list *models, const server_settings *settings,
                                     engine **out_engine);

// Every job has been finished. Takes NULL too.
void engine_stop(engine *self);

// The job has been read, without an error.
void engine_submit(engine *self, job *work);

// Says that a job has been cancelled, or that its reader has caught up.
void engine_wake(engine *self);

#endif
