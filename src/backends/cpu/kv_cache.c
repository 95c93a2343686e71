// The paged cache on the CPU: checking places, finding blocks, and the lowering of cache_write.
#include "backends/cpu/kv_cache.h"

#include "backends/cpu/lowering.h"
#include "backends/cpu/rows.h"
#include "base/runtime.h"

static trv_kv_tensor describe_tensor(trv_kv_format format, const trv_type *type,
                                     trv_address elements, trv_address scales) {
    return (trv_kv_tensor){
        .format = format,
        .elements = elements,
        .scales = scales,
        .page_stride = (ptrdiff_t)trv_type_span(type, 1, type->rank),
        .head_stride = (ptrdiff_t)trv_type_span(type, 2, type->rank),
        .block_stride = (ptrdiff_t)trv_type_span(type, 3, type->rank),
    };
}

trv_status trv_plan_kv_pages(trv_planner *planner, const trv_cache_operands *operands,
                             const trv_address *tensors, trv_kv_pages *out_pages) {
    const trv_type *keys = &operands->cache.keys->type;
    const trv_type *values = &operands->cache.values->type;
    const trv_type *table = &operands->places.page_table->type;
    const trv_address *scales = operands->cache.key_scales ? &tensors[2] : tensors;

    *out_pages = (trv_kv_pages){
        .keys = describe_tensor(trv_cached_keys(keys->dtype, keys->dims[3]), keys, tensors[0],
                                scales[0]),
        .values = describe_tensor(trv_cached_values(values->dtype, values->dims[4]), values,
                                  tensors[1], scales[1]),
        .page_count = keys->dims[0],
        .head_count = keys->dims[1],
        .page_blocks = keys->dims[2],
        .is_cache = true,
        .table_rows = table->dims[0],
        .table_columns = table->dims[1],
    };

    TRV_TRY(trv_plan_dense(planner, operands->places.positions, &out_pages->positions));
    TRV_TRY(trv_plan_dense(planner, operands->places.sequences, &out_pages->sequences));
    return trv_plan_dense(planner, operands->places.page_table, &out_pages->table);
}

trv_status trv_kv_check_token(const trv_kv_pages *pages, const trv_frame *frame, size_t token) {
    int32_t sequence = ((const int32_t *)trv_frame_at(frame, pages->sequences))[token];
    int32_t position = ((const int32_t *)trv_frame_at(frame, pages->positions))[token];
    if (sequence == -1) {
        return TRV_OK;
    }

    size_t page_size = pages->page_blocks * TRV_KV_BLOCK;
    TRV_REQUIRE(sequence >= 0 && (size_t)sequence < pages->table_rows, TRV_OUT_OF_RANGE,
                "token %zu: expected -1 or one of the page table's %zu sequences, found %d", token,
                pages->table_rows, sequence);
    TRV_REQUIRE(position >= 0 && page_size > 0 && position / page_size < pages->table_columns,
                TRV_OUT_OF_RANGE,
                "token %zu: expected a position within %zu pages of %zu positions, found %d", token,
                pages->table_columns, page_size, position);
    return TRV_OK;
}

static const int32_t *table_row(const trv_kv_pages *pages, const trv_frame *frame, size_t row) {
    return (const int32_t *)trv_frame_at(frame, pages->table) + row * pages->table_columns;
}

trv_status trv_kv_check_pages(const trv_kv_pages *pages, const trv_frame *frame, size_t sequence,
                              trv_position_range positions) {
    const int32_t *entries = table_row(pages, frame, sequence);
    size_t page_size = pages->page_blocks * TRV_KV_BLOCK;
    size_t last = (positions.end - 1) / page_size;

    for (size_t column = positions.start / page_size; column <= last; column++) {
        TRV_REQUIRE(entries[column] >= 0 && (size_t)entries[column] < pages->page_count,
                    TRV_OUT_OF_RANGE,
                    "page_table[%zu][%zu]: expected one of the cache's %zu pages, found %d",
                    sequence, column, pages->page_count, entries[column]);
    }
    return TRV_OK;
}

