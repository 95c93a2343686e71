// The ONNX importer under failing allocations and damaged files, and with a custom op. What ops
// compute is compared with oracles in test_onnx_*.py.
#include "formats/protobuf.h"
#include "support/test.h"

// Writes a field for each of the words, which spaces separate. "-" stands for an empty one.
static void write_names(trv_writer *writer, uint32_t field, const char *words) {
    while (*words) {
        size_t size = strcspn(words, " ");
        trv_protobuf_write_bytes(writer, field, words, words[0] == '-' ? 0 : size);
        words += size + (words[size] == ' ');
    }
}

// The node is left open for its attributes.
static size_t begin_node(trv_writer *writer, const char *outputs, const char *op,
                         const char *inputs) {
    size_t node = trv_protobuf_begin(writer, 1);
    write_names(writer, 1, inputs);
    write_names(writer, 2, outputs);
    trv_protobuf_write_text(writer, 4, op);
    return node;
}

static void write_node(trv_writer *writer, const char *outputs, const char *op,
                       const char *inputs) {
    trv_protobuf_end(writer, begin_node(writer, outputs, op, inputs));
}

// A port without a type or, with `is_typed`, a vector of f32 whose length is open.
static void write_port(trv_writer *writer, uint32_t field, const char *name, bool is_typed) {
    static const uint8_t vector[] = {10, 6, 8, 1, 18, 2, 10, 0};
    size_t port = trv_protobuf_begin(writer, field);
    trv_protobuf_write_text(writer, 1, name);
    trv_protobuf_write_bytes(writer, 2, vector, is_typed ? sizeof vector : 0);
    trv_protobuf_end(writer, port);
}

static void write_loop(trv_writer *writer) {
    size_t node = begin_node(writer, "sum rows", "Loop", "two - x");
    size_t attribute = trv_protobuf_begin(writer, 5);
    trv_protobuf_write_text(writer, 1, "body");
    size_t body = trv_protobuf_begin(writer, 6);
    write_port(writer, 11, "i", false);
    write_port(writer, 11, "c", false);
    write_port(writer, 11, "a", false);
    write_node(writer, "b", "Add", "a x");
    write_port(writer, 12, "c", false);
    write_port(writer, 12, "b", false);
    write_port(writer, 12, "a", false);
    trv_protobuf_end(writer, body);
    trv_protobuf_end(writer, attribute);
    trv_protobuf_end(writer, node);
}

// y = Scale<factor = 5>(x + x + x), by way of a loop and some shape arithmetic.
static trv_writer write_model(void) {
    trv_writer writer = {&trv_system_allocator};
    trv_protobuf_write_integer(&writer, 1, 10);
    size_t graph = trv_protobuf_begin(&writer, 7);
    size_t two = trv_protobuf_begin(&writer, 5);
    trv_protobuf_write_integer(&writer, 2, 7);
    trv_protobuf_write_integer(&writer, 7, 2);
    trv_protobuf_write_text(&writer, 8, "two");
    trv_protobuf_end(&writer, two);

    write_port(&writer, 11, "x", true);
    write_loop(&writer);
    write_node(&writer, "shape", "Shape", "x");
    write_node(&writer, "first", "Sub", "shape shape");
    write_node(&writer, "taken", "Gather", "x first");
    write_node(&writer, "doubled", "Mul", "shape two");
    write_node(&writer, "halved", "Div", "doubled two");
    write_node(&writer, "same", "Reshape", "sum halved");
    size_t node = begin_node(&writer, "y", "Scale", "same");
    size_t factor = trv_protobuf_begin(&writer, 5);
    trv_protobuf_write_text(&writer, 1, "factor");
    trv_protobuf_write_integer(&writer, 3, 5);
    trv_protobuf_end(&writer, factor);
    trv_protobuf_end(&writer, node);
    write_port(&writer, 12, "y", true);
    trv_protobuf_end(&writer, graph);

    size_t opset = trv_protobuf_begin(&writer, 8);
    trv_protobuf_write_integer(&writer, 2, 18);
    trv_protobuf_end(&writer, opset);
    assert_ok(trv_writer_status(&writer));
    return writer;
}

