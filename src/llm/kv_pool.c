// Reference-counted pages in reserved address space.
#include "llm/kv_pool.h"

#include <pthread.h>

#include "base/arithmetic.h"
#include "base/limits.h"
#include "base/reservation.h"
#include "llm/kv_device.h"
#include "tensor/tensor.h"

#define NO_PAGE (-1)

// Small pages are committed this many bytes at a time, to save system calls.
#define COMMIT_BYTES (1 << 20)

typedef struct page_count {
    uint32_t references;
    int32_t next_free;
    trv_tensor **on_device;
} page_count;

// The part of the reservation that holds one item for each page.
typedef struct region {
    size_t offset;
    size_t item_size;
} region;

struct trv_kv_pool {
    const trv_allocator *allocator;
    trv_kv_pool_options options;
    const trv_port *states;
    size_t state_count;
    region *regions; // Those of the states, and then that of the counts.
    size_t page_bytes;
    size_t capacity;
    trv_reservation reservation;

    // Guards the counts and what follows. A page's bytes belong to those who hold it.
    pthread_mutex_t lock;
    page_count *counts;
    size_t committed;
    size_t in_use;
    int32_t first_free;
};

static trv_status measure_pages(trv_kv_pool *pool) {
    TRV_TRY(TRV_NEW(pool->allocator, pool->regions, pool->state_count + 1));
    for (size_t i = 0; i < pool->state_count; i++) {
        trv_type page = pool->states[i].type;
        page.dims[0] = 1;
        pool->regions[i].item_size = pool->options.device ? 0 : trv_type_bytes(&page);
        TRV_REQUIRE(TRV_CHECKED_ADD(pool->page_bytes, trv_type_bytes(&page), &pool->page_bytes),
                    TRV_OUT_OF_RANGE, "a page of the KV cache is larger than the address space");
    }
    pool->regions[pool->state_count].item_size = sizeof(page_count);
    return TRV_OK;
}

// Lays out the regions for the pool's capacity.
static trv_status reserve(trv_kv_pool *pool) {
    size_t size = 0;
    TRV_REQUIRE(
        TRV_CHECKED_MULTIPLY(pool->capacity, pool->page_bytes, &size) && size < SIZE_MAX / 2,
        TRV_OUT_OF_MEMORY, "out of address space for %zu pages of KV cache", pool->capacity);

    size = 0;
    for (size_t i = 0; i <= pool->state_count; i++) {
        pool->regions[i].offset = size;
        size +=
            trv_round_up(pool->capacity * pool->regions[i].item_size, trv_reservation_granule());
    }
    TRV_TRY(trv_reservation_create(size, &pool->reservation));

    pool->counts = (void *)(pool->reservation.start + pool->regions[pool->state_count].offset);
    return TRV_OK;
}

static trv_status reserve_what_fits(trv_kv_pool *pool, uint64_t byte_limit) {
    uint64_t budget = byte_limit ? byte_limit : trv_reservation_budget();
    TRV_REQUIRE(pool->page_bytes <= budget, TRV_OUT_OF_MEMORY,
                "one page of the KV cache takes %zu bytes, and the limit is %llu", pool->page_bytes,
                (unsigned long long)budget);

    pool->capacity = TRV_MIN(budget / TRV_MAX(pool->page_bytes, 1), TRV_LIMIT_KV_PAGES);
    trv_status status = reserve(pool);
    while (status && pool->capacity > 1) {
        trv_status_release(status);
        pool->capacity /= 2;
        status = reserve(pool);
    }
    return status;
}

// Commits more pages, and lists them as free with the lowest first.
static trv_status grow(trv_kv_pool *pool, size_t count) {
    for (size_t i = 0; i <= pool->state_count; i++) {
        const region *items = &pool->regions[i];
        TRV_TRY(trv_reservation_commit(&pool->reservation,
                                       items->offset + pool->committed * items->item_size,
                                       count * items->item_size));
    }

    for (size_t page = pool->committed + count; page-- > pool->committed;) {
        pool->counts[page].next_free = pool->first_free;
        pool->first_free = (int32_t)page;
    }
    pool->committed += count;
    return TRV_OK;
}

