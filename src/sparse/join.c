// The general path of einsum: one loop for each label, as in a join of relations.
//
// Each sparse factor is sorted by its labels in the order of the loops, so that the entries which
// agree with the loops so far are one range. A loop takes its indices from the shortest range among
// the factors that annihilate, and finds them in the others by search. The time therefore follows
// the stored entries; only a label that no such factor has runs over its whole dimension.
//
// If the outermost label is one of the result's, tasks split it. Each element of the result is then
// summed by one task, in the order of the loops.
#include "base/arithmetic.h"
#include "sparse/einsum.h"

enum {
    MAX_FACTORS = TRV_LIMIT_EINSUM_OPERANDS + 1,
    TASK_TERMS = 8192,
    MOST_TASKS = 256,
    FIRST_COMBINING = 65536, // A task's list is combined at this length, and when it has doubled.
};

typedef struct input {
    const trv_factor *factor;

    // A sparse factor's entries, and which of their axes the loop at each depth runs over, or -1.
    trv_entries entries;
    int8_t axis_at[TRV_MAX_LABELS];
    trv_cell fill;

    // A dense factor's elements, and how far the loop at each depth steps through them.
    const void *dense;
    size_t strides[TRV_MAX_LABELS];
} input;

typedef struct join {
    const trv_contraction *contraction;
    int depth_count;
    int64_t labels[TRV_MAX_LABELS]; // By depth.
    int depth_of[TRV_MAX_LABELS];   // By label, or -1.
    int searched_depths;            // The loop below these, if any, reads only dense arrays.

    size_t input_count;
    input inputs[MAX_FACTORS];
    size_t result_strides[TRV_MAX_LABELS];

    size_t task_count;
    int64_t cuts[MOST_TASKS + 1]; // The tasks' shares of the outermost loop.
    trv_entries results[MOST_TASKS];
} join;

// Where the loops stand in a factor: a range of entries, or a dense offset in `start`.
typedef struct places {
    trv_range of[MAX_FACTORS];
} places;

typedef struct worker {
    const join *join;
    int64_t index[TRV_MAX_LABELS]; // By depth.
    trv_entries *result;           // NULL for a dense result.
    size_t next_combining;
} worker;

// Lower is better. A loop should continue a sparse factor that the loops above have entered, and
// the outermost should be the result's. Labels of dense factors alone go innermost.
static int rank_label(const join *self, const trv_factor *factor, int64_t label) {
    bool is_result = trv_ints_find(&self->contraction->labels, label) >= 0;
    if (!factor->annihilates) {
        return 3 + (is_result != (self->depth_count == 0));
    }
    if (self->depth_count == 0) {
        return !is_result;
    }

    for (int axis = 0; axis < factor->labels.count; axis++) {
        if (self->depth_of[factor->labels.values[axis]] >= 0) {
            return 0;
        }
    }
    return 2;
}

static int64_t next_label(const join *self) {
    int64_t best = -1;
    int best_rank = INT32_MAX;
    for (size_t i = 0; i < self->input_count; i++) {
        const trv_factor *factor = self->inputs[i].factor;
        for (int axis = 0; axis < factor->labels.count; axis++) {
            int64_t label = factor->labels.values[axis];
            if (self->depth_of[label] < 0 && rank_label(self, factor, label) < best_rank) {
                best = label;
                best_rank = rank_label(self, factor, label);
            }
        }
    }
    return best;
}

static void order_loops(join *self) {
    memset(self->depth_of, -1, sizeof self->depth_of);
    for (int64_t label = next_label(self); label >= 0; label = next_label(self)) {
        self->labels[self->depth_count] = label;
        self->depth_of[label] = self->depth_count++;
    }
}

static void add_strides(const join *self, const trv_ints *labels, size_t *strides) {
    size_t stride = 1;
    for (int axis = labels->count - 1; axis >= 0; axis--) {
        strides[self->depth_of[labels->values[axis]]] += stride;
        stride *= self->contraction->dims[labels->values[axis]];
    }
}

// Where a label appears twice, only the entries on that diagonal take part.
static void keep_diagonal(trv_entries *entries, const trv_ints *labels) {
    size_t kept = 0;
    for (size_t at = 0; at < entries->count; at++) {
        int64_t index[TRV_MAX_RANK];
        trv_datum value = trv_entries_get(entries, at, index);
        bool agrees = true;
        for (int axis = 0; axis < labels->count; axis++) {
            agrees &= index[axis] == index[trv_ints_find(labels, labels->values[axis])];
        }
        if (agrees) {
            trv_entries_set(entries, kept++, index, value);
        }
    }
    entries->count = kept;
}

