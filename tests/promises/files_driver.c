// files_driver graph|model PATH...: loads and runs each, once in peace and once with every step
// failing in every way first. Prints a line for each, and fails if any has other results or leaks.
#include <stdio.h>

#include "base/arithmetic.h"
#include "promises/workloads.h"
#include "tensor/tensor.h"

enum {
    MOST_PORTS = 32,
    MOST_STEPS = 200,
    SIZE_FOR_SYMBOLS = 3,
};

static trv_status count_down(void *steps_left) {
    return --*(int *)steps_left > 0 ? TRV_OK : trv_status_create(TRV_CANCELLED, "too many steps");
}

// Small numbers, which also serve as indices and sizes.
static trv_status make_input(client *self, trv_type type, trv_tensor **out_tensor) {
    for (int axis = 0; axis < type.rank; axis++) {
        type.dims[axis] = trv_dim_is_symbol(type.dims[axis]) ? SIZE_FOR_SYMBOLS : type.dims[axis];
    }
    MAKE(self, tensor, input, trv_tensor_create, trv_session_runtime(self->shared.session), type,
         NULL, 0);

    size_t count = trv_dtype_is(type.dtype, TRV_KIND_PLAIN) ? trv_type_elements(&type) : 0;
    for (size_t i = 0; i < count; i++) {
        trv_element_set_i64(type.dtype, input->data, i, (int64_t)((i + 1) % 2));
    }
    *out_tensor = input;
    return TRV_OK;
}

static trv_status run_graph(client *self, const char *path) {
    shared_objects *own = &self->shared;
    STEP(self, trv_module_load(trv_session_runtime(own->session), path, NULL, &own->module));
    MAKE(self, tensor, json, trv_module_export, own->module, "json", NULL);
    note_tensor(self, json);
    STEP(self, trv_session_compile(own->session, own->module, NULL, &own->executable));

    size_t input_count = 0;
    size_t output_count = 0;
    const trv_function *function = trv_module_find(own->module, NULL);
    const trv_port *ports = trv_function_inputs(function, &input_count);
    trv_function_outputs(function, &output_count);
    TRV_REQUIRE(TRV_MAX(input_count, output_count) <= MOST_PORTS, TRV_UNSUPPORTED,
                "too many ports");

    trv_tensor *inputs[MOST_PORTS] = {0};
    trv_tensor *outputs[MOST_PORTS] = {0};
    for (size_t i = 0; i < input_count; i++) {
        TRV_TRY(make_input(self, ports[i].type, &inputs[i]));
    }
    STEP(self,
         trv_executable_run(own->executable, inputs, input_count, outputs, output_count,
                            &(trv_run_options){sizeof(trv_run_options), .user = &(int){MOST_STEPS},
                                               .poll = count_down}));
    for (size_t i = 0; i < output_count; i++) {
        own_tensor(self, outputs[i]);
        note_tensor(self, outputs[i]);
    }

    MAKE(self, tensor, text, trv_module_export, own->module, "stablehlo", NULL);
    note_tensor(self, text);
    return TRV_OK;
}

static trv_status run_model(client *self, const char *path) {
    STEP(self, trv_model_load(self->shared.session, path, NULL, &self->shared.model));
    MAKE(self, context, context, trv_context_create, self->shared.model, NULL);
    STEP(self, trv_context_prefill(context, (int32_t[]){1, 0, 2}, 3));
    STEP(self, trv_context_decode(context, &(int32_t){0}));
    note_bytes(self, trv_context_logits(context),
               trv_model_get_info(self->shared.model)->vocabulary_size * sizeof(float));
    return TRV_OK;
}

// A file may be refused, but then with the same message.
static client run_file(bool is_graph, const char *path, watched_allocator *watched, bool hinders) {
    trv_runtime *runtime = test_runtime(1, watched);
    client self;
    client_start(&self, NULL, 0);
    self.hindrance = hinders ? watched : NULL;
    assert_ok(trv_session_open(runtime, NULL, &self.shared.session));

    trv_status status = (is_graph ? run_graph : run_model)(&self, path);
    note_bytes(&self, trv_status_message(status), strlen(trv_status_message(status)));
    if (status && hinders) {
        printf("(%.200s) ", trv_status_message(status));
    }
    trv_status_release(status);
    client_end(&self);
    trv_runtime_release(runtime);
    return self;
}

int main(int argc, char **argv) {
    bool is_graph = argc > 1 && strcmp(argv[1], "graph") == 0;
    bool has_fault = false;
    for (int i = 2; i < argc; i++) {
        printf("%s: ", argv[i]);
        fflush(stdout);

        // A graph that draws random numbers has no one result.
        watched_allocator watched;
        uint64_t expected = run_file(is_graph, argv[i], &watched, false).digest;
        bool is_repeatable = run_file(is_graph, argv[i], &watched, false).digest == expected;
        client hindered = run_file(is_graph, argv[i], &watched, true);
        bool differs = is_repeatable && hindered.digest != expected;

        printf("%zu failures%s%s\n", hindered.failures, differs ? ", DIFFERS" : "",
               watched.live ? ", LEAKS" : "");
        has_fault |= differs || watched.live;
    }
    return has_fault;
}
