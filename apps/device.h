// The runtime and the session that a command computes with.
#ifndef TRIVET_APPS_DEVICE_H
#define TRIVET_APPS_DEVICE_H

#include <trivet/session.h>

#include "options.h"

// -t and --no-cache, and --device.
extern const option runtime_options[];
extern const option device_options[];

// Where the library keeps packed weights, or NULL.
const char *cache_folder(void);

TRV_MUST_USE trv_status open_runtime(trv_runtime **out_runtime);

// The session keeps its runtime alive: see trv_session_runtime.
TRV_MUST_USE trv_status open_session(trv_session **out_session);

const char *device_name(void);

#endif
