// Writes a module as JSON, from the ops' schemas. docs/module-json.md describes the format.
#include <trivet/sparse.h>

#include "base/file_output.h"
#include "base/hash.h"
#include "base/map.h"
#include "base/number.h"
#include "export/export.h"
#include "formats/safetensors.h"
#include "ir/json_form.h"
#include "ir/ops/attributes.h"

#include <math.h>

enum {
    LARGEST_INLINE_BYTES = 1024
};

typedef struct json_export {
    trv_export *export;
    trv_writer *text;
    TRV_ARRAY(trv_safetensors_tensor) weights;
    trv_map weight_places; // By the tensor's address.
    uint64_t weights_hash;
} json_export;

static void write_text(trv_writer *text, const char *value) {
    trv_json_write_string(text, trv_string_of(value));
}

static void write_number_text(trv_writer *text, const char *number) {
    trv_json_write(text, &(trv_json){TRV_JSON_NUMBER, (uint32_t)strlen(number), .bytes = number});
}

// JSON has no NaN or infinity, so those are strings. A NaN carries its bits.
static void write_element(trv_writer *text, trv_dtype dtype, const void *elements, size_t index) {
    trv_number_text number;
    uint64_t bits = 0;
    double value = trv_element_get_f64(dtype, elements, index);
    memcpy(&bits, (const char *)elements + index * trv_dtype_size(dtype), trv_dtype_size(dtype));

    if (isnan(value)) {
        trv_format(number.text, sizeof number.text, "nan:%llx", (unsigned long long)bits);
        write_text(text, number.text);
    } else if (isinf(value)) {
        write_text(text, value > 0 ? "inf" : "-inf");
    } else if (dtype == TRV_F64) {
        write_number_text(text, trv_format_f64(value).text);
    } else if (trv_dtype_is(dtype, TRV_KIND_FLOAT)) {
        trv_format(number.text, sizeof number.text, "%.9g", value);
        write_number_text(text, number.text);
    } else if (dtype == TRV_U64) {
        trv_format(number.text, sizeof number.text, "%llu", (unsigned long long)bits);
        write_number_text(text, number.text);
    } else {
        trv_json_write_i64(text, trv_element_get_i64(dtype, elements, index));
    }
}

static void write_dim(trv_writer *text, int64_t dim) {
    if (trv_dim_is_symbol(dim)) {
        trv_number_text name;
        trv_format(name.text, sizeof name.text, "?%zu", trv_symbol_index(dim));
        write_text(text, name.text);
    } else {
        trv_json_write_i64(text, dim);
    }
}

static void write_dims(trv_writer *text, const int64_t *dims, int count) {
    trv_json_write_bracket(text, '[');
    for (int i = 0; i < count; i++) {
        write_dim(text, dims[i]);
    }
    trv_json_write_bracket(text, ']');
}

static void write_type_members(trv_writer *text, const trv_type *type) {
    trv_json_write_text_member(text, "dtype", trv_dtype_name(type->dtype));
    trv_json_write_text_member(text, "storage", type->storage == TRV_SPARSE ? "sparse" : NULL);
    trv_json_write_key(text, trv_string_of("dims"));
    write_dims(text, type->dims, type->rank);
}

typedef struct entry_writer {
    trv_writer *text;
    const trv_type *type;
} entry_writer;

static trv_status write_entry(void *user, const int64_t *index, const void *value) {
    const entry_writer *self = user;
    trv_json_write_bracket(self->text, '[');
    for (int axis = 0; axis < self->type->rank; axis++) {
        trv_json_write_i64(self->text, index[axis]);
    }
    write_element(self->text, self->type->dtype, value, 0);
    trv_json_write_bracket(self->text, ']');
    return TRV_OK;
}

// Quantized blocks are stored as their bytes.
static trv_type stored_type(const trv_tensor *tensor) {
    return trv_dtype_is(tensor->type.dtype, TRV_KIND_PLAIN)
               ? tensor->type
               : TRV_TYPE(TRV_U8, (int64_t)tensor->size);
}

static trv_status refer_to_weight(json_export *self, const trv_tensor *tensor) {
    const trv_allocator *arena = &self->export->arena.allocator;
    uintptr_t place = self->weights.count;
    if (!trv_map_get_integer(&self->weight_places, (uintptr_t)tensor, &place)) {
        trv_writer name = {arena};
        trv_write_format(&name, "w%zu", self->weights.count);
        TRV_TRY(trv_writer_status(&name));
        TRV_TRY(trv_map_put_integer(&self->weight_places, (uintptr_t)tensor, place));
        TRV_TRY(TRV_ARRAY_PUSH(
            arena, &self->weights,
            (trv_safetensors_tensor){name.bytes.items, stored_type(tensor), tensor->data}));
        self->weights_hash = trv_hash(self->weights_hash, tensor->data, tensor->size);
    }
    trv_json_write_text_member(self->text, "weight", self->weights.items[place].name);
    return TRV_OK;
}

