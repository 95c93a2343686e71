// A completion in OpenAI's shapes. Each function appends to the request's output.
#ifndef TRIVET_APPS_SERVER_COMPLETION_JSON_H
#define TRIVET_APPS_SERVER_COMPLETION_JSON_H

#include "server/completion.h"

void append_whole_answer(job *work);

// A stream: a choice's role or echo, then what it has grown by and how it ends, and last the usage.
void append_first_event(job *work, choice *one);
void append_events(job *work, choice *one);
void append_last_events(job *work);

#endif
