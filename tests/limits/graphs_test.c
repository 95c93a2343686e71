// The limits on tensors, graphs and their files: the last input inside each, and the first past it.
#include "base/arithmetic.h"
#include "base/limits.h"
#include "formats/protobuf.h"
#include "support/confined.h"

#define SCALAR "tensor<f32>"
#define MAIN(body) "func.func @main(%x0: " SCALAR ") -> " SCALAR " {" body "}"

// Compiles and runs a function of one f32 scalar on 1, and gives its first element.
static float run_on_one(confined *test, const trv_module *module) {
    trv_executable *executable = NULL;
    trv_tensor *input = NULL;
    trv_tensor *output = NULL;
    assert_ok(trv_tensor_create(test->runtime, TRV_SCALAR(TRV_F32), &(float){1}, 4, &input));
    assert_ok(trv_session_compile(test->session, module, NULL, &executable));
    assert_ok(trv_executable_run(executable, &input, 1, &output, 1, NULL));

    float result = *(const float *)trv_tensor_data(output);
    trv_tensor_release(output);
    trv_tensor_release(input);
    trv_executable_release(executable);
    return result;
}

static void assert_gives(confined *test, trv_string source, float expected) {
    trv_module *module = NULL;
    assert_ok(trv_module_parse(test->runtime, source.data, source.size, NULL, &module));
    assert_near(run_on_one(test, module), expected, 0);

    static const char *const formats[] = {"json", "dot", "stablehlo"};
    for (size_t i = 0; i < TRV_COUNT_OF(formats); i++) {
        trv_tensor *text = NULL;
        assert_ok(trv_module_export(module, formats[i], NULL, &text));
        trv_tensor_release(text);
    }
    trv_module_release(module);
}

static trv_status load(confined *test, trv_string source) {
    trv_module *module = NULL;
    trv_status status = trv_module_parse(test->runtime, source.data, source.size, NULL, &module);
    trv_module_release(module);
    return status;
}

static trv_string text(confined *test, size_t count, const char *pattern) {
    return trv_string_of(expanded(test, count, pattern));
}

static void axes_and_elements(void **state) {
    const char *axes = "func.func @main(%x: tensor<`1x`f32>) { return }";
    assert_ok(load(*state, text(*state, TRV_MAX_RANK, axes)));
    assert_fails(load(*state, text(*state, TRV_MAX_RANK + 1, axes)), TRV_UNSUPPORTED, "8");

    const char *elements = "func.func @main(%x: tensor<^xf32>) { return }";
    assert_ok(load(*state, text(*state, TRV_LIMIT_ELEMENTS, elements)));
    assert_fails(load(*state, text(*state, TRV_LIMIT_ELEMENTS + 1, elements)), TRV_INVALID_DATA,
                 "limit of 2^48");
}

static void threads_and_devices(void **state) {
    trv_runtime_options options;
    trv_runtime_options_init(&options);
    options.thread_count = TRV_LIMIT_THREADS + 1;
    assert_fails(trv_runtime_create(&options, &(trv_runtime *){NULL}), TRV_OUT_OF_RANGE, "1024");

    const char *devices =
        "module attributes {mhlo.num_replicas = ^ : i32} { func.func @main() { return } }";
    assert_ok(load(*state, text(*state, TRV_LIMIT_RANKS, devices)));
    assert_fails(load(*state, text(*state, TRV_LIMIT_RANKS + 1, devices)), TRV_OUT_OF_RANGE,
                 "more than 1024 devices");
}

static trv_status reduce_together(confined *test, size_t count) {
    trv_builder *builder = NULL;
    assert_ok(trv_builder_create(test->runtime, &builder));
    trv_builder *region = trv_region(builder);
    trv_value *inputs[TRV_LIMIT_REGION_OPERANDS + 1];
    trv_value *initial[TRV_LIMIT_REGION_OPERANDS + 1];
    for (size_t i = 0; i < count; i++) {
        inputs[i] = trv_input(builder, NULL, TRV_TYPE(TRV_F32, 2));
        initial[i] = trv_scalar(builder, TRV_F32, 0);
        trv_input(region, NULL, TRV_SCALAR(TRV_F32));
        trv_output(region, NULL, trv_input(region, NULL, TRV_SCALAR(TRV_F32)));
    }

    trv_reduce_with(builder, region, inputs, initial, count, TRV_INTS(0), inputs);
    trv_status status = trv_builder_status(builder);
    trv_builder_release(builder);
    return status;
}

static trv_status sort_so_many(confined *test, int64_t length) {
    trv_builder *builder = NULL;
    assert_ok(trv_builder_create(test->runtime, &builder));
    trv_value *x = trv_input(builder, NULL, TRV_TYPE(TRV_F32, length));
    trv_sort(builder, &x, 1, 1, 0, false, &x);
    trv_status status = trv_builder_status(builder);
    trv_builder_release(builder);
    return status;
}

