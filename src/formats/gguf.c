// The GGUF reader. A file is, in little-endian order:
//
//   "GGUF"  version:u32  tensors:u64  values:u64
//   each value:   key:string  type:u32  [element type:u32  count:u64]  elements
//   each tensor:  name:string  rank:u32  dims:u64[rank], fastest first  type:u32  offset:u64
//   padding to general.alignment, then the data from which the offsets count
//
// A string is a u64 length and that many bytes.
#include "formats/gguf.h"

#include "base/arithmetic.h"
#include "base/limits.h"
#include "base/number.h"
#include "base/writer.h"
#include "formats/input.h"

enum {
    TYPE_STRING = 8,
    TYPE_ARRAY = 9,
    DEFAULT_ALIGNMENT = 32,
};

static const trv_dtype value_types[] = {
    TRV_U8,   TRV_I8,         TRV_U16,        TRV_I16, TRV_U32, TRV_I32, TRV_F32,
    TRV_BOOL, TRV_DTYPE_NONE, TRV_DTYPE_NONE, TRV_U64, TRV_I64, TRV_F64,
};

// By ggml's number. The name is the dtype's, where Trivet has one.
static const char *const tensor_types[] = {
    "F32",   "F16",        "Q4_0",       "Q4_1",       "Q4_2",     "Q4_3",     "Q5_0",
    "Q5_1",  "Q8_0",       "Q8_1",       "Q2_K",       "Q3_K",     "Q4_K",     "Q5_K",
    "Q6_K",  "Q8_K",       "IQ2_XXS",    "IQ2_XS",     "IQ3_XXS",  "IQ1_S",    "IQ4_NL",
    "IQ3_S", "IQ2_S",      "IQ4_XS",     "I8",         "I16",      "I32",      "I64",
    "F64",   "IQ1_M",      "BF16",       "Q4_0_4_4",   "Q4_0_4_8", "Q4_0_8_8", "TQ1_0",
    "TQ2_0", "IQ4_NL_4_4", "IQ4_NL_4_8", "IQ4_NL_8_8", "MXFP4",    "NVFP4",    "Q1_0",
};

static trv_status cut_off(const trv_cursor *cursor) {
    return trv_fail(TRV_INVALID_DATA, "the file is cut off: its header goes on past its %zu bytes",
                    cursor->input.size);
}

static trv_status read_field(trv_cursor *cursor, void *out_value, size_t size) {
    return trv_cursor_read(cursor, out_value, size) ? TRV_OK : cut_off(cursor);
}

static trv_status read_string(trv_cursor *cursor, trv_string *out_string) {
    uint64_t size = 0;
    TRV_TRY(read_field(cursor, &size, sizeof size));
    return trv_cursor_take(cursor, size, out_string) ? TRV_OK : cut_off(cursor);
}

static trv_status skip_elements(trv_cursor *cursor, uint32_t type, uint64_t count, int depth) {
    TRV_REQUIRE(type < TRV_COUNT_OF(value_types), TRV_INVALID_DATA, "unknown value type %u", type);
    TRV_REQUIRE(depth < TRV_LIMIT_NESTING, TRV_INVALID_DATA, "nested more than %d levels deep",
                TRV_LIMIT_NESTING);
    trv_string skipped;
    if (value_types[type] != TRV_DTYPE_NONE) {
        uint64_t size = 0;
        bool fits = TRV_CHECKED_MULTIPLY(count, trv_dtype_size(value_types[type]), &size);
        return fits && trv_cursor_take(cursor, size, &skipped) ? TRV_OK : cut_off(cursor);
    }

    for (uint64_t i = 0; i < count; i++) {
        if (type == TYPE_STRING) {
            TRV_TRY(read_string(cursor, &skipped));
            continue;
        }
        uint32_t inner_type = 0;
        uint64_t inner_count = 0;
        TRV_TRY(read_field(cursor, &inner_type, sizeof inner_type));
        TRV_TRY(read_field(cursor, &inner_count, sizeof inner_count));
        TRV_TRY(skip_elements(cursor, inner_type, inner_count, depth + 1));
    }
    return TRV_OK;
}

static trv_gguf_kind kind_of(uint32_t type) {
    if (value_types[type] == TRV_DTYPE_NONE) {
        return type == TYPE_STRING ? TRV_GGUF_STRING : TRV_GGUF_ARRAY;
    }
    if (value_types[type] == TRV_BOOL) {
        return TRV_GGUF_BOOL;
    }
    return trv_dtype_is(value_types[type], TRV_KIND_FLOAT) ? TRV_GGUF_NUMBER : TRV_GGUF_INTEGER;
}

