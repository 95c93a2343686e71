// Writing a module out.
//
//   "json"       The whole module, exactly, in a versioned form that trv_module_load reads.
//   "dot"        One function for Graphviz, with its fused blocks drawn as groups. If a PJRT
//                device would split it, its nodes are coloured by side.
//   "stablehlo"  One function without symbols, for XLA: see trv_function_specialize.
//   "coreml"     The same as a folder of Core ML packages and host modules. It can only be saved.
//
// Exporting only reads the module, so other threads may use it meanwhile.
#ifndef TRIVET_EXPORT_H
#define TRIVET_EXPORT_H

#include <trivet/session.h>

TRV_BEGIN_DECLARATIONS

// Gives the text as a tensor of u8 that does not end in a NUL. A format that holds one function
// writes the one that trv_module_find gives for NULL. Of the options, which may be NULL,
// `host_ops` and `split` count.
TRV_API TRV_MUST_USE trv_status trv_module_export(const trv_module *module, const char *format,
                                                  const trv_compile_options *options,
                                                  trv_tensor **out_text);

// Writes the file whole or not at all. Large constants of JSON go beside it, into PATH.safetensors.
TRV_API TRV_MUST_USE trv_status trv_module_save(const trv_module *module, const char *format,
                                                const char *path,
                                                const trv_compile_options *options);

TRV_END_DECLARATIONS

#endif
