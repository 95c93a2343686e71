// Packs a module's weights, into memory or into the cache.
//
// A weight is packed a slab of rows at a time, and each slab's source then leaves memory, so that
// the peak stays near the size of the packed weights. A cache entry is the packed weights in the
// order in which the module uses them, each starting at a multiple of TRV_ALIGNMENT. It is too
// large to be checked, so it holds only numbers, and no size or offset: damage can only change
// results.
#include "backends/cpu/weights.h"

#include "base/hash.h"
#include "formats/cache.h"
#include "kernels/copy.h"
#include "kernels/recode.h"

enum {
    SLAB_SIZE = 4 << 20,
    TASK_SIZE = 64 << 10,
    HUGE_PAGE_SIZE = 2 << 20,
};

typedef struct packer {
    trv_runtime *runtime;
    trv_arena arena;

    // The slab at hand.
    const trv_weight *weight;
    size_t first_row;
    size_t row_count;
    char *out;

    // For a weight that is staged, each worker's:  | a group's rows, dense | the same, converted |
    char *scratch;
    size_t scratch_pitch;
} packer;

static size_t packed_size(const trv_weight *weight) {
    return trv_packed_size(weight->dtype, weight->row_count, weight->layout.depth);
}

static size_t padded_size(const trv_weight *weight) {
    return trv_round_up(packed_size(weight), TRV_ALIGNMENT);
}

// The rows, in whole groups, that take about `size` bytes in the larger of the two types.
static size_t rows_in(const trv_weight *weight, size_t size) {
    size_t source = trv_packed_group_size(weight->layout.dtype, weight->layout.depth);
    size_t packed = trv_packed_group_size(weight->dtype, weight->layout.depth);
    return trv_divide_up(size, TRV_MAX(source, packed)) * TRV_GROUP_ROWS;
}

static size_t gathered_size(const trv_weight *weight) {
    return trv_round_up(trv_packed_group_size(weight->layout.dtype, weight->layout.depth),
                        TRV_ALIGNMENT);
}

static bool is_staged(const trv_weight *weight) {
    return weight->dtype != weight->layout.dtype || weight->tap_count > 0;
}

static void gather_rows(trv_isa isa, const trv_weight *weight, char *out, const char *rows,
                        size_t row_count) {
    const trv_matrix_layout *from = &weight->layout;
    trv_copy_kernel *copy = trv_find_copy_kernel(isa, trv_dtype_size(from->dtype));
    if (weight->tap_count == 0) {
        copy(out, (ptrdiff_t)from->depth, rows, from->row_stride, from->column_stride, row_count,
             from->depth);
        return;
    }

    size_t run = from->depth / weight->tap_count;
    for (size_t row = 0; row < row_count; row++) {
        copy(out + trv_dtype_bytes(from->dtype, row * from->depth), (ptrdiff_t)run,
             rows + trv_matrix_row_offset(from, row), weight->tap_stride, from->column_stride,
             weight->tap_count, run);
    }
}

static void convert_group(trv_isa isa, const trv_weight *weight, void *group, const char *rows,
                          size_t row_count, char *scratch) {
    trv_matrix_layout from = weight->layout;
    bool is_bitcast = from.dtype != weight->source->type.dtype;
    if (from.column_stride != 1 || weight->tap_count > 0 || is_bitcast) {
        gather_rows(isa, weight, scratch, rows, row_count);
        rows = scratch;
        from.row_stride = (ptrdiff_t)from.depth;
    }

    char *converted = scratch + gathered_size(weight);
    trv_matrix_layout to = {weight->dtype, from.depth, (ptrdiff_t)from.depth, 1};
    for (size_t row = 0; row < row_count; row++) {
        trv_recode(isa, to.dtype, converted + trv_matrix_row_offset(&to, row), from.dtype,
                   rows + trv_matrix_row_offset(&from, row), from.depth);
    }
    trv_pack_rows(isa, group, converted, &to, row_count);
}

static void pack_task(void *context, size_t task, size_t worker) {
    const packer *self = context;
    const trv_weight *weight = self->weight;
    const char *source = (const char *)weight->source->data + weight->offset;
    size_t task_rows = rows_in(weight, TASK_SIZE);
    size_t end = TRV_MIN((task + 1) * task_rows, self->row_count);

    for (size_t row = task * task_rows; row < end; row += TRV_GROUP_ROWS) {
        const char *rows = source + trv_matrix_row_offset(&weight->layout, self->first_row + row);
        char *group = self->out + trv_packed_size(weight->dtype, row, weight->layout.depth);
        size_t count = TRV_MIN(end - row, TRV_GROUP_ROWS);
        if (!is_staged(weight)) {
            trv_pack_rows(self->runtime->isa, group, rows, &weight->layout, count);
        } else {
            convert_group(self->runtime->isa, weight, group, rows, count,
                          self->scratch + worker * self->scratch_pitch);
        }
    }
}

