// Seeded formats, fill values and expressions, against loops over dense arrays.
#include "base/arithmetic.h"
#include "sparse/random_tensors.h"

static size_t trials(size_t usual) {
    return test_is_full() ? 20 * usual : usual;
}

static double random_fill(uint64_t *seed) {
    static const double fills[] = {0, 0, 1, 2, -1};
    return fills[random_below(seed, TRV_COUNT_OF(fills))];
}

static size_t offset_of(const trv_type *type, const int64_t *index) {
    size_t offset = 0;
    for (int axis = 0; axis < type->rank; axis++) {
        offset = offset * type->dims[axis] + index[axis];
    }
    return offset;
}

static void check_transpose(uint64_t *seed, const sample *x) {
    const trv_type *type = &x->tensor->type;
    trv_ints axes = trv_ints_range(0, type->rank);
    for (int axis = 1; axis < axes.count; axis++) {
        size_t other = random_below(seed, axis + 1);
        axes.values[axis] = axes.values[other];
        axes.values[other] = axis;
    }

    trv_tensor *result = NULL;
    double expected[MOST_ELEMENTS];
    assert_ok(trv_sparse_transpose(x->tensor, axes, &result));
    for (size_t at = 0; at < trv_type_elements(type); at++) {
        int64_t index[TRV_MAX_RANK];
        int64_t moved[TRV_MAX_RANK];
        index_of(type, at, index);
        for (int axis = 0; axis < type->rank; axis++) {
            moved[axis] = index[axes.values[axis]];
        }
        expected[offset_of(&result->type, moved)] = x->values[at];
    }
    assert_holds(result, expected);
}

static void check_resize(uint64_t *seed, const sample *x) {
    const trv_type *old = &x->tensor->type;
    trv_type type = random_type(seed, old->rank);
    double expected[MOST_ELEMENTS];
    for (size_t at = 0; at < trv_type_elements(&type); at++) {
        int64_t index[TRV_MAX_RANK];
        index_of(&type, at, index);
        bool was_there = true;
        for (int axis = 0; axis < type.rank; axis++) {
            was_there &= index[axis] < old->dims[axis];
        }
        expected[at] = was_there ? x->values[offset_of(old, index)] : x->fill;
    }

    trv_tensor *result = NULL;
    assert_ok(trv_sparse_resize(x->tensor, trv_type_dims(&type), &result));
    assert_holds(result, expected);
}

static void check_leaves(const sample *x) {
    const trv_type *type = &x->tensor->type;
    double pattern[MOST_ELEMENTS];
    double refilled[MOST_ELEMENTS];
    for (size_t at = 0; at < trv_type_elements(type); at++) {
        pattern[at] = x->is_stored[at];
        refilled[at] = x->is_stored[at] ? x->values[at] : as_element(type->dtype, 7);
    }

    trv_tensor *result = NULL;
    assert_ok(trv_sparse_pattern(x->tensor, &result));
    assert_holds(result, pattern);

    int64_t fill = 0;
    trv_element_set_f64(type->dtype, &fill, 0, 7);
    assert_ok(trv_sparse_with_fill(x->tensor, &fill, &result));
    assert_holds(result, refilled);
}

static void conversions_keep_every_element(void **state) {
    uint64_t seed = 1;
    static sample x;
    for (size_t trial = 0; trial < trials(1000); trial++) {
        trv_type type = random_type(&seed, (int)random_below(&seed, 5));
        make_sample(*state, &seed, type, random_fill(&seed), -3, true, &x);

        trv_type_text format = random_format(&seed, type.rank, "Element");
        trv_sparse_options options = random_options(&seed, format.text);
        trv_tensor *result = NULL;
        assert_ok(trv_sparse_convert(x.tensor, &options, &result));
        assert_holds(result, x.values);
        assert_ok(trv_sparse_compact(x.tensor, &result));
        assert_null(strstr(trv_sparse_format(result).text, "Shard"));
        assert_holds(result, x.values);

        if (trial < 300) {
            const char *path = temporary_path(type.rank == 2 ? "round.mtx" : "round.tns");
            assert_ok(trv_sparse_save(x.tensor, path));
            assert_ok(trv_sparse_load(*state, path, NULL, &result));
            assert_true(trv_type_same_dims(&result->type, &type));
            assert_holds(result, x.values);
        }

        check_transpose(&seed, &x);
        check_resize(&seed, &x);
        check_leaves(&x);
        assert_holds(x.tensor, x.values);
    }
}

