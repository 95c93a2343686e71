// Nodes go through the builder like any others, so a file is checked by the ops' own shape rules,
// and then against the types that it declares.
#include <trivet/control.h>

#include "base/limits.h"
#include "import/json/reader.h"
#include "ir/json_form.h"
#include "ir/module.h"
#include "ir/shape.h"

// A function or a region, whose values have ids of their own.
typedef struct body {
    trv_json_reader *reader;
    trv_builder *builder;
    trv_map values;
    bool is_main;
} body;

static body start_body(trv_json_reader *reader, trv_builder *builder) {
    return (body){reader, builder, {&reader->import->arena.allocator}};
}

static trv_status look_up(const body *self, const trv_json *id, trv_value **out_value) {
    int64_t number = 0;
    uintptr_t found = 0;
    TRV_TRY(trv_json_to_i64(id, &number));
    TRV_EXPECT_DATA(trv_map_get_integer(&self->values, number, &found),
                    "value %lld is used before it is made: it is missing, or the graph has a cycle",
                    (long long)number);
    *out_value = (trv_value *)found;
    return TRV_OK;
}

// Checks a value against its declaration, and learns the names of the symbols that it brings.
static trv_status define(body *self, const trv_json *declaration, trv_value *value) {
    trv_type declared;
    int64_t id = 0;
    uintptr_t known = 0;
    TRV_TRY(trv_json_read_type(self->reader, declaration, &declared));
    TRV_TRY(trv_annotate(trv_json_to_i64(trv_json_find(declaration, "id"), &id), "id"));
    TRV_EXPECT_DATA(!trv_map_get_integer(&self->values, id, &known), "value %lld is made twice",
                    (long long)id);
    TRV_EXPECT_DATA(trv_types_agree(&declared, &value->type),
                    "value %lld is declared %s, but is %s", (long long)id, TRV_SHOW_TYPE(&declared),
                    TRV_SHOW_TYPE(&value->type));

    const trv_json *dims = trv_json_find(declaration, "dims");
    for (int axis = 0; axis < declared.rank; axis++) {
        if (declared.dims[axis] == TRV_DIM_UNKNOWN) {
            TRV_TRY(trv_map_put(&self->reader->symbols, trv_json_text(&dims->items[axis]),
                                value->type.dims[axis]));
        }
    }
    return trv_map_put_integer(&self->values, id, (uintptr_t)value);
}

static trv_status read_input(body *self, const trv_json *declaration, size_t index) {
    const trv_import *import = self->reader->import;
    bool is_retyped = self->is_main && index < import->options.input_type_count &&
                      import->options.input_types[index].dtype != TRV_DTYPE_NONE;
    trv_map *symbols = &self->reader->symbols;
    const trv_json *dims = trv_json_find(declaration, "dims");
    for (size_t axis = 0; !is_retyped && axis < trv_json_item_count(dims); axis++) {
        uintptr_t known = 0;
        trv_string name = trv_json_text(&dims->items[axis]);
        if (dims->items[axis].kind == TRV_JSON_STRING && !trv_map_get(symbols, name, &known)) {
            TRV_TRY(trv_map_put(symbols, name, trv_builder_symbol(self->builder)));
        }
    }

    trv_type type;
    const char *name = NULL;
    TRV_TRY(trv_json_read_type(self->reader, declaration, &type));
    TRV_TRY(trv_json_read_text(self->reader, declaration, "name", &name));
    trv_value *value = is_retyped ? trv_import_main_input(import, self->builder, name, type, index)
                                  : trv_input(self->builder, name, type);
    TRV_TRY(trv_builder_status(self->builder));
    return define(self, declaration, value);
}

static trv_status read_body(body *self, const trv_json *object, const body *outer);

static trv_status read_regions(body *self, const trv_json *node, trv_operation *operation) {
    const trv_json *regions = NULL;
    trv_builder **builders = NULL;
    TRV_TRY(trv_json_get(node, "regions", TRV_JSON_ARRAY, &regions));
    TRV_TRY(TRV_NEW(self->values.allocator, builders, trv_json_item_count(regions)));
    operation->regions = builders;
    operation->region_count = trv_json_item_count(regions);

    for (size_t i = 0; i < operation->region_count; i++) {
        body region = start_body(self->reader, builders[i] = trv_region(self->builder));
        TRV_TRY(trv_builder_status(self->builder));
        TRV_TRY(trv_annotate(read_body(&region, &regions->items[i], self), "region %zu", i));
    }
    return TRV_OK;
}

