// Shape arithmetic.
//
// An ONNX graph computes its shapes in small tensors: Shape, Gather, Unsqueeze, Concat, Reshape.
// Those become ordinary nodes. An op that needs a size then asks for one element of such a tensor,
// and gets it as a term: an expression over numbers, dimensions and elements of data, found by
// looking back through the nodes. Terms are simplified as they are made, and equal ones are one
// object. Most turn out to be a number or a dimension, and the nodes behind them die.
#ifndef TRV_IMPORT_ONNX_TERMS_H
#define TRV_IMPORT_ONNX_TERMS_H

#include "ir/builder.h"

typedef struct trv_onnx_site trv_onnx_site;

// Never NULL. After an error it is the number 0.
typedef struct trv_term_node *trv_term;

// The elements of the largest tensor that is looked into.
#define TRV_MOST_TERMS 64

typedef struct trv_term_table {
    trv_map by_content;
    trv_map by_element; // By the address of a value plus the index of the element.
    trv_map by_symbol;  // What a symbol was made from.
    trv_term zero;
} trv_term_table;

TRV_MUST_USE trv_status trv_term_table_init(trv_term_table *table, const trv_allocator *arena);

// A number or a symbol, as an i64.
trv_term trv_term_of_dim(trv_onnx_site *site, int64_t dim);

// One element of a plain type.
trv_term trv_term_of_constant(trv_onnx_site *site, trv_dtype dtype, const void *element);

// An element, in row-major order, of which nothing is known.
trv_term trv_term_of_data(trv_onnx_site *site, trv_value *tensor, size_t index);

// An elementwise op. Operands that it does not take are NULL.
trv_term trv_term_apply(trv_onnx_site *site, trv_op op, trv_term a, trv_term b, trv_term c);
trv_term trv_term_convert(trv_onnx_site *site, trv_term term, trv_dtype dtype);

// The one element of a constant term, or NULL.
const void *trv_term_constant(trv_term term);

// Whether the term is a constant integer or bool. `out_number` may be NULL.
bool trv_term_is_number(trv_term term, int64_t *out_number);
bool trv_term_is(trv_term term, int64_t number);

bool trv_term_depends_on_data(trv_term term);
int trv_term_height(trv_term term);

// The term in the site's builder: as a scalar, and as a number or a symbol, which must not turn out
// negative.
trv_value *trv_term_value(trv_onnx_site *site, trv_term term);
int64_t trv_term_dim(trv_onnx_site *site, trv_term term);

// elements.c: an element of a tensor, in row-major order; and the tensor as a constant if it is
// small and all of its elements are known, and otherwise as it is.
trv_term trv_term_of_element(trv_onnx_site *site, trv_value *tensor, size_t index);
trv_value *trv_term_fold(trv_onnx_site *site, trv_value *tensor);

static inline trv_term trv_term_itself(trv_onnx_site *site, trv_term term) {
    (void)site;
    return term;
}

// Arithmetic on sizes. An operand is a term, a number or a symbol.
#define TERM(site, x) _Generic((x), trv_term : trv_term_itself, default : trv_term_of_dim)(site, x)
#define TERM_OP(site, op, a, b) \
    trv_term_apply(site, TRV_OP_##op, TERM(site, a), TERM(site, b), NULL)
#define TERM_ADD(site, a, b) TERM_OP(site, ADD, a, b)
#define TERM_SUB(site, a, b) TERM_OP(site, SUB, a, b)
#define TERM_MUL(site, a, b) TERM_OP(site, MUL, a, b)
#define TERM_DIV(site, a, b) TERM_OP(site, DIV, a, b)
#define TERM_MIN(site, a, b) TERM_OP(site, MIN, a, b)
#define TERM_MAX(site, a, b) TERM_OP(site, MAX, a, b)
#define TERM_LESS(site, a, b) TERM_OP(site, LESS, a, b)
#define TERM_EQUAL(site, a, b) TERM_OP(site, EQUAL, a, b)
#define TERM_IF(site, condition, a, b) \
    trv_term_apply(site, TRV_OP_SELECT, condition, TERM(site, a), TERM(site, b))

// For a positive `step`, and a `count` that is not negative.
trv_term trv_term_divide_up(trv_onnx_site *site, trv_term count, trv_term step);

// An index that may count from the end of `size` places.
trv_term trv_term_from_end(trv_onnx_site *site, trv_term index, trv_term size);

#endif