static double combine(trv_combiner combiner, double a, double b) {
    const double results[] = {a + b, a * b, fmax(a, b), fmin(a, b), a && b, a || b, a - b};
    return results[combiner];
}

static void unions_and_intersections_match_dense_loops(void **state) {
    uint64_t seed = 2;
    static sample a;
    static sample b;
    for (size_t trial = 0; trial < trials(3000); trial++) {
        trv_type type = random_type(&seed, trial % 2 ? 2 : (int)random_below(&seed, 4));
        bool is_sparse[] = {random_below(&seed, 5), random_below(&seed, 5)};
        make_sample(*state, &seed, type, random_fill(&seed), -3, is_sparse[0], &a);
        type.dtype = random_below(&seed, 4) ? type.dtype : random_dtype(&seed);
        make_sample(*state, &seed, type, random_fill(&seed), -3, is_sparse[1], &b);

        trv_combiner combiner = random_below(&seed, TRV_COMBINE_DIV);
        bool is_union = random_below(&seed, 2);
        trv_type_text format = random_format(&seed, type.rank, "Element");
        trv_sparse_options options = random_options(&seed, trial % 3 ? NULL : format.text);
        trv_tensor *result = NULL;
        assert_ok((is_union ? trv_sparse_union : trv_sparse_intersect)(combiner, a.tensor, b.tensor,
                                                                       &options, &result));

        double fill = is_sparse[0] && is_sparse[1] ? combine(combiner, a.fill, b.fill)
                      : is_sparse[0]               ? a.fill
                                                   : b.fill;
        double expected[MOST_ELEMENTS];
        for (size_t at = 0; at < trv_type_elements(&type); at++) {
            bool counts = is_union || (a.is_stored[at] && b.is_stored[at]);
            expected[at] = as_element(
                result->type.dtype, counts ? combine(combiner, a.values[at], b.values[at]) : fill);
        }
        assert_holds(result, expected);
        trv_tensor_release(a.tensor);
        trv_tensor_release(b.tensor);
    }
}

static void reductions_take_in_the_fill_value(void **state) {
    static const double identities[] = {0, 1, -INFINITY, INFINITY, 1, 0};
    static const trv_combiner combiners[] = {
        [TRV_REDUCE_SUM] = TRV_COMBINE_ADD, [TRV_REDUCE_PRODUCT] = TRV_COMBINE_MUL,
        [TRV_REDUCE_MAX] = TRV_COMBINE_MAX, [TRV_REDUCE_MIN] = TRV_COMBINE_MIN,
        [TRV_REDUCE_AND] = TRV_COMBINE_AND, [TRV_REDUCE_OR] = TRV_COMBINE_OR,
    };
    uint64_t seed = 3;
    static sample x;
    for (size_t trial = 0; trial < trials(2000); trial++) {
        trv_reduction reduction = random_below(&seed, TRV_COUNT_OF(combiners));
        trv_combiner combiner = combiners[reduction];
        trv_type type = random_type(&seed, (int)random_below(&seed, 4));
        trv_ints axes = {0};
        for (int axis = 0; axis < type.rank; axis++) {
            if (random_below(&seed, 2) && (combiner != TRV_COMBINE_MUL || axes.count == 0)) {
                trv_ints_push(&axes, axis);
            }
        }
        make_sample(*state, &seed, type, random_fill(&seed), -3, trial % 8, &x);

        trv_tensor *result = NULL;
        assert_ok(trv_sparse_reduce(reduction, x.tensor, axes, NULL, &result));
        double expected[MOST_ELEMENTS];
        for (size_t at = 0; at < trv_type_elements(&result->type); at++) {
            bool is_false = combiner == TRV_COMBINE_MAX && type.dtype == TRV_BOOL;
            expected[at] = is_false ? 0 : as_element(result->type.dtype, identities[reduction]);
        }
        for (size_t at = 0; at < trv_type_elements(&type); at++) {
            int64_t index[TRV_MAX_RANK];
            index_of(&type, at, index);
            for (int axis = 0, kept = 0; axis < type.rank; axis++) {
                index[kept] = index[axis];
                kept += trv_ints_find(&axes, axis) < 0;
            }
            double *total = &expected[offset_of(&result->type, index)];
            *total = as_element(result->type.dtype, combine(combiner, *total, x.values[at]));
        }
        assert_holds(result, expected);
        trv_tensor_release(x.tensor);
    }
}

