// The spans that meet a given one are those that start by its end, less those that end before it.
#include "tensor/overlap.h"

enum {
    LONGEST_SHORT_LIST = 64
};

// A tensor on a device overlaps only itself, so its handle's address stands for it.
static bool find_span(const trv_tensor *tensor, uintptr_t *out_first, uintptr_t *out_last) {
    *out_first = tensor->memory ? (uintptr_t)tensor : (uintptr_t)tensor->data;
    *out_last = tensor->memory ? *out_first : *out_first + tensor->size - 1;
    return trv_tensors_overlap(tensor, tensor);
}

static void sift_down(uintptr_t *heap, size_t at, size_t count) {
    uintptr_t item = heap[at];
    for (size_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && heap[child + 1] > heap[child];
        if (heap[child] <= item) {
            break;
        }
        heap[at] = heap[child];
    }
    heap[at] = item;
}

// A heap sort, since qsort may allocate and a warm run must not.
static void sort(uintptr_t *items, size_t count) {
    for (size_t i = count / 2; i-- > 0;) {
        sift_down(items, i, count);
    }
    while (count-- > 1) {
        uintptr_t largest = items[0];
        items[0] = items[count];
        items[count] = largest;
        sift_down(items, 0, count);
    }
}

static size_t count_below(const uintptr_t *sorted, size_t count, uintptr_t bound) {
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (sorted[middle] < bound) {
            low = middle + 1;
        } else {
            count = middle;
        }
    }
    return low;
}

size_t trv_overlap_index_words(size_t count) {
    return count > LONGEST_SHORT_LIST ? 2 * count : 0;
}

trv_overlap_index trv_overlap_index_of(trv_tensor *const *tensors, size_t count, uintptr_t *words) {
    trv_overlap_index index = {tensors, count};
    if (count <= LONGEST_SHORT_LIST) {
        return index;
    }

    index.firsts = words;
    index.lasts = words + count;
    for (size_t i = 0; i < count; i++) {
        size_t next = index.span_count;
        index.span_count +=
            tensors[i] && find_span(tensors[i], &index.firsts[next], &index.lasts[next]);
    }
    sort(index.firsts, index.span_count);
    sort(index.lasts, index.span_count);
    return index;
}

size_t trv_overlap_count(const trv_overlap_index *index, const trv_tensor *tensor) {
    uintptr_t first = 0;
    uintptr_t last = 0;
    if (index->firsts && find_span(tensor, &first, &last)) {
        return count_below(index->firsts, index->span_count, last + 1) -
               count_below(index->lasts, index->span_count, first);
    }

    size_t count = 0;
    for (size_t i = 0; !index->firsts && i < index->count; i++) {
        count += index->tensors[i] && trv_tensors_overlap(tensor, index->tensors[i]);
    }
    return count;
}
