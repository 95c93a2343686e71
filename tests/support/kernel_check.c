#include "support/kernel_check.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/arithmetic.h"

enum {
    SLOT_COUNT = 32,
    SLOT_SIZE = 64 << 20,
    GUARD_SIZE = 1 << 20,
    CANARY_SIZE = 256,
    CANARY = 0xA5,
};

// A slot's memory lies between two guards, and is kept for the next trial.
typedef struct buffer_slot {
    uint8_t *memory;
    uint8_t *data;
    uint8_t *canary;
    trv_dtype dtype; // None, unless it is an output.
    size_t count;
    void *expected;
} buffer_slot;

static buffer_slot slots[SLOT_COUNT];
static size_t slots_used;
static bool guards_the_start;

trv_isa next_tier(trv_isa isa) {
    do {
        isa++;
    } while (isa < TRV_ISA_COUNT && !trv_isa_is_supported(isa));
    return isa;
}

size_t trial_size(kernel_trial *trial, size_t limit) {
    size_t size = 1 + random_below(&trial->seed, limit);
    switch (random_below(&trial->seed, 3)) {
    case 0:
        return 1 + size % TRV_MIN(limit, 18);
    case 1:
        size = trv_round_up(size, 16) - 1 + random_below(&trial->seed, 3);
        return TRV_MIN(size, limit);
    default:
        return size;
    }
}

