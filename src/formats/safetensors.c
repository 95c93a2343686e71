#include "formats/safetensors.h"

#include "base/cursor.h"
#include "base/file_output.h"
#include "formats/input.h"

#define METADATA_KEY "__metadata__"

static const char *const dtype_names[TRV_PLAIN_DTYPE_COUNT] = {
    [TRV_BOOL] = "BOOL", [TRV_I8] = "I8",   [TRV_I16] = "I16", [TRV_I32] = "I32", [TRV_I64] = "I64",
    [TRV_U8] = "U8",     [TRV_U16] = "U16", [TRV_U32] = "U32", [TRV_U64] = "U64", [TRV_F16] = "F16",
    [TRV_BF16] = "BF16", [TRV_F32] = "F32", [TRV_F64] = "F64",
};

static trv_status read_dtype(const trv_json *description, trv_dtype *out_dtype) {
    const trv_json *name = NULL;
    TRV_TRY(trv_json_require(description, "dtype", TRV_JSON_STRING, &name));
    for (int dtype = TRV_BOOL; dtype < TRV_PLAIN_DTYPE_COUNT; dtype++) {
        if (trv_string_is(trv_json_text(name), dtype_names[dtype])) {
            *out_dtype = dtype;
            return TRV_OK;
        }
    }
    return trv_fail(TRV_UNSUPPORTED, "the type %.*s is not supported",
                    TRV_SHOW(trv_json_text(name)));
}

static trv_status read_sizes(const trv_json *description, const char *key, trv_ints *out_sizes) {
    const trv_json *list = NULL;
    TRV_TRY(trv_json_require(description, key, TRV_JSON_ARRAY, &list));
    TRV_REQUIRE(list->count <= TRV_MAX_RANK, TRV_UNSUPPORTED,
                "\"%s\" has %u numbers, and the limit is %d", key, list->count, TRV_MAX_RANK);

    *out_sizes = TRV_NO_INTS;
    for (size_t i = 0; i < list->count; i++) {
        int64_t size = 0;
        TRV_TRY(trv_annotate(trv_json_to_i64(&list->items[i], &size), "\"%s\"", key));
        TRV_REQUIRE(size >= 0, TRV_INVALID_DATA, "\"%s\" holds %lld", key, (long long)size);
        trv_ints_push(out_sizes, size);
    }
    return TRV_OK;
}

static trv_status read_tensor(trv_archive *archive, const trv_json_member *member, trv_file *file,
                              size_t data_start) {
    trv_dtype dtype = TRV_DTYPE_NONE;
    trv_ints shape;
    trv_ints offsets;
    TRV_TRY(read_dtype(&member->value, &dtype));
    TRV_TRY(read_sizes(&member->value, "shape", &shape));
    TRV_TRY(read_sizes(&member->value, "data_offsets", &offsets));

    trv_type type = trv_type_of(dtype, shape);
    TRV_TRY(trv_type_check(&type));
    int64_t size = (int64_t)trv_type_bytes(&type);
    TRV_REQUIRE(offsets.count == 2 && offsets.values[1] - offsets.values[0] == size,
                TRV_INVALID_DATA, "%s takes %lld bytes, but \"data_offsets\" is %s",
                TRV_SHOW_TYPE(&type), (long long)size, TRV_SHOW_INTS(&offsets));
    return trv_archive_add(
        archive, (trv_archive_entry){member->key, type, file, data_start + offsets.values[0]});
}

static trv_status read_file(trv_archive *archive, trv_file *file, const trv_json **metadata) {
    trv_cursor cursor = {file->bytes};
    uint64_t header_size = 0;
    trv_string text;
    TRV_REQUIRE(trv_cursor_read(&cursor, &header_size, sizeof header_size), TRV_INVALID_DATA,
                "the file is cut off: it has %zu bytes", file->bytes.size);
    TRV_REQUIRE(trv_cursor_left(&cursor) == 0 || trv_cursor_peek(&cursor, 0) == '{',
                TRV_INVALID_DATA, "not a safetensors file: no JSON header starts at byte 8");
    TRV_REQUIRE(trv_cursor_take(&cursor, header_size, &text), TRV_INVALID_DATA,
                "the file is cut off: its header takes %llu bytes, and it has %zu",
                (unsigned long long)header_size, file->bytes.size);
    trv_archive_note_header(archive, file, cursor.at);

    const trv_json *header = NULL;
    TRV_TRY(trv_annotate(trv_json_parse(archive->arena, text, &header), "its header"));
    TRV_TRY(trv_json_get(header, METADATA_KEY, TRV_JSON_OBJECT, metadata));
    for (size_t i = 0; i < trv_json_member_count(header); i++) {
        const trv_json_member *member = &header->members[i];
        if (!trv_string_is(member->key, METADATA_KEY)) {
            TRV_TRY(trv_annotate(read_tensor(archive, member, file, cursor.at), "tensor %.*s",
                                 TRV_SHOW(member->key)));
        }
    }
    return TRV_OK;
}

