// Dense tensors over the memory of Python objects.
#include "binding.h"

DEFINE_KIND(tensor, trv_tensor_release)

static bool is_row_major(const trv_type *type, size_t element_size, const int64_t *strides) {
    uint64_t expected = element_size;
    for (int axis = type->rank - 1; strides && axis >= 0; axis--) {
        if (type->dims[axis] != 1 && (uint64_t)strides[axis] != expected) {
            return false;
        }
        expected *= (uint64_t)type->dims[axis];
    }
    return true;
}

// Gives the end of what it wrote.
static char *gather(char *to, const char *from, const int64_t *dims, const int64_t *strides,
                    int rank, size_t run) {
    if (rank == 0) {
        return (char *)memcpy(to, from, run) + run;
    }
    if (rank == 1 && run == sizeof(float)) {
        for (int64_t i = 0; i < dims[0]; i++) {
            memcpy(to + i * sizeof(float), from + i * strides[0], sizeof(float));
        }
        return to + dims[0] * sizeof(float);
    }

    for (int64_t i = 0; i < dims[0]; i++) {
        to = gather(to, from + i * strides[0], dims + 1, strides + 1, rank - 1, run);
    }
    return to;
}

static trv_status copy_memory(trv_runtime *runtime, trv_type type, const void *data,
                              size_t element_size, const int64_t *strides,
                              trv_tensor **out_tensor) {
    trv_status status = trv_tensor_create(runtime, type, NULL, 0, out_tensor);
    if (status || trv_tensor_size(*out_tensor) == 0) {
        return status;
    }

    // The last axes are copied as one run, as far as they have no gaps.
    size_t run = element_size;
    int rank = type.rank;
    for (; rank > 0 && (!strides || strides[rank - 1] == (int64_t)run); rank--) {
        run *= (size_t)type.dims[rank - 1];
    }
    gather(trv_tensor_data(*out_tensor), data, type.dims, strides, rank, run);
    return TRV_OK;
}

PyObject *import_memory(trv_runtime *runtime, trv_type type, void *data, size_t element_size,
                        const int64_t *strides, void (*release)(void *owner), void *owner) {
    // If this wraps, the library refuses the type.
    size_t size = element_size;
    for (int axis = 0; axis < type.rank; axis++) {
        size *= (size_t)type.dims[axis];
    }

    trv_tensor *tensor = NULL;
    trv_status status = TRV_OK;
    bool borrows = size > 0 && (uintptr_t)data % element_size == 0 &&
                   is_row_major(&type, element_size, strides);
    if (borrows) {
        status = trv_tensor_borrow(runtime, type, data, size, release, owner, &tensor);
    } else {
        WITHOUT_GIL(status = copy_memory(runtime, type, data, element_size, strides, &tensor));
    }

    if (status || !borrows) {
        release(owner);
    }
    return wrap(status, &tensor_kind, tensor);
}

// The last reference to a tensor may go on any thread, and after Python has ended.
static void release_view(void *view) {
    if (Py_IsInitialized() || PyGILState_GetThisThreadState()) {
        PyGILState_STATE state = PyGILState_Ensure();
        PyBuffer_Release(view);
        PyGILState_Release(state);
    }
    free(view);
}

FUNCTION(tensor_from_buffer) {
    trv_runtime *runtime = NULL;
    PyObject *array = NULL;
    trv_type type = {0};
    if (!PyArg_ParseTuple(arguments, "O&OO&", as_runtime, &runtime, &array, as_dtype,
                          &type.dtype)) {
        return NULL;
    }

    // The format is not asked for, so NumPy gives bfloat16 too.
    Py_buffer *view = malloc(sizeof *view);
    if (!view || PyObject_GetBuffer(array, view, PyBUF_STRIDES) != 0) {
        PyObject *failure = view ? NULL : PyErr_NoMemory();
        free(view);
        return failure;
    }

    type.rank = view->ndim;
    if (type.rank > TRV_MAX_RANK) {
        release_view(view);
        return PyErr_Format(PyExc_ValueError, "a tensor has at most %d axes, found %d",
                            TRV_MAX_RANK, type.rank);
    }

    int64_t strides[TRV_MAX_RANK];
    for (int axis = 0; axis < type.rank; axis++) {
        type.dims[axis] = view->shape[axis];
        strides[axis] = view->strides[axis];
    }
    return import_memory(runtime, type, view->buf, (size_t)view->itemsize, strides, release_view,
                         view);
}

FUNCTION(tensor_type) {
    trv_tensor *tensor = NULL;
    if (!PyArg_ParseTuple(arguments, "O&", as_tensor, &tensor)) {
        return NULL;
    }
    return describe_type(trv_tensor_type(tensor));
}

PyMethodDef tensor_functions[] = {
    ROW(tensor_from_buffer),
    ROW(tensor_type),
    {0},
};