static trv_status write_tensor(json_export *self, const trv_tensor *tensor) {
    trv_writer *text = self->text;
    TRV_REQUIRE(
        tensor->type.storage != TRV_PACKED, TRV_UNSUPPORTED,
        "a compiled module holds packed weights: write the module that it was compiled from");
    trv_json_write_bracket(text, '{');
    write_type_members(text, &tensor->type);

    if (tensor->type.storage == TRV_SPARSE) {
        trv_json_write_text_member(text, "format", trv_sparse_format(tensor).text);
        trv_json_open_member(text, "entries", '[');
        TRV_TRY(trv_sparse_visit(tensor, write_entry, &(entry_writer){text, &tensor->type}));
        trv_json_write_bracket(text, ']');
    } else if (self->export->path && tensor->size > LARGEST_INLINE_BYTES) {
        TRV_TRY(refer_to_weight(self, tensor));
    } else {
        trv_type stored = stored_type(tensor);
        trv_json_open_member(text, "elements", '[');
        for (size_t i = 0; i < trv_type_elements(&stored); i++) {
            write_element(text, stored.dtype, tensor->data, i);
        }
        trv_json_write_bracket(text, ']');
    }
    trv_json_write_bracket(text, '}');
    return TRV_OK;
}

static void write_optional_text(trv_writer *text, const char *value) {
    if (value) {
        write_text(text, value);
    } else {
        trv_json_write(text, NULL);
    }
}

static void write_list(trv_writer *text, const trv_attribute_list *list) {
    trv_json_write_bracket(text, '[');
    for (const trv_attribute *item = list->items; item < list->items + list->count; item++) {
        trv_json_write_bracket(text, '{');
        trv_json_write_text_member(text, "name", item->name);
        trv_json_write_integer_member(text, "integer", item->integer);
        trv_json_write_key(text, trv_string_of("real"));
        write_element(text, TRV_F64, &item->real, 0);
        trv_json_write_key(text, trv_string_of("text"));
        write_optional_text(text, item->text);
        trv_json_write_bracket(text, '}');
    }
    trv_json_write_bracket(text, ']');
}

static trv_status write_field(json_export *self, trv_field_kind kind, const void *place) {
    trv_writer *text = self->text;
    switch (kind) {
    case TRV_FIELD_BOOL:
        trv_json_write(text, &(trv_json){TRV_JSON_BOOL, .boolean = *(const bool *)place});
        break;
    case TRV_FIELD_INT:
        trv_json_write_i64(text, *(const int64_t *)place);
        break;
    case TRV_FIELD_DIM:
        write_dim(text, *(const int64_t *)place);
        break;
    case TRV_FIELD_INTS:
    case TRV_FIELD_DIMS:
        write_dims(text, ((const trv_ints *)place)->values, ((const trv_ints *)place)->count);
        break;
    case TRV_FIELD_FLOAT:
        write_element(text, TRV_F64, place, 0);
        break;
    case TRV_FIELD_DTYPE:
        write_text(text, trv_dtype_name(*(const trv_dtype *)place));
        break;
    case TRV_FIELD_OP:
        write_optional_text(text, *(const trv_op *)place < TRV_OP_COUNT
                                      ? trv_ops[*(const trv_op *)place].name
                                      : NULL);
        break;
    case TRV_FIELD_TEXT:
        write_optional_text(text, *(const char *const *)place);
        break;
    case TRV_FIELD_TENSOR:
        return write_tensor(self, *(trv_tensor *const *)place);
    case TRV_FIELD_CUSTOM_OP:
        write_text(text, (*(trv_custom_op *const *)place)->options.name);
        break;
    case TRV_FIELD_LIST:
        write_list(text, place);
        break;
    }
    return TRV_OK;
}

static void write_ids(trv_writer *text, const char *key, trv_value *const *values, size_t count) {
    trv_json_open_member(text, key, '[');
    for (size_t i = 0; i < count; i++) {
        trv_json_write_i64(text, (int64_t)values[i]->id);
    }
    trv_json_write_bracket(text, ']');
}

static void write_value(trv_writer *text, const trv_value *value, const char *name,
                        bool with_type) {
    trv_json_write_bracket(text, '{');
    trv_json_write_integer_member(text, "id", (int64_t)value->id);
    trv_json_write_text_member(text, "name", name);
    if (with_type) {
        write_type_members(text, &value->type);
    }
    trv_json_write_bracket(text, '}');
}

static trv_status write_function_members(json_export *self, const trv_function *function);

static trv_status write_regions(json_export *self, const trv_node *node) {
    trv_json_open_member(self->text, "regions", '[');
    for (size_t i = 0; i < node->region_count; i++) {
        trv_json_write_bracket(self->text, '{');
        write_ids(self->text, "captures", node->regions[i].captures,
                  node->regions[i].capture_count);
        TRV_TRY(write_function_members(self, node->regions[i].function));
        trv_json_write_bracket(self->text, '}');
    }
    trv_json_write_bracket(self->text, ']');
    return TRV_OK;
}

