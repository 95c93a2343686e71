// What the readers of every format share: the bytes, the caller's options, and the list of what
// Trivet does not support, which is reported whole.
#ifndef TRV_IMPORT_IMPORT_H
#define TRV_IMPORT_IMPORT_H

#include <trivet/load.h>

#include "base/file.h"
#include "base/map.h"
#include "ir/builder.h"
#include "ir/ops/checks.h"

typedef struct trv_import {
    trv_runtime *runtime;
    trv_load_options options;
    trv_string bytes;
    const char *path; // Where they came from, or NULL.
    trv_file *file;   // The same.
    trv_arena arena;  // Cleared when the import ends.

    TRV_ARRAY(const char *) unsupported;
    trv_map noted;
    trv_checks checks;
} trv_import;

// Lists "KIND NAME", as in "op stablehlo.fft", unless it is listed already.
TRV_MUST_USE trv_status trv_import_note_unsupported(trv_import *import, const char *kind,
                                                    trv_string name);
TRV_MUST_USE trv_status trv_import_note_formatted(trv_import *import, const char *kind,
                                                  const char *format, va_list arguments);

// An error that names everything listed, if anything is.
TRV_MUST_USE trv_status trv_import_check_support(const trv_import *import);

// The caller's custom op of that name, or Trivet's own, or NULL.
trv_custom_op *trv_import_find_custom_op(const trv_import *import, trv_string name);

// Adds input `index` of the main function, with the type that the options give it or else the one
// declared. Unknown dimensions become symbols.
trv_value *trv_import_main_input(const trv_import *import, trv_builder *builder, const char *name,
                                 trv_type declared, size_t index);

// The formats. Each adds its functions to the module.
TRV_MUST_USE trv_status trv_import_stablehlo(trv_import *import, trv_module *module);
TRV_MUST_USE trv_status trv_import_onnx(trv_import *import, trv_module *module);
TRV_MUST_USE trv_status trv_import_json(trv_import *import, trv_module *module);

#endif
