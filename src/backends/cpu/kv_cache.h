// Finding keys and values during a run: in the pages of a cache, or in dense operands.
#ifndef TRV_BACKENDS_CPU_KV_CACHE_H
#define TRV_BACKENDS_CPU_KV_CACHE_H

#include "backends/cpu/planner.h"
#include "ir/ops/attention.h"
#include "kernels/attention.h"

// Keys or values with their scales. A dense operand has one page for each sequence.
typedef struct trv_kv_tensor {
    trv_kv_format format;
    trv_address elements;
    trv_address scales;
    ptrdiff_t page_stride; // In elements, like the next two.
    ptrdiff_t head_stride;
    ptrdiff_t block_stride;
} trv_kv_tensor;

typedef struct trv_kv_pages {
    trv_kv_tensor keys;
    trv_kv_tensor values;
    size_t head_count;
    size_t page_count;
    size_t page_blocks;

    // The rest is for a cache alone.
    bool is_cache;
    trv_address positions;
    trv_address sequences;
    trv_address table;
    size_t table_rows;
    size_t table_columns;
} trv_kv_pages;

// Describes a node's cache and places. `tensors` has the addresses of the cache's two or four.
TRV_MUST_USE trv_status trv_plan_kv_pages(trv_planner *planner, const trv_cache_operands *operands,
                                          const trv_address *tensors, trv_kv_pages *out_pages);

// Checks a token's position and sequence. Padding passes, with any position.
TRV_MUST_USE trv_status trv_kv_check_token(const trv_kv_pages *pages, const trv_frame *frame,
                                           size_t token);

// Checks the page table's entries for positions of a token's sequence, after the token itself.
TRV_MUST_USE trv_status trv_kv_check_pages(const trv_kv_pages *pages, const trv_frame *frame,
                                           size_t sequence, trv_position_range positions);

// The block that holds a checked position. `tensor` is the keys or the values of `pages`.
trv_kv_block trv_kv_find_block(const trv_kv_pages *pages, const trv_kv_tensor *tensor,
                               const trv_frame *frame, size_t sequence, size_t head,
                               size_t position);

#endif