static uint8_t *map_between_guards(void) {
    uint8_t *start = mmap(NULL, SLOT_SIZE + 2 * GUARD_SIZE, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_true(start != MAP_FAILED);
    assert_int_equal(mprotect(start + GUARD_SIZE, SLOT_SIZE, PROT_READ | PROT_WRITE), 0);
    return start + GUARD_SIZE;
}

void *trial_bytes(kernel_trial *trial, size_t size) {
    assert_true(slots_used < SLOT_COUNT && size <= SLOT_SIZE - CANARY_SIZE);
    buffer_slot *slot = &slots[slots_used++];
    if (!slot->memory) {
        slot->memory = map_between_guards();
    }

    slot->dtype = TRV_DTYPE_NONE;
    slot->data = guards_the_start ? slot->memory : slot->memory + SLOT_SIZE - size;
    slot->canary = guards_the_start ? slot->data + size : slot->data - CANARY_SIZE;
    memset(slot->canary, CANARY, CANARY_SIZE);

    // A stream of its own, so that scratch space may differ in size between tiers.
    uint64_t seed = random_bits(&trial->seed);
    for (size_t i = 0; i < size; i += sizeof(uint64_t)) {
        uint64_t bits = random_bits(&seed);
        memcpy(slot->data + i, &bits, TRV_MIN(size - i, sizeof bits));
    }
    return slot->data;
}

void *trial_input(kernel_trial *trial, trv_dtype dtype, size_t count) {
    uint8_t *data = trial_bytes(trial, trv_dtype_bytes(dtype, count));
    for (size_t i = 0; i < count; i++) {
        if (dtype == TRV_BOOL) {
            data[i] &= 1;
        } else if (trv_dtype_is(dtype, TRV_KIND_FLOAT)) {
            trv_element_set_f64(dtype, data, i, random_float(&trial->seed));
        }
    }
    return data;
}

static double extreme_float(uint64_t *seed) {
    static const double magnitudes[] = {0,     0.5,   1,      1.5,    2,        2.5,   128, 255.5,
                                        65504, 65520, 0x1p31, 0x1p63, INFINITY, 1e-40, NAN};
    double magnitude = magnitudes[random_below(seed, TRV_COUNT_OF(magnitudes))];
    return random_below(seed, 2) ? magnitude : -magnitude;
}

static int64_t extreme_integer(uint64_t *seed) {
    uint64_t power = UINT64_C(1) << (8 * (1 << random_below(seed, 4)) - 1);
    uint64_t centre = random_below(seed, 2) ? power : 0;
    return (int64_t)(centre + random_below(seed, 3) - 1);
}

void *trial_extremes(kernel_trial *trial, trv_dtype dtype, size_t count) {
    uint8_t *data = trial_bytes(trial, trv_dtype_bytes(dtype, count));
    uint64_t *seed = &trial->seed;
    bool is_float = trv_dtype_is(dtype, TRV_KIND_FLOAT);

    for (size_t i = 0; i < count; i++) {
        size_t choice = random_below(seed, 3);
        if (dtype == TRV_BOOL) {
            data[i] &= 1;
        } else if (choice < 2 && is_float) {
            double ordinary = ldexp(random_float(seed), (int)random_below(seed, 10) - 2);
            trv_element_set_f64(dtype, data, i, choice ? ordinary : extreme_float(seed));
        } else if (choice < 2) {
            int64_t small = (int64_t)random_below(seed, 80) - 10;
            trv_element_set_i64(dtype, data, i, choice ? small : extreme_integer(seed));
        }
    }
    return data;
}

void *trial_output(kernel_trial *trial, trv_dtype dtype, size_t count) {
    void *data = trial_input(trial, dtype, count);
    slots[slots_used - 1].dtype = dtype;
    slots[slots_used - 1].count = count;
    return data;
}

double ulp_error(trv_dtype dtype, double actual, double exact) {
    static const struct {
        int fraction_bits;
        int least_exponent;
    } formats[] = {[TRV_F16] = {10, -14},
                   [TRV_BF16] = {7, -126},
                   [TRV_F32] = {23, -126},
                   [TRV_F64] = {52, -1022}};

    if (isnan(actual) || isnan(exact)) {
        return isnan(actual) && isnan(exact) ? 0 : INFINITY;
    }
    if (actual == exact) {
        return !signbit(actual) == !signbit(exact) ? 0 : INFINITY;
    }
    if (isinf(actual) || isinf(exact)) {
        uint64_t rounded = 0;
        trv_element_set_f64(dtype, &rounded, 0, exact);
        return trv_element_get_f64(dtype, &rounded, 0) == actual ? 0 : INFINITY;
    }

    int exponent = TRV_MAX(exact == 0 ? INT16_MIN : ilogb(exact), formats[dtype].least_exponent);
    return ldexp(fabs(actual - exact), formats[dtype].fraction_bits - exponent);
}

static double largest_finite(const buffer_slot *slot) {
    double largest = 0;
    for (size_t i = 0; i < slot->count; i++) {
        double magnitude = fabs(trv_element_get_f64(slot->dtype, slot->expected, i));
        largest = isfinite(magnitude) ? fmax(largest, magnitude) : largest;
    }
    return largest;
}

// The first element that differs from the portable tier's, or the count.
static size_t find_mismatch(const kernel_check *check, const buffer_slot *slot) {
    size_t size = trv_dtype_size(slot->dtype);
    double bound = check->tolerance * largest_finite(slot);

    for (size_t i = 0; i < slot->count; i++) {
        if (memcmp(slot->data + i * size, (uint8_t *)slot->expected + i * size, size) == 0) {
            continue;
        }
        double actual = trv_element_get_f64(slot->dtype, slot->data, i);
        double expected = trv_element_get_f64(slot->dtype, slot->expected, i);
        if (!trv_dtype_is(slot->dtype, TRV_KIND_FLOAT) ||
            !(ulp_error(slot->dtype, actual, expected) <= check->ulps ||
              fabs(actual - expected) < bound)) {
            return i;
        }
    }
    return slot->count;
}

static void check_slot(const kernel_check *check, trv_isa isa, size_t trial, size_t index) {
    buffer_slot *slot = &slots[index];
    for (size_t i = 0; i < CANARY_SIZE; i++) {
        if (slot->canary[i] != CANARY) {
            fail_msg("%s on %s, trial %zu: wrote outside buffer %zu", check->name,
                     trv_isa_name(isa), trial, index);
        }
    }
    if (slot->dtype == TRV_DTYPE_NONE) {
        return;
    }

    if (isa == TRV_ISA_PORTABLE) {
        size_t size = trv_dtype_bytes(slot->dtype, slot->count);
        free(slot->expected);
        slot->expected = malloc(size + 1);
        assert_non_null(slot->expected);
        memcpy(slot->expected, slot->data, size);
        return;
    }

    size_t i = find_mismatch(check, slot);
    if (i < slot->count) {
        fail_msg("%s on %s, trial %zu, buffer %zu, element %zu of %zu: expected %.9g, found %.9g",
                 check->name, trv_isa_name(isa), trial, index, i, slot->count,
                 trv_element_get_f64(slot->dtype, slot->expected, i),
                 trv_element_get_f64(slot->dtype, slot->data, i));
    }
}

void check_kernel(const kernel_check *check) {
    size_t trials = check->trials * (test_is_full() ? 10 : 1);
    assert_true(trials > 0);

    for (size_t number = 0; number < trials; number++) {
        guards_the_start = number % 4 == 3;
        FOR_EACH_TIER(isa) {
            kernel_trial trial = {isa, (uint64_t)number << 32};
            slots_used = 0;
            check->run(&trial, check->context);
            for (size_t index = 0; index < slots_used; index++) {
                check_slot(check, isa, number, index);
            }
        }
    }
}
