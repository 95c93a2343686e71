// The weight file of an ML Program. Each part starts at a multiple of 64 bytes.
//
//     | u32 count, u32 version | record | elements | record | elements | ...
//     record: u32 0xDEADBEEF, u32 element type, u64 size of the elements, u64 their offset
#ifndef TRV_EXPORT_COREML_WEIGHTS_H
#define TRV_EXPORT_COREML_WEIGHTS_H

#include "base/array.h"
#include "base/map.h"
#include "tensor/type.h"

typedef struct trv_coreml_blob {
    trv_dtype dtype;
    trv_string bytes;
    uint64_t offset; // Of its record.
} trv_coreml_blob;

// Start with `{.places = {allocator}}`, where the allocator is an arena's.
typedef struct trv_coreml_weights {
    trv_map places; // In `blobs`, by their bytes.
    TRV_ARRAY(trv_coreml_blob) blobs;
} trv_coreml_weights;

// Borrows elements of f16 or f32, and gives the offset that names them. Equal ones are stored once.
TRV_MUST_USE trv_status trv_coreml_weights_add(trv_coreml_weights *weights, trv_dtype dtype,
                                               trv_string bytes, uint64_t *out_offset);

TRV_MUST_USE trv_status trv_coreml_weights_save(const trv_coreml_weights *weights,
                                                const char *path);

#endif
