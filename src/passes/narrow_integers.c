// Computes in i32 what a graph computes in i64, where bounds prove that no value changes.
//
// Bounds start at constants, iotas, argmaxes and conversions from narrower types, and follow by
// interval arithmetic. A node is narrowed if all its i64 operands and results fit. Its result is
// widened again for other users, and narrowed users look through that conversion.
#include <trivet/elementwise.h>

#include "base/arithmetic.h"
#include "ir/ops/attributes.h"
#include "ir/ops/regions.h"
#include "ir/rewriter.h"
#include "passes/passes.h"

typedef struct bounds {
    int64_t least;
    int64_t most;
} bounds;

static const bounds unbounded = {INT64_MIN, INT64_MAX};

typedef struct narrowing {
    const trv_function *function;
    bounds *bounds_of; // By value id.
} narrowing;

static bool fits(bounds range) {
    return range.least >= INT32_MIN && range.most <= INT32_MAX;
}

static bounds join(bounds a, bounds b) {
    return (bounds){TRV_MIN(a.least, b.least), TRV_MAX(a.most, b.most)};
}

static bounds bound_dtype(trv_dtype dtype) {
    if (dtype == TRV_BOOL) {
        return (bounds){0, 1};
    }
    if (!trv_dtype_is(dtype, TRV_KIND_INTEGER) || trv_dtype_size(dtype) == sizeof(int64_t)) {
        return unbounded;
    }

    int64_t count = INT64_C(1) << (8 * trv_dtype_size(dtype));
    int64_t least = trv_dtype_is(dtype, TRV_KIND_SIGNED) ? -count / 2 : 0;
    return (bounds){least, least + count - 1};
}

static bounds bound_tensor(const trv_tensor *tensor) {
    const int64_t *elements = tensor->data;
    size_t count = trv_type_elements(&tensor->type);
    bounds range = count > 0 ? (bounds){elements[0], elements[0]} : (bounds){0, 0};
    for (size_t i = 1; i < count; i++) {
        range = join(range, (bounds){elements[i], elements[i]});
    }
    return range;
}

static bounds bound_index(const trv_type *type, int64_t axis) {
    return trv_dim_is_symbol(type->dims[axis]) ? unbounded : (bounds){0, type->dims[axis]};
}

// On operands that fit i32, none of this can overflow.
static bounds bound_arithmetic(trv_op op, bounds a, bounds b) {
    if (!fits(a) || !fits(b)) {
        return unbounded;
    }

    int64_t magnitude = TRV_MAX(TRV_MAX(-a.least, a.most), 1);
    switch (op) {
    case TRV_OP_ADD:
        return (bounds){a.least + b.least, a.most + b.most};
    case TRV_OP_SUB:
        return (bounds){a.least - b.most, a.most - b.least};
    case TRV_OP_MUL: {
        int64_t corners[] = {a.least * b.least, a.least * b.most, a.most * b.least,
                             a.most * b.most};
        return bound_tensor(&(trv_tensor){.type = TRV_TYPE(TRV_I64, 4), .data = corners});
    }
    default: // neg, abs, sign, div and rem
        return (bounds){-magnitude, magnitude};
    }
}

static bounds bound_reduce(const trv_node *node, bounds operand) {
    const trv_reduce_attributes *reduce = node->attributes;
    const trv_type *type = trv_input_type(node, 0);
    if (!trv_type_is_static(type) || trv_type_elements(type) == 0) {
        return unbounded;
    }

    int64_t terms = (int64_t)(trv_type_elements(type) / trv_type_elements(&node->outputs[0].type));
    if (reduce->combiner == TRV_OP_ADD) {
        return bound_arithmetic(TRV_OP_MUL, operand, (bounds){0, terms});
    }
    return reduce->combiner == TRV_OP_MAX || reduce->combiner == TRV_OP_MIN ? operand : unbounded;
}

static bool moves_elements(trv_op op) {
    return trv_op_has(op, TRV_MOVES_ELEMENTS) || op == TRV_OP_SELECT;
}

static bounds bound_moved(const narrowing *self, const trv_node *node) {
    bounds range = {0, 0};
    for (size_t i = 0; i < node->input_count; i++) {
        const trv_value *operand = node->inputs[i];
        range = operand->type.dtype == TRV_I64 ? join(range, self->bounds_of[operand->id]) : range;
    }
    return range;
}

// The bounds of a node's first result, which is i64.
static bounds bound_result(const narrowing *self, const trv_node *node) {
    size_t count = node->input_count;
    bounds a = count > 0 ? self->bounds_of[node->inputs[0]->id] : unbounded;
    bounds b = count > 0 ? self->bounds_of[node->inputs[count - 1]->id] : unbounded;

    switch (node->op) {
    case TRV_OP_CONSTANT:
        return bound_tensor(trv_match_constant(node->outputs));
    case TRV_OP_IOTA:
        return bound_index(&node->outputs[0].type,
                           ((const trv_iota_attributes *)node->attributes)->axis);
    case TRV_OP_ARGMAX:
        return bound_index(trv_input_type(node, 0),
                           ((const trv_argmax_attributes *)node->attributes)->axis);
    case TRV_OP_CONVERT:
        return a;
    case TRV_OP_MAX:
        return (bounds){TRV_MAX(a.least, b.least), TRV_MAX(a.most, b.most)};
    case TRV_OP_MIN:
        return (bounds){TRV_MIN(a.least, b.least), TRV_MIN(a.most, b.most)};
    case TRV_OP_ADD:
    case TRV_OP_SUB:
    case TRV_OP_MUL:
    case TRV_OP_DIV:
    case TRV_OP_REM:
    case TRV_OP_NEG:
    case TRV_OP_ABS:
    case TRV_OP_SIGN:
        return bound_arithmetic(node->op, a, b);
    case TRV_OP_REDUCE:
        return bound_reduce(node, a);
    default:
        return moves_elements(node->op) ? bound_moved(self, node) : unbounded;
    }
}

