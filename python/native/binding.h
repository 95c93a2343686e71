// What the files of trivet._native share. The module hands the C API to the package with few
// opinions of its own: _native.pyi lists its functions, and the package is the interface.
#ifndef TRIVET_PYTHON_BINDING_H
#define TRIVET_PYTHON_BINDING_H

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdlib.h>
#include <string.h>

#include <trivet/trivet.h>

// Each file's functions.
extern PyMethodDef builder_functions[], dlpack_functions[], encoder_functions[], graph_functions[],
    language_model_functions[], op_functions[], sparse_functions[], tensor_functions[],
    tokenizer_functions[];

// Defines a function of the module, and its row in a table.
#define FUNCTION(name) static PyObject *py_##name(PyObject *Py_UNUSED(module), PyObject *arguments)
#define ROW(name) \
    { #name, py_##name, METH_VARARGS, NULL }

#define WITHOUT_GIL(...)                             \
    do {                                             \
        PyThreadState *saved_ = PyEval_SaveThread(); \
        __VA_ARGS__;                                 \
        PyEval_RestoreThread(saved_);                \
    } while (0)

// handle.c

// A Handle holds one reference to a C object of some kind.
typedef struct handle_kind {
    const char *name;
    void (*release)(void *object);
} handle_kind;

PyObject *create_handle_type(void);

// Takes over `object` and `status`. Gives a Handle, or raises the status.
PyObject *wrap(trv_status status, const handle_kind *kind, void *object);

// A converter for PyArg_ParseTuple's "O&". The object is borrowed from the Handle.
int unwrap(PyObject *handle, const handle_kind *kind, void *out_object);

// NAME_kind, and the converter as_NAME.
#define DEFINE_KIND(name, release)                               \
    static void release_any_##name(void *object) {               \
        release(object);                                         \
    }                                                            \
    const handle_kind name##_kind = {#name, release_any_##name}; \
    int as_##name(PyObject *handle, void *out_object) {          \
        return unwrap(handle, &name##_kind, out_object);         \
    }

#define DECLARE_KIND(name)                \
    extern const handle_kind name##_kind; \
    int as_##name(PyObject *handle, void *out_object)

DECLARE_KIND(builder);
DECLARE_KIND(context);
DECLARE_KIND(encoder);
DECLARE_KIND(executable);
DECLARE_KIND(function);
DECLARE_KIND(generation);
DECLARE_KIND(model);
DECLARE_KIND(runtime);
DECLARE_KIND(session);
DECLARE_KIND(tensor);
DECLARE_KIND(tokenizer);
DECLARE_KIND(value);

// calls.c

// Takes over the status, and gives NULL. An exception that is already set, as by a signal handler
// that ended the call, stays.
PyObject *raise_status(trv_status status);

// Lets a long call run Python's signal handlers now and then.
typedef struct signal_watch {
    PyThreadState *thread;
    double last_check;
} signal_watch;

// These release and take the GIL. In between, watch_poll gives an error if a handler has raised.
void watch_begin(signal_watch *watch);
void watch_end(signal_watch *watch);
trv_status watch_poll(void *watch);

// arguments.c

// Converters to a trv_dtype from its name or None, to a trv_ints, and to a size_t.
int as_dtype(PyObject *name, void *out_dtype);
int as_ints(PyObject *sequence, void *out_ints);
int as_size(PyObject *number, void *out_size);

// The converter to a trv_tensor that takes None for NULL.
int as_tensor_or_none(PyObject *handle, void *out_tensor);

// Converts each item of a tuple to `size` bytes. The array is zeroed first, has one item to spare,
// and is freed with PyMem_Free. NULL after an exception.
void *convert_items(PyObject *tuple, int (*convert)(PyObject *, void *), size_t size,
                    size_t *out_count);

// A list of make(items + i * size).
PyObject *list_items(const void *items, size_t count, size_t size, PyObject *(*make)(const void *));

trv_type make_type(trv_dtype dtype, trv_storage storage, trv_ints dims);

// (dtype, shape, is_sparse), with None for a symbol.
PyObject *describe_type(const trv_type *type);

// tensor.c

// Borrows the memory if it is row-major and aligned, and otherwise copies it. `strides` count
// bytes, and may be NULL. Either way, and on failure too, `release` gets `owner` in the end.
PyObject *import_memory(trv_runtime *runtime, trv_type type, void *data, size_t element_size,
                        const int64_t *strides, void (*release)(void *owner), void *owner);

// builder.c

// The builder of a graph or of a stream, and the lock that lets any thread use it.
typedef struct shared_builder shared_builder;

// Waits for the lock. NULL after an exception, and otherwise builder_leave must follow.
trv_builder *builder_enter(shared_builder *self);
void builder_leave(shared_builder *self);

// The converter to the trv_value in a value's Handle.
int as_operand(PyObject *handle, void *out_value);

// Between those two calls: (handle, type) for what an op function gave, or its error.
PyObject *builder_keep(shared_builder *self, trv_value *value);

#endif
