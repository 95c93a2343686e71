// Building functions, and collecting them in a module.
//
//     trv_value *x = trv_input(builder, "x", TRV_TYPE(TRV_F32, trv_builder_symbol(builder), 64));
//     trv_output(builder, "y", trv_relu(builder, trv_matmul(builder, x, weights)));
//     status = trv_builder_finish(builder, &function);
//
// An op checks its operands at once. On an error it gives NULL, and the builder keeps the first
// such error and ignores what follows, so a whole graph is written without checks in between.
//
// A builder serves one thread at a time, and owns its values. A function never changes. A module
// may be read by several threads once nothing more is added to it.
#ifndef TRIVET_GRAPH_H
#define TRIVET_GRAPH_H

#include <trivet/tensor.h>

TRV_BEGIN_DECLARATIONS

typedef struct trv_builder trv_builder;
typedef struct trv_value trv_value;
typedef struct trv_function trv_function;
typedef struct trv_module trv_module;

TRV_API TRV_MUST_USE trv_status trv_builder_create(trv_runtime *runtime, trv_builder **out_builder);
TRV_API trv_builder *trv_builder_retain(trv_builder *builder);
TRV_API void trv_builder_release(trv_builder *builder);

// A dimension that is known only when the function runs. Once an input's type has used it, it may
// stand wherever an op takes a size, as may any symbol in the type of a value.
TRV_API int64_t trv_builder_symbol(trv_builder *builder);

// Names the nodes that follow, in errors, plans and traces. NULL ends the naming.
TRV_API void trv_builder_label(trv_builder *builder, const char *label);

// The next input or output. The name may be NULL.
TRV_API trv_value *trv_input(trv_builder *builder, const char *name, trv_type type);
TRV_API void trv_output(trv_builder *builder, const char *name, trv_value *value);

// Hands over the builder's error, if it has one, and lets it go on.
TRV_API TRV_MUST_USE trv_status trv_builder_status(trv_builder *builder);

// Gives the builder's error or its function, without the nodes that no output or effect needs.
TRV_API TRV_MUST_USE trv_status trv_builder_finish(trv_builder *builder,
                                                   trv_function **out_function);

// For NULL, a scalar of TRV_DTYPE_NONE: reading the type of an op that failed is safe.
TRV_API const trv_type *trv_value_type(const trv_value *value);

TRV_API trv_function *trv_function_retain(trv_function *function);
TRV_API void trv_function_release(trv_function *function);

// An input or an output. An unnamed one has the name "".
typedef struct trv_port {
    const char *name;
    trv_type type;
} trv_port;

// The ports live as long as the function.
TRV_API const trv_port *trv_function_inputs(const trv_function *function, size_t *out_count);
TRV_API const trv_port *trv_function_outputs(const trv_function *function, size_t *out_count);

// A function in which each input that has a tensor in `constants` is that constant, so that
// parameters passed as arguments are packed like weights. Inputs with NULL stay inputs.
TRV_API TRV_MUST_USE trv_status trv_function_bind(const trv_function *function,
                                                  trv_tensor *const *constants, size_t count,
                                                  trv_function **out_function);

// The function for inputs of these types, with a number for every symbol. Runs do this themselves:
// it is for exporting.
TRV_API TRV_MUST_USE trv_status trv_function_specialize(const trv_function *function,
                                                        const trv_type *input_types, size_t count,
                                                        trv_function **out_function);

// A module's functions are compiled together, and share their weights.
TRV_API TRV_MUST_USE trv_status trv_module_create(trv_runtime *runtime, trv_module **out_module);

// A module that holds `function` as "main".
TRV_API TRV_MUST_USE trv_status trv_module_from_function(trv_function *function,
                                                         trv_module **out_module);

TRV_API trv_module *trv_module_retain(trv_module *module);
TRV_API void trv_module_release(trv_module *module);

// One function may be added under several names, and is then compiled once.
TRV_API TRV_MUST_USE trv_status trv_module_add(trv_module *module, const char *name,
                                               trv_function *function);

// The name of the function at `index`, or NULL past the last.
TRV_API const char *trv_module_function_name(const trv_module *module, size_t index);

// Borrows the function of that name, or gives NULL. A NULL name means "main" or, without one, the
// first function.
TRV_API trv_function *trv_module_find(const trv_module *module, const char *name);

// A readable listing, as a tensor of u8 that does not end in a NUL.
TRV_API TRV_MUST_USE trv_status trv_module_print(const trv_module *module, trv_tensor **out_text);

TRV_END_DECLARATIONS

#endif
