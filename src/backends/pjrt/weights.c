#include "backends/pjrt/weights.h"

#include "ir/rewriter.h"
#include "kernels/convert.h"

// Smaller constants stay in the text, where the compiler can fold them.
#define LEAST_WEIGHT_BYTES 128

typedef struct lifting {
    trv_pjrt *pjrt;
    trv_pjrt_weights *weights;
    trv_map inputs; // By the address of their weights.
} lifting;

static trv_status upload(trv_pjrt *self, const trv_tensor *source, trv_dtype dtype,
                         trv_pjrt_buffer **out_buffer) {
    trv_type type = trv_type_with_dtype(&source->type, dtype);
    trv_tensor *converted = NULL;
    if (dtype != source->type.dtype) {
        TRV_TRY(trv_convert_tensor(source, dtype, &converted));
    }

    trv_status status =
        trv_pjrt_buffer_upload(self, &type, (converted ? converted : source)->data, out_buffer);
    trv_tensor_release(converted);
    trv_tensor_evict(source, 0, source->size);
    return status;
}

static trv_status share_locked(trv_pjrt *self, trv_tensor *source, trv_dtype dtype,
                               trv_pjrt_weight **out_weight) {
    for (trv_pjrt_weight *weight = self->weights; weight; weight = weight->next) {
        if (weight->source->data == source->data && weight->dtype == dtype &&
            trv_type_equal(&weight->source->type, &source->type)) {
            weight->user_count++;
            *out_weight = weight;
            return TRV_OK;
        }
    }

    trv_pjrt_buffer *buffer = NULL;
    TRV_TRY(upload(self, source, dtype, &buffer));
    *out_weight = trv_allocate(&self->base.runtime->allocator, 1, sizeof **out_weight);
    if (!*out_weight) {
        trv_pjrt_buffer_destroy(self, buffer);
        return trv_out_of_memory();
    }

    **out_weight = (trv_pjrt_weight){self->weights, 1, trv_tensor_retain(source), dtype, buffer};
    self->weights = *out_weight;
    return TRV_OK;
}

static trv_status find_input(lifting *lift, trv_builder *root, trv_tensor *source, trv_dtype dtype,
                             trv_value **out_input) {
    trv_pjrt *self = lift->pjrt;
    TRV_TRY(
        TRV_ARRAY_RESERVE(&self->base.runtime->allocator, lift->weights, lift->weights->count + 1));

    trv_pjrt_weight *weight = NULL;
    uintptr_t known = 0;
    pthread_mutex_lock(&self->lock);
    trv_status status = share_locked(self, source, dtype, &weight);
    if (!status && trv_map_get_integer(&lift->inputs, (uintptr_t)weight, &known)) {
        weight->user_count--;
    }
    pthread_mutex_unlock(&self->lock);
    *out_input = (trv_value *)known;
    if (status || known) {
        return status;
    }

    lift->weights->items[lift->weights->count++] = weight;
    *out_input = trv_input(root, NULL, trv_type_with_dtype(&source->type, dtype));
    return trv_map_put_integer(&lift->inputs, (uintptr_t)weight, (uintptr_t)*out_input);
}

// The type in which a constant is kept on the device. `wanted` is what its use converts it to, if
// anything. Accelerators widen a narrow float as they read it, but XLA on a CPU would write out
// the whole wide copy in each run, so there it is made once.
static trv_dtype choose_dtype(const trv_pjrt *self, trv_dtype stored, trv_dtype wanted) {
    bool is_cpu = trv_pjrt_is_cpu(self);
    bool is_float = trv_dtype_is(stored, TRV_KIND_FLOAT | TRV_KIND_QUANTIZED);
    if (is_float && (wanted == TRV_F16 || (wanted == TRV_F32 && is_cpu))) {
        return wanted;
    }
    if (trv_dtype_is(stored, TRV_KIND_QUANTIZED)) {
        return is_cpu ? TRV_F32 : TRV_F16;
    }
    return stored;
}

// A constant is lifted where it is used, since its use decides its type, and is itself dead by
// then.
static void lift_operand(trv_rewriter *rewriter, const trv_value *operand, trv_dtype wanted) {
    lifting *lift = rewriter->context;
    trv_tensor *source = trv_match_constant(operand);
    if (!source || source->size < LEAST_WEIGHT_BYTES || trv_builder_failed(rewriter->builder)) {
        return;
    }

    trv_value *input = NULL;
    trv_dtype dtype = choose_dtype(lift->pjrt, source->type.dtype, wanted);
    trv_builder_check(rewriter->builder,
                      find_input(lift, rewriter->builder->root, source, dtype, &input));
    trv_rewriter_set(rewriter, operand, input);
}

static bool is_output(const trv_function *function, const trv_value *value) {
    for (size_t i = 0; i < function->output_count; i++) {
        if (function->outputs[i] == value) {
            return true;
        }
    }
    return false;
}

static bool lift_node(trv_rewriter *rewriter, const trv_node *node) {
    if (node->op == TRV_OP_CONSTANT && is_output(rewriter->source, node->outputs)) {
        trv_rewriter_copy(rewriter, node);
        lift_operand(rewriter, node->outputs, TRV_DTYPE_NONE);
        return true;
    }

    for (size_t i = 0; i < node->dependency_count; i++) {
        bool converts = node->op == TRV_OP_CONVERT && !is_output(rewriter->source, node->inputs[i]);
        lift_operand(rewriter, node->inputs[i],
                     converts ? node->outputs[0].type.dtype : TRV_DTYPE_NONE);
    }
    return false;
}

trv_status trv_pjrt_lift_weights(trv_pjrt *self, const trv_function *function,
                                 trv_pjrt_weights *weights, trv_function **out_function) {
    lifting lift = {self, weights, {&self->base.runtime->allocator}};
    trv_status status = trv_rewrite(function, lift_node, &lift, out_function);
    trv_map_free(&lift.inputs);
    return status;
}

void trv_pjrt_weights_release(trv_pjrt *self, trv_pjrt_weights *weights) {
    const trv_allocator *allocator = &self->base.runtime->allocator;
    pthread_mutex_lock(&self->lock);
    for (size_t i = 0; i < weights->count; i++) {
        weights->items[i]->user_count--;
    }

    for (trv_pjrt_weight **link = &self->weights; *link;) {
        trv_pjrt_weight *weight = *link;
        if (weight->user_count > 0) {
            link = &weight->next;
            continue;
        }
        *link = weight->next;
        trv_pjrt_buffer_destroy(self, weight->buffer);
        trv_tensor_release(weight->source);
        trv_free(allocator, weight);
    }
    pthread_mutex_unlock(&self->lock);
    trv_free(allocator, weights->items);
}