typedef struct expression {
    const char *spec;
    trv_semiring semiring;
    int64_t dims[4]; // Of i, j, k and l.
    size_t count;
    sample operands[4];
    sample mask;
} expression;

static const struct {
    trv_combiner sum;
    trv_combiner product;
    double zero;
} semirings[] = {
    {TRV_COMBINE_ADD, TRV_COMBINE_MUL, 0}, {TRV_COMBINE_MIN, TRV_COMBINE_ADD, INFINITY},
    {TRV_COMBINE_MAX, TRV_COMBINE_MUL, 0}, {TRV_COMBINE_MAX, TRV_COMBINE_MIN, -INFINITY},
    {TRV_COMBINE_OR, TRV_COMBINE_AND, 0},
};

static const char *next_term(const char *letters) {
    letters += strspn(letters, "ijkl");
    return letters + (*letters == ',' ? 1 : 2);
}

static trv_type type_of_term(const expression *self, const char *letters, trv_dtype dtype) {
    trv_type type = {dtype, TRV_DENSE, (int)strspn(letters, "ijkl")};
    for (int axis = 0; axis < type.rank; axis++) {
        type.dims[axis] = self->dims[letters[axis] - 'i'];
    }
    return type;
}

static size_t offset_of_term(const expression *self, const char *letters, const int64_t *index) {
    size_t offset = 0;
    for (; *letters >= 'i'; letters++) {
        offset = offset * self->dims[*letters - 'i'] + index[*letters - 'i'];
    }
    return offset;
}

// The highest and lowest integers stand for the infinities.
static void evaluate(const expression *self, const trv_type *result, double *expected) {
    for (size_t at = 0; at < trv_type_elements(result); at++) {
        expected[at] = semirings[self->semiring].zero;
    }

    trv_type space = TRV_TYPE(TRV_F64, self->dims[0], self->dims[1], self->dims[2], self->dims[3]);
    for (size_t point = 0; point < trv_type_elements(&space); point++) {
        int64_t index[4];
        index_of(&space, point, index);
        const char *letters = self->spec;
        double product = 0;
        for (size_t i = 0; i < self->count; i++, letters = next_term(letters)) {
            double value = self->operands[i].values[offset_of_term(self, letters, index)];
            value = fabs(value) > 1e9 ? value * INFINITY : value;
            product = i == 0 ? value : combine(semirings[self->semiring].product, product, value);
        }

        size_t at = offset_of_term(self, letters, index);
        if (!self->mask.tensor || self->mask.values[at] != 0) {
            expected[at] = combine(semirings[self->semiring].sum, expected[at], product);
        }
    }
    for (size_t at = 0; at < trv_type_elements(result); at++) {
        expected[at] = as_element(result->dtype, expected[at]);
    }
}