trv_kv_block trv_kv_find_block(const trv_kv_pages *pages, const trv_kv_tensor *tensor,
                               const trv_frame *frame, size_t sequence, size_t head,
                               size_t position) {
    size_t page = sequence;
    size_t block = position / TRV_KV_BLOCK;
    if (pages->is_cache) {
        page = table_row(pages, frame, sequence)[block / pages->page_blocks];
        block %= pages->page_blocks;
    }

    ptrdiff_t index = (ptrdiff_t)page * tensor->page_stride +
                      (ptrdiff_t)head * tensor->head_stride +
                      (ptrdiff_t)block * tensor->block_stride;
    ptrdiff_t size = (ptrdiff_t)trv_dtype_size(tensor->format.dtype);
    trv_kv_block found = {(char *)trv_frame_at(frame, tensor->elements) + index * size};

    if (tensor->format.dtype == TRV_I8) {
        size_t number = (page * pages->head_count + head) * pages->page_blocks + block;
        size_t block_scales = trv_divide_up(tensor->format.size, TRV_KV_GROUP) * TRV_KV_BLOCK;
        found.scales = (uint16_t *)trv_frame_at(frame, tensor->scales) + number * block_scales;
    }
    return found;
}

typedef struct write_step {
    const trv_attention_kernels *kernels;
    trv_kv_pages pages;
    trv_view fresh[2]; // Keys and values.
} write_step;

typedef struct write_run {
    const write_step *step;
    const trv_frame *frame;
} write_run;

// A task has one head, so that of two tokens in one place the later always wins.
static void write_head(void *context, size_t head, size_t worker) {
    (void)worker;
    const write_step *step = ((const write_run *)context)->step;
    const trv_frame *frame = ((const write_run *)context)->frame;
    const int32_t *sequences = trv_frame_at(frame, step->pages.sequences);
    const int32_t *positions = trv_frame_at(frame, step->pages.positions);

    for (int side = 0; side < 2; side++) {
        const trv_kv_tensor *tensor = side == 0 ? &step->pages.keys : &step->pages.values;
        const trv_view *fresh = &step->fresh[side];
        const float *heads = trv_frame_at(frame, fresh->address);

        for (int64_t token = 0; token < fresh->type.dims[0]; token++) {
            if (sequences[token] == -1) {
                continue;
            }
            trv_kv_block block = trv_kv_find_block(&step->pages, tensor, frame, sequences[token],
                                                   head, positions[token]);
            ptrdiff_t offset = token * fresh->strides[0] + (ptrdiff_t)head * fresh->strides[1];
            step->kernels->store(&tensor->format, block, positions[token] % TRV_KV_BLOCK,
                                 heads + offset);
        }
    }
}

// Nothing is written unless every place is good.
static trv_status run_write(const void *arguments, const trv_frame *frame) {
    const write_step *step = arguments;
    const int32_t *sequences = trv_frame_at(frame, step->pages.sequences);
    const int32_t *positions = trv_frame_at(frame, step->pages.positions);

    for (int64_t token = 0; token < step->fresh[0].type.dims[0]; token++) {
        TRV_TRY(trv_kv_check_token(&step->pages, frame, token));
        if (sequences[token] != -1) {
            trv_position_range place = {positions[token], (int64_t)positions[token] + 1};
            TRV_TRY(trv_kv_check_pages(&step->pages, frame, sequences[token], place));
        }
    }

    trv_pool_run(frame->runtime->pool, step->pages.head_count, write_head,
                 &(write_run){step, frame});
    return TRV_OK;
}

trv_status trv_lower_cache_write(trv_planner *planner, const trv_node *node) {
    trv_cache_operands operands = trv_cache_operands_of(node->inputs, node->input_count, 2);
    write_step step = {.kernels = trv_attention_kernels_of(trv_planner_runtime(planner)->isa)};
    size_t elements = 0;
    for (size_t side = 0; side < 2; side++) {
        TRV_TRY(trv_plan_rows(planner, node->inputs[side], &step.fresh[side]));
        elements += trv_type_elements(&step.fresh[side].type);
    }

    trv_address tensors[4] = {0};
    trv_value *const *old = node->inputs + node->input_count - node->output_count;
    for (size_t i = 0; i < node->output_count; i++) {
        TRV_TRY(trv_plan_update(planner, old[i], &node->outputs[i], &tensors[i]));
    }
    TRV_TRY(trv_plan_kv_pages(planner, &operands, tensors, &step.pages));
    if (elements == 0) {
        return TRV_OK;
    }

    size_t bytes = elements * (sizeof(float) + trv_dtype_size(step.pages.keys.format.dtype));
    return trv_plan_step(planner, (trv_step){"cache_write", .run = run_write, .bytes = bytes},
                         &step, sizeof step);
}
