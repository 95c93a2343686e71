// Reductions of tensors of any rank, done on sorted lists of entries.
#include "base/arithmetic.h"
#include "sparse/kernels.h"

typedef struct reducer {
    trv_dtype dtype;
    trv_combiner combiner;
    trv_datum fill;
    uint64_t length; // The elements behind each of the result's, or UINT64_MAX if more.
} reducer;

// The reduction of `count` copies of a value, by doubling.
static trv_datum repeat(const reducer *self, trv_datum value, uint64_t count) {
    trv_datum total = trv_identity(self->dtype, self->combiner);
    for (; count > 0; count /= 2) {
        total = count % 2 ? trv_combine(self->dtype, self->combiner, total, value) : total;
        value = trv_combine(self->dtype, self->combiner, value, value);
    }
    return total;
}

// Folds each run of entries with one index, and then the fill values that it did not store.
static void fold_runs(const reducer *self, trv_entries *entries) {
    bool fill_counts =
        !trv_datum_same(self->dtype, self->fill, trv_identity(self->dtype, self->combiner));
    size_t kept = 0;
    for (size_t start = 0, end = 0; start < entries->count; start = end) {
        int64_t index[TRV_MAX_RANK];
        trv_datum total = trv_entries_get(entries, start, index);
        while (++end < entries->count &&
               trv_entries_compare(entries, start, entries, end, 0) == 0) {
            total =
                trv_combine(self->dtype, self->combiner, total, trv_entries_value(entries, end));
        }

        if (fill_counts) {
            total = trv_combine(self->dtype, self->combiner, total,
                                repeat(self, self->fill, self->length - (end - start)));
        }
        trv_entries_set(entries, kept++, index, total);
    }
    entries->count = kept;
}

static trv_status reduce(const reducer *self, const trv_tensor *tensor, const trv_ints *kept_axes,
                         const trv_sparse_options *options, trv_tensor **out_tensor) {
    trv_entries entries;
    trv_status status = trv_sparse_gather(tensor, self->dtype, self->fill, &entries);

    // Sorting by every axis first gives the sums one order, however the tensor is stored.
    status = status ? status : trv_entries_sort(&entries);
    trv_entries_select_axes(&entries, kept_axes);
    status = status ? status : trv_entries_sort(&entries);
    if (!status) {
        fold_runs(self, &entries);
        status = trv_sparse_build_result(
            tensor->runtime, &entries, repeat(self, self->fill, self->length), options, out_tensor);
    }
    trv_entries_free(&entries);
    return status;
}

static trv_status split_axes(const trv_type *type, const trv_ints *axes, reducer *self,
                             trv_ints *out_kept) {
    TRV_REQUIRE(axes->count >= 0 && axes->count <= type->rank, TRV_INVALID_ARGUMENT,
                "%s cannot be reduced along %d axes", TRV_SHOW_TYPE(type), axes->count);
    self->length = 1;
    for (int axis = 0; axis < type->rank; axis++) {
        if (trv_ints_find(axes, axis) < 0 && trv_ints_find(axes, axis - type->rank) < 0) {
            trv_ints_push(out_kept, axis);
        } else if (!TRV_CHECKED_MULTIPLY(self->length, type->dims[axis], &self->length)) {
            self->length = UINT64_MAX;
        }
    }
    TRV_REQUIRE(out_kept->count + axes->count == type->rank, TRV_INVALID_ARGUMENT,
                "expected different axes of %s, found %s", TRV_SHOW_TYPE(type),
                TRV_SHOW_INTS(axes));

    bool counts_copies = self->combiner <= TRV_COMBINE_MUL &&
                         !trv_datum_same(self->dtype, self->fill, trv_datum_of(0));
    TRV_REQUIRE(self->length < UINT64_MAX || !counts_copies, TRV_OUT_OF_RANGE,
                "reducing %s takes in 2^64 fill values or more", TRV_SHOW_TYPE(type));
    return TRV_OK;
}

trv_status trv_sparse_reduce(trv_reduction reduction, const trv_tensor *tensor, trv_ints axes,
                             const trv_sparse_options *options, trv_tensor **out_tensor) {
    TRV_REQUIRE_ARGUMENT(out_tensor);
    *out_tensor = NULL;
    TRV_TRY(trv_sparse_check_operand(tensor));
    trv_sparse_options chosen;
    TRV_TRY(trv_sparse_options_read(options, &chosen));

    reducer self = {0};
    trv_ints kept = {0};
    TRV_TRY(trv_combiner_of(reduction, &self.combiner));
    TRV_TRY(trv_combined_dtype(self.combiner, trv_dtype_join(0, tensor->type.dtype), chosen.dtype,
                               &self.dtype));
    self.fill = trv_operand_fill(tensor, self.dtype);
    TRV_TRY(split_axes(&tensor->type, &axes, &self, &kept));

    uint64_t host_mode = trv_float_mode_enter();
    trv_status status = reduce(&self, tensor, &kept, &chosen, out_tensor);
    trv_float_mode_leave(host_mode);
    return status;
}
