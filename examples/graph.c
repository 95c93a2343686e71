// Builds softmax(relu(x W + b)) for any number of rows, compiles it once, and runs it.
#include <stdio.h>
#include <stdlib.h>

#include <trivet/trivet.h>

static void check(trv_status status) {
    if (status) {
        fprintf(stderr, "%s\n", trv_status_message(status));
        exit(1);
    }
}

static trv_value *constant(trv_runtime *runtime, trv_builder *builder, trv_type type,
                           const float *elements, size_t size) {
    trv_tensor *tensor = NULL;
    check(trv_tensor_create(runtime, type, elements, size, &tensor));
    trv_value *value = trv_constant(builder, tensor);
    trv_tensor_release(tensor);
    return value;
}

static trv_module *build(trv_runtime *runtime) {
    static const float weights[2][3] = {{1, 0, -1}, {0, 1, 1}};
    static const float bias[3] = {0, 0, 0.5F};

    trv_builder *builder = NULL;
    check(trv_builder_create(runtime, &builder));
    trv_value *x = trv_input(builder, "x", TRV_TYPE(TRV_F32, trv_builder_symbol(builder), 2));
    trv_value *w = constant(runtime, builder, TRV_TYPE(TRV_F32, 2, 3), *weights, sizeof weights);
    trv_value *b = constant(runtime, builder, TRV_TYPE(TRV_F32, 3), bias, sizeof bias);
    trv_value *hidden = trv_relu(builder, trv_add(builder, trv_matmul(builder, x, w), b));
    trv_output(builder, "probabilities", trv_softmax(builder, hidden, -1));

    // An error in any op above comes out here.
    trv_function *function = NULL;
    trv_module *module = NULL;
    check(trv_builder_finish(builder, &function));
    check(trv_module_from_function(function, &module));
    trv_function_release(function);
    trv_builder_release(builder);
    return module;
}

int main(void) {
    trv_runtime *runtime = NULL;
    trv_session *session = NULL;
    trv_executable *executable = NULL;
    check(trv_runtime_create(NULL, &runtime));
    check(trv_session_open(runtime, "cpu", &session));
    trv_module *module = build(runtime);
    check(trv_session_compile(session, module, NULL, &executable));

    float rows[2][2] = {{2, 0}, {0, 3}};
    trv_tensor *input = NULL;
    trv_tensor *output = NULL;
    check(trv_tensor_create(runtime, TRV_TYPE(TRV_F32, 2, 2), rows, sizeof rows, &input));
    check(trv_executable_run(executable, &input, 1, &output, 1, NULL));

    const float(*result)[3] = trv_tensor_data(output);
    for (int row = 0; row < 2; row++) {
        printf("(%g, %g) -> %.3f %.3f %.3f\n", rows[row][0], rows[row][1], result[row][0],
               result[row][1], result[row][2]);
    }

    trv_tensor_release(output);
    trv_tensor_release(input);
    trv_executable_release(executable);
    trv_module_release(module);
    trv_session_release(session);
    trv_runtime_release(runtime);
    return 0;
}
