// GGUF, safetensors and .npy files that are damaged or unusual, written here byte by byte.
// test_formats.py reads the files of their own libraries.
#include "base/arithmetic.h"
#include "formats/gguf.h"
#include "formats/input.h"
#include "formats/safetensors.h"
#include "support/test.h"

#define PUT(writer, type, value) trv_write(writer, &(type){value}, sizeof(type))

typedef trv_status file_reader(trv_runtime *runtime, void *path);

static void put_string(trv_writer *file, const char *text) {
    PUT(file, uint64_t, strlen(text));
    trv_write_text(file, text);
}

// One array of strings and one 2x32 tensor of that ggml type.
static trv_writer gguf_bytes(uint32_t version, const char *key, uint32_t type) {
    trv_writer file = {&trv_system_allocator};
    trv_write_text(&file, "GGUF");
    PUT(&file, uint32_t, version);
    trv_write(&file, (uint64_t[]){1, 1}, 16);

    put_string(&file, key);
    trv_write(&file, (uint32_t[]){9, 8}, 8);
    PUT(&file, uint64_t, 2);
    put_string(&file, "one");
    put_string(&file, "two");

    put_string(&file, "matrix");
    PUT(&file, uint32_t, 2);
    trv_write(&file, (uint64_t[]){32, 2}, 16);
    PUT(&file, uint32_t, type);
    PUT(&file, uint64_t, 0);
    trv_write(&file, (char[32]){0}, -file.bytes.count % 32);
    trv_write(&file, (char[2 * 34]){0}, 2 * 34);
    return file;
}

static trv_writer safetensors_bytes(const char *header) {
    trv_writer file = {&trv_system_allocator};
    put_string(&file, header);
    trv_write(&file, (float[]){1.5F, -2}, 8);
    return file;
}

static trv_writer npy_bytes(const char *header) {
    trv_writer file = {&trv_system_allocator};
    trv_write(&file, "\x93NUMPY\1\0", 8);
    PUT(&file, uint16_t, strlen(header));
    trv_write_text(&file, header);
    trv_write(&file, (uint16_t[]){0x3FC0, 0xC000}, 4);
    return file;
}

static char *saved(trv_writer file) {
    const char *path = temporary_file("file", file.bytes.items, file.bytes.count);
    trv_writer_free(&file);
    return (char *)path;
}

static trv_status read_gguf(trv_runtime *runtime, void *path) {
    trv_arena arena;
    trv_arena_init(&arena, &runtime->allocator);
    const trv_gguf *gguf = NULL;
    trv_status status = trv_gguf_open(&arena, path, &gguf);
    trv_arena_clear(&arena);
    return status;
}

static trv_status read_safetensors(trv_runtime *runtime, void *path) {
    trv_arena arena;
    trv_arena_init(&arena, &runtime->allocator);
    trv_archive archive;
    trv_archive_init(&archive, &arena);
    trv_status status = trv_safetensors_open(&archive, path, NULL);
    trv_arena_clear(&arena);
    return status;
}

static trv_status read_npy(trv_runtime *runtime, void *path) {
    trv_tensor *tensor = NULL;
    trv_status status = trv_npy_load(runtime, path, &tensor);
    trv_tensor_release(tensor);
    return status;
}

#define GOOD_SAFETENSORS "{\"x\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[0,8]}}"
#define GOOD_NPY "{'descr': '<V2', 'fortran_order': True, 'shape': (1, 2), }\n"

