// The inside of a module.
#ifndef TRV_IR_MODULE_H
#define TRV_IR_MODULE_H

#include "base/map.h"
#include "ir/function.h"

typedef struct trv_module_entry {
    const char *name;
    trv_function *function;
} trv_module_entry;

struct trv_module {
    trv_refcount references;
    trv_runtime *runtime;
    TRV_ARRAY(trv_module_entry) entries;
    trv_map by_name; // To places in `entries`.
};

// Finishes a builder, and gives a module with its function as "main".
TRV_MUST_USE trv_status trv_module_of_builder(trv_builder *builder, trv_module **out_module);

// Hands the caller's reference to the arena, as trv_arena_adopt does.
TRV_MUST_USE trv_status trv_module_give(trv_module *module, trv_arena *arena);

// The first entry that has the same function as the one at `index`.
size_t trv_module_first_entry(const trv_module *module, size_t index);

// A step from one function to another, such as a pass.
typedef trv_status trv_transform(const trv_function *function, void *context,
                                 trv_function **out_function);

// A module with the same names, in which each distinct function has been through `transform` once.
TRV_MUST_USE trv_status trv_module_transform(const trv_module *module, trv_transform *transform,
                                             void *context, trv_module **out_module);

#endif