static trv_status open_input(const join *self, input *in) {
    const trv_factor *factor = in->factor;
    trv_dtype dtype = self->contraction->algebra.dtype;
    memset(in->axis_at, -1, sizeof in->axis_at);
    if (!trv_sparse_of(factor->tensor)) {
        const trv_tensor *cast = NULL;
        TRV_TRY(trv_operand_cast(factor->tensor, dtype, self->contraction->arena, &cast));
        in->dense = cast->data;
        add_strides(self, &factor->labels, in->strides);
        return TRV_OK;
    }

    trv_ints axes = {0};
    for (int depth = 0; depth < self->depth_count; depth++) {
        int axis = trv_ints_find(&factor->labels, self->labels[depth]);
        if (axis >= 0) {
            in->axis_at[depth] = (int8_t)axes.count;
            trv_ints_push(&axes, axis);
        }
    }

    trv_datum_set(dtype, &in->fill, 0, trv_operand_fill(factor->tensor, dtype));
    TRV_TRY(trv_sparse_gather(factor->tensor, dtype, trv_datum_of(0), &in->entries));
    if (axes.count < factor->labels.count) {
        keep_diagonal(&in->entries, &factor->labels);
    }
    trv_entries_select_axes(&in->entries, &axes);
    return trv_entries_sort(&in->entries);
}

// The factor whose range gives the loop at `depth` its indices, or -1.
static int find_driver(const join *self, const places *at, int depth) {
    int driver = -1;
    size_t shortest = SIZE_MAX;
    for (size_t i = 0; i < self->input_count; i++) {
        size_t length = at->of[i].end - at->of[i].start;
        if (self->inputs[i].axis_at[depth] >= 0 && self->inputs[i].factor->annihilates &&
            length < shortest) {
            driver = (int)i;
            shortest = length;
        }
    }
    return driver;
}

static bool is_searched(const join *self, int depth) {
    for (size_t i = 0; i < self->input_count; i++) {
        if (self->inputs[i].axis_at[depth] >= 0) {
            return true;
        }
    }
    return false;
}

static size_t seek(const input *in, int depth, trv_range range, int64_t wanted) {
    return trv_index_seek(in->entries.wide, in->entries.indices[in->axis_at[depth]].data,
                          range.start, range.end, wanted);
}

// The factors of the innermost loop: an element each, and the step to its next.
typedef struct terms {
    size_t count;
    const void *arrays[MAX_FACTORS];
    size_t offsets[MAX_FACTORS];
    size_t steps[MAX_FACTORS];
} terms;

TRV_SPECIALIZED void add_terms(trv_algebra algebra, const terms *factors, size_t length, void *sums,
                               size_t offset, size_t step) {
    for (size_t k = 0; k < length; k++, offset += step) {
        trv_datum product = trv_datum_get(algebra.dtype, factors->arrays[0],
                                          factors->offsets[0] + k * factors->steps[0]);
        for (size_t i = 1; i < factors->count; i++) {
            product =
                trv_algebra_product(algebra, product,
                                    trv_datum_get(algebra.dtype, factors->arrays[i],
                                                  factors->offsets[i] + k * factors->steps[i]));
        }
        trv_datum sum = trv_datum_get(algebra.dtype, sums, offset);
        trv_datum_set(algebra.dtype, sums, offset, trv_algebra_sum(algebra, sum, product));
    }
}

// Makes the list's last entry the one for the loops' index, with a zero if it is new.
static trv_status reach_entry(worker *self) {
    const trv_contraction *contraction = self->join->contraction;
    trv_entries *result = self->result;
    int64_t index[TRV_MAX_RANK];
    bool is_last = result->count > 0;
    for (int axis = 0; axis < contraction->labels.count; axis++) {
        index[axis] = self->index[self->join->depth_of[contraction->labels.values[axis]]];
        is_last = is_last && trv_entries_index(result, axis, result->count - 1) == index[axis];
    }
    if (is_last) {
        return TRV_OK;
    }

    if (result->count >= self->next_combining) {
        TRV_TRY(trv_entries_combine(result, contraction->algebra.sum));
        self->next_combining = 2 * result->count + FIRST_COMBINING;
    }
    return trv_entries_push(result, index, trv_algebra_zero(contraction->algebra));
}