static trv_status read_value(trv_cursor *cursor, trv_gguf_value *value) {
    uint32_t type = 0;
    uint64_t count = 1;
    TRV_TRY(read_field(cursor, &type, sizeof type));
    value->is_array = type == TYPE_ARRAY;
    if (value->is_array) {
        TRV_TRY(read_field(cursor, &type, sizeof type));
        TRV_TRY(read_field(cursor, &count, sizeof count));
    }

    size_t start = cursor->at;
    TRV_TRY(skip_elements(cursor, type, count, 0));
    value->kind = kind_of(type);
    value->dtype = value_types[type];
    value->count = count;
    value->bytes = trv_string_slice(cursor->input, start, cursor->at);
    return TRV_OK;
}

static trv_status read_metadata(trv_cursor *cursor, uint64_t count, trv_gguf *gguf) {
    for (size_t i = 0; i < count; i++) {
        trv_gguf_value value;
        uintptr_t place = 0;
        TRV_TRY(read_string(cursor, &value.key));
        TRV_REQUIRE(value.key.size > 0, TRV_INVALID_DATA, "metadata entry %zu has an empty key", i);
        TRV_REQUIRE(!trv_map_get(&gguf->places, value.key, &place), TRV_INVALID_DATA,
                    "the key %.*s is listed twice", TRV_SHOW(value.key));
        TRV_TRY(trv_annotate(read_value(cursor, &value), "%.*s", TRV_SHOW(value.key)));

        TRV_TRY(TRV_ARRAY_PUSH(gguf->places.allocator, &gguf->values, value));
        TRV_TRY(trv_map_put(&gguf->places, value.key, i));
    }
    return TRV_OK;
}

static trv_status read_tensor_type(trv_cursor *cursor, trv_type *out_type) {
    uint32_t rank = 0;
    TRV_TRY(read_field(cursor, &rank, sizeof rank));
    TRV_REQUIRE(rank <= TRV_MAX_RANK, TRV_INVALID_DATA, "it has %u axes, and the limit is %d", rank,
                TRV_MAX_RANK);
    *out_type = (trv_type){.rank = (int)rank};
    for (uint32_t axis = rank; axis > 0; axis--) {
        TRV_TRY(read_field(cursor, &out_type->dims[axis - 1], sizeof *out_type->dims));
    }

    uint32_t number = 0;
    TRV_TRY(read_field(cursor, &number, sizeof number));
    TRV_REQUIRE(number < TRV_COUNT_OF(tensor_types), TRV_UNSUPPORTED,
                "GGUF tensor type number %u is not supported", number);
    out_type->dtype = trv_dtype_from_name(tensor_types[number]);
    TRV_REQUIRE(out_type->dtype != TRV_DTYPE_NONE, TRV_UNSUPPORTED,
                "the GGUF type %s is not supported: use a file in Q8_0, Q2_K to Q6_K, Q4_0 to "
                "Q5_1, IQ4_NL, IQ4_XS or a float type",
                tensor_types[number]);
    return TRV_OK;
}

static trv_status read_tensor(trv_cursor *cursor, trv_archive_entry *entry) {
    TRV_TRY(read_string(cursor, &entry->name));
    TRV_TRY(
        trv_annotate(read_tensor_type(cursor, &entry->type), "tensor %.*s", TRV_SHOW(entry->name)));
    return read_field(cursor, &entry->offset, sizeof entry->offset);
}

static trv_status read_tensors(trv_cursor cursor, uint64_t count, const trv_gguf *part,
                               trv_archive *tensors) {
    int64_t alignment = DEFAULT_ALIGNMENT;
    TRV_TRY(trv_gguf_get_i64(part, "general.alignment", &alignment));
    TRV_REQUIRE(alignment > 0 && alignment <= UINT32_MAX, TRV_INVALID_DATA,
                "general.alignment is %lld", (long long)alignment);

    // The data starts where the list ends, so the list is walked twice.
    trv_archive_entry entry = {.file = part->file};
    trv_cursor end = cursor;
    for (uint64_t i = 0; i < count; i++) {
        TRV_TRY(read_tensor(&end, &entry));
    }
    trv_archive_note_header(tensors, part->file, end.at);

    for (uint64_t i = 0; i < count; i++) {
        TRV_TRY(read_tensor(&cursor, &entry));
        if (!TRV_CHECKED_ADD(entry.offset, trv_round_up(end.at, alignment), &entry.offset)) {
            entry.offset = UINT64_MAX;
        }
        TRV_TRY(trv_annotate(trv_archive_add(tensors, entry), "tensor %.*s", TRV_SHOW(entry.name)));
    }
    return TRV_OK;
}

