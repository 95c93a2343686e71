// The names of one graph, or of one call of a function, while it is translated.
#ifndef TRV_IMPORT_ONNX_SCOPE_H
#define TRV_IMPORT_ONNX_SCOPE_H

#include "import/onnx/translation.h"

typedef struct trv_onnx_scope {
    trv_map names;
    struct trv_onnx_scope *outer; // The graph around a subgraph, whose names it sees.

    // Inside a function: the node that called it, to which attributes may refer.
    trv_onnx_site *caller;
} trv_onnx_scope;

// The caller's op that stands in for the site's node.
trv_onnx_translation trv_onnx_translate_custom;

#endif
