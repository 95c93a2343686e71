// Finds the tensors of a list that share memory with another. A run asks that for each of its
// tensors, and an optimizer's step has thousands.
#ifndef TRV_TENSOR_OVERLAP_H
#define TRV_TENSOR_OVERLAP_H

#include "tensor/tensor.h"

typedef struct trv_overlap_index {
    trv_tensor *const *tensors;
    size_t count;

    // The first and the last address of each tensor that has any, sorted apart. NULL if the list is
    // short, and is searched as it is.
    uintptr_t *firsts;
    uintptr_t *lasts;
    size_t span_count;
} trv_overlap_index;

// The words of memory that the index of so many tensors needs. 0 for a short list.
size_t trv_overlap_index_words(size_t count);

// It borrows the list, in which NULL is skipped, and the words.
trv_overlap_index trv_overlap_index_of(trv_tensor *const *tensors, size_t count, uintptr_t *words);

// For how many of the list trv_tensors_overlap holds with this one.
size_t trv_overlap_count(const trv_overlap_index *index, const trv_tensor *tensor);

#endif
