// Files that are written whole or not at all.
//
// The bytes go to a partial file, which reaches the disk before it is renamed. So a reader finds
// the old file or the new one, even if the writer is killed or the disk is full. The new file keeps
// the old one's permissions, and a link to it stays a link. A device or a pipe is written directly.
#ifndef TRV_BASE_FILE_OUTPUT_H
#define TRV_BASE_FILE_OUTPUT_H

#include "base/partial.h"
#include "base/string.h"

typedef struct trv_file_output {
    const trv_allocator *allocator;
    const char *path;    // Borrowed.
    trv_partial partial; // Zeros if the file is written directly.
    int descriptor;
    uint64_t size;
    bool is_synced;
    bool skips_sync; // Set by the writer of a cache, which is not worth waiting for the disk.
} trv_file_output;

TRV_MUST_USE trv_status trv_file_output_open(const trv_allocator *allocator, const char *path,
                                             trv_file_output *out_output);
TRV_MUST_USE trv_status trv_file_output_write(trv_file_output *output, const void *data,
                                              size_t size);

// Finds out now whether the disk takes what has been written. Closing does this too.
TRV_MUST_USE trv_status trv_file_output_sync(trv_file_output *output);

// Keeps the file if `status`, the outcome of the writing, is TRV_OK. Gives the first error.
TRV_MUST_USE trv_status trv_file_output_close(trv_file_output *output, trv_status status);

// Opens, writes and closes.
TRV_MUST_USE trv_status trv_file_write(const trv_allocator *allocator, const char *path,
                                       trv_string bytes);

#endif