static bool is_wide(const trv_value *value) {
    return value->type.dtype == TRV_I64 && value->type.storage == TRV_DENSE;
}

static void find_bounds(narrowing *self) {
    const trv_function *function = self->function;
    for (size_t i = 0; i < function->input_count; i++) {
        self->bounds_of[function->inputs[i]->id] = bound_dtype(function->inputs[i]->type.dtype);
    }

    for (size_t i = 0; i < function->node_count; i++) {
        const trv_node *node = function->nodes[i];
        for (size_t k = 0; k < node->output_count; k++) {
            const trv_value *result = &node->outputs[k];
            self->bounds_of[result->id] = k == 0 && is_wide(result)
                                              ? bound_result(self, node)
                                              : bound_dtype(result->type.dtype);
        }
    }
}

// Whether a result of another type depends on the numbers in i64 operands, and not on their bits.
static bool reads_numbers(trv_op op) {
    return moves_elements(op) || (op >= TRV_OP_EQUAL && op <= TRV_OP_GREATER_EQUAL) ||
           op == TRV_OP_CONVERT || op == TRV_OP_EMBEDDING || op == TRV_OP_SCATTER;
}

static bool can_narrow(const narrowing *self, const trv_node *node) {
    if (node->output_count != 1) {
        return false;
    }

    bool has_wide = false;
    for (size_t i = 0; i < node->input_count; i++) {
        if (is_wide(node->inputs[i]) && !fits(self->bounds_of[node->inputs[i]->id])) {
            return false;
        }
        has_wide |= is_wide(node->inputs[i]);
    }
    return is_wide(node->outputs) ? fits(self->bounds_of[node->outputs[0].id])
                                  : has_wide && reads_numbers(node->op);
}

static trv_value *narrow_value(trv_builder *builder, trv_value *value) {
    trv_value *source = trv_match_input(trv_match(value, TRV_OP_CONVERT), 0);
    return source && source->type.dtype == TRV_I32 ? source : trv_convert(builder, value, TRV_I32);
}

static trv_value *narrow_constant(trv_builder *builder, const trv_tensor *wide) {
    trv_type type = trv_type_with_dtype(&wide->type, TRV_I32);
    trv_tensor *narrow = NULL;
    if (trv_builder_check(builder, trv_tensor_allocate(builder->runtime, &type, &narrow))) {
        trv_tensor_release(narrow);
        return NULL;
    }

    for (size_t i = 0, count = trv_type_elements(&type); i < count; i++) {
        ((int32_t *)narrow->data)[i] = (int32_t)((const int64_t *)wide->data)[i];
    }
    trv_value *value = trv_constant(builder, narrow);
    trv_tensor_release(narrow);
    return value;
}

static void narrow_attributes(trv_operation *operation, trv_attribute_storage *storage) {
    const trv_schema *schema = trv_ops[operation->op].schema;
    for (size_t i = 0; i < schema->field_count; i++) {
        const trv_field *field = &schema->fields[i];
        if (field->kind == TRV_FIELD_DTYPE &&
            *(const trv_dtype *)trv_field_in(field, operation->attributes) == TRV_I64) {
            operation->attributes = memmove(storage, operation->attributes, schema->size);
            *(trv_dtype *)trv_field_in(field, storage) = TRV_I32;
        }
    }
}

static trv_value *narrow_operation(trv_rewriter *rewriter, const trv_node *node) {
    trv_builder *builder = rewriter->builder;
    trv_attribute_storage storage;
    trv_operation operation;
    trv_value **inputs = trv_builder_allocate(builder, node->input_count, sizeof *inputs);
    if (!trv_rewriter_operation(rewriter, node, &storage, &operation)) {
        return NULL;
    }

    for (size_t i = 0; i < node->input_count; i++) {
        trv_value *operand = operation.inputs[i];
        inputs[i] = is_wide(operand) ? narrow_value(builder, operand) : operand;
    }
    narrow_attributes(&operation, &storage);
    if (node->op == TRV_OP_CONVERT) {
        return trv_convert(builder, inputs[0],
                           ((const trv_dtype_attributes *)operation.attributes)->dtype);
    }
    return trv_emit(builder, node->op, operation.attributes, inputs, node->input_count);
}

// Regions stay as they are.
static bool narrow_node(trv_rewriter *rewriter, const trv_node *node) {
    const narrowing *self = rewriter->context;
    if (rewriter->source != self->function || !can_narrow(self, node)) {
        return false;
    }

    trv_builder *builder = rewriter->builder;
    const trv_tensor *constant = trv_match_constant(node->outputs);
    trv_value *result =
        constant ? narrow_constant(builder, constant) : narrow_operation(rewriter, node);
    return trv_rewriter_set(rewriter, node->outputs,
                            trv_convert(builder, result, node->outputs[0].type.dtype));
}

trv_status trv_narrow_integers(const trv_function *function, void *context,
                               trv_function **out_function) {
    (void)context;
    *out_function = NULL;
    narrowing self = {function};
    TRV_TRY(TRV_NEW(&function->runtime->allocator, self.bounds_of, function->value_count));

    find_bounds(&self);
    trv_status status = trv_rewrite(function, narrow_node, &self, out_function);
    trv_free(&function->runtime->allocator, self.bounds_of);
    return status;
}
