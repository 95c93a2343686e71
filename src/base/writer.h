// Builds text or bytes in memory.
//
// A writer remembers a failed allocation and ignores what follows, so that its user checks once, at
// the end. What it holds always ends in a NUL that is not counted.
#ifndef TRV_BASE_WRITER_H
#define TRV_BASE_WRITER_H

#include "base/array.h"
#include "base/string.h"

// Start with `trv_writer writer = {allocator}`.
typedef struct trv_writer {
    const trv_allocator *allocator;
    TRV_ARRAY(char) bytes;
    bool failed;
} trv_writer;

void trv_write(trv_writer *writer, const void *data, size_t size);
void trv_write_text(trv_writer *writer, const char *text);
void trv_write_string(trv_writer *writer, trv_string string);
void trv_write_byte(trv_writer *writer, int byte);
TRV_FORMAT(2, 3) void trv_write_format(trv_writer *writer, const char *format, ...);

// Keeps the first `size` bytes.
void trv_writer_truncate(trv_writer *writer, size_t size);

// Valid until the next write.
trv_string trv_writer_string(const trv_writer *writer);

TRV_MUST_USE trv_status trv_writer_status(const trv_writer *writer);
void trv_writer_free(trv_writer *writer);

#endif
