// Union and intersection of tensors of any rank. Two sparse matrices go to the tuned kernel; the
// rest is done on sorted lists of entries.
#include "sparse/kernels.h"

typedef struct combination {
    trv_combiner combiner;
    bool is_union;
    const trv_tensor *operands[2];
    trv_sparse_options options;
    trv_dtype dtype;
    trv_datum fills[2];
    trv_datum fill;

    trv_arena arena;
    trv_entries lists[2];
    trv_entries result;
} combination;

static trv_status merge_matrices(combination *self, trv_tensor **out_tensor) {
    trv_merge merge = {
        .algebra = {self->dtype, TRV_COMBINE_ADD, TRV_COMBINE_MUL},
        .is_union = self->is_union,
        .fills = {self->fills[0], self->fills[1]},
        .fill = self->fill,
    };
    *(self->is_union ? &merge.algebra.sum : &merge.algebra.product) = self->combiner;
    merge.algebra.wide = self->options.index_dtype == TRV_I64 ||
                         trv_sparse_of(self->operands[0])->layout.wide ||
                         trv_sparse_of(self->operands[1])->layout.wide;

    for (int i = 0; i < 2; i++) {
        TRV_TRY(trv_matrix_open(self->operands[i], false, merge.algebra, &self->arena,
                                &merge.operands[i]));
    }
    return trv_matrix_merge(self->operands[0]->runtime, &merge, &self->options, out_tensor);
}

static trv_status list_sorted(combination *self, int operand) {
    TRV_TRY(trv_sparse_gather(self->operands[operand], self->dtype, self->fills[operand],
                              &self->lists[operand]));
    return trv_entries_sort(&self->lists[operand]);
}

static trv_status merge_lists(combination *self) {
    const trv_entries *a = &self->lists[0];
    const trv_entries *b = &self->lists[1];
    for (size_t at_a = 0, at_b = 0; at_a < a->count || at_b < b->count;) {
        int order = at_a == a->count   ? 1
                    : at_b == b->count ? -1
                                       : trv_entries_compare(a, at_a, b, at_b, 0);
        int64_t index[TRV_MAX_RANK];
        trv_datum left = order <= 0 ? trv_entries_get(a, at_a++, index) : self->fills[0];
        trv_datum right = order >= 0 ? trv_entries_get(b, at_b++, index) : self->fills[1];
        if (self->is_union || order == 0) {
            TRV_TRY(trv_entries_push(&self->result, index,
                                     trv_combine(self->dtype, self->combiner, left, right)));
        }
    }
    return TRV_OK;
}

// Looks the dense operand up at each entry of the sparse one.
static trv_status intersect_with_dense(combination *self, int sparse) {
    const trv_tensor *dense = NULL;
    TRV_TRY(trv_operand_cast(self->operands[!sparse], self->dtype, &self->arena, &dense));
    TRV_TRY(list_sorted(self, sparse));

    const trv_entries *entries = &self->lists[sparse];
    for (size_t at = 0; at < entries->count; at++) {
        int64_t index[TRV_MAX_RANK];
        trv_datum values[2];
        values[sparse] = trv_entries_get(entries, at, index);
        values[!sparse] = trv_datum_get(self->dtype, dense->data, trv_entries_offset(entries, at));
        TRV_TRY(trv_entries_push(&self->result, index,
                                 trv_combine(self->dtype, self->combiner, values[0], values[1])));
    }
    return TRV_OK;
}

