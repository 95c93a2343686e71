// Programs built with older or newer headers than the library's, whose options structs are shorter
// or longer.
#include <stdio.h>
#include <string.h>

#include "support/tiny_model.h"

enum {
    ROOM = 1024,
    UNTOUCHED = 0xA5,
};

typedef union any_options {
    size_t size;
    unsigned char bytes[ROOM];
    trv_runtime_options runtime;
    trv_context_settings settings;
    trv_sampling sampling;
} any_options;

static any_options untouched(void) {
    any_options options;
    memset(&options, UNTOUCHED, sizeof options);
    return options;
}

// `size` bytes were asked for, of a struct that has `known` in the library.
static void expect_filled(const any_options *options, size_t size, size_t known) {
    assert_int_equal(options->size, size);
    for (size_t at = size < known ? size : known; at < ROOM; at++) {
        assert_int_equal(options->bytes[at], at < size ? 0 : UNTOUCHED);
    }
}

#define CHECK_INIT(type)                                                              \
    for (size_t size = sizeof size; size <= sizeof(type) + 16; size += sizeof size) { \
        any_options options = untouched();                                            \
        type##_init_sized((type *)&options, size);                                    \
        expect_filled(&options, size, sizeof(type));                                  \
    }                                                                                 \
    type##_init(NULL)

static void an_init_function_writes_only_the_callers_struct(void **state) {
    (void)state;
    CHECK_INIT(trv_attention_options);
    CHECK_INIT(trv_chat_options);
    CHECK_INIT(trv_communicator_options);
    CHECK_INIT(trv_compile_options);
    CHECK_INIT(trv_context_settings);
    CHECK_INIT(trv_convolution_options);
    CHECK_INIT(trv_custom_op_options);
    CHECK_INIT(trv_einsum_options);
    CHECK_INIT(trv_encoder_options);
    CHECK_INIT(trv_encoding_options);
    CHECK_INIT(trv_generation_options);
    CHECK_INIT(trv_load_options);
    CHECK_INIT(trv_model_definition);
    CHECK_INIT(trv_model_options);
    CHECK_INIT(trv_parallel_options);
    CHECK_INIT(trv_run_options);
    CHECK_INIT(trv_runtime_options);
    CHECK_INIT(trv_sampling);
    CHECK_INIT(trv_sparse_options);
    CHECK_INIT(trv_stream_options);
}

static void expect_threads(const any_options *options, size_t count) {
    trv_runtime *runtime = NULL;
    assert_ok(trv_runtime_create(&options->runtime, &runtime));
    assert_int_equal(trv_runtime_thread_count(runtime), count);
    trv_runtime_release(runtime);
}

static void nothing_is_read_past_a_shorter_struct(void **state) {
    (void)state;
    any_options options = untouched();
    trv_runtime_options_init_sized(&options.runtime, offsetof(trv_runtime_options, allocator));
    options.runtime.thread_count = 3;
    expect_threads(&options, 3);
}

static void a_longer_struct_works_until_it_sets_an_unknown_field(void **state) {
    (void)state;
    any_options options = untouched();
    trv_runtime_options_init_sized(&options.runtime, sizeof options.runtime + 8);
    options.runtime.thread_count = 2;
    expect_threads(&options, 2);

    trv_runtime *runtime = NULL;
    options.bytes[sizeof options.runtime + 7] = 1;
    assert_fails(trv_runtime_create(&options.runtime, &runtime), TRV_UNSUPPORTED, "newer library");
}

static void a_struct_that_was_never_filled_is_refused(void **state) {
    (void)state;
    any_options options = untouched();
    const size_t sizes[] = {options.size, 0, 12, 1 << 20};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        trv_runtime *runtime = NULL;
        options.size = sizes[i];
        assert_fails(trv_runtime_create(&options.runtime, &runtime), TRV_INVALID_ARGUMENT,
                     "init function");
    }
}

static void shorter_settings_can_be_got_edited_and_set(void **state) {
    (void)state;
    trv_runtime *runtime = test_runtime(1, NULL);
    trv_model *model = tiny_model(runtime, (tiny_options){0});
    trv_context *context = tiny_context(model, NULL, 0);

    any_options older = untouched();
    size_t size = offsetof(trv_context_settings, drafter);
    trv_context_get_settings_sized(context, &older.settings, size);
    expect_filled(&older, size, sizeof older.settings);
    older.settings.chunk_size = 5;
    assert_ok(trv_context_set_settings(context, &older.settings));

    trv_context_settings settings;
    trv_context_get_settings(context, &settings);
    assert_int_equal(settings.length, TINY_CONTEXT);
    assert_int_equal(settings.chunk_size, 5);
    assert_int_equal(settings.drafter, TRV_DRAFTER_NONE);

    older = untouched();
    size = offsetof(trv_sampling, top_k);
    trv_model_get_sampling_sized(model, &older.sampling, size);
    expect_filled(&older, size, sizeof older.sampling);
    older.sampling.temperature = 2;
    assert_ok(trv_context_set_sampling(context, &older.sampling));

    trv_sampling sampling;
    trv_context_get_sampling(context, &sampling);
    assert_true(sampling.temperature == 2 && sampling.top_k == 0 && sampling.top_p == 1);

    trv_context_release(context);
    trv_model_release(model);
    trv_runtime_release(runtime);
}

static void the_version_number_is_the_version(void **state) {
    (void)state;
    char text[32];
    snprintf(text, sizeof text, "%d.%d.%d", TRV_VERSION_NUMBER / 10000,
             TRV_VERSION_NUMBER / 100 % 100, TRV_VERSION_NUMBER % 100);
    assert_string_equal(text, trv_version());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_init_function_writes_only_the_callers_struct),
        cmocka_unit_test(nothing_is_read_past_a_shorter_struct),
        cmocka_unit_test(a_longer_struct_works_until_it_sets_an_unknown_field),
        cmocka_unit_test(a_struct_that_was_never_filled_is_refused),
        cmocka_unit_test(shorter_settings_can_be_got_edited_and_set),
        cmocka_unit_test(the_version_number_is_the_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