static void gguf_errors_name_the_cause(void **state) {
    assert_ok(read_gguf(*state, saved(gguf_bytes(2, "words", 8))));
    assert_fails(read_gguf(*state, saved(gguf_bytes(3, "", 8))), TRV_INVALID_DATA, "empty key");
    assert_fails(read_gguf(*state, saved(gguf_bytes(1, "words", 8))), TRV_UNSUPPORTED,
                 "expected GGUF version 2 or 3, found 1");
    assert_fails(read_gguf(*state, saved(gguf_bytes(3 << 24, "words", 8))), TRV_UNSUPPORTED,
                 "big-endian");
    assert_fails(read_gguf(*state, saved(gguf_bytes(3, "words", 16))), TRV_UNSUPPORTED,
                 "tensor matrix: the GGUF type IQ2_XXS is not supported");
    assert_fails(read_gguf(*state, saved(gguf_bytes(3, "words", 999))), TRV_UNSUPPORTED,
                 "type number 999");
    assert_fails(read_gguf(*state, saved(gguf_bytes(3, "words", 12))), TRV_INVALID_ARGUMENT,
                 "multiple of 256");
    assert_fails(read_gguf(*state, saved(gguf_bytes(3, "general.alignment", 8))), TRV_INVALID_DATA,
                 "general.alignment: expected an integer, found an array of strings");
}

static void safetensors_errors_name_the_tensor(void **state) {
    static const struct {
        const char *header;
        trv_code code;
        const char *message;
    } cases[] = {
        {"{\"x\":{\"dtype\":\"F8_E4M3\"}}", TRV_UNSUPPORTED, "tensor x: the type F8_E4M3"},
        {"{\"x\":{\"dtype\":\"F32\",\"shape\":[-2]}}", TRV_INVALID_DATA, "\"shape\" holds -2"},
        {"{\"x\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[0,8]}}", TRV_INVALID_DATA,
         "f32[1] takes 4 bytes"},
        {"{\"x\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[8,16]}}", TRV_INVALID_DATA,
         "cut off"},
        {"{\"x\":3}", TRV_INVALID_DATA, "tensor x: expected an object, found 3"},
        {"[]", TRV_INVALID_DATA, "not a safetensors file"},
    };
    for (size_t i = 0; i < TRV_COUNT_OF(cases); i++) {
        assert_fails(read_safetensors(*state, saved(safetensors_bytes(cases[i].header))),
                     cases[i].code, cases[i].message);
    }
}

static void safetensors_data_may_start_at_an_odd_offset(void **state) {
    const char *header = GOOD_SAFETENSORS " ";
    assert_int_equal(strlen(header) % 2, 1);
    trv_arena arena;
    trv_arena_init(&arena, &trv_system_allocator);
    trv_archive archive;
    trv_archive_init(&archive, &arena);
    assert_ok(trv_safetensors_open(&archive, saved(safetensors_bytes(header)), NULL));

    const trv_archive_entry *entry = trv_archive_find(&archive, trv_string_of("x"));
    trv_tensor *tensor = NULL;
    assert_ok(trv_tensor_from_file(*state, &entry->type, entry->file, entry->offset, &tensor));
    trv_arena_clear(&arena);
    const float *elements = trv_tensor_data(tensor);
    assert_true(elements[0] == 1.5F && elements[1] == -2);
    trv_tensor_release(tensor);
}

static void two_raw_bytes_in_a_npy_file_are_bf16(void **state) {
    trv_tensor *tensor = NULL;
    assert_ok(trv_npy_load(*state, saved(npy_bytes(GOOD_NPY)), &tensor));
    assert_string_equal(TRV_SHOW_TYPE(&tensor->type), "bf16[1,2]");
    assert_true(trv_element_get_f64(TRV_BF16, tensor->data, 0) == 1.5);
    assert_true(trv_element_get_f64(TRV_BF16, tensor->data, 1) == -2);
    trv_tensor_release(tensor);
}

static void a_git_lfs_pointer_is_named(void **state) {
    char *path = (char *)temporary_text(
        "pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 269060552\n");
    assert_fails(read_gguf(*state, path), TRV_INVALID_DATA, "Git LFS pointer");
    assert_fails(read_safetensors(*state, path), TRV_INVALID_DATA, "Git LFS pointer");
    assert_fails(read_npy(*state, path), TRV_INVALID_DATA, "Git LFS pointer");
}

