// The op functions, behind one function of the module: apply(builder, name, operands, attributes).
#include "binding.h"

// An op's attributes, sorted by their letter in its row.
typedef struct call {
    trv_value **x; // The operands.
    size_t count;

    long long number[2]; // n
    trv_ints list[4];    // l
    trv_dtype dtype;     // d
    double real;         // r
    const char *text;    // s
    trv_tensor *tensor;  // t
} call;

static trv_value *argsort(trv_builder *g, trv_value *keys, int axis, bool descending) {
    trv_type places = *trv_value_type(keys);
    places.dtype = TRV_I64;
    trv_value *sorted[2] = {NULL, NULL};
    trv_sort(g, (trv_value *[]){keys, trv_iota(g, places, axis)}, 2, 1, axis, descending, sorted);
    return sorted[1];
}

static trv_value *sort(trv_builder *g, trv_value *keys, int axis, bool descending) {
    trv_value *sorted = NULL;
    trv_sort(g, &keys, 1, 1, axis, descending, &sorted);
    return sorted;
}

#define X0 c->x[0]
#define X1 c->x[1]
#define X2 c->x[2]
#define N0 ((int)c->number[0])
#define N1 ((int)c->number[1])
#define L0 c->list[0]

#define UNARY(OP, name) OP(name, 1, "", trv_##name(g, X0))
#define BINARY(OP, name) OP(name, 2, "", trv_##name(g, X0, X1))

// The name, the fewest operands, the attributes and the call.
// clang-format off
#define OPS(OP) \
    OP(constant, 0, "t", trv_constant(g, c->tensor)) \
    OP(scalar, 0, "dr", trv_scalar(g, c->dtype, c->real)) \
    OP(integer, 0, "dn", trv_integer(g, c->dtype, c->number[0])) \
    BINARY(OP, add) BINARY(OP, sub) BINARY(OP, mul) BINARY(OP, div) BINARY(OP, mod) \
    BINARY(OP, rem) BINARY(OP, pow) BINARY(OP, max) BINARY(OP, min) BINARY(OP, atan2) \
    BINARY(OP, and) BINARY(OP, or) BINARY(OP, xor) BINARY(OP, matmul) \
    BINARY(OP, equal) BINARY(OP, not_equal) BINARY(OP, less) BINARY(OP, less_equal) \
    BINARY(OP, greater) BINARY(OP, greater_equal) \
    BINARY(OP, shift_left) BINARY(OP, shift_right_logical) BINARY(OP, shift_right_arithmetic) \
    UNARY(OP, abs) UNARY(OP, neg) UNARY(OP, sign) UNARY(OP, not) UNARY(OP, is_finite) \
    UNARY(OP, ceil) UNARY(OP, floor) UNARY(OP, round_even) UNARY(OP, sqrt) UNARY(OP, cbrt) \
    UNARY(OP, exp) UNARY(OP, expm1) UNARY(OP, log) UNARY(OP, log1p) UNARY(OP, erf) \
    UNARY(OP, sin) UNARY(OP, cos) UNARY(OP, tan) UNARY(OP, asin) UNARY(OP, acos) UNARY(OP, atan) \
    UNARY(OP, sinh) UNARY(OP, cosh) UNARY(OP, tanh) UNARY(OP, asinh) UNARY(OP, acosh) \
    UNARY(OP, atanh) UNARY(OP, sigmoid) UNARY(OP, relu) UNARY(OP, silu) UNARY(OP, gelu) \
    OP(select, 3, "", trv_select(g, X0, X1, X2)) \
    OP(convert, 1, "d", trv_convert(g, X0, c->dtype)) \
    OP(reshape, 1, "l", trv_reshape(g, X0, L0)) \
    OP(broadcast, 1, "l", trv_broadcast_to(g, X0, L0)) \
    OP(transpose, 1, "l", trv_transpose(g, X0, L0)) \
    OP(reverse, 1, "l", trv_reverse(g, X0, L0)) \
    OP(slice, 1, "lll", trv_slice(g, X0, L0, c->list[1], c->list[2])) \
    OP(concat, 1, "n", trv_concat(g, c->x, c->count, N0)) \
    OP(take, 2, "n", trv_take(g, X0, X1, N0)) \
    OP(reduce, 1, "nln", trv_reduce(g, (trv_reduction)N0, X0, L0, N1)) \
    OP(mean, 1, "ln", trv_mean(g, X0, L0, N0)) \
    OP(variance, 1, "ln", trv_variance(g, X0, L0, N0)) \
    OP(cumsum, 1, "n", trv_cumulative(g, TRV_REDUCE_SUM, X0, N0, false)) \
    OP(argmax, 1, "n", trv_argmax(g, X0, N0, TRV_I64)) \
    OP(argmin, 1, "n", trv_argmin(g, X0, N0, TRV_I64)) \
    OP(sort, 1, "nn", sort(g, X0, N0, N1)) \
    OP(argsort, 1, "nn", argsort(g, X0, N0, N1)) \
    OP(softmax, 1, "n", trv_softmax(g, X0, N0)) \
    OP(log_softmax, 1, "n", trv_log_softmax(g, X0, N0)) \
    OP(layer_norm, 1, "r", trv_layer_norm(g, X0, NULL, NULL, c->real)) \
    OP(rms_norm, 1, "r", trv_rms_norm(g, X0, NULL, c->real)) \
    OP(dot, 2, "llll", \
       trv_dot(g, X0, X1, (trv_dot_axes){L0, c->list[1], c->list[2], c->list[3]}, c->dtype)) \
    OP(contract, 1, "s", trv_contract(g, c->text, TRV_PLUS_TIMES, c->x, c->count, NULL)) \
    OP(union, 2, "n", trv_union(g, (trv_combiner)N0, X0, X1)) \
    OP(intersect, 2, "n", trv_intersect(g, (trv_combiner)N0, X0, X1)) \
    OP(reduce_sparse, 1, "nl", trv_reduce_sparse(g, (trv_reduction)N0, X0, L0)) \
    OP(convert_sparse, 1, "d", trv_reformat(g, X0, NULL, c->dtype)) \
    OP(densify, 1, "", trv_reformat(g, X0, TRV_FORMAT_DENSE, TRV_DTYPE_NONE)) \
    OP(input, 0, "sdln", \
       trv_input(g, c->text, make_type(c->dtype, N0 ? TRV_SPARSE : TRV_DENSE, L0)))