static trv_status emit(worker *self, const places *at) {
    const join *shared = self->join;
    const trv_contraction *contraction = shared->contraction;
    int depth = shared->searched_depths;
    bool has_loop = depth < shared->depth_count;

    terms factors;
    factors.count = 0;
    for (size_t i = 0; i < shared->input_count && !shared->inputs[i].factor->is_mask; i++) {
        const input *in = &shared->inputs[i];
        bool is_stored = in->dense || at->of[i].start < at->of[i].end;
        const void *stored = in->dense ? in->dense : in->entries.values.data;
        factors.arrays[i] = is_stored ? stored : &in->fill;
        factors.offsets[i] = is_stored ? at->of[i].start : 0;
        factors.steps[factors.count++] = has_loop ? in->strides[depth] : 0;
    }

    size_t offset = 0;
    for (int above = 0; above < depth; above++) {
        offset += self->index[above] * shared->result_strides[above];
    }
    if (self->result) {
        TRV_TRY(reach_entry(self));
        offset = self->result->count - 1;
    }

    TRV_SPECIALIZE(contraction->algebra, add_terms, &factors,
                   has_loop ? contraction->dims[shared->labels[depth]] : 1,
                   self->result ? self->result->values.data : contraction->target.data, offset,
                   has_loop ? shared->result_strides[depth] : 0);
    return TRV_OK;
}

// Finds `index` in each factor, moving the sparse ones' ranges past it. False if a factor that
// annihilates does not have it.
static bool enter(const join *self, int depth, int64_t index, places *rest, places *out_inner) {
    bool has_terms = true;
    for (size_t i = 0; i < self->input_count; i++) {
        const input *in = &self->inputs[i];
        trv_range *range = &rest->of[i];
        out_inner->of[i] = *range;
        if (in->axis_at[depth] < 0) {
            out_inner->of[i].start += index * in->strides[depth];
            continue;
        }

        size_t start = range->start = seek(in, depth, *range, index);
        range->start = seek(in, depth, *range, index + 1);
        out_inner->of[i] = (trv_range){start, range->start};
        has_terms &= start < range->start || !in->factor->annihilates;
    }
    return has_terms;
}

// Runs the loop at `depth` over the indices from `index` up to `end`. Uses up the ranges.
static trv_status loop(worker *self, int depth, int64_t index, int64_t end, places *rest) {
    const join *shared = self->join;
    int driver = find_driver(shared, rest, depth);
    for (; index < end; index++) {
        if (driver >= 0) {
            const input *in = &shared->inputs[driver];
            size_t next = seek(in, depth, rest->of[driver], index);
            if (next == rest->of[driver].end) {
                break;
            }
            index = trv_entries_index(&in->entries, in->axis_at[depth], next);
        }

        places inner;
        self->index[depth] = index;
        if (index < end && enter(shared, depth, index, rest, &inner)) {
            TRV_TRY(depth + 1 == shared->searched_depths
                        ? emit(self, &inner)
                        : loop(self, depth + 1, 0,
                               shared->contraction->dims[shared->labels[depth + 1]], &inner));
        }
    }
    return TRV_OK;
}

static places whole_inputs(const join *self) {
    places all = {{{0}}};
    for (size_t i = 0; i < self->input_count; i++) {
        all.of[i].end = self->inputs[i].entries.count;
    }
    return all;
}

static trv_status run_task(void *context, size_t task, size_t thread) {
    (void)thread;
    join *shared = context;
    const trv_contraction *contraction = shared->contraction;
    trv_entries result = trv_entries_empty(&contraction->runtime->allocator, &contraction->type);
    worker self = {shared, .result = contraction->target.data ? NULL : &result};
    self.next_combining = FIRST_COMBINING;

    places all = whole_inputs(shared);
    trv_status status = shared->searched_depths == 0
                            ? emit(&self, &all)
                            : loop(&self, 0, shared->cuts[task], shared->cuts[task + 1], &all);
    status = status ? status : trv_entries_combine(&result, contraction->algebra.sum);
    shared->results[task] = result;
    return status;
}

// The product of the dimensions that loops run over in full, of all or of the searched ones.
static double count_full_loops(const join *self, bool only_searched) {
    places all = whole_inputs(self);
    double count = 1;
    for (int depth = 0; depth < self->depth_count; depth++) {
        if (find_driver(self, &all, depth) < 0 && (!only_searched || is_searched(self, depth))) {
            count *= (double)self->contraction->dims[self->labels[depth]];
        }
    }
    return count;
}

