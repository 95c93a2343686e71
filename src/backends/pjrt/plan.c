// Compiling. Plugins refuse symbols, so each set of shapes is a program of its own.
#include "backends/pjrt/plan.h"

#include "backends/cpu/backend.h"
#include "base/arithmetic.h"
#include "export/stablehlo/writer.h"

// Decomposing these two would let folding store wide copies of their weights. The others wait for
// numbers, with which their decompositions are simpler, unless folding could meet them.
static bool can_wait(const void *context, const trv_node *node) {
    (void)context;
    bool has_variable = false;
    for (size_t i = 0; i < node->input_count; i++) {
        has_variable |= !trv_type_is_static(trv_input_type(node, i));
    }
    return has_variable || trv_op_has(node->op, TRV_TAKES_WEIGHTS);
}

// What depends on weights alone is folded here, since to the plugin they are arguments.
trv_status trv_pjrt_prepare(trv_backend *backend, const trv_module *module,
                            const trv_compile_options *options, trv_module **out_module) {
    const trv_pass passes[] = {
        {trv_drop_index_checks},
        {trv_decompose, &(trv_capabilities){can_wait}},
        {trv_simplify},
        {options->fold_constants ? trv_fold_constants : NULL, &trv_cpu_evaluator},
        {trv_merge_common},
    };
    TRV_TRY(trv_run_passes(module, passes, TRV_COUNT_OF(passes), out_module));
    trv_status status = trv_stablehlo_check(*out_module);
    if (status) {
        trv_module_release(*out_module);
        *out_module = NULL;
    }
    return trv_annotate(status, "device %s", backend->device.name);
}

static bool is_taken(const size_t *aliases, size_t count, size_t output) {
    for (size_t i = 0; i < count; i++) {
        if (aliases[i] == output) {
            return true;
        }
    }
    return false;
}

static size_t find_alias(const trv_pjrt_plan *plan, size_t input, bool by_name) {
    const trv_function *function = plan->function;
    const trv_port *port = &function->input_ports[input];
    for (size_t i = 0; i < function->output_count; i++) {
        const trv_port *output = &function->output_ports[i];
        bool is_named_alike = port->name[0] && strcmp(port->name, output->name) == 0;
        if ((is_named_alike || !by_name) && trv_type_equal(&port->type, &output->type) &&
            !is_taken(plan->aliases, function->input_count, i)) {
            return i;
        }
    }
    return TRV_NO_ALIAS;
}

// A donated input goes to the output of its name or else to the first free one of its type.
static trv_status choose_aliases(trv_pjrt_plan *plan, const trv_use *uses) {
    size_t count = plan->function->input_count;
    TRV_TRY(
        TRV_NEW(&plan->function->runtime->allocator, plan->aliases, count + plan->weights.count));
    for (size_t i = 0; i < count + plan->weights.count; i++) {
        plan->aliases[i] = TRV_NO_ALIAS;
    }

    for (int by_name = 1; by_name >= 0; by_name--) {
        for (size_t i = 0; i < count; i++) {
            if (uses[i] == TRV_READ_WRITE && plan->aliases[i] == TRV_NO_ALIAS) {
                plan->aliases[i] = find_alias(plan, i, by_name);
            }
        }
    }
    return TRV_OK;
}

// XLA's CompileOptionsProto for one replica and one partition on one device. Empty options would
// abort the process.
//
//     3 executable_build_options { 4 num_replicas, 5 num_partitions, 9 device_assignment {
//         1 replica_count, 2 computation_count, 3 computation_devices { 1 replica_device_ids } } }
static void write_compile_options(int device_id, trv_writer *writer) {
    unsigned char id[10];
    unsigned char size = 0;
    for (uint64_t rest = device_id; size == 0 || rest > 0; rest >>= 7) {
        id[size++] = (rest & 0x7F) | (rest > 0x7F ? 0x80 : 0);
    }

    const unsigned char build[] = {0x1A, 14 + size, 0x20, 1, 0x28, 1, 0x4A, 8 + size};
    const unsigned char assignment[] = {0x08, 1, 0x10, 1, 0x1A, 2 + size, 0x0A, size};
    trv_write(writer, build, sizeof build);
    trv_write(writer, assignment, sizeof assignment);
    trv_write(writer, id, size);
}

