// Checks a call of einsum, and describes it as a contraction.
#include "sparse/einsum.h"

#include "base/options.h"

void trv_einsum_options_init_sized(trv_einsum_options *options, size_t size) {
    trv_einsum_options defaults = {.size = sizeof defaults};
    trv_options_fill(options, size, &defaults);
}

trv_dtype trv_einsum_dtype(trv_semiring semiring, const trv_type *const *types, size_t count) {
    trv_dtype dtype = TRV_DTYPE_NONE;
    for (size_t i = 0; i < count; i++) {
        dtype = trv_dtype_join(dtype, types[i]->dtype);
    }
    return semiring == TRV_OR_AND ? TRV_BOOL : dtype == TRV_BOOL ? TRV_I64 : dtype;
}

static void add_factor(trv_contraction *self, trv_factor factor) {
    const trv_sparse *sparse = trv_sparse_of(factor.tensor);
    self->algebra.wide |= sparse && sparse->layout.wide;
    self->algebra.wide |= trv_type_needs_wide_indices(&factor.tensor->type);
    self->factors[self->factor_count++] = factor;
}

static trv_status add_mask(trv_contraction *self, const trv_tensor *mask) {
    TRV_TRY(trv_annotate(trv_sparse_check_operand(mask), "the mask"));
    TRV_REQUIRE(trv_type_same_dims(&mask->type, &self->type), TRV_INVALID_ARGUMENT,
                "expected a mask with the dimensions of %s, found %s", TRV_SHOW_TYPE(&self->type),
                TRV_SHOW_TYPE(&mask->type));
    if (!trv_sparse_of(mask)) {
        trv_tensor *sparse = NULL;
        TRV_TRY(trv_sparse_convert(mask, NULL, &sparse));
        TRV_TRY(trv_operand_keep(sparse, self->arena, &mask));
    }
    add_factor(self, (trv_factor){mask, self->labels, true, true});
    return TRV_OK;
}

static trv_status describe(trv_contraction *self, const trv_formula *formula,
                           const trv_tensor *const *operands, const trv_type *const *types,
                           const trv_einsum_options *options) {
    TRV_REQUIRE((unsigned)options->semiring <= TRV_OR_AND, TRV_INVALID_ARGUMENT,
                "%d is not a semiring", (int)options->semiring);
    TRV_TRY(trv_sparse_options_read(options->result, &self->options));
    trv_dtype asked = self->options.dtype;
    TRV_REQUIRE(options->semiring != TRV_OR_AND || !asked || asked == TRV_BOOL,
                TRV_INVALID_ARGUMENT, "or.and gives bool, not %s", trv_dtype_name(asked));

    size_t count = formula->operand_count;
    trv_dtype dtype = asked ? asked : trv_einsum_dtype(options->semiring, types, count);
    self->algebra = trv_algebra_of(options->semiring, dtype);
    self->algebra.wide = self->options.index_dtype == TRV_I64;
    self->dims = formula->dims;
    self->labels = formula->result;
    self->type = trv_formula_type(formula, types, options->mask != NULL, dtype);

    for (size_t i = 0; i < count; i++) {
        bool is_zero =
            options->ignore_fills || trv_datum_same(dtype, trv_operand_fill(operands[i], dtype),
                                                    trv_algebra_zero(self->algebra));
        add_factor(self, (trv_factor){operands[i], formula->operands[i],
                                      trv_sparse_of(operands[i]) && is_zero});
    }
    return options->mask ? add_mask(self, options->mask) : TRV_OK;
}

static trv_status run(const char *spec, const trv_tensor *const *operands, size_t count,
                      const trv_einsum_options *options, const trv_dense_target *target,
                      trv_tensor **out_tensor) {
    TRV_REQUIRE(operands && count >= 1 && count <= TRV_LIMIT_EINSUM_OPERANDS, TRV_INVALID_ARGUMENT,
                "an einsum takes from 1 to %d operands, not %zu", TRV_LIMIT_EINSUM_OPERANDS,
                operands ? count : 0);
    const trv_type *types[TRV_LIMIT_EINSUM_OPERANDS];
    for (size_t i = 0; i < count; i++) {
        TRV_TRY(trv_annotate(trv_sparse_check_operand(operands[i]), "operand %zu", i + 1));
        types[i] = &operands[i]->type;
    }

    trv_formula formula;
    trv_einsum_options chosen;
    trv_einsum_options_init(&chosen);
    TRV_TRY(trv_options_copy(&chosen, options));
    TRV_TRY(trv_formula_parse(spec, types, count, &formula));

    trv_arena arena;
    trv_contraction self = {operands[0]->runtime, &arena, .target = *target};
    trv_arena_init(&arena, &self.runtime->allocator);
    uint64_t host_mode = trv_float_mode_enter();
    trv_status status = describe(&self, &formula, operands, types, &chosen);
    status = status ? status : trv_shorten_chain(&self);
    status = status ? status : trv_contraction_run(&self, out_tensor);
    trv_float_mode_leave(host_mode);
    trv_arena_clear(&arena);
    return status;
}

trv_status trv_einsum(const char *spec, const trv_tensor *const *operands, size_t operand_count,
                      const trv_einsum_options *options, trv_tensor **out_tensor) {
    TRV_REQUIRE_ARGUMENT(out_tensor);
    *out_tensor = NULL;
    return run(spec, operands, operand_count, options, &(trv_dense_target){0}, out_tensor);
}

trv_status trv_einsum_into(const char *spec, const trv_tensor *const *operands,
                           size_t operand_count, const trv_einsum_options *options,
                           const trv_dense_target *target) {
    return run(spec, operands, operand_count, options, target, NULL);
}