static void cut_tasks(join *self) {
    places all = whole_inputs(self);
    self->task_count = 1;
    self->cuts[1] = self->depth_count > 0 ? self->contraction->dims[self->labels[0]] : 0;
    if (self->searched_depths == 0 ||
        trv_ints_find(&self->contraction->labels, self->labels[0]) < 0) {
        return;
    }

    int driver = find_driver(self, &all, 0);
    int64_t dim = self->cuts[1];
    size_t length = driver >= 0 ? all.of[driver].end : (size_t)dim;
    double term_count = count_full_loops(self, false) * (driver >= 0 ? (double)length : 1);
    self->task_count = 1 + (size_t)fmin(term_count / TASK_TERMS, MOST_TASKS - 1);
    for (size_t task = 1; task < self->task_count; task++) {
        size_t at =
            length / self->task_count * task + length % self->task_count * task / self->task_count;
        self->cuts[task] =
            driver >= 0 ? trv_entries_index(&self->inputs[driver].entries, 0, at) : (int64_t)at;
    }
    self->cuts[self->task_count] = dim;
}

static trv_status prepare(join *self) {
    const trv_contraction *contraction = self->contraction;
    order_loops(self);
    bool has_terms = true;
    for (size_t i = 0; i < self->input_count; i++) {
        TRV_TRY(open_input(self, &self->inputs[i]));
        has_terms &= self->inputs[i].entries.count > 0 || !self->inputs[i].factor->annihilates;
    }
    TRV_REQUIRE(count_full_loops(self, true) <= (double)TRV_LIMIT_EINSUM_FILL_TERMS,
                TRV_OUT_OF_RANGE,
                "an operand's fill value is not the semiring's zero, which makes %.3g terms, and "
                "the limit is %.3g: change the fill value, or use a union or a reduction",
                count_full_loops(self, true), (double)TRV_LIMIT_EINSUM_FILL_TERMS);

    // A sparse result has a place for one element at a time.
    int last = self->depth_count - 1;
    bool is_plain =
        last >= 0 && !is_searched(self, last) &&
        (contraction->target.data || trv_ints_find(&contraction->labels, self->labels[last]) < 0);
    self->searched_depths = self->depth_count - is_plain;
    if (contraction->target.data) {
        add_strides(self, &contraction->labels, self->result_strides);
    }
    if (has_terms && count_full_loops(self, false) > 0) {
        cut_tasks(self);
    }
    return TRV_OK;
}

static trv_status run(join *self, trv_tensor **out_tensor) {
    const trv_contraction *contraction = self->contraction;
    trv_datum zero = trv_algebra_zero(contraction->algebra);
    trv_entries *result = &self->results[0];
    *result = trv_entries_empty(&contraction->runtime->allocator, &contraction->type);
    TRV_TRY(prepare(self));
    if (contraction->target.data) {
        trv_data_fill(contraction->type.dtype, contraction->target.data, 0,
                      trv_type_elements(&contraction->type), zero);
    }

    TRV_TRY(trv_pool_try(contraction->runtime->pool, self->task_count, run_task, self));
    if (contraction->target.data) {
        return TRV_OK;
    }

    for (size_t task = 1; task < self->task_count; task++) {
        TRV_TRY(trv_entries_append(result, &self->results[task]));
        trv_entries_free(&self->results[task]);
    }
    TRV_TRY(trv_entries_sort(result));
    return trv_sparse_build_result(contraction->runtime, result, zero, &contraction->options,
                                   out_tensor);
}

trv_status trv_join(const trv_contraction *contraction, trv_tensor **out_tensor) {
    join *self = NULL;
    TRV_TRY(TRV_NEW(&contraction->runtime->allocator, self, 1));
    self->contraction = contraction;
    self->input_count = contraction->factor_count;
    for (size_t i = 0; i < self->input_count; i++) {
        self->inputs[i].factor = &contraction->factors[i];
    }

    trv_status status = run(self, out_tensor);
    for (size_t i = 0; i < self->input_count; i++) {
        trv_entries_free(&self->inputs[i].entries);
    }
    for (size_t task = 0; task < self->task_count; task++) {
        trv_entries_free(&self->results[task]);
    }
    trv_free(&contraction->runtime->allocator, self);
    return status;
}
