// Lists of entries. They are sorted by stable counting passes, from the last axis to the first, in
// time that follows their number and not the dimensions.
#include "sparse/entries.h"

#include "base/arithmetic.h"

enum {
    LOOK_AHEAD = 16 // Entries, when a pass prefetches where they will go.
};

trv_entries trv_entries_empty(const trv_allocator *allocator, const trv_type *type) {
    return (trv_entries){allocator, *type, trv_type_needs_wide_indices(type)};
}

void trv_entries_free(trv_entries *entries) {
    for (int axis = 0; axis < TRV_MAX_RANK; axis++) {
        trv_slab_free(entries->allocator, &entries->indices[axis]);
    }
    trv_slab_free(entries->allocator, &entries->values);
    entries->count = 0;
    entries->capacity = 0;
}

trv_status trv_entries_reserve(trv_entries *entries, size_t capacity) {
    for (int axis = 0; axis < entries->type.rank; axis++) {
        TRV_TRY(trv_slab_extend(entries->allocator, &entries->indices[axis], capacity,
                                trv_index_size(entries->wide)));
    }
    TRV_TRY(trv_slab_extend(entries->allocator, &entries->values, capacity,
                            trv_dtype_size(entries->type.dtype)));
    entries->capacity = TRV_MAX(entries->capacity, capacity);
    return TRV_OK;
}

trv_datum trv_entries_get(const trv_entries *entries, size_t at, int64_t *out_index) {
    for (int axis = 0; axis < entries->type.rank; axis++) {
        out_index[axis] = trv_entries_index(entries, axis, at);
    }
    return trv_entries_value(entries, at);
}

void trv_entries_set(trv_entries *entries, size_t at, const int64_t *index, trv_datum value) {
    for (int axis = 0; axis < entries->type.rank; axis++) {
        trv_index_set(entries->wide, entries->indices[axis].data, at, index[axis]);
    }
    trv_datum_set(entries->type.dtype, entries->values.data, at, value);
}

trv_status trv_entries_push(trv_entries *entries, const int64_t *index, trv_datum value) {
    if (entries->count == entries->capacity) {
        TRV_TRY(trv_entries_reserve(entries, 2 * entries->count + 64));
    }
    trv_entries_set(entries, entries->count++, index, value);
    return TRV_OK;
}

trv_status trv_entries_append(trv_entries *entries, const trv_entries *more) {
    TRV_TRY(trv_entries_reserve(entries, entries->count + more->count));
    for (size_t at = 0; at < more->count; at++) {
        int64_t index[TRV_MAX_RANK];
        trv_datum value = trv_entries_get(more, at, index);
        trv_entries_set(entries, entries->count++, index, value);
    }
    return TRV_OK;
}

void trv_entries_select_axes(trv_entries *entries, const trv_ints *axes) {
    trv_entries old = *entries;
    memset(entries->indices, 0, sizeof entries->indices);
    memset(entries->type.dims, 0, sizeof entries->type.dims);
    entries->type.rank = axes->count;
    for (int axis = 0; axis < axes->count; axis++) {
        entries->type.dims[axis] = old.type.dims[axes->values[axis]];
        entries->indices[axis] = trv_slab_take(&old.indices[axes->values[axis]]);
    }

    old.values = (trv_slab){0};
    trv_entries_free(&old);
}

// The lowest axis by which, with those after it, the list is in order already.
static int first_sorted_axis(const trv_entries *entries) {
    int axis = 0;
    for (size_t at = 1; at < entries->count && axis < entries->type.rank; at++) {
        if (trv_entries_compare(entries, at - 1, entries, at, axis) > 0) {
            axis++;
            at = 0;
        }
    }
    return axis;
}

static int bit_length(uint64_t value) {
    return value ? 64 - __builtin_clzll(value) : 0;
}

// One pass orders by the bits of an axis's indices that `mask` leaves after a shift.
typedef struct digit {
    int axis;
    int shift;
    uint64_t mask;
} digit;

static inline size_t digit_of(const trv_entries *entries, digit place, size_t at) {
    return (uint64_t)trv_entries_index(entries, place.axis, at) >> place.shift & place.mask;
}

static inline void prefetch_entry(const trv_entries *entries, size_t at) {
    for (int axis = 0; axis < entries->type.rank; axis++) {
        __builtin_prefetch((char *)entries->indices[axis].data +
                           at * trv_index_size(entries->wide));
    }
    __builtin_prefetch((char *)entries->values.data + at * trv_value_size(entries->type.dtype));
}

// Each part of the list counts its own digits, and then moves its entries behind those that the
// parts before it have with the same digit. So the order does not depend on the number of parts.
typedef struct sorting_pass {
    const trv_entries *from;
    const trv_entries *to;
    digit place;
    size_t part_count;
    size_t *starts; // By part, and then by digit.
} sorting_pass;

static size_t part_start(const sorting_pass *pass, size_t part) {
    return pass->from->count * part / pass->part_count;
}

