// Runs many ONNX models in one process, or prints the table of ops.
//
//     onnx_driver THREADS FOLDER...
//
// A folder has model.onnx and the data sets 0, 1, ..., each a folder with input_0.pb and so on. The
// model is compiled once, and each set gets its results as 0.npy, 1.npy, ... A line for each folder
// gives the code of its status and the message.
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "import/onnx/translation.h"

enum {
    MOST_TENSORS = 128
};

static trv_status run_set(trv_runtime *runtime, const trv_function *function,
                          trv_executable *executable, const char *folder) {
    trv_tensor *inputs[MOST_TENSORS] = {NULL};
    trv_tensor *outputs[MOST_TENSORS] = {NULL};
    size_t input_count = 0;
    size_t output_count = 0;
    trv_function_inputs(function, &input_count);
    trv_function_outputs(function, &output_count);
    TRV_REQUIRE(TRV_MAX(input_count, output_count) <= MOST_TENSORS, TRV_OUT_OF_RANGE,
                "too many tensors");

    char path[4200];
    trv_status status = TRV_OK;
    for (size_t i = 0; !status && i < input_count; i++) {
        snprintf(path, sizeof path, "%s/input_%zu.pb", folder, i);
        status = trv_onnx_load_tensor(runtime, path, &inputs[i]);
    }
    if (!status) {
        status = trv_executable_run(executable, inputs, input_count, outputs, output_count, NULL);
    }
    for (size_t i = 0; !status && i < output_count; i++) {
        snprintf(path, sizeof path, "%s/%zu.npy", folder, i);
        status = trv_npy_save(outputs[i], path);
    }

    for (size_t i = 0; i < MOST_TENSORS; i++) {
        trv_tensor_release(inputs[i]);
        trv_tensor_release(outputs[i]);
    }
    return status;
}

static trv_status run_folder(trv_session *session, const char *folder) {
    trv_runtime *runtime = trv_session_runtime(session);
    trv_module *module = NULL;
    trv_executable *executable = NULL;
    char path[4096];
    snprintf(path, sizeof path, "%s/model.onnx", folder);
    TRV_TRY(trv_module_load(runtime, path, NULL, &module));

    trv_status status = trv_session_compile(session, module, NULL, &executable);
    for (int set = 0; !status; set++) {
        snprintf(path, sizeof path, "%s/%d", folder, set);
        if (!trv_path_exists(path)) {
            break;
        }
        status = run_set(runtime, trv_module_find(module, NULL), executable, path);
    }
    trv_executable_release(executable);
    trv_module_release(module);
    return status;
}

static void print_ops(void) {
    for (const trv_onnx_op *const *table = trv_onnx_tables; *table; table++) {
        for (const trv_onnx_op *row = *table; row->name; row++) {
            printf("%s %d %s\n", row->name, row->first_opset, row->attributes);
        }
    }
}

int main(int count, char **arguments) {
    if (count < 2) {
        print_ops();
        return 0;
    }

    trv_runtime_options options;
    trv_runtime_options_init(&options);
    options.thread_count = strtoul(arguments[1], NULL, 10);
    trv_runtime *runtime = NULL;
    trv_session *session = NULL;
    if (trv_runtime_create(&options, &runtime) || trv_session_open(runtime, "cpu", &session)) {
        return 1;
    }

    for (int i = 2; i < count; i++) {
        trv_status status = run_folder(session, arguments[i]);
        printf("%d %s\n", (int)trv_status_code(status), status ? trv_status_message(status) : "");
        fflush(stdout);
        trv_status_release(status);
    }
    trv_session_release(session);
    trv_runtime_release(runtime);
    return 0;
}
