// One function as an .mlpackage that holds an ML Program:
//
//     Manifest.json
//     Data/com.apple.CoreML/model.mlmodel
//     Data/com.apple.CoreML/weights/weight.bin
#ifndef TRV_EXPORT_COREML_PACKAGE_H
#define TRV_EXPORT_COREML_PACKAGE_H

#include "ir/function.h"

// What a model calls the function's inputs and then its outputs: distinct identifiers, as near to
// the ports' names as MIL allows. Allocates from the arena.
TRV_MUST_USE trv_status trv_coreml_name_features(const trv_function *function, trv_arena *arena,
                                                 const char ***out_names);

// The function is a device segment: Core ML takes its nodes, it has an input, and no port is bool.
TRV_MUST_USE trv_status trv_coreml_write_package(const trv_function *function,
                                                 const char *const *names, const char *path);

#endif
