#include "formats/onnx_tensor.h"

#include <trivet/onnx.h>

#include "base/arithmetic.h"
#include "base/number.h"
#include "formats/input.h"

enum {
    FIELD_DIMS = 1,
    FIELD_DATA_TYPE = 2,
    FIELD_FLOATS = 4,
    FIELD_INT32S = 5,
    FIELD_INT64S = 7,
    FIELD_NAME = 8,
    FIELD_RAW = 9,
    FIELD_DOUBLES = 10,
    FIELD_UINT64S = 11,
    FIELD_EXTERNAL = 13,
    FIELD_LOCATION = 14,
};

// A smaller tensor is cheaper to copy than to treat as bytes.
enum {
    FEWEST_UNALIGNED_BYTES = 16 << 10
};

trv_onnx_element_type trv_onnx_element_type_of(int64_t data_type) {
    static const trv_onnx_element_type types[] = {
        {"undefined"},        {"float", TRV_F32},     {"uint8", TRV_U8},
        {"int8", TRV_I8},     {"uint16", TRV_U16},    {"int16", TRV_I16},
        {"int32", TRV_I32},   {"int64", TRV_I64},     {"string"},
        {"bool", TRV_BOOL},   {"float16", TRV_F16},   {"double", TRV_F64},
        {"uint32", TRV_U32},  {"uint64", TRV_U64},    {"complex64"},
        {"complex128"},       {"bfloat16", TRV_BF16}, {"float8e4m3fn"},
        {"float8e4m3fnuz"},   {"float8e5m2"},         {"float8e5m2fnuz"},
        {"uint4", TRV_U8, 4}, {"int4", TRV_I8, 4},    {"float4e2m1"},
        {"float8e8m0"},       {"uint2", TRV_U8, 2},   {"int2", TRV_I8, 2},
        {"float6e2m3"},       {"float6e3m2"},
    };
    return (uint64_t)data_type < TRV_COUNT_OF(types) ? types[data_type]
                                                     : (trv_onnx_element_type){"unknown"};
}

static void parse_external_entry(trv_protobuf_reader entry, trv_onnx_tensor *header) {
    trv_string pair[2] = {{""}, {""}};
    while (trv_protobuf_next(&entry)) {
        if (entry.field <= 2) {
            pair[entry.field - 1] = trv_protobuf_read_bytes(&entry);
        }
    }

    bool is_offset = trv_string_is(pair[0], "offset");
    if (trv_string_is(pair[0], "location")) {
        header->location = pair[1];
    } else if ((is_offset || trv_string_is(pair[0], "length")) &&
               trv_parse_u64(pair[1], is_offset ? &header->offset : &header->length) !=
                   pair[1].size) {
        trv_protobuf_check(entry.input,
                           trv_fail(TRV_INVALID_DATA, "the %.*s of external data is \"%.*s\"",
                                    TRV_SHOW(pair[0]), TRV_SHOW(pair[1])));
    }
}

trv_onnx_tensor trv_onnx_tensor_parse(trv_protobuf_reader reader) {
    trv_onnx_tensor header = {.message = reader.cursor.input, .name = {""}, .location = {""}};
    while (trv_protobuf_next(&reader)) {
        uint64_t dim = 0;
        while (reader.field == FIELD_DIMS &&
               trv_protobuf_read_number(&reader, TRV_WIRE_VARINT, &dim)) {
            header.has_too_many_axes = header.dims.count == TRV_MAX_RANK;
            if (!header.has_too_many_axes) {
                trv_ints_push(&header.dims, (int64_t)dim);
            }
        }

        if (reader.field == FIELD_DATA_TYPE) {
            header.data_type = trv_protobuf_read_integer(&reader);
        } else if (reader.field == FIELD_NAME) {
            header.name = trv_protobuf_read_bytes(&reader);
        } else if (reader.field == FIELD_EXTERNAL) {
            parse_external_entry(trv_protobuf_read_message(&reader), &header);
        } else if (reader.field == FIELD_LOCATION) {
            header.is_external = trv_protobuf_read_integer(&reader) == 1;
        }
    }
    return header;
}

static trv_status open_external(trv_onnx_source *source, trv_string location, trv_file **out_file) {
    uintptr_t known = 0;
    if (trv_map_get(&source->files, location, &known)) {
        *out_file = (trv_file *)known;
        return TRV_OK;
    }
    TRV_REQUIRE(source->file, TRV_UNSUPPORTED,
                "external data can only be found for a model that is loaded from a file");
    TRV_REQUIRE(location.size > 0, TRV_INVALID_DATA, "its external data has no location");

    const char *path = source->file->path;
    const char *slash = strrchr(path, '/');
    trv_string folder = {path, slash ? (size_t)(slash + 1 - path) : 0};
    TRV_TRY(trv_input_path(source->arena, folder, location, &path));
    TRV_TRY(trv_input_open(source->arena, path, out_file));
    return trv_map_put(&source->files, location, (uintptr_t)*out_file);
}

