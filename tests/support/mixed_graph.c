#include "support/mixed_graph.h"

#include "base/arithmetic.h"
#include "base/writer.h"

enum {
    STEPS = 20,
    SIZE = 4
};

typedef struct pool {
    trv_value *values[STEPS + 2];
    size_t count;
} pool;

typedef struct mixture {
    test_graph *test;
    pool floats;
    pool integers;
    pool masks;
} mixture;

static void put(pool *into, trv_value *value) {
    into->values[into->count++] = value;
}

// Mostly one of the latest, so that chains are long.
static trv_value *draw(mixture *self, const pool *from) {
    size_t reach = random_below(&self->test->seed, 3) ? TRV_MIN(from->count, 2) : from->count;
    return from->values[from->count - 1 - random_below(&self->test->seed, reach)];
}

static trv_value *wrap(trv_builder *builder, trv_value *x) {
    return trv_rem(builder, x, trv_scalar(builder, TRV_F32, 7));
}

// x - y - y, in a loop that captures y.
static trv_value *subtract_in_loop(trv_builder *builder, trv_value *x, trv_value *y) {
    trv_builder *condition = trv_region(builder);
    trv_value *turn = trv_input(condition, NULL, TRV_SCALAR(TRV_I32));
    trv_input(condition, NULL, *trv_value_type(x));
    trv_output(condition, NULL, trv_less(condition, turn, trv_integer(condition, TRV_I32, 2)));

    trv_builder *body = trv_region(builder);
    turn = trv_input(body, NULL, TRV_SCALAR(TRV_I32));
    trv_output(body, NULL, trv_add(body, turn, trv_integer(body, TRV_I32, 1)));
    trv_output(body, NULL, trv_sub(body, trv_input(body, NULL, *trv_value_type(x)), y));

    trv_value *state[] = {trv_integer(builder, TRV_I32, 0), x};
    trv_value *results[2];
    trv_while(builder, condition, body, state, 2, results);
    return wrap(builder, results[1]);
}

static trv_value *next_float(mixture *self, trv_value *x, trv_value *y) {
    trv_builder *builder = self->test->builder;
    switch (random_below(&self->test->seed, 8)) {
    case 0:
        return wrap(builder, trv_matmul(builder, x, y));
    case 1:
        trv_sort(builder, &x, 1, 1, 1, false, &y);
        return y;
    case 2:
        return trv_select(builder, draw(self, &self->masks), x, trv_neg(builder, y));
    case 3:
        x = trv_transpose(builder, x, TRV_INTS(1, 0));
        x = trv_reduce(builder, TRV_REDUCE_SUM, x, TRV_INTS(1), true);
        return wrap(builder, trv_add(builder, x, y));
    case 4:
        return subtract_in_loop(builder, x, y);
    case 5:
        return trv_take(builder, x, trv_argmax(builder, y, 1, TRV_I64), 0);
    case 6:
        return trv_max(builder, x, trv_convert(builder, draw(self, &self->masks), TRV_F32));
    default:
        return wrap(builder, trv_mul(builder, x, y));
    }
}

static trv_value *next_integer(mixture *self, trv_value *a, trv_value *b) {
    trv_builder *builder = self->test->builder;
    trv_value *mask = draw(self, &self->masks);
    switch (random_below(&self->test->seed, 3)) {
    case 0:
        return trv_add(builder, a, b);
    case 1:
        return trv_select(builder, mask, a, trv_neg(builder, b));
    default:
        b = trv_iota(builder, TRV_TYPE(TRV_I64, SIZE, SIZE), 1);
        return trv_mul(builder, trv_convert(builder, mask, TRV_I64), b);
    }
}

static void grow(mixture *self) {
    size_t kind = random_below(&self->test->seed, 8);
    const pool *from = kind < 3 ? &self->integers : &self->floats;
    trv_value *a = draw(self, from);
    trv_value *b = draw(self, from);
    if (kind < 2) {
        put(&self->integers, next_integer(self, a, b));
    } else if (kind < 4) {
        put(&self->masks, trv_less(self->test->builder, a, b));
    } else {
        put(&self->floats, next_float(self, a, b));
    }
}

static const char *choose_host_ops(test_graph *test) {
    static const char *const names[] = {"add",  "sub", "mul",    "dot",    "sort",     "select",
                                        "less", "neg", "reduce", "gather", "broadcast"};
    trv_writer list = {&test->arena.allocator};
    trv_write_text(&list, "max");
    for (size_t i = 0; i < TRV_COUNT_OF(names); i++) {
        if (random_below(&test->seed, 3) == 0) {
            trv_write_format(&list, ",%s", names[i]);
        }
    }
    return trv_writer_string(&list).data;
}

trv_function *mixed_graph(test_graph *test) {
    trv_builder *builder = test->builder;
    trv_tensor *wide = test_random(test, TRV_TYPE(TRV_I64, SIZE, SIZE));
    for (size_t i = 0; i < (size_t)SIZE * SIZE; i += 2) {
        ((int64_t *)trv_tensor_data(wide))[i] += BEYOND_DOUBLE;
    }

    mixture self = {test};
    trv_type small = TRV_TYPE(TRV_I32, SIZE, SIZE);
    put(&self.integers, test_input(test, wide));
    put(&self.masks, test_input(test, test_random(test, TRV_TYPE(TRV_BOOL, SIZE, SIZE))));
    put(&self.floats,
        trv_convert(builder, trv_constant(builder, test_random(test, small)), TRV_F32));
    put(&self.floats, trv_convert(builder, test_input(test, test_random(test, small)), TRV_F32));
    for (int i = 0; i < STEPS; i++) {
        grow(&self);
    }

    // Among these are inputs, constants and values that are given twice.
    const pool *pools[] = {&self.floats, &self.integers, &self.masks};
    for (size_t i = 0; i < TRV_COUNT_OF(pools); i++) {
        trv_output(builder, NULL, pools[i]->values[pools[i]->count - 1]);
        trv_output(builder, NULL, pools[i]->values[random_below(&test->seed, pools[i]->count)]);
    }
    trv_output(builder, NULL, trv_integer(builder, TRV_I64, BEYOND_DOUBLE));

    test->options.host_ops = choose_host_ops(test);
    return test_finish(test);
}
