// Streams and captures, dense and sparse, on the device of TRIVET_TEST_DEVICE.
#include "runtime/stream/stream.h"
#include "support/graph.h"

typedef struct eager {
    test_graph *test;
    trv_stream *stream;
    trv_builder *g;
} eager;

static eager start(size_t queue_limit) {
    eager self = {test_graph_start_on(test_device(), 2)};
    trv_stream_options options = {sizeof options, queue_limit};
    assert_ok(trv_stream_create(self.test->session, &options, &self.stream));
    self.g = trv_stream_builder(self.stream);
    return self;
}

static void end(eager *self) {
    trv_stream_release(self->stream);
    test_graph_end(self->test);
}

static trv_tensor *value_of(eager *self, trv_value *value) {
    trv_tensor *tensor = NULL;
    assert_ok(trv_stream_read(self->stream, value, &tensor));
    return test_adopt(self->test, tensor);
}

static trv_tensor *dense(eager *self, const double *elements, size_t count) {
    return test_tensor(self->test, TRV_TYPE(TRV_F32, 2, 2), elements, count);
}

static trv_tensor *converted(eager *self, trv_tensor *tensor, const char *format) {
    trv_sparse_options options = {sizeof options, format};
    trv_tensor *result = NULL;
    assert_ok(trv_sparse_convert(tensor, &options, &result));
    return test_adopt(self->test, result);
}

static trv_tensor *sparse(eager *self, const double *elements, size_t count) {
    return converted(self, dense(self, elements, count), TRV_FORMAT_CSR);
}

static void assert_matrix(eager *self, trv_tensor *tensor, trv_storage storage,
                          const double *elements, size_t count) {
    assert_int_equal(tensor->type.storage, storage);
    tensor = storage == TRV_SPARSE ? converted(self, tensor, TRV_FORMAT_DENSE)
                                   : test_on_host(self->test, tensor);
    assert_elements(tensor, TRV_TYPE(TRV_F32, 2, 2), elements, count);
}

// Compiles the capture as it comes back from JSON.
static trv_executable *complete(eager *self, trv_value *const *inputs, size_t count,
                                trv_value *output) {
    trv_module *module = NULL;
    trv_tensor *json = NULL;
    assert_ok(trv_capture_end(self->stream, inputs, count, &output, 1, &module));
    assert_ok(trv_module_export(module, "json", NULL, &json));
    trv_module_release(module);

    test_adopt(self->test, json);
    assert_ok(trv_module_parse(self->test->runtime, json->data, json->size, NULL, &module));
    trv_executable *executable = test_compile_function(self->test, trv_module_find(module, NULL));
    trv_module_release(module);
    return executable;
}

static trv_tensor *run(eager *self, trv_executable *executable, trv_tensor *const *inputs,
                       size_t count) {
    trv_tensor *result = NULL;
    assert_ok(trv_executable_run(executable, inputs, count, &result, 1, NULL));
    return test_adopt(self->test, result);
}

static void a_loop_carries_its_state_and_compiles_once(void **state) {
    (void)state;
    eager self = start(100);
    trv_builder *g = self.g;
    trv_tensor *first = test_random(self.test, TRV_TYPE(TRV_I32, 30000));
    trv_value *x = trv_value_retain(trv_constant(g, first));

    for (int step = 1; step <= 4; step++) {
        size_t scope = trv_scope_begin(g);
        trv_value *next = trv_value_retain(trv_add(g, x, trv_integer(g, TRV_I32, step)));
        trv_scope_end(g, scope, NULL);
        trv_value_release(x);
        x = next;
        assert_ok(trv_stream_flush(self.stream));
    }

    trv_tensor *last = value_of(&self, x);
    for (size_t i = 0; i < 30000; i++) {
        assert_true(element_of(last, i) == element_of(first, i) + 10);
    }
    assert_int_equal(self.stream->cache.compile_count, 1);
    trv_value_release(x);
    end(&self);
}

static void a_capture_takes_earlier_results_as_constants(void **state) {
    (void)state;
    eager self = start(100);
    trv_builder *g = self.g;
    trv_value *weights = trv_neg(g, trv_constant(g, dense(&self, ELEMENTS(-1, -2, 3, -4))));

    assert_ok(trv_capture_begin(self.stream));
    trv_value *x = trv_constant(g, dense(&self, ELEMENTS(0, 0, 0, 0)));
    trv_executable *executable = complete(&self, &x, 1, trv_relu(g, trv_matmul(g, x, weights)));

    trv_tensor *input = dense(&self, ELEMENTS(1, 1, 5, 1));
    assert_matrix(&self, run(&self, executable, &input, 1), TRV_DENSE, ELEMENTS(0, 6, 2, 14));
    end(&self);
}

static void sparse_values_pass_between_ops_and_blocks(void **state) {
    (void)state;
    for (size_t queue_limit = 1; queue_limit <= 100; queue_limit += 99) {
        eager self = start(queue_limit);
        trv_builder *g = self.g;
        trv_value *a = trv_constant(g, sparse(&self, ELEMENTS(1, 2, 0, 3)));
        trv_value *x = trv_constant(g, dense(&self, ELEMENTS(1, -1, 10, -10)));

        size_t scope = trv_scope_begin(g);
        trv_value *sum = trv_union(g, TRV_COMBINE_ADD, trv_matmul(g, a, a), a);
        trv_scope_end(g, scope, sum);
        trv_value *y = trv_relu(g, trv_matmul(g, sum, trv_neg(g, x)));
        assert_matrix(&self, value_of(&self, y), TRV_DENSE, ELEMENTS(0, 102, 0, 120));
        assert_matrix(&self, value_of(&self, sum), TRV_SPARSE, ELEMENTS(2, 10, 0, 12));

        assert_matrix(&self, value_of(&self, trv_matmul(g, x, a)), TRV_DENSE,
                      ELEMENTS(1, -1, 10, -10));
        assert_matrix(&self, value_of(&self, trv_linear(g, x, a, NULL)), TRV_DENSE,
                      ELEMENTS(-1, -3, -10, -30));
        end(&self);
    }
}