static trv_status write_node(json_export *self, const trv_node *node) {
    trv_writer *text = self->text;
    trv_json_write_bracket(text, '{');
    trv_json_write_text_member(text, "op", trv_ops[node->op].name);
    trv_json_write_text_member(text, "label", node->label);
    write_ids(text, "inputs", node->inputs, node->input_count);

    const trv_schema *schema = trv_ops[node->op].schema;
    trv_json_open_member(text, "attributes", '{');
    for (size_t i = 0; i < schema->field_count; i++) {
        const trv_field *field = &schema->fields[i];
        if (!field->is_private) {
            trv_json_write_key(text, trv_string_of(field->name));
            TRV_TRY(write_field(self, field->kind, trv_field_in(field, node->attributes)));
        }
    }
    trv_json_write_bracket(text, '}');
    TRV_TRY(node->region_count > 0 ? write_regions(self, node) : TRV_OK);

    trv_json_open_member(text, "outputs", '[');
    for (size_t i = 0; i < node->output_count; i++) {
        write_value(text, &node->outputs[i], NULL, true);
    }
    trv_json_write_bracket(text, ']');
    trv_json_write_bracket(text, '}');
    return TRV_OK;
}

static trv_status write_function_members(json_export *self, const trv_function *function) {
    trv_writer *text = self->text;
    trv_json_open_member(text, "inputs", '[');
    for (size_t i = 0; i < function->input_count; i++) {
        write_value(text, function->inputs[i], function->input_ports[i].name, true);
    }
    trv_json_write_bracket(text, ']');

    trv_json_open_member(text, "nodes", '[');
    for (size_t i = 0; i < function->node_count; i++) {
        TRV_TRY(write_node(self, function->nodes[i]));
    }
    trv_json_write_bracket(text, ']');

    trv_json_open_member(text, "outputs", '[');
    for (size_t i = 0; i < function->output_count; i++) {
        write_value(text, function->outputs[i], function->output_ports[i].name, false);
    }
    trv_json_write_bracket(text, ']');
    return TRV_OK;
}

// The text is on the disk before the weights take the place of older ones, and follows them at
// once. Should the process die in between, the hash shows that the two files do not belong
// together.
static trv_status save_pair(json_export *self, const char *weights_path, const char *hash) {
    const trv_allocator *arena = &self->export->arena.allocator;
    TRV_TRY(trv_writer_status(self->text));

    trv_file_output output;
    TRV_TRY(trv_file_output_open(arena, self->export->path, &output));
    trv_string text = trv_writer_string(self->text);
    trv_status status = trv_file_output_write(&output, text.data, text.size);
    status = status ? status : trv_file_output_sync(&output);
    if (!status) {
        status =
            trv_safetensors_write(arena, weights_path, self->weights.items, self->weights.count,
                                  (const char *[]){TRV_MODULE_JSON_PAIRING, hash, NULL});
    }

    self->export->is_saved = true;
    return trv_file_output_close(&output, status);
}

static void end_text(trv_writer *text) {
    trv_json_write_bracket(text, '}');
    trv_write_text(text, "\n");
}

static trv_status end_with_weights(json_export *self) {
    trv_writer path = {&self->export->arena.allocator};
    trv_write_format(&path, "%s.safetensors", self->export->path);
    TRV_TRY(trv_writer_status(&path));

    trv_number_text hash;
    trv_format(hash.text, sizeof hash.text, "%016llx", (unsigned long long)self->weights_hash);
    const char *folder_end = strrchr(path.bytes.items, '/');
    trv_json_write_text_member(self->text, "weights",
                               folder_end ? folder_end + 1 : path.bytes.items);
    trv_json_write_text_member(self->text, TRV_MODULE_JSON_PAIRING, hash.text);
    end_text(self->text);
    return save_pair(self, path.bytes.items, hash.text);
}

trv_status trv_export_json(trv_export *export) {
    json_export self = {export, &export->text, .weight_places = {&export->arena.allocator}};
    const trv_module_entry *entries = export->module->entries.items;
    trv_json_write_bracket(self.text, '{');
    trv_json_write_text_member(self.text, "format", TRV_MODULE_JSON_FORMAT);
    trv_json_write_integer_member(self.text, "version", TRV_MODULE_JSON_VERSION);

    trv_json_open_member(self.text, "functions", '[');
    for (size_t i = 0; i < export->module->entries.count; i++) {
        size_t first = trv_module_first_entry(export->module, i);
        trv_json_write_bracket(self.text, '{');
        trv_json_write_text_member(self.text, "name", entries[i].name);
        if (first < i) {
            trv_json_write_text_member(self.text, "same_as", entries[first].name);
        } else {
            TRV_TRY(write_function_members(&self, entries[i].function));
        }
        trv_json_write_bracket(self.text, '}');
    }
    trv_json_write_bracket(self.text, ']');

    if (self.weights.count > 0) {
        return end_with_weights(&self);
    }
    end_text(self.text);
    return TRV_OK;
}
