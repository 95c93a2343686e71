// Converting elements outside a plan, on the calling thread.
#ifndef TRV_KERNELS_CONVERT_H
#define TRV_KERNELS_CONVERT_H

#include "tensor/tensor.h"

// From any type to a plain one, as the op does, whatever the host's floating-point mode.
void trv_convert_elements(trv_isa isa, trv_dtype to, void *out, trv_dtype from, const void *in,
                          size_t count);

// A new tensor, from a dense one on the host.
TRV_MUST_USE trv_status trv_convert_tensor(const trv_tensor *tensor, trv_dtype dtype,
                                           trv_tensor **out_tensor);

#endif
