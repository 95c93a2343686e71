// The targets for graphs. What is accepted is written out, compiled and run.
#include <math.h>

#include "base/arithmetic.h"
#include "fuzz/fuzz.h"
#include "ir/function.h"
#include "tensor/tensor.h"

enum {
    MOST_PORTS = 32,
    MOST_STEPS = 200,
    SIZE_FOR_SYMBOLS = 3,
    MOST_ELEMENTS = 1 << 14,
};

static trv_type with_numbers(trv_type type) {
    for (int axis = 0; axis < type.rank; axis++) {
        type.dims[axis] = trv_dim_is_symbol(type.dims[axis]) ? SIZE_FOR_SYMBOLS : type.dims[axis];
    }
    return type;
}

static bool is_small(const trv_value *value) {
    trv_type type = with_numbers(value->type);
    return trv_type_elements(&type) <= MOST_ELEMENTS;
}

// A graph may rightly ask for any amount of work, which would look like a hang. A loop can be
// cancelled unless it is in a region that combines or compares elements.
static bool is_brief(const trv_function *function, bool may_loop) {
    bool is_so = true;
    for (size_t i = 0; i < function->input_count; i++) {
        is_so &= is_small(function->inputs[i]);
    }
    for (size_t i = 0; is_so && i < function->node_count; i++) {
        const trv_node *node = function->nodes[i];
        is_so = may_loop || node->op != TRV_OP_WHILE;
        for (size_t k = 0; k < node->output_count; k++) {
            is_so &= is_small(&node->outputs[k]);
        }
        bool is_control = node->op == TRV_OP_WHILE || node->op == TRV_OP_CASE;
        for (size_t k = 0; k < node->region_count; k++) {
            is_so &= is_brief(node->regions[k].function, may_loop && is_control);
        }
    }
    return is_so;
}

// Small numbers of both signs, which also serve as indices and sizes.
static bool make_input(trv_type type, trv_tensor **out_tensor) {
    if (!succeeds(trv_tensor_create(fuzz_runtime, type, NULL, 0, out_tensor))) {
        return false;
    }

    size_t count = trv_dtype_is(type.dtype, TRV_KIND_PLAIN) ? trv_type_elements(&type) : 0;
    for (size_t i = 0; i < count; i++) {
        trv_element_set_i64(type.dtype, (*out_tensor)->data, i, 2 - (int64_t)(i % 4));
    }
    return true;
}

// A loop may rightly go on for ever.
static trv_status count_down(void *steps_left) {
    return --*(int *)steps_left > 0 ? TRV_OK : trv_status_create(TRV_CANCELLED, "too many steps");
}

static bool compile_and_run(const trv_module *module, bool optimizes, trv_tensor **outputs) {
    const trv_function *function = trv_module_find(module, NULL);
    trv_executable *executable = NULL;
    trv_tensor *inputs[MOST_PORTS] = {0};
    trv_run_options run = {sizeof run, .user = &(int){MOST_STEPS}, .poll = count_down};
    trv_compile_options compile;
    trv_compile_options_init(&compile);
    compile.fuse = compile.fold_constants = optimizes;

    bool is_fine = succeeds(trv_session_compile(fuzz_session, module, &compile, &executable));
    for (size_t i = 0; is_fine && i < function->input_count; i++) {
        is_fine = make_input(with_numbers(function->input_ports[i].type), &inputs[i]);
    }
    is_fine = is_fine && succeeds(trv_executable_run(executable, inputs, function->input_count,
                                                     outputs, function->output_count, &run));

    for (size_t i = 0; i < MOST_PORTS; i++) {
        trv_tensor_release(inputs[i]);
    }
    trv_executable_release(executable);
    return is_fine;
}

// Any NaN is as good as another.
static bool have_same_bits(const trv_tensor *a, const trv_tensor *b) {
    trv_dtype dtype = a->type.dtype;
    size_t size = trv_dtype_size(dtype);
    bool is_so = trv_type_equal(&a->type, &b->type);
    for (size_t i = 0; is_so && a->type.storage == TRV_DENSE && i < a->size / size; i++) {
        is_so =
            memcmp((char *)a->data + i * size, (char *)b->data + i * size, size) == 0 ||
            (trv_dtype_is(dtype, TRV_KIND_FLOAT) && isnan(trv_element_get_f64(dtype, a->data, i)) &&
             isnan(trv_element_get_f64(dtype, b->data, i)));
    }
    return is_so;
}

// A sanitizer does not see a kernel read the wrong element, or one that was never written. That
// shows when a second run, with another plan, gives other bits.
static void run_and_compare(const trv_module *module, bool compares) {
    trv_tensor *outputs[2][MOST_PORTS] = {0};
    bool has_both = compile_and_run(module, true, outputs[0]) && compares &&
                    compile_and_run(module, false, outputs[1]);
    for (size_t i = 0; i < MOST_PORTS; i++) {
        insist(!has_both || !outputs[0][i] || have_same_bits(outputs[0][i], outputs[1][i]),
               "fusing and folding change no bit");
        trv_tensor_release(outputs[0][i]);
        trv_tensor_release(outputs[1][i]);
    }
}

// Only the custom ops that an importer has made keep JSON from being read back.
static void write_out(const trv_module *module, const char *format) {
    trv_tensor *text = NULL;
    if (succeeds(format ? trv_module_export(module, format, NULL, &text)
                        : trv_module_print(module, &text)) &&
        format && strcmp(format, "json") == 0) {
        trv_module *copy = NULL;
        trv_status status = trv_module_parse(fuzz_runtime, text->data, text->size, NULL, &copy);
        trv_code code = trv_status_code(status);
        insist(succeeds(status) || code == TRV_UNSUPPORTED || code == TRV_OUT_OF_MEMORY,
               "the JSON of a module is read back");
        trv_module_release(copy);
    }
    trv_tensor_release(text);
}

// Beside one run, an input gets one of the other checks, which its size picks.
static void load_and_run(const char *name, trv_string input) {
    static const char *const formats[] = {NULL, "json", "stablehlo", "dot"};
    trv_module *module = NULL;
    if (!succeeds(trv_module_load(fuzz_runtime, write_input(name, input), NULL, &module))) {
        return;
    }

    const trv_function *function = trv_module_find(module, NULL);
    if (function && function->input_count <= MOST_PORTS && function->output_count <= MOST_PORTS &&
        is_brief(function, true)) {
        size_t choice = input.size % (TRV_COUNT_OF(formats) + 3);
        if (choice < TRV_COUNT_OF(formats)) {
            write_out(module, formats[choice]);
        }
        // The op rng draws anew in each run.
        bool is_repeatable = trv_string_find(input, trv_string_of("rng"), 0) == SIZE_MAX;
        run_and_compare(module, choice >= TRV_COUNT_OF(formats) && is_repeatable);
    }
    trv_module_release(module);
}

// The format is recognised by content, so these differ in their seeds alone.
void fuzz_onnx(trv_string input) {
    load_and_run("a.onnx", input);
}

void fuzz_stablehlo(trv_string input) {
    load_and_run("a.mlir", input);
}

void fuzz_module_json(trv_string input) {
    load_and_run("a.json", input);
}

void fuzz_onnx_tensor(trv_string input) {
    trv_tensor *tensor = NULL;
    succeeds(trv_onnx_load_tensor(fuzz_runtime, write_input("a.pb", input), &tensor));
    trv_tensor_release(tensor);
}
