// StableHLO's dot_general, and NumPy's matmul in terms of it.
#include <trivet/elementwise.h>

#include "base/number.h"
#include "ir/broadcasting.h"
#include "ir/ops/attributes.h"
#include "ir/ops/sparse.h"
#include "ir/shape.h"

TRV_SCHEMA(dot, TRV_FIELD(dot, a_batch, INTS), TRV_FIELD(dot, b_batch, INTS),
           TRV_FIELD(dot, a_contracted, INTS), TRV_FIELD(dot, b_contracted, INTS),
           TRV_FIELD(dot, dtype, DTYPE));

static trv_status check_pairs(const trv_type *a, const trv_ints *a_axes, const trv_type *b,
                              const trv_ints *b_axes, const char *what) {
    TRV_TRY(trv_expect_axes(a_axes, a->rank, what));
    TRV_TRY(trv_expect_axes(b_axes, b->rank, what));
    TRV_TRY(trv_expect_count(b_axes, a_axes->count, what));

    for (int i = 0; i < a_axes->count; i++) {
        TRV_EXPECT(trv_dims_agree(a->dims[a_axes->values[i]], b->dims[b_axes->values[i]]),
                   "%s %s and %s differ in size", what, TRV_SHOW_INTS(a_axes),
                   TRV_SHOW_INTS(b_axes));
    }
    return TRV_OK;
}

static trv_status find_type(const trv_dot_attributes *axes, const trv_type *a, const trv_type *b,
                            trv_type *out_type) {
    TRV_TRY(check_pairs(a, &axes->a_batch, b, &axes->b_batch, "the batch axes"));
    TRV_TRY(check_pairs(a, &axes->a_contracted, b, &axes->b_contracted, "the contracted axes"));

    trv_ints a_free = trv_other_axes(a->rank, &axes->a_batch, &axes->a_contracted);
    trv_ints b_free = trv_other_axes(b->rank, &axes->b_batch, &axes->b_contracted);
    int paired = axes->a_batch.count + axes->a_contracted.count;
    TRV_EXPECT(a_free.count + paired == a->rank && b_free.count + paired == b->rank,
               "an axis is both a batch axis and contracted");
    TRV_EXPECT(axes->a_batch.count + a_free.count + b_free.count <= TRV_MAX_RANK,
               "the result would have more than %d axes", TRV_MAX_RANK);

    trv_ints dims = {0};
    for (int i = 0; i < axes->a_batch.count; i++) {
        trv_ints_push(&dims, trv_dim_meet(a->dims[axes->a_batch.values[i]],
                                          b->dims[axes->b_batch.values[i]]));
    }
    for (int i = 0; i < a_free.count; i++) {
        trv_ints_push(&dims, a->dims[a_free.values[i]]);
    }
    for (int i = 0; i < b_free.count; i++) {
        trv_ints_push(&dims, b->dims[b_free.values[i]]);
    }
    *out_type = trv_type_of(axes->dtype, dims);
    return trv_expect_kind(out_type, TRV_KIND_PLAIN, "the result");
}

trv_status trv_infer_dot(trv_node *node) {
    return find_type(node->attributes, trv_input_type(node, 0), trv_input_type(node, 1),
                     &node->outputs[0].type);
}

trv_dot_letters trv_dot_letters_of(const trv_dot_attributes *axes, int a_rank, int b_rank) {
    trv_dot_letters letters = {0};
    memcpy(letters.operands[0], "abcdefgh", a_rank);
    memcpy(letters.operands[1], "ijklmnop", b_rank);

    size_t length = 0;
    for (int i = 0; i < axes->a_batch.count; i++) {
        letters.result[length++] = letters.operands[0][axes->a_batch.values[i]];
        letters.operands[1][axes->b_batch.values[i]] = letters.result[i];
    }
    for (int i = 0; i < axes->a_contracted.count; i++) {
        letters.operands[1][axes->b_contracted.values[i]] =
            letters.operands[0][axes->a_contracted.values[i]];
    }

    for (int side = 0; side < 2; side++) {
        for (const char *letter = letters.operands[side]; *letter; letter++) {
            if (!strchr(letters.operands[!side], *letter)) {
                letters.result[length++] = *letter;
            }
        }
    }
    return letters;
}

