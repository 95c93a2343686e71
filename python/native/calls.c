// Around a call of the library: its status as an exception, and signals while it lasts.
#include "binding.h"

#include <time.h>

// Taking the GIL can mean waiting 5 ms for another thread, so it is not done more often.
#define SECONDS_BETWEEN_CHECKS 0.1

static void set_exception(trv_status status) {
    const char *message = trv_status_message(status);
    PyObject *errors = PyImport_ImportModule("trivet._errors");
    PyObject *error = NULL;
    if (errors) {
        error = PyObject_CallMethod(errors, "from_status", "iy", trv_status_code(status), message);
    }
    if (error) {
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    }
    Py_XDECREF(error);
    Py_XDECREF(errors);
}

PyObject *raise_status(trv_status status) {
    if (!PyErr_Occurred()) {
        set_exception(status);
    }
    trv_status_release(status);
    return NULL;
}

static double coarse_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void watch_begin(signal_watch *watch) {
    watch->last_check = coarse_seconds();
    watch->thread = PyEval_SaveThread();
}

void watch_end(signal_watch *watch) {
    PyEval_RestoreThread(watch->thread);
}

trv_status watch_poll(void *watch) {
    signal_watch *self = watch;
    if (coarse_seconds() - self->last_check < SECONDS_BETWEEN_CHECKS) {
        return TRV_OK;
    }

    watch_end(self);
    bool has_raised = PyErr_CheckSignals() != 0;
    watch_begin(self);
    return has_raised ? trv_status_create(TRV_CANCELLED, "interrupted") : TRV_OK;
}