static trv_status combine_as_dense(combination *self, trv_tensor **out_tensor) {
    trv_sparse_options dense = {sizeof dense, TRV_FORMAT_DENSE, self->dtype};
    trv_tensor *converted = NULL;
    const trv_tensor *right = NULL;
    TRV_TRY(trv_sparse_convert(self->operands[1], &dense, &converted));
    TRV_TRY(trv_operand_keep(converted, &self->arena, &right));
    TRV_TRY(trv_sparse_convert(self->operands[0], &dense, out_tensor));

    void *values = (*out_tensor)->data;
    size_t count = trv_type_elements(&right->type);
    for (size_t at = 0; at < count; at++) {
        trv_datum_set(self->dtype, values, at,
                      trv_combine(self->dtype, self->combiner,
                                  trv_datum_get(self->dtype, values, at),
                                  trv_datum_get(self->dtype, right->data, at)));
    }
    return trv_sparse_deliver(&self->options, trv_datum_of(0), out_tensor);
}

static trv_status combine(combination *self, trv_tensor **out_tensor) {
    const trv_tensor *left = self->operands[0];
    int sparse_count = (trv_sparse_of(left) != NULL) + (trv_sparse_of(self->operands[1]) != NULL);
    if (sparse_count == 0 || (sparse_count == 1 && self->is_union)) {
        return combine_as_dense(self, out_tensor);
    }

    self->fills[0] = trv_operand_fill(left, self->dtype);
    self->fills[1] = trv_operand_fill(self->operands[1], self->dtype);
    self->fill = trv_combine(self->dtype, self->combiner, self->fills[0], self->fills[1]);
    if (sparse_count == 1) {
        int sparse = trv_sparse_of(left) ? 0 : 1;
        self->fill = self->fills[sparse];
        TRV_TRY(intersect_with_dense(self, sparse));
    } else if (left->type.rank == 2) {
        return merge_matrices(self, out_tensor);
    } else {
        TRV_TRY(list_sorted(self, 0));
        TRV_TRY(list_sorted(self, 1));
        TRV_TRY(merge_lists(self));
    }
    return trv_sparse_build_result(left->runtime, &self->result, self->fill, &self->options,
                                   out_tensor);
}

static trv_status check_and_combine(combination self, const trv_sparse_options *options,
                                    trv_tensor **out_tensor) {
    TRV_REQUIRE(out_tensor, TRV_INVALID_ARGUMENT, "out_tensor is NULL");
    *out_tensor = NULL;
    TRV_TRY(trv_sparse_check_operand(self.operands[0]));
    TRV_TRY(trv_sparse_check_operand(self.operands[1]));
    TRV_TRY(trv_sparse_options_read(options, &self.options));
    const trv_type *left = &self.operands[0]->type;
    const trv_type *right = &self.operands[1]->type;
    TRV_REQUIRE(trv_type_same_dims(left, right), TRV_INVALID_ARGUMENT,
                "expected the same dimensions, found %s and %s", TRV_SHOW_TYPE(left),
                TRV_SHOW_TYPE(right));
    TRV_TRY(trv_combined_dtype(self.combiner, trv_dtype_join(left->dtype, right->dtype),
                               self.options.dtype, &self.dtype));

    const trv_allocator *allocator = &self.operands[0]->runtime->allocator;
    trv_type type = trv_type_with_dtype(left, self.dtype);
    self.result = trv_entries_empty(allocator, &type);
    trv_arena_init(&self.arena, allocator);
    uint64_t host_mode = trv_float_mode_enter();
    trv_status status = combine(&self, out_tensor);
    trv_float_mode_leave(host_mode);

    trv_entries_free(&self.lists[0]);
    trv_entries_free(&self.lists[1]);
    trv_entries_free(&self.result);
    trv_arena_clear(&self.arena);
    return status;
}

trv_status trv_sparse_union(trv_combiner combiner, const trv_tensor *left, const trv_tensor *right,
                            const trv_sparse_options *options, trv_tensor **out_tensor) {
    return check_and_combine((combination){combiner, true, {left, right}}, options, out_tensor);
}

trv_status trv_sparse_intersect(trv_combiner combiner, const trv_tensor *left,
                                const trv_tensor *right, const trv_sparse_options *options,
                                trv_tensor **out_tensor) {
    return check_and_combine((combination){combiner, false, {left, right}}, options, out_tensor);
}
