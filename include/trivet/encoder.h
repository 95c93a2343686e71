// An encoder: a model of the BERT families that turns a text into a vector, or scores a pair.
//
// A text's result has the same bits whatever else is in the call. An encoder may be used from
// several threads at once.
#ifndef TRIVET_ENCODER_H
#define TRIVET_ENCODER_H

#include <trivet/session.h>
#include <trivet/tokenizer.h>

TRV_BEGIN_DECLARATIONS

typedef struct trv_encoder trv_encoder;

// Whether `path` is a Hugging Face folder of a family that trv_encoder_load takes.
TRV_API bool trv_encoder_recognizes(trv_runtime *runtime, const char *path);

typedef struct trv_encoder_options {
    size_t size;

    // The type that weight matrices are converted to. TRV_DTYPE_NONE keeps them as stored.
    trv_dtype weight_dtype;

    // Where texts are cut. 0 means the model's own limit. It may be raised as far as the model has
    // positions.
    size_t max_tokens;
} trv_encoder_options;

TRV_API void trv_encoder_options_init_sized(trv_encoder_options *options, size_t size);
#define trv_encoder_options_init(options) \
    trv_encoder_options_init_sized(options, sizeof(trv_encoder_options))

TRV_API TRV_MUST_USE trv_status trv_encoder_load(trv_session *session, const char *path,
                                                 const trv_encoder_options *options,
                                                 trv_encoder **out_encoder);
TRV_API trv_encoder *trv_encoder_retain(trv_encoder *encoder);
TRV_API void trv_encoder_release(trv_encoder *encoder);

typedef enum trv_encoder_task {
    TRV_ENCODER_EMBEDS = 0,
    TRV_ENCODER_RERANKS = 1,
} trv_encoder_task;

// A text that the model was trained to see before each input of some kind, such as "query".
typedef struct trv_encoder_prompt {
    const char *name;
    const char *text;
} trv_encoder_prompt;

// Lives as long as the encoder, and so does everything that it points to.
typedef struct trv_encoder_info {
    const char *architecture;
    uint64_t parameter_count;
    trv_encoder_task task;
    size_t embedding_size; // 0 for a reranker.
    size_t max_tokens;
    trv_tokenizer *tokenizer;
    trv_executable *executable; // For listing its graph and its plan.

    uint64_t weight_bytes;
    const char *head; // What follows the layers, as in "mean, dense, normalize".
    const trv_encoder_prompt *prompts;
    size_t prompt_count;
} trv_encoder_info;

TRV_API const trv_encoder_info *trv_encoder_get_info(const trv_encoder *encoder);

// UTF-8, which need not end in a NUL.
typedef struct trv_text {
    const char *data;
    size_t size;
} trv_text;

// What became of one text or pair.
typedef struct trv_text_usage {
    size_t tokens;     // That the model saw, its special tokens included.
    size_t cut_tokens; // That were left out to fit the limit.
} trv_text_usage;

typedef struct trv_encoding_options {
    size_t size;

    // Goes before each text, or before a reranker's query: the text itself, or the name of one of
    // the model's prompts. With neither, the model's default prompt is used, if it has one.
    const char *prompt;
    const char *prompt_name;

    // A text or pair over the limit fails the call with TRV_OUT_OF_RANGE, and is not cut.
    bool refuse_long_texts;

    // Called after each batch of some hundred tokens, on the caller's thread, with the number of
    // texts that are done. An error from it ends the call. May be NULL.
    trv_status (*progress)(void *user, size_t done);
    void *user;
} trv_encoding_options;

TRV_API void trv_encoding_options_init_sized(trv_encoding_options *options, size_t size);
#define trv_encoding_options_init(options) \
    trv_encoding_options_init_sized(options, sizeof(trv_encoding_options))

// Both calls take NULL for the default options. After a failure the outputs hold unspecified
// values.

// Writes a row of the embedding size for each text. `capacity` counts floats. `out_usage` has
// `count` elements, or is NULL.
TRV_API TRV_MUST_USE trv_status trv_encoder_embed(trv_encoder *encoder, const trv_text *texts,
                                                  size_t count, const trv_encoding_options *options,
                                                  float *out_embeddings, size_t capacity,
                                                  trv_text_usage *out_usage);

// Writes a score for each document. The higher it is, the better the document answers the query.
TRV_API TRV_MUST_USE trv_status trv_encoder_rerank(trv_encoder *encoder, trv_text query,
                                                   const trv_text *documents, size_t count,
                                                   const trv_encoding_options *options,
                                                   float *out_scores, trv_text_usage *out_usage);

TRV_END_DECLARATIONS

#endif
