// One run of a split plan. A value stays where it was made, is copied to the other side when a
// segment there first needs it, and is let go after its last use.
//
// The copy on the device has the dtype of the port that it last went through.
//
// No segment writes a bound output, which may be an input that a later one reads. The results are
// all gathered first, and only then handed over.
#include "backends/split/plan.h"
#include "kernels/convert.h"

typedef struct call {
    const trv_split_plan *plan;
    const trv_function *graph;
    trv_slots slots;
    trv_tensor **results; // One for each output.
} call;

static trv_slot *slot_of(const call *self, const trv_value *value) {
    return trv_slots_find(&self->slots, value);
}

// Gives a new reference to a host tensor with the same numbers.
static trv_status convert(trv_tensor *tensor, trv_dtype dtype, trv_tensor **out_tensor) {
    if (tensor->type.dtype != dtype) {
        return trv_convert_tensor(tensor, dtype, out_tensor);
    }
    *out_tensor = trv_tensor_retain(tensor);
    return TRV_OK;
}

static trv_status bring_to_host(const call *self, const trv_value *value) {
    trv_slot *place = slot_of(self, value);
    if (place->host) {
        return TRV_OK;
    }

    trv_tensor *downloaded = NULL;
    TRV_TRY(trv_tensor_to_host(place->device, &downloaded));
    trv_status status = convert(downloaded, value->type.dtype, &place->host);
    trv_tensor_release(downloaded);
    return status;
}

static trv_status upload(const call *self, const trv_value *value, trv_dtype dtype,
                         trv_tensor **out_tensor) {
    trv_tensor *converted = NULL;
    TRV_TRY(bring_to_host(self, value));
    TRV_TRY(convert(slot_of(self, value)->host, dtype, &converted));

    trv_backend *device = self->plan->backend->device;
    trv_status status = device->methods->upload(device, converted, out_tensor);
    trv_tensor_release(converted);
    return status;
}

static bool is_on_device(const trv_slot *place, trv_dtype dtype) {
    return place->device && place->device->type.dtype == dtype;
}

static trv_status bring_to_device(const call *self, const trv_value *value, trv_dtype dtype) {
    if (is_on_device(slot_of(self, value), dtype)) {
        return TRV_OK;
    }

    trv_tensor *uploaded = NULL;
    TRV_TRY(upload(self, value, dtype, &uploaded));
    trv_slots_put(&self->slots, value, uploaded);
    return TRV_OK;
}

static trv_status run_step(const call *self, size_t index, trv_run_options options) {
    const trv_segment *segment = &self->plan->partition.segments[index];
    const trv_function *function = segment->function;
    for (size_t i = 0; i < function->input_count; i++) {
        const trv_value *value = segment->inputs[i];
        TRV_TRY(segment->is_device
                    ? bring_to_device(self, value, function->input_ports[i].type.dtype)
                    : bring_to_host(self, value));
    }

    const trv_split_step *step = &self->plan->steps[index];
    trv_tensor **ports = self->slots.ports;
    options.uses = step->uses;
    trv_slots_begin_step(&self->slots, index, segment->is_device);
    TRV_TRY(step->backend->methods->run(step->backend, step->plan, ports,
                                        ports + function->input_count, &options));
    trv_slots_end_step(&self->slots, index);
    return TRV_OK;
}

// A tensor on the device that is neither the caller's nor already another result.
static trv_status gather_on_device(const call *self, const trv_value *value,
                                   trv_tensor **out_result) {
    trv_slot *place = slot_of(self, value);
    if (!is_on_device(place, value->type.dtype) ||
        !trv_refcount_is_unique(&place->device->references)) {
        return upload(self, value, value->type.dtype, out_result);
    }

    *out_result = trv_tensor_retain(place->device);
    return TRV_OK;
}

// A tensor to read the result from, which writing the other outputs will not change.
static trv_status gather_for_host(const call *self, size_t index, trv_tensor *const *outputs,
                                  trv_tensor **out_result) {
    const trv_value *value = self->graph->outputs[index];
    const trv_slot *place = slot_of(self, value);
    if (!place->host && is_on_device(place, value->type.dtype)) {
        *out_result = trv_tensor_retain(place->device);
        return TRV_OK;
    }

    TRV_TRY(bring_to_host(self, value));
    bool needs_copy = !outputs[index] && value->type.storage == TRV_DENSE;
    for (size_t i = 0; i < self->graph->output_count; i++) {
        needs_copy |= i != index && outputs[i] && trv_tensors_overlap(outputs[i], place->host);
    }
    if (needs_copy) {
        return trv_tensor_create(self->graph->runtime, value->type, place->host->data,
                                 place->host->size, out_result);
    }

    *out_result = trv_tensor_retain(place->host);
    return TRV_OK;
}

static trv_status gather_results(const call *self, trv_tensor *const *outputs) {
    for (size_t i = 0; i < self->graph->output_count; i++) {
        const trv_value *value = self->graph->outputs[i];
        trv_tensor *constant = trv_match_constant(value);
        if (constant && !slot_of(self, value)->host) {
            trv_slots_put(&self->slots, value, trv_tensor_retain(constant));
        }

        bool is_for_device =
            outputs[i] ? outputs[i]->memory != NULL : trv_type_can_cross(&value->type);
        TRV_TRY(is_for_device ? gather_on_device(self, value, &self->results[i])
                              : gather_for_host(self, i, outputs, &self->results[i]));
    }
    return TRV_OK;
}

// Those on the host go first, since they may be read from a tensor that is about to be refilled.
static trv_status deliver_results(const call *self, trv_tensor **outputs) {
    for (size_t i = 0; i < self->graph->output_count; i++) {
        if (outputs[i] && !outputs[i]->memory) {
            TRV_TRY(trv_tensor_read(self->results[i], outputs[i]->data, outputs[i]->size));
        }
    }

    for (size_t i = 0; i < self->graph->output_count; i++) {
        trv_tensor *result = self->results[i];
        if (!outputs[i]) {
            outputs[i] = trv_tensor_retain(result);
        } else if (outputs[i]->memory) {
            // A device's tensors differ only in the owners of their memory.
            void *former = outputs[i]->owner;
            outputs[i]->owner = result->owner;
            result->owner = former;
        }
    }
    return TRV_OK;
}

static trv_status perform(const call *self, trv_tensor *const *inputs, trv_tensor **outputs,
                          const trv_run_options *options) {
    for (size_t i = 0; i < self->graph->input_count; i++) {
        trv_slots_put(&self->slots, self->graph->inputs[i], trv_tensor_retain(inputs[i]));
    }

    for (size_t i = 0; i < self->plan->partition.segment_count; i++) {
        TRV_TRY(run_step(self, i, *options));
    }
    TRV_TRY(gather_results(self, outputs));
    return deliver_results(self, outputs);
}

trv_status trv_split_plan_run(trv_backend *backend, const trv_backend_plan *made,
                              trv_tensor *const *inputs, trv_tensor **outputs,
                              const trv_run_options *options) {
    const trv_split_plan *plan = (const trv_split_plan *)made;
    const trv_allocator *allocator = &backend->runtime->allocator;
    call self = {plan, plan->partition.graph};
    TRV_TRY(trv_slots_create(&plan->slots, &self.slots));
    trv_status status = TRV_NEW(allocator, self.results, self.graph->output_count);
    if (!status) {
        status = perform(&self, inputs, outputs, options);
    }

    trv_slots_destroy(&self.slots);
    for (size_t i = 0; self.results && i < self.graph->output_count; i++) {
        trv_tensor_release(self.results[i]);
    }
    trv_free(allocator, self.results);
    return status;
}
