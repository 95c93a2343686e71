// Stored files of each version that has been released. They are never made again: a new version
// of a format adds a file.
#include <stdio.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/file.h"
#include "base/hash.h"
#include "ir/op.h"
#include "support/graph.h"
#include "support/tiny_model.h"

static trv_string bytes_of(test_graph *test, const char *path) {
    trv_file *file = NULL;
    assert_ok(trv_file_open(&test->runtime->allocator, path, &file));
    assert_ok(trv_arena_adopt(&test->arena, trv_file_release, file));
    return file->bytes;
}

// The stored table is [12,32], and its element i is i % 7 - 3. A loop adds 0.25 to 0.25 three
// times.
static void expect_product(const trv_tensor *x, const trv_tensor *y) {
    double expected[2 * 12];
    for (size_t i = 0; i < TRV_COUNT_OF(expected); i++) {
        expected[i] = 1;
        for (size_t k = 0; k < 32; k++) {
            expected[i] += element_of(x, i / 12 * 32 + k) * ((double)((i % 12 * 32 + k) % 7) - 3);
        }
    }
    assert_elements(y, TRV_TYPE(TRV_F32, 2, 12), expected, TRV_COUNT_OF(expected));
}

static void a_module_of_version_1_runs_with_its_weights(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_module *module = NULL;
    assert_ok(trv_module_load(test->runtime, STORED_FILES "/module-1.json", NULL, &module));
    assert_ptr_equal(trv_module_find(module, "alias"), trv_module_find(module, "main"));

    double ramp[64];
    for (size_t i = 0; i < TRV_COUNT_OF(ramp); i++) {
        ramp[i] = (double)i / 2 - 8;
    }
    trv_tensor *x = test_tensor(test, TRV_TYPE(TRV_F32, 2, 32), ramp, 64);
    trv_tensor *outputs[5] = {NULL};
    trv_executable *executable = test_compile_function(test, trv_module_find(module, NULL));
    assert_ok(trv_executable_run(executable, &x, 1, outputs, 5, NULL));
    for (size_t i = 0; i < TRV_COUNT_OF(outputs); i++) {
        test_adopt(test, outputs[i]);
    }

    // The second is a q8_0 block with the scale 0.5 and the codes -16 to 15.
    expect_product(x, outputs[0]);
    assert_elements(outputs[1], TRV_TYPE(TRV_F32, 1, 32), ramp, 32);
    assert_elements(outputs[2], TRV_TYPE(TRV_F64, 2, 2), ELEMENTS(0, 0.1, 0, 0));
    const uint32_t specials[] = {0x7FC01234, 0xFF800000, 0x80000000};
    assert_memory_equal(trv_tensor_data(outputs[3]), specials, sizeof specials);
    assert_int_equal(*(const int64_t *)trv_tensor_data(outputs[4]), INT64_MAX);

    trv_module_release(module);
    test_graph_end(test);
}

static const char *const kind_names[] = {
    [TRV_FIELD_BOOL] = "bool",           [TRV_FIELD_INT] = "int",
    [TRV_FIELD_INTS] = "ints",           [TRV_FIELD_DIM] = "dim",
    [TRV_FIELD_DIMS] = "dims",           [TRV_FIELD_FLOAT] = "float",
    [TRV_FIELD_DTYPE] = "dtype",         [TRV_FIELD_OP] = "op",
    [TRV_FIELD_TEXT] = "text",           [TRV_FIELD_TENSOR] = "tensor",
    [TRV_FIELD_CUSTOM_OP] = "custom_op", [TRV_FIELD_LIST] = "list",
};

// Module JSON takes its words from the op table, so a rename there would change the format.
static void every_op_of_version_1_keeps_its_name_and_attributes(void **state) {
    (void)state;
    FILE *list = fopen(STORED_FILES "/module-1-ops.txt", "r");
    assert_non_null(list);

    size_t count = 0;
    for (char line[1000]; fgets(line, sizeof line, list); count++) {
        line[strcspn(line, "\n")] = '\0';
        trv_op op = trv_op_from_name((trv_string){line, strcspn(line, " ")});
        if (op == TRV_OP_COUNT) {
            fail_msg("this op is gone: %s", line);
        }

        trv_writer found = {&trv_system_allocator};
        trv_write_text(&found, trv_ops[op].name);
        for (size_t i = 0; i < trv_ops[op].schema->field_count; i++) {
            const trv_field *field = &trv_ops[op].schema->fields[i];
            if (!field->is_private) {
                trv_write_format(&found, " %s:%s", field->name, kind_names[field->kind]);
            }
        }
        assert_string_equal(trv_writer_string(&found).data, line);
        trv_writer_free(&found);
    }
    assert_true(count > 100);
    fclose(list);
}

// The stored context was laid out apart from the library, as release 0.0.1 would write it for the
// tiny model. Its page is all NaN, and must not be used.
#define STORED_CONTEXT STORED_FILES "/context-1.bin"

static const int32_t stored_tokens[] = {5, 259, -1, 7, 0, 100};
static const trv_sampling stored_sampling = {
    .size = sizeof stored_sampling,
    .repetition_penalty = 1.25F,
    .presence_penalty = 0.5F,
    .frequency_penalty = 0.25F,
    .penalty_window = 3,
    .temperature = 1.5F,
    .top_k = 40,
    .top_p = 0.875F,
    .min_p = 0.0625F,
    .seed = 99,
    .candidate = 2,
};

