// Builders and their values.
//
// A builder serves one thread at a time, and the GIL does not see to that: a stream computes
// without it. So each has a lock. A value can die on any thread at any moment, and its destructor
// must not wait, so it goes on a list for the holder of the lock. The GIL guards that list.
#include "binding.h"

enum {
    MICROSECONDS_BETWEEN_CHECKS = 50000
};

typedef struct held_value {
    shared_builder *owner;
    trv_value *value;
    struct held_value *next_dead;
} held_value;

struct shared_builder {
    size_t references;  // Its Handle, and each living value.
    trv_stream *stream; // NULL for a graph's builder, whose values need no release.
    trv_builder *builder;
    size_t scope;

    PyThread_type_lock lock;
    unsigned long holder; // The thread that has the lock, or 0.
    held_value *dead;
};

static void release_builder(shared_builder *self) {
    if (--self->references > 0) {
        return;
    }

    if (self->stream) {
        trv_stream_release(self->stream);
    } else {
        trv_builder_release(self->builder);
    }
    if (self->lock) {
        PyThread_free_lock(self->lock);
    }
    PyMem_Free(self);
}

static trv_builder *take(shared_builder *self) {
    self->holder = PyThread_get_thread_ident();
    self->scope = trv_scope_begin(self->builder);
    return self->builder;
}

trv_builder *builder_enter(shared_builder *self) {
    if (self->holder == PyThread_get_thread_ident()) {
        PyErr_SetString(PyExc_RuntimeError, "a finalizer cannot use tensors while they compute");
        return NULL;
    }

    bool has_lock = PyThread_acquire_lock(self->lock, NOWAIT_LOCK);
    while (!has_lock && PyErr_CheckSignals() == 0) {
        WITHOUT_GIL(has_lock = PyThread_acquire_lock_timed(self->lock, MICROSECONDS_BETWEEN_CHECKS,
                                                           true) == PY_LOCK_ACQUIRED);
    }
    return has_lock ? take(self) : NULL;
}

void builder_leave(shared_builder *self) {
    trv_scope_end(self->builder, self->scope, NULL);
    while (self->dead) {
        held_value *dead = self->dead;
        self->dead = dead->next_dead;
        trv_value_release(self->stream ? dead->value : NULL);
        PyMem_Free(dead);
    }

    self->holder = 0;
    PyThread_release_lock(self->lock);
}

static void release_value(held_value *held) {
    shared_builder *self = held->owner;
    held->next_dead = self->dead;
    self->dead = held;
    if (PyThread_acquire_lock(self->lock, NOWAIT_LOCK)) {
        take(self);
        builder_leave(self);
    }
    release_builder(self);
}

DEFINE_KIND(builder, release_builder)
DEFINE_KIND(value, release_value)

int as_operand(PyObject *handle, void *out_value) {
    held_value *held = NULL;
    if (!as_value(handle, &held)) {
        return false;
    }
    *(trv_value **)out_value = held->value;
    return true;
}

PyObject *builder_keep(shared_builder *self, trv_value *value) {
    trv_status status = trv_builder_status(self->builder);
    if (status) {
        return raise_status(status);
    }

    held_value *held = PyMem_Malloc(sizeof *held);
    if (!held) {
        return PyErr_NoMemory();
    }

    self->references++;
    *held = (held_value){self, self->stream ? trv_value_retain(value) : value};
    PyObject *handle = wrap(TRV_OK, &value_kind, held);
    return Py_BuildValue("NN", handle, handle ? describe_type(trv_value_type(value)) : NULL);
}

// A stream runs only when it is told to, since recording holds the GIL.
static trv_status open_builder(shared_builder *self, trv_session *session, bool is_stream) {
    if (!is_stream) {
        return trv_builder_create(trv_session_runtime(session), &self->builder);
    }

    trv_stream_options options;
    trv_stream_options_init(&options);
    options.queue_limit = SIZE_MAX;
    trv_status status = trv_stream_create(session, &options, &self->stream);
    self->builder = trv_stream_builder(self->stream);
    return status;
}

FUNCTION(builder_create) {
    trv_session *session = NULL;
    int is_stream = false;
    if (!PyArg_ParseTuple(arguments, "O&p", as_session, &session, &is_stream)) {
        return NULL;
    }

    shared_builder *self = PyMem_Malloc(sizeof *self);
    if (!self) {
        return PyErr_NoMemory();
    }

    *self = (shared_builder){.references = 1, .lock = PyThread_allocate_lock()};
    trv_status status = self->lock ? open_builder(self, session, is_stream)
                                   : trv_status_create(TRV_OUT_OF_MEMORY, "out of memory");
    if (status) {
        release_builder(self);
        return raise_status(status);
    }
    return wrap(TRV_OK, &builder_kind, self);
}

FUNCTION(builder_finish) {
    shared_builder *self = NULL;
    PyObject *tuple = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O", as_builder, &self, &tuple)) {
        return NULL;
    }

    size_t count = 0;
    trv_value **outputs = convert_items(tuple, as_operand, sizeof *outputs, &count);
    trv_builder *builder = outputs ? builder_enter(self) : NULL;
    for (size_t i = 0; builder && i < count; i++) {
        trv_output(builder, NULL, outputs[i]);
    }
    PyMem_Free(outputs);
    if (!builder) {
        return NULL;
    }

    trv_function *function = NULL;
    trv_status status = trv_builder_finish(builder, &function);
    builder_leave(self);
    return wrap(status, &function_kind, function);
}

FUNCTION(stream_read) {
    shared_builder *self = NULL;
    trv_value *value = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&", as_builder, &self, as_operand, &value) ||
        !builder_enter(self)) {
        return NULL;
    }

    trv_tensor *tensor = NULL;
    trv_status status = TRV_OK;
    WITHOUT_GIL(status = trv_stream_read(self->stream, value, &tensor));
    builder_leave(self);
    return wrap(status, &tensor_kind, tensor);
}

FUNCTION(stream_flush) {
    shared_builder *self = NULL;
    if (!PyArg_ParseTuple(arguments, "O&", as_builder, &self) || !builder_enter(self)) {
        return NULL;
    }

    trv_status status = TRV_OK;
    WITHOUT_GIL(status = trv_stream_flush(self->stream));
    builder_leave(self);
    return status ? raise_status(status) : Py_NewRef(Py_None);
}

PyMethodDef builder_functions[] = {
    ROW(builder_create), ROW(builder_finish), ROW(stream_read), ROW(stream_flush), {0},
};
