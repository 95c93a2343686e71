// A while node that carries:  | index | whether to go on | states | stacks of rows |
//
// A stack is made whole beforehand and filled in place if its shape is known by then. Otherwise it
// grows by a row in each turn. That, like a state whose shape changes, has each turn planned anew.
#include "import/onnx/loop.h"

enum {
    INDEX,
    GOES_ON,
    FIRST_STATE
};

typedef struct carried {
    size_t count;
    trv_value **initial;
    trv_type *types; // With TRV_DIM_UNKNOWN where a dimension changes.
    trv_value **arguments;
    trv_value **next;
} carried;

// An empty `x` is padded, since a body is planned even for a loop that has no turns.
trv_value *trv_onnx_row(trv_onnx_site *site, trv_value *x, trv_value *index) {
    trv_builder *builder = site->builder;
    trv_value *starts[TRV_MAX_RANK] = {index};
    trv_ints sizes = trv_dims_of(x);
    trv_term length = TERM_MIN(site, sizes.values[0], 1);
    sizes.values[0] = trv_term_dim(site, length);
    for (int axis = 1; axis < sizes.count; axis++) {
        starts[axis] = trv_integer(builder, TRV_I64, 0);
    }

    trv_value *row = trv_dynamic_slice(builder, x, starts, sizes);
    if (!trv_term_is(length, 1)) {
        trv_ints none = trv_ints_repeat(0, sizes.count);
        trv_ints missing = none;
        missing.values[0] = trv_term_dim(site, TERM_SUB(site, 1, length));
        row = trv_pad(builder, row, trv_scalar_like(builder, x, 0), none, missing, TRV_NO_INTS);
    }
    return trv_onnx_pick(builder, row, 0, 0);
}

static bool is_known_in(const trv_builder *builder, int64_t dim) {
    if (!trv_dim_is_symbol(dim)) {
        return true;
    }
    const trv_value *witness = builder->root->witnesses.items[trv_symbol_index(dim)];
    while (builder && witness && builder->function != witness->function) {
        builder = builder->parent;
    }
    return builder && witness;
}

// Opens the dimensions that the turn changed. True if there were any.
static bool open_dims(trv_onnx_site *site, carried *self, size_t state_count) {
    bool has_opened = false;
    for (size_t i = FIRST_STATE; i < FIRST_STATE + state_count; i++) {
        trv_type *type = &self->types[i];
        if (trv_rank_of(self->next[i]) != type->rank) {
            trv_onnx_refuse(site, "a carried value whose rank changes");
        }
        for (int axis = 0; axis < type->rank; axis++) {
            if (type->dims[axis] != TRV_DIM_UNKNOWN &&
                type->dims[axis] != trv_dim_of(self->next[i], axis)) {
                type->dims[axis] = TRV_DIM_UNKNOWN;
                has_opened = true;
            }
        }
    }
    return has_opened && !trv_builder_failed(site->builder);
}

// Gives the site of the body, which has yet to stack its rows.
static trv_onnx_site build_turn(trv_onnx_site *site, const trv_onnx_loop *loop, carried *self,
                                bool *out_stops_early) {
    trv_onnx_site body = trv_onnx_enter(site);
    trv_builder *builder = body.builder;
    for (size_t i = 0; i < FIRST_STATE + loop->state_count; i++) {
        self->next[i] = self->arguments[i] = trv_input(builder, NULL, self->types[i]);
    }

    trv_value *index = self->arguments[INDEX];
    trv_value *goes_on = loop->turn(&body, loop->context, index, self->next + FIRST_STATE);
    trv_term verdict = trv_onnx_term(&body, goes_on, 1);
    *out_stops_early = !trv_term_is(verdict, 1);
    self->next[INDEX] = trv_onnx_plus(builder, index, 1);
    self->next[GOES_ON] =
        *out_stops_early ? trv_reshape(builder, goes_on, TRV_NO_INTS) : self->arguments[GOES_ON];
    return body;
}

static void stack_row(trv_onnx_site *site, trv_builder *body, carried *self, size_t place,
                      trv_term turns) {
    trv_value *row = trv_expand_dims(body, self->next[place], 0);
    trv_type first = *trv_value_type(row);
    trv_type *type = &self->types[place];
    *type = first;
    bool grows = !turns;
    for (int axis = 1; axis < first.rank; axis++) {
        if (!is_known_in(site->builder, first.dims[axis])) {
            grows = true;
            first.dims[axis] = 0;
            type->dims[axis] = TRV_DIM_UNKNOWN;
        }
    }
    first.dims[0] = grows ? 0 : trv_term_dim(site, turns);
    type->dims[0] = grows ? TRV_DIM_UNKNOWN : first.dims[0];
    self->initial[place] = trv_full(site->builder, first, 0);

    trv_value *stack = trv_input(body, NULL, *type);
    if (grows) {
        trv_ints dims = trv_dims_of(row);
        dims.values[0] = trv_dim_of(stack, 0);
        self->next[place] =
            trv_concat(body, (trv_value *[]){trv_reshape(body, stack, dims), row}, 2, 0);
        return;
    }

    // Without a single turn, the row would not fit.
    if (first.dims[0] == 0) {
        self->next[place] = stack;
        return;
    }
    self->next[place] =
        trv_put(body, stack, trv_expand_dims(body, self->arguments[INDEX], 0), row, 0, false);
}

static trv_builder *build_condition(trv_onnx_site *site, const carried *self, trv_term turns) {
    trv_value *limit = trv_term_value(site, turns);
    trv_builder *condition = trv_region(site->builder);
    for (size_t i = 0; i < self->count; i++) {
        self->arguments[i] = trv_input(condition, NULL, self->types[i]);
    }
    trv_output(condition, NULL,
               trv_and(condition, trv_less(condition, self->arguments[INDEX], limit),
                       self->arguments[GOES_ON]));
    return condition;
}

void trv_onnx_run_loop(trv_onnx_site *site, const trv_onnx_loop *loop) {
    trv_builder *builder = site->builder;
    size_t first_row = FIRST_STATE + loop->state_count;
    size_t count = first_row + loop->row_count;
    trv_value **lists = trv_builder_allocate(builder, 3 * count, sizeof *lists);
    trv_type *types = trv_builder_allocate(builder, count, sizeof *types);
    if (!lists || !types) {
        return;
    }

    carried self = {count, lists, types, lists + count, lists + 2 * count};
    self.initial[INDEX] = trv_integer(builder, TRV_I64, 0);
    self.initial[GOES_ON] = trv_integer(builder, TRV_BOOL, 1);
    for (size_t i = 0; i < first_row; i++) {
        self.initial[i] = i < FIRST_STATE ? self.initial[i] : loop->values[i - FIRST_STATE];
        types[i] = *trv_value_type(self.initial[i]);
    }

    bool stops_early = false;
    trv_onnx_site body;
    do {
        body = build_turn(site, loop, &self, &stops_early);
    } while (!loop->states_keep_shapes && open_dims(site, &self, loop->state_count));

    trv_term turns = TERM_MAX(site, loop->turns, 0);
    for (size_t i = 0; i < count; i++) {
        if (i >= first_row) {
            stack_row(site, body.builder, &self, i, stops_early ? NULL : turns);
        }
        trv_output(body.builder, NULL, self.next[i]);
    }
    trv_while(builder, build_condition(site, &self, turns), body.builder, self.initial, count,
              self.next);
    memcpy(loop->values, self.next + FIRST_STATE, (count - FIRST_STATE) * sizeof *lists);
}
