#include "ir/module.h"

trv_status trv_module_create(trv_runtime *runtime, trv_module **out_module) {
    TRV_REQUIRE_ARGUMENT(out_module);
    *out_module = NULL;
    TRV_REQUIRE_ARGUMENT(runtime);

    TRV_TRY(TRV_NEW(&runtime->allocator, *out_module, 1));
    (*out_module)->runtime = trv_runtime_retain(runtime);
    (*out_module)->by_name.allocator = &runtime->allocator;
    return TRV_OK;
}

trv_module *trv_module_retain(trv_module *module) {
    if (module) {
        trv_refcount_retain(&module->references);
    }
    return module;
}

void trv_module_release(trv_module *module) {
    if (!module || !trv_refcount_release(&module->references)) {
        return;
    }

    const trv_allocator *allocator = &module->runtime->allocator;
    for (size_t i = 0; i < module->entries.count; i++) {
        trv_free(allocator, module->entries.items[i].name);
        trv_function_release(module->entries.items[i].function);
    }
    trv_free(allocator, module->entries.items);
    trv_map_free(&module->by_name);
    trv_runtime_free_handle(module->runtime, module);
}

static void release_module(void *module) {
    trv_module_release(module);
}

trv_status trv_module_give(trv_module *module, trv_arena *arena) {
    return trv_arena_adopt(arena, release_module, module);
}

trv_status trv_module_add(trv_module *module, const char *name, trv_function *function) {
    TRV_REQUIRE_ARGUMENT(module);
    TRV_REQUIRE_ARGUMENT(name);
    TRV_REQUIRE_ARGUMENT(function);
    TRV_REQUIRE(function->runtime == module->runtime, TRV_INVALID_ARGUMENT,
                "the function '%s' was built on another runtime", name);
    TRV_REQUIRE(!trv_module_find(module, name), TRV_INVALID_ARGUMENT,
                "the module already has a function named '%s'", name);

    const trv_allocator *allocator = &module->runtime->allocator;
    TRV_TRY(TRV_ARRAY_RESERVE(allocator, &module->entries, module->entries.count + 1));
    const char *copy = trv_string_copy(allocator, trv_string_of(name));
    TRV_TRY(TRV_ALLOCATED(copy));
    trv_status status = trv_map_put(&module->by_name, trv_string_of(copy), module->entries.count);
    if (status) {
        trv_free(allocator, copy);
        return status;
    }

    module->entries.items[module->entries.count++] =
        (trv_module_entry){copy, trv_function_retain(function)};
    return TRV_OK;
}

trv_status trv_module_from_function(trv_function *function, trv_module **out_module) {
    TRV_REQUIRE_ARGUMENT(out_module);
    *out_module = NULL;
    TRV_REQUIRE_ARGUMENT(function);

    TRV_TRY(trv_module_create(function->runtime, out_module));
    trv_status status = trv_module_add(*out_module, "main", function);
    if (status) {
        trv_module_release(*out_module);
        *out_module = NULL;
    }
    return status;
}

trv_status trv_module_of_builder(trv_builder *builder, trv_module **out_module) {
    *out_module = NULL;
    trv_function *function = NULL;
    TRV_TRY(trv_builder_finish(builder, &function));
    trv_status status = trv_module_from_function(function, out_module);
    trv_function_release(function);
    return status;
}

const char *trv_module_function_name(const trv_module *module, size_t index) {
    return module && index < module->entries.count ? module->entries.items[index].name : NULL;
}

trv_function *trv_module_find(const trv_module *module, const char *name) {
    if (!module || module->entries.count == 0) {
        return NULL;
    }

    uintptr_t place = 0;
    bool is_found = trv_map_get(&module->by_name, trv_string_of(name ? name : "main"), &place);
    return is_found || !name ? module->entries.items[place].function : NULL;
}

size_t trv_module_first_entry(const trv_module *module, size_t index) {
    size_t first = 0;
    while (module->entries.items[first].function != module->entries.items[index].function) {
        first++;
    }
    return first;
}

static trv_status transform_entry(const trv_module *module, size_t index, trv_transform *transform,
                                  void *context, trv_module *result) {
    const trv_module_entry *entry = &module->entries.items[index];
    size_t first = trv_module_first_entry(module, index);
    if (first < index) {
        return trv_module_add(result, entry->name, result->entries.items[first].function);
    }

    trv_function *function = NULL;
    TRV_TRY(transform(entry->function, context, &function));
    trv_status status = trv_module_add(result, entry->name, function);
    trv_function_release(function);
    return status;
}

trv_status trv_module_transform(const trv_module *module, trv_transform *transform, void *context,
                                trv_module **out_module) {
    TRV_TRY(trv_module_create(module->runtime, out_module));
    for (size_t i = 0; i < module->entries.count; i++) {
        trv_status status = transform_entry(module, i, transform, context, *out_module);
        if (status) {
            trv_module_release(*out_module);
            *out_module = NULL;
            return status;
        }
    }
    return TRV_OK;
}
