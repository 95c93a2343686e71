// Constrained decoding: which tokens keep an output on its way to JSON that satisfies a schema.
//
// An output that has got this far can always be finished, so the mask is empty only when the
// output must end. Control tokens are never allowed: the caller allows its stop tokens when the
// output may end, and does not pass them to trv_matcher_accept.
#ifndef TRV_TEXT_GRAMMAR_H
#define TRV_TEXT_GRAMMAR_H

#include "text/tokenizer.h"

// A schema compiled for one vocabulary. It is immutable, and keeps the tokenizer alive.
typedef struct trv_grammar trv_grammar;

// `schema` is the text of a JSON Schema: "true" or "{}" for any JSON, and {"type": "object"} for
// any object. A keyword that is not supported gives TRV_UNSUPPORTED, with its name.
TRV_MUST_USE trv_status trv_grammar_compile(trv_tokenizer *tokenizer, trv_string schema,
                                            trv_grammar **out_grammar);
trv_grammar *trv_grammar_retain(trv_grammar *grammar);
void trv_grammar_release(trv_grammar *grammar);

// A place in one output. It keeps its grammar alive, and serves one thread at a time. It allocates
// only when it is made.
typedef struct trv_matcher trv_matcher;

TRV_MUST_USE trv_status trv_matcher_create(trv_grammar *grammar, trv_matcher **out_matcher);
void trv_matcher_free(trv_matcher *matcher);

// Goes back to the start of an output.
void trv_matcher_reset(trv_matcher *matcher);

// Starts a value in the middle of other text, where one space or line feed may lead to it, and
// moves past what has been written of it. False if no document starts so.
bool trv_matcher_start_within(trv_matcher *matcher, trv_string written);

// Goes to the place of `from`, a matcher of the same grammar.
void trv_matcher_copy(trv_matcher *matcher, const trv_matcher *from);

// Moves past the token. False, with nothing changed, if it is not allowed.
bool trv_matcher_accept(trv_matcher *matcher, int32_t token);

// Sets bit `token % 32` of `mask[token / 32]` for each allowed token, and clears every other bit
// of the `word_count` words.
void trv_matcher_fill_mask(trv_matcher *matcher, uint32_t *mask, size_t word_count);

// The output so far is a whole document.
bool trv_matcher_may_end(const trv_matcher *matcher);

// And no token may follow it.
bool trv_matcher_must_end(const trv_matcher *matcher);

#endif
