// Tensors to and from NumPy's .npy files.
//
// NumPy has no bf16, and saves JAX's as two raw bytes ("<V2"). Trivet reads and writes it that way.
#ifndef TRIVET_NPY_H
#define TRIVET_NPY_H

#include <trivet/tensor.h>

TRV_BEGIN_DECLARATIONS

// Reads format versions 1 to 3, in either byte order and in C or Fortran order. The tensor is a
// row-major copy that the caller may write to.
TRV_API TRV_MUST_USE trv_status trv_npy_load(trv_runtime *runtime, const char *path,
                                             trv_tensor **out_tensor);

// Writes a dense tensor in host memory, of any type that is not quantized. The file appears whole
// or not at all.
TRV_API TRV_MUST_USE trv_status trv_npy_save(const trv_tensor *tensor, const char *path);

TRV_END_DECLARATIONS

#endif
