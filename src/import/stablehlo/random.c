// Random bits, by the counter-based generators of Salmon et al., "Parallel random numbers: as easy
// as 1, 2, 3". The state is a key and a counter. JAX's usual keys need none of this: it spells out
// Threefry itself.
#include <math.h>
#include <stdatomic.h>

#include "import/stablehlo/translation.h"

static trv_value *u64(trv_builder *builder, int64_t number) {
    return trv_integer(builder, TRV_U64, number);
}

static trv_value *low_half(trv_builder *builder, trv_value *wide) {
    return trv_convert(builder, wide, TRV_U32);
}

static trv_value *high_half(trv_builder *builder, trv_value *wide) {
    return low_half(builder, trv_shift_right_logical(builder, wide, u64(builder, 32)));
}

// Philox 4x32 with ten rounds.
static void philox(trv_builder *builder, trv_value *key, trv_value **words) {
    static const int64_t multipliers[] = {0xD2511F53, 0xCD9E8D57};
    static const int64_t increments[] = {0x9E3779B9, 0xBB67AE85};
    trv_value *keys[2];
    keys[0] = low_half(builder, key);
    keys[1] = high_half(builder, key);

    for (int round = 0; round < 10; round++) {
        trv_value *products[2];
        for (int i = 0; i < 2; i++) {
            trv_value *wide = trv_convert(builder, words[2 * i], TRV_U64);
            products[1 - i] = trv_mul(builder, wide, u64(builder, multipliers[i]));
        }
        for (int i = 0; i < 2; i++) {
            trv_value *mixed = trv_xor(builder, high_half(builder, products[i]), words[2 * i + 1]);
            words[2 * i] = trv_xor(builder, mixed, keys[i]);
            words[2 * i + 1] = low_half(builder, products[i]);
            keys[i] = trv_add(builder, keys[i], trv_integer(builder, TRV_U32, increments[i]));
        }
    }
}

// Threefry 2x32 with twenty rounds, and a key injected after every four.
static void threefry(trv_builder *builder, trv_value *key, trv_value **words) {
    static const int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
    trv_value *keys[3];
    keys[0] = low_half(builder, key);
    keys[1] = high_half(builder, key);
    keys[2] = trv_xor(builder, keys[0], keys[1]);
    keys[2] = trv_xor(builder, keys[2], trv_integer(builder, TRV_U32, 0x1BD11BDA));

    for (int group = 0; group <= 5; group++) {
        trv_value *counted =
            trv_add(builder, keys[(group + 1) % 3], trv_integer(builder, TRV_U32, group));
        words[0] = trv_add(builder, words[0], keys[group % 3]);
        words[1] = trv_add(builder, words[1], counted);

        for (int round = 0; group < 5 && round < 4; round++) {
            int rotation = rotations[group % 2 * 4 + round];
            trv_value *up =
                trv_shift_left(builder, words[1], trv_integer(builder, TRV_U32, rotation));
            trv_value *down = trv_shift_right_logical(builder, words[1],
                                                      trv_integer(builder, TRV_U32, 32 - rotation));
            words[0] = trv_add(builder, words[0], words[1]);
            words[1] = trv_xor(builder, trv_or(builder, up, down), words[0]);
        }
    }
}

typedef struct generator {
    bool is_threefry;
    trv_value *key;
    trv_value *counter;
    trv_value *counter_high; // Philox counts in 128 bits.
} generator;

static void advance(trv_builder *builder, generator *state, trv_value *steps) {
    trv_value *moved = trv_add(builder, state->counter, steps);
    trv_value *carry = trv_convert(builder, trv_less(builder, moved, state->counter), TRV_U64);
    state->counter = moved;
    state->counter_high = trv_add(builder, state->counter_high, carry);
}

