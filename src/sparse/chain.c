// A chain of matrices, as in "ij,jk,kl->il", is multiplied pair by pair: one loop nest over all of
// them would visit every path.
#include "base/arithmetic.h"
#include "sparse/einsum.h"

// Two factors of a chain, and the work of multiplying them first.
typedef struct pair {
    size_t first;
    size_t second;
    trv_ints labels;
    double work;
} pair;

static bool is_used_elsewhere(const trv_contraction *self, const pair *two, int64_t label) {
    for (size_t i = 0; i < self->factor_count; i++) {
        if (i != two->first && i != two->second && trv_factor_has(&self->factors[i], label)) {
            return true;
        }
    }
    return trv_ints_find(&self->labels, label) >= 0;
}

// A pair's product would be wasted where another sparse factor has both of its labels.
static bool is_masked(const trv_contraction *self, const trv_ints *labels) {
    for (size_t i = 0; i < self->factor_count && labels->count == 2; i++) {
        const trv_factor *factor = &self->factors[i];
        if (factor->annihilates && trv_factor_has(factor, labels->values[0]) &&
            trv_factor_has(factor, labels->values[1])) {
            return true;
        }
    }
    return false;
}

// The work is infinite for a pair that should not be multiplied by itself.
static pair weigh_pair(const trv_contraction *self, size_t first, size_t second) {
    pair two = {first, second, {0}, INFINITY};
    const trv_factor *factors[] = {&self->factors[first], &self->factors[second]};
    double terms = 1;
    for (size_t i = 0; i < 2; i++) {
        const trv_factor *factor = factors[i];
        if (factor->labels.count > 2 || factor->is_mask ||
            !(factor->annihilates || trv_factor_is_dense(factor))) {
            return two;
        }
        for (int axis = 0; axis < factor->labels.count; axis++) {
            if (is_used_elsewhere(self, &two, factor->labels.values[axis])) {
                trv_ints_push(&two.labels, factor->labels.values[axis]);
            }
        }
        terms *= (double)trv_operand_count(factor->tensor);
    }

    int64_t shared = trv_shared_label(factors[0], factors[1], &two.labels);
    if (shared >= 0 && !is_masked(self, &two.labels)) {
        two.work = terms / (double)TRV_MAX(self->dims[shared], 1);
    }
    return two;
}

static trv_status multiply_pair(trv_contraction *self, const pair *two) {
    trv_factor *first = &self->factors[two->first];
    trv_contraction part = {self->runtime, self->arena, self->algebra,
                            self->dims,    2,           {*first, self->factors[two->second]},
                            two->labels};
    bool is_sparse = first->annihilates && part.factors[1].annihilates;
    part.type =
        (trv_type){self->algebra.dtype, is_sparse ? TRV_SPARSE : TRV_DENSE, two->labels.count};
    for (int axis = 0; axis < part.type.rank; axis++) {
        part.type.dims[axis] = self->dims[two->labels.values[axis]];
    }

    trv_tensor *product = NULL;
    TRV_TRY(trv_contraction_run(&part, &product));
    *first = (trv_factor){NULL, two->labels, is_sparse};
    TRV_TRY(trv_operand_keep(product, self->arena, &first->tensor));

    self->factor_count--;
    memmove(&self->factors[two->second], &self->factors[two->second + 1],
            (self->factor_count - two->second) * sizeof *self->factors);
    return TRV_OK;
}

// Takes the cheapest pair each time.
trv_status trv_shorten_chain(trv_contraction *self) {
    while (self->factor_count > 2) {
        pair best = {.work = INFINITY};
        for (size_t second = 1; second < self->factor_count; second++) {
            for (size_t first = 0; first < second; first++) {
                pair two = weigh_pair(self, first, second);
                best = two.work < best.work ? two : best;
            }
        }
        if (isinf(best.work)) {
            break;
        }
        TRV_TRY(multiply_pair(self, &best));
    }
    return TRV_OK;
}
