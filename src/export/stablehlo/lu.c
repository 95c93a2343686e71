// StableHLO has no LU factorization, so it is written as a loop of Gaussian elimination. Step k
// swaps the row with the largest element of column k into row k, and then for i, j > k:
//
//     a[i,k] /= a[k,k]        a[i,j] -= a[i,k] a[k,j]
#include <trivet/trivet.h>

#include "base/arithmetic.h"
#include "export/stablehlo/spelling.h"

enum {
    STEP,
    MATRIX,
    PIVOTS,
    CARRIED_COUNT
};

static trv_value *places_along(trv_builder *builder, const trv_value *x, int axis) {
    return trv_iota(builder, trv_type_with_dtype(trv_value_type(x), TRV_I32), axis);
}

// Row or column k, which keeps its axis.
static trv_value *line_of(trv_builder *builder, trv_value *a, trv_value *k, int axis) {
    return trv_take(builder, a, trv_reshape(builder, k, TRV_INTS(1)), axis);
}

// i32[..., 1]
static trv_value *find_pivot(trv_builder *builder, trv_value *a, trv_value *k) {
    trv_value *sizes = trv_abs(builder, line_of(builder, a, k, -1));
    trv_value *is_open = trv_greater_equal(builder, places_along(builder, sizes, -2), k);
    sizes = trv_select(builder, is_open, sizes, trv_scalar_like(builder, a, -1));
    return trv_argmax(builder, sizes, -2, TRV_I32);
}

static trv_value *swap_rows(trv_builder *builder, trv_value *a, trv_value *k, trv_value *pivot) {
    trv_value *rows = places_along(builder, a, -2);
    trv_value *is_pivot =
        trv_equal(builder, rows, trv_expand_dims(builder, pivot, trv_value_type(pivot)->rank));
    trv_value *alone = trv_select(builder, is_pivot, a, trv_scalar_like(builder, a, 0));
    trv_value *pivot_row = trv_reduce(builder, TRV_REDUCE_SUM, alone, TRV_INTS(-2), true);

    a = trv_select(builder, is_pivot, line_of(builder, a, k, -2), a);
    return trv_select(builder, trv_equal(builder, rows, k), pivot_row, a);
}

// A column of zeros stays as it is, as in LAPACK.
static trv_value *eliminate(trv_builder *builder, trv_value *a, trv_value *k) {
    trv_value *row = line_of(builder, a, k, -2);
    trv_value *column = line_of(builder, a, k, -1);
    trv_value *corner = line_of(builder, row, k, -1);
    trv_value *is_zero = trv_equal(builder, corner, trv_scalar_like(builder, a, 0));
    trv_value *factors = trv_select(builder, is_zero, column, trv_div(builder, column, corner));

    trv_value *columns = places_along(builder, a, -1);
    trv_value *updated = trv_sub(builder, a, trv_mul(builder, factors, row));
    updated = trv_select(builder, trv_greater(builder, columns, k), updated, a);
    updated = trv_select(builder, trv_equal(builder, columns, k), factors, updated);
    return trv_select(builder, trv_greater(builder, places_along(builder, a, -2), k), updated, a);
}

static trv_builder *open_region(trv_builder *builder, trv_value *const *initial,
                                trv_value **out_arguments) {
    trv_builder *region = trv_region(builder);
    for (int i = 0; i < CARRIED_COUNT; i++) {
        out_arguments[i] = trv_input(region, NULL, *trv_value_type(initial[i]));
    }
    return region;
}

static trv_builder *build_step(trv_builder *builder, trv_value *const *initial) {
    trv_value *carried[CARRIED_COUNT];
    trv_builder *body = open_region(builder, initial, carried);
    trv_value *k = carried[STEP];
    trv_value *pivot = find_pivot(body, carried[MATRIX], k);
    trv_value *is_current = trv_equal(body, places_along(body, carried[PIVOTS], -1), k);

    trv_output(body, NULL, trv_add(body, k, trv_integer(body, TRV_I32, 1)));
    trv_output(body, NULL, eliminate(body, swap_rows(body, carried[MATRIX], k, pivot), k));
    trv_output(body, NULL, trv_select(body, is_current, pivot, carried[PIVOTS]));
    return body;
}

void trv_expand_lu(trv_builder *builder, const trv_operation *operation, trv_value **out_outputs) {
    trv_type pivots = trv_type_with_dtype(trv_value_type(operation->inputs[0]), TRV_I32);
    int64_t steps = TRV_MIN(pivots.dims[pivots.rank - 2], pivots.dims[pivots.rank - 1]);
    pivots.rank--;
    pivots.dims[pivots.rank - 1] = steps;

    trv_value *values[CARRIED_COUNT] = {[MATRIX] = operation->inputs[0]};
    values[STEP] = trv_integer(builder, TRV_I32, 0);
    values[PIVOTS] = trv_full(builder, pivots, 0);
    if (steps > 0) {
        trv_value *carried[CARRIED_COUNT];
        trv_builder *condition = open_region(builder, values, carried);
        trv_output(condition, NULL,
                   trv_less(condition, carried[STEP], trv_integer(condition, TRV_I32, steps)));
        trv_while(builder, condition, build_step(builder, values), values, CARRIED_COUNT, carried);
        memcpy(values, carried, sizeof values);
    }

    out_outputs[0] = values[MATRIX];
    out_outputs[1] = values[PIVOTS];
}
