// The Core ML export: splits a function, and writes a folder with its segments and their plan.
//
//     plan.json  segment0.mlpackage  segment1.json  segment2.mlpackage ...
#include "base/arithmetic.h"
#include "base/file_output.h"
#include "base/folder.h"
#include "base/number.h"
#include "export/coreml/ops.h"
#include "export/coreml/package.h"
#include "export/export.h"
#include "formats/json.h"
#include "ir/builder.h"
#include "passes/partition.h"

#define PLAN_NAME "plan.json"
#define PLAN_FORMAT "trivet-coreml-plan"
#define PLAN_VERSION 1
#define SEGMENT_PREFIX "segment"

typedef struct plan_export {
    trv_export *export;
    trv_partition partition;
    trv_writer *text;
    const char *folder;
} plan_export;

static bool takes(const void *context, const trv_node *node) {
    (void)context;
    return !trv_coreml_refusal(node);
}

static const char *explain(const void *context, const trv_node *node) {
    (void)context;
    return trv_coreml_refusal(node);
}

static const trv_pass rewrites[] = {{trv_reduce_before_transpose}, {trv_batch_norm_by_reciprocal}};

static const trv_capabilities capabilities = {
    .takes = takes,
    .explain = explain,
    .missing_dtypes = ~TRV_COREML_DTYPES,
    .inner_dtypes = TRV_DTYPE_BIT(TRV_BOOL),
    .needs_input = true,
    .rewrites = rewrites,
    .rewrite_count = TRV_COUNT_OF(rewrites),
};

static void write_port(trv_writer *text, const char *name, const trv_value *value) {
    trv_json_write_bracket(text, '{');
    trv_json_write_text_member(text, "name", name);
    trv_json_write_integer_member(text, "value", (int64_t)value->id);
    trv_json_write_text_member(text, "dtype", trv_dtype_name(value->type.dtype));
    trv_json_open_member(text, "shape", '[');
    for (int axis = 0; axis < value->type.rank; axis++) {
        trv_json_write_i64(text, value->type.dims[axis]);
    }
    trv_json_write_bracket(text, ']');
    trv_json_write_bracket(text, '}');
}

// With NULL for `names`, the ports have their own.
static void write_ports(trv_writer *text, const trv_segment *segment, const char *const *names) {
    const trv_function *function = segment->function;
    trv_json_open_member(text, "inputs", '[');
    for (size_t i = 0; i < function->input_count; i++) {
        write_port(text, names ? *names++ : function->input_ports[i].name, segment->inputs[i]);
    }
    trv_json_write_bracket(text, ']');

    trv_json_open_member(text, "outputs", '[');
    for (size_t i = 0; i < function->output_count; i++) {
        write_port(text, names ? *names++ : function->output_ports[i].name, segment->outputs[i]);
    }
    trv_json_write_bracket(text, ']');
}

static void write_reasons(const plan_export *self, const trv_segment *segment) {
    trv_json_open_member(self->text, "nodes", '[');
    for (size_t i = 0; i < segment->node_count; i++) {
        const trv_node *node = segment->nodes[i];
        const char *reason = self->partition.reasons[node->index];
        trv_json_write_bracket(self->text, '{');
        trv_json_write_text_member(self->text, "op", trv_ops[node->op].name);
        trv_json_write_text_member(self->text, "label", node->label);
        trv_json_write_text_member(self->text, "reason", reason);
        trv_json_write_bracket(self->text, '}');
    }
    trv_json_write_bracket(self->text, ']');
}

static trv_status save_module(trv_function *function, const char *path) {
    const trv_allocator *allocator = &function->runtime->allocator;
    trv_module *module = NULL;
    TRV_TRY(trv_module_from_function(function, &module));
    trv_export export = {module, path, .text = {allocator}};
    trv_arena_init(&export.arena, allocator);

    trv_status status = trv_export_json(&export);
    status = status ? status : trv_writer_status(&export.text);
    status = status ? status : trv_file_write(allocator, path, trv_writer_string(&export.text));

    trv_writer_free(&export.text);
    trv_arena_clear(&export.arena);
    trv_module_release(module);
    return status;
}

