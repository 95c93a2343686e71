// Cholesky and LU factorization, and triangular solves.
#include <trivet/elementwise.h>
#include <trivet/linear_algebra.h>

#include "base/arithmetic.h"
#include "ir/ops/regions.h"
#include "ir/shape.h"

TRV_SCHEMA(triangle, TRV_FIELD(triangle, lower, BOOL), TRV_FIELD(triangle, unit_diagonal, BOOL));

static trv_status check_matrices(const trv_type *type) {
    TRV_EXPECT(type->dtype == TRV_F32 || type->dtype == TRV_F64, "expected floats, found %s",
               trv_dtype_name(type->dtype));
    TRV_EXPECT(type->rank >= 2, "expected a matrix, found %s", TRV_SHOW_TYPE(type));
    return TRV_OK;
}

static trv_status check_square(const trv_type *type) {
    TRV_TRY(check_matrices(type));
    TRV_EXPECT(trv_dims_agree(type->dims[type->rank - 2], type->dims[type->rank - 1]),
               "expected a square matrix, found %s", TRV_SHOW_TYPE(type));
    return TRV_OK;
}

trv_status trv_infer_cholesky(trv_node *node) {
    node->outputs[0].type = *trv_input_type(node, 0);
    return check_square(trv_input_type(node, 0));
}

trv_status trv_infer_triangular_solve(trv_node *node) {
    trv_type expected = *trv_input_type(node, 0);
    const trv_type *b = trv_input_type(node, 1);
    TRV_TRY(check_square(&expected));
    TRV_TRY(check_matrices(b));

    expected.dims[expected.rank - 1] = b->dims[b->rank - 1];
    node->outputs[0].type = *b;
    return trv_expect_type(b, &expected, "the right-hand side");
}

trv_status trv_infer_lu(trv_node *node) {
    const trv_type *a = trv_input_type(node, 0);
    TRV_TRY(check_matrices(a));
    int64_t rows = a->dims[a->rank - 2];
    int64_t columns = a->dims[a->rank - 1];
    TRV_EXPECT(trv_dim_fits(rows, INT32_MAX), "the matrix has more than %d rows", INT32_MAX);

    bool is_known = rows == columns || !(trv_dim_is_symbol(rows) || trv_dim_is_symbol(columns));
    trv_ints dims = trv_type_dims(a);
    dims.count--;
    dims.values[dims.count - 1] = is_known ? TRV_MIN(rows, columns) : TRV_DIM_UNKNOWN;

    node->outputs[0].type = *a;
    node->outputs[1].type = trv_type_of(TRV_I32, dims);
    return TRV_OK;
}

static trv_value *widen(trv_builder *builder, trv_value *x) {
    trv_dtype dtype = trv_value_type(x)->dtype;
    return dtype == TRV_F16 || dtype == TRV_BF16 ? trv_convert(builder, x, TRV_F32) : x;
}

trv_value *trv_cholesky(trv_builder *builder, trv_value *a) {
    trv_value *factor = TRV_EMIT(builder, TRV_OP_CHOLESKY, NULL, widen(builder, a));
    return trv_convert(builder, factor, trv_value_type(a)->dtype);
}

trv_value *trv_triangular_solve(trv_builder *builder, trv_value *a, trv_value *b, bool lower,
                                bool unit_diagonal) {
    trv_triangle_attributes attributes = {lower, unit_diagonal};
    trv_value *wide_a = widen(builder, a);
    trv_value *x =
        TRV_EMIT(builder, TRV_OP_TRIANGULAR_SOLVE, &attributes, wide_a, widen(builder, b));
    return trv_convert(builder, x, trv_value_type(b)->dtype);
}

void trv_lu(trv_builder *builder, trv_value *a, trv_value **out_factors, trv_value **out_pivots) {
    trv_value *outputs[2];
    trv_value *wide = widen(builder, a);
    trv_emit_operation(builder, &(trv_operation){TRV_OP_LU, NULL, &wide, 1}, outputs, 2);
    if (out_factors) {
        *out_factors = trv_convert(builder, outputs[0], trv_value_type(a)->dtype);
    }
    if (out_pivots) {
        *out_pivots = outputs[1];
    }
}
