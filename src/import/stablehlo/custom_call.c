// A custom call that names an op of the application, and the attributes that the op gets.
#include "base/limits.h"
#include "import/stablehlo/translation.h"

typedef TRV_ARRAY(trv_attribute) attribute_array;

// What a call says about itself, and not to its op.
static bool describes_call(trv_string name) {
    static const char names[] = "call_target_name|called_computations|indices_of_shape_operands|"
                                "operand_layouts|result_layouts|output_operand_aliases";
    return trv_import_find_word(names, name) >= 0 || trv_string_starts_with(name, "$") ||
           trv_string_starts_with(name, "sdy.");
}

static trv_status add_attribute(const trv_allocator *arena, attribute_array *to,
                                trv_attribute attribute) {
    TRV_REQUIRE(to->count < TRV_LIMIT_CUSTOM_ATTRIBUTES, TRV_OUT_OF_RANGE,
                "its attributes have more than %d elements", TRV_LIMIT_CUSTOM_ATTRIBUTES);
    return TRV_ARRAY_PUSH(arena, to, attribute);
}

static trv_status add_elements(const trv_allocator *arena, const char *name,
                               const trv_mlir_attribute *dense, attribute_array *to) {
    const trv_tensor *elements = dense->elements;
    trv_dtype dtype = elements->type.dtype;
    for (size_t i = 0; i < trv_type_elements(dense->type); i++) {
        size_t index = elements->type.rank == 0 ? 0 : i;
        trv_attribute attribute = {name, .real = trv_element_get_f64(dtype, elements->data, index)};
        if (trv_dtype_is(dtype, TRV_KIND_BITS)) {
            attribute.integer = trv_element_get_i64(dtype, elements->data, index);
        }
        TRV_TRY(add_attribute(arena, to, attribute));
    }
    return TRV_OK;
}

static trv_status collect_attributes(const trv_allocator *arena, const trv_mlir_attributes *from,
                                     attribute_array *to);

static trv_status collect_value(const trv_allocator *arena, const char *name,
                                const trv_mlir_attribute *value, attribute_array *to) {
    trv_attribute attribute = {name};
    switch (value->kind) {
    case TRV_MLIR_INTEGER:
        return add_attribute(arena, to,
                             (trv_attribute){name, value->integer, (double)value->integer});
    case TRV_MLIR_REAL:
        return add_attribute(arena, to, (trv_attribute){name, .real = value->real});
    case TRV_MLIR_TEXT:
        attribute.text = trv_string_copy(arena, value->text);
        TRV_TRY(TRV_ALLOCATED(attribute.text));
        return add_attribute(arena, to, attribute);
    case TRV_MLIR_LIST:
        for (size_t i = 0; i < value->items.count; i++) {
            TRV_TRY(collect_value(arena, name, &value->items.items[i], to));
        }
        return TRV_OK;
    case TRV_MLIR_DENSE:
        return add_elements(arena, name, value, to);
    case TRV_MLIR_DICTIONARY:
        return collect_attributes(arena, &value->items, to);
    default:
        return TRV_OK;
    }
}

// Numbers and strings, those in lists and in dictionaries such as backend_config included.
static trv_status collect_attributes(const trv_allocator *arena, const trv_mlir_attributes *from,
                                     attribute_array *to) {
    for (size_t i = 0; i < from->count; i++) {
        if (!describes_call(from->items[i].name)) {
            const char *name = trv_string_copy(arena, from->items[i].name);
            TRV_TRY(TRV_ALLOCATED(name));
            TRV_TRY(collect_value(arena, name, &from->items[i], to));
        }
    }
    return TRV_OK;
}

// With symbolic shapes, the last operands are the results' shapes. The op's own rule replaces them.
static void translate_custom_call(trv_site *site) {
    trv_string name = trv_string_slice(site->op->name, 1, SIZE_MAX);
    size_t shape_count = (size_t)trv_site_ints(site, "indices_of_shape_operands").count;
    size_t input_count = site->input_count - (shape_count <= site->input_count ? shape_count : 0);
    attribute_array attributes = {0};

    trv_builder_check(site->builder, collect_attributes(&site->import->arena.allocator,
                                                        &site->op->attributes, &attributes));
    trv_custom(site->builder, trv_import_find_custom_op(site->import, name), attributes.items,
               attributes.count, site->inputs, input_count, site->outputs, site->output_count);
}

const trv_translation trv_custom_call_translation = {"", TRV_AT_LEAST(0), TRV_AT_LEAST(0), 0,
                                                     translate_custom_call};
