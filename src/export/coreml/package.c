// The Model message of Model.proto around a translated function, and the package's files.
#include "export/coreml/package.h"

#include "base/file.h"
#include "base/file_output.h"
#include "export/coreml/ops.h"
#include "formats/protobuf.h"

// Field numbers, as MESSAGE_FIELD.
enum {
    MODEL_SPECIFICATION_VERSION = 1,
    MODEL_DESCRIPTION = 2,
    MODEL_PROGRAM = 502,
    DESCRIPTION_INPUT = 1,
    DESCRIPTION_OUTPUT = 10,
    FEATURE_NAME = 1,
    FEATURE_TYPE = 3,
    FEATURE_TYPE_ARRAY = 5,
    ARRAY_SHAPE = 1,
    ARRAY_DATA_TYPE = 2,
    PROGRAM_VERSION = 1,
    PROGRAM_FUNCTIONS = 2,
    FUNCTION_INPUTS = 1,
    FUNCTION_OPSET = 2,
    FUNCTION_BLOCKS = 3,
    BLOCK_OUTPUTS = 2,
};

// Those of iOS 17 and macOS 14.
#define OPSET "CoreML7"
#define SPECIFICATION_VERSION 8

#define MODEL_ITEM "7c1f5a0e-3b6d-4c52-9a47-d2e80b91f6a1"
#define WEIGHTS_ITEM "7c1f5a0e-3b6d-4c52-9a47-d2e80b91f6a2"

// An item's identifier need only be unique in its package. Fixed ones make equal exports equal.
static const char manifest[] =
    "{\"fileFormatVersion\":\"1.0.0\",\"itemInfoEntries\":{"
    "\"" MODEL_ITEM
    "\":{\"author\":\"com.apple.CoreML\",\"description\":\"CoreML Model Specification\","
    "\"name\":\"model.mlmodel\",\"path\":\"com.apple.CoreML/model.mlmodel\"},"
    "\"" WEIGHTS_ITEM
    "\":{\"author\":\"com.apple.CoreML\",\"description\":\"CoreML Model Weights\","
    "\"name\":\"weights\",\"path\":\"com.apple.CoreML/weights\"}},"
    "\"rootModelIdentifier\":\"" MODEL_ITEM "\"}\n";

static const int array_data_types[TRV_DTYPE_COUNT] = {
    [TRV_F16] = 0x10010,
    [TRV_F32] = 0x10020,
    [TRV_I32] = 0x20020,
};

static trv_type feature_type(const trv_value *value) {
    return trv_type_of(value->type.dtype, trv_mil_dims(&value->type));
}

static trv_status translate(trv_mil *mil, const trv_function *function, const char *const *names) {
    trv_mil_view *views = NULL;
    TRV_TRY(TRV_NEW(mil->allocator, views, function->value_count));
    for (size_t i = 0; i < function->input_count; i++) {
        const trv_value *input = function->inputs[i];
        views[input->id] = trv_mil_view_of((trv_mil_value){feature_type(input), names[i]});
    }

    for (size_t i = 0; i < function->node_count && !mil->error; i++) {
        const trv_node *node = function->nodes[i];
        const char *reason = trv_coreml_refusal(node);
        TRV_REQUIRE(!reason, TRV_UNSUPPORTED, "%s: %s", trv_ops[node->op].name, reason);
        views[node->outputs->id] = trv_coreml_translate(mil, node, views);
    }

    for (size_t i = 0; i < function->output_count && !mil->error; i++) {
        trv_mil_value output = trv_mil_whole(mil, &views[function->outputs[i]->id]);
        trv_mil_name(mil, output, names[function->input_count + i]);
    }
    return trv_mil_finish(mil);
}

