// Editing a sequence's tokens, and keeping its pages in line with them.
#include "llm/sequence.h"

static const trv_allocator *allocator_of(const trv_sequence *sequence) {
    return &sequence->model->runtime->allocator;
}

static size_t pages_for(const trv_sequence *sequence, size_t token_count) {
    return trv_divide_up(token_count, sequence->model->info.page_size);
}

trv_status trv_sequence_init(trv_sequence *sequence, const trv_model *model) {
    *sequence = (trv_sequence){.model = model};
    size_t length = model->info.context_length;
    TRV_TRY(TRV_NEW_ALIGNED(allocator_of(sequence), sequence->tokens,
                            length + trv_model_pages_per_context(model)));
    sequence->pages = sequence->tokens + length;
    return TRV_OK;
}

void trv_sequence_free(trv_sequence *sequence) {
    trv_kv_pages_release(sequence->model->pool, sequence->pages, sequence->page_count);
    trv_free(allocator_of(sequence), sequence->tokens);
    trv_free(allocator_of(sequence), sequence->embedded.items);
}

void trv_sequence_cut(trv_sequence *sequence, size_t count) {
    for (; sequence->count > count; sequence->count--) {
        if (sequence->tokens[sequence->count - 1] < 0) {
            sequence->embedded.count -= trv_sequence_row_size(sequence);
        }
        sequence->draft_count -= sequence->draft_count > 0;
    }
    sequence->step = TRV_MIN(sequence->step, count);
    sequence->answer_start = TRV_MIN(sequence->answer_start, count);
    sequence->cached = TRV_MIN(sequence->cached, count);
}

void trv_sequence_trim(trv_sequence *sequence, size_t count) {
    trv_sequence_cut(sequence, count);

    size_t kept = pages_for(sequence, sequence->cached);
    trv_kv_pages_release(sequence->model->pool, sequence->pages + kept,
                         sequence->page_count - kept);
    sequence->page_count = kept;
}

void trv_sequence_append(trv_sequence *sequence, const int32_t *tokens, size_t count) {
    trv_sequence_cut(sequence, sequence->step);
    if (count > 0) {
        memmove(sequence->tokens + sequence->count, tokens, count * sizeof *tokens);
    }
    sequence->count += count;
    sequence->step = sequence->count;
}

trv_status trv_sequence_append_embeddings(trv_sequence *sequence, const float *embeddings,
                                          const float *per_layer, size_t count) {
    size_t width = sequence->model->info.embedding_size;
    size_t layer_width = sequence->model->info.per_layer_embedding_size;
    size_t row_size = trv_sequence_row_size(sequence);
    TRV_TRY(TRV_ARRAY_RESERVE(allocator_of(sequence), &sequence->embedded,
                              sequence->embedded.count + count * row_size));

    trv_sequence_cut(sequence, sequence->step);
    for (size_t i = 0; i < count; i++) {
        float *row = sequence->embedded.items + sequence->embedded.count;
        memcpy(row, embeddings + i * width, width * sizeof *row);
        if (layer_width > 0) {
            memcpy(row + width, per_layer + i * layer_width, layer_width * sizeof *row);
        }
        sequence->tokens[sequence->count++] = -1 - (int32_t)(sequence->embedded.count / row_size);
        sequence->embedded.count += row_size;
    }
    sequence->step = sequence->count;
    return TRV_OK;
}

trv_status trv_sequence_assign(trv_sequence *sequence, const trv_sequence *source) {
    TRV_TRY(TRV_ARRAY_RESERVE(allocator_of(sequence), &sequence->embedded, source->embedded.count));
    trv_sequence_trim(sequence, 0);

    sequence->count = source->count - source->draft_count;
    sequence->step = source->step;
    sequence->answer_start = source->answer_start;
    memcpy(sequence->tokens, source->tokens, sequence->count * sizeof *source->tokens);

    sequence->embedded.count = source->embedded.count;
    if (source->embedded.count > 0) {
        memcpy(sequence->embedded.items, source->embedded.items,
               source->embedded.count * sizeof(float));
    }

    sequence->cached = TRV_MIN(source->cached, sequence->count);
    sequence->page_count = pages_for(sequence, sequence->cached);
    memcpy(sequence->pages, source->pages, sequence->page_count * sizeof *source->pages);
    trv_kv_pages_retain(sequence->model->pool, sequence->pages, sequence->page_count);
    return TRV_OK;
}

trv_status trv_sequence_prepare_write(trv_sequence *sequence, size_t start, size_t end) {
    trv_kv_pool *pool = sequence->model->pool;
    for (size_t i = start / sequence->model->info.page_size; i < pages_for(sequence, end); i++) {
        if (i < sequence->page_count) {
            TRV_TRY(trv_kv_page_unshare(pool, &sequence->pages[i]));
        } else {
            TRV_TRY(trv_kv_page_take(pool, &sequence->pages[i]));
            sequence->page_count++;
        }
    }
    return TRV_OK;
}

trv_tensor **trv_sequence_show(const trv_sequence *sequence, int32_t *out_row, trv_tensor **views) {
    if (sequence->model->binds_one_page) {
        out_row[0] = 0;
        return trv_kv_pool_show(sequence->model->pool, sequence->pages[0], views);
    }

    memcpy(out_row, sequence->pages, sequence->page_count * sizeof *out_row);
    return views;
}

void trv_sequence_lose_pages(trv_sequence *sequence) {
    sequence->cached = 0;
    trv_sequence_trim(sequence, sequence->count);
}
