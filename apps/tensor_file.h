// Tensors in files, by their names' extensions: .npy, .mtx and .tns.
#ifndef TRIVET_APPS_TENSOR_FILE_H
#define TRIVET_APPS_TENSOR_FILE_H

#include <trivet/trivet.h>

// As in ".npy", in any case.
bool has_extension(const char *path, const char *extension);

bool is_sparse_file(const char *path);
bool is_tensor_file(const char *path);

// A text file's numbers become `dtype`, if a sparse tensor can hold that. Matrix Market has no
// vectors, so with a `rank` of 1, one row or column is read as a vector.
TRV_MUST_USE trv_status read_tensor_file(trv_runtime *runtime, const char *path, trv_dtype dtype,
                                         int rank, trv_tensor **out_tensor);

// A sparse tensor is made dense for .npy.
TRV_MUST_USE trv_status write_tensor_file(const trv_tensor *tensor, const char *path);

// Elements of f32, as .npy.
TRV_MUST_USE trv_status write_floats(trv_runtime *runtime, trv_type type, const float *elements,
                                     const char *path);

// What `trivet inspect` shows for a .mtx or .tns file.
TRV_MUST_USE trv_status inspect_sparse_file(const char *path);

#endif
