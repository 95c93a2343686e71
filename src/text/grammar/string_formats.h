// The values of `format` that are enforced.
#ifndef TRV_TEXT_GRAMMAR_STRING_FORMATS_H
#define TRV_TEXT_GRAMMAR_STRING_FORMATS_H

#include "base/string.h"

// Whatever the pattern matches has the format. It leaves out forms that many readers refuse.
typedef struct trv_string_format {
    const char *name;
    const char *pattern;
    uint32_t most; // Characters.
} trv_string_format;

// NULL for any other, which JSON Schema takes as an annotation.
const trv_string_format *trv_string_format_find(trv_string name);

#endif
