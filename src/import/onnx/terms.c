// Making and simplifying terms. Each integer term knows its bounds, which settle most of the
// comparisons in an exported graph: a dimension is not -1, and is below a slice's end of INT64_MAX.
#include <math.h>

#include "base/limits.h"
#include "import/onnx/translation.h"

// What makes a term the one it is. It has no padding, and is compared as bytes.
typedef struct content {
    trv_op op; // Elementwise, CONVERT, CONSTANT, DIM_TO_VALUE, or SLICE for an element of data.
    trv_dtype dtype;
    trv_term operands[3];
    trv_value *tensor;
    int64_t bits; // The constant, the symbol or the index.
} content;

struct trv_term_node {
    content is;
    int64_t least;
    int64_t most;
    int height;
    bool depends_on_data;

    // What it has become, and in which builders.
    trv_value *value;
    const trv_builder *value_builder;
    int64_t dim;
    const trv_builder *dim_builder;
};

trv_status trv_term_table_init(trv_term_table *table, const trv_allocator *arena) {
    *table = (trv_term_table){{arena}, {arena}, {arena}};
    TRV_TRY(TRV_NEW(arena, table->zero, 1));
    table->zero->is = (content){TRV_OP_CONSTANT, TRV_I64};
    return trv_map_put(&table->by_content,
                       (trv_string){(const char *)&table->zero->is, sizeof(content)},
                       (uintptr_t)table->zero);
}

const void *trv_term_constant(trv_term term) {
    return term->is.op == TRV_OP_CONSTANT ? &term->is.bits : NULL;
}

// Whether an int64_t holds every value of the type.
static bool is_whole(trv_dtype dtype) {
    return trv_dtype_is(dtype, TRV_KIND_BITS) && dtype != TRV_U64;
}

bool trv_term_is_number(trv_term term, int64_t *out_number) {
    bool is_number = trv_term_constant(term) && is_whole(term->is.dtype);
    if (is_number && out_number) {
        *out_number = term->least;
    }
    return is_number;
}

bool trv_term_is(trv_term term, int64_t number) {
    return trv_term_is_number(term, NULL) && term->least == number;
}

bool trv_term_depends_on_data(trv_term term) {
    return term->depends_on_data;
}

int trv_term_height(trv_term term) {
    return term->height;
}

// ---- Bounds ----

// False if they are not known, or overflow.
static bool find_bounds(const content *is, int64_t *least, int64_t *most) {
    trv_term a = is->operands[0];
    trv_term b = is->operands[1];
    switch (is->op) {
    case TRV_OP_CONSTANT:
        *least = *most = trv_element_get_i64(is->dtype, &is->bits, 0);
        return true;
    case TRV_OP_DIM_TO_VALUE:
        *least = 0;
        *most = TRV_LIMIT_ELEMENTS;
        return true;
    case TRV_OP_ADD:
        return TRV_CHECKED_ADD(a->least, b->least, least) &&
               TRV_CHECKED_ADD(a->most, b->most, most);
    case TRV_OP_SUB:
        return !__builtin_sub_overflow(a->least, b->most, least) &&
               !__builtin_sub_overflow(a->most, b->least, most);
    case TRV_OP_MUL:
        // A product of sizes is taken to be a size.
        if (!TRV_CHECKED_MULTIPLY(a->most, b->most, most)) {
            *most = TRV_LIMIT_ELEMENTS * 1024;
            *least = 0;
            return a->least >= 0 && b->least >= 0 && TRV_MAX(a->most, b->most) <= *most;
        }
        return a->least >= 0 && b->least >= 0 && TRV_CHECKED_MULTIPLY(a->least, b->least, least);
    case TRV_OP_DIV:
        *least = b->least > 0 ? a->least / (a->least < 0 ? b->least : b->most) : 0;
        *most = TRV_MAX(a->most, 0);
        return b->least > 0;
    case TRV_OP_MIN:
        *least = TRV_MIN(a->least, b->least);
        *most = TRV_MIN(a->most, b->most);
        return true;
    case TRV_OP_MAX:
        *least = TRV_MAX(a->least, b->least);
        *most = TRV_MAX(a->most, b->most);
        return true;
    case TRV_OP_SELECT:
        *least = TRV_MIN(b->least, is->operands[2]->least);
        *most = TRV_MAX(b->most, is->operands[2]->most);
        return true;
    default:
        return false;
    }
}

