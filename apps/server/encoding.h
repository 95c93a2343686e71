// /v1/embeddings and /v1/rerank: the requests that an encoder answers.
#ifndef TRIVET_APPS_SERVER_ENCODING_H
#define TRIVET_APPS_SERVER_ENCODING_H

#include "server/job.h"

extern const job_kind embedding_job;
extern const job_kind rerank_job;

// Computes some texts of the first job, which then goes to the back of the queue or is finished.
// False if there is none.
bool encoding_step(job_queue *jobs);

#endif
