// Seeded random graphs, beside a model of each op on arrays of doubles. Elements are small
// integers, on which every op here is exact in every order, so the results must be equal.
#include <math.h>

#include "base/arithmetic.h"
#include "ir/function.h"
#include "support/graph.h"

enum {
    NODES = 24,
    MOST_ELEMENTS = 60000,
    MODULUS = 7
};

typedef struct modelled {
    trv_value *value;
    trv_type type;
    double *elements;
} modelled;

typedef struct program {
    test_graph *test;
    trv_builder *builder;
    modelled values[NODES + 1];
    size_t count;
} program;

static int64_t below(program *self, int64_t limit) {
    return (int64_t)random_below(&self->test->seed, limit);
}

static modelled model_of(program *self, trv_value *value) {
    assert_ok(trv_builder_status(self->builder));
    size_t count = trv_type_elements(&value->type);
    return (modelled){value, value->type,
                      trv_allocate(&self->test->arena.allocator, count, sizeof(double))};
}

static trv_ints index_of(const trv_type *type, size_t number) {
    trv_ints index = {type->rank};
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        index.values[axis] = (int64_t)number % type->dims[axis];
        number /= type->dims[axis];
    }
    return index;
}

// An axis of size 1 takes any index, as in a broadcast.
static double *element_at(const modelled *x, const trv_ints *index) {
    size_t number = 0;
    for (int axis = 0; axis < x->type.rank; axis++) {
        number = number * x->type.dims[axis] + (x->type.dims[axis] > 1 ? index->values[axis] : 0);
    }
    return &x->elements[number];
}

#define FOR_EACH_INDEX(x, number, index)                                     \
    for (size_t number = 0; number < trv_type_elements(&(x).type); number++) \
        for (trv_ints index = index_of(&(x).type, number); index.count >= 0; index.count = -1)

static modelled add_input(program *self, trv_type type) {
    trv_tensor *tensor = test_random(self->test, trv_type_with_dtype(&type, TRV_I32));
    modelled result =
        model_of(self, trv_convert(self->builder, test_input(self->test, tensor), type.dtype));
    for (size_t i = 0; i < trv_type_elements(&type); i++) {
        result.elements[i] = element_of(tensor, i);
    }
    return result;
}

// Keeps the elements small.
static modelled wrap(program *self, modelled x) {
    x.value = trv_rem(self->builder, x.value, trv_scalar(self->builder, x.type.dtype, MODULUS));
    for (size_t i = 0; i < trv_type_elements(&x.type); i++) {
        x.elements[i] = fmod(x.elements[i], MODULUS);
    }
    return x;
}

static bool can_follow(const trv_type *other, const trv_type *type) {
    bool fits = other->rank == type->rank;
    for (int axis = 0; fits && axis < type->rank; axis++) {
        fits = other->dims[axis] == type->dims[axis] || other->dims[axis] == 1;
    }
    return fits;
}

static modelled combine(program *self, const modelled *x) {
    modelled y = *x;
    for (size_t i = 0; i < self->count; i++) {
        y = can_follow(&self->values[i].type, &x->type) && below(self, 2) ? self->values[i] : y;
    }

    bool subtracts = below(self, 2);
    modelled result =
        model_of(self, (subtracts ? trv_sub : trv_mul)(self->builder, x->value, y.value));
    FOR_EACH_INDEX(result, i, index) {
        double other = *element_at(&y, &index);
        result.elements[i] = subtracts ? x->elements[i] - other : x->elements[i] * other;
    }
    return wrap(self, result);
}

// The reduction is taken back off the operand half of the time, as a norm does.
static modelled reduce(program *self, const modelled *x) {
    trv_ints axes = {0};
    for (int axis = 0; axis < x->type.rank; axis++) {
        if (below(self, 3) < 1 + (axis == x->type.rank - 1)) {
            trv_ints_push(&axes, axis);
        }
    }

    modelled sums = model_of(self, trv_reduce(self->builder, TRV_REDUCE_SUM, x->value, axes, true));
    FOR_EACH_INDEX(*x, i, index) {
        *element_at(&sums, &index) += x->elements[i];
    }
    if (below(self, 2)) {
        return wrap(self, sums);
    }

    modelled result = model_of(self, trv_sub(self->builder, x->value, sums.value));
    FOR_EACH_INDEX(result, i, index) {
        result.elements[i] = x->elements[i] - *element_at(&sums, &index);
    }
    return wrap(self, result);
}