static trv_term intern(trv_onnx_site *site, content is) {
    trv_term_table *table = &site->translator->terms;
    uintptr_t known = 0;
    if (trv_map_get(&table->by_content, (trv_string){(const char *)&is, sizeof is}, &known)) {
        return (trv_term)known;
    }

    trv_term term = trv_builder_allocate(site->builder, 1, sizeof *term);
    if (!term) {
        return table->zero;
    }
    *term = (struct trv_term_node){is, .depends_on_data = is.op == TRV_OP_SLICE};
    for (int i = 0; i < 3 && is.operands[i]; i++) {
        term->height = TRV_MAX(term->height, is.operands[i]->height + 1);
        term->depends_on_data |= is.operands[i]->depends_on_data;
    }

    bool is_bounded = is.dtype == TRV_I64 || (is.op == TRV_OP_CONSTANT && is_whole(is.dtype));
    if (!is_bounded || !find_bounds(&is, &term->least, &term->most)) {
        term->least = INT64_MIN;
        term->most = INT64_MAX;
    }
    trv_builder_check(site->builder, trv_map_put(&table->by_content,
                                                 (trv_string){(const char *)&term->is, sizeof is},
                                                 (uintptr_t)term));
    return term;
}

// ---- Leaves ----

trv_term trv_term_of_constant(trv_onnx_site *site, trv_dtype dtype, const void *element) {
    content is = {TRV_OP_CONSTANT, dtype};
    memcpy(&is.bits, element, trv_dtype_size(dtype));
    return intern(site, is);
}

static trv_term of_integer(trv_onnx_site *site, trv_dtype dtype, int64_t number) {
    trv_element element = {0};
    trv_element_set_i64(dtype, &element, 0, number);
    return trv_term_of_constant(site, dtype, &element);
}

static trv_term of_real(trv_onnx_site *site, trv_dtype dtype, double number) {
    trv_element element = {0};
    trv_element_set_f64(dtype, &element, 0, number);
    return trv_term_of_constant(site, dtype, &element);
}

trv_term trv_term_of_dim(trv_onnx_site *site, int64_t dim) {
    uintptr_t source = 0;
    if (!trv_dim_is_symbol(dim)) {
        return of_integer(site, TRV_I64, dim);
    }
    return trv_map_get_integer(&site->translator->terms.by_symbol, dim, &source)
               ? (trv_term)source
               : intern(site, (content){TRV_OP_DIM_TO_VALUE, TRV_I64, .bits = dim});
}

trv_term trv_term_of_data(trv_onnx_site *site, trv_value *tensor, size_t index) {
    return intern(site, (content){TRV_OP_SLICE, tensor->type.dtype, .tensor = tensor,
                                  .bits = (int64_t)index});
}

// ---- Simplifying ----

// Each of these gives NULL if it has nothing to offer.

static trv_term compare(trv_onnx_site *site, trv_op op, bool is_less, bool is_equal,
                        bool is_greater) {
    const bool answers[] = {
        is_equal, !is_equal, is_less, is_less || is_equal, is_greater, is_greater || is_equal};
    bool is_comparison = op >= TRV_OP_EQUAL && op <= TRV_OP_GREATER_EQUAL;
    return is_comparison ? of_integer(site, TRV_BOOL, answers[op - TRV_OP_EQUAL]) : NULL;
}

static trv_term fold_integers(trv_onnx_site *site, trv_op op, trv_dtype dtype, int64_t a,
                              int64_t b) {
    uint64_t left = (uint64_t)a;
    uint64_t right = (uint64_t)b;
    bool can_divide = b != 0 && a != INT64_MIN;
    switch (op) {
    case TRV_OP_ADD:
        return of_integer(site, dtype, (int64_t)(left + right));
    case TRV_OP_SUB:
        return of_integer(site, dtype, (int64_t)(left - right));
    case TRV_OP_MUL:
        return of_integer(site, dtype, (int64_t)(left * right));
    case TRV_OP_DIV:
        return can_divide ? of_integer(site, dtype, a / b) : NULL;
    case TRV_OP_REM:
        return can_divide ? of_integer(site, dtype, a % b) : NULL;
    case TRV_OP_NEG:
    case TRV_OP_ABS:
        return of_integer(site, dtype, op == TRV_OP_NEG || a < 0 ? (int64_t)-left : a);
    case TRV_OP_MIN:
    case TRV_OP_MAX:
        return of_integer(site, dtype, (a < b) == (op == TRV_OP_MIN) ? a : b);
    case TRV_OP_AND:
        return of_integer(site, dtype, a & b);
    case TRV_OP_OR:
        return of_integer(site, dtype, a | b);
    case TRV_OP_XOR:
        return of_integer(site, dtype, a ^ b);
    case TRV_OP_NOT:
        return of_integer(site, dtype, dtype == TRV_BOOL ? !a : ~a);
    default:
        return compare(site, op, a<b, a == b, a> b);
    }
}

