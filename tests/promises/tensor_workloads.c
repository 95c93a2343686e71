// Workloads on graphs, streams and sparse tensors.
#include "base/file_output.h"
#include "promises/workloads.h"

enum {
    WIDTH = 64,
    LATEST_PLANS = 32, // That an executable keeps.
    VERTICES = 200,
    EDGES = 600,
};

static trv_runtime *runtime_of(const client *self) {
    return trv_session_runtime(self->shared.session);
}

static trv_value *layer(trv_builder *g, trv_value *x, trv_value *weights) {
    return trv_softmax(g, trv_add(g, trv_relu(g, trv_linear(g, x, weights, NULL)), x), 1);
}

static trv_status build_layer(trv_runtime *runtime, trv_function **out_function) {
    trv_builder *g = NULL;
    TRV_TRY(trv_builder_create(runtime, &g));
    trv_value *x = trv_input(g, "x", TRV_TYPE(TRV_F32, trv_builder_symbol(g), WIDTH));
    trv_output(g, "y", layer(g, x, trv_input(g, "w", TRV_TYPE(TRV_F32, WIDTH, WIDTH))));
    trv_status status = trv_builder_finish(g, out_function);
    trv_builder_release(g);
    return status;
}

static trv_status prepare_graph(client *self) {
    trv_tensor *constants[2] = {0};
    TRV_TRY(random_matrix(self, WIDTH, WIDTH, &constants[1]));
    MAKE(self, function, open, build_layer, runtime_of(self));
    MAKE(self, function, bound, trv_function_bind, open, constants, 2);
    MAKE(self, module, module, trv_module_create, runtime_of(self));
    STEP(self, trv_module_add(module, "main", bound));

    const char *path = client_path(self, "layer.json");
    shared_objects *shared = &self->shared;
    STEP(self, trv_module_save(module, "json", path, NULL));
    STEP(self, trv_module_load(runtime_of(self), path, NULL, &shared->module));
    STEP(self, trv_session_compile(shared->session, shared->module, NULL, &shared->executable));
    return TRV_OK;
}

static void ignore_outcome(void *user, trv_status outcome) {
    (void)user;
    (void)outcome;
}

static trv_status run_later(trv_executable *executable, trv_tensor *x, trv_tensor **out_y) {
    trv_event *event = NULL;
    TRV_TRY(trv_executable_start(executable, &x, 1, out_y, 1, NULL, &event));
    trv_status listening = trv_event_on_done(event, ignore_outcome, NULL);
    trv_status status = trv_event_wait(event);
    trv_status_release(status ? listening : TRV_OK);
    status = status ? status : listening;
    trv_event_release(event);
    if (status) {
        trv_tensor_release(*out_y);
        *out_y = NULL;
    }
    return status;
}

static trv_status run_now(trv_executable *executable, trv_tensor *x, trv_tensor **out_y) {
    return trv_executable_run(executable, &x, 1, out_y, 1, NULL);
}

static void skip_segment(void *user, const trv_segment_report *segment) {
    (void)user;
    (void)segment;
}

static trv_status describe_graph(client *self) {
    trv_type type = TRV_TYPE(TRV_F32, 100, WIDTH);
    trv_executable *executable = self->shared.executable;
    MAKE(self, tensor, plan, trv_executable_print_plan, executable, &type, 1, NULL);
    STEP(self, trv_executable_list_segments(executable, &type, 1, NULL, skip_segment, NULL));
    MAKE(self, tensor, listing, trv_module_print, self->shared.module);
    note_tensor(self, listing);

    MAKE(self, function, fixed, trv_function_specialize, trv_module_find(self->shared.module, NULL),
         &type, 1);
    MAKE(self, module, module, trv_module_from_function, fixed);
    MAKE(self, tensor, dot, trv_module_export, module, "dot", NULL);
    MAKE(self, tensor, text, trv_module_export, module, "stablehlo", NULL);
    note_tensor(self, dot);
    note_tensor(self, text);
    return TRV_OK;
}

// Clients ask for more shapes than are kept, and so push out one another's plans while those run.
// Two shapes are enough to hinder.
static trv_status use_graph(client *self) {
    trv_executable *executable = self->shared.executable;
    watched_allocator *hindrance = self->hindrance;
    for (size_t i = 0; i < LATEST_PLANS + 8; i++) {
        self->hindrance = i < 2 ? hindrance : NULL;
        trv_tensor *x = NULL;
        TRV_TRY(random_matrix(self, (int64_t)((i + 7 * self->variant) % 50) + 1, WIDTH, &x));
        MAKE(self, tensor, y, (i % 2 ? run_later : run_now), executable, x);
        note_tensor(self, y);
    }
    self->hindrance = hindrance;
    return describe_graph(self);
}

const workload graph_workload = {prepare_graph, use_graph};

static trv_status prepare_stream(client *self) {
    const char *path = client_path(self, "weights.npy");
    trv_tensor *weights = NULL;
    TRV_TRY(random_matrix(self, WIDTH, WIDTH, &weights));
    STEP(self, trv_npy_save(weights, path));
    STEP(self, trv_npy_load(runtime_of(self), path, &self->shared.tensor));

    // A TensorProto with the dimension 2, the type f32, and the raw bytes of 1 and 2.
    static const char proto[] = "\x08\x02\x10\x01\x4A\x08\0\0\x80\x3F\0\0\0\x40";
    path = client_path(self, "pair.pb");
    assert_ok(trv_file_write(&trv_system_allocator, path, (trv_string){proto, sizeof proto - 1}));
    MAKE(self, tensor, pair, trv_onnx_load_tensor, runtime_of(self), path);
    MAKE(self, tensor, view, trv_tensor_borrow, runtime_of(self), *trv_tensor_type(pair),
         trv_tensor_data(pair), trv_tensor_size(pair), NULL, NULL);
    assert_memory_equal(trv_tensor_data(view), ((float[]){1, 2}), 2 * sizeof(float));
    return TRV_OK;
}