static void draw_expression(trv_runtime *runtime, uint64_t *seed, expression *self) {
    static const char *const specs[] = {
        "ij,j->i",      "ij,i->j",       "i,ij->j",       "ij,jk->ik",  "ij,jk->ki",
        "ji,jk->ik",    "ij,kj->ik",     "kj,ji->ki",     "ij,ij->ij",  "ij,ji->ij",
        "ij,ik,kj->ij", "ik,ij,jk->ij",  "ik,kj,ji->ij",  "ij,jk,ki->", "ij,jk,kl->il",
        "ij,jk,k->i",   "ijk,jl,kl->il", "ijk,k->ij",     "ijk,ijk->k", "ijk,kl->ijl",
        "ii->i",        "ii->",          "iij,j->i",      "ij->ji",     "ij->j",
        "i,j->ij",      "i,i->",         "i,i->i",        ",ij->ij",    "ij,kl->ilkj",
        "ij,i->ij",     "i,ij,j->",      "ij,jk,kl,l->i", "ij,i,j->ij", "->",
    };
    self->spec = specs[random_below(seed, TRV_COUNT_OF(specs))];
    self->semiring = random_below(seed, 2) ? TRV_PLUS_TIMES : random_below(seed, 5);
    trv_type space = random_type(seed, 4);
    for (int label = 0; label < 4; label++) {
        self->dims[label] = strchr(self->spec, 'i' + label) ? space.dims[label] : 1;
    }
    if (strchr(self->spec, 'k') && random_below(seed, 4) == 0) {
        self->dims[2] *= 3; // Past the width at which products take other paths.
    }

    double zero = semirings[self->semiring].zero;
    trv_dtype dtype = space.dtype == TRV_BOOL && zero != 0 ? TRV_F32 : space.dtype;
    const char *letters = self->spec;
    const char *result = strchr(letters, '>') + 1;
    for (self->count = 0; letters < result; letters = next_term(letters)) {
        double fill = random_below(seed, 6) ? zero : 2;
        make_sample(runtime, seed, type_of_term(self, letters, dtype), fill,
                    self->semiring == TRV_MAX_TIMES ? 0 : -3, random_below(seed, 3),
                    &self->operands[self->count++]);
    }

    self->mask.tensor = NULL;
    if (random_below(seed, 5) == 0) {
        trv_type type = type_of_term(self, result, random_dtype(seed));
        make_sample(runtime, seed, type, 0, 0, random_below(seed, 4), &self->mask);
    }
}

static void einsums_match_dense_loops(void **state) {
    uint64_t seed = 4;
    static expression self;
    for (size_t trial = 0; trial < trials(10000); trial++) {
        draw_expression(*state, &seed, &self);
        const trv_tensor *operands[4];
        for (size_t i = 0; i < self.count; i++) {
            operands[i] = self.operands[i].tensor;
        }

        int rank = (int)strlen(strchr(self.spec, '>') + 1);
        trv_type_text format = random_format(&seed, rank, "Element");
        trv_sparse_options stored = random_options(&seed, trial % 3 ? NULL : format.text);
        trv_einsum_options options = {sizeof options, self.semiring, self.mask.tensor, false,
                                      &stored};
        trv_tensor *result = NULL;
        assert_ok(trv_einsum(self.spec, operands, self.count, &options, &result));

        static double expected[MOST_ELEMENTS];
        evaluate(&self, &result->type, expected);
        assert_holds(result, expected);
        for (size_t i = 0; i < self.count; i++) {
            trv_tensor_release(self.operands[i].tensor);
        }
        trv_tensor_release(self.mask.tensor);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(conversions_keep_every_element),
        cmocka_unit_test(unions_and_intersections_match_dense_loops),
        cmocka_unit_test(reductions_take_in_the_fill_value),
        cmocka_unit_test(einsums_match_dense_loops),
    };
    return cmocka_run_group_tests(tests, open_runtime, close_runtime);
}