// Only the ops that are correctly rounded, so that the bits are those of a run.
static trv_term fold_reals(trv_onnx_site *site, trv_op op, trv_dtype dtype, double a, double b) {
    switch (op) {
    case TRV_OP_ADD:
        return of_real(site, dtype, a + b);
    case TRV_OP_SUB:
        return of_real(site, dtype, a - b);
    case TRV_OP_MUL:
        return of_real(site, dtype, a * b);
    case TRV_OP_DIV:
        return of_real(site, dtype, a / b);
    case TRV_OP_NEG:
        return of_real(site, dtype, -a);
    case TRV_OP_SQRT:
        return of_real(site, dtype, sqrt(a));
    case TRV_OP_FLOOR:
        return of_real(site, dtype, floor(a));
    case TRV_OP_CEIL:
        return of_real(site, dtype, ceil(a));
    case TRV_OP_MIN:
    case TRV_OP_MAX:
        return a < b || a > b ? of_real(site, dtype, (a < b) == (op == TRV_OP_MIN) ? a : b) : NULL;
    default:
        return compare(site, op, a<b, a == b, a> b);
    }
}

static trv_term fold(trv_onnx_site *site, trv_op op, trv_term a, trv_term b) {
    trv_dtype dtype = a->is.dtype;
    if (!trv_term_constant(a) || !trv_term_constant(b) || dtype == TRV_U64) {
        return NULL;
    }
    return is_whole(dtype) ? fold_integers(site, op, dtype, a->least, b->least)
                           : fold_reals(site, op, dtype, trv_element_get_f64(dtype, &a->is.bits, 0),
                                        trv_element_get_f64(dtype, &b->is.bits, 0));
}

// x if `term` is op(x, part) or op(part, x).
static trv_term without(trv_term term, trv_op op, trv_term part) {
    const trv_term *operands = term->is.operands;
    if (term->is.op != op) {
        return NULL;
    }
    return operands[1] == part ? operands[0] : operands[0] == part ? operands[1] : NULL;
}

// A comparison has one answer if every order that the bounds allow gives it.
static trv_term compare_bounds(trv_onnx_site *site, trv_op op, trv_term a, trv_term b) {
    const bool is_possible[] = {a != b && a->least < b->most,
                                a->least <= b->most && b->least <= a->most,
                                a != b && a->most > b->least};
    trv_term answer = NULL;
    for (int order = 0; order < 3; order++) {
        trv_term own =
            is_possible[order] ? compare(site, op, order == 0, order == 1, order == 2) : answer;
        if (answer && own != answer) {
            return NULL;
        }
        answer = own;
    }
    return answer;
}

// For integers and bools. Of the operands of a commutative op, a number comes second.
static trv_term simplify(trv_onnx_site *site, trv_op op, trv_term a, trv_term b) {
    bool by_number = trv_term_is_number(b, NULL);
    const trv_term *inner = a->is.operands;
    switch (op) {
    case TRV_OP_ADD:
        if (by_number && a->is.op == op && trv_term_is_number(inner[1], NULL)) {
            return TERM_ADD(site, inner[0], TERM_ADD(site, inner[1], b));
        }
        return trv_term_is(b, 0) ? a : NULL;
    case TRV_OP_SUB:
        if (by_number) {
            return TERM_ADD(site, a, trv_term_apply(site, TRV_OP_NEG, b, NULL, NULL));
        }
        return a == b ? of_integer(site, a->is.dtype, 0) : without(a, TRV_OP_ADD, b);
    case TRV_OP_MUL:
        return trv_term_is(b, 1) ? a : trv_term_is(b, 0) ? b : NULL;
    case TRV_OP_DIV:
        return trv_term_is(b, 1)               ? a
               : b->least > 0 && a->least >= 0 ? without(a, TRV_OP_MUL, b)
                                               : NULL;
    case TRV_OP_MIN:
        return a == b || a->most <= b->least ? a : b->most <= a->least ? b : NULL;
    case TRV_OP_MAX:
        return a == b || a->least >= b->most ? a : b->least >= a->most ? b : NULL;
    case TRV_OP_AND:
    case TRV_OP_OR:
        if (!by_number || a->is.dtype != TRV_BOOL) {
            return NULL;
        }
        return trv_term_is(b, op == TRV_OP_AND) ? a : b;
    default:
        return compare_bounds(site, op, a, b);
    }
}

