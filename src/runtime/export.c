// The table of export formats. It is here because exporters fold constants with the CPU back end.
#include "export/export.h"

#include "backends/cpu/backend.h"
#include "base/arithmetic.h"
#include "base/file_output.h"
#include "base/options.h"
#include "ir/shape.h"
#include "passes/passes.h"

static const struct {
    const char *name;
    trv_exporter *write;
    bool is_for_devices;
} formats[] = {
    {"json", trv_export_json},
    {"dot", trv_export_dot},
    {"stablehlo", trv_export_stablehlo, true},
    {"coreml", trv_export_coreml, true},
};

static trv_status drop_index_checks(trv_export *export) {
    trv_module *unchecked = NULL;
    TRV_TRY(trv_module_transform(export->module, trv_drop_index_checks, NULL, &unchecked));
    export->module = unchecked;
    return trv_module_give(unchecked, &export->arena);
}

static trv_status write_format(trv_export *export, const char *format) {
    TRV_EXPECT(export->module->entries.count > 0, "the module has no function");
    for (size_t i = 0; i < TRV_COUNT_OF(formats); i++) {
        if (strcmp(format, formats[i].name) == 0) {
            TRV_TRY(formats[i].is_for_devices ? drop_index_checks(export) : TRV_OK);
            TRV_TRY(formats[i].write(export));
            return trv_writer_status(&export->text);
        }
    }

    for (size_t i = 0; i < TRV_COUNT_OF(formats); i++) {
        trv_write_format(&export->text, "%s%s", i > 0 ? ", " : "", formats[i].name);
    }
    return trv_fail(TRV_INVALID_ARGUMENT, "unknown format '%s': expected one of %s", format,
                    trv_writer_string(&export->text).data);
}

// Saves the text if there is a path, and otherwise gives it.
static trv_status export_to(const trv_module *module, const char *format, const char *path,
                            const trv_compile_options *options, trv_tensor **out_text) {
    trv_compile_options chosen = {.size = sizeof chosen};
    TRV_TRY(trv_options_copy(&chosen, options));

    const trv_allocator *allocator = &module->runtime->allocator;
    trv_export export = {module, path, .text = {allocator}};
    TRV_TRY(trv_split_rules_parse(&chosen, &export.rules));
    trv_arena_init(&export.arena, allocator);
    export.evaluator = &trv_cpu_evaluator;

    trv_status status = write_format(&export, format);
    if (!status && !export.is_saved) {
        status = path ? trv_file_write(allocator, path, trv_writer_string(&export.text))
                      : trv_tensor_from_writer(module->runtime, &export.text, out_text);
    }
    trv_writer_free(&export.text);
    trv_arena_clear(&export.arena);
    return status;
}

trv_status trv_module_export(const trv_module *module, const char *format,
                             const trv_compile_options *options, trv_tensor **out_text) {
    TRV_REQUIRE_ARGUMENT(out_text);
    *out_text = NULL;
    TRV_REQUIRE_ARGUMENT(module);
    TRV_REQUIRE_ARGUMENT(format);
    return export_to(module, format, NULL, options, out_text);
}

trv_status trv_module_save(const trv_module *module, const char *format, const char *path,
                           const trv_compile_options *options) {
    TRV_REQUIRE_ARGUMENT(module);
    TRV_REQUIRE_ARGUMENT(format);
    TRV_REQUIRE_ARGUMENT(path);
    return export_to(module, format, path, options, NULL);
}
