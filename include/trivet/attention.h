// Attention, rotary embeddings and the paged KV cache. All are composites.
//
// Activations are f32, f16 or bf16. They are computed as f32, and a result has the first one's
// dtype. Query head h reads KV head h / (heads / kv_heads). A query that sees no key gives zeros.
#ifndef TRIVET_ATTENTION_H
#define TRIVET_ATTENTION_H

#include <trivet/graph.h>

TRV_BEGIN_DECLARATIONS

typedef enum trv_rope_pairing {
    TRV_ROPE_HALVES = 0,      // Element i turns with element i + pairs.
    TRV_ROPE_INTERLEAVED = 1, // Element 2i turns with element 2i + 1.
} trv_rope_pairing;

// Turns pairs of x[tokens, heads, size] by the angles whose cos and sin are [tokens, pairs]. The
// elements from 2 * pairs on pass through.
TRV_API trv_value *trv_rope(trv_builder *builder, trv_value *x, trv_value *cos, trv_value *sin,
                            trv_rope_pairing pairing);

typedef struct trv_attention_options {
    size_t size;

    // Multiplies the scores. 0 stands for 1 / sqrt(head size).
    float scale;

    // Unless it is 0, a scaled score s becomes soft_cap * tanh(s / soft_cap).
    float soft_cap;

    // Unless it is 0, a query at position p sees no key at p - window or before.
    int64_t window;

    // A query sees no key after its own position. Paged attention always does this.
    bool causal;
} trv_attention_options;

TRV_API void trv_attention_options_init_sized(trv_attention_options *options, size_t size);
#define trv_attention_options_init(options) \
    trv_attention_options_init_sized(options, sizeof(trv_attention_options))

// softmax(queries keys^T * scale + mask) values, as [batch, heads, query_count, value_size].
//
//     queries [batch, heads, query_count, key_size]
//     keys    [batch, kv_heads, key_count, key_size]
//     values  [batch, kv_heads, key_count, value_size]
//
// `mask` may be NULL, and is broadcast to [batch, heads, query_count, key_count]. It is added to
// the scores or, if it is bool, is true where a key is seen. The last query has the last key's
// position.
TRV_API trv_value *trv_attention(trv_builder *builder, trv_value *queries, trv_value *keys,
                                 trv_value *values, trv_value *mask,
                                 const trv_attention_options *options);

// The same for sequences that lie end to end, each attending to itself, as [tokens, heads,
// value_size].
//
//     queries   [tokens, heads, key_size]
//     keys      [tokens, kv_heads, key_size]
//     values    [tokens, kv_heads, value_size]
//     sequences i32[tokens]
//     bias      [heads, 2 * reach + 1], or NULL
//
// A sequence is a run of equal numbers in `sequences`. A negative one is padding, and gives zeros.
// A key d places after its query has bias[head][reach + d] added to its score. On the CPU, a
// sequence that is too long for the bias fails the run with TRV_OUT_OF_RANGE.
TRV_API trv_value *trv_ragged_attention(trv_builder *builder, trv_value *queries, trv_value *keys,
                                        trv_value *values, trv_value *sequences, trv_value *bias,
                                        const trv_attention_options *options);

// The positions in a block of the cache. A page is a whole number of blocks.
#define TRV_KV_BLOCK 64

// One layer's cache: f32, f16, or i8 with an f16 scale for each 32 elements of a head, which is
// q8_0. Pages need no clearing.
typedef struct trv_kv_cache {
    trv_value *keys;         // [pages, kv_heads, blocks, key_size, 64]
    trv_value *values;       // [pages, kv_heads, blocks, 64, value_size]
    trv_value *key_scales;   // [pages, kv_heads, blocks, ceil(key_size / 32), 64], or NULL
    trv_value *value_scales; // [pages, kv_heads, blocks, ceil(value_size / 32), 64], or NULL
} trv_kv_cache;

// Writes the types of a cache's tensors in the order above, and gives their count: 2 for TRV_F32
// and TRV_F16, 4 for TRV_Q8_0, and otherwise 0. `pages` and `blocks` may be symbols.
TRV_API size_t trv_kv_cache_types(trv_dtype dtype, int64_t pages, int64_t kv_heads, int64_t blocks,
                                  int64_t key_size, int64_t value_size, trv_type out_types[4]);

// Where the tokens of a ragged batch belong. Position p of sequence s is in page
// page_table[s][p / (64 * blocks)]. Entries that no token needs may hold anything. On the CPU, a
// run that needs one out of range fails with TRV_OUT_OF_RANGE.
typedef struct trv_token_places {
    trv_value *positions;  // i32[tokens]
    trv_value *sequences;  // i32[tokens]: a row of the page table, or -1 for padding.
    trv_value *page_table; // i32[sequences, most pages]
} trv_token_places;

// The cache with keys[tokens, kv_heads, key_size] and values[tokens, kv_heads, value_size] stored
// at their places, which should differ. Padding stores nothing. If this is the last use of `cache`,
// it is updated in place.
TRV_API trv_kv_cache trv_kv_cache_write(trv_builder *builder, trv_kv_cache cache, trv_value *keys,
                                        trv_value *values, trv_token_places places);

// Attention of queries[tokens, heads, key_size] over their sequences, up to and including their own
// positions, as [tokens, heads, value_size]. The tokens need not be those last written.
TRV_API trv_value *trv_paged_attention(trv_builder *builder, trv_value *queries, trv_kv_cache cache,
                                       trv_token_places places,
                                       const trv_attention_options *options);

TRV_END_DECLARATIONS

#endif
