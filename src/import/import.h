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
    size_t work; // Counted against TRV_LIMIT_IMPORTED_OPS.
    trv_checks checks;
} trv_import;

// Lists "KIND NAME", as in "op stablehlo.fft", unless it is listed already.
TRV_MUST_USE trv_status trv_import_note_unsupported(trv_import *import, const char *kind,
                                                    trv_string name);
TRV_MUST_USE trv_status trv_import_note_formatted(trv_import *import, const char *kind,
                                                  const char *format, va_list arguments);

// An error that names everything listed, if anything is.
TRV_MUST_USE trv_status trv_import_check_support(const trv_import *import);

// An error if so many ops and values are past the limit. Each format counts them before it builds
// anything, so that calls which double at each level cost no memory, and again as it builds.
TRV_MUST_USE trv_status trv_import_check_size(size_t count);

// The caller's custom op of that name, or Trivet's own, or NULL.
trv_custom_op *trv_import_find_custom_op(const trv_import *import, trv_string name);

// Adds input `index` of the main function, with the type that the options give it or else the one
// declared. Unknown dimensions become symbols.
trv_value *trv_import_main_input(const trv_import *import, trv_builder *builder, const char *name,
                                 trv_type declared, size_t index);

// Counts ops and values against the limit on a module's size. False after any error.
bool trv_import_spend(trv_import *import, trv_builder *builder, size_t work);

// A C string that lasts as long as the import. After an error it is empty.
const char *trv_import_copy_text(trv_import *import, trv_builder *builder, trv_string text);

// A constant with a copy of these elements.
trv_value *trv_import_literal(trv_builder *builder, trv_type type, const void *elements);

// The place of `word` among `words`, which spaces or "|" separate, or -1.
int trv_import_find_word(const char *words, trv_string word);

// What a builder takes for a wrong argument is, in an import, a fault of the file.
TRV_MUST_USE trv_status trv_import_blame_file(trv_status status);

// The formats. Each adds its functions to the module.
TRV_MUST_USE trv_status trv_import_stablehlo(trv_import *import, trv_module *module);
TRV_MUST_USE trv_status trv_import_onnx(trv_import *import, trv_module *module);
TRV_MUST_USE trv_status trv_import_json(trv_import *import, trv_module *module);

#endif
