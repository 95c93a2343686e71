// Matrix products, Einsum and the determinant.
#include "base/cursor.h"
#include "import/onnx/translation.h"

// A dimension that is a symbol on one side only gets the other side's number, since weights are
// packed only for a product whose depth is known.
trv_value *trv_onnx_matmul(trv_onnx_site *site, trv_value *a, trv_value *b) {
    trv_ints dims = trv_dims_of(a);
    int64_t depth = trv_dim_of(b, trv_rank_of(b) > 1 ? -2 : -1);
    if (dims.count > 0 && trv_dim_is_symbol(trv_dim_of(a, -1)) && !trv_dim_is_symbol(depth)) {
        dims.values[dims.count - 1] = depth;
        a = trv_reshape(site->builder, a, dims);
    }
    trv_onnx_expect(site, trv_dtype_of(a) == trv_dtype_of(b), "%s and %s differ in type",
                    TRV_SHOW_TYPE(trv_value_type(a)), TRV_SHOW_TYPE(trv_value_type(b)));
    return trv_matmul(site->builder, a, b);
}

static trv_value *operand(trv_onnx_site *site, size_t input, const char *flag) {
    trv_value *x = site->inputs[input];
    bool is_turned = trv_onnx_integer(site, flag, 0) && trv_rank_of(x) > 1;
    return is_turned ? trv_onnx_move_axis(site->builder, x, -1, -2) : x;
}

// An integer result is scaled in f64.
static trv_value *scaled(trv_onnx_site *site, trv_value *x, const char *name) {
    double factor = trv_onnx_real(site, name, 1);
    trv_dtype dtype = trv_dtype_of(x);
    if (factor == 1 || trv_dtype_is(dtype, TRV_KIND_FLOAT)) {
        return trv_onnx_times(site->builder, x, factor);
    }
    return trv_convert(
        site->builder,
        trv_onnx_times(site->builder, trv_convert(site->builder, x, TRV_F64), factor), dtype);
}

static trv_value *translate_matmul(trv_onnx_site *site) {
    trv_value *a = operand(site, 0, "transA");
    return scaled(site, trv_onnx_matmul(site, a, operand(site, 1, "transB")), "alpha");
}

static trv_value *translate_gemm(trv_onnx_site *site) {
    trv_onnx_expect_rank(site, site->inputs[0], site->opset < 29 ? 2 : 1,
                         site->opset < 29 ? 2 : TRV_MAX_RANK);
    trv_onnx_expect_rank(site, site->inputs[1], 2, 2);
    trv_value *product = translate_matmul(site);
    return site->inputs[2] && trv_onnx_real(site, "beta", 1) != 0
               ? trv_add(site->builder, product, scaled(site, site->inputs[2], "beta"))
               : product;
}

static trv_value *translate_fused_matmul(trv_onnx_site *site) {
    return trv_onnx_integer(site, "transBatchA", 0) || trv_onnx_integer(site, "transBatchB", 0)
               ? trv_onnx_refuse(site, "transposed batches")
               : translate_matmul(site);
}

// Every row meets every group's matrix, and those that it selects are picked from the results.
static trv_value *translate_grouped_matmul(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_dot_axes axes = {.a_contracted = TRV_INTS(1),
                         .b_contracted = TRV_INTS(trv_onnx_integer(site, "transB", 0) ? 2 : 1)};
    trv_value *all = trv_dot(builder, site->inputs[0], site->inputs[1], axes, TRV_DTYPE_NONE);
    all = site->inputs[3] ? trv_add(builder, all, site->inputs[3]) : all;
    trv_value *groups = trv_expand_dims(builder, site->inputs[2], 2);
    trv_ints dims = TRV_INTS(trv_dim_of(all, 0), trv_dim_of(groups, 1), trv_dim_of(all, 2));
    return trv_take_along(builder, all, trv_broadcast_to(builder, groups, dims), 1);
}

// The product of U's diagonal, with its sign turned by each swap of rows.
static trv_value *translate_det(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *factors = NULL;
    trv_value *pivots = NULL;
    trv_lu(builder, site->inputs[0], &factors, &pivots);
    trv_value *rows = trv_iota(builder, *trv_value_type(pivots), -1);
    trv_value *diagonal = trv_onnx_pick(
        builder, trv_take_along(builder, factors, trv_expand_dims(builder, rows, -1), -1), -1, 0);
    diagonal =
        trv_select(builder, trv_equal(builder, pivots, rows), diagonal, trv_neg(builder, diagonal));
    return trv_reduce(builder, TRV_REDUCE_PRODUCT, diagonal, TRV_INTS(-1), false);
}