static void operands_of_a_reduction_and_elements_of_a_sort(void **state) {
    assert_ok(reduce_together(*state, TRV_LIMIT_REGION_OPERANDS));
    assert_fails(reduce_together(*state, TRV_LIMIT_REGION_OPERANDS + 1), TRV_INVALID_ARGUMENT,
                 "at most 64");
    assert_ok(sort_so_many(*state, INT32_MAX));
    assert_fails(sort_so_many(*state, INT32_MAX + INT64_C(1)), TRV_INVALID_ARGUMENT,
                 "at most 2147483647");
}

// The same number, as the sum of so many ones.
static trv_value *through_a_shape(trv_builder *builder, trv_value *x) {
    int64_t count = trv_value_to_dim(builder, trv_convert(builder, x, TRV_I64));
    trv_value *ones = trv_full(builder, TRV_TYPE(TRV_F32, count), 1);
    return trv_reduce(builder, TRV_REDUCE_SUM, ones, TRV_INTS(0), false);
}

// Each level adds 1 in a loop of one turn. With a shape that depends on data, the runtime drives
// the loops in place of the back end.
static trv_value *add_in_loops(trv_builder *builder, trv_value *x, int levels, bool has_shape) {
    trv_builder *condition = trv_region(builder);
    trv_builder *body = trv_region(builder);
    trv_value *tested = trv_input(condition, NULL, TRV_SCALAR(TRV_F32));
    trv_output(condition, NULL, trv_equal(condition, tested, x));

    trv_value *next =
        trv_add(body, trv_input(body, NULL, TRV_SCALAR(TRV_F32)), trv_scalar(body, TRV_F32, 1));
    next = levels > 1 ? add_in_loops(body, next, levels - 1, has_shape) : next;
    trv_output(body, NULL, levels == 1 && has_shape ? through_a_shape(body, next) : next);
    trv_while(builder, condition, body, &x, 1, &next);
    return next;
}

static void check_deepest_regions(confined *test, bool has_shape) {
    trv_builder *builder = NULL;
    trv_function *function = NULL;
    trv_module *module = NULL;
    assert_ok(trv_builder_create(test->runtime, &builder));
    trv_value *x = trv_input(builder, NULL, TRV_SCALAR(TRV_F32));
    assert_null(add_in_loops(builder, x, TRV_LIMIT_NESTING + 1, has_shape));
    assert_fails(trv_builder_status(builder), TRV_OUT_OF_RANGE, "more than 128 deep");

    trv_output(builder, NULL, add_in_loops(builder, x, TRV_LIMIT_NESTING, has_shape));
    assert_ok(trv_builder_finish(builder, &function));
    assert_ok(trv_module_from_function(function, &module));
    assert_near(run_on_one(test, module), 1 + TRV_LIMIT_NESTING, 0);

    static const char *const formats[] = {"json", "dot", "stablehlo"};
    for (size_t i = 0; i < TRV_COUNT_OF(formats) - has_shape; i++) {
        trv_tensor *exported = NULL;
        assert_ok(trv_module_export(module, formats[i], NULL, &exported));
        if (strcmp(formats[i], "json") == 0) {
            trv_string json = {trv_tensor_data(exported), trv_tensor_size(exported)};
            trv_module *loaded = NULL;
            assert_ok(trv_module_parse(test->runtime, json.data, json.size, NULL, &loaded));
            assert_near(run_on_one(test, loaded), 1 + TRV_LIMIT_NESTING, 0);
            trv_module_release(loaded);
        }
        trv_tensor_release(exported);
    }
    trv_module_release(module);
    trv_function_release(function);
    trv_builder_release(builder);
}

static void the_deepest_regions_run_and_are_saved_and_loaded(void **state) {
    ((confined *)*state)->cap = 32 << 20;
    check_deepest_regions(*state, false);
    check_deepest_regions(*state, true);
}

#define CALL(result, callee, x) result " = call @f" callee "(" x ") : (" SCALAR ") -> " SCALAR "\n"
#define RETURN(x) "return " x " : " SCALAR
#define FUNCTION(name, body) "func.func private @f" name "(%x: " SCALAR ") -> " SCALAR "{" body "}"
#define CALLS(body)                                                                          \
    MAIN(CALL("%y", "0", "%x0") RETURN("%y"))                                                \
    "`" FUNCTION("^", body) "`" FUNCTION("^",                                                \
                                         "%y = stablehlo.negate %x : " SCALAR " " RETURN("%" \
                                                                                         "y"))

