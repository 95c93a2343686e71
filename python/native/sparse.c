// Sparse tensors to and from their arrays, and einsum.
//
// The arrays are dense tensors: the values, the starts, and then the indices along each axis. Those
// that a scheme lacks are None.
#include "binding.h"

enum {
    VALUES,
    STARTS,
    INDICES,
};

static void release_parts(void *owner) {
    trv_tensor **parts = owner;
    for (size_t i = 0; i < INDICES + TRV_MAX_RANK; i++) {
        trv_tensor_release(parts[i]);
    }
    free(parts);
}

// The length of a part, or -1 if the scheme lacks it.
static int64_t part_length(const trv_sparse_arrays *arrays, const trv_type *type, int part) {
    int major_axis = arrays->scheme == TRV_SPARSE_CSC;
    if (part == STARTS) {
        return arrays->scheme == TRV_SPARSE_COO ? -1 : type->dims[major_axis] + 1;
    }
    bool is_implied = arrays->scheme != TRV_SPARSE_COO && part == INDICES + major_axis;
    return is_implied ? -1 : (int64_t)arrays->count;
}

static trv_status borrow(trv_runtime *runtime, trv_sparse_scheme scheme, trv_ints dims,
                         trv_tensor **parts, trv_tensor **out_tensor) {
    const trv_tensor *some_indices = parts[scheme == TRV_SPARSE_COO ? INDICES : STARTS];
    if (!parts[VALUES] || !some_indices) {
        return trv_status_create(TRV_INVALID_ARGUMENT, "the sparse array lacks a part");
    }

    const trv_type *values = trv_tensor_type(parts[VALUES]);
    trv_type type = make_type(values->dtype, TRV_SPARSE, dims);
    trv_sparse_arrays arrays = {scheme, trv_tensor_type(some_indices)->dtype,
                                (size_t)values->dims[0], .values = trv_tensor_data(parts[VALUES])};
    for (int part = VALUES; part < INDICES + type.rank; part++) {
        int64_t length = part_length(&arrays, &type, part);
        const trv_type *found = parts[part] ? trv_tensor_type(parts[part]) : NULL;
        bool fits = found && found->rank == 1 && found->dims[0] == length &&
                    (part == VALUES || found->dtype == arrays.index_dtype);
        if (length >= 0 && !fits) {
            return trv_status_create(TRV_INVALID_ARGUMENT,
                                     "the parts of the sparse array disagree in length or type");
        }
        if (length >= 0 && part != VALUES) {
            *(part == STARTS ? &arrays.starts : &arrays.indices[part - INDICES]) =
                trv_tensor_data(parts[part]);
        }
    }
    return trv_sparse_borrow(runtime, type, &arrays, release_parts, parts, out_tensor);
}

FUNCTION(sparse_from_parts) {
    trv_runtime *runtime = NULL;
    int scheme = 0;
    trv_ints dims;
    PyObject *tuple = NULL;
    if (!PyArg_ParseTuple(arguments, "O&iO&O", as_runtime, &runtime, &scheme, as_ints, &dims,
                          &tuple)) {
        return NULL;
    }

    size_t count = 0;
    trv_tensor **given = convert_items(tuple, as_tensor_or_none, sizeof *given, &count);
    trv_tensor **parts = given ? calloc(INDICES + TRV_MAX_RANK, sizeof *parts) : NULL;
    for (size_t i = 0; parts && i < count && i < INDICES + TRV_MAX_RANK; i++) {
        parts[i] = trv_tensor_retain(given[i]);
    }
    PyMem_Free(given);
    if (!parts) {
        return PyErr_Occurred() ? NULL : PyErr_NoMemory();
    }

    trv_tensor *tensor = NULL;
    trv_status status = TRV_OK;
    WITHOUT_GIL(status = borrow(runtime, (trv_sparse_scheme)scheme, dims, parts, &tensor));
    if (status) {
        release_parts(parts);
    }
    return wrap(status, &tensor_kind, tensor);
}