static void count_digits(void *context, size_t part, size_t worker) {
    (void)worker;
    const sorting_pass pass = *(const sorting_pass *)context;
    size_t *counts = pass.starts + part * (pass.place.mask + 1);
    memset(counts, 0, (pass.place.mask + 1) * sizeof *counts);
    for (size_t at = part_start(&pass, part), end = part_start(&pass, part + 1); at < end; at++) {
        counts[digit_of(pass.from, pass.place, at)]++;
    }
}

static void counts_to_starts(const sorting_pass *pass) {
    size_t total = 0;
    for (size_t value = 0; value <= pass->place.mask; value++) {
        for (size_t part = 0; part < pass->part_count; part++) {
            size_t *start = &pass->starts[part * (pass->place.mask + 1) + value];
            size_t count = *start;
            *start = total;
            total += count;
        }
    }
}

static void scatter(void *context, size_t part, size_t worker) {
    (void)worker;
    const sorting_pass pass = *(const sorting_pass *)context;
    const trv_entries from = *pass.from;
    const trv_entries to = *pass.to;
    size_t *starts = pass.starts + part * (pass.place.mask + 1);
    for (size_t at = part_start(&pass, part), end = part_start(&pass, part + 1); at < end; at++) {
        if (at + 2 * LOOK_AHEAD < end) {
            __builtin_prefetch(&starts[digit_of(&from, pass.place, at + 2 * LOOK_AHEAD)]);
            prefetch_entry(&to, starts[digit_of(&from, pass.place, at + LOOK_AHEAD)]);
        }

        size_t target = starts[digit_of(&from, pass.place, at)]++;
        for (int axis = 0; axis < from.type.rank; axis++) {
            trv_index_set(to.wide, to.indices[axis].data, target,
                          trv_entries_index(&from, axis, at));
        }
        trv_datum_set(to.type.dtype, to.values.data, target, trv_entries_value(&from, at));
    }
}

static void run_parts(sorting_pass *pass, trv_task_function *function) {
    if (pass->part_count > 1) {
        trv_pool_run(pass->from->pool, pass->part_count, function, pass);
    } else {
        function(pass, 0, 0);
    }
}

// A digit has about as many values as there are entries, so most axes take one pass. There are only
// so many parts that their counts take no more room than the entries.
static trv_status sort_axis(trv_entries *entries, int axis, trv_entries *spare, trv_slab *starts) {
    int bits = bit_length(entries->type.dims[axis] - 1);
    int widest = TRV_MAX(bit_length(entries->count), 6);
    int pass_count = (int)trv_divide_up(bits, widest);
    size_t threads = entries->pool ? trv_pool_thread_count(entries->pool) : 1;

    for (int done = 0; done < pass_count; done++) {
        int width = (int)trv_divide_up(bits, pass_count);
        size_t parts = TRV_MIN(threads, 1 + (entries->count >> TRV_MAX(width, 15)));
        TRV_TRY(trv_slab_extend(entries->allocator, starts, parts << width, sizeof(size_t)));

        digit place = {axis, done * width, (UINT64_C(1) << width) - 1};
        sorting_pass pass = {entries, spare, place, parts, starts->data};
        run_parts(&pass, count_digits);
        counts_to_starts(&pass);
        run_parts(&pass, scatter);

        trv_entries sorted = *spare;
        sorted.count = entries->count;
        *spare = *entries;
        *entries = sorted;
    }
    return TRV_OK;
}

trv_status trv_entries_sort(trv_entries *entries) {
    int axis = first_sorted_axis(entries);
    if (axis == 0) {
        return TRV_OK;
    }

    trv_entries spare = {entries->allocator, entries->type, entries->wide, .pool = entries->pool};
    trv_slab starts = {0};
    trv_status status = trv_entries_reserve(&spare, entries->count);
    while (axis > 0 && !status) {
        status = sort_axis(entries, --axis, &spare, &starts);
    }

    trv_slab_free(entries->allocator, &starts);
    trv_entries_free(&spare);
    return status;
}

// The length of the longest start of the list in which each index is above the one before.
static size_t count_ascending(const trv_entries *shared) {
    const trv_entries entries = *shared;
    size_t count = TRV_MIN(entries.count, 1);
    while (count < entries.count &&
           trv_entries_compare(&entries, count - 1, &entries, count, 0) < 0) {
        count++;
    }
    return count;
}

trv_status trv_entries_combine(trv_entries *entries, trv_combiner combiner) {
    if (count_ascending(entries) == entries->count) {
        return TRV_OK;
    }

    TRV_TRY(trv_entries_sort(entries));
    trv_dtype dtype = entries->type.dtype;
    size_t kept = count_ascending(entries);
    for (size_t at = kept; at < entries->count; at++) {
        if (trv_entries_compare(entries, kept - 1, entries, at, 0) == 0) {
            trv_datum_set(dtype, entries->values.data, kept - 1,
                          trv_combine(dtype, combiner, trv_entries_value(entries, kept - 1),
                                      trv_entries_value(entries, at)));
        } else if (kept++ < at) {
            int64_t index[TRV_MAX_RANK];
            trv_datum value = trv_entries_get(entries, at, index);
            trv_entries_set(entries, kept - 1, index, value);
        }
    }
    entries->count = kept;
    return TRV_OK;
}
