// What a session needs from a device.
//
//     module --prepare--> module --specialize--> function without symbols --plan--> plan --run
//
// The executable does the specializing, keeps the plans, and checks every argument first.
#ifndef TRV_BACKENDS_BACKEND_H
#define TRV_BACKENDS_BACKEND_H

#include <trivet/device.h>

#include "passes/passes.h"

typedef struct trv_backend trv_backend;

// Each back end defines its own plans. They never change, and several runs may share one.
typedef struct trv_backend_plan trv_backend_plan;

typedef struct trv_backend_methods {
    void (*destroy)(trv_backend *backend);

    // The work that does not depend on shapes. Names and ports stay as they are.
    trv_status (*prepare)(trv_backend *backend, const trv_module *module,
                          const trv_compile_options *options, trv_module **out_module);

    // `uses` has one for each input. The function outlives the plan.
    trv_status (*plan)(trv_backend *backend, const trv_function *function, const trv_use *uses,
                       const trv_compile_options *options, trv_backend_plan **out_plan);
    void (*destroy_plan)(trv_backend_plan *plan);
    void (*write_plan)(const trv_backend_plan *plan, trv_writer *writer);

    // Fills the outputs that are bound and makes the others, which after a failure stay NULL.
    trv_status (*run)(trv_backend *backend, const trv_backend_plan *plan, trv_tensor *const *inputs,
                      trv_tensor **outputs, const trv_run_options *options);

    // Copies a dense host tensor to the back end's `memory`, if it has one.
    trv_status (*upload)(trv_backend *backend, const trv_tensor *tensor, trv_tensor **out_tensor);

    // NULL if each of its plans is one segment.
    void (*list_segments)(const trv_backend_plan *plan, trv_segment_callback *found, void *user);
} trv_backend_methods;

// The start of each back end's own struct.
struct trv_backend {
    const trv_backend_methods *methods;
    trv_runtime *runtime;
    trv_device_info device;
    const trv_device_memory *memory;      // NULL if it computes in the host's.
    const trv_capabilities *capabilities; // NULL if it takes every node.
};

#endif