static void release_tensor(void *tensor) {
    trv_tensor_release(tensor);
}

static PyObject *lend_part(trv_runtime *runtime, trv_tensor *tensor,
                           const trv_sparse_arrays *arrays, int part) {
    const trv_type *type = trv_tensor_type(tensor);
    const void *data = part == VALUES   ? arrays->values
                       : part == STARTS ? arrays->starts
                                        : arrays->indices[part - INDICES];
    int64_t length = part_length(arrays, type, part);
    if (length < 0 || (length > 0 && !data)) {
        Py_RETURN_NONE;
    }

    trv_dtype dtype = part == VALUES ? type->dtype : arrays->index_dtype;
    size_t element_size = trv_type_size(&TRV_SCALAR(dtype));
    return import_memory(runtime, TRV_TYPE(dtype, length), (void *)data, element_size, NULL,
                         release_tensor, trv_tensor_retain(tensor));
}

// A tensor in one of the three schemes: this one, or a copy.
static trv_status make_plain(trv_tensor *tensor, trv_sparse_arrays *out_arrays,
                             trv_tensor **out_tensor) {
    trv_status status = trv_sparse_get_arrays(tensor, out_arrays);
    if (!status) {
        *out_tensor = trv_tensor_retain(tensor);
        return TRV_OK;
    }
    trv_status_release(status);

    // A hypersparse matrix may have more rows than CSR can afford.
    const trv_type *type = trv_tensor_type(tensor);
    bool fits_csr = type->rank == 2 && strncmp(trv_sparse_format(tensor).text, "Dense", 5) == 0;
    trv_sparse_options options;
    trv_sparse_options_init(&options);
    options.format = fits_csr ? TRV_FORMAT_CSR : "SparseCOO(Element)";
    status = trv_sparse_convert(tensor, &options, out_tensor);
    return status ? status : trv_sparse_get_arrays(*out_tensor, out_arrays);
}

FUNCTION(sparse_to_parts) {
    trv_runtime *runtime = NULL;
    trv_tensor *tensor = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&", as_runtime, &runtime, as_tensor, &tensor)) {
        return NULL;
    }

    trv_sparse_arrays arrays = {0};
    trv_tensor *plain = NULL;
    trv_status status = TRV_OK;
    WITHOUT_GIL(status = make_plain(tensor, &arrays, &plain));

    int count = INDICES + trv_tensor_type(tensor)->rank;
    PyObject *parts = status ? raise_status(status) : PyTuple_New(count);
    for (int part = 0; parts && part < count; part++) {
        PyObject *lent = lend_part(runtime, plain, &arrays, part);
        if (!lent || PyTuple_SetItem(parts, part, lent) != 0) {
            Py_CLEAR(parts);
        }
    }
    trv_tensor_release(plain);
    return Py_BuildValue("inN", arrays.scheme, (Py_ssize_t)arrays.count, parts);
}

FUNCTION(einsum) {
    const char *spec = NULL;
    const char *semiring = NULL;
    PyObject *tuple = NULL;
    trv_tensor *mask = NULL;
    if (!PyArg_ParseTuple(arguments, "sOsO&", &spec, &tuple, &semiring, as_tensor_or_none, &mask)) {
        return NULL;
    }

    size_t count = 0;
    const trv_tensor **operands = convert_items(tuple, as_tensor, sizeof *operands, &count);
    if (!operands) {
        return NULL;
    }

    trv_einsum_options options;
    trv_einsum_options_init(&options);
    trv_status status = trv_semiring_from_name(semiring, &options.semiring);
    options.mask = mask;
    options.ignore_fills = options.semiring != TRV_PLUS_TIMES;

    trv_tensor *result = NULL;
    if (!status) {
        WITHOUT_GIL(status = trv_einsum(spec, operands, count, &options, &result));
    }
    PyMem_Free(operands);
    return wrap(status, &tensor_kind, result);
}

PyMethodDef sparse_functions[] = {
    ROW(sparse_from_parts),
    ROW(sparse_to_parts),
    ROW(einsum),
    {0},
};
