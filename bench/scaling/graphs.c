// Graphs of several shapes, through every way in and out. Their tensors are tiny, so that what is
// measured is the handling of nodes.
#include "onnx_writer.h"

#define ROW TRV_TYPE(TRV_F32, 1, 4)

typedef struct graph {
    trial *run;
    trv_builder *builder;
    trv_value **values; // Room for one of each node.
} graph;

typedef struct graph_shape {
    const char *name;
    void (*build)(const graph *self, size_t nodes);
    bool updates_inputs; // Each is donated, and bound as the output in its place.
    bool has_regions;    // And so is not written as ONNX.
    bool has_symbols;    // And so is written only as JSON, and is not streamed.
} graph_shape;

static trv_tensor *new_row(trial *run, size_t seed) {
    const float elements[] = {2, 1, 0, (float)seed * 0x1p-20F};
    trv_tensor *tensor = NULL;
    require(trv_tensor_create(run->runtime, ROW, elements, sizeof elements, &tensor));
    return tensor;
}

static trv_value *constant(const graph *self, size_t seed) {
    trv_tensor *tensor = new_row(self->run, seed);
    trv_value *value = trv_constant(self->builder, tensor);
    trv_tensor_release(tensor);
    return value;
}

static trv_value *input(const graph *self) {
    return trv_input(self->builder, NULL, ROW);
}

static void build_chain(const graph *self, size_t nodes) {
    trv_value *x = input(self);
    for (size_t i = 0; i < nodes; i += 2) {
        x = trv_add(self->builder, x, trv_tanh(self->builder, x));
    }
    trv_output(self->builder, NULL, x);
}

// Every branch is alive at once.
static void build_fan(const graph *self, size_t nodes) {
    trv_value *x = input(self);
    for (size_t i = 0; i < nodes / 2; i++) {
        self->values[i] = trv_mul(self->builder, x, constant(self, i));
    }
    trv_output(self->builder, NULL, trv_concat(self->builder, self->values, nodes / 2, 0));
}

static void build_inputs(const graph *self, size_t nodes) {
    trv_value *sum = input(self);
    for (size_t i = 0; i < nodes; i++) {
        sum = trv_add(self->builder, sum, input(self));
    }
    trv_output(self->builder, NULL, sum);
}

static void build_outputs(const graph *self, size_t nodes) {
    trv_value *x = input(self);
    for (size_t i = 0; i < nodes; i++) {
        x = trv_tanh(self->builder, x);
        trv_output(self->builder, NULL, x);
    }
}

static void build_constants(const graph *self, size_t nodes) {
    trv_value *x = input(self);
    for (size_t i = 0; i < nodes; i += 3) {
        x = trv_add(self->builder, x, trv_tanh(self->builder, constant(self, i)));
    }
    trv_output(self->builder, NULL, x);
}

// As an optimizer's step does.
static void build_updates(const graph *self, size_t nodes) {
    for (size_t i = 0; i < nodes; i++) {
        trv_output(self->builder, NULL, trv_tanh(self->builder, input(self)));
    }
}

// A chain of reshapes, each of which has another user too.
static void build_views(const graph *self, size_t nodes) {
    trv_value *view = input(self);
    trv_value *sum = view;
    for (size_t i = 0; i < nodes; i += 3) {
        view = trv_reshape(self->builder, view, TRV_INTS(2, 2));
        view = trv_reshape(self->builder, view, TRV_INTS(1, 4));
        sum = trv_mul(self->builder, sum, view);
    }
    trv_output(self->builder, NULL, sum);
}

static trv_value *largest_as(trv_builder *builder, trv_value *x, trv_dtype dtype) {
    return trv_convert(builder, trv_reduce(builder, TRV_REDUCE_MAX, x, TRV_INTS(0, 1), false),
                       dtype);
}

static void build_branches(const graph *self, size_t nodes) {
    trv_value *x = input(self);
    trv_value *index = largest_as(self->builder, x, TRV_I32);
    for (size_t i = 0; i < nodes; i += 3) {
        trv_builder *branches[] = {trv_region(self->builder), trv_region(self->builder)};
        trv_output(branches[0], NULL, trv_tanh(branches[0], x));
        trv_output(branches[1], NULL, trv_neg(branches[1], x));
        trv_case(self->builder, index, branches, 2, &x, 1);
    }
    trv_output(self->builder, NULL, x);
}

// One loop carries them all. Its condition is false at once.
static void build_loop(const graph *self, size_t nodes) {
    trv_builder *condition = trv_region(self->builder);
    trv_builder *body = trv_region(self->builder);
    trv_output(condition, NULL, trv_scalar(condition, TRV_BOOL, 0));
    for (size_t i = 0; i < nodes / 2; i++) {
        self->values[i] = input(self);
        trv_input(condition, NULL, ROW);
        trv_output(body, NULL, trv_tanh(body, trv_input(body, NULL, ROW)));
    }

    trv_while(self->builder, condition, body, self->values, nodes / 2, self->values);
    for (size_t i = 0; i < nodes / 2; i++) {
        trv_output(self->builder, NULL, self->values[i]);
    }
}

