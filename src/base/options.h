// Options structs across the library's border. Each starts with its size, and the caller's may come
// from older headers, and be shorter than the library's, or from newer ones, and be longer.
#ifndef TRV_BASE_OPTIONS_H
#define TRV_BASE_OPTIONS_H

#include "base/status.h"

// Copies a caller's options, which may be NULL, over `defaults`, which the init function has
// filled. Fields that the library does not know must be zero.
TRV_MUST_USE trv_status trv_options_copy(void *defaults, const void *options);

// Fills exactly `size` bytes of a caller's struct: with `source` as far as both reach, then with
// zeros. Does nothing if either is NULL.
void trv_options_fill(void *options, size_t size, const void *source);

#endif
