// A tensor: a type and the memory that holds its elements, on the host or on a device.
//
// Several threads may read a tensor at once. Nothing else may use it while it is written.
#ifndef TRIVET_TENSOR_H
#define TRIVET_TENSOR_H

#include <trivet/runtime.h>
#include <trivet/type.h>

TRV_BEGIN_DECLARATIONS

typedef struct trv_tensor trv_tensor;

// How an operation or a run uses a tensor.
typedef enum trv_use {
    TRV_READ_ONLY = 0,
    TRV_READ_WRITE = 1, // Its last use: the memory may be overwritten, or become a result.
    TRV_NOT_INIT = 2,   // A result, which holds nothing yet.
} trv_use;

// Copies `size` bytes, which must be exactly what trv_type_size gives. With NULL for `data` and a
// size of 0, the tensor is filled with zeros.
TRV_API TRV_MUST_USE trv_status trv_tensor_create(trv_runtime *runtime, trv_type type,
                                                  const void *data, size_t size,
                                                  trv_tensor **out_tensor);

// Uses the caller's memory, aligned for its elements, without a copy. `release`, which may be NULL,
// is called with `owner` once the memory is no longer needed. It is not called on failure.
TRV_API TRV_MUST_USE trv_status trv_tensor_borrow(trv_runtime *runtime, trv_type type, void *data,
                                                  size_t size, void (*release)(void *owner),
                                                  void *owner, trv_tensor **out_tensor);

TRV_API trv_tensor *trv_tensor_retain(trv_tensor *tensor);
TRV_API void trv_tensor_release(trv_tensor *tensor);

TRV_API const trv_type *trv_tensor_type(const trv_tensor *tensor);
TRV_API size_t trv_tensor_size(const trv_tensor *tensor); // In bytes.

// The elements of a dense tensor in host memory, and NULL for any other. Like the next two, it
// first waits for an asynchronous run that makes the tensor. If that fails, it gives NULL.
TRV_API void *trv_tensor_data(const trv_tensor *tensor);

// A host tensor with the same elements: another reference to this one, or a copy from its device.
TRV_API TRV_MUST_USE trv_status trv_tensor_to_host(trv_tensor *tensor, trv_tensor **out_tensor);

// Copies the elements of a dense tensor, from wherever it lies. `size` is the tensor's.
TRV_API TRV_MUST_USE trv_status trv_tensor_read(const trv_tensor *tensor, void *data, size_t size);

TRV_END_DECLARATIONS

#endif
