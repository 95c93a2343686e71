// A language model: weights and a compiled graph, shared by any number of contexts.
//
// A model may be used from several threads at once.
#ifndef TRIVET_MODEL_H
#define TRIVET_MODEL_H

#include <trivet/sampling.h>
#include <trivet/session.h>
#include <trivet/tokenizer.h>

TRV_BEGIN_DECLARATIONS

typedef struct trv_model trv_model;

typedef enum trv_shape_mode {
    TRV_SHAPES_AUTOMATIC = 0, // Static only if the device or the graph needs it.
    TRV_SHAPES_DYNAMIC = 1,   // Chunks of any length, and a KV cache that grows page by page.
    TRV_SHAPES_STATIC = 2,    // A few padded lengths, and a KV cache of fixed size.
} trv_shape_mode;

typedef struct trv_model_options {
    size_t size;

    // The type that weight matrices are converted to. TRV_DTYPE_NONE keeps them as stored.
    trv_dtype weight_dtype;

    // TRV_F16, the default, TRV_F32 or TRV_Q8_0.
    trv_dtype kv_dtype;

    // The most tokens in a context. 0 means as many as the model was trained for and, with static
    // shapes, no more than 4096.
    size_t context_length;

    // The most bytes that the KV caches of all contexts take together. 0 means the machine's
    // memory. Only the pages in use take any.
    uint64_t kv_limit;

    trv_shape_mode shapes;

    // The lengths that a prefill is cut and padded to with static shapes. The default is 32, 128
    // and 512.
    trv_ints prefill_lengths;

    // For callers that work with token ids alone.
    bool skip_tokenizer;

    // The rest is for devices, and the CPU back end ignores it.

    // With TRV_F16, linear layers take and give f16, and so do the logits until they reach the
    // host. The default is TRV_F32.
    trv_dtype activation_dtype;

    // A prefill returns while its last run is under way, and a failure of that reaches the next
    // call.
    bool asynchronous_prefill;

    // The decode steps that the device runs in a row, sampling for itself, before the host looks at
    // them. It changes the speed and no token. The default is 1, and the most 32.
    size_t device_steps;
} trv_model_options;

TRV_API void trv_model_options_init_sized(trv_model_options *options, size_t size);
#define trv_model_options_init(options) \
    trv_model_options_init_sized(options, sizeof(trv_model_options))

// `path` is a GGUF file or a Hugging Face folder.
TRV_API TRV_MUST_USE trv_status trv_model_load(trv_session *session, const char *path,
                                               const trv_model_options *options,
                                               trv_model **out_model);

// What a graph does not say about itself. Everything is copied or retained.
typedef struct trv_model_definition {
    size_t size;

    // Its functions follow docs/language-model-graphs.md.
    trv_module *module;

    size_t context_length; // The most tokens in a context.
    size_t page_size;      // The positions that one page of the state tensors holds.

    // The rest is optional.
    const char *architecture;
    uint64_t parameter_count;
    uint64_t weight_bytes;

    // As in trv_compile_options.
    uint64_t cache_key;

    trv_tokenizer *tokenizer;
    const char *chat_template;

    const int32_t *stop_tokens;
    size_t stop_token_count;
    const trv_sampling *sampling;

    // Never sampled, whatever a context's settings are.
    const int32_t *suppressed_tokens;
    size_t suppressed_token_count;
} trv_model_definition;

TRV_API void trv_model_definition_init_sized(trv_model_definition *definition, size_t size);
#define trv_model_definition_init(definition) \
    trv_model_definition_init_sized(definition, sizeof(trv_model_definition))

// A model from a graph of one's own. Of the options, `kv_limit`, `shapes`, `prefill_lengths` and
// those for devices apply, and `context_length` may lower the definition's.
TRV_API TRV_MUST_USE trv_status trv_model_create(trv_session *session,
                                                 const trv_model_definition *definition,
                                                 const trv_model_options *options,
                                                 trv_model **out_model);

TRV_API trv_model *trv_model_retain(trv_model *model);
TRV_API void trv_model_release(trv_model *model);

// Lives as long as the model, and so does everything that it points to.
typedef struct trv_model_info {
    const char *architecture;
    uint64_t parameter_count;
    uint64_t weight_bytes;

    size_t vocabulary_size;
    size_t context_length;
    size_t embedding_size;           // 0 if the model takes only token ids.
    size_t per_layer_embedding_size; // For all layers together. 0 if the model has none.

    trv_shape_mode shapes; // Dynamic or static.
    size_t page_size;
    uint64_t page_bytes;

    trv_tokenizer *tokenizer;  // May be NULL.
    const char *chat_template; // May be NULL.
    const int32_t *stop_tokens;
    size_t stop_token_count;
    const int32_t *suppressed_tokens;
    size_t suppressed_token_count;

    trv_executable *executable;
} trv_model_info;

TRV_API const trv_model_info *trv_model_get_info(const trv_model *model);

// What a new context starts with.
TRV_API void trv_model_get_sampling_sized(const trv_model *model, trv_sampling *out_sampling,
                                          size_t size);
#define trv_model_get_sampling(model, out_sampling) \
    trv_model_get_sampling_sized(model, out_sampling, sizeof(trv_sampling))

// The bytes of KV cache that the model's contexts hold now. A shared page counts once.
TRV_API uint64_t trv_model_kv_bytes(const trv_model *model);

// Writes a row for each token, as trv_context_prefill_embeddings takes them. The capacities count
// floats. `out_per_layer` may be NULL.
TRV_API TRV_MUST_USE trv_status trv_model_embed_tokens(trv_model *model, const int32_t *tokens,
                                                       size_t count, float *out_embeddings,
                                                       size_t capacity, float *out_per_layer,
                                                       size_t per_layer_capacity);

TRV_END_DECLARATIONS

#endif
