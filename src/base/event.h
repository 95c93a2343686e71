// Making and ending events.
#ifndef TRV_BASE_EVENT_H
#define TRV_BASE_EVENT_H

#include <pthread.h>

#include <trivet/event.h>

#include "base/runtime.h"

// `ender` is the thread that will end the event, and so must not wait for it.
TRV_MUST_USE trv_status trv_event_create(trv_runtime *runtime, pthread_t ender,
                                         trv_event **out_event);

// Consumes `outcome`, wakes those who wait, and calls the callbacks. The caller holds a reference.
void trv_event_end(trv_event *event, trv_status outcome);

#endif
