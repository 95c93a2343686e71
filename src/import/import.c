// Recognises the format of a module, and keeps what its reader shares with the others.
#include "import/import.h"

#include "base/cursor.h"
#include "base/limits.h"
#include "base/number.h"
#include "base/options.h"
#include "ir/ops/attributes.h"
#include "ir/shape.h"
#include "passes/passes.h"

#define EXPECTED_FORMATS "expected ONNX, StableHLO text or module JSON, found "

trv_status trv_import_note_unsupported(trv_import *import, const char *kind, trv_string name) {
    uintptr_t ignored = 0;
    if (trv_map_get(&import->noted, name, &ignored)) {
        return TRV_OK;
    }
    trv_writer entry = {&import->arena.allocator};
    trv_write_format(&entry, "%s %.*s", kind, TRV_SHOW(name));
    TRV_TRY(trv_writer_status(&entry));
    TRV_TRY(trv_map_put(&import->noted, name, 0));
    return TRV_ARRAY_PUSH(&import->arena.allocator, &import->unsupported, entry.bytes.items);
}

trv_status trv_import_note_formatted(trv_import *import, const char *kind, const char *format,
                                     va_list arguments) {
    char text[256];
    trv_format_list(text, sizeof text, format, arguments);
    const char *name = trv_string_copy(&import->arena.allocator, trv_string_of(text));
    TRV_TRY(TRV_ALLOCATED(name));
    return trv_import_note_unsupported(import, kind, trv_string_of(name));
}

trv_status trv_import_check_support(const trv_import *import) {
    if (import->unsupported.count == 0) {
        return TRV_OK;
    }
    trv_writer list = {&import->arena.allocator};
    for (size_t i = 0; i < import->unsupported.count; i++) {
        trv_write_format(&list, "%s%s", i > 0 ? ", " : "", import->unsupported.items[i]);
        if (import->options.found_unsupported) {
            import->options.found_unsupported(import->options.user, import->unsupported.items[i]);
        }
    }
    TRV_TRY(trv_writer_status(&list));
    return trv_fail(TRV_UNSUPPORTED, "not supported: %s", list.bytes.items);
}

trv_status trv_import_check_size(size_t count) {
    TRV_REQUIRE(count <= TRV_LIMIT_IMPORTED_OPS, TRV_OUT_OF_RANGE,
                "with its calls inlined, it has more than %d ops and values",
                TRV_LIMIT_IMPORTED_OPS);
    return TRV_OK;
}

trv_custom_op *trv_import_find_custom_op(const trv_import *import, trv_string name) {
    for (size_t i = 0; i < import->options.custom_op_count; i++) {
        if (trv_string_is(name, import->options.custom_ops[i]->options.name)) {
            return import->options.custom_ops[i];
        }
    }
    return trv_checks_find(&import->checks, name);
}

trv_value *trv_import_main_input(const trv_import *import, trv_builder *builder, const char *name,
                                 trv_type declared, size_t index) {
    const trv_type *given =
        index < import->options.input_type_count ? &import->options.input_types[index] : NULL;
    trv_type type = declared;
    if (given && given->dtype != TRV_DTYPE_NONE) {
        type.storage = given->storage;
        if (given->dtype != type.dtype || !trv_type_merge_dims(&type, given)) {
            return trv_builder_fail(builder, "input %zu: expected %s, found %s", index,
                                    TRV_SHOW_TYPE(&declared), TRV_SHOW_TYPE(given));
        }
    }
    for (int axis = 0; axis < type.rank; axis++) {
        if (trv_dim_is_symbol(type.dims[axis])) {
            type.dims[axis] = trv_builder_symbol(builder);
        }
    }
    return trv_input(builder, name, type);
}

bool trv_import_spend(trv_import *import, trv_builder *builder, size_t work) {
    import->work += work;
    return !trv_builder_check(builder, trv_import_check_size(import->work));
}