trv_term trv_term_apply(trv_onnx_site *site, trv_op op, trv_term a, trv_term b, trv_term c) {
    if (trv_builder_failed(site->builder)) {
        return site->translator->terms.zero;
    }
    if (op == TRV_OP_SELECT) {
        return b == c || trv_term_is(a, 1) ? b
               : trv_term_is(a, 0)         ? c
                                           : intern(site, (content){op, b->is.dtype, {a, b, c}});
    }

    bool commutes = op == TRV_OP_ADD || op == TRV_OP_MUL || op == TRV_OP_AND || op == TRV_OP_OR;
    if (commutes && trv_term_is_number(a, NULL) && !trv_term_constant(b)) {
        return trv_term_apply(site, op, b, a, NULL);
    }

    trv_term simpler = fold(site, op, a, b ? b : a);
    if (!simpler && b && is_whole(a->is.dtype)) {
        simpler = simplify(site, op, a, b);
    }
    bool gives_bool = op == TRV_OP_IS_FINITE || (op >= TRV_OP_EQUAL && op <= TRV_OP_GREATER_EQUAL);
    return simpler ? simpler
                   : intern(site, (content){op, gives_bool ? TRV_BOOL : a->is.dtype, {a, b}});
}

trv_term trv_term_convert(trv_onnx_site *site, trv_term term, trv_dtype dtype) {
    const content *is = &term->is;
    if (is->dtype == dtype) {
        return term;
    }
    if (trv_term_is_number(term, NULL)) {
        return of_integer(site, dtype, term->least);
    }
    if (trv_term_constant(term) && is->dtype != TRV_U64) {
        return of_real(site, dtype, trv_element_get_f64(is->dtype, &is->bits, 0));
    }

    // Graphs from TensorFlow keep their sizes in i32, and so cannot mean any that it does not hold.
    bool was_narrowed = is->op == TRV_OP_CONVERT && is->dtype == TRV_I32 && dtype == TRV_I64 &&
                        is->operands[0]->is.dtype == TRV_I64 && !term->depends_on_data;
    return was_narrowed ? is->operands[0] : intern(site, (content){TRV_OP_CONVERT, dtype, {term}});
}

trv_term trv_term_divide_up(trv_onnx_site *site, trv_term count, trv_term step) {
    return TERM_DIV(site, TERM_ADD(site, count, TERM_SUB(site, step, 1)), step);
}

trv_term trv_term_from_end(trv_onnx_site *site, trv_term index, trv_term size) {
    return TERM_IF(site, TERM_LESS(site, index, 0), TERM_ADD(site, index, size), index);
}

// ---- Back to the graph ----

static bool is_within(const trv_builder *builder, const trv_builder *outer) {
    while (builder && builder != outer) {
        builder = builder->parent;
    }
    return builder != NULL;
}

static trv_value *emit(trv_onnx_site *site, const content *is) {
    trv_builder *builder = site->builder;
    trv_value *operands[3] = {NULL};
    for (int i = 0; i < 3 && is->operands[i]; i++) {
        operands[i] = trv_term_value(site, is->operands[i]);
    }

    if (is->op == TRV_OP_SLICE && is->tensor->type.rank > 0) {
        trv_value *flat = trv_reshape(builder, is->tensor, TRV_INTS(-1));
        return trv_reshape(builder, trv_slice_axis(builder, flat, 0, is->bits, is->bits + 1),
                           TRV_NO_INTS);
    }
    switch (is->op) {
    case TRV_OP_SLICE:
        return is->tensor;
    case TRV_OP_CONSTANT:
        return trv_import_literal(builder, TRV_SCALAR(is->dtype), &is->bits);
    case TRV_OP_DIM_TO_VALUE:
        return trv_dim_to_value(builder, is->bits);
    case TRV_OP_CONVERT:
        return trv_convert(builder, operands[0], is->dtype);
    default:
        return trv_emit_elementwise(builder, is->op, operands);
    }
}

trv_value *trv_term_value(trv_onnx_site *site, trv_term term) {
    if (!trv_builder_failed(site->builder) && !is_within(site->builder, term->value_builder)) {
        term->value = emit(site, &term->is);
        term->value_builder = site->builder;
    }
    return trv_builder_failed(site->builder) ? NULL : term->value;
}

int64_t trv_term_dim(trv_onnx_site *site, trv_term term) {
    if (trv_term_is_number(term, NULL)) {
        bool is_size = trv_onnx_expect(site, term->least >= 0, "a size cannot be %lld",
                                       (long long)term->least);
        return is_size ? term->least : 0;
    }
    if (term->is.op == TRV_OP_DIM_TO_VALUE) {
        return term->is.bits;
    }
    if (is_within(site->builder, term->dim_builder)) {
        return term->dim;
    }

    term->dim = trv_value_to_dim(site->builder, trv_term_value(site, term));
    term->dim_builder = site->builder;

    // A symbol that stood for data or for a tall term is better left a leaf.
    if (trv_dim_is_symbol(term->dim) && !term->depends_on_data && term->height < 8 &&
        term->least >= 0) {
        trv_builder_check(site->builder, trv_map_put_integer(&site->translator->terms.by_symbol,
                                                             term->dim, (uintptr_t)term));
    }
    return term->dim;
}
