// What would happen for inputs of given types: the specialized function, its plan, its segments.
#include "backends/cpu/backend.h"
#include "base/options.h"
#include "ir/shape.h"
#include "runtime/executable.h"

static trv_status check_static(const trv_type *types, size_t index) {
    TRV_TRY(trv_type_check(&types[index]));
    TRV_EXPECT(trv_type_is_static(&types[index]),
               "input %zu needs numbers for the dimensions of %s", index,
               TRV_SHOW_TYPE(&types[index]));
    return TRV_OK;
}

trv_status trv_function_specialize(const trv_function *function, const trv_type *input_types,
                                   size_t count, trv_function **out_function) {
    TRV_REQUIRE_ARGUMENT(out_function);
    *out_function = NULL;
    TRV_REQUIRE_ARGUMENT(function);
    TRV_REQUIRE_ARGUMENT(input_types || count == 0);
    TRV_EXPECT(count == function->input_count, "expected %zu inputs, found %zu",
               function->input_count, count);

    for (size_t i = 0; i < count; i++) {
        TRV_TRY(check_static(input_types, i));
        TRV_TRY(trv_function_check_input(function, i, &input_types[i]));
    }
    return trv_specialize(function, input_types, &trv_cpu_evaluator, out_function);
}

// Plans are looked up by tensors, so the types are dressed as tensors with no memory.
static trv_status find_plan_for_types(trv_executable *executable, const trv_type *types,
                                      size_t count, const trv_run_options *options,
                                      trv_arena *arena, trv_course *out_course) {
    trv_run_options chosen;
    trv_run_options_init(&chosen);
    TRV_TRY(trv_options_copy(&chosen, options));

    trv_tensor *tensors = NULL;
    trv_tensor **inputs = NULL;
    TRV_TRY(TRV_NEW(&arena->allocator, tensors, count));
    TRV_TRY(TRV_NEW(&arena->allocator, inputs, count));
    for (size_t i = 0; i < count; i++) {
        TRV_TRY(check_static(types, i));
        tensors[i].type = types[i];
        inputs[i] = &tensors[i];
    }

    TRV_TRY(trv_executable_find_course(executable, inputs, count, &chosen, out_course));
    return out_course->staged ? trv_staged_first_plan(out_course->staged, inputs, &out_course->plan)
                              : TRV_OK;
}

// Of a function that runs in stages, only the first can be planned. The caller releases the
// course's plan, also after a failure.
static trv_status make_plan_for_types(trv_executable *executable, const trv_type *types,
                                      size_t count, const trv_run_options *options,
                                      trv_course *out_course, const trv_backend_plan **out_plan) {
    trv_arena arena;
    trv_arena_init(&arena, &executable->session->runtime->allocator);
    trv_status status = find_plan_for_types(executable, types, count, options, &arena, out_course);
    trv_arena_clear(&arena);
    return status || !out_course->plan ? status : trv_cached_plan_make(out_course->plan, out_plan);
}

trv_status trv_executable_print_plan(trv_executable *executable, const trv_type *input_types,
                                     size_t input_count, const trv_run_options *options,
                                     trv_tensor **out_text) {
    TRV_REQUIRE_ARGUMENT(out_text);
    *out_text = NULL;
    TRV_REQUIRE_ARGUMENT(executable);
    TRV_REQUIRE_ARGUMENT(input_types || input_count == 0);

    trv_course course = {0};
    const trv_backend_plan *plan = NULL;
    trv_status status =
        make_plan_for_types(executable, input_types, input_count, options, &course, &plan);
    if (!status) {
        trv_runtime *runtime = executable->session->runtime;
        trv_writer writer = {&runtime->allocator};
        if (plan) {
            executable->plans.backend->methods->write_plan(plan, &writer);
        }
        trv_write_text(&writer,
                       course.staged ? "the rest is planned once the data gives its shapes\n" : "");
        status = trv_tensor_from_writer(runtime, &writer, out_text);
    }
    trv_cached_plan_release(course.plan);
    return status;
}

static trv_segment_report report_whole(const trv_backend *backend, const trv_function *function) {
    trv_segment_report report = {backend->device.name};
    for (size_t i = 0; i < function->node_count; i++) {
        report.node_count += function->nodes[i]->op != TRV_OP_CONSTANT;
    }
    for (size_t i = 0; backend->memory && i < function->input_count; i++) {
        report.bytes_in += trv_type_bytes(&function->input_ports[i].type);
    }
    return report;
}

trv_status trv_executable_list_segments(trv_executable *executable, const trv_type *input_types,
                                        size_t input_count, const trv_run_options *options,
                                        trv_segment_callback *found, void *user) {
    TRV_REQUIRE_ARGUMENT(executable);
    TRV_REQUIRE_ARGUMENT(input_types || input_count == 0);
    TRV_REQUIRE_ARGUMENT(found);

    trv_course course = {0};
    const trv_backend_plan *plan = NULL;
    const trv_backend *backend = executable->plans.backend;
    trv_status status =
        make_plan_for_types(executable, input_types, input_count, options, &course, &plan);
    if (!status && plan && backend->methods->list_segments) {
        backend->methods->list_segments(plan, found, user);
    } else if (!status) {
        trv_segment_report report = report_whole(backend, course.function);
        found(user, &report);
    }
    trv_cached_plan_release(course.plan);
    return status;
}