// Gives the bytes that it wrote.
static size_t pack_slab(packer *self, const trv_weight *weight, size_t first_row, char *out) {
    self->weight = weight;
    self->first_row = first_row;
    self->row_count = TRV_MIN(rows_in(weight, SLAB_SIZE), weight->row_count - first_row);
    self->out = out;
    size_t task_count = trv_divide_up(self->row_count, rows_in(weight, TASK_SIZE));
    trv_pool_run(self->runtime->pool, task_count, pack_task, self);

    // Every slab of a transposed matrix touches the same pages.
    if (weight->layout.column_stride == 1 || first_row + self->row_count == weight->row_count) {
        trv_tensor_evict(weight->source, 0, weight->source->size);
    }
    return trv_packed_size(weight->dtype, self->row_count, weight->layout.depth);
}

static trv_status allocate_scratch(packer *self, const trv_weight *weights, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (is_staged(&weights[i])) {
            size_t converted = trv_packed_group_size(weights[i].dtype, weights[i].layout.depth);
            size_t size = gathered_size(&weights[i]) + trv_round_up(converted, TRV_ALIGNMENT);
            self->scratch_pitch = TRV_MAX(self->scratch_pitch, size);
        }
    }
    size_t thread_count = trv_pool_thread_count(self->runtime->pool);
    return TRV_NEW_ALIGNED(&self->arena.allocator, self->scratch,
                           thread_count * self->scratch_pitch);
}

static trv_type packed_type(const trv_weight *weight) {
    return (trv_type){
        weight->dtype, TRV_PACKED, 2, {(int64_t)weight->row_count, (int64_t)weight->layout.depth}};
}

// ---- In memory ----

static void release_tensor(void *tensor) {
    trv_tensor_release(tensor);
}

static trv_status pack_into(packer *self, trv_weight *weight, trv_tensor *block, size_t offset) {
    char *start = (char *)block->data + offset;
    char *out = start;
    for (size_t row = 0; row < weight->row_count; row += self->row_count) {
        out += pack_slab(self, weight, row, out);
    }

    trv_type type = packed_type(weight);
    TRV_TRY(trv_tensor_wrap(self->runtime, &type, start, packed_size(weight), release_tensor, block,
                            &weight->packed));
    trv_tensor_retain(block);
    return TRV_OK;
}

static void touch_huge_page(void *block, size_t page, size_t worker) {
    (void)worker;
    ((char *)block)[page * HUGE_PAGE_SIZE] = 0;
}

// One block for all, because page faults would take longer than the packing without huge pages.
// Each is first touched by one thread, since all that fault on a page together would clear one.
static trv_status pack_in_memory(packer *self, trv_weight *weights, size_t count) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        size += padded_size(&weights[i]);
    }
    trv_tensor *block = NULL;
    TRV_TRY(trv_tensor_allocate(self->runtime, &TRV_TYPE(TRV_U8, (int64_t)size), &block));
    trv_prefer_huge_pages(&self->runtime->allocator, block->data, size);
    trv_pool_run(self->runtime->pool, size / HUGE_PAGE_SIZE, touch_huge_page, block->data);

    trv_status status = TRV_OK;
    for (size_t i = 0, offset = 0; !status && i < count; offset += padded_size(&weights[i++])) {
        status = pack_into(self, &weights[i], block, offset);
    }
    trv_tensor_release(block);
    return status;
}

// ---- In the cache ----

// Every kernel tier reads the same packed layout, so they share their entries.
static trv_cache_key key_of(uint64_t cache_key, const trv_weight *weights, size_t count) {
    uint64_t hash = trv_hash_integer(cache_key);
    for (const trv_weight *weight = weights; weight < weights + count; weight++) {
        const trv_matrix_layout *layout = &weight->layout;
        uint64_t facts[] = {weight->dtype,
                            weight->row_count,
                            weight->offset,
                            layout->dtype,
                            layout->depth,
                            (uint64_t)layout->row_stride,
                            (uint64_t)layout->column_stride,
                            weight->tap_count,
                            (uint64_t)weight->tap_stride};
        hash = trv_hash(hash, facts, sizeof facts);
    }
    return (trv_cache_key){"weights", TRV_PACKED_VERSION, hash};
}