static modelled transpose(program *self, const modelled *x) {
    int64_t a = below(self, x->type.rank);
    int64_t b = below(self, x->type.rank);
    trv_ints order = trv_ints_range(0, x->type.rank);
    order.values[a] = b;
    order.values[b] = a;

    modelled result = model_of(self, trv_transpose(self->builder, x->value, order));
    FOR_EACH_INDEX(result, i, index) {
        trv_ints source = index;
        source.values[a] = index.values[b];
        source.values[b] = index.values[a];
        result.elements[i] = *element_at(x, &source);
    }
    return result;
}

static modelled reshape(program *self, const modelled *x) {
    trv_ints dims = {0};
    int64_t left = (int64_t)trv_type_elements(&x->type);
    for (int64_t rank = below(self, 4); dims.count < rank;) {
        int64_t size = 1 + below(self, 12);
        trv_ints_push(&dims, left % size == 0 ? size : 1);
        left /= dims.values[dims.count - 1];
    }
    trv_ints_push(&dims, -1);

    modelled result = model_of(self, trv_reshape(self->builder, x->value, dims));
    memcpy(result.elements, x->elements, trv_type_elements(&x->type) * sizeof(double));
    return result;
}

static modelled slice_backwards(program *self, const modelled *x) {
    int64_t axis = below(self, x->type.rank);
    trv_ints starts = trv_ints_repeat(0, x->type.rank);
    trv_ints steps = trv_ints_repeat(1, x->type.rank);
    starts.values[axis] = below(self, (x->type.dims[axis] + 3) / 4);
    steps.values[axis] = 1 + below(self, 2);

    trv_value *reversed = trv_reverse(self->builder, x->value, TRV_INTS(axis));
    modelled result =
        model_of(self, trv_slice(self->builder, reversed, starts, trv_type_dims(&x->type), steps));
    FOR_EACH_INDEX(result, i, index) {
        index.values[axis] =
            x->type.dims[axis] - 1 - starts.values[axis] - index.values[axis] * steps.values[axis];
        result.elements[i] = *element_at(x, &index);
    }
    return result;
}

static modelled pad(program *self, const modelled *x) {
    int64_t axis = below(self, x->type.rank);
    trv_ints low = trv_ints_repeat(0, x->type.rank);
    trv_ints high = low;
    trv_ints interior = low;
    low.values[axis] = below(self, 4) - 1;
    high.values[axis] = below(self, 4) - (x->type.dims[axis] > 2 ? 1 : -1);
    interior.values[axis] = below(self, 2);

    trv_value *fill = trv_scalar(self->builder, x->type.dtype, 5);
    modelled result = model_of(self, trv_pad(self->builder, x->value, fill, low, high, interior));
    FOR_EACH_INDEX(result, i, index) {
        int64_t place = index.values[axis] - low.values[axis];
        int64_t step = interior.values[axis] + 1;
        index.values[axis] = place / step;
        bool is_inside = place >= 0 && place % step == 0 && place / step < x->type.dims[axis];
        result.elements[i] = is_inside ? *element_at(x, &index) : 5;
    }
    return result;
}

// Rolls by one along an axis, with a concat, and then overwrites one clamped slice with another.
static modelled roll_and_update(program *self, const modelled *x) {
    int axis = (int)below(self, x->type.rank);
    int64_t size = x->type.dims[axis];
    trv_value *parts[] = {trv_slice_axis(self->builder, x->value, axis, 1, size),
                          trv_slice_axis(self->builder, x->value, axis, 0, 1)};

    trv_value *from[TRV_MAX_RANK];
    trv_value *to[TRV_MAX_RANK];
    for (int i = 0; i < x->type.rank; i++) {
        from[i] = trv_integer(self->builder, TRV_I64, size + 9);
        to[i] = trv_integer(self->builder, TRV_I32, -2);
    }
    trv_value *last =
        trv_dynamic_slice(self->builder, x->value, from, trv_type_dims(&parts[1]->type));
    trv_value *rolled = trv_concat(self->builder, parts, 2, axis);

    modelled result = model_of(self, trv_dynamic_update_slice(self->builder, rolled, last, to));
    FOR_EACH_INDEX(result, i, index) {
        index.values[axis] = index.values[axis] == 0 ? size - 1 : (index.values[axis] + 1) % size;
        result.elements[i] = *element_at(x, &index);
    }
    return result;
}

