// The inside of an encoder. Nothing in it changes once it is loaded.
#ifndef TRV_LLM_ENCODERS_ENCODER_H
#define TRV_LLM_ENCODERS_ENCODER_H

#include <trivet/encoder.h>

#include "base/arena.h"
#include "base/refcount.h"
#include "text/tokenizer.h"

struct trv_encoder {
    trv_refcount references;
    trv_runtime *runtime;
    trv_arena arena;
    trv_encoder_info info;

    size_t result_size;
    size_t vocabulary_size; // The model's, which may differ from the tokenizer's.
    bool is_on_device;

    trv_token_layout layout;
    size_t text_room; // The tokens that the layout's special ones leave for the texts.
    uint32_t tokenizer_flags;
    bool cuts_left;
    bool pools_prompt;
    const char *default_prompt; // Or "".

    // Positions count from its id plus 1, and it has its id for a position. May be TRV_NO_TOKEN.
    int32_t padding_token;
};

// The text of the model's prompt of that name. The error lists the names.
TRV_MUST_USE trv_status trv_encoder_find_prompt(const trv_encoder *encoder, trv_string name,
                                                const char **out_text);

#endif
