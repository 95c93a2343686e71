// The limits on input, set well above real use. docs/limits.md has a row for each, and
// .ci/check_limits.py compares the two.
#ifndef TRV_BASE_LIMITS_H
#define TRV_BASE_LIMITS_H

#include <stddef.h>
#include <stdint.h>

#define TRV_LIMIT_THREADS 1024

// The ranks of a job. Each has a buffer for every other.
#define TRV_LIMIT_RANKS 1024

// Levels of nesting in anything parsed or built: JSON, schemas, regions. Code that recurses over
// input stops here, within a small thread's stack.
#define TRV_LIMIT_NESTING 128

// Module JSON takes four levels for each region, so that any module that is saved also loads.
#define TRV_LIMIT_MODULE_JSON_NESTING (9 + 4 * TRV_LIMIT_NESTING)

// The text of one JSON document, whose strings and lists are counted in 32 bits.
#define TRV_LIMIT_JSON_BYTES UINT32_MAX

// ---- Tensors and graphs ----

// The product of a tensor's non-zero dimensions. Byte sizes and strides therefore never overflow.
#define TRV_LIMIT_ELEMENTS (INT64_C(1) << 48)

// The values that one scatter or reduction combines at once.
#define TRV_LIMIT_REGION_OPERANDS 64

// The ops and values of an imported module once its calls are inlined. Calls that double at each
// level would otherwise fill any memory.
#define TRV_LIMIT_IMPORTED_OPS (1 << 23)

// The attributes of a StableHLO custom call, counting each element of an array.
#define TRV_LIMIT_CUSTOM_ATTRIBUTES 65536

// Subgraphs and calls of functions inside each other in an ONNX model.
#define TRV_LIMIT_ONNX_NESTING 32

// ---- Sparse tensors ----

// The tasks of a Shard, whose numbers take 24 bits of each position's slot.
#define TRV_LIMIT_SHARD_TASKS (1 << 20)

#define TRV_LIMIT_EINSUM_OPERANDS 16

// The indices that an einsum may loop over because a fill value is not the semiring's zero.
#define TRV_LIMIT_EINSUM_FILL_TERMS (INT64_C(1) << 36)

// ---- Tokenizers ----

#define TRV_LIMIT_VOCABULARY 2000000
#define TRV_LIMIT_TOKEN_BYTES 65535
#define TRV_LIMIT_MERGES 4000000

// The steps of one stage, and the bytes that they may add for each byte of a text.
#define TRV_LIMIT_TOKENIZER_STEPS 32
#define TRV_LIMIT_TEXT_GROWTH 128

// The special tokens on one side of a text.
#define TRV_LIMIT_FRAME_TOKENS 16

// A regular expression, and its backtracking from one start beyond 64 steps a byte of text.
#define TRV_LIMIT_PATTERN_BYTES 65536
#define TRV_LIMIT_PATTERN_STEPS 100000

// ---- Chat templates ----

// One parse or rendering. A step is a node of the tree, an item of a list or some bytes of a text.
// The depth counts expressions and blocks, through the calls of macros.
#define TRV_LIMIT_TEMPLATE_STEPS ((size_t)50000000)
#define TRV_LIMIT_TEMPLATE_MEMORY ((size_t)512 << 20)
#define TRV_LIMIT_TEMPLATE_DEPTH 128
#define TRV_LIMIT_TEMPLATE_NESTING 64 // In the source, where a level takes twice the stack.
#define TRV_LIMIT_TEMPLATE_RANGE 100000

// ---- Constrained output ----

// A schema's subschemas, properties and enum values together, and the bytes and members that are
// read in compiling it.
#define TRV_LIMIT_SCHEMA_PARTS 200000
#define TRV_LIMIT_SCHEMA_STEPS 50000000

// The readings followed at once, and so the alternatives of one value. Each of a request's tools is
// one of those.
#define TRV_LIMIT_GRAMMAR_READINGS 256

// The levels of a document, and the bytes of a token that may be used in it.
#define TRV_LIMIT_GRAMMAR_DEPTH 32
#define TRV_LIMIT_GRAMMAR_TOKEN_BYTES 64

// ---- Language models and encoders ----

// A model's layers, and any other size in its config.
#define TRV_LIMIT_LAYERS 512
#define TRV_LIMIT_MODEL_SIZE (1 << 30)

// The modules of a sentence-transformers model, and the poolings that one joins.
#define TRV_LIMIT_ENCODER_MODULES 64

// Tokens in a context. Positions are 32-bit integers.
#define TRV_LIMIT_CONTEXT_LENGTH (1 << 24)

// Pages in one model's pool of KV cache.
#define TRV_LIMIT_KV_PAGES (1 << 20)

// Tokens in one draft, and steps that a device decodes in a row.
#define TRV_LIMIT_DRAFT_LENGTH 32

// Candidates of one generation, and the likeliest tokens that it reports for each step.
#define TRV_LIMIT_CANDIDATES 1024
#define TRV_LIMIT_ALTERNATIVES 256

#endif