static modelled multiply(program *self, const modelled *x) {
    size_t depth = x->type.dims[x->type.rank - 1];
    size_t width =
        1 +
        below(self, (int64_t)TRV_MIN(200, MOST_ELEMENTS * depth / trv_type_elements(&x->type) + 1));
    if (depth > 300) {
        return *x;
    }

    modelled weights = add_input(self, TRV_TYPE(x->type.dtype, depth, width));
    modelled result = model_of(self, trv_matmul(self->builder, x->value, weights.value));
    for (size_t i = 0; i < trv_type_elements(&result.type); i++) {
        for (size_t k = 0; k < depth; k++) {
            result.elements[i] +=
                x->elements[i / width * depth + k] * weights.elements[k * width + i % width];
        }
    }
    return wrap(self, result);
}

static void grow(program *self) {
    static modelled (*const ops[])(program *, const modelled *) = {
        combine, combine,         combine, reduce,          reduce,  transpose,
        reshape, slice_backwards, pad,     roll_and_update, multiply};

    while (self->count <= NODES) {
        const modelled *x =
            &self->values[self->count - 1 - below(self, (int64_t)TRV_MIN(self->count, 3))];
        bool is_large = trv_type_elements(&x->type) > MOST_ELEMENTS;
        modelled next =
            is_large ? slice_backwards(self, x) : ops[below(self, TRV_COUNT_OF(ops))](self, x);
        self->values[self->count++] = next;
    }
}

static void check_seed(uint64_t seed) {
    static const trv_dtype dtypes[] = {TRV_F32, TRV_F32, TRV_I32, TRV_F64};
    test_graph *test = test_graph_start(1 + seed % 3);
    test->seed = seed;
    test->options.fuse = seed % 5 != 0;

    program self = {test, test->builder, .count = 1};
    int64_t longest = seed % 8 == 0 ? 2000 : 40;
    trv_type type = TRV_TYPE(dtypes[below(&self, 4)], 1 + below(&self, 4), 1 + below(&self, 12));
    type.dims[type.rank++] = 1 + below(&self, longest);
    self.values[0] = add_input(&self, type);
    grow(&self);

    const modelled *chosen[] = {&self.values[NODES], &self.values[NODES - 1],
                                &self.values[below(&self, NODES)]};
    trv_tensor *results[3];
    test_run_all(test, (trv_value *[]){chosen[0]->value, chosen[1]->value, chosen[2]->value}, 3,
                 results);
    for (size_t i = 0; i < 3; i++) {
        assert_elements(results[i], chosen[i]->type, chosen[i]->elements,
                        trv_type_elements(&chosen[i]->type));
    }
    test_graph_end(test);
}

static void random_graphs_match_a_model_of_their_ops(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= (test_is_full() ? 3000 : 160); seed++) {
        check_seed(seed);
    }
}

static trv_tensor *run_inexact_graph(test_graph *test, trv_type type) {
    trv_builder *builder = test->builder;
    trv_value *x = test_input(test, test_random(test, type));
    trv_value *centred =
        trv_sub(builder, trv_exp(builder, x), trv_mean(builder, x, TRV_INTS(1), true));
    trv_value *product = trv_mul(builder, trv_tanh(builder, centred), x);
    trv_value *parts[] = {
        trv_reduce(builder, TRV_REDUCE_SUM, trv_mul(builder, product, x), TRV_INTS(1), false),
        trv_reduce(builder, TRV_REDUCE_SUM, product, TRV_INTS(0), false)};
    return test_run(test, trv_concat(builder, parts, 2, 0));
}

static void rounding_depends_neither_on_fusion_nor_on_threads(void **state) {
    (void)state;
    const trv_type types[] = {TRV_TYPE(TRV_F32, 700, 53), TRV_TYPE(TRV_F32, 3, 40001),
                              TRV_TYPE(TRV_BF16, 700, 53), TRV_TYPE(TRV_F16, 3, 40001)};
    for (size_t i = 0; i < TRV_COUNT_OF(types); i++) {
        test_graph *fused = test_graph_start(3);
        test_graph *plain = test_graph_start(1);
        plain->options.fuse = false;
        assert_same_bits(run_inexact_graph(fused, types[i]), run_inexact_graph(plain, types[i]));
        test_graph_end(fused);
        test_graph_end(plain);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_match_a_model_of_their_ops),
        cmocka_unit_test(rounding_depends_neither_on_fusion_nor_on_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