static trv_status open_pool(trv_kv_pool *pool, const trv_kv_pool_options *options) {
    TRV_TRY(measure_pages(pool));
    if (options->fixed_page_count == 0) {
        return reserve_what_fits(pool, options->byte_limit);
    }

    TRV_REQUIRE(options->fixed_page_count <= TRV_LIMIT_KV_PAGES, TRV_OUT_OF_RANGE,
                "the state has %zu pages, and the limit is %d", options->fixed_page_count,
                TRV_LIMIT_KV_PAGES);
    pool->capacity = options->fixed_page_count;
    TRV_TRY(reserve(pool));
    return grow(pool, pool->capacity);
}

trv_status trv_kv_pool_create(const trv_allocator *allocator, const trv_kv_pool_options *options,
                              trv_kv_pool **out_pool) {
    *out_pool = NULL;
    trv_kv_pool *pool = NULL;
    TRV_TRY(TRV_NEW(allocator, pool, 1));
    *pool = (trv_kv_pool){.allocator = allocator,
                          .options = *options,
                          .states = options->states,
                          .state_count = options->state_count,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .first_free = NO_PAGE};

    trv_status status = open_pool(pool, options);
    if (status) {
        trv_kv_pool_destroy(pool);
        return status;
    }
    *out_pool = pool;
    return TRV_OK;
}

void trv_kv_pool_destroy(trv_kv_pool *pool) {
    if (pool) {
        trv_reservation_free(&pool->reservation);
        pthread_mutex_destroy(&pool->lock);
        trv_free(pool->allocator, pool->regions);
        trv_free(pool->allocator, pool);
    }
}

size_t trv_kv_pool_page_bytes(const trv_kv_pool *pool) {
    return pool->page_bytes;
}

size_t trv_kv_pool_pages_in_use(trv_kv_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    size_t count = pool->in_use;
    pthread_mutex_unlock(&pool->lock);
    return count;
}

static trv_status take_locked(trv_kv_pool *pool, int32_t *out_page) {
    if (pool->first_free == NO_PAGE) {
        size_t left = pool->capacity - pool->committed;
        TRV_REQUIRE(left > 0, TRV_OUT_OF_MEMORY,
                    "the KV cache is full: its %zu pages of %zu bytes are all in use",
                    pool->capacity, pool->page_bytes);

        size_t step = trv_divide_up(COMMIT_BYTES, pool->page_bytes + sizeof(page_count));
        TRV_TRY(trv_annotate(grow(pool, TRV_MIN(step, left)), "growing the KV cache"));
    }

    *out_page = pool->first_free;
    pool->first_free = pool->counts[*out_page].next_free;
    pool->counts[*out_page].references = 1;
    pool->in_use++;
    return TRV_OK;
}

// Gives a page that was just taken its tensors, or gives it back.
static trv_status place_on_device(trv_kv_pool *pool, int32_t page, trv_tensor *const *source) {
    trv_status status =
        trv_device_page_create(&pool->options, source, &pool->counts[page].on_device);
    if (status) {
        trv_kv_pages_release(pool, &page, 1);
    }
    return status;
}

trv_status trv_kv_page_take(trv_kv_pool *pool, int32_t *out_page) {
    pthread_mutex_lock(&pool->lock);
    trv_status status = take_locked(pool, out_page);
    pthread_mutex_unlock(&pool->lock);
    return !status && pool->options.device ? place_on_device(pool, *out_page, NULL) : status;
}

void trv_kv_pages_retain(trv_kv_pool *pool, const int32_t *pages, size_t count) {
    pthread_mutex_lock(&pool->lock);
    for (size_t i = 0; i < count; i++) {
        pool->counts[pages[i]].references++;
    }
    pthread_mutex_unlock(&pool->lock);
}

static size_t offset_of(const trv_kv_pool *pool, size_t state, int32_t page) {
    return pool->regions[state].offset + (size_t)page * pool->regions[state].item_size;
}

static char *bytes_of(const trv_kv_pool *pool, size_t state, int32_t page) {
    return pool->reservation.start + offset_of(pool, state, page);
}

