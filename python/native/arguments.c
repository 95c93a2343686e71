// Plain values on their way between Python and C.
#include "binding.h"

int as_dtype(PyObject *name, void *out_dtype) {
    trv_dtype *dtype = out_dtype;
    const char *text = NULL;
    if (!PyArg_Parse(name, "z", &text)) {
        return false;
    }

    *dtype = text ? trv_dtype_from_name(text) : TRV_DTYPE_NONE;
    if (text && *dtype == TRV_DTYPE_NONE) {
        PyErr_Format(PyExc_ValueError, "expected a type such as 'f16' or 'q8_0', found %R", name);
        return false;
    }
    return true;
}

int as_ints(PyObject *sequence, void *out_ints) {
    trv_ints *ints = out_ints;
    Py_ssize_t count = PySequence_Size(sequence);
    if (count > TRV_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "a tensor has at most %d axes, found %zd", TRV_MAX_RANK,
                     count);
        return false;
    }

    *ints = (trv_ints){.count = (int)count};
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = PySequence_GetItem(sequence, i);
        ints->values[i] = item ? PyLong_AsLongLong(item) : -1;
        Py_XDECREF(item);
        if (ints->values[i] == -1 && PyErr_Occurred()) {
            return false;
        }
    }
    return count >= 0;
}

int as_size(PyObject *number, void *out_size) {
    Py_ssize_t size = PyNumber_AsSsize_t(number, PyExc_OverflowError);
    if (size < 0 && !PyErr_Occurred()) {
        PyErr_Format(PyExc_ValueError, "expected a count, found %zd", size);
    }
    *(size_t *)out_size = (size_t)size;
    return size >= 0;
}

int as_tensor_or_none(PyObject *handle, void *out_tensor) {
    *(trv_tensor **)out_tensor = NULL;
    return handle == Py_None || as_tensor(handle, out_tensor);
}

void *convert_items(PyObject *tuple, int (*convert)(PyObject *, void *), size_t size,
                    size_t *out_count) {
    if (!PyTuple_Check(tuple)) {
        return PyErr_Format(PyExc_TypeError, "expected a tuple, found %R", tuple);
    }

    *out_count = (size_t)PyTuple_Size(tuple);
    char *items = PyMem_Calloc(*out_count + 1, size);
    if (!items) {
        return PyErr_NoMemory();
    }

    for (size_t i = 0; i < *out_count; i++) {
        if (!convert(PyTuple_GetItem(tuple, (Py_ssize_t)i), items + i * size)) {
            PyMem_Free(items);
            return NULL;
        }
    }
    return items;
}

PyObject *list_items(const void *items, size_t count, size_t size,
                     PyObject *(*make)(const void *)) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = make((const char *)items + i * size);
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) != 0) {
            Py_CLEAR(list);
        }
    }
    return list;
}

trv_type make_type(trv_dtype dtype, trv_storage storage, trv_ints dims) {
    trv_type type = {dtype, storage, dims.count};
    memcpy(type.dims, dims.values, sizeof type.dims);
    return type;
}

static PyObject *describe_dim(const void *item) {
    int64_t dim = *(const int64_t *)item;
    return trv_dim_is_symbol(dim) ? Py_NewRef(Py_None) : PyLong_FromLongLong(dim);
}

PyObject *describe_type(const trv_type *type) {
    PyObject *dims = list_items(type->dims, (size_t)type->rank, sizeof *type->dims, describe_dim);
    PyObject *shape = dims ? PyList_AsTuple(dims) : NULL;
    Py_XDECREF(dims);
    return Py_BuildValue("sNO", trv_dtype_name(type->dtype), shape,
                         type->storage == TRV_SPARSE ? Py_True : Py_False);
}