const char *trv_import_copy_text(trv_import *import, trv_builder *builder, trv_string text) {
    const char *copy = trv_string_copy(&import->arena.allocator, text);
    return trv_builder_check(builder, TRV_ALLOCATED(copy)) ? "" : copy;
}

trv_value *trv_import_literal(trv_builder *builder, trv_type type, const void *elements) {
    trv_tensor *tensor = NULL;
    if (!trv_builder_failed(builder)) {
        trv_builder_check(builder, trv_tensor_create(builder->runtime, type, elements,
                                                     trv_type_bytes(&type), &tensor));
    }
    trv_value *value = trv_constant(builder, tensor);
    trv_tensor_release(tensor);
    return value;
}

int trv_import_find_word(const char *words, trv_string word) {
    for (int place = 0; *words; place++) {
        size_t size = strcspn(words, " |");
        if (trv_string_equal((trv_string){words, size}, word)) {
            return place;
        }
        words += size + (words[size] != '\0');
    }
    return -1;
}

trv_status trv_import_blame_file(trv_status status) {
    if (trv_status_code(status) != TRV_INVALID_ARGUMENT) {
        return status;
    }
    trv_status fault = trv_fail(TRV_INVALID_DATA, "%s", trv_status_message(status));
    trv_status_release(status);
    return fault;
}

void trv_load_options_init_sized(trv_load_options *options, size_t size) {
    trv_load_options defaults = {.size = sizeof defaults};
    trv_options_fill(options, size, &defaults);
}

static trv_status check_options(const trv_load_options *options) {
    TRV_REQUIRE(options->custom_ops || options->custom_op_count == 0, TRV_INVALID_ARGUMENT,
                "custom_ops is NULL");
    TRV_REQUIRE(options->input_types || options->input_type_count == 0, TRV_INVALID_ARGUMENT,
                "input_types is NULL");
    for (size_t i = 0; i < options->custom_op_count; i++) {
        TRV_REQUIRE(options->custom_ops[i], TRV_INVALID_ARGUMENT, "custom op %zu is NULL", i);
    }
    for (size_t i = 0; i < options->input_type_count; i++) {
        const trv_type *type = &options->input_types[i];
        TRV_TRY(type->dtype ? trv_annotate(trv_type_check(type), "input type %zu", i) : TRV_OK);
    }
    return TRV_OK;
}

static bool is_within_line(int byte) {
    return byte != '\n' && byte != '\r';
}

// Moves past spaces and the comments of C. True if there was a comment.
static bool skip_comments(trv_cursor *text) {
    for (bool has_skipped = false;; has_skipped = true) {
        trv_cursor_take_while(text, trv_is_space);
        if (trv_cursor_accept(text, "//")) {
            trv_cursor_take_while(text, is_within_line);
        } else if (trv_cursor_accept(text, "/*")) {
            size_t end = trv_string_find(text->input, trv_string_of("*/"), text->at);
            text->at = end == SIZE_MAX ? text->input.size : end + 2;
        } else {
            return has_skipped;
        }
    }
}

static bool is_json(trv_string bytes) {
    trv_cursor text = trv_cursor_of_text(bytes);
    skip_comments(&text);
    return trv_cursor_peek(&text, 0) == '{' || trv_cursor_peek(&text, 0) == '[';
}

static trv_status read_text(trv_import *import, trv_module *module) {
    trv_cursor text = trv_cursor_of_text(import->bytes);
    bool has_comment = skip_comments(&text);
    TRV_REQUIRE(trv_cursor_left(&text) > 0, TRV_INVALID_DATA, EXPECTED_FORMATS "%s",
                has_comment ? "nothing but comments" : "an empty file");
    if (!is_json(import->bytes)) {
        return trv_import_stablehlo(import, module);
    }
    TRV_REQUIRE(!has_comment, TRV_INVALID_DATA,
                "this JSON starts with a comment, which JSON does not allow");
    return trv_import_json(import, module);
}

