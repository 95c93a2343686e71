// Loads and saves sparse tensors, in the format that a file's name or banner says.
#include "formats/entry_lines.h"

static bool has_extension(const char *path, const char *extension) {
    trv_string name = trv_string_of(path);
    size_t length = strlen(extension);
    return name.size >= length &&
           trv_string_is_any_case(trv_string_slice(name, name.size - length, name.size), extension);
}

static trv_status read_file(trv_runtime *runtime, const trv_file *file,
                            const trv_sparse_options *options, trv_tensor **out_tensor) {
    trv_string text = file->bytes;
    TRV_REQUIRE(!trv_string_starts_with(text, "\x1F\x8B"), TRV_UNSUPPORTED,
                "it is compressed with gzip: unpack it first");
    TRV_REQUIRE(text.size < 2 || (text.data[0] && text.data[1] && (uint8_t)text.data[0] < 0xFE),
                TRV_UNSUPPORTED, "it is binary or UTF-16: expected plain text");
    TRV_REQUIRE(text.size < 2 || memchr(text.data, '\n', text.size) ||
                    !memchr(text.data, '\r', text.size - 1),
                TRV_UNSUPPORTED, "its lines end in CR alone: expected LF or CRLF");

    trv_cursor cursor = trv_cursor_of_text(text);
    bool is_matrix = has_extension(file->path, ".mtx") || has_extension(file->path, ".mm") ||
                     (!has_extension(file->path, ".tns") && trv_cursor_peek(&cursor, 0) == '%');
    trv_entry_file_reader *reader = is_matrix ? trv_matrix_market_read : trv_frostt_read;

    trv_entries entries = {0};
    uint64_t host_mode = trv_float_mode_enter();
    trv_status status = reader(runtime, cursor, options, &entries, out_tensor);
    trv_float_mode_leave(host_mode);
    trv_entries_free(&entries);
    return status;
}

trv_status trv_sparse_load(trv_runtime *runtime, const char *path,
                           const trv_sparse_options *options, trv_tensor **out_tensor) {
    TRV_REQUIRE_ARGUMENT(out_tensor);
    *out_tensor = NULL;
    TRV_REQUIRE_ARGUMENT(runtime);
    TRV_REQUIRE_ARGUMENT(path);
    trv_sparse_options chosen;
    TRV_TRY(trv_sparse_options_read(options, &chosen));

    trv_file *file = NULL;
    TRV_TRY(trv_file_open(&runtime->allocator, path, &file));
    trv_status status = read_file(runtime, file, &chosen, out_tensor);
    trv_file_release(file);
    return trv_annotate(status, "%s", path);
}

static trv_status write_file(const trv_tensor *tensor, const char *path, trv_arena *arena) {
    TRV_TRY(trv_operand_cast(tensor, trv_dtype_join(0, tensor->type.dtype), arena, &tensor));
    trv_entry_file_writer *writer =
        has_extension(path, ".tns") ? trv_frostt_write : trv_matrix_market_write;

    const trv_allocator *allocator = &tensor->runtime->allocator;
    trv_line_output output = {{allocator}};
    TRV_TRY(trv_file_output_open(allocator, path, &output.file));
    trv_entries entries = {0};
    trv_status status = writer(tensor, &entries, &output);
    status = status ? status : trv_writer_status(&output.text);
    if (!status) {
        trv_string rest = trv_writer_string(&output.text);
        status = trv_file_output_write(&output.file, rest.data, rest.size);
    }

    trv_entries_free(&entries);
    trv_writer_free(&output.text);
    return trv_file_output_close(&output.file, status);
}

trv_status trv_sparse_save(const trv_tensor *tensor, const char *path) {
    TRV_REQUIRE_ARGUMENT(path);
    TRV_TRY(trv_sparse_check_operand(tensor));

    trv_arena arena;
    trv_arena_init(&arena, &tensor->runtime->allocator);
    trv_status status = write_file(tensor, path, &arena);
    trv_arena_clear(&arena);
    return status;
}
