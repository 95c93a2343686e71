// Continuous batching for one language model: which prompts run, and what gives way when the KV
// cache is full. For the engine's thread alone.
#ifndef TRIVET_APPS_SERVER_BATCH_H
#define TRIVET_APPS_SERVER_BATCH_H

#include "server/job.h"

typedef struct batch batch;

batch *batch_create(served_model *model, const server_settings *settings);

// It holds no job any more. Takes NULL too.
void batch_free(batch *self);

// The job's state is a completion.
void batch_add(batch *self, job *work);

// Runs the graph once. False if there is nothing to do until a job comes, is cancelled or is read.
bool batch_step(batch *self);

#endif
