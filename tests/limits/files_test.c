// Small files that nest deeply or claim to hold much. Each is refused before memory is taken for
// it.
#include "base/arithmetic.h"
#include "base/limits.h"
#include "base/runtime.h"
#include "formats/gguf.h"
#include "formats/safetensors.h"
#include "support/confined.h"

#define BYTES(literal) \
    { literal, sizeof literal - 1 }

// 2^32 in 64 bits, and as a varint.
#define MANY "\0\0\0\0\1\0\0\0"
#define MANY_VARINT "\x80\x80\x80\x80\x10"
#define ZERO "\0\0\0\0\0\0\0\0"
#define ONE "\1\0\0\0\0\0\0\0"

#define GGUF "GGUF\3\0\0\0"
#define GGUF_ARRAY GGUF ZERO ONE ONE "k\x09\0\0\0"
#define CONSTANT(value)                                                                      \
    "func.func @main() { %c = stablehlo.constant dense<" value "> : tensor<4294967296xf32> " \
    "return }"

static trv_status open_file(confined *test, const char *name, trv_string bytes) {
    const char *path = temporary_file(name, bytes.data, bytes.size);
    const char *kind = strrchr(name, '.');
    trv_tensor *tensor = NULL;
    trv_module *module = NULL;
    trv_arena arena;
    trv_arena_init(&arena, &test->runtime->allocator);

    trv_status status = TRV_OK;
    if (strcmp(kind, ".gguf") == 0) {
        status = trv_gguf_open(&arena, path, &(const trv_gguf *){NULL});
    } else if (strcmp(kind, ".safetensors") == 0) {
        trv_archive archive;
        trv_archive_init(&archive, &arena);
        status = trv_safetensors_open(&archive, path, NULL);
    } else if (strcmp(kind, ".npy") == 0) {
        status = trv_npy_load(test->runtime, path, &tensor);
    } else if (strcmp(kind, ".pb") == 0) {
        status = trv_onnx_load_tensor(test->runtime, path, &tensor);
    } else if (strcmp(kind, ".mtx") == 0 || strcmp(kind, ".tns") == 0) {
        status = trv_sparse_load(test->runtime, path, NULL, &tensor);
    } else {
        status = trv_module_load(test->runtime, path, NULL, &module);
    }

    trv_arena_clear(&arena);
    trv_tensor_release(tensor);
    trv_module_release(module);
    return status;
}

static void a_count_is_not_believed_before_its_bytes_are_seen(void **state) {
    static const struct {
        const char *name;
        trv_string bytes;
        const char *message;
    } files[] = {
        {"tensors.gguf", BYTES(GGUF MANY ZERO), "cut off"},
        {"keys.gguf", BYTES(GGUF ZERO MANY), "cut off"},
        {"key.gguf", BYTES(GGUF ZERO ONE MANY "k"), "cut off"},
        {"strings.gguf", BYTES(GGUF_ARRAY "\x08\0\0\0" MANY), "cut off"},
        {"header.safetensors", BYTES(MANY "{}"), "cut off"},
        {"elements.npy",
         BYTES("\x93NUMPY\1\0\x40\0{'descr': '>f4', 'fortran_order': True, 'shape': "
               "(65536,65536)}\n"),
         "cut off"},
        {"raw.pb", BYTES("\x08" MANY_VARINT "\x10\x01\x4A\x04zero"), "4294967296"},
        {"listed.pb", BYTES("\x08" MANY_VARINT "\x10\x07\x3A\x01\x01"), "4294967296"},
        {"entries.mtx",
         BYTES("%%MatrixMarket matrix coordinate real symmetric\n9 9 4294967296\n1 1 1\n"),
         "expected 4294967296 entries"},
        {"rows.mtx",
         BYTES("%%MatrixMarket matrix coordinate real general\n2000000000 2000000000 2\n1 1 1\n"),
         "expected 2 entries"},
        {"array.mtx", BYTES("%%MatrixMarket matrix array real general\n65536 65536\n1\n"),
         "expected 4294967296 entries"},
        {"entries.tns", BYTES("2 4294967296\n9 9\n1 1 1\n"), "expected 4294967296 entries"},
        {"list.mlir", BYTES(CONSTANT("[1.0, 2.0]")), "4294967296"},
        {"hex.mlir", BYTES(CONSTANT("\"0x0000000000000000\"")), "4294967296"},
        {"results.mlir", BYTES("func.func @main() { %r:4294967296 = call @f() : () -> () return }"),
         "4294967296"},
        {"elements.json",
         BYTES(
             "{\"format\": \"trivet.module\", \"version\": 1, \"functions\": [{\"name\": \"main\","
             "\"inputs\": [], \"outputs\": [], \"nodes\": [{\"op\": \"constant\", \"inputs\": [],"
             "\"outputs\": [{\"id\": 0, \"dtype\": \"f32\", \"dims\": [1]}], \"attributes\": {"
             "\"tensor\": {\"dtype\": \"f32\", \"dims\": [4294967296], \"elements\": [1]}}}]}]}"),
         "4294967296"},
    };
    for (size_t i = 0; i < TRV_COUNT_OF(files); i++) {
        assert_fails(open_file(*state, files[i].name, files[i].bytes), TRV_INVALID_DATA,
                     files[i].message);
    }
}

static void vast_dimensions_alone_take_no_memory(void **state) {
    static const char *const files[][2] = {
        {"a.mtx",
         "%%MatrixMarket matrix coordinate real general\n4294967296 4294967296 1\n1 1 1\n"},
        {"a.tns", "4294967296 4294967296 4294967296 1.5\n"},
        {"a.mlir", CONSTANT("1.0")},
    };
    for (size_t i = 0; i < TRV_COUNT_OF(files); i++) {
        assert_ok(open_file(*state, files[i][0], trv_string_of(files[i][1])));
    }
}

static trv_string nested_gguf(confined *test, size_t levels) {
    trv_writer out = {&test->arena.allocator};
    trv_write(&out, GGUF_ARRAY, sizeof GGUF_ARRAY - 1);
    for (size_t i = 1; i < levels; i++) {
        trv_write(&out, "\x09\0\0\0" ONE, 12);
    }
    trv_write(&out, "\0\0\0\0" ZERO, 12);
    return trv_writer_string(&out);
}

static void levels_and_bytes(void **state) {
    confined *test = *state;
    assert_ok(open_file(test, "a.gguf", nested_gguf(test, TRV_LIMIT_NESTING)));
    assert_fails(open_file(test, "a.gguf", nested_gguf(test, TRV_LIMIT_NESTING + 1)),
                 TRV_INVALID_DATA, "more than 128 levels");

    const trv_json *root = NULL;
    const char *deepest = expanded(test, TRV_LIMIT_NESTING / 2, "`{'a': [``]}`");
    assert_ok(trv_json_parse(&test->arena, trv_string_of(deepest), &root));
    assert_fails(open_file(test, "a.json", trv_string_of(expanded(test, 100000, "`{'a':`"))),
                 TRV_INVALID_DATA, "more than 521 levels");

    // Not a byte of it is read.
    trv_string vast = {"[", (size_t)TRV_LIMIT_JSON_BYTES + 1};
    assert_fails(trv_json_parse(&test->arena, vast, &root), TRV_OUT_OF_RANGE, "4294967295");
}

static int run_all(void) {
    const struct CMUnitTest tests[] = {
        CONFINED_TEST(a_count_is_not_believed_before_its_bytes_are_seen),
        CONFINED_TEST(vast_dimensions_alone_take_no_memory),
        CONFINED_TEST(levels_and_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void) {
    return run_on_small_stack(run_all);
}
