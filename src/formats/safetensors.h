// safetensors: a u64 length, a JSON header of that length, and the tensors' bytes.
#ifndef TRV_FORMATS_SAFETENSORS_H
#define TRV_FORMATS_SAFETENSORS_H

#include "formats/archive.h"
#include "formats/json.h"

// Adds a file's tensors to the archive. `out_metadata`, which may be NULL, gets the header's object
// of free text, or NULL if it has none. Errors name the path.
TRV_MUST_USE trv_status trv_safetensors_open(trv_archive *archive, const char *path,
                                             const trv_json **out_metadata);

// Adds the tensors of the shards in `folder` that its index, the JSON file `index_name`, lists.
TRV_MUST_USE trv_status trv_safetensors_open_shards(trv_archive *archive, const char *folder,
                                                    const char *index_name);

typedef struct trv_safetensors_tensor {
    const char *name;
    trv_type type; // Dense, of a plain dtype.
    const void *data;
} trv_safetensors_tensor;

// `metadata` holds a key, its text, the next key and so on, and ends with NULL. It may be NULL.
TRV_MUST_USE trv_status trv_safetensors_write(const trv_allocator *allocator, const char *path,
                                              const trv_safetensors_tensor *tensors, size_t count,
                                              const char *const *metadata);

#endif
