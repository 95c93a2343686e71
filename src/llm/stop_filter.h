// Lets streamed text through up to the first stop string, and holds back what may yet become one.
#ifndef TRV_LLM_STOP_FILTER_H
#define TRV_LLM_STOP_FILTER_H

#include "base/string.h"

// Stop strings are valid UTF-8 and not empty, so every cut falls between characters.
typedef struct trv_stop_filter {
    const trv_string *strings;
    size_t count;
} trv_stop_filter;

// `text` is what was held back, followed by what is new. Gives the length of its start that can be
// let through, and whether a stop string follows that.
size_t trv_stop_filter_pass(trv_stop_filter filter, trv_string text, bool *out_is_stopped);

#endif