static trv_status read_file(trv_gguf *part, trv_archive *tensors) {
    trv_cursor cursor = {part->file->bytes};
    TRV_REQUIRE(cursor.input.size > 0, TRV_INVALID_DATA, "the file is empty");
    TRV_REQUIRE(trv_cursor_accept(&cursor, "GGUF"), TRV_INVALID_DATA,
                "not a GGUF file: it does not start with \"GGUF\"");

    uint32_t version = 0;
    TRV_TRY(read_field(&cursor, &version, sizeof version));
    TRV_REQUIRE(version == 0 || version % 0x10000 != 0, TRV_UNSUPPORTED,
                "big-endian GGUF files are not supported");
    TRV_REQUIRE(version == 2 || version == 3, TRV_UNSUPPORTED,
                "expected GGUF version 2 or 3, found %u", version);

    uint64_t tensor_count = 0;
    uint64_t value_count = 0;
    TRV_TRY(read_field(&cursor, &tensor_count, sizeof tensor_count));
    TRV_TRY(read_field(&cursor, &value_count, sizeof value_count));
    TRV_TRY(read_metadata(&cursor, value_count, part));
    return read_tensors(cursor, tensor_count, part, tensors);
}

// Reads one file's metadata into `part`, and adds its tensors to `tensors`.
static trv_status open_part(const char *path, trv_gguf *part, trv_archive *tensors) {
    part->places = (trv_map){&tensors->arena->allocator};
    TRV_TRY(trv_input_open(tensors->arena, path, &part->file));
    return trv_annotate(read_file(part, tensors), "%s", path);
}

static trv_status check_place(const trv_gguf *part, int64_t index, int64_t count) {
    int64_t found_index = -1;
    int64_t found_count = 0;
    TRV_TRY(trv_gguf_get_i64(part, "split.no", &found_index));
    TRV_TRY(trv_gguf_get_i64(part, "split.count", &found_count));
    TRV_REQUIRE(found_index == index && found_count == count, TRV_INVALID_DATA,
                "expected split.no %lld and split.count %lld, found %lld and %lld",
                (long long)index, (long long)count, (long long)found_index, (long long)found_count);
    return TRV_OK;
}

// The length of `path` without its ending "00002-of-00003.gguf".
static trv_status find_stem(const char *path, int64_t count, size_t *out_size) {
    char ending[40];
    size_t ending_size = trv_format(ending, sizeof ending, "-of-%05lld.gguf", (long long)count);
    size_t numbered_size = ending_size + strlen("00001");
    TRV_REQUIRE(strlen(path) >= numbered_size && trv_string_ends_with(trv_string_of(path), ending),
                TRV_INVALID_DATA, "%s is one of %lld parts, so expected a name like NAME-00001%s",
                path, (long long)count, ending);
    *out_size = strlen(path) - numbered_size;
    return TRV_OK;
}

static trv_status open_parts(trv_arena *arena, const char *path, int64_t count, trv_gguf *gguf) {
    size_t stem = 0;
    TRV_TRY(find_stem(path, count, &stem));
    *gguf = (trv_gguf){0};
    trv_archive_init(&gguf->tensors, arena);

    for (int64_t i = 0; i < count; i++) {
        trv_writer name = {&arena->allocator};
        trv_write(&name, path, stem);
        trv_write_format(&name, "%05lld-of-%05lld.gguf", (long long)i + 1, (long long)count);
        TRV_TRY(trv_writer_status(&name));

        trv_gguf later = {0};
        trv_gguf *part = i == 0 ? gguf : &later;
        TRV_TRY(open_part(name.bytes.items, part, &gguf->tensors));
        TRV_TRY(trv_annotate(check_place(part, i, count), "%s", name.bytes.items));
    }

    size_t found = gguf->tensors.entries.count;
    int64_t expected = (int64_t)found;
    TRV_TRY(trv_annotate(trv_gguf_get_i64(gguf, "split.tensors.count", &expected), "%s", path));
    TRV_REQUIRE(expected == (int64_t)found, TRV_INVALID_DATA,
                "%s: expected %lld tensors in its parts, found %zu", path, (long long)expected,
                found);
    return TRV_OK;
}

trv_status trv_gguf_open(trv_arena *arena, const char *path, const trv_gguf **out_gguf) {
    *out_gguf = NULL;
    trv_gguf *gguf = NULL;
    TRV_TRY(TRV_NEW(&arena->allocator, gguf, 1));
    trv_archive_init(&gguf->tensors, arena);
    TRV_TRY(open_part(path, gguf, &gguf->tensors));

    int64_t part_count = 1;
    TRV_TRY(trv_annotate(trv_gguf_get_i64(gguf, "split.count", &part_count), "%s", path));
    if (part_count > 1) {
        TRV_TRY(open_parts(arena, path, part_count, gguf));
    }
    *out_gguf = gguf;
    return TRV_OK;
}
