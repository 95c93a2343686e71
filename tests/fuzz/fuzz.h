// What the fuzz targets share. One program holds them all, and TRIVET_FUZZ_TARGET picks one.
//
// A target may be refused anywhere. It must not crash, leak, or give an error without a message
// in UTF-8.
#ifndef TRV_TESTS_FUZZ_FUZZ_H
#define TRV_TESTS_FUZZ_FUZZ_H

#include "base/string.h"
#include "support/test.h"

#define FUZZ_TARGETS(X) \
    X(gguf)             \
    X(safetensors)      \
    X(folder)           \
    X(npy)              \
    X(matrix_market)    \
    X(tns)              \
    X(onnx)             \
    X(onnx_tensor)      \
    X(stablehlo)        \
    X(module_json)      \
    X(tokenizer)        \
    X(template)         \
    X(schema)           \
    X(cache)            \
    X(context)

#define X(name) void fuzz_##name(trv_string input);
FUZZ_TARGETS(X)
#undef X

// One thread, and an allocator that refuses to hold more than a cap.
extern trv_runtime *fuzz_runtime;
extern trv_session *fuzz_session;

// While this is set every hash is 0, so that a changed file gets past its checksums.
extern bool fuzz_ignores_checksums;

// The cap. Targets whose honest inputs need little lower it, since filling memory takes time.
extern size_t fuzz_memory_cap;

// Set by the targets whose inputs are text with brackets and commas. See splice.c.
extern bool fuzz_splices_items;

// Consumes the status.
bool succeeds(trv_status status);

// Ends the program if something that must hold does not.
void insist(bool condition, const char *what);

// Writes the only file of the scratch folder, and gives its path.
const char *write_input(const char *name, trv_string bytes);

// Writes a folder, and gives its path. A line "@@@ NAME" starts each of its files.
const char *write_bundle(trv_string bundle);

// Writes `original` with the changes that `patch` lists: a u24 offset and a byte for each, and then
// perhaps a u16 count of bytes to cut off.
void write_patched(const char *path, trv_string original, trv_string patch);

// Encodes and decodes a text that has a little of everything, and checks what comes out.
void exercise_tokenizer(const trv_tokenizer *tokenizer);

#endif
