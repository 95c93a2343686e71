// ONNX's TensorProto: a header, and elements that lie in it or in another file.
#ifndef TRV_FORMATS_ONNX_TENSOR_H
#define TRV_FORMATS_ONNX_TENSOR_H

#include "base/map.h"
#include "formats/protobuf.h"
#include "tensor/tensor.h"

// A member of TensorProto.DataType.
typedef struct trv_onnx_element_type {
    const char *name;
    trv_dtype dtype; // TRV_DTYPE_NONE if Trivet has none that holds it.
    int packed_bits; // Not 0 for the integers of which a byte holds several. Reading widens them.
} trv_onnx_element_type;

trv_onnx_element_type trv_onnx_element_type_of(int64_t data_type);

typedef struct trv_onnx_tensor {
    trv_string message;
    trv_string name;
    int64_t data_type;
    trv_ints dims;
    bool has_too_many_axes;

    // With external data. A length of 0 is left open.
    bool is_external;
    trv_string location;
    uint64_t offset;
    uint64_t length;
} trv_onnx_tensor;

trv_onnx_tensor trv_onnx_tensor_parse(trv_protobuf_reader reader);

// Where tensors come from.
typedef struct trv_onnx_source {
    trv_runtime *runtime;
    trv_string bytes;
    trv_file *file;   // The file that holds the bytes, or NULL.
    trv_arena *arena; // Keeps the tensors and the files of external data.
    trv_map files;    // Those, by location.
} trv_onnx_source;

// The tensor belongs to the source's arena, and points into its file if it can. Elements that are
// not aligned there are copied or, with `may_give_bytes`, left as u8 with one more axis.
TRV_MUST_USE trv_status trv_onnx_tensor_load(trv_onnx_source *source, const trv_onnx_tensor *header,
                                             bool may_give_bytes, trv_tensor **out_tensor);

#endif
