// The inside of a tokenizer. Nothing in it changes once it is open.
#ifndef TRV_TEXT_TOKENIZER_HANDLE_H
#define TRV_TEXT_TOKENIZER_HANDLE_H

#include "text/tokenizer/added.h"
#include "text/tokenizer/pipeline.h"

struct trv_tokenizer {
    trv_refcount references;
    trv_runtime *runtime;
    trv_arena arena;
    trv_writer text; // The vocabulary's, unless that is mapped from the cache.
    trv_vocabulary vocabulary;
    trv_pipeline pipeline;
    trv_added_tokens raw_added;
    trv_added_tokens normalized_added;
};

#endif