static void write_feature(trv_writer *model, uint32_t field, const char *name, trv_type type) {
    size_t feature = trv_protobuf_begin(model, field);
    trv_protobuf_write_text(model, FEATURE_NAME, name);
    size_t kind = trv_protobuf_begin(model, FEATURE_TYPE);
    size_t array = trv_protobuf_begin(model, FEATURE_TYPE_ARRAY);

    size_t shape = trv_protobuf_begin(model, ARRAY_SHAPE);
    for (int axis = 0; axis < type.rank; axis++) {
        trv_protobuf_write_varint(model, (uint64_t)type.dims[axis]);
    }
    trv_protobuf_end(model, shape);
    trv_protobuf_write_integer(model, ARRAY_DATA_TYPE, array_data_types[type.dtype]);

    trv_protobuf_end(model, array);
    trv_protobuf_end(model, kind);
    trv_protobuf_end(model, feature);
}

static void write_description(trv_writer *model, const trv_function *function,
                              const char *const *names) {
    size_t description = trv_protobuf_begin(model, MODEL_DESCRIPTION);
    for (size_t i = 0; i < function->input_count; i++) {
        write_feature(model, DESCRIPTION_INPUT, *names++, feature_type(function->inputs[i]));
    }
    for (size_t i = 0; i < function->output_count; i++) {
        write_feature(model, DESCRIPTION_OUTPUT, *names++, feature_type(function->outputs[i]));
    }
    trv_protobuf_end(model, description);
}

static void write_program(trv_writer *model, const trv_function *function, const char *const *names,
                          trv_string operations) {
    size_t program = trv_protobuf_begin(model, MODEL_PROGRAM);
    trv_protobuf_write_integer(model, PROGRAM_VERSION, 1);
    trv_protobuf_entry entry = trv_protobuf_begin_entry(model, PROGRAM_FUNCTIONS, "main");
    for (size_t i = 0; i < function->input_count; i++) {
        trv_type type = feature_type(function->inputs[i]);
        trv_mil_write_named_type(model, FUNCTION_INPUTS, *names++, &type);
    }
    trv_protobuf_write_text(model, FUNCTION_OPSET, OPSET);

    trv_protobuf_entry block = trv_protobuf_begin_entry(model, FUNCTION_BLOCKS, OPSET);
    for (size_t i = 0; i < function->output_count; i++) {
        trv_protobuf_write_text(model, BLOCK_OUTPUTS, *names++);
    }
    trv_write_string(model, operations);
    trv_protobuf_end_entry(model, block);

    trv_protobuf_end_entry(model, entry);
    trv_protobuf_end(model, program);
}

static trv_status write_package(const trv_allocator *arena, const trv_function *function,
                                const char *const *names, const char *path) {
    trv_mil mil;
    trv_mil_init(&mil, arena);
    TRV_TRY(translate(&mil, function, names));

    trv_writer model = {arena};
    trv_protobuf_write_integer(&model, MODEL_SPECIFICATION_VERSION, SPECIFICATION_VERSION);
    write_description(&model, function, names);
    write_program(&model, function, names, trv_writer_string(&mil.operations));
    TRV_TRY(trv_writer_status(&model));
    TRV_REQUIRE(model.bytes.count <= INT32_MAX, TRV_UNSUPPORTED,
                "a Core ML program holds at most 2 GiB besides its floats, found %zu bytes",
                model.bytes.count);

    const char *folder = trv_path_join(arena, path, "Data/com.apple.CoreML/weights");
    const char *weights_path =
        trv_path_join(arena, path, "Data/com.apple.CoreML/weights/weight.bin");
    const char *model_path = trv_path_join(arena, path, "Data/com.apple.CoreML/model.mlmodel");
    const char *manifest_path = trv_path_join(arena, path, "Manifest.json");
    TRV_TRY(TRV_ALLOCATED(folder && weights_path && model_path && manifest_path));

    TRV_TRY(trv_folder_create(arena, folder));
    TRV_TRY(trv_coreml_weights_save(&mil.weights, weights_path));
    TRV_TRY(trv_file_write(arena, model_path, trv_writer_string(&model)));
    return trv_file_write(arena, manifest_path, trv_string_of(manifest));
}

trv_status trv_coreml_write_package(const trv_function *function, const char *const *names,
                                    const char *path) {
    trv_arena arena;
    trv_arena_init(&arena, &function->runtime->allocator);
    trv_status status = write_package(&arena.allocator, function, names, path);
    trv_arena_clear(&arena);
    return status;
}
