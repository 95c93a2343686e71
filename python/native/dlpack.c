// Tensors to and from DLPack capsules.
#include "binding.h"

#include <unistd.h>

#include "dlpack.h"

static const dl_element elements[] = {
    [TRV_BOOL] = {DL_BOOL, 8, 1},  [TRV_I8] = {DL_INT, 8, 1},       [TRV_I16] = {DL_INT, 16, 1},
    [TRV_I32] = {DL_INT, 32, 1},   [TRV_I64] = {DL_INT, 64, 1},     [TRV_U8] = {DL_UINT, 8, 1},
    [TRV_U16] = {DL_UINT, 16, 1},  [TRV_U32] = {DL_UINT, 32, 1},    [TRV_U64] = {DL_UINT, 64, 1},
    [TRV_F16] = {DL_FLOAT, 16, 1}, [TRV_BF16] = {DL_BFLOAT, 16, 1}, [TRV_F32] = {DL_FLOAT, 32, 1},
    [TRV_F64] = {DL_FLOAT, 64, 1},
};

static bool read_type(const dl_tensor *source, trv_type *out_type) {
    *out_type = (trv_type){.rank = source->rank};
    for (trv_dtype dtype = TRV_BOOL; dtype <= TRV_F64; dtype++) {
        if (memcmp(&elements[dtype], &source->element, sizeof source->element) == 0) {
            out_type->dtype = dtype;
        }
    }

    if (source->device_type != DL_DEVICE_CPU && source->device_type != DL_DEVICE_PINNED) {
        PyErr_Format(PyExc_BufferError, "expected an array on the CPU, found DLPack device type %d",
                     source->device_type);
    } else if (out_type->dtype == TRV_DTYPE_NONE) {
        PyErr_Format(PyExc_TypeError, "Trivet has no type for DLPack's code %d with %d bits",
                     source->element.code, source->element.bits);
    } else if (source->rank < 0 || source->rank > TRV_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "a tensor has at most %d axes, found %d", TRV_MAX_RANK,
                     source->rank);
    } else {
        for (int axis = 0; axis < source->rank; axis++) {
            out_type->dims[axis] = source->dims[axis];
        }
        return true;
    }
    return false;
}

static void delete_plain(void *managed) {
    dl_plain *self = managed;
    if (self->deleter) {
        self->deleter(self);
    }
}

static void delete_versioned(void *managed) {
    dl_versioned *self = managed;
    if (self->deleter) {
        self->deleter(self);
    }
}

// Trivet never writes to memory that it has borrowed, so read-only memory serves as well.
FUNCTION(tensor_from_dlpack) {
    trv_runtime *runtime = NULL;
    PyObject *capsule = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O", as_runtime, &runtime, &capsule)) {
        return NULL;
    }

    bool is_versioned = PyCapsule_IsValid(capsule, DL_VERSIONED_NAME);
    void *managed = PyCapsule_GetPointer(capsule, is_versioned ? DL_VERSIONED_NAME : DL_PLAIN_NAME);
    if (!managed) {
        return NULL;
    }
    if (is_versioned && ((dl_versioned *)managed)->major != 1) {
        return PyErr_Format(PyExc_BufferError, "expected DLPack version 1, found %u",
                            ((dl_versioned *)managed)->major);
    }

    const dl_tensor *source =
        is_versioned ? &((dl_versioned *)managed)->tensor : &((dl_plain *)managed)->tensor;
    const char *used = is_versioned ? "used_" DL_VERSIONED_NAME : "used_" DL_PLAIN_NAME;
    trv_type type;
    if (!read_type(source, &type) || PyCapsule_SetName(capsule, used) != 0) {
        return NULL;
    }

    size_t element_size = source->element.bits / 8;
    int64_t strides[TRV_MAX_RANK];
    for (int axis = 0; source->strides && axis < type.rank; axis++) {
        strides[axis] = (int64_t)((uint64_t)source->strides[axis] * element_size);
    }
    return import_memory(runtime, type, (void *)((uintptr_t)source->data + source->byte_offset),
                         element_size, source->strides ? strides : NULL,
                         is_versioned ? delete_versioned : delete_plain, managed);
}

// Holds no Python object, so that any thread can delete it at any time.
typedef struct exported {
    dl_plain plain;
    dl_versioned versioned;
    int64_t dims[TRV_MAX_RANK];
    int64_t strides[TRV_MAX_RANK];
    trv_tensor *tensor;
    pid_t process; // A forked child does not release the tensor: see handle.c.
} exported;

static void free_exported(exported *self) {
    if (self->process == getpid()) {
        trv_tensor_release(self->tensor);
    }
    free(self);
}

static void free_plain(dl_plain *self) {
    free_exported(self->owner);
}

static void free_versioned(dl_versioned *self) {
    free_exported(self->owner);
}

// A capsule that was consumed has another name.
static void destroy_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, DL_VERSIONED_NAME)) {
        free_versioned(PyCapsule_GetPointer(capsule, DL_VERSIONED_NAME));
    } else if (PyCapsule_IsValid(capsule, DL_PLAIN_NAME)) {
        free_plain(PyCapsule_GetPointer(capsule, DL_PLAIN_NAME));
    }
}

FUNCTION(tensor_to_dlpack) {
    trv_tensor *tensor = NULL;
    int is_versioned = false;
    int is_copy = false;
    if (!PyArg_ParseTuple(arguments, "O&pp", as_tensor, &tensor, &is_versioned, &is_copy)) {
        return NULL;
    }

    const trv_type *type = trv_tensor_type(tensor);
    if (type->storage != TRV_DENSE || type->dtype > TRV_F64) {
        return PyErr_Format(PyExc_BufferError, "DLPack cannot hold a sparse or quantized tensor");
    }
    exported *self = malloc(sizeof *self);
    if (!self) {
        return PyErr_NoMemory();
    }

    dl_tensor described = {trv_tensor_data(tensor),
                           DL_DEVICE_CPU,
                           0,
                           type->rank,
                           elements[type->dtype],
                           self->dims,
                           self->strides};
    *self = (exported){
        .plain = {described, self, free_plain},
        .versioned = {1, 0, self, free_versioned, is_copy ? DL_IS_COPY : DL_READ_ONLY, described},
        .tensor = trv_tensor_retain(tensor),
        .process = getpid(),
    };
    uint64_t stride = 1;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        self->dims[axis] = type->dims[axis];
        self->strides[axis] = (int64_t)stride;
        stride *= (uint64_t)type->dims[axis];
    }

    PyObject *capsule = is_versioned
                            ? PyCapsule_New(&self->versioned, DL_VERSIONED_NAME, destroy_capsule)
                            : PyCapsule_New(&self->plain, DL_PLAIN_NAME, destroy_capsule);
    if (!capsule) {
        free_exported(self);
    }
    return capsule;
}

PyMethodDef dlpack_functions[] = {
    ROW(tensor_from_dlpack),
    ROW(tensor_to_dlpack),
    {0},
};
