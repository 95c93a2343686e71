#include "tensor_file.h"

#include <string.h>
#include <strings.h>

#include "report.h"

bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

bool is_sparse_file(const char *path) {
    return has_extension(path, ".mtx") || has_extension(path, ".mm") ||
           has_extension(path, ".tns") ||
           (has_extension(path, ".gz") && (strstr(path, ".mtx.") || strstr(path, ".tns.")));
}

bool is_tensor_file(const char *path) {
    return has_extension(path, ".npy") || (is_sparse_file(path) && !has_extension(path, ".gz"));
}

static trv_status make_vector(trv_tensor **tensor) {
    trv_tensor *matrix = *tensor;
    const trv_type *type = trv_tensor_type(matrix);
    trv_sparse_options options;
    trv_sparse_options_init(&options);
    options.format = type->storage == TRV_DENSE ? TRV_FORMAT_DENSE : NULL;

    trv_status status =
        trv_sparse_reduce(TRV_REDUCE_SUM, matrix, TRV_INTS(type->dims[1] == 1), &options, tensor);
    trv_tensor_release(matrix);
    return status;
}

trv_status read_tensor_file(trv_runtime *runtime, const char *path, trv_dtype dtype, int rank,
                            trv_tensor **out_tensor) {
    if (has_extension(path, ".pb")) {
        return trv_onnx_load_tensor(runtime, path, out_tensor);
    }
    if (!is_sparse_file(path)) {
        return trv_npy_load(runtime, path, out_tensor);
    }

    trv_sparse_options options;
    trv_sparse_options_init(&options);
    if (dtype == TRV_F32 || dtype == TRV_F64 || dtype == TRV_I32 || dtype == TRV_I64 ||
        dtype == TRV_BOOL) {
        options.dtype = dtype;
    }
    TRY(trv_sparse_load(runtime, path, &options, out_tensor));

    const trv_type *type = trv_tensor_type(*out_tensor);
    bool is_line = type->rank == 2 && (type->dims[0] == 1 || type->dims[1] == 1);
    return rank == 1 && is_line ? make_vector(out_tensor) : TRV_OK;
}

trv_status write_floats(trv_runtime *runtime, trv_type type, const float *elements,
                        const char *path) {
    size_t size = sizeof *elements;
    for (int axis = 0; axis < type.rank; axis++) {
        size *= (size_t)type.dims[axis];
    }

    trv_tensor *tensor = NULL;
    TRY(trv_tensor_create(runtime, type, elements, size, &tensor));
    trv_status status = trv_npy_save(tensor, path);
    trv_tensor_release(tensor);
    return status;
}

trv_status write_tensor_file(const trv_tensor *tensor, const char *path) {
    if (is_sparse_file(path)) {
        return trv_sparse_save(tensor, path);
    }
    if (trv_tensor_type(tensor)->storage != TRV_SPARSE) {
        return trv_npy_save(tensor, path);
    }

    trv_sparse_options options;
    trv_sparse_options_init(&options);
    options.format = TRV_FORMAT_DENSE;
    trv_tensor *dense = NULL;
    TRY(annotate(trv_sparse_convert(tensor, &options, &dense),
                 format_text("%s would be dense (.mtx and .tns are not)", path)));
    trv_status status = trv_npy_save(dense, path);
    trv_tensor_release(dense);
    return status;
}