// Packed bytes on their way to the cache. They are written in whole huge pages, since Linux then
// keeps and maps them as such, and decoding reads those 6% to 10% faster.
typedef struct staging {
    trv_cache_writer writer;
    char *bytes;
    size_t size;
} staging;

static bool write_whole_pages(staging *pending) {
    size_t whole = pending->size / HUGE_PAGE_SIZE * HUGE_PAGE_SIZE;
    if (whole == 0) {
        return true;
    }
    bool is_written = trv_cache_append(&pending->writer, pending->bytes, whole);
    pending->size -= whole;
    memcpy(pending->bytes, pending->bytes + whole, pending->size);
    return is_written;
}

static bool write_weight(packer *self, staging *pending, const trv_weight *weight) {
    for (size_t row = 0; row < weight->row_count; row += self->row_count) {
        if (!write_whole_pages(pending)) {
            return false;
        }
        pending->size += pack_slab(self, weight, row, pending->bytes + pending->size);
    }

    size_t padding = padded_size(weight) - packed_size(weight);
    memset(pending->bytes + pending->size, 0, padding);
    pending->size += padding;
    return true;
}

static bool write_entry(packer *self, trv_cache_key key, size_t size, const trv_weight *weights,
                        size_t count, trv_cache_entry *out_entry) {
    size_t slab_size = 0;
    for (const trv_weight *weight = weights; weight < weights + count; weight++) {
        size_t rows = TRV_MIN(rows_in(weight, SLAB_SIZE), weight->row_count);
        slab_size = TRV_MAX(slab_size, trv_packed_size(weight->dtype, rows, weight->layout.depth));
    }

    size_t room = TRV_MIN(HUGE_PAGE_SIZE + slab_size, size) + TRV_ALIGNMENT;
    staging pending = {.bytes = trv_allocate_aligned(&self->arena.allocator, room, 1)};
    if (!pending.bytes || !trv_cache_begin(self->runtime, key, size, &pending.writer)) {
        return false;
    }

    bool is_written = true;
    for (size_t i = 0; is_written && i < count; i++) {
        is_written = write_weight(self, &pending, &weights[i]);
    }
    trv_cache_append(&pending.writer, pending.bytes, pending.size);
    return trv_cache_commit(&pending.writer, out_entry);
}

// Leaves the entry empty if the cache cannot serve.
static void find_entry(packer *self, uint64_t cache_key, const trv_weight *weights, size_t count,
                       trv_cache_entry *out_entry) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        size += padded_size(&weights[i]);
    }

    trv_cache_key key = key_of(cache_key, weights, count);
    bool is_found = trv_cache_find(self->runtime, key, out_entry) ||
                    write_entry(self, key, size, weights, count, out_entry);
    if (is_found && out_entry->bytes.size != size) {
        trv_file_release(out_entry->file);
        *out_entry = (trv_cache_entry){0};
    }
}

static trv_status map_entry(packer *self, const trv_cache_entry *entry, trv_weight *weights,
                            size_t count) {
    TRV_TRY(trv_arena_adopt(&self->arena, trv_file_release, entry->file));

    const char *data = entry->bytes.data;
    for (trv_weight *weight = weights; weight < weights + count; weight++) {
        trv_type type = packed_type(weight);
        TRV_TRY(trv_tensor_wrap(self->runtime, &type, (void *)data, packed_size(weight),
                                trv_file_release, entry->file, &weight->packed));
        trv_file_retain(entry->file);
        weight->packed->is_read_only = true;
        data += padded_size(weight);
    }
    return TRV_OK;
}

static trv_status pack_all(packer *self, uint64_t cache_key, trv_weight *weights, size_t count) {
    TRV_TRY(allocate_scratch(self, weights, count));

    trv_cache_entry entry = {0};
    if (cache_key != 0 && self->runtime->cache_folder && count > 0) {
        find_entry(self, cache_key, weights, count, &entry);
    }
    if (entry.file) {
        return map_entry(self, &entry, weights, count);
    }

    return pack_in_memory(self, weights, count);
}

trv_status trv_weights_pack(trv_runtime *runtime, uint64_t cache_key, trv_weight *weights,
                            size_t count) {
    packer self = {runtime};
    trv_arena_init(&self.arena, &runtime->allocator);
    trv_status status = pack_all(&self, cache_key, weights, count);
    trv_arena_clear(&self.arena);
    return status;
}