// What is to be loaded.
typedef struct request {
    trv_type type;
    bool may_give_bytes;
} request;

static trv_status map(const trv_onnx_source *source, request wanted, trv_file *file,
                      uint64_t offset, trv_tensor **out_tensor) {
    trv_type type = wanted.type;
    size_t size = trv_dtype_size(type.dtype);
    if (wanted.may_give_bytes && offset % size != 0 && type.rank < TRV_MAX_RANK &&
        trv_type_bytes(&type) >= FEWEST_UNALIGNED_BYTES) {
        type.dtype = TRV_U8;
        type.dims[type.rank++] = (int64_t)size;
    }
    return trv_tensor_from_file(source->runtime, &type, file, offset, out_tensor);
}

static trv_status load_external(trv_onnx_source *source, const trv_onnx_tensor *header,
                                request wanted, trv_tensor **out_tensor) {
    const trv_type *type = &wanted.type;
    TRV_REQUIRE(header->length == 0 || header->length == trv_type_bytes(type), TRV_INVALID_DATA,
                "%s takes %zu bytes, but its external data has %llu", TRV_SHOW_TYPE(type),
                trv_type_bytes(type), (unsigned long long)header->length);
    trv_file *file = NULL;
    TRV_TRY(open_external(source, header->location, &file));
    return trv_annotate(map(source, wanted, file, header->offset, out_tensor), "%s", file->path);
}

static trv_status load_bytes(const trv_onnx_source *source, trv_string bytes, request wanted,
                             trv_tensor **out_tensor) {
    const trv_type *type = &wanted.type;
    TRV_REQUIRE(bytes.size == trv_type_bytes(type), TRV_INVALID_DATA,
                "%s takes %zu bytes, found %zu", TRV_SHOW_TYPE(type), trv_type_bytes(type),
                bytes.size);
    return source->file
               ? map(source, wanted, source->file, (uint64_t)(bytes.data - source->bytes.data),
                     out_tensor)
               : trv_tensor_create(source->runtime, *type, bytes.data, bytes.size, out_tensor);
}

static uint32_t list_field(trv_dtype dtype) {
    static const uint8_t fields[TRV_PLAIN_DTYPE_COUNT] = {
        [TRV_F32] = FIELD_FLOATS,  [TRV_F64] = FIELD_DOUBLES, [TRV_I64] = FIELD_INT64S,
        [TRV_U32] = FIELD_UINT64S, [TRV_U64] = FIELD_UINT64S,
    };
    return fields[dtype] ? fields[dtype] : FIELD_INT32S;
}

// Each number of the list holds an element in its low bits. Gives their count, and stores them if
// there is a place.
static size_t decode_list(trv_protobuf_reader reader, trv_dtype dtype, char *elements) {
    trv_wire_type wire_type = dtype == TRV_F32   ? TRV_WIRE_32_BITS
                              : dtype == TRV_F64 ? TRV_WIRE_64_BITS
                                                 : TRV_WIRE_VARINT;
    size_t size = trv_dtype_size(dtype);
    size_t count = 0;
    uint64_t bits = 0;
    while (trv_protobuf_next(&reader)) {
        for (; reader.field == list_field(dtype) &&
               trv_protobuf_read_number(&reader, wire_type, &bits);
             count++) {
            if (elements) {
                memcpy(elements + count * size, &bits, size);
            }
        }
    }
    return count;
}

// A packed list of floats is laid out as raw data is.
static trv_status load_inline(const trv_onnx_source *source, trv_string message, request wanted,
                              trv_tensor **out_tensor) {
    const trv_type *type = &wanted.type;
    trv_protobuf_input input = {source->bytes};
    const trv_protobuf_reader start = {&input, {message}};
    bool is_float = type->dtype == TRV_F32 || type->dtype == TRV_F64;
    for (trv_protobuf_reader reader = start; trv_protobuf_next(&reader);) {
        trv_string bytes = reader.payload.input;
        bool is_whole_list = is_float && reader.field == list_field(type->dtype) &&
                             bytes.size == trv_type_bytes(type);
        if (reader.wire_type == TRV_WIRE_BYTES && (reader.field == FIELD_RAW || is_whole_list)) {
            return load_bytes(source, bytes, wanted, out_tensor);
        }
    }

    size_t count = decode_list(start, type->dtype, NULL);
    TRV_TRY(input.error);
    TRV_REQUIRE(count == trv_type_elements(type), TRV_INVALID_DATA,
                "%s has %zu elements, found %zu", TRV_SHOW_TYPE(type), trv_type_elements(type),
                count);
    TRV_TRY(trv_tensor_allocate(source->runtime, type, out_tensor));
    decode_list(start, type->dtype, (*out_tensor)->data);
    return input.error;
}