// Protocol Buffers have no signature. A model starts with the key of its IR version or, without
// that, of its producer, and no text starts with those bytes.
static bool is_onnx(trv_string bytes) {
    return bytes.size > 1 && (bytes.data[0] == 0x08 || bytes.data[0] == 0x12) &&
           (bytes.size < 4 || memcmp(bytes.data + 1, "\0\0\0", 3) != 0);
}

// A serialized jax.export holds MLIR bytecode somewhere inside a flatbuffer.
static trv_status read_any_format(trv_import *import, trv_module *module) {
    bool is_named_onnx = import->path && trv_string_ends_with(trv_string_of(import->path), ".onnx");
    if (is_onnx(import->bytes) || (is_named_onnx && import->bytes.size > 0)) {
        return trv_import_onnx(import, module);
    }

    trv_string bytecode = trv_string_of("ML\xEFR");
    trv_string start = trv_string_slice(import->bytes, 0, 16);
    bool is_binary = start.size > 0 && memchr(start.data, '\0', start.size);
    if (trv_string_find(is_binary ? import->bytes : start, bytecode, 0) != SIZE_MAX) {
        return trv_fail(TRV_UNSUPPORTED,
                        "this is MLIR bytecode, and Trivet reads text: save what "
                        "jax.jit(f).lower(x).as_text() or jax.export's mlir_module() gives, or run "
                        "stablehlo-translate --deserialize");
    }

    // UTF-16 goes on to the parser, whose error names it.
    TRV_REQUIRE(!is_binary || (uint8_t)start.data[0] >= 0xFE, TRV_INVALID_DATA,
                EXPECTED_FORMATS "another binary file");
    return read_text(import, module);
}

static trv_status import_module(trv_runtime *runtime, trv_string bytes, trv_file *file,
                                const trv_load_options *options, trv_module **out_module) {
    trv_import import = {
        .runtime = runtime, .bytes = bytes, .path = file ? file->path : NULL, .file = file};
    trv_load_options_init(&import.options);
    TRV_TRY(trv_options_copy(&import.options, options));
    TRV_TRY(check_options(&import.options));

    trv_module *module = NULL;
    TRV_TRY(trv_module_create(runtime, &module));
    trv_arena_init(&import.arena, &runtime->allocator);
    import.noted = (trv_map){&import.arena.allocator};
    trv_status status = trv_checks_create(runtime, &import.checks);
    status = status ? status : read_any_format(&import, module);
    trv_checks_release(&import.checks);
    trv_arena_clear(&import.arena);

    // Recognizing composites changes roundings, and Trivet's own format comes back exactly.
    if (!status && is_json(bytes)) {
        *out_module = trv_module_retain(module);
    } else if (!status) {
        status = trv_module_transform(module, trv_recognize, NULL, out_module);
    }
    trv_module_release(module);
    return status;
}

trv_status trv_module_parse(trv_runtime *runtime, const void *data, size_t size,
                            const trv_load_options *options, trv_module **out_module) {
    TRV_REQUIRE_ARGUMENT(out_module);
    *out_module = NULL;
    TRV_REQUIRE_ARGUMENT(runtime);
    TRV_REQUIRE(data || size == 0, TRV_INVALID_ARGUMENT, "%s: data is NULL", __func__);
    return import_module(runtime, (trv_string){data ? data : "", size}, NULL, options, out_module);
}

trv_status trv_module_load(trv_runtime *runtime, const char *path, const trv_load_options *options,
                           trv_module **out_module) {
    TRV_REQUIRE_ARGUMENT(out_module);
    *out_module = NULL;
    TRV_REQUIRE_ARGUMENT(runtime);
    TRV_REQUIRE_ARGUMENT(path);

    trv_file *file = NULL;
    TRV_TRY(trv_file_open(&runtime->allocator, path, &file));
    trv_status status = import_module(runtime, file->bytes, file, options, out_module);
    trv_file_release(file);
    return trv_annotate(status, "%s", path);
}
