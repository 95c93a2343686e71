// Loading a module. The format is recognised by its content: ONNX, StableHLO as text, such as
// `jax.jit(f).lower(x).as_text()` gives, or the JSON that trv_module_save writes.
//
// Any number of threads may load at once. A module keeps the custom ops that it uses alive.
#ifndef TRIVET_LOAD_H
#define TRIVET_LOAD_H

#include <trivet/custom.h>

TRV_BEGIN_DECLARATIONS

typedef struct trv_load_options {
    size_t size;

    // The ops that the module's custom calls or ONNX nodes may name, the latter as "Op" or
    // "domain.Op". They come before Trivet's own.
    trv_custom_op *const *custom_ops;
    size_t custom_op_count;

    // Types for the first inputs of the main function, to make one sparse or to fix a dimension
    // that the module leaves open. They must agree with the module's. TRV_DTYPE_NONE changes
    // nothing.
    const trv_type *input_types;
    size_t input_type_count;

    // Called for each thing that the error TRV_UNSUPPORTED lists, as in "op stablehlo.fft" or
    // "type complex<f32>". May be NULL.
    void (*found_unsupported)(void *user, const char *what);
    void *user;
} trv_load_options;

TRV_API void trv_load_options_init_sized(trv_load_options *options, size_t size);
#define trv_load_options_init(options) \
    trv_load_options_init_sized(options, sizeof(trv_load_options))

TRV_API TRV_MUST_USE trv_status trv_module_load(trv_runtime *runtime, const char *path,
                                                const trv_load_options *options,
                                                trv_module **out_module);

// The same from memory. Weights are copied, and there can be no external data.
TRV_API TRV_MUST_USE trv_status trv_module_parse(trv_runtime *runtime, const void *data,
                                                 size_t size, const trv_load_options *options,
                                                 trv_module **out_module);

TRV_END_DECLARATIONS

#endif