static trv_status run_scale(const trv_custom_call *call) {
    assert_int_equal(call->attribute_count, 1);
    assert_string_equal(call->attributes[0].name, "factor");
    for (int64_t i = 0; i < call->input_types->dims[0]; i++) {
        ((float *)call->outputs[0])[i] =
            ((const float *)call->inputs[0])[i] * (float)call->attributes[0].integer;
    }
    return TRV_OK;
}

static trv_status parse(trv_runtime *runtime, trv_string bytes, trv_module **out_module) {
    trv_custom_op *op = NULL;
    trv_custom_op_options scale = {sizeof scale, "Scale", infer_same, run_scale};
    trv_status status = trv_custom_op_create(runtime, &scale, &op);
    trv_load_options options = {sizeof options, &op, 1};
    status =
        status ? status : trv_module_parse(runtime, bytes.data, bytes.size, &options, out_module);
    trv_custom_op_release(op);
    return status;
}

static trv_status parse_job(trv_runtime *runtime, void *writer) {
    trv_module *module = NULL;
    trv_status status = parse(runtime, trv_writer_string(writer), &module);
    trv_module_release(module);
    return status;
}

static void a_custom_op_stands_in_for_an_unknown_one(void **state) {
    (void)state;
    trv_runtime *runtime = test_runtime(1, NULL);
    trv_writer writer = write_model();
    trv_module *module = NULL;
    assert_fails(trv_module_parse(runtime, writer.bytes.items, writer.bytes.count, NULL, &module),
                 TRV_UNSUPPORTED, "op Scale");

    trv_session *session = NULL;
    trv_executable *executable = NULL;
    trv_tensor *x = NULL;
    trv_tensor *y = NULL;
    assert_ok(parse(runtime, trv_writer_string(&writer), &module));
    assert_ok(trv_session_open(runtime, NULL, &session));
    assert_ok(trv_session_compile(session, module, NULL, &executable));
    assert_ok(trv_tensor_create(runtime, TRV_TYPE(TRV_F32, 2), (float[]){1, 2}, 8, &x));
    assert_ok(trv_executable_run(executable, &x, 1, &y, 1, NULL));
    assert_memory_equal(trv_tensor_data(y), ((float[]){15, 30}), 8);

    trv_tensor_release(x);
    trv_tensor_release(y);
    trv_executable_release(executable);
    trv_session_release(session);
    trv_module_release(module);
    trv_writer_free(&writer);
    trv_runtime_release(runtime);
}

static void every_allocation_may_fail(void **state) {
    (void)state;
    trv_writer writer = write_model();
    fail_each_allocation(parse_job, &writer);
    trv_writer_free(&writer);
}

static void a_file_that_is_cut_off_says_so(void **state) {
    (void)state;
    trv_runtime *runtime = test_runtime(1, NULL);
    trv_writer writer = write_model();
    for (size_t size = 2; size < writer.bytes.count; size++) {
        trv_module *module = NULL;
        assert_fails(parse(runtime, (trv_string){writer.bytes.items, size}, &module),
                     TRV_INVALID_DATA, "cut off");
    }
    trv_writer_free(&writer);
    trv_runtime_release(runtime);
}

static void a_damaged_file_gives_a_module_or_an_error_and_leaks_nothing(void **state) {
    (void)state;
    watched_allocator watched;
    watched_allocator_init(&watched);
    trv_runtime *runtime = test_runtime(1, &watched);
    trv_writer writer = write_model();
    for (size_t bit = 0; bit < 8 * writer.bytes.count; bit++) {
        uint8_t *byte = (uint8_t *)writer.bytes.items + bit / 8;
        trv_module *module = NULL;
        *byte ^= 1U << bit % 8;
        trv_status status = parse(runtime, trv_writer_string(&writer), &module);
        *byte ^= 1U << bit % 8;
        assert_true(!status != !module);
        trv_status_release(status);
        trv_module_release(module);
    }
    trv_writer_free(&writer);
    trv_runtime_release(runtime);
    assert_int_equal(watched.live, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_custom_op_stands_in_for_an_unknown_one),
        cmocka_unit_test(every_allocation_may_fail),
        cmocka_unit_test(a_file_that_is_cut_off_says_so),
        cmocka_unit_test(a_damaged_file_gives_a_module_or_an_error_and_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
