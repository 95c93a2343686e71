// An event tells when an asynchronous run has ended, and how.
//
// It ends once. Any thread may poll it or wait for it, and releasing it does not stop the run.
#ifndef TRIVET_EVENT_H
#define TRIVET_EVENT_H

#include <trivet/status.h>

TRV_BEGIN_DECLARATIONS

typedef struct trv_event trv_event;

TRV_API trv_event *trv_event_retain(trv_event *event);
TRV_API void trv_event_release(trv_event *event);

TRV_API bool trv_event_is_done(const trv_event *event);

// Blocks until the run has ended, and gives its status. Callbacks may still be under way.
TRV_API TRV_MUST_USE trv_status trv_event_wait(trv_event *event);

// `outcome` is borrowed.
typedef void trv_event_callback(void *user, trv_status outcome);

// Has `callback` called once: here and now if the run has ended, and otherwise on the session's
// worker, between two runs and in the order of these calls. It may start runs and release any
// handle. Waiting there for a later run of the same session is an error, since it could never end.
// Releasing a session's last reference waits for a callback that is under way on another thread.
TRV_API TRV_MUST_USE trv_status trv_event_on_done(trv_event *event, trv_event_callback *callback,
                                                  void *user);

TRV_END_DECLARATIONS

#endif
