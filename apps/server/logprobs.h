// Log-probabilities as JSON. A chat lists an object for each token, and a text completion has four
// lists side by side.
#ifndef TRIVET_APPS_SERVER_LOGPROBS_H
#define TRIVET_APPS_SERVER_LOGPROBS_H

#include <trivet/generation.h>

#include "buffer.h"

// Starts as zeros. The lists have no brackets yet.
typedef struct logprobs {
    buffer tokens;
    buffer scores;
    buffer alternatives;
    buffer offsets;
    size_t offset; // Of the next token, in characters from the start of the prompt.
} logprobs;

// A log-probability that is NaN stands for none.
void logprobs_add(logprobs *list, bool is_chat, const trv_tokenizer *tokenizer,
                  const trv_piece *piece);

// Appends the object, and empties the lists.
void logprobs_move(logprobs *list, bool is_chat, buffer *to);

size_t logprobs_size(const logprobs *list);
void logprobs_free(logprobs *list);

// Empty for an id that the tokenizer lacks.
text_view token_bytes(const trv_tokenizer *tokenizer, int32_t token);

#endif