// `count` words, a u64 scalar, of which each step of the counter gives two or four.
static trv_value *generate_words(trv_builder *builder, generator *state, trv_value *count) {
    int width = state->is_threefry ? 2 : 4;
    trv_value *steps = trv_add(builder, count, u64(builder, width - 1));
    steps = trv_div(builder, steps, u64(builder, width));

    generator each = *state;
    advance(builder, &each,
            trv_iota(builder, TRV_TYPE(TRV_U64, trv_value_to_dim(builder, steps), 1), 0));
    advance(builder, state, steps);
    trv_value *words[4];
    for (int i = 0; i < 4; i += 2) {
        words[i] = low_half(builder, i == 0 ? each.counter : each.counter_high);
        words[i + 1] = high_half(builder, i == 0 ? each.counter : each.counter_high);
    }
    (state->is_threefry ? threefry : philox)(builder, state->key, words);

    trv_value *flat =
        trv_reshape(builder, trv_concat(builder, words, (size_t)width, 1), TRV_INTS(-1));
    return trv_slice_axis(builder, flat, 0, 0, trv_value_to_dim(builder, count));
}

// An element of 64 bits takes two words, and a narrower one the low bits of one.
static trv_value *generate(trv_builder *builder, generator *state, trv_dtype dtype, trv_ints dims) {
    size_t size = trv_dtype_size(dtype);
    trv_value *count = u64(builder, size == 8 ? 2 : 1);
    for (int axis = 0; axis < dims.count; axis++) {
        count =
            trv_mul(builder, count,
                    trv_convert(builder, trv_dim_to_value(builder, dims.values[axis]), TRV_U64));
    }

    trv_value *bits = generate_words(builder, state, count);
    bits = size == 8 ? trv_reshape(builder, bits, TRV_INTS(-1, 2))
                     : trv_convert(builder, bits,
                                   size == 4   ? TRV_U32
                                   : size == 2 ? TRV_U16
                                               : TRV_U8);
    return trv_reshape(builder, trv_bitcast(builder, bits, dtype), dims);
}

// As in XLA on the CPU, the default is Philox, and a state of two numbers lends it the key as the
// high half of its counter.
static void translate_bit_generator(trv_site *site) {
    trv_builder *builder = site->builder;
    trv_value *old = site->inputs[0];
    int64_t length = old->type.rank == 1 && old->type.dtype == TRV_U64 ? old->type.dims[0] : 0;
    if (length != 2 && length != 3) {
        trv_builder_fail(builder, "expected a state of u64[2] or u64[3], found %s",
                         TRV_SHOW_TYPE(&old->type));
        return;
    }
    generator state = {
        trv_site_choice(site, "rng_algorithm|algorithm", "DEFAULT|PHILOX|THREE_FRY") == 2};
    state.key = trv_element_at(builder, old, 0);
    state.counter = trv_element_at(builder, old, 1);
    state.counter_high = trv_element_at(builder, old, 2 % length);

    trv_ints dims = trv_site_dims(site, 1, site->input_count > 1 ? site->inputs[1] : NULL);
    site->outputs[1] = generate(builder, &state, site->output_types[1].dtype, dims);
    trv_value *parts[] = {state.key, state.counter, state.counter_high};
    for (int i = 0; i < 3; i++) {
        parts[i] = trv_expand_dims(builder, parts[i], 0);
    }
    site->outputs[0] = trv_concat(builder, parts, (size_t)length, 0);
}

// The hidden state of one rng op: the key of its next run.
typedef struct key_source {
    _Atomic uint64_t next;
    trv_allocator allocator;
} key_source;

static trv_status infer_key(const trv_custom_call *call, trv_type *out_types) {
    (void)call;
    out_types[0] = TRV_SCALAR(TRV_U64);
    return TRV_OK;
}

static trv_status take_key(const trv_custom_call *call) {
    *(uint64_t *)call->outputs[0] = atomic_fetch_add(&((key_source *)call->user)->next, 1);
    return TRV_OK;
}