// clang-format on

#define DEFINE_OP(name, operand_count, attributes, expression)      \
    static trv_value *apply_##name(trv_builder *g, const call *c) { \
        return expression;                                          \
    }
OPS(DEFINE_OP)

typedef struct op {
    const char *name;
    size_t operand_count;
    const char *attributes;
    trv_value *(*apply)(trv_builder *g, const call *c);
} op;

#define LIST_OP(name, operand_count, attributes, expression) \
    {#name, operand_count, attributes, apply_##name},
static const op ops[] = {OPS(LIST_OP)};

static const op *find_op(const char *name) {
    for (const op *row = ops; row < ops + sizeof ops / sizeof ops[0]; row++) {
        if (row->name[0] == name[0] && strcmp(row->name, name) == 0) {
            return row;
        }
    }
    return NULL;
}

static bool read_attributes(const char *letters, PyObject *tuple, call *c) {
    long long *number = c->number;
    trv_ints *list = c->list;
    for (Py_ssize_t i = 0; letters[i]; i++) {
        PyObject *item = PyTuple_GetItem(tuple, i);
        bool is_read = item && (letters[i] == 'n'   ? PyArg_Parse(item, "L", number++)
                                : letters[i] == 'l' ? as_ints(item, list++)
                                : letters[i] == 'd' ? as_dtype(item, &c->dtype)
                                : letters[i] == 'r' ? PyArg_Parse(item, "d", &c->real)
                                : letters[i] == 's' ? PyArg_Parse(item, "s", &c->text)
                                                    : as_tensor(item, &c->tensor));
        if (!is_read) {
            return false;
        }
    }
    return true;
}

FUNCTION(apply) {
    shared_builder *self = NULL;
    const char *name = NULL;
    PyObject *operands = NULL;
    PyObject *attributes = NULL;
    if (!PyArg_ParseTuple(arguments, "O&sO!O!", as_builder, &self, &name, &PyTuple_Type, &operands,
                          &PyTuple_Type, &attributes)) {
        return NULL;
    }

    const op *row = find_op(name);
    if (!row || (size_t)PyTuple_Size(operands) < row->operand_count) {
        return PyErr_Format(PyExc_ValueError, "there is no op %s with %zd operands", name,
                            PyTuple_Size(operands));
    }

    call c = {0};
    if (read_attributes(row->attributes, attributes, &c)) {
        c.x = convert_items(operands, as_operand, sizeof *c.x, &c.count);
    }

    PyObject *result = NULL;
    trv_builder *builder = c.x ? builder_enter(self) : NULL;
    if (builder) {
        result = builder_keep(self, row->apply(builder, &c));
        builder_leave(self);
    }
    PyMem_Free(c.x);
    return result;
}

PyMethodDef op_functions[] = {
    ROW(apply),
    {0},
};