static trv_status read_node(body *self, const trv_json *node) {
    const trv_json *inputs = NULL;
    const trv_json *outputs = NULL;
    const char *label = NULL;
    TRV_TRY(trv_json_require(node, "inputs", TRV_JSON_ARRAY, &inputs));
    TRV_TRY(trv_json_require(node, "outputs", TRV_JSON_ARRAY, &outputs));
    TRV_TRY(trv_json_read_text(self->reader, node, "label", &label));

    trv_value **values = NULL;
    TRV_TRY(TRV_NEW(self->values.allocator, values, (size_t)inputs->count + outputs->count));
    for (size_t i = 0; i < inputs->count; i++) {
        TRV_TRY(look_up(self, &inputs->items[i], &values[i]));
    }

    trv_attribute_storage attributes;
    trv_operation operation = {trv_op_from_name(trv_json_text(trv_json_find(node, "op"))),
                               &attributes, values, inputs->count};
    TRV_EXPECT_DATA(operation.op != TRV_OP_COUNT, "it names no op");
    TRV_TRY(trv_json_read_attributes(self->reader, trv_json_find(node, "attributes"),
                                     trv_ops[operation.op].schema, &attributes));
    TRV_TRY(read_regions(self, node, &operation));

    trv_builder_label(self->builder, label);
    trv_emit_operation(self->builder, &operation, values, outputs->count);
    TRV_TRY(trv_builder_status(self->builder));
    for (size_t i = 0; i < outputs->count; i++) {
        TRV_TRY(define(self, &outputs->items[i], values[i]));
    }
    return TRV_OK;
}

// A region's last inputs stand for the outer values that it captures.
static trv_status read_inputs(body *self, const trv_json *object, const body *outer) {
    const trv_json *inputs = NULL;
    TRV_TRY(trv_json_require(object, "inputs", TRV_JSON_ARRAY, &inputs));
    const trv_json *captures = outer ? trv_json_find(object, "captures") : NULL;
    TRV_EXPECT_DATA(trv_json_item_count(captures) <= inputs->count,
                    "there are more captures than inputs");

    size_t argument_count = inputs->count - trv_json_item_count(captures);
    for (size_t i = 0; i < argument_count; i++) {
        TRV_TRY(trv_annotate(read_input(self, &inputs->items[i], i), "input %zu", i));
    }
    for (size_t i = argument_count; i < inputs->count; i++) {
        trv_value *value = NULL;
        TRV_TRY(look_up(outer, &captures->items[i - argument_count], &value));
        TRV_TRY(define(self, &inputs->items[i], value));
    }
    return TRV_OK;
}

static trv_status read_body(body *self, const trv_json *object, const body *outer) {
    const trv_json *nodes = NULL;
    const trv_json *outputs = NULL;
    TRV_TRY(read_inputs(self, object, outer));
    TRV_TRY(trv_json_require(object, "nodes", TRV_JSON_ARRAY, &nodes));
    TRV_TRY(trv_json_require(object, "outputs", TRV_JSON_ARRAY, &outputs));

    for (size_t i = 0; i < nodes->count; i++) {
        TRV_TRY(
            trv_annotate(trv_import_blame_file(read_node(self, &nodes->items[i])), "node %zu", i));
    }
    for (size_t i = 0; i < outputs->count; i++) {
        trv_value *value = NULL;
        const char *name = NULL;
        TRV_TRY(trv_annotate(look_up(self, trv_json_find(&outputs->items[i], "id"), &value),
                             "output %zu", i));
        TRV_TRY(trv_json_read_text(self->reader, &outputs->items[i], "name", &name));
        trv_output(self->builder, name, value);
    }
    return trv_builder_status(self->builder);
}

static trv_status read_function(trv_json_reader *reader, const trv_json *object,
                                const trv_module *module, trv_function **out_function) {
    if (trv_json_find(object, "same_as")) {
        const char *other = NULL;
        TRV_TRY(trv_json_read_text(reader, object, "same_as", &other));
        *out_function = trv_function_retain(trv_module_find(module, other));
        TRV_EXPECT_DATA(*out_function, "no function before it is named '%s'", other);
        return TRV_OK;
    }

    trv_builder *builder = NULL;
    TRV_TRY(trv_builder_create(reader->import->runtime, &builder));
    trv_map_free(&reader->symbols);
    body self = start_body(reader, builder);
    self.is_main = trv_string_is(trv_json_text(trv_json_find(object, "name")), "main");

    trv_status status = read_body(&self, object, NULL);
    if (!status) {
        status = trv_builder_finish(builder, out_function);
    }
    trv_builder_release(builder);
    return status;
}