trv_status trv_safetensors_open(trv_archive *archive, const char *path,
                                const trv_json **out_metadata) {
    const trv_json *unwanted = NULL;
    const trv_json **metadata = out_metadata ? out_metadata : &unwanted;
    *metadata = NULL;

    trv_file *file = NULL;
    TRV_TRY(trv_input_open(archive->arena, path, &file));
    return trv_annotate(read_file(archive, file, metadata), "%s", path);
}

// Opens the shard that the index gives for a tensor, unless it is among those `opened`.
static trv_status open_shard_of(trv_archive *archive, const char *folder,
                                const trv_json_member *listing, trv_map *opened) {
    TRV_TRY(trv_annotate(trv_json_expect(&listing->value, TRV_JSON_STRING), "%.*s",
                         TRV_SHOW(listing->key)));
    trv_string shard = trv_json_text(&listing->value);

    uintptr_t unused = 0;
    if (!trv_map_get(opened, shard, &unused)) {
        const char *path = NULL;
        TRV_TRY(trv_input_path(archive->arena, trv_string_of(folder), shard, &path));
        TRV_TRY(trv_safetensors_open(archive, path, NULL));
        TRV_TRY(trv_map_put(opened, shard, 0));
    }

    TRV_REQUIRE(trv_archive_find(archive, listing->key), TRV_INVALID_DATA,
                "tensor %.*s is not in %.*s", TRV_SHOW(listing->key), TRV_SHOW(shard));
    return TRV_OK;
}

trv_status trv_safetensors_open_shards(trv_archive *archive, const char *folder,
                                       const char *index_name) {
    char *path = trv_path_join(&archive->arena->allocator, folder, index_name);
    TRV_TRY(TRV_ALLOCATED(path));
    const trv_json *index = NULL;
    TRV_TRY(trv_json_parse_file(archive->arena, path, &index));

    const trv_json *listings = NULL;
    trv_map opened = {&archive->arena->allocator};
    trv_status status = trv_json_require(index, "weight_map", TRV_JSON_OBJECT, &listings);
    for (size_t i = 0; !status && i < listings->count; i++) {
        status = open_shard_of(archive, folder, &listings->members[i], &opened);
    }
    return trv_annotate(status, "%s", path);
}

static void write_list(trv_writer *header, const char *key, trv_ints list) {
    trv_json_open_member(header, key, '[');
    for (int i = 0; i < list.count; i++) {
        trv_json_write_i64(header, list.values[i]);
    }
    trv_json_write_bracket(header, ']');
}

static void write_text(trv_writer *header, const char *key, const char *text) {
    trv_json_write_key(header, trv_string_of(key));
    trv_json_write_string(header, trv_string_of(text));
}

static trv_status write_header(trv_writer *header, const trv_safetensors_tensor *tensors,
                               size_t count, const char *const *metadata) {
    trv_json_write_bracket(header, '{');
    if (metadata) {
        trv_json_open_member(header, METADATA_KEY, '{');
        for (size_t i = 0; metadata[i]; i += 2) {
            write_text(header, metadata[i], metadata[i + 1]);
        }
        trv_json_write_bracket(header, '}');
    }

    int64_t offset = 0;
    for (size_t i = 0; i < count; i++) {
        const trv_type *type = &tensors[i].type;
        TRV_REQUIRE(trv_dtype_is(type->dtype, TRV_KIND_PLAIN) && type->storage == TRV_DENSE,
                    TRV_UNSUPPORTED, "safetensors cannot hold %s, which is %s", tensors[i].name,
                    TRV_SHOW_TYPE(type));
        int64_t end = offset + (int64_t)trv_type_bytes(type);

        trv_json_open_member(header, tensors[i].name, '{');
        write_text(header, "dtype", dtype_names[type->dtype]);
        write_list(header, "shape", trv_type_dims(type));
        write_list(header, "data_offsets", TRV_INTS(offset, end));
        trv_json_write_bracket(header, '}');
        offset = end;
    }
    trv_json_write_bracket(header, '}');

    // Spaces align the data.
    trv_write(header, "        ", -header->bytes.count % 8);
    return trv_writer_status(header);
}

static trv_status write_contents(trv_file_output *output, trv_string header,
                                 const trv_safetensors_tensor *tensors, size_t count) {
    uint64_t header_size = header.size;
    TRV_TRY(trv_file_output_write(output, &header_size, sizeof header_size));
    TRV_TRY(trv_file_output_write(output, header.data, header.size));
    for (size_t i = 0; i < count; i++) {
        TRV_TRY(trv_file_output_write(output, tensors[i].data, trv_type_bytes(&tensors[i].type)));
    }
    return TRV_OK;
}

trv_status trv_safetensors_write(const trv_allocator *allocator, const char *path,
                                 const trv_safetensors_tensor *tensors, size_t count,
                                 const char *const *metadata) {
    trv_writer header = {allocator};
    trv_file_output output;
    trv_status status = write_header(&header, tensors, count, metadata);
    if (!status) {
        status = trv_file_output_open(allocator, path, &output);
    }
    if (!status) {
        status = write_contents(&output, trv_writer_string(&header), tensors, count);
        status = trv_file_output_close(&output, status);
    }
    trv_writer_free(&header);
    return status;
}