// Every tenth node has a shape that depends on data.
static void build_stages(const graph *self, size_t nodes) {
    trv_builder *builder = self->builder;
    trv_value *x = input(self);
    for (size_t i = 0; i < nodes; i += 10) {
        int64_t length = trv_value_to_dim(builder, largest_as(builder, x, TRV_I64));
        trv_value *range = trv_iota(builder, TRV_TYPE(TRV_F32, 1, length), 1);
        x = trv_max(builder, x, largest_as(builder, trv_tanh(builder, range), TRV_F32));
    }
    trv_output(builder, NULL, x);
}

static const graph_shape shapes[] = {
    {"chain", build_chain},
    {"fan", build_fan},
    {"inputs", build_inputs},
    {"outputs", build_outputs},
    {"constants", build_constants},
    {"updates", build_updates, .updates_inputs = true},
    {"views", build_views},
    {"branches", build_branches, .has_regions = true},
    {"loop", build_loop, .has_regions = true},
    {"stages", build_stages, .has_symbols = true},
    {NULL},
};

static void measure_load(trial *run, const char *step, const void *data, size_t size) {
    trv_module *module = NULL;
    STEP(run, step) {
        require(trv_module_parse(run->runtime, data, size, NULL, &module));
    }
    trv_module_release(module);
}

static void measure_format(trial *run, const trv_module *module, const char *format,
                           const char *export_step, const char *load_step) {
    trv_tensor *text = NULL;
    STEP(run, export_step) {
        require(trv_module_export(module, format, NULL, &text));
    }
    measure_load(run, load_step, trv_tensor_data(text), trv_tensor_size(text));
    trv_tensor_release(text);
}

static void measure_runs(trial *run, const graph_shape *shape, const trv_module *module,
                         trv_tensor **inputs) {
    const trv_function *function = trv_module_find(module, NULL);
    trv_tensor **outputs = trial_allocate(run, function->output_count, sizeof *outputs);
    trv_use *uses = trial_allocate(run, function->input_count, sizeof *uses);
    for (size_t i = 0; shape->updates_inputs && i < function->input_count; i++) {
        uses[i] = TRV_READ_WRITE;
        outputs[i] = trv_tensor_retain(inputs[i]);
    }

    trv_executable *executable = NULL;
    STEP(run, "Compile") {
        require(trv_session_compile(run->session, module, NULL, &executable));
    }

    trv_run_options options;
    trv_run_options_init(&options);
    options.uses = uses;
    for (int i = 0; i < 2; i++) {
        STEP(run, i == 0 ? "Plan and run" : "Run again") {
            require(trv_executable_run(executable, inputs, function->input_count, outputs,
                                       function->output_count, &options));
        }
    }

    for (size_t i = 0; i < function->output_count; i++) {
        trv_tensor_release(outputs[i]);
    }
    trv_executable_release(executable);
}

static void measure_stream(trial *run, const trv_function *function, trv_tensor **inputs) {
    trv_value **arguments = trial_allocate(run, function->input_count, sizeof *arguments);
    trv_value **results = trial_allocate(run, function->output_count, sizeof *results);
    trv_stream *stream = NULL;
    require(trv_stream_create(run->session, NULL, &stream));

    trv_builder *builder = trv_stream_builder(stream);
    trv_tensor *first = NULL;
    STEP(run, "Stream") {
        for (size_t i = 0; i < function->input_count; i++) {
            arguments[i] = trv_constant(builder, inputs[i]);
        }
        trv_call(builder, function, arguments, function->input_count, results,
                 function->output_count);
        require(trv_stream_read(stream, results[0], &first));
    }
    trv_tensor_release(first);
    trv_stream_release(stream);
}

static void run_graph(trial *run, size_t index) {
    const graph_shape *shape = &shapes[index];
    graph self = {run, NULL, trial_allocate(run, run->size, sizeof *self.values)};
    trv_function *function = NULL;
    STEP(run, "Build") {
        require(trv_builder_create(run->runtime, &self.builder));
        shape->build(&self, run->size);
        require(trv_builder_finish(self.builder, &function));
        trv_builder_release(self.builder);
    }

    trv_module *module = NULL;
    require(trv_module_from_function(function, &module));
    measure_format(run, module, "json", "Export JSON", "Load JSON");
    if (!shape->has_symbols) {
        measure_format(run, module, "stablehlo", "Export StableHLO", "Load StableHLO");
    }
    if (!shape->has_symbols && !shape->has_regions) {
        trv_string model = write_onnx(run, function);
        measure_load(run, "Load ONNX", model.data, model.size);
    }

    trv_tensor **inputs = trial_allocate(run, function->input_count, sizeof *inputs);
    for (size_t i = 0; i < function->input_count; i++) {
        inputs[i] = new_row(run, i);
    }
    measure_runs(run, shape, module, inputs);
    if (!shape->has_symbols) {
        measure_stream(run, function, inputs);
    }

    for (size_t i = 0; i < function->input_count; i++) {
        trv_tensor_release(inputs[i]);
    }
    trv_module_release(module);
    trv_function_release(function);
}

static const char *shape_name(size_t shape) {
    return shapes[shape].name;
}

const job graph_job = {"2,000 nodes", 2000, shape_name, run_graph};
