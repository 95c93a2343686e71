// A range of bytes in a text.
#ifndef TRV_TEXT_SPAN_H
#define TRV_TEXT_SPAN_H

#include <stddef.h>

typedef struct trv_span {
    size_t start;
    size_t end; // One past the last byte.
} trv_span;

#endif
