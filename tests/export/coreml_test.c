// The Core ML export's files and failures. test_coreml.py checks what the packages compute.
#include <glob.h>

#include "base/file.h"
#include "base/number.h"
#include "formats/protobuf.h"
#include "support/graph.h"

static void assert_bytes(const trv_writer *writer, const char *expected, size_t size) {
    assert_int_equal(writer->bytes.count, size);
    assert_memory_equal(writer->bytes.items, expected, size);
}

// The first two fields are examples from the Protocol Buffers encoding guide.
static void fields_are_encoded_as_the_guide_says(void **state) {
    (void)state;
    trv_writer writer = {&trv_system_allocator};
    size_t message = trv_protobuf_begin(&writer, 3);
    trv_protobuf_write_integer(&writer, 1, 150);
    trv_protobuf_end(&writer, message);
    trv_protobuf_write_text(&writer, 2, "testing");
    assert_bytes(&writer, "\x1a\x03\x08\x96\x01\x12\x07testing", 14);

    trv_writer_truncate(&writer, 0);
    trv_protobuf_write_integer(&writer, 502, -2);
    assert_bytes(&writer, "\xb0\x1f\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01", 12);

    trv_writer_truncate(&writer, 0);
    message = trv_protobuf_begin(&writer, 1);
    trv_write_format(&writer, "%-300s", "x");
    trv_protobuf_end(&writer, message);
    assert_int_equal(writer.bytes.count, 303);
    assert_memory_equal(writer.bytes.items, "\x0a\xac\x02x ", 5);
    trv_writer_free(&writer);
}

// Core ML, the host, and Core ML again, with one output that is a constant.
static trv_status build(trv_runtime *runtime, trv_module *module) {
    trv_builder *builder = NULL;
    TRV_TRY(trv_builder_create(runtime, &builder));
    trv_value *x = trv_input(builder, "x", TRV_TYPE(TRV_F32, 4, 3));
    trv_value *ids = trv_input(builder, "ids", TRV_TYPE(TRV_I32, 2));
    trv_value *weights = trv_iota(builder, TRV_TYPE(TRV_F32, 4, 3), 1);

    trv_value *rows = trv_take(builder, trv_mul(builder, x, weights), ids, 1);
    trv_value *parts[] = {trv_transpose(builder, rows, TRV_INTS(1, 0)), NULL};
    parts[1] = trv_cbrt(builder, parts[0]);
    trv_output(builder, "y",
               trv_linear(builder, trv_concat(builder, parts, 2, 0),
                          trv_iota(builder, TRV_TYPE(TRV_F32, 5, 4), 0), NULL));
    trv_output(builder, "two", trv_scalar(builder, TRV_F32, 2));

    trv_function *function = NULL;
    trv_status status = trv_builder_finish(builder, &function);
    status = status ? status : trv_module_add(module, "main", function);
    trv_function_release(function);
    trv_builder_release(builder);
    return status;
}

static trv_status save(trv_runtime *runtime, const char *path) {
    trv_compile_options options;
    trv_compile_options_init(&options);
    options.split = TRV_SPLIT_ALWAYS;

    trv_module *module = NULL;
    TRV_TRY(trv_module_create(runtime, &module));
    trv_status status = build(runtime, module);
    status = status ? status : trv_module_save(module, "coreml", path, &options);
    trv_module_release(module);
    return status;
}

static size_t count_matches(const char *path, const char *suffix) {
    char pattern[4096];
    trv_format(pattern, sizeof pattern, "%s%s", path, suffix);
    glob_t found = {0};
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

// Once any run has succeeded, the later ones replace its folder or leave it as it is.
static trv_status save_whole_or_nothing(trv_runtime *runtime, void *path) {
    bool existed = trv_path_exists(path);
    trv_status status = save(runtime, path);

    bool is_whole = existed || !status;
    assert_int_equal(count_matches(path, "*"), is_whole);
    assert_int_equal(count_matches(path, "/*"), is_whole ? 5 : 0);
    assert_int_equal(count_matches(path, "/*.mlpackage/Data/*/weights/*"), is_whole ? 2 : 0);
    return status;
}

static void a_failed_allocation_leaves_the_old_export_or_none(void **state) {
    (void)state;
    void *path = (void *)temporary_path("export");
    fail_each_allocation(save_whole_or_nothing, path);
    assert_true(trv_path_exists(path));
    fail_each_allocation(save_whole_or_nothing, path);
}

static void it_needs_a_path_that_can_be_a_folder(void **state) {
    (void)state;
    trv_runtime *runtime = test_runtime(1, NULL);
    assert_fails(save(runtime, temporary_text("file", "kept")), TRV_SYSTEM_ERROR, "file");
    assert_fails(save(runtime, temporary_path("absent/export")), TRV_NOT_FOUND, "absent/export");
    assert_ok(save(runtime, temporary_path("slash/")));

    trv_module *module = NULL;
    trv_tensor *text = NULL;
    assert_ok(trv_module_create(runtime, &module));
    assert_ok(build(runtime, module));
    assert_fails(trv_module_export(module, "coreml", NULL, &text), TRV_INVALID_ARGUMENT, "folder");
    trv_module_release(module);
    trv_runtime_release(runtime);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_are_encoded_as_the_guide_says),
        cmocka_unit_test(a_failed_allocation_leaves_the_old_export_or_none),
        cmocka_unit_test(it_needs_a_path_that_can_be_a_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
