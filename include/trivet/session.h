// A session compiles modules for one device, and an executable runs them.
//
// Both may be used from several threads at once.
#ifndef TRIVET_SESSION_H
#define TRIVET_SESSION_H

#include <trivet/event.h>
#include <trivet/graph.h>

TRV_BEGIN_DECLARATIONS

typedef struct trv_session trv_session;
typedef struct trv_executable trv_executable;

// `device` is one of these, where N counts from 0:
//
//     cpu                Trivet's own kernels. NULL means the same.
//     cuda[:N]           A GPU, through the CUDA plugin that pip installs for JAX.
//     pjrt[:N]           The plugin that TRIVET_PJRT_PLUGIN names, or else one that pip installed.
//     pjrt:PATH[:N]      The PJRT plugin in that file.
TRV_API TRV_MUST_USE trv_status trv_session_open(trv_runtime *runtime, const char *device,
                                                 trv_session **out_session);
TRV_API trv_session *trv_session_retain(trv_session *session);
TRV_API void trv_session_release(trv_session *session);

// Borrows the session's runtime.
TRV_API trv_runtime *trv_session_runtime(const trv_session *session);

// When a graph has nodes that must stay on the host, which of the others go to the device.
typedef enum trv_split {
    TRV_SPLIT_AUTO = 0, // Those in segments large enough to repay their transfers.
    TRV_SPLIT_ALWAYS = 1,
} trv_split;

typedef struct trv_compile_options {
    size_t size;

    // Stands for the module's weights in the runtime's cache: equal keys must mean equal modules.
    // With 0, nothing is cached.
    uint64_t cache_key;

    // Both are on by default. They change the speed, and never a result.
    bool fold_constants;
    bool fuse;

    // Ops to keep on the host besides those that the device lacks, as in "sort,tanh". May be NULL.
    const char *host_ops;
    trv_split split;
} trv_compile_options;

TRV_API void trv_compile_options_init_sized(trv_compile_options *options, size_t size);
#define trv_compile_options_init(options) \
    trv_compile_options_init_sized(options, sizeof(trv_compile_options))

// Does the work that does not depend on shapes. The rest is done by the first run with each set of
// shapes, and kept for later ones.
TRV_API TRV_MUST_USE trv_status trv_session_compile(trv_session *session, const trv_module *module,
                                                    const trv_compile_options *options,
                                                    trv_executable **out_executable);
TRV_API trv_executable *trv_executable_retain(trv_executable *executable);
TRV_API void trv_executable_release(trv_executable *executable);

// Borrows the module as compiled. Its functions have the names and ports of the source's.
TRV_API const trv_module *trv_executable_module(const trv_executable *executable);

// One kernel of a run. Times are seconds on a monotonic clock; the counts are estimates.
typedef struct trv_kernel_report {
    const char *kernel;
    const char *label; // Of its node, or "".
    double start;
    double end;
    uint64_t bytes;
    uint64_t operations;
} trv_kernel_report;

typedef struct trv_run_options {
    size_t size;

    // As trv_module_find takes it.
    const char *function;

    // One for each input, or NULL if all are TRV_READ_ONLY. An input that is TRV_READ_WRITE is
    // donated: the run may overwrite it or, on a device, take its memory away. Bind it as an output
    // too, to update it in place.
    const trv_use *uses;

    // Called after each kernel, on the thread of the run. May be NULL.
    void (*kernel_ran)(void *user, const trv_kernel_report *report);
    void *user;

    // Called with `user` between the CPU's kernels and in every turn of a loop, on the thread of
    // the run, so it should be quick. An error from it ends the run. A loop inside a reducer or
    // a comparator is part of one kernel. May be NULL.
    trv_status (*poll)(void *user);
} trv_run_options;

TRV_API void trv_run_options_init_sized(trv_run_options *options, size_t size);
#define trv_run_options_init(options) trv_run_options_init_sized(options, sizeof(trv_run_options))

// Inputs and bound outputs lie on the host or on the session's device. An output that is NULL on
// entry is made for the caller, on the device: see trv_tensor_to_host. Any other is bound: it must
// have the result's type, and is filled. With every output bound and shapes seen before, a run on
// the CPU allocates nothing, unless a shape depends on data. After a failure, donated inputs and
// bound outputs hold unspecified elements.
TRV_API TRV_MUST_USE trv_status trv_executable_run(trv_executable *executable,
                                                   trv_tensor *const *inputs, size_t input_count,
                                                   trv_tensor **outputs, size_t output_count,
                                                   const trv_run_options *options);

// Checks the arguments and returns at once. The session's worker does such runs one by one, in the
// order in which they were started, and each keeps what it needs alive. Until it ends, nothing else
// may write its inputs.
//
// The outputs are new tensors that have their types already, and can be inputs of other runs at
// once. Whatever needs their elements waits, and fails if this run has. `out_event` may be NULL.
//
// If a shape in the function depends on data, this call waits until the run has ended.
TRV_API TRV_MUST_USE trv_status trv_executable_start(trv_executable *executable,
                                                     trv_tensor *const *inputs, size_t input_count,
                                                     trv_tensor **out_outputs, size_t output_count,
                                                     const trv_run_options *options,
                                                     trv_event **out_event);

// Lists the kernels and the memory of a run with inputs of these types, as trv_module_print does.
TRV_API TRV_MUST_USE trv_status trv_executable_print_plan(trv_executable *executable,
                                                          const trv_type *input_types,
                                                          size_t input_count,
                                                          const trv_run_options *options,
                                                          trv_tensor **out_text);

typedef struct trv_host_node {
    const char *op;
    const char *label; // Or "".
    const char *reason;
} trv_host_node;

// A part of a run that happens in one place.
typedef struct trv_segment_report {
    const char *device; // The session's, or "cpu".
    size_t node_count;

    // What a segment on a device takes from the host or the inputs, and gives to the host.
    size_t bytes_in;
    size_t bytes_out;

    // Why the nodes of this segment are not on the session's device.
    const trv_host_node *host_nodes;
    size_t host_node_count;
} trv_segment_report;

// The report is borrowed.
typedef void trv_segment_callback(void *user, const trv_segment_report *segment);

// Reports, in order, the segments of a run with inputs of these types.
TRV_API TRV_MUST_USE trv_status trv_executable_list_segments(
    trv_executable *executable, const trv_type *input_types, size_t input_count,
    const trv_run_options *options, trv_segment_callback *found, void *user);

TRV_END_DECLARATIONS

#endif
