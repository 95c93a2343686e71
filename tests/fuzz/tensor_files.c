// The targets for files of tensors. What is accepted is read to its last element.
#include "base/arithmetic.h"
#include "base/hash.h"
#include "base/runtime.h"
#include "formats/safetensors.h"
#include "fuzz/fuzz.h"

static void read_whole(const trv_tensor *tensor) {
    trv_hash(0, trv_tensor_data(tensor), trv_tensor_size(tensor));
}

void fuzz_npy(trv_string input) {
    trv_tensor *tensor = NULL;
    if (succeeds(trv_npy_load(fuzz_runtime, write_input("a.npy", input), &tensor))) {
        read_whole(tensor);
    }
    trv_tensor_release(tensor);
}

// The header's length would seldom survive a change of the header. Where it is 0, the header ends
// at the last closing brace.
static const char *write_safetensors(trv_string input) {
    const char *brace = memrchr(input.data, '}', input.size);
    if (!brace || brace < input.data + 8 || memcmp(input.data, &(uint64_t){0}, 8) != 0) {
        return write_input("a.safetensors", input);
    }

    char *bytes = trv_string_copy(&trv_system_allocator, input);
    memcpy(bytes, &(uint64_t){brace + 1 - (input.data + 8)}, 8);
    const char *path = write_input("a.safetensors", (trv_string){bytes, input.size});
    trv_free(&trv_system_allocator, bytes);
    return path;
}

void fuzz_safetensors(trv_string input) {
    fuzz_splices_items = true;
    trv_arena arena;
    trv_arena_init(&arena, &fuzz_runtime->allocator);
    trv_archive archive;
    trv_archive_init(&archive, &arena);

    bool is_open = succeeds(trv_safetensors_open(&archive, write_safetensors(input), NULL));
    for (size_t i = 0; is_open && i < archive.entries.count; i++) {
        const trv_archive_entry *entry = &archive.entries.items[i];
        trv_tensor *tensor = NULL;
        if (succeeds(trv_tensor_from_file(fuzz_runtime, &entry->type, entry->file, entry->offset,
                                          &tensor))) {
            read_whole(tensor);
        }
        trv_tensor_release(tensor);
    }
    trv_arena_clear(&arena);
}

static void save_and_load(const trv_tensor *tensor, const char *path) {
    trv_tensor *again = NULL;
    if (!succeeds(trv_sparse_save(tensor, path))) {
        return;
    }

    trv_status status = trv_sparse_load(fuzz_runtime, path, NULL, &again);
    bool lacks_memory = trv_status_code(status) == TRV_OUT_OF_MEMORY;
    insist(succeeds(status) || lacks_memory, "what was saved loads");
    trv_tensor_release(again);
}

// Lines are read in pieces of 256 KiB. A comment "#~" grows so that one ends soon after it.
static const char *write_lines(const char *name, trv_string input) {
    static char text[(256 << 10) + 4096];
    size_t head = trv_string_find(input, trv_string_of("#~"), 0);
    size_t padding = (256 << 10) - 16;
    if (head == SIZE_MAX || input.size + padding > sizeof text) {
        return write_input(name, input);
    }

    memcpy(text, input.data, head);
    memset(text + head, '#', padding);
    memcpy(text + head + padding, input.data + head, input.size - head);
    return write_input(name, (trv_string){text, input.size + padding});
}

// The size of the input picks the options.
static void load_entries(const char *name, trv_string input) {
    static const trv_dtype dtypes[] = {TRV_DTYPE_NONE, TRV_F32, TRV_I32, TRV_I64, TRV_BOOL};
    static const char *const formats[] = {NULL, NULL, "SparseList(SparseList(Element))"};
    fuzz_memory_cap = 4 << 20;
    trv_sparse_options options;
    trv_sparse_options_init(&options);
    options.dtype = dtypes[input.size % TRV_COUNT_OF(dtypes)];
    options.format = formats[input.size % TRV_COUNT_OF(formats)];

    const char *path = write_lines(name, input);
    trv_tensor *tensor = NULL;
    if (succeeds(trv_sparse_load(fuzz_runtime, path, &options, &tensor))) {
        trv_tensor *text = NULL;
        succeeds(trv_sparse_print(tensor, 4, &text));
        trv_tensor_release(text);
        save_and_load(tensor, path);
    }
    trv_tensor_release(tensor);
}

void fuzz_matrix_market(trv_string input) {
    load_entries("a.mtx", input);
}

void fuzz_tns(trv_string input) {
    load_entries("a.tns", input);
}
