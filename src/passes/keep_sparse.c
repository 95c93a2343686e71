// Keeps sparse what was given sparse to a function that was written for dense tensors.
//
// Such an operand starts as a dense stand-in. An op on stand-ins becomes the sparse op on what they
// stand for, with a stand-in for its own result. Those that nothing else uses are dead code, so
// only an op with no rule here ever sees a dense copy. With S and T sparse, and x dense:
//
//     dot(S, x), dot(x, S), dot(S, T), linear    contract
//     S * x, S / x, S * T, sum(S)                contract, reading x before it is broadcast
//     S + T, S - T, max, min                     union, where T may be an identity matrix
//     convert(S)                                 reformat
//     a loop that carries S unchanged            a loop that captures it
//
// Transposes of S become the order of its letters.
#include <trivet/control.h>
#include <trivet/elementwise.h>

#include "ir/ops/attributes.h"
#include "ir/ops/sparse.h"
#include "ir/rewriter.h"
#include "ir/shape.h"
#include "passes/passes.h"
#include "sparse/sparse.h"

// A value, and a letter of an einsum for each of its axes. An axis that was broadcast from 1 has 0.
typedef struct term {
    trv_value *value;
    char letters[TRV_MAX_RANK + 1];
} term;

static term term_of(trv_value *value, char first_letter) {
    term result = {value};
    for (int axis = 0; axis < trv_value_type(value)->rank; axis++) {
        result.letters[axis] = (char)(first_letter + axis);
    }
    return result;
}

static term before_transposes(term self) {
    for (const trv_node *node; (node = trv_match(self.value, TRV_OP_TRANSPOSE));) {
        const trv_ints *axes = &((const trv_axes_attributes *)node->attributes)->axes;
        term source = {node->inputs[0]};
        for (int axis = 0; axis < axes->count; axis++) {
            source.letters[axes->values[axis]] = self.letters[axis];
        }
        self = source;
    }
    return self;
}

static term before_broadcasts(term self) {
    for (const trv_node *node; (node = trv_match(self.value, TRV_OP_BROADCAST));) {
        const trv_ints *axes = &((const trv_broadcast_attributes *)node->attributes)->axes;
        term source = {node->inputs[0]};
        for (int axis = 0; axis < axes->count; axis++) {
            if (source.value->type.dims[axis] != 1) {
                source.letters[axis] = self.letters[axes->values[axis]];
            }
        }
        self = source;
    }
    return self;
}

// Replaces a stand-in, perhaps transposed, with the sparse value. False if it is none.
static bool find_sparse(term *self) {
    term source = before_transposes(*self);
    const trv_node *node = trv_match(source.value, TRV_OP_REFORMAT);
    if (!node || !((const trv_reformat_attributes *)node->attributes)->is_stand_in) {
        return false;
    }
    source.value = node->inputs[0];
    *self = source;
    return true;
}

static bool is_stand_in(trv_value *value) {
    return find_sparse(&(term){value});
}

// The same elements without the broadcasts that made them.
static term narrowed(trv_builder *builder, term self) {
    term source = before_broadcasts(self);
    term result = {0};
    trv_ints dims = {0};
    for (int axis = 0; axis < trv_value_type(source.value)->rank; axis++) {
        if (source.letters[axis]) {
            result.letters[dims.count] = source.letters[axis];
            trv_ints_push(&dims, source.value->type.dims[axis]);
        }
    }
    result.value = trv_reshape(builder, source.value, dims);
    return result;
}

static trv_value *contract(trv_builder *builder, const term *terms, size_t count,
                           const char *result) {
    char spec[3 * TRV_MAX_RANK + 4];
    trv_format(spec, sizeof spec, "%s%s%s->%s", terms[0].letters, count > 1 ? "," : "",
               count > 1 ? terms[1].letters : "", result);
    trv_value *operands[] = {terms[0].value, terms[count - 1].value};
    return trv_contract(builder, spec, TRV_PLUS_TIMES, operands, count, NULL);
}

// A vector takes little room dense, and is wanted so by nearly everything that follows.
static bool set_result(trv_rewriter *rewriter, const trv_node *node, trv_value *result) {
    trv_builder *builder = rewriter->builder;
    const trv_type *type = trv_value_type(result);
    result = type->storage == TRV_SPARSE && type->rank < 2
                 ? trv_reformat(builder, result, TRV_FORMAT_DENSE, type->dtype)
                 : trv_dense_stand_in(builder, result);
    trv_dtype wanted = node->outputs[0].type.dtype;
    return trv_rewriter_set(rewriter, node->outputs,
                            type->dtype == wanted ? result : trv_convert(builder, result, wanted));
}

