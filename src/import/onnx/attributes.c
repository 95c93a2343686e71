// A site's attributes and errors.
#include "base/number.h"
#include "import/onnx/scope.h"

static void fail_at(trv_onnx_site *site, trv_status status) {
    const char *label = site->builder->label;
    trv_builder_check(site->builder, label[0] ? trv_annotate(status, "%s", label) : status);
}

bool trv_onnx_expect(trv_onnx_site *site, bool holds, const char *format, ...) {
    if (!holds && !trv_builder_failed(site->builder)) {
        va_list arguments;
        va_start(arguments, format);
        fail_at(site, trv_fail_list(TRV_INVALID_DATA, format, arguments));
        va_end(arguments);
    }
    return !trv_builder_failed(site->builder);
}

bool trv_onnx_expect_rank(trv_onnx_site *site, const trv_value *value, int least, int most) {
    int rank = trv_rank_of(value);
    const char *bound = least == most ? "" : rank < least ? "at least " : "at most ";
    return trv_onnx_expect(
        site, value && rank >= least && rank <= most, "expected a tensor of %s%d axes, found %s",
        bound, rank < least ? least : most, value ? TRV_SHOW_TYPE(&value->type) : "none");
}

trv_value *trv_onnx_refuse(trv_onnx_site *site, const char *format, ...) {
    if (trv_builder_failed(site->builder)) {
        return NULL;
    }

    char kind[256] = "input";
    if (site->node) {
        trv_format(kind, sizeof kind, "op %.*s with", TRV_SHOW(site->node->op));
    }

    trv_import *import = site->translator->import;
    va_list arguments;
    va_start(arguments, format);
    trv_status status = trv_import_note_formatted(import, kind, format, arguments);
    va_end(arguments);
    fail_at(site, status ? status : trv_import_check_support(import));
    return NULL;
}

static const trv_onnx_attribute *find_in(const trv_onnx_attributes *list, trv_string name) {
    for (size_t i = 0; i < list->count; i++) {
        if (trv_string_equal(list->items[i].name, name)) {
            return &list->items[i];
        }
    }
    return NULL;
}

// A reference leads to the caller's attribute, or else to the function's default.
static const trv_onnx_attribute *follow(const trv_onnx_site *site, trv_string name) {
    const trv_onnx_attribute *attribute = find_in(&site->node->attributes, name);
    const trv_onnx_site *caller = site->scope->caller;
    if (!attribute || attribute->reference.size == 0 || !caller) {
        return attribute;
    }

    const trv_onnx_attribute *given = follow(caller, attribute->reference);
    return given ? given : find_in(&caller->node->function->defaults, attribute->reference);
}

const trv_onnx_attribute *trv_onnx_attribute_of(trv_onnx_site *site, trv_string name,
                                                trv_onnx_kind kind) {
    static const char *const kinds[] = {"",           "a float",
                                        "an integer", "a string",
                                        "a tensor",   "a graph",
                                        "floats",     "integers",
                                        "strings",    [TRV_ONNX_SPARSE_TENSOR] = "a sparse tensor"};
    const trv_onnx_attribute *attribute = follow(site, name);
    if (!attribute || kind == 0) {
        return attribute;
    }

    bool is_tensor = kind == TRV_ONNX_TENSOR || kind == TRV_ONNX_SPARSE_TENSOR;
    bool fits = attribute->kind == kind && (kind != TRV_ONNX_GRAPH || attribute->graph) &&
                (!is_tensor || attribute->constant);
    return trv_onnx_expect(site, fits, "the attribute %.*s must be %s", TRV_SHOW(name), kinds[kind])
               ? attribute
               : NULL;
}

const trv_onnx_attribute *trv_onnx_find(trv_onnx_site *site, const char *name, trv_onnx_kind kind) {
    return trv_onnx_attribute_of(site, trv_string_of(name), kind);
}

bool trv_onnx_has(trv_onnx_site *site, const char *name) {
    return trv_onnx_find(site, name, 0) != NULL;
}

// A writer may leave out a value of 0.
int64_t trv_onnx_integer(trv_onnx_site *site, const char *name, int64_t fallback) {
    const trv_onnx_attribute *found = trv_onnx_find(site, name, TRV_ONNX_INT);
    return !found ? fallback : found->integers.count > 0 ? found->integers.items[0] : 0;
}

double trv_onnx_real(trv_onnx_site *site, const char *name, double fallback) {
    const trv_onnx_attribute *found = trv_onnx_find(site, name, TRV_ONNX_FLOAT);
    return !found ? (float)fallback : found->reals.count > 0 ? found->reals.items[0] : 0;
}

trv_string trv_onnx_text(trv_onnx_site *site, const char *name) {
    const trv_onnx_attribute *found = trv_onnx_find(site, name, TRV_ONNX_STRING);
    return found && found->texts.count > 0 ? found->texts.items[0] : trv_string_of("");
}