// ---- Einsum ----

// A tensor with a letter for each axis. The axes of an ellipsis are lettered 1, 2, ... from its
// end.
typedef struct lettered {
    trv_value *value;
    trv_ints letters;
} lettered;

static trv_ints read_letters(trv_onnx_site *site, trv_cursor *text, int rank, int ellipsis_rank) {
    trv_ints letters = {0};
    trv_ints named = {0};
    int ellipsis = -1;
    for (trv_cursor_take_while(text, trv_is_space);; trv_cursor_take_while(text, trv_is_space)) {
        if (ellipsis < 0 && trv_cursor_accept(text, "...")) {
            ellipsis = named.count;
        } else if (trv_is_letter(trv_cursor_peek(text, 0)) && named.count < TRV_MAX_RANK) {
            trv_ints_push(&named, text->input.data[text->at++]);
        } else {
            break;
        }
    }

    int hidden = ellipsis < 0 ? 0 : rank < 0 ? ellipsis_rank : rank - named.count;
    int total = named.count + hidden;
    if (trv_onnx_expect(site, hidden >= 0 && (rank < 0 ? total <= TRV_MAX_RANK : total == rank),
                        "the equation \"%.*s\" does not fit the ranks", TRV_SHOW(text->input))) {
        for (int i = 0; i <= named.count; i++) {
            for (int back = hidden; i == ellipsis && back > 0; back--) {
                trv_ints_push(&letters, back);
            }
            if (i < named.count) {
                trv_ints_push(&letters, named.values[i]);
            }
        }
    }
    return letters;
}

// Sums over the axes whose letters are not `needed`, and takes diagonals where letters repeat.
static lettered tidy(trv_builder *builder, lettered x, const int *needed) {
    for (int axis = x.letters.count - 1; axis >= 0 && x.value; axis--) {
        int64_t letter = x.letters.values[axis];
        int first = trv_ints_find(&x.letters, letter);
        if (first < axis) {
            trv_type type = trv_type_with_dtype(&x.value->type, TRV_I64);
            type.dims[axis] = 1;
            x.value = trv_onnx_pick(
                builder, trv_take_along(builder, x.value, trv_iota(builder, type, first), axis),
                axis, 0);
        } else if (!needed[letter]) {
            x.value = trv_reduce(builder, TRV_REDUCE_SUM, x.value, TRV_INTS(axis), false);
        } else {
            continue;
        }
        memmove(&x.letters.values[axis], &x.letters.values[axis + 1],
                (--x.letters.count - axis) * sizeof(int64_t));
    }
    return x;
}

// A letter of both is a batch axis if it is still needed, and is otherwise summed over.
static lettered contract(trv_onnx_site *site, lettered a, lettered b, const int *needed) {
    trv_builder *builder = site->builder;
    trv_dot_axes axes = {0};
    trv_ints dims[2] = {trv_dims_of(a.value), trv_dims_of(b.value)};
    lettered product = {0};
    for (int axis = 0; axis < a.letters.count; axis++) {
        int64_t letter = a.letters.values[axis];
        int other = trv_ints_find(&b.letters, letter);
        if (other < 0) {
            continue;
        }

        trv_ints_push(needed[letter] ? &axes.a_batch : &axes.a_contracted, axis);
        trv_ints_push(needed[letter] ? &axes.b_batch : &axes.b_contracted, other);
        if (needed[letter]) {
            trv_ints_push(&product.letters, letter);
        }
        int64_t *sizes[] = {&dims[0].values[axis], &dims[1].values[other]};
        *sizes[0] = *sizes[1] =
            trv_term_dim(site, TERM_IF(site, TERM_EQUAL(site, *sizes[0], 1), *sizes[1], *sizes[0]));
    }

    product.value = trv_dot(builder, trv_broadcast_to(builder, a.value, dims[0]),
                            trv_broadcast_to(builder, b.value, dims[1]), axes, TRV_DTYPE_NONE);
    for (int side = 0; side < 2 && product.value; side++) {
        const trv_ints *own = side == 0 ? &a.letters : &b.letters;
        for (int axis = 0; axis < own->count; axis++) {
            if (trv_ints_find(side == 0 ? &b.letters : &a.letters, own->values[axis]) < 0) {
                trv_ints_push(&product.letters, own->values[axis]);
            }
        }
    }
    return product;
}

