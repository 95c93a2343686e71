// Graphs as StableHLO text.
#ifndef TRV_EXPORT_STABLEHLO_WRITER_H
#define TRV_EXPORT_STABLEHLO_WRITER_H

#include "passes/passes.h"

// The nodes that can be written, as they are or through their decompositions. A node's regions are
// not part of the answer: ask about their nodes too.
extern const trv_capabilities trv_stablehlo_capabilities;

// Fails with the names of all the ops in the module that cannot be written.
TRV_MUST_USE trv_status trv_stablehlo_check(const trv_module *module);

#define TRV_NO_ALIAS SIZE_MAX

// Writes a function without symbols as the `main` of a module. `aliases` may be NULL, or has for
// each input the output that takes over its memory, or TRV_NO_ALIAS.
TRV_MUST_USE trv_status trv_stablehlo_write(const trv_function *function, const size_t *aliases,
                                            trv_writer *writer);

#endif
