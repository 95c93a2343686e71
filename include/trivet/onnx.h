// ONNX's tensor files. Its models are read by trv_module_load.
#ifndef TRIVET_ONNX_H
#define TRIVET_ONNX_H

#include <trivet/tensor.h>

TRV_BEGIN_DECLARATIONS

// Reads a serialized TensorProto, such as the `input_0.pb` of a test data set. The tensor is a copy
// that the caller may write to.
TRV_API TRV_MUST_USE trv_status trv_onnx_load_tensor(trv_runtime *runtime, const char *path,
                                                     trv_tensor **out_tensor);

TRV_END_DECLARATIONS

#endif