// Lists every op and custom op that is not known, so that they are reported together.
static trv_status find_unknown_ops(trv_import *import, const trv_json *functions) {
    for (size_t i = 0; i < trv_json_item_count(functions); i++) {
        const trv_json *nodes = trv_json_find(&functions->items[i], "nodes");
        for (size_t k = 0; k < trv_json_item_count(nodes); k++) {
            const trv_json *node = &nodes->items[k];
            trv_string name = trv_json_text(trv_json_find(node, "op"));
            trv_string custom =
                trv_json_text(trv_json_find(trv_json_find(node, "attributes"), "op"));
            trv_op op = trv_op_from_name(name);

            if (op == TRV_OP_COUNT && name.size > 0) {
                TRV_TRY(trv_import_note_unsupported(import, "op", name));
            } else if (op == TRV_OP_CUSTOM && !trv_import_find_custom_op(import, custom)) {
                TRV_TRY(trv_import_note_unsupported(import, "custom op", custom));
            }
            TRV_TRY(find_unknown_ops(import, trv_json_find(node, "regions")));
        }
    }
    return TRV_OK;
}

static trv_status open_weights(trv_json_reader *reader, const trv_json *root) {
    const char *name = NULL;
    TRV_TRY(trv_json_read_text(reader, root, "weights", &name));
    if (!name[0]) {
        return TRV_OK;
    }

    const char *path = reader->import->path;
    TRV_EXPECT_DATA(path, "its weights are in %s, so it must be loaded by its path", name);
    TRV_EXPECT_DATA(!strchr(name, '/'), "the weights must lie beside the module, not at %s", name);
    const char *folder_end = strrchr(path, '/');
    trv_writer weights_path = {&reader->import->arena.allocator};
    trv_write(&weights_path, path, folder_end ? folder_end + 1 - path : 0);
    trv_write_text(&weights_path, name);
    TRV_TRY(trv_writer_status(&weights_path));

    const trv_json *metadata = NULL;
    TRV_TRY(trv_safetensors_open(&reader->weights, weights_path.bytes.items, &metadata));
    TRV_EXPECT_DATA(
        trv_string_equal(trv_json_text(trv_json_find(metadata, TRV_MODULE_JSON_PAIRING)),
                         trv_json_text(trv_json_find(root, TRV_MODULE_JSON_PAIRING))),
        "%s was saved with another module", name);
    return TRV_OK;
}

static trv_status check_header(const trv_json *root) {
    int64_t version = 0;
    TRV_EXPECT_DATA(
        trv_string_is(trv_json_text(trv_json_find(root, "format")), TRV_MODULE_JSON_FORMAT),
        "this JSON is not a module: its \"format\" is not \"" TRV_MODULE_JSON_FORMAT "\"");
    TRV_TRY(trv_json_get_i64(root, "version", &version));
    TRV_REQUIRE(version == TRV_MODULE_JSON_VERSION, TRV_UNSUPPORTED,
                "the module has format version %lld, and this Trivet reads version %d",
                (long long)version, TRV_MODULE_JSON_VERSION);
    return TRV_OK;
}

trv_status trv_import_json(trv_import *import, trv_module *module) {
    const trv_json *root = NULL;
    const trv_json *functions = NULL;
    TRV_TRY(
        trv_json_parse_nested(&import->arena, import->bytes, TRV_LIMIT_MODULE_JSON_NESTING, &root));
    TRV_TRY(check_header(root));
    TRV_TRY(trv_json_require(root, "functions", TRV_JSON_ARRAY, &functions));
    TRV_EXPECT_DATA(functions->count > 0, "the module has no function");
    TRV_TRY(find_unknown_ops(import, functions));
    TRV_TRY(trv_import_check_support(import));

    const trv_allocator *arena = &import->arena.allocator;
    trv_json_reader reader = {import, .weight_tensors = {arena}, .symbols = {arena}};
    trv_archive_init(&reader.weights, &import->arena);
    TRV_TRY(open_weights(&reader, root));

    for (size_t i = 0; i < functions->count; i++) {
        const char *name = NULL;
        trv_function *function = NULL;
        TRV_TRY(trv_json_read_text(&reader, &functions->items[i], "name", &name));
        TRV_TRY(trv_annotate(read_function(&reader, &functions->items[i], module, &function), "%s",
                             name));

        trv_status status = trv_module_add(module, name, function);
        trv_function_release(function);
        TRV_TRY(status);
    }
    return TRV_OK;
}
