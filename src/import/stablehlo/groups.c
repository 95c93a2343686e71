#include "import/stablehlo/groups.h"

#include "import/import.h"
#include "ir/ops/collectives.h"

trv_groups trv_groups_of_all(trv_builder *builder, int64_t rank_count) {
    int32_t *members = trv_builder_allocate(builder, (size_t)rank_count, sizeof *members);
    for (int32_t rank = 0; members && rank < rank_count; rank++) {
        members[rank] = rank;
    }
    return (trv_groups){rank_count, rank_count, members};
}

bool trv_groups_are_all_in_order(const trv_groups *groups) {
    bool is_so = groups->members && groups->size == groups->rank_count;
    for (int64_t i = 0; is_so && i < groups->rank_count; i++) {
        is_so = groups->members[i] == i;
    }
    return is_so;
}

trv_value *trv_entry_of_rank(trv_builder *builder, const int32_t *table, int64_t rank_count) {
    if (trv_builder_failed(builder) || rank_count == 1) {
        return trv_integer(builder, TRV_I32, table ? table[0] : 0);
    }

    trv_value *rank =
        trv_emit(builder, TRV_OP_OWN_RANK, &(trv_ranks_attributes){rank_count}, NULL, 0);
    return trv_take(builder, trv_import_literal(builder, TRV_TYPE(TRV_I32, rank_count), table),
                    rank, 0);
}

// The number of this rank's group or, with `is_within`, its place in that group.
static trv_value *locate(trv_builder *builder, const trv_groups *groups, bool is_within) {
    int32_t *table = trv_builder_allocate(builder, (size_t)groups->rank_count, sizeof *table);
    for (int64_t i = 0; table && groups->members && i < groups->rank_count; i++) {
        table[groups->members[i]] = (int32_t)(is_within ? i % groups->size : i / groups->size);
    }
    return trv_entry_of_rank(builder, table, groups->rank_count);
}

trv_value *trv_stack_ranks(trv_builder *builder, trv_value *x, int64_t rank_count) {
    x = trv_expand_dims(builder, x, 0);
    return rank_count > 1 ? trv_all_gather(builder, x, 0, (size_t)rank_count) : x;
}

trv_value *trv_stack_group(trv_builder *builder, const trv_groups *groups, trv_value *x) {
    if (groups->size == 1 || trv_groups_are_all_in_order(groups)) {
        return trv_stack_ranks(builder, x, groups->size);
    }

    trv_type type = TRV_TYPE(TRV_I32, groups->rank_count / groups->size, groups->size);
    trv_value *all = trv_import_literal(builder, type, groups->members);
    trv_value *own = trv_take(builder, all, locate(builder, groups, false), 0);
    return trv_take(builder, trv_stack_ranks(builder, x, groups->rank_count), own, 0);
}

trv_value *trv_join_stack(trv_builder *builder, trv_value *stack, int axis) {
    trv_ints dims = trv_type_dims(trv_value_type(stack));
    trv_ints order = trv_ints_range(1, axis + 1);
    trv_ints joined = TRV_NO_INTS;
    if (trv_builder_failed(builder)) {
        return NULL;
    }

    trv_ints_push(&order, 0);
    for (int i = 1; i < dims.count; i++) {
        trv_ints_push(&joined, dims.values[i]);
        if (i > axis) {
            trv_ints_push(&order, i);
        }
    }
    trv_value *length = trv_mul(builder, trv_dim_to_value(builder, dims.values[0]),
                                trv_dim_to_value(builder, joined.values[axis]));
    bool is_known = !trv_dim_is_symbol(joined.values[axis]);
    joined.values[axis] =
        is_known ? joined.values[axis] * dims.values[0] : trv_value_to_dim(builder, length);
    return trv_reshape(builder, trv_transpose(builder, stack, order), joined);
}

trv_value *trv_group_gather(trv_builder *builder, const trv_groups *groups, trv_value *x,
                            int axis) {
    if (groups->size == 1) {
        return x;
    }
    return trv_groups_are_all_in_order(groups)
               ? trv_all_gather(builder, x, axis, (size_t)groups->size)
               : trv_join_stack(builder, trv_stack_group(builder, groups, x), axis);
}

trv_value *trv_group_part(trv_builder *builder, const trv_groups *groups, trv_value *x, int axis) {
    trv_ints sizes = trv_type_dims(trv_value_type(x));
    if (groups->size == 1 || trv_builder_failed(builder)) {
        return x;
    }
    if (trv_dim_is_symbol(sizes.values[axis]) || sizes.values[axis] % groups->size != 0) {
        return trv_builder_fail(builder, "axis %d of %s cannot be cut into %lld equal parts", axis,
                                TRV_SHOW_TYPE(&x->type), (long long)groups->size);
    }

    sizes.values[axis] /= groups->size;
    trv_value *starts[TRV_MAX_RANK];
    for (int i = 0; i < sizes.count; i++) {
        starts[i] = trv_integer(builder, TRV_I64, i == axis ? sizes.values[axis] : 0);
    }
    trv_value *place = trv_convert(builder, locate(builder, groups, true), TRV_I64);
    starts[axis] = trv_mul(builder, starts[axis], place);
    return trv_dynamic_slice(builder, x, starts, sizes);
}