static trv_status write_segment(const plan_export *self, const trv_segment *segment, size_t index) {
    trv_arena *arena = &self->export->arena;
    char file[64];
    trv_format(file, sizeof file, SEGMENT_PREFIX "%zu.%s", index,
               segment->is_device ? "mlpackage" : "json");
    const char *path = trv_path_join(&arena->allocator, self->folder, file);
    TRV_TRY(TRV_ALLOCATED(path));

    const char **names = NULL;
    if (segment->is_device) {
        TRV_TRY(trv_coreml_name_features(segment->function, arena, &names));
        TRV_TRY(trv_coreml_write_package(segment->function, names, path));
    } else {
        TRV_TRY(save_module(segment->function, path));
    }

    trv_json_write_bracket(self->text, '{');
    trv_json_write_text_member(self->text, "device", segment->is_device ? "coreml" : "host");
    trv_json_write_text_member(self->text, "path", file);
    write_ports(self->text, segment, names);
    if (!segment->is_device) {
        write_reasons(self, segment);
    }
    trv_json_write_bracket(self->text, '}');
    return TRV_OK;
}

// No segment of the partition gives the graph's outputs that are constants, so one more does.
static trv_status write_constant_outputs(const plan_export *self) {
    const trv_function *graph = self->partition.graph;
    trv_arena *arena = &self->export->arena;
    trv_segment segment = {0};
    trv_builder *builder = NULL;
    TRV_TRY(TRV_NEW(&arena->allocator, segment.outputs, graph->output_count));
    TRV_TRY(trv_builder_create(graph->runtime, &builder));

    size_t count = 0;
    for (size_t i = 0; i < graph->output_count; i++) {
        trv_tensor *tensor = trv_match_constant(graph->outputs[i]);
        if (tensor) {
            trv_output(builder, graph->output_ports[i].name, trv_constant(builder, tensor));
            segment.outputs[count++] = graph->outputs[i];
        }
    }

    trv_status status = count > 0 ? trv_builder_finish(builder, &segment.function) : TRV_OK;
    if (count > 0 && !status) {
        status = write_segment(self, &segment, self->partition.segment_count);
    }
    trv_function_release(segment.function);
    trv_builder_release(builder);
    return status;
}

static trv_status fill_folder(void *context, const char *folder) {
    plan_export *self = context;
    trv_function *graph = self->partition.graph;
    self->folder = folder;

    trv_json_write_bracket(self->text, '{');
    trv_json_write_text_member(self->text, "format", PLAN_FORMAT);
    trv_json_write_integer_member(self->text, "version", PLAN_VERSION);
    trv_segment whole = {.function = graph,
                         .inputs = (const trv_value **)graph->inputs,
                         .outputs = (const trv_value **)graph->outputs};
    write_ports(self->text, &whole, NULL);

    trv_json_open_member(self->text, "segments", '[');
    for (size_t i = 0; i < self->partition.segment_count; i++) {
        TRV_TRY(write_segment(self, &self->partition.segments[i], i));
    }
    TRV_TRY(write_constant_outputs(self));
    trv_write_text(self->text, "]}\n");
    TRV_TRY(trv_writer_status(self->text));

    const trv_allocator *allocator = &self->export->arena.allocator;
    const char *path = trv_path_join(allocator, folder, PLAN_NAME);
    TRV_TRY(TRV_ALLOCATED(path));
    return trv_file_write(allocator, path, trv_writer_string(self->text));
}

// Whether an earlier export may have written an entry of that name.
static bool is_own(trv_string name) {
    if (!trv_string_starts_with(name, SEGMENT_PREFIX)) {
        return trv_string_is(name, PLAN_NAME);
    }

    uint64_t index = 0;
    name = trv_string_slice(name, strlen(SEGMENT_PREFIX), name.size);
    size_t digits = trv_parse_u64(name, &index);
    name = trv_string_slice(name, digits, name.size);
    return digits > 0 && (trv_string_is(name, ".mlpackage") || trv_string_is(name, ".json") ||
                          trv_string_is(name, ".json.safetensors"));
}

trv_status trv_export_coreml(trv_export *export) {
    TRV_REQUIRE(export->path, TRV_INVALID_ARGUMENT,
                "a Core ML export is a folder, so it needs a path to be saved at");

    plan_export self = {export, .text = &export->text};
    trv_split_target target = {&capabilities, export->rules, export->evaluator};
    TRV_TRY(trv_partition_function(trv_module_find(export->module, NULL), &target, &export->arena,
                                   &self.partition));

    export->is_saved = true;
    return trv_folder_write(&export->arena.allocator, export->path, is_own, fill_folder, &self);
}
