// Named tensors that lie in mapped files: what GGUF and safetensors have in common.
//
// An archive lives in an arena, which keeps its files mapped.
#ifndef TRV_FORMATS_ARCHIVE_H
#define TRV_FORMATS_ARCHIVE_H

#include "base/array.h"
#include "base/map.h"
#include "tensor/tensor.h"

// The arguments of trv_tensor_from_file, already checked.
typedef struct trv_archive_entry {
    trv_string name;
    trv_type type; // Row-major: the last axis runs fastest.
    trv_file *file;
    uint64_t offset;
} trv_archive_entry;

typedef struct trv_archive {
    trv_arena *arena;
    TRV_ARRAY(trv_archive_entry) entries;
    trv_map places;

    // A hash of each file's size, time and header. It changes when a file is rewritten.
    uint64_t fingerprint;
} trv_archive;

void trv_archive_init(trv_archive *archive, trv_arena *arena);

// Adds a file, whose header is its first `header_size` bytes, to the fingerprint.
void trv_archive_note_header(trv_archive *archive, const trv_file *file, size_t header_size);

// Checks that the type is valid, that the tensor lies inside its file and that its name is new.
TRV_MUST_USE trv_status trv_archive_add(trv_archive *archive, trv_archive_entry entry);

// NULL if there is none.
const trv_archive_entry *trv_archive_find(const trv_archive *archive, trv_string name);

#endif