trv_dtype trv_onnx_dtype(trv_onnx_site *site, const char *name, trv_dtype fallback) {
    int64_t data_type = trv_onnx_integer(site, name, 0);
    trv_onnx_element_type type = trv_onnx_element_type_of(data_type);
    trv_onnx_expect(site, data_type != 0 || fallback, "the attribute %s is missing", name);
    if (data_type != 0 && (!type.dtype || type.packed_bits > 0)) {
        trv_onnx_refuse(site, "type %s", type.name);
    }
    return type.dtype ? type.dtype : fallback;
}

int64_t trv_onnx_count(trv_onnx_site *site, const char *name) {
    int64_t count = trv_onnx_integer(site, name, 0);
    return trv_onnx_expect(site, count >= 1 && count <= INT32_MAX,
                           "the attribute %s must be a positive count, found %lld", name,
                           (long long)count)
               ? count
               : 1;
}

trv_ints trv_onnx_sizes(trv_onnx_site *site, const char *name, int count, int64_t least) {
    const trv_onnx_attribute *found = trv_onnx_find(site, name, TRV_ONNX_INTS);
    trv_ints sizes = trv_ints_repeat(least, count);
    size_t given = found ? found->integers.count : 0;
    trv_onnx_expect(site, given == 0 || given == (size_t)count,
                    "the attribute %s must have %d entries, found %zu", name, count, given);

    for (size_t i = 0; i < given; i++) {
        int64_t size = found->integers.items[i];
        if (trv_onnx_expect(site, size >= least && size <= INT32_MAX,
                            "the attribute %s cannot hold %lld", name, (long long)size)) {
            sizes.values[i] = size;
        }
    }
    return sizes;
}

int trv_onnx_choice(trv_onnx_site *site, const char *name, const char *choices) {
    trv_string text = trv_onnx_text(site, name);
    int place = text.size > 0 ? trv_import_find_word(choices, text) : 0;
    if (place < 0) {
        trv_onnx_refuse(site, "%s \"%.*s\"", name, TRV_SHOW(text));
    }
    return TRV_MAX(place, 0);
}

int trv_onnx_place(trv_onnx_site *site, int64_t axis, int rank) {
    return trv_onnx_expect(site, axis >= -rank && axis < rank, "there is no axis %lld among %d",
                           (long long)axis, rank)
               ? (int)trv_axis_of(axis, rank)
               : 0;
}

int trv_onnx_axis(trv_onnx_site *site, int64_t fallback, int rank) {
    return trv_onnx_place(site, trv_onnx_integer(site, "axis", fallback), rank);
}

const trv_onnx_graph *trv_onnx_subgraph(trv_onnx_site *site, const char *name) {
    const trv_onnx_attribute *found = trv_onnx_find(site, name, TRV_ONNX_GRAPH);
    return trv_onnx_expect(site, found, "the attribute %s is missing", name) && found ? found->graph
                                                                                      : NULL;
}

// ---- Custom ops ----

// A list has an entry for each of its elements, all under its name.
static void list_attribute(trv_onnx_site *site, trv_string name, trv_attribute *entries,
                           size_t *count) {
    trv_import *import = site->translator->import;
    const trv_onnx_attribute *found = trv_onnx_attribute_of(site, name, 0);
    if (!found) {
        return;
    }
    if (found->constant || found->graph) {
        trv_onnx_refuse(site, "a tensor or a graph as the attribute %.*s", TRV_SHOW(name));
    }

    size_t length = TRV_MAX(TRV_MAX(found->integers.count, found->reals.count), found->texts.count);
    const char *copy = entries ? trv_import_copy_text(import, site->builder, name) : "";
    for (size_t i = 0; entries && i < length; i++) {
        trv_attribute *entry = &entries[*count + i];
        entry->name = copy;
        entry->integer = i < found->integers.count ? found->integers.items[i] : 0;
        entry->real = i < found->reals.count ? found->reals.items[i] : 0;
        if (i < found->texts.count) {
            entry->text = trv_import_copy_text(import, site->builder, found->texts.items[i]);
        }
    }
    *count += length;
}

static size_t list_attributes(trv_onnx_site *site, trv_attribute *entries) {
    size_t count = 0;
    for (size_t i = 0; i < site->node->attributes.count; i++) {
        list_attribute(site, site->node->attributes.items[i].name, entries, &count);
    }
    return count;
}

// An input that is left out arrives as an empty vector, so that the others keep their places.
trv_value *trv_onnx_translate_custom(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    for (size_t i = 0; i < site->input_count; i++) {
        if (site->operands[i].is_sequence) {
            return trv_onnx_refuse(site, "a sequence as an input");
        }
        site->inputs[i] =
            site->inputs[i] ? site->inputs[i] : trv_full(builder, TRV_TYPE(TRV_BOOL, 0), 0);
    }

    trv_attribute *entries =
        trv_builder_allocate(builder, list_attributes(site, NULL), sizeof *entries);
    trv_custom(builder, site->node->custom, entries, list_attributes(site, entries), site->inputs,
               site->input_count, site->outputs, site->output_count);
    return site->outputs[0];
}
