// The targets for files of tensors. What is accepted is read to its last element.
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

void fuzz_safetensors(trv_string input) {
    trv_arena arena;
    trv_arena_init(&arena, &fuzz_runtime->allocator);
    trv_archive archive;
    trv_archive_init(&archive, &arena);

    bool is_open = succeeds(trv_safetensors_open(&archive, write_input("a.safetensors", input),
                                                 &(const trv_json *){NULL}));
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

static void load_and_save(const char *name, trv_string input) {
    const char *path = write_input(name, input);
    trv_tensor *tensor = NULL;
    if (succeeds(trv_sparse_load(fuzz_runtime, path, NULL, &tensor))) {
        trv_tensor *text = NULL;
        succeeds(trv_sparse_print(tensor, 4, &text));
        trv_tensor_release(text);
        succeeds(trv_sparse_save(tensor, "/dev/null"));
    }
    trv_tensor_release(tensor);
}

void fuzz_matrix_market(trv_string input) {
    load_and_save("a.mtx", input);
}

void fuzz_tns(trv_string input) {
    load_and_save("a.tns", input);
}
