// Computes relu(a * b + 1) with plain calls, watches it run as one fused block, and then captures
// the same calls as a module, which goes through JSON and runs again.
#include <stdio.h>
#include <stdlib.h>

#include <trivet/trivet.h>

static void check(trv_status status) {
    if (status) {
        fprintf(stderr, "%s\n", trv_status_message(status));
        exit(1);
    }
}

static void show_block(void *user, const trv_recorded_op *ops, size_t count) {
    (void)user;
    static const char *const uses[] = {"ReadOnly", "ReadWrite", "NotInit"};
    for (const trv_recorded_op *op = ops; op < ops + count; op++) {
        printf("  %-9s", op->name);
        for (size_t i = 0; i < op->input_count + op->output_count; i++) {
            const trv_operand *operand =
                i < op->input_count ? &op->inputs[i] : &op->outputs[i - op->input_count];
            printf(" t%d:%s", (int)operand->id, uses[operand->use]);
        }
        printf("\n");
    }
}

static void show_kernel(void *user, const trv_kernel_report *report) {
    (void)user;
    printf("kernel: %s\n", report->kernel);
}

static void show_result(const char *title, trv_tensor *tensor) {
    const float *x = trv_tensor_data(tensor);
    printf("%s: [%g, %g, %g, %g]\n", title, x[0], x[1], x[2], x[3]);
    trv_tensor_release(tensor);
}

static trv_value *matrix(trv_runtime *runtime, trv_builder *g, const float elements[4]) {
    trv_tensor *tensor = NULL;
    check(
        trv_tensor_create(runtime, TRV_TYPE(TRV_F32, 2, 2), elements, 4 * sizeof(float), &tensor));
    trv_value *value = trv_constant(g, tensor);
    trv_tensor_release(tensor);
    return value;
}

static trv_value *compute(trv_runtime *runtime, trv_builder *g) {
    size_t scope = trv_scope_begin(g);
    trv_value *a = matrix(runtime, g, (float[]){1, -2, 3, -4});
    trv_value *b = matrix(runtime, g, (float[]){5, 6, 7, 8});
    trv_value *y = trv_relu(g, trv_add(g, trv_mul(g, a, b), trv_scalar(g, TRV_F32, 1)));
    return trv_scope_end(g, scope, y);
}

static trv_module *through_json(trv_runtime *runtime, trv_module *module) {
    trv_tensor *json = NULL;
    check(trv_module_export(module, "json", NULL, &json));
    trv_module_release(module);
    check(trv_module_parse(runtime, trv_tensor_data(json), trv_tensor_size(json), NULL, &module));
    trv_tensor_release(json);
    return module;
}

int main(void) {
    trv_runtime *runtime = NULL;
    trv_session *session = NULL;
    check(trv_runtime_create(NULL, &runtime));
    check(trv_session_open(runtime, "cpu", &session));

    trv_stream_options options;
    trv_stream_options_init(&options);
    options.block_starts = show_block;
    options.kernel_ran = show_kernel;
    trv_stream *stream = NULL;
    check(trv_stream_create(session, &options, &stream));

    trv_tensor *result = NULL;
    check(trv_stream_read(stream, compute(runtime, trv_stream_builder(stream)), &result));
    show_result("eager", result);

    trv_module *module = NULL;
    check(trv_capture_begin(stream));
    trv_value *y = compute(runtime, trv_stream_builder(stream));
    check(trv_capture_end(stream, NULL, 0, &y, 1, &module));
    module = through_json(runtime, module);

    trv_executable *executable = NULL;
    result = NULL;
    check(trv_session_compile(session, module, NULL, &executable));
    check(trv_executable_run(executable, NULL, 0, &result, 1, NULL));
    show_result("captured", result);

    trv_executable_release(executable);
    trv_module_release(module);
    trv_stream_release(stream);
    trv_session_release(session);
    trv_runtime_release(runtime);
    return 0;
}
