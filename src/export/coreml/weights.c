#include "export/coreml/weights.h"

#include "base/arithmetic.h"
#include "base/file_output.h"

enum {
    FILE_VERSION = 2,
    PART_SIZE = 64,
    BLOB_F16 = 1,
    BLOB_F32 = 2,
};

typedef struct record {
    uint32_t sentinel;
    uint32_t element_type;
    uint64_t size;
    uint64_t offset;
    uint8_t reserved[PART_SIZE - 24];
} record;

static uint64_t next_offset(const trv_coreml_weights *weights) {
    if (weights->blobs.count == 0) {
        return PART_SIZE;
    }
    const trv_coreml_blob *last = &weights->blobs.items[weights->blobs.count - 1];
    return last->offset + sizeof(record) + trv_round_up(last->bytes.size, PART_SIZE);
}

trv_status trv_coreml_weights_add(trv_coreml_weights *weights, trv_dtype dtype, trv_string bytes,
                                  uint64_t *out_offset) {
    uintptr_t place = 0;
    if (trv_map_get(&weights->places, bytes, &place) &&
        weights->blobs.items[place].dtype == dtype) {
        *out_offset = weights->blobs.items[place].offset;
        return TRV_OK;
    }

    *out_offset = next_offset(weights);
    TRV_TRY(TRV_ARRAY_PUSH(weights->places.allocator, &weights->blobs,
                           (trv_coreml_blob){dtype, bytes, *out_offset}));
    return trv_map_put(&weights->places, bytes, weights->blobs.count - 1);
}

static trv_status write_blobs(const trv_coreml_weights *weights, trv_file_output *file) {
    static const char padding[PART_SIZE];
    uint32_t header[PART_SIZE / sizeof(uint32_t)] = {(uint32_t)weights->blobs.count, FILE_VERSION};
    TRV_TRY(trv_file_output_write(file, header, sizeof header));

    for (size_t i = 0; i < weights->blobs.count; i++) {
        const trv_coreml_blob *blob = &weights->blobs.items[i];
        record head = {0xDEADBEEF, blob->dtype == TRV_F16 ? BLOB_F16 : BLOB_F32, blob->bytes.size,
                       blob->offset + sizeof(record)};
        TRV_TRY(trv_file_output_write(file, padding, blob->offset - file->size));
        TRV_TRY(trv_file_output_write(file, &head, sizeof head));
        TRV_TRY(trv_file_output_write(file, blob->bytes.data, blob->bytes.size));
    }
    return TRV_OK;
}

trv_status trv_coreml_weights_save(const trv_coreml_weights *weights, const char *path) {
    trv_file_output file;
    TRV_TRY(trv_file_output_open(weights->places.allocator, path, &file));
    return trv_file_output_close(&file, write_blobs(weights, &file));
}