// A free page is cleared, so that it takes no memory and its next holder learns nothing of this
// one.
static void free_locked(trv_kv_pool *pool, int32_t page) {
    if (pool->options.device) {
        trv_device_page_destroy(&pool->options, pool->counts[page].on_device);
        pool->counts[page].on_device = NULL;
    }
    for (size_t i = 0; !pool->options.device && i < pool->state_count; i++) {
        trv_reservation_clear(&pool->reservation, offset_of(pool, i, page),
                              pool->regions[i].item_size);
    }
    pool->counts[page].next_free = pool->first_free;
    pool->first_free = page;
    pool->in_use--;
}

void trv_kv_pages_release(trv_kv_pool *pool, const int32_t *pages, size_t count) {
    pthread_mutex_lock(&pool->lock);
    for (size_t i = count; i-- > 0;) {
        if (--pool->counts[pages[i]].references == 0) {
            free_locked(pool, pages[i]);
        }
    }
    pthread_mutex_unlock(&pool->lock);
}

// Copies over zeros. Stretches of zeros are skipped, so that the unused end of a large page does
// not become resident.
static void copy_sparsely(char *to, const char *from, size_t size) {
    const size_t stretch = 4096;
    for (size_t start = 0; start < size; start += stretch) {
        size_t length = TRV_MIN(stretch, size - start);
        if (from[start] != 0 || memcmp(from + start, from + start + 1, length - 1) != 0) {
            memcpy(to + start, from + start, length);
        }
    }
}

trv_status trv_kv_page_unshare(trv_kv_pool *pool, int32_t *page) {
    int32_t copy = *page;
    pthread_mutex_lock(&pool->lock);
    trv_status status = pool->counts[*page].references > 1 ? take_locked(pool, &copy) : TRV_OK;
    pthread_mutex_unlock(&pool->lock);
    if (status || copy == *page) {
        return status;
    }

    // While this reference stands, no other holder can think the page its own and write to it.
    if (pool->options.device) {
        TRV_TRY(place_on_device(pool, copy, pool->counts[*page].on_device));
    }
    for (size_t i = 0; i < pool->state_count; i++) {
        copy_sparsely(bytes_of(pool, i, copy), bytes_of(pool, i, *page),
                      pool->regions[i].item_size);
    }
    trv_kv_pages_release(pool, page, 1);
    *page = copy;
    return TRV_OK;
}

trv_status trv_kv_page_export(const trv_kv_pool *pool, int32_t page, trv_kv_part_writer *write,
                              void *context) {
    if (pool->options.device) {
        return trv_device_page_export(&pool->options, pool->counts[page].on_device, write, context);
    }

    for (size_t i = 0; i < pool->state_count; i++) {
        TRV_TRY(write(context, bytes_of(pool, i, page), pool->regions[i].item_size));
    }
    return TRV_OK;
}

trv_status trv_kv_page_import(const trv_kv_pool *pool, int32_t page, trv_kv_part_reader *read,
                              void *context) {
    if (pool->options.device) {
        return trv_device_page_import(&pool->options, pool->counts[page].on_device, read, context);
    }

    for (size_t i = 0; i < pool->state_count; i++) {
        const char *part = NULL;
        TRV_TRY(read(context, pool->regions[i].item_size, &part));
        copy_sparsely(bytes_of(pool, i, page), part, pool->regions[i].item_size);
    }
    return TRV_OK;
}

trv_tensor **trv_kv_pool_show(const trv_kv_pool *pool, int32_t page, trv_tensor **views) {
    if (pool->options.device) {
        return page == TRV_ALL_PAGES ? NULL : pool->counts[page].on_device;
    }

    size_t count = page == TRV_ALL_PAGES ? pool->capacity : 1;
    for (size_t i = 0; i < pool->state_count; i++) {
        views[i]->type = pool->states[i].type;
        views[i]->type.dims[0] = (int64_t)count;
        views[i]->data = bytes_of(pool, i, page == TRV_ALL_PAGES ? 0 : page);
        views[i]->size = count * pool->regions[i].item_size;
    }
    return views;
}