// By default, XLA on a CPU lets max and min drop a NaN.
//
//     7 env_option_overrides { 1 key, 2 value { 2 bool_field } }
static void write_strict_extremes(trv_writer *writer) {
    static const char key[] = "xla_cpu_enable_fast_min_max";
    const unsigned char entry[] = {0x3A, strlen(key) + 6, 0x0A, strlen(key)};
    const unsigned char value[] = {0x12, 2, 0x10, false};
    trv_write(writer, entry, sizeof entry);
    trv_write_text(writer, key);
    trv_write(writer, value, sizeof value);
}

static trv_status compile_text(trv_pjrt_plan *plan, trv_writer *text) {
    trv_pjrt *self = plan->pjrt;
    plan->text_size = text->bytes.count;
    write_compile_options(self->device_id, text);
    if (trv_pjrt_is_cpu(self)) {
        write_strict_extremes(text);
    }
    TRV_TRY(trv_writer_status(text));

    trv_pjrt_Program program =
        TRV_PJRT_NEW(Program, .code = text->bytes.items, .code_size = plan->text_size,
                     .format = "mlir", .format_size = strlen("mlir"));
    trv_pjrt_Client_Compile_Args compile =
        TRV_PJRT_NEW(Client_Compile_Args, .client = self->client, .program = &program,
                     .compile_options = text->bytes.items + plan->text_size,
                     .compile_options_size = text->bytes.count - plan->text_size);
    TRV_TRY(trv_pjrt_call(self->api, TRV_PJRT_Client_Compile, &compile));
    plan->executable = compile.executable;
    return TRV_OK;
}

static trv_status compile(trv_pjrt_plan *plan, const trv_use *uses) {
    trv_function *primitives = NULL;
    trv_function *lifted = NULL;
    TRV_TRY(trv_decompose(plan->function, NULL, &primitives));
    trv_status status = trv_pjrt_lift_weights(plan->pjrt, primitives, &plan->weights, &lifted);
    trv_function_release(primitives);
    TRV_TRY(status);

    trv_writer text = {&plan->function->runtime->allocator};
    status = choose_aliases(plan, uses);
    if (!status) {
        status = trv_stablehlo_write(lifted, plan->aliases, &text);
    }
    trv_function_release(lifted);

    if (!status) {
        status = compile_text(plan, &text);
    }
    trv_writer_free(&text);
    return status;
}

trv_status trv_pjrt_plan_create(trv_backend *backend, const trv_function *function,
                                const trv_use *uses, const trv_compile_options *options,
                                trv_backend_plan **out_plan) {
    (void)options;
    trv_pjrt_plan *plan = NULL;
    TRV_TRY(TRV_NEW(&backend->runtime->allocator, plan, 1));
    plan->pjrt = (trv_pjrt *)backend;
    plan->function = function;

    trv_status status = compile(plan, uses);
    if (status) {
        trv_pjrt_plan_destroy((trv_backend_plan *)plan);
        return status;
    }

    *out_plan = (trv_backend_plan *)plan;
    return TRV_OK;
}

void trv_pjrt_plan_destroy(trv_backend_plan *made) {
    trv_pjrt_plan *plan = (trv_pjrt_plan *)made;
    trv_pjrt *self = plan->pjrt;
    if (plan->executable) {
        TRV_PJRT_DESTROY(self->api, LoadedExecutable, .executable = plan->executable);
    }
    trv_pjrt_weights_release(self, &plan->weights);
    trv_free(&self->base.runtime->allocator, plan->aliases);
    trv_free(&self->base.runtime->allocator, plan);
}

void trv_pjrt_plan_write(const trv_backend_plan *made, trv_writer *writer) {
    const trv_pjrt_plan *plan = (const trv_pjrt_plan *)made;
    size_t weight_bytes = 0;
    for (size_t i = 0; i < plan->weights.count; i++) {
        const trv_pjrt_weight *weight = plan->weights.items[i];
        weight_bytes += trv_dtype_bytes(weight->dtype, trv_type_elements(&weight->source->type));
    }
    trv_write_format(writer, "1 program on %s: %zu bytes of StableHLO, %zu weights of %zu bytes\n",
                     plan->pjrt->base.device.name, plan->text_size, plan->weights.count,
                     weight_bytes);

    for (size_t i = 0; i < plan->function->input_count; i++) {
        if (plan->aliases[i] != TRV_NO_ALIAS) {
            trv_write_format(writer, "input %zu becomes output %zu\n", i, plan->aliases[i]);
        }
    }
}
