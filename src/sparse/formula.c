// Specs are NumPy's, without the ellipsis: "ij,jk->ik", or "ij,jk" for the letters that appear
// once, in the order of the alphabet.
#include "sparse/formula.h"

#include "base/cursor.h"

typedef struct parser {
    trv_cursor cursor;
    trv_formula *formula;
    char letters[TRV_MAX_LABELS];
    int uses[TRV_MAX_LABELS];
} parser;

static int find_label(const parser *self, int letter) {
    const char *found = memchr(self->letters, letter, self->formula->label_count);
    return found ? (int)(found - self->letters) : -1;
}

static trv_status parse_letters(parser *self, trv_ints *out_letters) {
    *out_letters = (trv_ints){0};
    for (;; self->cursor.at++) {
        trv_cursor_take_while(&self->cursor, trv_is_space);
        int next = trv_cursor_peek(&self->cursor, 0);
        if (next < 0 || next == ',' || next == '-') {
            return TRV_OK;
        }

        TRV_REQUIRE(next != '.', TRV_UNSUPPORTED, "an ellipsis is not supported: name each axis");
        TRV_REQUIRE(trv_is_letter(next), TRV_INVALID_ARGUMENT, "expected a letter, found '%.*s'",
                    TRV_SHOW(trv_cursor_rest(&self->cursor)));
        TRV_REQUIRE(out_letters->count < TRV_MAX_RANK, TRV_OUT_OF_RANGE,
                    "a tensor cannot have more than %d axes", TRV_MAX_RANK);
        trv_ints_push(out_letters, next);
    }
}

// Replaces an operand's letters with labels.
static trv_status label_operand(parser *self, size_t operand, const trv_type *type) {
    trv_formula *formula = self->formula;
    trv_ints *labels = &formula->operands[operand];
    TRV_REQUIRE(labels->count == type->rank, TRV_INVALID_ARGUMENT,
                "operand %zu is given %d axes, but is %s", operand + 1, labels->count,
                TRV_SHOW_TYPE(type));

    for (int axis = 0; axis < type->rank; axis++) {
        int letter = (int)labels->values[axis];
        int label = find_label(self, letter);
        int64_t dim = type->dims[axis];
        if (label < 0) {
            label = formula->label_count++;
            self->letters[label] = (char)letter;
            formula->dims[label] = dim;
        }

        int64_t *known = &formula->dims[label];
        *known = trv_dim_is_symbol(*known) && !trv_dim_is_symbol(dim) ? dim : *known;
        TRV_REQUIRE(dim == *known || trv_dim_is_symbol(dim), TRV_INVALID_ARGUMENT,
                    "%c is %lld in operand %zu, %s, and %lld before that", letter, (long long)dim,
                    operand + 1, TRV_SHOW_TYPE(type), (long long)*known);
        self->uses[label]++;
        labels->values[axis] = label;
    }
    return TRV_OK;
}

static trv_status parse_result(parser *self) {
    trv_ints letters;
    TRV_TRY(parse_letters(self, &letters));
    for (int axis = 0; axis < letters.count; axis++) {
        int letter = (int)letters.values[axis];
        int label = find_label(self, letter);
        TRV_REQUIRE(label >= 0, TRV_INVALID_ARGUMENT, "the result has %c, but no operand does",
                    letter);
        TRV_REQUIRE(trv_ints_find(&letters, letter) == axis, TRV_INVALID_ARGUMENT,
                    "the result has %c twice", letter);
        trv_ints_push(&self->formula->result, label);
    }
    return TRV_OK;
}

static trv_status imply_result(parser *self) {
    for (int letter = 'A'; letter <= 'z'; letter++) {
        int label = find_label(self, letter);
        if (label >= 0 && self->uses[label] == 1) {
            TRV_REQUIRE(self->formula->result.count < TRV_MAX_RANK, TRV_OUT_OF_RANGE,
                        "a tensor cannot have more than %d axes", TRV_MAX_RANK);
            trv_ints_push(&self->formula->result, label);
        }
    }
    return TRV_OK;
}

static trv_status parse(parser *self, const trv_type *const *types, size_t count) {
    trv_formula *formula = self->formula;
    do {
        TRV_REQUIRE(formula->operand_count < TRV_LIMIT_EINSUM_OPERANDS, TRV_OUT_OF_RANGE,
                    "there are more than %d operands", TRV_LIMIT_EINSUM_OPERANDS);
        TRV_TRY(parse_letters(self, &formula->operands[formula->operand_count++]));
    } while (trv_cursor_accept(&self->cursor, ","));

    TRV_REQUIRE(formula->operand_count == count, TRV_INVALID_ARGUMENT,
                "expected %zu operands, found %zu", formula->operand_count, count);
    for (size_t operand = 0; operand < count; operand++) {
        TRV_TRY(label_operand(self, operand, types[operand]));
    }

    TRV_TRY(trv_cursor_accept(&self->cursor, "->") ? parse_result(self) : imply_result(self));
    TRV_REQUIRE(trv_cursor_left(&self->cursor) == 0, TRV_INVALID_ARGUMENT,
                "expected '->' and the result's letters, or the end, found '%.*s'",
                TRV_SHOW(trv_cursor_rest(&self->cursor)));
    return TRV_OK;
}

trv_status trv_formula_parse(const char *spec, const trv_type *const *types, size_t count,
                             trv_formula *out_formula) {
    *out_formula = (trv_formula){0};
    TRV_REQUIRE(spec, TRV_INVALID_ARGUMENT, "the einsum's spec is NULL");
    parser self = {trv_cursor_of_text(trv_string_of(spec)), out_formula};
    return trv_annotate(parse(&self, types, count), "einsum '%.200s'", spec);
}

trv_type trv_formula_type(const trv_formula *formula, const trv_type *const *types, bool has_mask,
                          trv_dtype dtype) {
    bool all_sparse = true;
    uint64_t sparse_labels = 0;
    for (size_t operand = 0; operand < formula->operand_count; operand++) {
        bool is_sparse = types[operand]->storage == TRV_SPARSE;
        all_sparse &= is_sparse;
        for (int axis = 0; axis < types[operand]->rank && is_sparse; axis++) {
            sparse_labels |= UINT64_C(1) << formula->operands[operand].values[axis];
        }
    }

    trv_type type = {dtype, TRV_DENSE, formula->result.count};
    bool is_covered = type.rank >= 2;
    for (int axis = 0; axis < type.rank; axis++) {
        type.dims[axis] = formula->dims[formula->result.values[axis]];
        is_covered &= sparse_labels >> formula->result.values[axis] & 1;
    }
    type.storage = type.rank > 0 && (has_mask || all_sparse || is_covered) ? TRV_SPARSE : TRV_DENSE;
    return type;
}