// Gives each element a byte of its own, and makes every true bool 1. The first of a byte's elements
// is in its low bits.
static trv_status widen(const trv_tensor *stored, int bits, const trv_type *type,
                        trv_tensor **out_tensor) {
    TRV_TRY(trv_tensor_allocate(stored->runtime, type, out_tensor));
    const uint8_t *bytes = stored->data;
    uint8_t *elements = (*out_tensor)->data;
    int sign = type->dtype == TRV_I8 ? 1 << (bits - 1) : 0;
    for (size_t i = 0; i < (*out_tensor)->size; i++) {
        int code = bytes[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1);
        elements[i] = (uint8_t)(type->dtype == TRV_BOOL ? code != 0 : (code ^ sign) - sign);
    }
    return TRV_OK;
}

static trv_status load(trv_onnx_source *source, const trv_onnx_tensor *header, bool may_give_bytes,
                       trv_tensor **out_tensor) {
    trv_onnx_element_type element = trv_onnx_element_type_of(header->data_type);
    trv_type type = trv_type_of(element.dtype, header->dims);
    TRV_REQUIRE(header->data_type != 0, TRV_INVALID_DATA, "it has no element type");
    TRV_REQUIRE(element.dtype, TRV_UNSUPPORTED, "not supported: type %s", element.name);
    TRV_REQUIRE(!header->has_too_many_axes, TRV_UNSUPPORTED, "not supported: more than %d axes",
                TRV_MAX_RANK);
    trv_status misfit = trv_type_check(&type);
    trv_status_release(misfit);
    TRV_REQUIRE(!misfit && trv_type_is_static(&type), TRV_INVALID_DATA,
                "%s are not valid dimensions", TRV_SHOW_INTS(&header->dims));

    int bits = element.dtype == TRV_BOOL ? 8 : element.packed_bits;
    request stored = {
        bits ? TRV_TYPE(TRV_U8, (int64_t)trv_divide_up(trv_type_elements(&type) * bits, 8)) : type,
        may_give_bytes};
    TRV_TRY(header->is_external ? load_external(source, header, stored, out_tensor)
                                : load_inline(source, header->message, stored, out_tensor));
    TRV_TRY(trv_tensor_give(*out_tensor, source->arena));
    if (bits) {
        TRV_TRY(widen(*out_tensor, bits, &type, out_tensor));
        TRV_TRY(trv_tensor_give(*out_tensor, source->arena));
    }
    return TRV_OK;
}

trv_status trv_onnx_tensor_load(trv_onnx_source *source, const trv_onnx_tensor *header,
                                bool may_give_bytes, trv_tensor **out_tensor) {
    trv_status status = load(source, header, may_give_bytes, out_tensor);
    *out_tensor = status ? NULL : *out_tensor;
    return header->name.size > 0 ? trv_annotate(status, "tensor %.*s", TRV_SHOW(header->name))
                                 : status;
}

static trv_status read_copy(trv_onnx_source *source, trv_tensor **out_tensor) {
    trv_protobuf_input input = {source->bytes};
    trv_onnx_tensor header = trv_onnx_tensor_parse((trv_protobuf_reader){&input, {input.bytes}});
    TRV_TRY(trv_annotate(input.error, "not a valid ONNX tensor"));

    trv_tensor *tensor = NULL;
    TRV_TRY(trv_onnx_tensor_load(source, &header, false, &tensor));
    return trv_tensor_create(source->runtime, tensor->type, tensor->data, tensor->size, out_tensor);
}

trv_status trv_onnx_load_tensor(trv_runtime *runtime, const char *path, trv_tensor **out_tensor) {
    TRV_REQUIRE_ARGUMENT(out_tensor);
    *out_tensor = NULL;
    TRV_REQUIRE_ARGUMENT(runtime);
    TRV_REQUIRE_ARGUMENT(path);

    trv_file *file = NULL;
    TRV_TRY(trv_file_open(&runtime->allocator, path, &file));
    trv_arena arena;
    trv_arena_init(&arena, &runtime->allocator);
    trv_status status = read_copy(
        &(trv_onnx_source){runtime, file->bytes, file, &arena, {&arena.allocator}}, out_tensor);
    trv_arena_clear(&arena);
    trv_file_release(file);
    return trv_annotate(status, "%s", path);
}