static void calls_and_regions_of_stablehlo(void **state) {
    const char *chain = CALLS(CALL("%y", "~", "%x") RETURN("%y"));
    assert_gives(*state, text(*state, TRV_LIMIT_NESTING - 2, chain), -1);
    assert_fails(load(*state, text(*state, TRV_LIMIT_NESTING - 1, chain)), TRV_OUT_OF_RANGE,
                 "more than 128 deep");

    const char *regions =
        MAIN("%i = stablehlo.convert %x0 : (" SCALAR ") -> tensor<i32>\n"
             "`%y^ = 'stablehlo.case'(%i) ({`stablehlo.return %x0 : " SCALAR
             "`}) : (tensor<i32>) -> " SCALAR " stablehlo.return %x0 : " SCALAR "`");
    assert_gives(*state, text(*state, TRV_LIMIT_NESTING - 2, regions), 1);
    assert_fails(load(*state, text(*state, 100000, regions)), TRV_INVALID_DATA, "more than 128");

    const char *doubling = CALLS(CALL("%y", "~", "%x") CALL("%z", "~", "%y") RETURN("%z"));
    assert_gives(*state, text(*state, 6, doubling), 1);
    assert_fails(load(*state, text(*state, 20, doubling)), TRV_OUT_OF_RANGE, "more than 8388608");
    assert_fails(load(*state, text(*state, 100, doubling)), TRV_OUT_OF_RANGE, "more than 8388608");
}

// No limit holds for the length of a chain, so nothing may recurse along one.
static void a_long_chain_in_a_comparator_needs_no_stack(void **state) {
    confined *test = *state;
    test->cap = 64 << 20;
    const char *sort =
        MAIN("%v = stablehlo.broadcast_in_dim %x0, dims = [] : (" SCALAR ") -> tensor<2xf32>\n"
             "%s = 'stablehlo.sort'(%v) ({ \\^bb(%a0: " SCALAR ", %b0: " SCALAR "):\n"
             "`%a~ = stablehlo.negate %a^ : " SCALAR " %b~ = stablehlo.negate %b^ : " SCALAR "\n`"
             "%c = stablehlo.compare LT, %a^, %b^ : (" SCALAR ", " SCALAR ") -> tensor<i1>\n"
             "stablehlo.return %c : tensor<i1> }) {dimension = 0 : i64} : (tensor<2xf32>) -> "
             "tensor<2xf32>\n" RETURN("%x0"));
    assert_ok(load(test, text(test, 4000, sort)));
}

// ---- ONNX, by the numbers of onnx.proto's fields ----

static const char scalar_x[] = "\x0A\x01x\x12\x06\x0A\x04\x08\x01\x12\x00";

static void write_node(trv_writer *out, uint32_t field, const char *op, const char *input,
                       const char *output) {
    size_t node = trv_protobuf_begin(out, field);
    trv_protobuf_write_text(out, 1, input);
    trv_protobuf_write_text(out, 2, output);
    trv_protobuf_write_text(out, 4, op);
    trv_protobuf_end(out, node);
}

// y = f0(x), where each function calls the next once or twice, and the last one negates.
static trv_string onnx_calls(confined *test, size_t count, bool calls_twice) {
    static const char opset[] = "\x10\x11";
    trv_writer out = {&test->arena.allocator};
    trv_protobuf_write_integer(&out, 1, 8);
    trv_protobuf_write_text(&out, 8, opset);

    size_t graph = trv_protobuf_begin(&out, 7);
    write_node(&out, 1, "f0", "x", "y");
    trv_protobuf_write_bytes(&out, 11, scalar_x, sizeof scalar_x - 1);
    trv_protobuf_write_text(&out, 12, "\x0A\x01y");
    trv_protobuf_end(&out, graph);

    for (size_t i = 0; i < count; i++) {
        const char *callee = i + 1 < count ? expanded(test, i, "f~") : "Neg";
        size_t function = trv_protobuf_begin(&out, 25);
        trv_protobuf_write_text(&out, 1, expanded(test, i, "f^"));
        trv_protobuf_write_text(&out, 4, "x");
        trv_protobuf_write_text(&out, 5, "y");
        write_node(&out, 7, callee, "x", "t");
        write_node(&out, 7, calls_twice ? callee : "Identity", "t", "y");
        trv_protobuf_end(&out, function);
    }
    return trv_writer_string(&out);
}

static void calls_of_onnx(void **state) {
    assert_gives(*state, onnx_calls(*state, TRV_LIMIT_ONNX_NESTING - 1, false), -1);
    assert_fails(load(*state, onnx_calls(*state, TRV_LIMIT_ONNX_NESTING, false)), TRV_OUT_OF_RANGE,
                 "more than 32 deep");
    assert_gives(*state, onnx_calls(*state, 6, true), 1);
    assert_fails(load(*state, onnx_calls(*state, 21, true)), TRV_OUT_OF_RANGE, "more than 8388608");
}