static void free_key_source(void *source) {
    trv_allocator allocator = ((key_source *)source)->allocator;
    trv_free(&allocator, source);
}

// Every copy of the op in the graph gets keys of its own.
static trv_value *fresh_key(trv_site *site) {
    trv_runtime *runtime = site->import->runtime;
    key_source *source = NULL;
    if (trv_builder_check(site->builder, TRV_NEW(&runtime->allocator, source, 1))) {
        trv_free(&runtime->allocator, source);
        return NULL;
    }
    source->allocator = runtime->allocator;
    atomic_init(&source->next, (uint64_t)(site->op->offset + site->builder->nodes.count) << 40);

    trv_custom_op_options options = {sizeof options, "rng.next_key", infer_key,
                                     take_key,       source,         free_key_source};
    trv_custom_op *op = NULL;
    trv_value *key = NULL;
    if (trv_builder_check(site->builder, trv_custom_op_create(runtime, &options, &op))) {
        free_key_source(source);
        return NULL;
    }
    trv_custom(site->builder, op, NULL, 0, NULL, 0, &key, 1);
    trv_custom_op_release(op);
    return key;
}

// Uniform in [a, b), or normal with mean a and deviation b.
static trv_value *draw_floats(trv_site *site, trv_value *bits, bool is_normal) {
    trv_builder *builder = site->builder;
    trv_value *a = trv_convert(builder, site->inputs[0], TRV_F64);
    trv_value *b = trv_convert(builder, site->inputs[1], TRV_F64);
    trv_value *odd = trv_shift_right_logical(builder, bits, u64(builder, 11));
    odd = trv_convert(builder, trv_or(builder, odd, u64(builder, 1)), TRV_F64);
    trv_value *unit = trv_mul(builder, odd, trv_scalar(builder, TRV_F64, 0x1p-53));

    if (is_normal) {
        trv_value *centered = trv_add(builder, unit, unit);
        centered = trv_sub(builder, centered, trv_scalar(builder, TRV_F64, 1));
        unit = trv_erf_inverse(builder, centered);
        unit = trv_mul(builder, unit, trv_scalar(builder, TRV_F64, sqrt(2)));
    }
    trv_value *scaled = trv_mul(builder, unit, is_normal ? b : trv_sub(builder, b, a));
    trv_value *x = trv_convert(builder, trv_add(builder, a, scaled), site->output_types->dtype);

    // Rounding may reach b.
    return is_normal
               ? x
               : trv_select(builder, trv_less(builder, x, site->inputs[1]), x, site->inputs[0]);
}

static void translate_rng(trv_site *site) {
    trv_builder *builder = site->builder;
    trv_dtype dtype = site->output_types->dtype;
    bool is_normal = trv_site_choice(site, "rng_distribution|distribution", "UNIFORM|NORMAL") == 1;
    generator state = {.key = fresh_key(site)};
    state.counter = state.counter_high = u64(builder, 0);
    trv_value *bits = generate(builder, &state, TRV_U64, trv_site_dims(site, 0, site->inputs[2]));

    if (trv_dtype_is(dtype, TRV_KIND_FLOAT)) {
        site->outputs[0] = draw_floats(site, bits, is_normal);
        return;
    }
    trv_value *a = trv_convert(builder, site->inputs[0], TRV_U64);
    trv_value *span = trv_sub(builder, trv_convert(builder, site->inputs[1], TRV_U64), a);
    site->outputs[0] =
        trv_convert(builder, trv_add(builder, a, trv_rem(builder, bits, span)), dtype);
}

const trv_translation trv_random_translations[] = {
    {"stablehlo.rng", 3, 1, 0, translate_rng},
    {"stablehlo.rng_bit_generator", 1, 2, 0, translate_bit_generator},
    {"@stablehlo.dynamic_rng_bit_generator", 2, 2, 0, translate_bit_generator},
    {NULL},
};