static void a_sparse_product_has_the_shape_and_type_of_a_dense_one(void **state) {
    (void)state;
    eager self = start(100);
    trv_builder *g = self.g;
    trv_tensor *matrix = test_random(self.test, TRV_TYPE(TRV_I32, 3, 3));
    trv_value *forms[] = {trv_constant(g, matrix),
                          trv_constant(g, converted(&self, matrix, "SparseCOO(Element)"))};

    const trv_type others[] = {TRV_TYPE(TRV_I32, 3), TRV_TYPE(TRV_I64, 3, 3),
                               TRV_TYPE(TRV_I32, 2, 3, 3), TRV_TYPE(TRV_I32, 0, 3, 3),
                               TRV_TYPE(TRV_I32, 2, 1, 2, 1, 1, 2, 3, 3)};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        trv_value *x = trv_constant(g, test_random(self.test, others[i]));
        assert_same_bits(value_of(&self, trv_matmul(g, forms[1], x)),
                         value_of(&self, trv_matmul(g, forms[0], x)));
        assert_same_bits(value_of(&self, trv_matmul(g, x, forms[1])),
                         value_of(&self, trv_matmul(g, x, forms[0])));
    }

    assert_null(trv_matmul(g, forms[1], trv_full(g, TRV_TYPE(TRV_I32, 4), 1)));
    assert_fails(trv_builder_status(g), TRV_INVALID_ARGUMENT, "differ in size");
    assert_null(trv_exp(g, forms[1]));
    assert_fails(trv_builder_status(g), TRV_INVALID_ARGUMENT, "cannot be sparse");
    end(&self);
}

static void a_huge_matrix_is_never_made_dense(void **state) {
    (void)state;
    eager self = start(1);
    trv_type type = TRV_SPARSE_TYPE(TRV_F32, 1000000000, 1000000000);
    trv_tensor *matrix = NULL;
    assert_ok(trv_sparse_from_entries(self.test->runtime, type,
                                      (int64_t[]){7, 999999999, 999999999, 5}, (float[]){2, 3}, 2,
                                      NULL, &matrix));

    trv_value *a = trv_constant(self.g, test_adopt(self.test, matrix));
    trv_value *total =
        trv_reduce_sparse(self.g, TRV_REDUCE_SUM, trv_matmul(self.g, a, a), TRV_INTS(0, 1));
    assert_elements(value_of(&self, total), TRV_SCALAR(TRV_F32), ELEMENTS(6));
    end(&self);
}

// A letter for each segment: d on a device, s on the host for its sparse ops, and otherwise h.
static void note_segment(void *user, const trv_segment_report *segment) {
    char letter = strcmp(segment->device, "cpu") == 0 ? 'h' : 'd';
    for (size_t i = 0; i < segment->host_node_count; i++) {
        letter = strcmp(segment->host_nodes[i].op, "contract") == 0 ? 's' : letter;
    }
    trv_write_byte(user, letter);
}

static void sparse_ops_of_a_capture_stay_on_the_host(void **state) {
    (void)state;
    eager self = start(100);
    trv_builder *g = self.g;
    self.test->options.split = TRV_SPLIT_ALWAYS;
    trv_tensor *inputs[] = {sparse(&self, ELEMENTS(0, 1, 2, 0)),
                            dense(&self, ELEMENTS(1, -1, 10, -10))};

    assert_ok(trv_capture_begin(self.stream));
    trv_value *ports[] = {trv_constant(g, sparse(&self, ELEMENTS(0, 0, 0, 0))),
                          trv_constant(g, inputs[1])};
    trv_value *product = trv_matmul(g, trv_constant(g, sparse(&self, ELEMENTS(1, 2, 0, 3))),
                                    trv_matmul(g, ports[0], trv_neg(g, ports[1])));
    trv_executable *executable = complete(&self, ports, 2, trv_relu(g, product));
    assert_matrix(&self, run(&self, executable, inputs, 2), TRV_DENSE, ELEMENTS(0, 14, 0, 6));

    trv_writer segments = {&self.test->arena.allocator};
    assert_ok(trv_executable_list_segments(executable,
                                           (trv_type[]){inputs[0]->type, inputs[1]->type}, 2, NULL,
                                           note_segment, &segments));
    assert_string_equal(segments.bytes.items,
                        trv_session_get_device_info(self.test->session)->is_host ? "h" : "dsd");
    end(&self);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loop_carries_its_state_and_compiles_once),
        cmocka_unit_test(a_capture_takes_earlier_results_as_constants),
        cmocka_unit_test(sparse_values_pass_between_ops_and_blocks),
        cmocka_unit_test(a_sparse_product_has_the_shape_and_type_of_a_dense_one),
        cmocka_unit_test(a_huge_matrix_is_never_made_dense),
        cmocka_unit_test(sparse_ops_of_a_capture_stay_on_the_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