// y = Reshape(x, shape), where the shape is that many ones.
static trv_string onnx_reshape(confined *test, size_t length) {
    trv_writer out = {&test->arena.allocator};
    trv_protobuf_write_integer(&out, 1, 8);
    trv_protobuf_write_text(&out, 8, "\x10\x11");

    size_t graph = trv_protobuf_begin(&out, 7);
    trv_protobuf_write_text(&out, 1, "\x0A\x01x\x0A\x01s\x12\x01y\x22\x07Reshape");
    size_t shape = trv_protobuf_begin(&out, 5);
    trv_protobuf_write_integer(&out, 1, (int64_t)length);
    trv_protobuf_write_integer(&out, 2, 7);
    trv_protobuf_write_text(&out, 7, expanded(test, length, "`\1`"));
    trv_protobuf_write_text(&out, 8, "s");
    trv_protobuf_end(&out, shape);
    trv_protobuf_write_bytes(&out, 11, scalar_x, sizeof scalar_x - 1);
    trv_protobuf_write_text(&out, 12, "\x0A\x01y");
    trv_protobuf_end(&out, graph);
    return trv_writer_string(&out);
}

static void lists_of_onnx(void **state) {
    assert_gives(*state, onnx_reshape(*state, TRV_MAX_RANK), 1);
    assert_fails(load(*state, onnx_reshape(*state, TRV_MAX_RANK + 1)), TRV_UNSUPPORTED, "8");
    assert_fails(load(*state, onnx_reshape(*state, 100000)), TRV_UNSUPPORTED, "more than 64");
}

// ---- Sparse tensors ----

static trv_status create_sparse(confined *test, trv_type type, const char *format, size_t tasks) {
    trv_sparse_options options;
    trv_sparse_options_init(&options);
    options.format = format;
    options.task_count = tasks;

    trv_tensor *tensor = NULL;
    trv_status status = trv_sparse_create(test->runtime, type, &options, &tensor);
    trv_tensor_release(tensor);
    return status;
}

static void levels_positions_and_tasks(void **state) {
    trv_type small = TRV_TYPE(TRV_F32, 2, 2);
    trv_type vast = TRV_TYPE(TRV_F32, INT64_MAX, INT64_MAX);
    assert_ok(create_sparse(*state, vast, "SparseList(SparseList(Element))", 0));
    assert_fails(create_sparse(*state, vast, TRV_FORMAT_CSR, 0), TRV_OUT_OF_RANGE, "limit of 2^48");
    assert_fails(create_sparse(*state, small, expanded(*state, 100000, "`Dense(`Element`)`"), 0),
                 TRV_OUT_OF_RANGE, "more than 10 levels");
    assert_fails(create_sparse(*state, small, "Dense(Shard(SparseList(Element)))",
                               TRV_LIMIT_SHARD_TASKS + 1),
                 TRV_OUT_OF_RANGE, "1048576");
}

static void operands_of_an_einsum(void **state) {
    confined *test = *state;
    trv_tensor *twos = NULL;
    trv_tensor *result = NULL;
    assert_ok(trv_tensor_create(test->runtime, TRV_TYPE(TRV_F32, 1), &(float){2}, 4, &twos));
    const trv_tensor *operands[TRV_LIMIT_EINSUM_OPERANDS + 1];
    size_t most = TRV_LIMIT_EINSUM_OPERANDS;
    for (size_t i = 0; i <= most; i++) {
        operands[i] = twos;
    }

    assert_fails(trv_einsum(expanded(test, most, "`i,`i->"), operands, most + 1, NULL, &result),
                 TRV_INVALID_ARGUMENT, "1 to 16 operands");
    assert_ok(trv_einsum(expanded(test, most - 1, "`i,`i->"), operands, most, NULL, &result));
    assert_near(*(const float *)trv_tensor_data(result), 65536, 0);
    trv_tensor_release(result);
    trv_tensor_release(twos);
}

static int run_all(void) {
    const struct CMUnitTest tests[] = {
        CONFINED_TEST(axes_and_elements),
        CONFINED_TEST(threads_and_devices),
        CONFINED_TEST(operands_of_a_reduction_and_elements_of_a_sort),
        CONFINED_TEST(the_deepest_regions_run_and_are_saved_and_loaded),
        CONFINED_TEST(calls_and_regions_of_stablehlo),
        CONFINED_TEST(a_long_chain_in_a_comparator_needs_no_stack),
        CONFINED_TEST(calls_of_onnx),
        CONFINED_TEST(lists_of_onnx),
        CONFINED_TEST(levels_positions_and_tasks),
        CONFINED_TEST(operands_of_an_einsum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void) {
    return run_on_small_stack(run_all);
}
