// The cache store: bytes that are slow to make, kept in the runtime's cache folder and then mapped.
//
// Nothing here fails. With no folder, a full or read-only disk, or an entry that is stale or cut
// off, a lookup misses and the caller makes the bytes in memory. Processes may share a folder.
// Entries are dropped, least recently used first, to keep it within the runtime's limit.
#ifndef TRV_FORMATS_CACHE_H
#define TRV_FORMATS_CACHE_H

#include "base/file.h"
#include "base/file_output.h"
#include "base/runtime.h"

typedef struct trv_cache_key {
    const char *kind; // A lower-case word that starts the file's name: "weights".
    uint32_t version; // Of the layout of the bytes.
    uint64_t hash;    // Of all else that they depend on.
} trv_cache_key;

typedef struct trv_cache_entry {
    trv_file *file;   // The caller releases it.
    trv_string bytes; // From the file's offset 0, and so aligned to a page.
} trv_cache_entry;

// False, with the entry cleared, on a miss.
bool trv_cache_find(trv_runtime *runtime, trv_cache_key key, trv_cache_entry *out_entry);

// Streams out a new entry. It remembers a failure and ignores what follows, and must not move.
typedef struct trv_cache_writer {
    trv_runtime *runtime;
    trv_cache_key key;
    char *path;
    trv_file_output output;
    trv_status status;
} trv_cache_writer;

// Makes room for `size` bytes, which may be an estimate. False if they cannot be cached, and then
// there is nothing to commit or abandon.
bool trv_cache_begin(trv_runtime *runtime, trv_cache_key key, uint64_t size,
                     trv_cache_writer *out_writer);

// False once any write has failed. NULL for `data` writes zeros, as padding.
bool trv_cache_append(trv_cache_writer *writer, const void *data, size_t size);

// Publishes the entry and, unless `out_entry` is NULL, maps it. False if anything failed.
bool trv_cache_commit(trv_cache_writer *writer, trv_cache_entry *out_entry);
void trv_cache_abandon(trv_cache_writer *writer);

// Finds and writes an entry with a checksum, which is a miss if any byte has changed. Finding one
// reads all of it. Bytes that are too many for that must be safe to use whatever they hold.
bool trv_cache_find_checked(trv_runtime *runtime, trv_cache_key key, trv_cache_entry *out_entry);
bool trv_cache_store_checked(trv_runtime *runtime, trv_cache_key key, trv_string bytes);

#endif