// Cut at any length, the file is said to be so. With any byte changed, it is read or refused.
static void damage(trv_runtime *runtime, file_reader *read, trv_writer file) {
    char *bytes = file.bytes.items;
    size_t size = file.bytes.count;
    for (size_t at = 0; at < size; at++) {
        assert_fails(read(runtime, (char *)temporary_file("file", bytes, at)), TRV_INVALID_DATA,
                     at < 8 ? "file" : "cut off");

        bytes[at] ^= (char)0xF1;
        trv_status status = read(runtime, (char *)temporary_file("file", bytes, size));
        assert_int_not_equal(trv_status_code(status), TRV_OUT_OF_MEMORY);
        trv_status_release(status);
        bytes[at] ^= (char)0xF1;
    }
    fail_each_allocation(read, saved(file));
}

static void damaged_files_and_failed_allocations_give_errors(void **state) {
    damage(*state, read_gguf, gguf_bytes(3, "words", 8));
    damage(*state, read_safetensors, safetensors_bytes(GOOD_SAFETENSORS));
    damage(*state, read_npy, npy_bytes(GOOD_NPY));
}

static trv_status write_both(trv_runtime *runtime, void *path) {
    trv_safetensors_tensor named = {"x", TRV_TYPE(TRV_I16, 2), (int16_t[]){1, 2}};
    TRV_TRY(trv_safetensors_write(&runtime->allocator, path, &named, 1, NULL));

    trv_tensor *tensor = NULL;
    TRV_TRY(trv_tensor_create(runtime, named.type, named.data, 4, &tensor));
    trv_status status = trv_npy_save(tensor, path);
    trv_tensor_release(tensor);
    return status;
}

static void writing_survives_failed_allocations_and_refuses_blocks(void **state) {
    fail_each_allocation(write_both, (char *)temporary_path("written"));

    trv_tensor *tensor = NULL;
    assert_ok(trv_tensor_create(*state, TRV_TYPE(TRV_Q8_0, 32), NULL, 0, &tensor));
    assert_fails(trv_npy_save(tensor, temporary_path("blocks")), TRV_UNSUPPORTED, "q8_0[32]");
    trv_tensor_release(tensor);
}

static int create_runtime(void **state) {
    *state = test_runtime(1, NULL);
    return 0;
}

static int release_runtime(void **state) {
    trv_runtime_release(*state);
    return 0;
}

static void a_name_from_a_file_cannot_leave_its_folder(void **state) {
    (void)state;
    static const trv_string leaving[] = {{"/a", 2}, {"..", 2}, {"a/../../b", 9}, {"..\0a", 4}};
    trv_arena arena;
    trv_arena_init(&arena, &trv_system_allocator);
    const char *path = NULL;
    for (size_t i = 0; i < sizeof leaving / sizeof *leaving; i++) {
        assert_fails(trv_input_path(&arena, trv_string_of("m"), leaving[i], &path),
                     TRV_INVALID_DATA, "leaves the model's folder");
    }

    assert_ok(trv_input_path(&arena, trv_string_of("m"), trv_string_of("v1../a..b"), &path));
    assert_string_equal(path, "m/v1../a..b");
    trv_arena_clear(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_from_a_file_cannot_leave_its_folder),
        cmocka_unit_test(gguf_errors_name_the_cause),
        cmocka_unit_test(safetensors_errors_name_the_tensor),
        cmocka_unit_test(safetensors_data_may_start_at_an_odd_offset),
        cmocka_unit_test(two_raw_bytes_in_a_npy_file_are_bf16),
        cmocka_unit_test(a_git_lfs_pointer_is_named),
        cmocka_unit_test(damaged_files_and_failed_allocations_give_errors),
        cmocka_unit_test(writing_survives_failed_allocations_and_refuses_blocks),
    };
    return cmocka_run_group_tests(tests, create_runtime, release_runtime);
}
