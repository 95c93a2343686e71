// Compiling and running. Every argument is checked here, so that no back end sees a wrong one.
#include "runtime/executable.h"

#include "backends/cpu/backend.h"
#include "backends/split/backend.h"
#include "ir/shape.h"

void trv_compile_options_init(trv_compile_options *options) {
    *options = (trv_compile_options){.size = sizeof *options, .fold_constants = true, .fuse = true};
}

void trv_run_options_init(trv_run_options *options) {
    *options = (trv_run_options){.size = sizeof *options};
}

static trv_status prepare(trv_executable *executable, const trv_module *module) {
    trv_plan_cache *plans = &executable->plans;
    TRV_TRY(trv_split_backend_create(plans->backend, module, &plans->options, &executable->split));
    plans->backend = executable->split ? executable->split : plans->backend;
    plans->options.host_ops = NULL; // The caller only lent it.

    trv_backend *backend = plans->backend;
    uint64_t host_mode = trv_float_mode_enter();
    trv_status status =
        backend->methods->prepare(backend, module, &plans->options, &executable->module);
    trv_float_mode_leave(host_mode);
    return status;
}

trv_status trv_session_compile(trv_session *session, const trv_module *module,
                               const trv_compile_options *options,
                               trv_executable **out_executable) {
    TRV_REQUIRE_ARGUMENT(out_executable);
    *out_executable = NULL;
    TRV_REQUIRE_ARGUMENT(session);
    TRV_REQUIRE_ARGUMENT(module);
    TRV_EXPECT(module->runtime == session->runtime, "the module was built on another runtime");
    TRV_EXPECT(module->entries.count > 0, "the module has no function");

    trv_compile_options chosen;
    trv_compile_options_init(&chosen);
    TRV_TRY(trv_options_copy(&chosen, options));

    trv_executable *executable = NULL;
    TRV_TRY(TRV_NEW(&session->runtime->allocator, executable, 1));
    executable->session = trv_session_retain(session);
    executable->plans = (trv_plan_cache){session->backend, chosen, PTHREAD_MUTEX_INITIALIZER};

    trv_status status = prepare(executable, module);
    if (status) {
        trv_executable_release(executable);
        return status;
    }

    *out_executable = executable;
    return TRV_OK;
}

trv_executable *trv_executable_retain(trv_executable *executable) {
    if (executable) {
        trv_refcount_retain(&executable->references);
    }
    return executable;
}

void trv_executable_release(trv_executable *executable) {
    if (!executable || !trv_refcount_release(&executable->references)) {
        return;
    }

    trv_session *session = executable->session;
    trv_plan_cache_destroy(&executable->plans);
    trv_module_release(executable->module);
    if (executable->split) {
        executable->split->methods->destroy(executable->split);
    }
    trv_free(&session->runtime->allocator, executable);
    trv_session_release(session);
}

const trv_module *trv_executable_module(const trv_executable *executable) {
    return executable ? executable->module : NULL;
}

static trv_status check_place(const trv_backend *backend, const trv_tensor *tensor,
                              const char *side, size_t index) {
    TRV_EXPECT(!tensor->memory || tensor->memory == backend->memory,
               "%s %zu lies on the device of another session: see trv_session_upload", side, index);
    return TRV_OK;
}

trv_status trv_executable_find_plan(trv_executable *executable, trv_tensor *const *inputs,
                                    size_t count, const trv_run_options *options,
                                    trv_cached_plan **out_plan) {
    const trv_function *function = trv_module_find(executable->module, options->function);
    TRV_REQUIRE(function, TRV_NOT_FOUND, "the module has no function named '%s'",
                options->function);
    TRV_EXPECT(count == function->input_count, "expected %zu inputs, found %zu",
               function->input_count, count);

    for (size_t i = 0; i < count; i++) {
        TRV_EXPECT(inputs && inputs[i], "input %zu is NULL", i);
        TRV_TRY(trv_function_check_input(function, i, &inputs[i]->type));
        TRV_TRY(check_place(executable->session->backend, inputs[i], "input", i));
    }
    for (size_t i = 0; options->uses && i < count; i++) {
        TRV_EXPECT(options->uses[i] == TRV_READ_ONLY || options->uses[i] == TRV_READ_WRITE,
                   "the use of input %zu must be TRV_READ_ONLY or TRV_READ_WRITE", i);
    }
    return trv_plan_cache_get(&executable->plans, function, inputs, options->uses, out_plan);
}

static trv_status await_inputs(trv_tensor *const *inputs, size_t count, const trv_use *uses) {
    for (size_t i = 0; i < count; i++) {
        TRV_TRY(trv_tensor_wait(inputs[i]));
    }

    for (size_t donated = 0; uses && donated < count; donated++) {
        for (size_t i = 0; uses[donated] == TRV_READ_WRITE && i < count; i++) {
            TRV_EXPECT(i == donated || !trv_tensors_overlap(inputs[donated], inputs[i]),
                       "input %zu is donated, but shares its memory with input %zu", donated, i);
        }
    }
    return TRV_OK;
}

