// Handle, the one Python type of the module. That of a dense host tensor is a buffer of bytes.
//
// A forked child has none of its parent's workers, and may have locks that they held. So it neither
// uses nor releases a handle from before the fork. A tensor's bytes stay readable.
#include "binding.h"

#include <pthread.h>

typedef struct handle_object {
    PyObject base;
    const handle_kind *kind;
    void *object;
    unsigned fork_count;
} handle_object;

static PyTypeObject *handle_type;
static unsigned fork_count;

static void count_fork(void) {
    fork_count++;
}

static void destroy(PyObject *object) {
    handle_object self = *(handle_object *)object;
    PyObject_Free(object);
    Py_DECREF(handle_type);
    if (self.fork_count == fork_count) {
        self.kind->release(self.object);
    }
}

static int get_buffer(PyObject *object, Py_buffer *view, int flags) {
    const handle_object *self = (handle_object *)object;
    if (self->kind != &tensor_kind || trv_tensor_type(self->object)->storage != TRV_DENSE) {
        PyErr_SetString(PyExc_BufferError, "only a dense tensor has bytes");
        view->obj = NULL;
        return -1;
    }
    return PyBuffer_FillInfo(view, object, trv_tensor_data(self->object),
                             (Py_ssize_t)trv_tensor_size(self->object), false, flags);
}

PyObject *create_handle_type(void) {
    PyType_Slot slots[] = {{Py_tp_dealloc, destroy}, {Py_bf_getbuffer, get_buffer}, {0}};
    PyType_Spec spec = {"trivet._native.Handle", sizeof(handle_object), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    if (pthread_atfork(NULL, NULL, count_fork) != 0) {
        return PyErr_NoMemory();
    }

    handle_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return (PyObject *)handle_type;
}

PyObject *wrap(trv_status status, const handle_kind *kind, void *object) {
    if (status) {
        return raise_status(status);
    }

    handle_object *self = PyObject_New(handle_object, handle_type);
    if (!self) {
        kind->release(object);
        return NULL;
    }

    self->kind = kind;
    self->object = object;
    self->fork_count = fork_count;
    return &self->base;
}

int unwrap(PyObject *handle, const handle_kind *kind, void *out_object) {
    const handle_object *self = (handle_object *)handle;
    if (!Py_IS_TYPE(handle, handle_type) || self->kind != kind) {
        PyErr_Format(PyExc_TypeError, "expected the handle of a %s, found %R", kind->name, handle);
        return false;
    }
    if (self->fork_count != fork_count) {
        PyErr_SetString(PyExc_RuntimeError,
                        "this Trivet object was made before the process forked, and its threads "
                        "stayed in the parent: make it again in the child");
        return false;
    }

    memcpy(out_object, &self->object, sizeof self->object);
    return true;
}
