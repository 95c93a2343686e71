// A two-layer graph convolutional network, with sparse and dense work in one graph:
//
//     logits = S relu(S F w1) w2,   S = D^-1/2 (A + I) D^-1/2,   F = X with rows that sum to 1
//
// Usage: example_gcn A.mtx X.mtx w1.npy w2.npy logits.npy
#include <stdio.h>

#include <trivet/trivet.h>

enum {
    INPUT_COUNT = 4
};

static trv_value *multiply(trv_builder *builder, trv_value *matrix, trv_value *x) {
    return trv_contract(builder, "ij,jk->ik", TRV_PLUS_TIMES, (trv_value *[]){matrix, x}, 2, NULL);
}

// As a dense column.
static trv_value *row_sums(trv_builder *builder, trv_value *matrix) {
    trv_value *sums = trv_reduce_sparse(builder, TRV_REDUCE_SUM, matrix, TRV_INTS(1));
    return trv_reshape(builder, trv_reformat(builder, sums, TRV_FORMAT_DENSE, TRV_F32),
                       TRV_INTS(trv_value_type(matrix)->dims[0], 1));
}

// S h, without forming S. What follows the product runs inside its kernel.
static trv_value *propagate(trv_builder *builder, trv_value *a, trv_value *scale, trv_value *h) {
    trv_value *scaled = trv_mul(builder, h, scale);
    return trv_mul(builder, trv_add(builder, multiply(builder, a, scaled), scaled), scale);
}

static trv_status build(trv_runtime *runtime, trv_tensor *const *inputs,
                        trv_function **out_function) {
    trv_builder *builder = NULL;
    trv_status status = trv_builder_create(runtime, &builder);
    if (status) {
        return status;
    }

    trv_value *a = trv_input(builder, "a", *trv_tensor_type(inputs[0]));
    trv_value *x = trv_input(builder, "x", *trv_tensor_type(inputs[1]));
    trv_value *w1 = trv_input(builder, "w1", *trv_tensor_type(inputs[2]));
    trv_value *w2 = trv_input(builder, "w2", *trv_tensor_type(inputs[3]));

    trv_value *degrees = trv_add(builder, row_sums(builder, a), trv_scalar(builder, TRV_F32, 1));
    trv_value *scale = trv_rsqrt(builder, degrees);
    trv_value *h = trv_div(builder, multiply(builder, x, w1), row_sums(builder, x));
    h = trv_relu(builder, propagate(builder, a, scale, h));
    trv_output(builder, "logits", propagate(builder, a, scale, trv_matmul(builder, h, w2)));

    status = trv_builder_finish(builder, out_function);
    trv_builder_release(builder);
    return status;
}

static trv_status run(trv_runtime *runtime, trv_tensor *const *inputs, trv_tensor **out_logits) {
    trv_function *function = NULL;
    trv_module *module = NULL;
    trv_session *session = NULL;
    trv_executable *executable = NULL;
    trv_status status = build(runtime, inputs, &function);
    status = status ? status : trv_module_from_function(function, &module);
    status = status ? status : trv_session_open(runtime, NULL, &session);
    status = status ? status : trv_session_compile(session, module, NULL, &executable);
    status =
        status ? status : trv_executable_run(executable, inputs, INPUT_COUNT, out_logits, 1, NULL);

    trv_executable_release(executable);
    trv_session_release(session);
    trv_module_release(module);
    trv_function_release(function);
    return status;
}

int main(int count, char **arguments) {
    if (count != INPUT_COUNT + 2) {
        fprintf(stderr, "usage: %s A.mtx X.mtx w1.npy w2.npy logits.npy\n", arguments[0]);
        return 2;
    }

    trv_sparse_options options;
    trv_sparse_options_init(&options);
    options.format = TRV_FORMAT_CSR;
    options.dtype = TRV_F32;

    trv_runtime *runtime = NULL;
    trv_tensor *inputs[INPUT_COUNT] = {NULL};
    trv_tensor *logits = NULL;
    trv_status status = trv_runtime_create(NULL, &runtime);
    for (int i = 0; i < INPUT_COUNT && !status; i++) {
        status = i < 2 ? trv_sparse_load(runtime, arguments[i + 1], &options, &inputs[i])
                       : trv_npy_load(runtime, arguments[i + 1], &inputs[i]);
    }
    status = status ? status : run(runtime, inputs, &logits);
    status = status ? status : trv_npy_save(logits, arguments[INPUT_COUNT + 1]);
    if (status) {
        fprintf(stderr, "%s\n", trv_status_message(status));
    }

    for (int i = 0; i < INPUT_COUNT; i++) {
        trv_tensor_release(inputs[i]);
    }
    trv_tensor_release(logits);
    trv_runtime_release(runtime);
    trv_status_release(status);
    return status != TRV_OK;
}
