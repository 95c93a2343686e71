// The targets for graphs. What is accepted is printed, written out, compiled and run.
#include "fuzz/fuzz.h"
#include "ir/function.h"
#include "tensor/tensor.h"

enum {
    MOST_PORTS = 16,
    MOST_STEPS = 500,
    SIZE_FOR_SYMBOLS = 3,
    MOST_ELEMENTS = 1 << 16,
};

// A graph may rightly ask for any amount of work, which would look like a hang.
static bool is_brief(const trv_function *function) {
    for (size_t i = 0; i < function->node_count; i++) {
        const trv_node *node = function->nodes[i];
        for (size_t k = 0; k < node->output_count; k++) {
            const trv_type *type = &node->outputs[k].type;
            if (trv_type_is_static(type) && trv_type_elements(type) > MOST_ELEMENTS) {
                return false;
            }
        }
        for (size_t k = 0; k < node->region_count; k++) {
            if (!is_brief(node->regions[k].function)) {
                return false;
            }
        }
    }
    return true;
}

// Small numbers of both signs, which also serve as indices and sizes.
static bool make_input(trv_type type, trv_tensor **out_tensor) {
    for (int axis = 0; axis < type.rank; axis++) {
        type.dims[axis] = trv_dim_is_symbol(type.dims[axis]) ? SIZE_FOR_SYMBOLS : type.dims[axis];
    }
    if (!succeeds(trv_tensor_create(fuzz_runtime, type, NULL, 0, out_tensor))) {
        return false;
    }

    size_t count = trv_dtype_is(type.dtype, TRV_KIND_PLAIN) ? trv_type_elements(&type) : 0;
    for (size_t i = 0; i < count && i < MOST_ELEMENTS; i++) {
        trv_element_set_i64(type.dtype, (*out_tensor)->data, i, 2 - (int64_t)(i % 4));
    }
    return true;
}

// A loop may rightly go on for ever.
static trv_status count_down(void *steps_left) {
    return --*(int *)steps_left > 0 ? TRV_OK : trv_status_create(TRV_CANCELLED, "too many steps");
}

static void compile_and_run(const trv_module *module, const trv_function *function) {
    trv_executable *executable = NULL;
    trv_tensor *inputs[MOST_PORTS] = {0};
    trv_tensor *outputs[MOST_PORTS] = {0};

    trv_run_options options = {sizeof options, .user = &(int){MOST_STEPS}, .poll = count_down};

    bool is_ready = succeeds(trv_session_compile(fuzz_session, module, NULL, &executable));
    for (size_t i = 0; is_ready && i < function->input_count; i++) {
        is_ready = make_input(function->input_ports[i].type, &inputs[i]);
    }
    if (is_ready) {
        succeeds(trv_executable_run(executable, inputs, function->input_count, outputs,
                                    function->output_count, &options));
    }

    for (size_t i = 0; i < MOST_PORTS; i++) {
        trv_tensor_release(inputs[i]);
        trv_tensor_release(outputs[i]);
    }
    trv_executable_release(executable);
}

static void load_and_run(const char *path) {
    trv_module *module = NULL;
    if (!succeeds(trv_module_load(fuzz_runtime, path, NULL, &module))) {
        return;
    }

    trv_tensor *texts[2] = {0};
    const trv_function *function = trv_module_find(module, NULL);
    succeeds(trv_module_print(module, &texts[0]));
    succeeds(trv_module_export(module, "json", NULL, &texts[1]));
    if (function && function->input_count <= MOST_PORTS && function->output_count <= MOST_PORTS &&
        is_brief(function)) {
        compile_and_run(module, function);
    }

    trv_tensor_release(texts[0]);
    trv_tensor_release(texts[1]);
    trv_module_release(module);
}

// The format is recognised by content, so these differ in their seeds alone.
void fuzz_onnx(trv_string input) {
    load_and_run(write_input("a.onnx", input));
}

void fuzz_stablehlo(trv_string input) {
    load_and_run(write_input("a.mlir", input));
}

void fuzz_module_json(trv_string input) {
    load_and_run(write_input("a.json", input));
}