static void count_letters(int *uses, const trv_ints *letters, int change) {
    for (int i = 0; i < letters->count; i++) {
        uses[letters->values[i]] += change;
    }
}

// Without an arrow, the result has the ellipsis and then the letters that occur once, in order.
static trv_ints read_result(trv_onnx_site *site, trv_cursor *text, const int *uses) {
    int ellipsis_rank = 0;
    while (uses[ellipsis_rank + 1] > 0) {
        ellipsis_rank++;
    }
    if (trv_cursor_accept(text, "->")) {
        return read_letters(site, text, -1, ellipsis_rank);
    }

    trv_ints letters = {0};
    while (letters.count < ellipsis_rank) {
        trv_ints_push(&letters, ellipsis_rank - letters.count);
    }
    for (int letter = 'A'; letter <= 'z'; letter++) {
        if (uses[letter] == 1 &&
            trv_onnx_expect(site, letters.count < TRV_MAX_RANK, "the result has more than %d axes",
                            TRV_MAX_RANK)) {
            trv_ints_push(&letters, letter);
        }
    }
    return letters;
}

// From left to right.
static trv_value *translate_einsum(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_cursor text = {trv_onnx_text(site, "equation")};
    lettered *factors = trv_builder_allocate(builder, site->input_count, sizeof *factors);
    int uses[128] = {0};
    bool fits = true;
    for (size_t i = 0; factors && i < site->input_count; i++) {
        fits &= i == 0 || trv_cursor_accept(&text, ",");
        factors[i] =
            (lettered){site->inputs[i], read_letters(site, &text, trv_rank_of(site->inputs[i]), 0)};
        count_letters(uses, &factors[i].letters, 1);
    }
    trv_ints result = read_result(site, &text, uses);
    count_letters(uses, &result, 1);
    if (!trv_onnx_expect(site, fits && trv_cursor_left(&text) == 0,
                         "the equation \"%.*s\" does not fit %zu inputs", TRV_SHOW(text.input),
                         site->input_count) ||
        !factors) {
        return NULL;
    }

    count_letters(uses, &factors[0].letters, -1);
    lettered total = tidy(builder, factors[0], uses);
    for (size_t i = 1; i < site->input_count && total.value; i++) {
        count_letters(uses, &factors[i].letters, -1);
        count_letters(uses, &total.letters, 1);
        lettered factor = tidy(builder, factors[i], uses);
        count_letters(uses, &total.letters, -1);
        total = contract(site, total, factor, uses);
    }
    for (int axis = 0; axis < result.count; axis++) {
        int place = trv_ints_find(&total.letters, result.values[axis]);
        trv_onnx_expect(site, place >= 0, "no input has the letter %c", (int)result.values[axis]);
        result.values[axis] = place;
    }
    return trv_transpose(builder, total.value, result);
}

// clang-format off
const trv_onnx_op trv_onnx_products[] = {
    {"Det",    11, 1, 1, "", translate_det, TRV_ONNX_WIDENS},
    {"Einsum", 12, 1, TRV_ONNX_MANY, "equation", translate_einsum, TRV_ONNX_WIDENS},
    {"Gemm",   7,  2, 3, "alpha beta transA transB", translate_gemm,
     TRV_ONNX_WIDENS | TRV_ONNX_TAKES_WEIGHTS},
    {"GroupedMatMul", 29, 3, 4, "transB", translate_grouped_matmul, TRV_ONNX_WIDENS},
    {"MatMul", 1,  2, 2, "", translate_matmul, TRV_ONNX_TAKES_WEIGHTS},

    {"com.microsoft.FusedMatMul", 1, 2, 2, "alpha transA transB transBatchA transBatchB",
     translate_fused_matmul, TRV_ONNX_WIDENS | TRV_ONNX_TAKES_WEIGHTS},
    {NULL},
};
// clang-format on
