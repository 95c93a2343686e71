// formats_copy_driver FORMAT IN OUT: reads a file and writes what it read, for test_formats.py.
//
// json and npy are written as they came. safetensors and gguf are written as safetensors, with
// quantized tensors as their bytes.
#include <stdio.h>

#include <trivet/npy.h>

#include "base/file_output.h"
#include "formats/gguf.h"
#include "formats/safetensors.h"
#include "support/test.h"

static trv_status copy_json(trv_arena *arena, const char *from, const char *to) {
    const trv_json *root = NULL;
    TRV_TRY(trv_json_parse_file(arena, from, &root));
    trv_writer text = {&arena->allocator};
    trv_json_write(&text, root);
    return trv_file_write(arena->parent, to, trv_writer_string(&text));
}

static trv_status copy_npy(trv_runtime *runtime, const char *from, const char *to) {
    trv_tensor *tensor = NULL;
    TRV_TRY(trv_npy_load(runtime, from, &tensor));
    trv_status status = trv_npy_save(tensor, to);
    trv_tensor_release(tensor);
    return status;
}

static trv_status write_archive(const trv_archive *archive, const char *path) {
    const trv_allocator *allocator = &archive->arena->allocator;
    trv_safetensors_tensor *tensors = NULL;
    TRV_TRY(TRV_NEW(allocator, tensors, archive->entries.count));

    for (size_t i = 0; i < archive->entries.count; i++) {
        const trv_archive_entry *entry = &archive->entries.items[i];
        bool is_plain = trv_dtype_is(entry->type.dtype, TRV_KIND_PLAIN);
        tensors[i] = (trv_safetensors_tensor){
            trv_string_copy(allocator, entry->name),
            is_plain ? entry->type : TRV_TYPE(TRV_U8, trv_type_bytes(&entry->type)),
            entry->file->bytes.data + entry->offset,
        };
    }
    return trv_safetensors_write(allocator, path, tensors, archive->entries.count,
                                 (const char *[]){"writer", "\"trivet\"", NULL});
}

static trv_status copy(trv_runtime *runtime, trv_arena *arena, trv_string format, const char *from,
                       const char *to) {
    if (trv_string_is(format, "json")) {
        return copy_json(arena, from, to);
    }
    if (trv_string_is(format, "npy")) {
        return copy_npy(runtime, from, to);
    }
    if (trv_string_is(format, "gguf")) {
        const trv_gguf *gguf = NULL;
        TRV_TRY(trv_gguf_open(arena, from, &gguf));
        return write_archive(&gguf->tensors, to);
    }

    trv_archive archive;
    trv_archive_init(&archive, arena);
    TRV_TRY(trv_safetensors_open(&archive, from, NULL));
    return write_archive(&archive, to);
}

int main(int count, char **arguments) {
    if (count != 4) {
        return 2;
    }

    trv_runtime *runtime = test_runtime(1, NULL);
    trv_arena arena;
    trv_arena_init(&arena, &runtime->allocator);
    trv_status status =
        copy(runtime, &arena, trv_string_of(arguments[1]), arguments[2], arguments[3]);
    if (status) {
        fprintf(stderr, "%s\n", trv_status_message(status));
    }

    trv_status_release(status);
    trv_arena_clear(&arena);
    trv_runtime_release(runtime);
    return status != TRV_OK;
}