static term operand(const trv_rewriter *rewriter, const trv_node *node, size_t index, char letter) {
    return term_of(trv_rewriter_get(rewriter, node->inputs[index]), letter);
}

static bool rewrite_dot(trv_rewriter *rewriter, const trv_node *node, trv_dot_attributes axes) {
    trv_dot_letters letters =
        trv_dot_letters_of(&axes, trv_input_type(node, 0)->rank, trv_input_type(node, 1)->rank);
    term terms[2];
    for (int side = 0; side < 2; side++) {
        terms[side].value = trv_rewriter_get(rewriter, node->inputs[side]);
        memcpy(terms[side].letters, letters.operands[side], sizeof terms->letters);
    }

    bool has_sparse = find_sparse(&terms[0]);
    has_sparse |= find_sparse(&terms[1]);
    if (!has_sparse) {
        return false;
    }

    trv_value *factors[] = {terms[0].value, terms[1].value};
    trv_widen_factors(rewriter->builder, factors, node->outputs[0].type.dtype);
    terms[0].value = factors[0];
    terms[1].value = factors[1];
    return set_result(rewriter, node, contract(rewriter->builder, terms, 2, letters.result));
}

static bool rewrite_linear(trv_rewriter *rewriter, const trv_node *node) {
    trv_dot_attributes axes = {.a_contracted = TRV_INTS(trv_input_type(node, 0)->rank - 1),
                               .b_contracted = TRV_INTS(1)};
    return rewrite_dot(rewriter, node, axes);
}

static bool rewrite_product(trv_rewriter *rewriter, const trv_node *node) {
    trv_builder *builder = rewriter->builder;
    term terms[] = {operand(rewriter, node, 0, 'a'), operand(rewriter, node, 1, 'a')};
    term result = terms[0];
    bool divides = node->op == TRV_OP_DIV;
    bool is_sparse[] = {find_sparse(&terms[0]), !divides && find_sparse(&terms[1])};
    if ((!is_sparse[0] && !is_sparse[1]) ||
        (divides && !trv_dtype_is(node->outputs[0].type.dtype, TRV_KIND_FLOAT))) {
        return false;
    }

    for (int i = 0; i < 2; i++) {
        terms[i] = is_sparse[i] ? terms[i] : narrowed(builder, terms[i]);
    }
    if (divides) {
        terms[1].value =
            trv_div(builder, trv_scalar_like(builder, terms[1].value, 1), terms[1].value);
    }
    return set_result(rewriter, node, contract(builder, terms, 2, result.letters));
}

static bool rewrite_sum(trv_rewriter *rewriter, const trv_node *node) {
    const trv_reduce_attributes *attributes = node->attributes;
    term source = operand(rewriter, node, 0, 'a');
    char result[TRV_MAX_RANK + 1] = {0};
    trv_ints kept = trv_other_axes(trv_input_type(node, 0)->rank, &attributes->axes, NULL);
    for (int axis = 0; axis < kept.count; axis++) {
        result[axis] = source.letters[kept.values[axis]];
    }
    return attributes->combiner == TRV_OP_ADD && find_sparse(&source) &&
           set_result(rewriter, node, contract(rewriter->builder, &source, 1, result));
}

// The letter along which a matrix counts from 0, or 0 if it does not.
static char counted_letter(trv_value *value) {
    const trv_node *sum = trv_match(value, TRV_OP_ADD);
    double offset = 0;
    if (sum && trv_match_scalar(sum->inputs[1], &offset) && offset == 0) {
        value = sum->inputs[0];
    }

    term source = before_broadcasts(term_of(value, 'a'));
    const trv_node *iota = trv_match(source.value, TRV_OP_IOTA);
    if (!iota || !trv_dtype_is(value->type.dtype, TRV_KIND_INTEGER) ||
        trv_dtype_size(value->type.dtype) < sizeof(int32_t)) {
        return 0;
    }
    return source.letters[((const trv_iota_attributes *)iota->attributes)->axis];
}