static trv_status check_outputs(const trv_cached_plan *cached, trv_tensor *const *outputs,
                                size_t count) {
    const trv_function *function = cached->function;
    TRV_EXPECT(count == function->output_count, "expected %zu outputs, found %zu",
               function->output_count, count);
    TRV_EXPECT(outputs || count == 0, "the list of outputs is NULL");

    for (size_t i = 0; i < count; i++) {
        const trv_type *type = &function->output_ports[i].type;
        TRV_EXPECT(!outputs[i] || trv_type_equal(&outputs[i]->type, type),
                   "output %zu is %s, but the tensor bound to it is %s", i, TRV_SHOW_TYPE(type),
                   TRV_SHOW_TYPE(&outputs[i]->type));
        TRV_EXPECT(!outputs[i] || type->storage != TRV_SPARSE,
                   "output %zu is sparse, so no tensor can be bound to it", i);
        TRV_EXPECT(!outputs[i] || !outputs[i]->is_read_only,
                   "the tensor bound to output %zu is read-only", i);
        if (outputs[i]) {
            TRV_TRY(check_place(cached->cache->backend, outputs[i], "output", i));
            TRV_TRY(trv_tensor_wait(outputs[i]));
        }
    }
    return TRV_OK;
}

trv_status trv_executable_run_plan(trv_cached_plan *cached, trv_tensor *const *inputs,
                                   trv_tensor **outputs, size_t output_count,
                                   const trv_run_options *options) {
    TRV_TRY(check_outputs(cached, outputs, output_count));
    TRV_TRY(await_inputs(inputs, cached->function->input_count, options->uses));

    trv_backend *backend = cached->cache->backend;
    const trv_backend_plan *plan = NULL;
    TRV_TRY(trv_cached_plan_make(cached, &plan));
    return backend->methods->run(backend, plan, inputs, outputs, options);
}

trv_status trv_executable_run(trv_executable *executable, trv_tensor *const *inputs,
                              size_t input_count, trv_tensor **outputs, size_t output_count,
                              const trv_run_options *options) {
    TRV_REQUIRE_ARGUMENT(executable);
    trv_run_options chosen;
    trv_run_options_init(&chosen);
    TRV_TRY(trv_options_copy(&chosen, options));

    trv_cached_plan *cached = NULL;
    TRV_TRY(trv_executable_find_plan(executable, inputs, input_count, &chosen, &cached));
    trv_status status = trv_executable_run_plan(cached, inputs, outputs, output_count, &chosen);
    trv_cached_plan_release(cached);
    return status;
}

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
                                      trv_arena *arena, trv_cached_plan **out_plan) {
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
    return trv_executable_find_plan(executable, inputs, count, &chosen, out_plan);
}

// The caller releases `out_cached`, also after a failure.
static trv_status make_plan_for_types(trv_executable *executable, const trv_type *types,
                                      size_t count, const trv_run_options *options,
                                      trv_cached_plan **out_cached,
                                      const trv_backend_plan **out_plan) {
    trv_arena arena;
    trv_arena_init(&arena, &executable->session->runtime->allocator);
    trv_status status = find_plan_for_types(executable, types, count, options, &arena, out_cached);
    trv_arena_clear(&arena);
    return status ? status : trv_cached_plan_make(*out_cached, out_plan);
}

trv_status trv_executable_print_plan(trv_executable *executable, const trv_type *input_types,
                                     size_t input_count, const trv_run_options *options,
                                     trv_tensor **out_text) {
    TRV_REQUIRE_ARGUMENT(out_text);
    *out_text = NULL;
    TRV_REQUIRE_ARGUMENT(executable);
    TRV_REQUIRE_ARGUMENT(input_types || input_count == 0);

    trv_cached_plan *cached = NULL;
    const trv_backend_plan *plan = NULL;
    trv_status status =
        make_plan_for_types(executable, input_types, input_count, options, &cached, &plan);
    if (!status) {
        trv_runtime *runtime = executable->session->runtime;
        trv_writer writer = {&runtime->allocator};
        executable->plans.backend->methods->write_plan(plan, &writer);
        status = trv_tensor_from_writer(runtime, &writer, out_text);
    }
    trv_cached_plan_release(cached);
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

    trv_cached_plan *cached = NULL;
    const trv_backend_plan *plan = NULL;
    const trv_backend *backend = executable->plans.backend;
    trv_status status =
        make_plan_for_types(executable, input_types, input_count, options, &cached, &plan);
    if (!status && backend->methods->list_segments) {
        backend->methods->list_segments(plan, found, user);
    } else if (!status) {
        trv_segment_report report = report_whole(backend, cached->function);
        found(user, &report);
    }
    trv_cached_plan_release(cached);
    return status;
}
