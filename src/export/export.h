// What the writers of every format share.
#ifndef TRV_EXPORT_EXPORT_H
#define TRV_EXPORT_EXPORT_H

#include <trivet/export.h>

#include "passes/partition.h"

typedef struct trv_export {
    const trv_module *module;
    const char *path; // Where the text will be saved, or NULL if it stays in memory.
    trv_arena arena;  // Cleared when the export ends.
    trv_writer text;
    trv_split_rules rules;
    bool is_saved; // By the exporter itself, so that the text is not.
    const trv_evaluator *evaluator;
} trv_export;

typedef trv_status trv_exporter(trv_export *export);

trv_exporter trv_export_json;
trv_exporter trv_export_dot;
trv_exporter trv_export_stablehlo;
trv_exporter trv_export_coreml;

#endif