// convert(iota along one axis == iota along the other), as frameworks write it.
static bool is_identity(const trv_value *value) {
    const trv_node *equal =
        trv_match(trv_match_input(trv_match(value, TRV_OP_CONVERT), 0), TRV_OP_EQUAL);
    return equal && value->type.rank == 2 && trv_type_is_static(&value->type) &&
           counted_letter(equal->inputs[0]) + counted_letter(equal->inputs[1]) == 'a' + 'b';
}

static trv_status make_identity(trv_runtime *runtime, const trv_type *type, trv_entries *entries,
                                trv_tensor **out_tensor) {
    for (int64_t i = 0; i < type->dims[0] && i < type->dims[1]; i++) {
        TRV_TRY(trv_entries_push(entries, (int64_t[]){i, i}, trv_datum_of(1)));
    }
    return trv_sparse_build_result(runtime, entries, trv_datum_of(0), &(trv_sparse_options){0},
                                   out_tensor);
}

// The sparse form of a stand-in or of an identity matrix.
static trv_value *sparse_form(trv_builder *builder, term self) {
    term wanted = self;
    if (find_sparse(&self)) {
        bool is_in_order = strcmp(self.letters, wanted.letters) == 0;
        return is_in_order ? self.value : contract(builder, &self, 1, wanted.letters);
    }

    trv_entries entries = trv_entries_empty(&builder->runtime->allocator, &self.value->type);
    trv_tensor *tensor = NULL;
    trv_builder_check(builder,
                      make_identity(builder->runtime, &self.value->type, &entries, &tensor));
    trv_value *constant = trv_constant(builder, tensor);
    trv_tensor_release(tensor);
    trv_entries_free(&entries);
    return constant;
}

static bool rewrite_union(trv_rewriter *rewriter, const trv_node *node, trv_combiner combiner) {
    term left = operand(rewriter, node, 0, 'a');
    term right = operand(rewriter, node, 1, 'a');
    bool applies = is_stand_in(left.value) ? is_stand_in(right.value) || is_identity(right.value)
                                           : is_stand_in(right.value) && is_identity(left.value);
    if (!applies) {
        return false;
    }

    trv_value *a = sparse_form(rewriter->builder, left);
    trv_value *b = sparse_form(rewriter->builder, right);
    return set_result(rewriter, node, trv_union(rewriter->builder, combiner, a, b));
}

static bool rewrite_convert(trv_rewriter *rewriter, const trv_node *node) {
    term source = operand(rewriter, node, 0, 'a');
    trv_dtype dtype = node->outputs[0].type.dtype;
    return trv_dtype_is_sparse(dtype) && is_stand_in(source.value) &&
           set_result(rewriter, node,
                      trv_reformat(rewriter->builder, sparse_form(rewriter->builder, source), NULL,
                                   dtype));
}

static bool is_hoisted(const trv_rewriter *rewriter, const trv_node *loop, size_t index) {
    const trv_function *body = loop->regions[1].function;
    return body->outputs[index] == body->inputs[index] &&
           is_stand_in(trv_rewriter_get(rewriter, loop->inputs[index]));
}

static trv_builder *rewrite_loop_region(trv_rewriter *outer, const trv_node *loop, size_t which) {
    const trv_region_use *region = &loop->regions[which];
    const trv_function *source = region->function;
    trv_rewriter inner;
    if (!trv_rewriter_init(&inner, trv_region(outer->builder), source, outer->rule, NULL)) {
        return NULL;
    }

    inner.dims = outer->dims;
    for (size_t i = 0; i < source->input_count; i++) {
        bool is_argument = i < region->argument_count;
        trv_value *value = trv_rewriter_get(
            outer, is_argument ? loop->inputs[i] : region->captures[i - region->argument_count]);
        if (is_argument && !is_hoisted(outer, loop, i)) {
            value = trv_input(inner.builder, NULL, *trv_value_type(value));
        }
        trv_rewriter_set(&inner, source->inputs[i], value);
    }

    trv_rewriter_replay_nodes(&inner);
    for (size_t i = 0; i < source->output_count; i++) {
        if (which == 0 || !is_hoisted(outer, loop, i)) {
            trv_output(inner.builder, NULL, trv_rewriter_get(&inner, source->outputs[i]));
        }
    }
    return inner.builder;
}