static trv_value *sparse_dot(trv_builder *builder, trv_value *a, trv_value *b,
                             const trv_dot_attributes *axes) {
    trv_type type;
    trv_status status = find_type(axes, &a->type, &b->type, &type);
    if (trv_builder_check(builder, trv_annotate(status, "dot(%s, %s)", TRV_SHOW_TYPE(&a->type),
                                                TRV_SHOW_TYPE(&b->type)))) {
        return NULL;
    }

    trv_dot_letters letters = trv_dot_letters_of(axes, a->type.rank, b->type.rank);
    char spec[3 * TRV_MAX_RANK + 4];
    trv_format(spec, sizeof spec, "%s,%s->%s", letters.operands[0], letters.operands[1],
               letters.result);

    size_t scope = trv_scope_begin(builder);
    trv_value *factors[] = {a, b};
    trv_widen_factors(builder, factors, axes->dtype);
    trv_value *product = trv_contract(
        builder, spec, axes->dtype == TRV_BOOL ? TRV_OR_AND : TRV_PLUS_TIMES, factors, 2, NULL);
    if (product && product->type.dtype != axes->dtype) {
        product = product->type.storage == TRV_SPARSE
                      ? trv_reformat(builder, product, NULL, axes->dtype)
                      : trv_convert(builder, product, axes->dtype);
    }
    return trv_scope_end(builder, scope, product);
}

trv_value *trv_dot(trv_builder *builder, trv_value *a, trv_value *b, trv_dot_axes axes,
                   trv_dtype dtype) {
    int a_rank = trv_value_type(a)->rank;
    int b_rank = trv_value_type(b)->rank;
    trv_dot_attributes attributes = {
        trv_axes_of(axes.a_batch, a_rank),
        trv_axes_of(axes.b_batch, b_rank),
        trv_axes_of(axes.a_contracted, a_rank),
        trv_axes_of(axes.b_contracted, b_rank),
        dtype == TRV_DTYPE_NONE ? trv_value_type(a)->dtype : dtype,
    };
    bool has_sparse = a && b && (a->type.storage == TRV_SPARSE || b->type.storage == TRV_SPARSE);
    return has_sparse ? sparse_dot(builder, a, b, &attributes)
                      : TRV_EMIT(builder, TRV_OP_DOT, &attributes, a, b);
}

static trv_value *broadcast_batch(trv_builder *builder, trv_value *x, trv_ints dims) {
    trv_ints_push(&dims, x->type.dims[x->type.rank - 2]);
    trv_ints_push(&dims, x->type.dims[x->type.rank - 1]);
    return trv_stretch(builder, x, dims);
}

trv_value *trv_matmul(trv_builder *builder, trv_value *a, trv_value *b) {
    trv_ints batch = trv_type_dims(trv_value_type(a));
    trv_ints b_batch = trv_type_dims(trv_value_type(b));
    trv_dot_axes axes = {.a_contracted = TRV_INTS(-1),
                         .b_contracted = TRV_INTS(b_batch.count > 1 ? -2 : -1)};

    size_t scope = trv_scope_begin(builder);
    if (batch.count == 2 && b_batch.count > 2 && a->type.storage == TRV_SPARSE) {
        // The matrix is not repeated for the batch. Its rows come first, and are moved behind it.
        trv_ints order = trv_ints_range(1, b_batch.count - 1);
        trv_ints_push(&order, 0);
        trv_ints_push(&order, b_batch.count - 1);
        trv_value *product = trv_dot(builder, a, b, axes, TRV_DTYPE_NONE);
        return trv_scope_end(builder, scope, trv_transpose(builder, product, order));
    }
    if (batch.count > 1 && b_batch.count > 2) {
        batch.count -= 2;
        b_batch.count -= 2;
        if (!trv_broadcast_dims(&batch, &b_batch)) {
            return trv_builder_fail(builder, "matmul(%s, %s): the batch dimensions do not match",
                                    TRV_SHOW_TYPE(&a->type), TRV_SHOW_TYPE(&b->type));
        }
        a = broadcast_batch(builder, a, batch);
        b = broadcast_batch(builder, b, batch);
        axes.a_batch = axes.b_batch = trv_ints_range(0, batch.count);
    }
    return trv_scope_end(builder, scope, trv_dot(builder, a, b, axes, TRV_DTYPE_NONE));
}