// A value keeps its failure, so trying again means recording again.
static trv_status apply_eagerly(trv_stream *stream, trv_tensor *x, trv_tensor *weights,
                                trv_tensor **out_y) {
    trv_builder *g = trv_stream_builder(stream);
    size_t scope = trv_scope_begin(g);
    trv_status status =
        trv_stream_read(stream, layer(g, trv_constant(g, x), trv_constant(g, weights)), out_y);
    trv_scope_end(g, scope, NULL);
    return status;
}

static trv_status capture(trv_stream *stream, trv_tensor *weights, trv_module **out_module) {
    trv_builder *g = trv_stream_builder(stream);
    size_t scope = trv_scope_begin(g);
    trv_value *x = trv_constant(g, weights);
    trv_status status = x ? trv_capture_begin(stream) : trv_builder_status(g);
    if (!status) {
        trv_value *y = layer(g, x, trv_constant(g, weights));
        status = trv_capture_end(stream, &x, 1, &y, 1, out_module);
    }
    trv_scope_end(g, scope, NULL);
    return status;
}

static trv_status use_stream(client *self) {
    MAKE(self, stream, stream, trv_stream_create, self->shared.session, NULL);
    trv_tensor *x = NULL;
    TRV_TRY(random_matrix(self, 40, WIDTH, &x));
    for (int round = 0; round < 3; round++) {
        MAKE(self, tensor, y, apply_eagerly, stream, x, self->shared.tensor);
        note_tensor(self, y);
        x = y;
    }

    MAKE(self, module, module, capture, stream, self->shared.tensor);
    MAKE(self, tensor, json, trv_module_export, module, "json", NULL);
    note_tensor(self, json);
    STEP(self, trv_stream_flush(stream));
    return TRV_OK;
}

const workload stream_workload = {prepare_stream, use_stream};

static trv_status prepare_sparse(client *self) {
    int64_t indices[2 * EDGES];
    float values[EDGES];
    uint64_t seed = 1;
    for (size_t i = 0; i < EDGES; i++) {
        indices[2 * i] = (int64_t)random_below(&seed, VERTICES);
        indices[2 * i + 1] = (int64_t)random_below(&seed, VERTICES);
        values[i] = random_float(&seed);
    }

    trv_type type = {TRV_F32, TRV_SPARSE, 2, {VERTICES, VERTICES}};
    MAKE(self, tensor, listed, trv_sparse_from_entries, runtime_of(self), type, indices, values,
         EDGES, NULL);
    const char *path = client_path(self, "graph.mtx");
    trv_sparse_options options = {sizeof options, .dtype = TRV_F32};
    STEP(self, trv_sparse_save(listed, path));
    STEP(self, trv_sparse_load(runtime_of(self), path, &options, &self->shared.tensor));
    return TRV_OK;
}

static trv_status write_entries(client *self) {
    trv_type type = {TRV_F32, TRV_SPARSE, 3, {9, 9, 9}};
    MAKE(self, tensor, cube, trv_sparse_create, runtime_of(self), type, NULL);
    for (int64_t i = 0; i < 18; i++) {
        STEP(self, trv_sparse_write(cube, 0, (int64_t[]){i * 5 % 9, i / 2, 8}, &(float){i + 1}));
        if (i == 9) {
            STEP(self, trv_sparse_freeze(cube));
            STEP(self, trv_sparse_thaw(cube));
        }
    }
    STEP(self, trv_sparse_freeze(cube));

    const char *path = client_path(self, "cube.tns");
    STEP(self, trv_sparse_save(cube, path));
    MAKE(self, tensor, loaded, trv_sparse_load, runtime_of(self), path, NULL);
    note_tensor(self, loaded);

    STEP(self, trv_sparse_clear(cube));
    STEP(self, trv_sparse_freeze(cube));
    note_tensor(self, cube);
    return TRV_OK;
}

static trv_status use_sparse(client *self) {
    trv_tensor *graph = self->shared.tensor;
    trv_sparse_arrays arrays;
    STEP(self, trv_sparse_get_arrays(graph, &arrays));
    MAKE(self, tensor, borrowed, trv_sparse_borrow, runtime_of(self), *trv_tensor_type(graph),
         &arrays, NULL, NULL);

    trv_tensor *features = NULL;
    TRV_TRY(random_matrix(self, VERTICES, WIDTH, &features));
    trv_sparse_options rows = {sizeof rows, TRV_FORMAT_CSR};
    trv_einsum_options options = {sizeof options, .result = &rows};
    const trv_tensor *operands[] = {borrowed, graph, features};
    MAKE(self, tensor, square, trv_einsum, "ij,jk->ik", operands, 2, &options);
    MAKE(self, tensor, mixed, trv_einsum, "ij,jk->ik", operands + 1, 2, NULL);
    MAKE(self, tensor, filled, trv_sparse_with_fill, graph, &(float){2});
    MAKE(self, tensor, common, trv_sparse_intersect, TRV_COMBINE_MUL, graph, square, NULL);
    MAKE(self, tensor, tree, trv_sparse_print, common, 3);
    note_tensor(self, tree);
    note_tensor(self, common);
    note_tensor(self, square);
    note_tensor(self, mixed);
    note_tensor(self, filled);
    return write_entries(self);
}

const workload sparse_workload = {prepare_sparse, use_sparse};