static bool rewrite_loop(trv_rewriter *rewriter, const trv_node *node) {
    trv_value **carried =
        trv_builder_allocate(rewriter->builder, node->input_count, sizeof *carried);
    size_t count = 0;
    for (size_t i = 0; carried && i < node->input_count; i++) {
        if (!is_hoisted(rewriter, node, i)) {
            carried[count++] = trv_rewriter_get(rewriter, node->inputs[i]);
        }
    }
    trv_value **results = trv_builder_allocate(rewriter->builder, count, sizeof *results);
    if (!results || count == node->input_count) {
        return false;
    }

    trv_builder *condition = rewrite_loop_region(rewriter, node, 0);
    trv_builder *body = rewrite_loop_region(rewriter, node, 1);
    trv_while(rewriter->builder, condition, body, carried, count, results);
    for (size_t i = 0; i < node->input_count; i++) {
        trv_rewriter_set(rewriter, &node->outputs[i],
                         is_hoisted(rewriter, node, i) ? trv_rewriter_get(rewriter, node->inputs[i])
                                                       : *results++);
    }
    return true;
}

// Einsum counts where the graph's ops on bool take or and and.
static bool has_number_operands(const trv_node *node) {
    for (size_t i = 0; i < node->input_count; i++) {
        if (!trv_dtype_is(trv_input_type(node, i)->dtype, TRV_KIND_NUMBER)) {
            return false;
        }
    }
    return true;
}

static bool rewrite_node(trv_rewriter *rewriter, const trv_node *node) {
    switch (node->op) {
    case TRV_OP_DOT:
        return has_number_operands(node) &&
               rewrite_dot(rewriter, node, *(const trv_dot_attributes *)node->attributes);
    case TRV_OP_LINEAR:
        return has_number_operands(node) && rewrite_linear(rewriter, node);
    case TRV_OP_MUL:
    case TRV_OP_DIV:
        return has_number_operands(node) && rewrite_product(rewriter, node);
    case TRV_OP_REDUCE:
        return has_number_operands(node) && rewrite_sum(rewriter, node);
    case TRV_OP_ADD:
        return has_number_operands(node) && rewrite_union(rewriter, node, TRV_COMBINE_ADD);
    case TRV_OP_SUB:
        return rewrite_union(rewriter, node, TRV_COMBINE_SUB);
    case TRV_OP_MAX:
        return has_number_operands(node) && rewrite_union(rewriter, node, TRV_COMBINE_MAX);
    case TRV_OP_MIN:
        return has_number_operands(node) && rewrite_union(rewriter, node, TRV_COMBINE_MIN);
    case TRV_OP_CONVERT:
        return rewrite_convert(rewriter, node);
    case TRV_OP_WHILE:
        return rewrite_loop(rewriter, node);
    default:
        return false;
    }
}

trv_status trv_keep_sparse(const trv_function *function, void *context,
                           trv_function **out_function) {
    for (size_t i = 0; i < function->node_count; i++) {
        if (function->nodes[i]->op == TRV_OP_REFORMAT) {
            return trv_rewrite(function, rewrite_node, context, out_function);
        }
    }
    *out_function = trv_function_retain((trv_function *)function);
    return TRV_OK;
}

static trv_status choose_types(const trv_function *function, const bool *is_sparse,
                               trv_type *types) {
    for (size_t i = 0; i < function->input_count; i++) {
        types[i] = function->input_ports[i].type;
        TRV_REQUIRE(!is_sparse[i] || trv_dtype_is_sparse(types[i].dtype), TRV_UNSUPPORTED,
                    "input %zu is %s, and sparse tensors hold f32, f64, i32, i64 or bool", i,
                    TRV_SHOW_TYPE(&types[i]));
        types[i].storage = is_sparse[i] ? TRV_SPARSE : types[i].storage;
    }
    return TRV_OK;
}

trv_status trv_function_with_sparse_inputs(const trv_function *function, const bool *is_sparse,
                                           size_t count, trv_function **out_function) {
    TRV_REQUIRE_ARGUMENT(out_function);
    *out_function = NULL;
    TRV_REQUIRE_ARGUMENT(function);
    TRV_REQUIRE_ARGUMENT(is_sparse || count == 0);
    TRV_EXPECT(count == function->input_count, "the function has %zu inputs, but %zu were given",
               function->input_count, count);

    trv_type *types = NULL;
    TRV_TRY(TRV_NEW(&function->runtime->allocator, types, count));
    trv_status status = choose_types(function, is_sparse, types);
    if (!status) {
        status = trv_rewrite_with_types(function, types, rewrite_node, NULL, out_function);
    }
    trv_free(&function->runtime->allocator, types);
    return status;
}