static trv_status force_stored_token(void *user, const trv_mask_request *request) {
    (void)user;
    request->logits[stored_tokens[request->token_count]] = 1e9F;
    return TRV_OK;
}

// A prompt of four, one of them an embedding, and an answer of two.
static trv_context *stored_context_made_anew(trv_model *model) {
    float row[TINY_WIDTH + TINY_PER_LAYER_WIDTH];
    for (size_t i = 0; i < TRV_COUNT_OF(row); i++) {
        row[i] = (float)i / 64;
    }
    trv_context *context = tiny_context(model, stored_tokens, 2);
    assert_ok(trv_context_prefill_embeddings(context, row, row + TINY_WIDTH, 1));
    assert_ok(trv_context_prefill(context, stored_tokens + 3, 1));

    trv_sampling forced = stored_sampling;
    forced.mask = force_stored_token;
    assert_ok(trv_context_set_sampling(context, &forced));
    assert_ok(trv_context_decode(context, &(int32_t){0}));
    assert_ok(trv_context_decode(context, &(int32_t){0}));
    assert_ok(trv_context_set_sampling(context, &stored_sampling));
    return context;
}

static void a_context_of_version_1_goes_on_as_it_would_have(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_model *model = tiny_model(test->runtime, (tiny_options){0});
    trv_context *restored = tiny_context(model, (int32_t[]){1, 2, 3}, 3);
    assert_ok(trv_context_restore(restored, STORED_CONTEXT));
    assert_int_equal(trv_context_step(restored), TRV_COUNT_OF(stored_tokens));
    assert_memory_equal(trv_context_tokens(restored), stored_tokens, sizeof stored_tokens);

    trv_context *fresh = stored_context_made_anew(model);
    for (int i = 0; i < 20; i++) {
        int32_t tokens[2];
        assert_ok(trv_context_decode(restored, &tokens[0]));
        assert_ok(trv_context_decode(fresh, &tokens[1]));
        assert_int_equal(tokens[0], tokens[1]);
        assert_memory_equal(trv_context_logits(restored), trv_context_logits(fresh),
                            TINY_VOCABULARY * sizeof(float));
    }

    trv_context_release(restored);
    trv_context_release(fresh);
    trv_model_release(model);
    test_graph_end(test);
}

// With the test above, this shows that the reader takes each field from its place.
static void a_context_is_written_as_version_1(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_model *model = tiny_model(test->runtime, (tiny_options){0});
    trv_context *contexts[] = {stored_context_made_anew(model), tiny_context(model, NULL, 0)};
    assert_ok(trv_context_restore(contexts[1], STORED_CONTEXT));

    // All but the release, the checksums, and what describes the pages.
    const size_t spans[][2] = {{0, 12}, {16, 40}, {64, 72}, {80, 136}, {144, 552}};
    trv_string stored = bytes_of(test, STORED_CONTEXT);
    for (size_t i = 0; i < TRV_COUNT_OF(contexts); i++) {
        assert_ok(trv_context_save(contexts[i], temporary_path("written")));
        trv_string written = bytes_of(test, temporary_path("written"));
        for (size_t k = 0; k < TRV_COUNT_OF(spans); k++) {
            assert_memory_equal(written.data + spans[k][0], stored.data + spans[k][0],
                                spans[k][1] - spans[k][0]);
        }
        trv_context_release(contexts[i]);
    }

    trv_model_release(model);
    test_graph_end(test);
}

static void a_context_that_is_newer_damaged_or_foreign_is_refused(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_model *model = tiny_model(test->runtime, (tiny_options){0});
    trv_context *context = tiny_context(model, NULL, 0);
    assert_fails(trv_context_restore(context, temporary_file("newer", "TRVCTX\r\n\2\0\0\0", 12)),
                 TRV_UNSUPPORTED, "format version 2, and this Trivet reads version 1");

    trv_string stored = bytes_of(test, STORED_CONTEXT);
    char *bytes = trv_string_copy(&test->arena.allocator, stored);
    bytes[144] ^= 1;
    assert_fails(trv_context_restore(context, temporary_file("damaged", bytes, stored.size)),
                 TRV_INVALID_DATA, "checksum");

    // The vocabulary's size, the parameter count and the size of an embedding row.
    for (size_t at = 16; at <= 32; at += 8) {
        bytes = trv_string_copy(&test->arena.allocator, stored);
        bytes[at] ^= 1;
        memcpy(bytes + 136, &(uint64_t){trv_hash(0, bytes, 136)}, sizeof(uint64_t));
        assert_fails(trv_context_restore(context, temporary_file("foreign", bytes, stored.size)),
                     TRV_INVALID_DATA, "another model");
    }

    trv_context_release(context);
    trv_model_release(model);
    test_graph_end(test);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_module_of_version_1_runs_with_its_weights),
        cmocka_unit_test(every_op_of_version_1_keeps_its_name_and_attributes),
        cmocka_unit_test(a_context_of_version_1_goes_on_as_it_would_have),
        cmocka_unit_test(a_context_is_written_as_version_1),
        cmocka_unit_test(a_context_that_is_newer_damaged_or_foreign_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
