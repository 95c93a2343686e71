// Deciding that a module is to be split, preparing it, and describing its plans.
#include "backends/split/backend.h"

#include "backends/cpu/backend.h"
#include "backends/split/plan.h"
#include "base/arithmetic.h"

// What each side does to a module must wait until the sides are known, which depends on sizes.
// Folding now lets the plans for all shapes share its results.
static trv_status prepare(trv_backend *backend, const trv_module *module,
                          const trv_compile_options *options, trv_module **out_module) {
    (void)backend;
    const trv_pass passes[] = {
        {trv_drop_index_checks},
        {trv_keep_sparse},
        {trv_simplify},
        {options->fold_constants ? trv_fold_constants : NULL, &trv_cpu_evaluator},
        {trv_merge_common},
    };
    return trv_run_passes(module, passes, TRV_COUNT_OF(passes), out_module);
}

static void write_segment(const trv_split_step *step, size_t index, trv_writer *writer) {
    const trv_segment_report *report = &step->report;
    trv_write_format(writer, "%ssegment %zu on %s: %zu node%s", index > 0 ? "\n" : "", index,
                     report->device, report->node_count, report->node_count == 1 ? "" : "s");
    if (!step->backend->device.is_host) {
        trv_write_format(writer, ", %zu bytes in, %zu bytes out", report->bytes_in,
                         report->bytes_out);
    }
    trv_write_byte(writer, '\n');

    for (size_t i = 0; i < report->host_node_count; i++) {
        const trv_host_node *node = &report->host_nodes[i];
        trv_write_format(writer, "  %s%s%s%s: %s\n", node->op, node->label[0] ? " (" : "",
                         node->label, node->label[0] ? ")" : "", node->reason);
    }
    step->backend->methods->write_plan(step->plan, writer);
}

static void write_plan(const trv_backend_plan *made, trv_writer *writer) {
    const trv_split_plan *plan = (const trv_split_plan *)made;
    for (size_t i = 0; i < plan->partition.segment_count; i++) {
        write_segment(&plan->steps[i], i, writer);
    }
}

static void list_segments(const trv_backend_plan *made, trv_segment_callback *found, void *user) {
    const trv_split_plan *plan = (const trv_split_plan *)made;
    for (size_t i = 0; i < plan->partition.segment_count; i++) {
        found(user, &plan->steps[i].report);
    }
}

static void destroy(trv_backend *backend) {
    trv_backend *host = ((trv_split_backend *)backend)->host;
    trv_free(&backend->runtime->allocator, backend);
    host->methods->destroy(host);
}

static bool needs_splitting(const trv_split_target *target, const trv_module *module) {
    bool found = trv_split_rules_name_ops(&target->rules);
    for (size_t i = 0; i < module->entries.count && !found; i++) {
        found = !trv_device_takes_all(target->capabilities, module->entries.items[i].function);
    }
    return found;
}

trv_status trv_split_backend_create(trv_backend *device, const trv_module *module,
                                    const trv_compile_options *options, trv_backend **out_backend) {
    static const trv_backend_methods methods = {
        .destroy = destroy,
        .prepare = prepare,
        .plan = trv_split_plan_create,
        .destroy_plan = trv_split_plan_destroy,
        .write_plan = write_plan,
        .run = trv_split_plan_run,
        .list_segments = list_segments,
    };
    *out_backend = NULL;
    trv_split_target target = {device->capabilities};
    TRV_TRY(trv_split_rules_parse(options, &target.rules));
    if (!target.capabilities || !needs_splitting(&target, module)) {
        return TRV_OK;
    }

    trv_split_backend *self = NULL;
    TRV_TRY(TRV_NEW(&device->runtime->allocator, self, 1));
    *self = (trv_split_backend){*device, device, .target = target};
    self->base.methods = &methods;

    trv_status status = trv_cpu_backend_create(device->runtime, &self->host);
    if (status) {
        trv_free(&device->runtime->allocator, self);
        return status;
    }

    *out_backend = &self->base;
    return TRV_OK;
}
