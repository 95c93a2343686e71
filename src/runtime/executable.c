// Compiling and running. Every argument is checked here, so that no back end sees a wrong one.
#include "runtime/executable.h"

#include "backends/split/backend.h"
#include "base/options.h"
#include "ir/shape.h"
#include "runtime/collectives/bind.h"
#include "runtime/collectives/communicator.h"
#include "tensor/overlap.h"

void trv_compile_options_init_sized(trv_compile_options *options, size_t size) {
    trv_compile_options defaults = {.size = sizeof defaults, .fold_constants = true, .fuse = true};
    trv_options_fill(options, size, &defaults);
}

void trv_run_options_init_sized(trv_run_options *options, size_t size) {
    trv_run_options defaults = {.size = sizeof defaults};
    trv_options_fill(options, size, &defaults);
}

static trv_status find_stages(trv_executable *executable) {
    const trv_module *module = executable->module;
    for (size_t i = 0; i < module->entries.count; i++) {
        const trv_function *function = module->entries.items[i].function;
        trv_staged *staged = NULL;
        if (trv_module_first_entry(module, i) == i && trv_function_has_symbols(function)) {
            TRV_TRY(trv_staged_create(function, &executable->plans, &executable->arena, &staged));
        }
        if (staged) {
            TRV_TRY(
                trv_map_put_integer(&executable->staged, (uintptr_t)function, (uintptr_t)staged));
        }
    }
    return TRV_OK;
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
    return status ? status : find_stages(executable);
}

static trv_status bind_to_ranks(trv_executable *executable, const trv_module *module,
                                trv_module **out_module) {
    trv_communicator *communicator = executable->session->communicator;
    TRV_TRY(trv_bind_collectives(module, communicator, out_module));
    executable->has_collectives =
        *out_module != module && trv_communicator_rank_count(communicator) > 1;
    return TRV_OK;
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
    trv_arena_init(&executable->arena, &session->runtime->allocator);
    executable->staged.allocator = &executable->arena.allocator;

    trv_module *bound = NULL;
    trv_status status = bind_to_ranks(executable, module, &bound);
    status = status ? status : prepare(executable, bound);
    trv_module_release(bound);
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
    trv_arena_clear(&executable->arena);
    trv_plan_cache_destroy(&executable->plans);
    trv_module_release(executable->module);
    if (executable->split) {
        executable->split->methods->destroy(executable->split);
    }
    trv_free(&session->runtime->allocator, executable->index_words.items);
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

trv_status trv_executable_find_course(trv_executable *executable, trv_tensor *const *inputs,
                                      size_t count, const trv_run_options *options,
                                      trv_course *out_course) {
    *out_course = (trv_course){0};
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

    uintptr_t staged = 0;
    if (trv_map_get_integer(&executable->staged, (uintptr_t)function, &staged)) {
        *out_course = (trv_course){function, .staged = (const trv_staged *)staged};
        return TRV_OK;
    }

    TRV_TRY(
        trv_plan_cache_get(&executable->plans, function, inputs, options->uses, &out_course->plan));
    out_course->function = out_course->plan->function;
    return TRV_OK;
}

static trv_status check_donations(trv_tensor *const *inputs, size_t count, const trv_use *uses,
                                  uintptr_t *words) {
    trv_overlap_index index = trv_overlap_index_of(inputs, count, words);
    for (size_t donated = 0; donated < count; donated++) {
        bool is_shared =
            uses[donated] == TRV_READ_WRITE && trv_overlap_count(&index, inputs[donated]) > 1;
        for (size_t i = 0; is_shared && i < count; i++) {
            TRV_EXPECT(i == donated || !trv_tensors_overlap(inputs[donated], inputs[i]),
                       "input %zu is donated, but shares its memory with input %zu", donated, i);
        }
    }
    return TRV_OK;
}

static trv_status await_inputs(trv_executable *executable, trv_tensor *const *inputs, size_t count,
                               const trv_use *uses) {
    for (size_t i = 0; i < count; i++) {
        TRV_TRY(trv_tensor_wait(inputs[i]));
    }

    size_t words = trv_overlap_index_words(count);
    if (!uses || words == 0) {
        return uses ? check_donations(inputs, count, uses, NULL) : TRV_OK;
    }

    pthread_mutex_lock(&executable->plans.lock);
    trv_status status = TRV_ARRAY_RESERVE(&executable->session->runtime->allocator,
                                          &executable->index_words, words);
    status = status ? status : check_donations(inputs, count, uses, executable->index_words.items);
    pthread_mutex_unlock(&executable->plans.lock);
    return status;
}

static trv_status await_outputs(const trv_backend *backend, trv_tensor *const *outputs,
                                size_t count) {
    TRV_EXPECT(outputs || count == 0, "the list of outputs is NULL");
    for (size_t i = 0; i < count; i++) {
        if (outputs[i]) {
            TRV_EXPECT(!outputs[i]->is_read_only, "the tensor bound to output %zu is read-only", i);
            TRV_TRY(check_place(backend, outputs[i], "output", i));
            TRV_TRY(trv_tensor_wait(outputs[i]));
        }
    }
    return TRV_OK;
}

static trv_status follow(trv_executable *executable, const trv_course *course,
                         trv_tensor *const *inputs, trv_tensor **outputs, size_t output_count,
                         const trv_run_options *options) {
    TRV_EXPECT(output_count == course->function->output_count, "expected %zu outputs, found %zu",
               course->function->output_count, output_count);
    TRV_TRY(await_outputs(executable->plans.backend, outputs, output_count));
    TRV_TRY(await_inputs(executable, inputs, course->function->input_count, options->uses));

    return course->staged ? trv_staged_run(course->staged, inputs, outputs, options)
                          : trv_cached_plan_run(course->plan, inputs, outputs, options);
}

trv_status trv_executable_follow(trv_executable *executable, const trv_course *course,
                                 trv_tensor *const *inputs, trv_tensor **outputs,
                                 size_t output_count, const trv_run_options *options) {
    trv_status status = follow(executable, course, inputs, outputs, output_count, options);
    if (status && executable->has_collectives && course->function->has_effect) {
        atomic_fetch_add(&executable->session->communicator->failed_runs, 1);
    }
    return status;
}

trv_status trv_executable_run(trv_executable *executable, trv_tensor *const *inputs,
                              size_t input_count, trv_tensor **outputs, size_t output_count,
                              const trv_run_options *options) {
    TRV_REQUIRE_ARGUMENT(executable);
    trv_run_options chosen;
    trv_run_options_init(&chosen);
    TRV_TRY(trv_options_copy(&chosen, options));

    trv_course course;
    TRV_TRY(trv_executable_find_course(executable, inputs, input_count, &chosen, &course));
    trv_status status =
        trv_executable_follow(executable, &course, inputs, outputs, output_count, &chosen);
    trv_cached_plan_release(course.plan);
    return status;
}
