// A builder's life, its inputs and outputs, its symbols and its captures. emit.c adds the nodes.
#include "ir/builder.h"

#include <trivet/control.h>
#include <trivet/ops.h>

#include "base/limits.h"

static const trv_allocator *scratch_of(trv_builder *builder) {
    return &builder->root->scratch.allocator;
}

bool trv_builder_check(trv_builder *builder, trv_status status) {
    if (status && !trv_builder_failed(builder)) {
        builder->root->error = status;
    } else {
        trv_status_release(status);
    }
    return trv_builder_failed(builder);
}

trv_value *trv_builder_fail(trv_builder *builder, const char *format, ...) {
    if (trv_builder_failed(builder)) {
        return NULL;
    }

    va_list arguments;
    va_start(arguments, format);
    trv_status status = trv_fail_list(TRV_INVALID_ARGUMENT, format, arguments);
    va_end(arguments);
    trv_builder_check(builder,
                      builder->label[0] ? trv_annotate(status, "%s", builder->label) : status);
    return NULL;
}

void *trv_builder_allocate(trv_builder *builder, size_t count, size_t size) {
    void *memory = builder ? trv_allocate(scratch_of(builder), count, size) : NULL;
    return trv_builder_check(builder, TRV_ALLOCATED(memory)) ? NULL : memory;
}

trv_status trv_builder_status(trv_builder *builder) {
    TRV_REQUIRE_ARGUMENT(builder);
    trv_status status = builder->root->error;
    builder->root->error = TRV_OK;
    return status;
}

static trv_status start_function(trv_builder *builder) {
    builder->label = "";
    builder->stand_in_of.allocator = scratch_of(builder);
    TRV_TRY(TRV_NEW(&builder->runtime->allocator, builder->function, 1));
    builder->function->runtime = trv_runtime_retain(builder->runtime);
    trv_arena_init(&builder->function->arena, &builder->runtime->allocator);
    return TRV_OK;
}

trv_status trv_builder_init(trv_builder *builder, trv_runtime *runtime) {
    *builder = (trv_builder){.runtime = runtime, .root = builder};
    trv_arena_init(&builder->scratch, &runtime->allocator);
    return start_function(builder);
}

void trv_builder_destroy(trv_builder *builder) {
    trv_status_release(builder->error);
    trv_arena_clear(&builder->scratch);
    trv_function_release(builder->function);
}

trv_status trv_builder_create(trv_runtime *runtime, trv_builder **out_builder) {
    TRV_REQUIRE_ARGUMENT(out_builder);
    *out_builder = NULL;
    TRV_REQUIRE_ARGUMENT(runtime);

    trv_builder *builder = NULL;
    TRV_TRY(TRV_NEW(&runtime->allocator, builder, 1));
    trv_status status = trv_builder_init(builder, trv_runtime_retain(runtime));
    if (status) {
        trv_builder_release(builder);
        return status;
    }

    *out_builder = builder;
    return TRV_OK;
}

static bool is_counted(const trv_builder *builder) {
    return builder && !builder->parent && !builder->recorder;
}

trv_builder *trv_builder_retain(trv_builder *builder) {
    if (is_counted(builder)) {
        trv_refcount_retain(&builder->references);
    }
    return builder;
}

void trv_builder_release(trv_builder *builder) {
    if (is_counted(builder) && trv_refcount_release(&builder->references)) {
        trv_builder_destroy(builder);
        trv_runtime_free_handle(builder->runtime, builder);
    }
}

void trv_builder_forget_nodes(trv_builder *builder, bool is_idle) {
    const trv_allocator *allocator = &builder->runtime->allocator;
    char *label =
        builder->label[0] ? trv_string_copy(allocator, trv_string_of(builder->label)) : NULL;
    trv_arena_clear(&builder->function->arena);
    builder->label = "";
    trv_builder_label(builder, label);
    trv_free(allocator, label);

    if (is_idle && builder->open_regions == 0) {
        trv_arena_clear(&builder->scratch);
        builder->witnesses = (trv_value_list){0};
    }
}

size_t trv_scope_begin(trv_builder *builder) {
    return builder && builder->recorder ? builder->recorder->begin_scope(builder) : 0;
}

trv_value *trv_scope_end(trv_builder *builder, size_t scope, trv_value *kept) {
    if (builder && builder->recorder) {
        builder->recorder->end_scope(builder, scope, kept);
    }
    return kept;
}

static trv_status start_region(trv_builder *region) {
    TRV_TRY(start_function(region));
    region->root->open_regions++;
    return trv_function_give(region->function, &region->root->scratch);
}

trv_builder *trv_region(trv_builder *parent) {
    if (parent && parent->depth >= TRV_LIMIT_NESTING) {
        trv_builder_check(parent, trv_fail(TRV_OUT_OF_RANGE, "regions are nested more than %d deep",
                                           TRV_LIMIT_NESTING));
    }

    trv_builder *region = trv_builder_allocate(parent, 1, sizeof *region);
    if (!region) {
        return NULL;
    }

    region->runtime = parent->runtime;
    region->root = parent->root;
    region->parent = parent;
    region->depth = parent->depth + 1;
    if (trv_builder_check(parent, start_region(region))) {
        return NULL;
    }
    trv_builder_label(region, parent->label);
    return region;
}

// False, with an error recorded, if nothing can be added.
static bool is_open(trv_builder *builder) {
    if (builder && builder->is_finished) {
        trv_builder_fail(builder, "the builder is already finished");
    }
    return !trv_builder_failed(builder);
}

static bool has_ports(trv_builder *builder) {
    if (builder && builder->recorder) {
        trv_builder_fail(builder,
                         "a stream has no inputs or outputs: use constants, and read values");
    }
    return is_open(builder);
}

static const char *copy_name(trv_builder *builder, const char *name) {
    if (!name || !name[0]) {
        return "";
    }

    const char *copy = trv_string_copy(&builder->function->arena.allocator, trv_string_of(name));
    return trv_builder_check(builder, TRV_ALLOCATED(copy)) ? "" : copy;
}

void trv_builder_label(trv_builder *builder, const char *label) {
    if (is_open(builder) && strcmp(builder->label, label ? label : "") != 0) {
        builder->label = copy_name(builder, label);
    }
}

int64_t trv_builder_symbol(trv_builder *builder) {
    if (trv_builder_failed(builder)) {
        return TRV_DIM_UNKNOWN;
    }

    trv_value_list *witnesses = &builder->root->witnesses;
    return trv_builder_check(builder, TRV_ARRAY_PUSH(scratch_of(builder), witnesses, NULL))
               ? TRV_DIM_UNKNOWN
               : trv_symbol_dim(witnesses->count - 1);
}

static bool is_visible(const trv_builder *builder, const trv_value *value) {
    while (builder && value && builder->function != value->function) {
        builder = builder->parent;
    }
    return builder && value;
}

trv_status trv_builder_define(trv_builder *builder, trv_value *value) {
    TRV_TRY(trv_type_check(&value->type));
    value->function = builder->function;
    value->id = builder->function->value_count++;

    trv_value_list *witnesses = &builder->root->witnesses;
    for (int axis = 0; axis < value->type.rank; axis++) {
        int64_t *dim = &value->type.dims[axis];
        if (*dim == TRV_DIM_UNKNOWN) {
            *dim = trv_symbol_dim(witnesses->count);
            TRV_TRY(TRV_ARRAY_PUSH(scratch_of(builder), witnesses, value));
        } else if (trv_dim_is_symbol(*dim)) {
            size_t symbol = trv_symbol_index(*dim);
            TRV_REQUIRE(symbol < witnesses->count, TRV_INVALID_ARGUMENT,
                        "%s has a symbol of another builder", TRV_SHOW_TYPE(&value->type));
            if (!is_visible(builder, witnesses->items[symbol])) {
                witnesses->items[symbol] = value;
            }
        }
    }
    return TRV_OK;
}

static trv_status add_input(trv_builder *builder, const trv_type *type, trv_value_list *list,
                            trv_value **out_value) {
    TRV_TRY(TRV_NEW(&builder->function->arena.allocator, *out_value, 1));
    (*out_value)->type = *type;
    TRV_TRY(trv_builder_define(builder, *out_value));
    return TRV_ARRAY_PUSH(scratch_of(builder), list, *out_value);
}

// A constant is repeated inside a region instead of captured, so that passes see it there.
static trv_status capture(trv_builder *builder, trv_value *value, trv_value **out_local) {
    trv_tensor *constant = trv_match_constant(value);
    if (constant) {
        *out_local = trv_constant(builder, constant);
        return trv_builder_status(builder);
    }

    trv_value *outer = NULL;
    TRV_TRY(trv_builder_localize(builder->parent, value, &outer));
    TRV_TRY(TRV_ARRAY_PUSH(scratch_of(builder), &builder->captured, outer));
    return add_input(builder, &value->type, &builder->stand_ins, out_local);
}

trv_status trv_builder_localize(trv_builder *builder, trv_value *value, trv_value **out_local) {
    TRV_REQUIRE(value, TRV_INVALID_ARGUMENT, "a value is NULL");
    TRV_REQUIRE(value->function, TRV_INVALID_ARGUMENT, "the value %s has been dropped",
                TRV_SHOW_TYPE(&value->type));
    if (value->function == builder->function) {
        *out_local = value;
        return TRV_OK;
    }

    uintptr_t known = 0;
    if (trv_map_get_integer(&builder->stand_in_of, (uintptr_t)value, &known)) {
        *out_local = (trv_value *)known;
        return TRV_OK;
    }

    TRV_REQUIRE(is_visible(builder, value), TRV_INVALID_ARGUMENT,
                "the value %s belongs to another builder or stream", TRV_SHOW_TYPE(&value->type));
    TRV_TRY(capture(builder, value, out_local));
    return trv_map_put_integer(&builder->stand_in_of, (uintptr_t)value, (uintptr_t)*out_local);
}

static trv_status add_port(trv_builder *builder, bool is_input, const char *name,
                           const trv_value *value) {
    trv_port port = {copy_name(builder, name), value->type};
    return is_input ? TRV_ARRAY_PUSH(scratch_of(builder), &builder->input_ports, port)
                    : TRV_ARRAY_PUSH(scratch_of(builder), &builder->output_ports, port);
}

trv_value *trv_input(trv_builder *builder, const char *name, trv_type type) {
    if (!has_ports(builder)) {
        return NULL;
    }

    size_t index = builder->inputs.count;
    trv_value *value = NULL;
    trv_status status = add_input(builder, &type, &builder->inputs, &value);
    if (!status) {
        status = add_port(builder, true, name, value);
    }
    if (status) {
        builder->inputs.count = index;
        status = trv_annotate(status, "input %zu", index);
    }
    return trv_builder_check(builder, status) ? NULL : value;
}

static trv_status add_output(trv_builder *builder, const char *name, trv_value *value) {
    TRV_TRY(trv_builder_localize(builder, value, &value));
    TRV_TRY(TRV_ARRAY_RESERVE(scratch_of(builder), &builder->outputs, builder->outputs.count + 1));
    TRV_TRY(add_port(builder, false, name, value));
    builder->outputs.items[builder->outputs.count++] = value;
    return TRV_OK;
}

void trv_output(trv_builder *builder, const char *name, trv_value *value) {
    if (has_ports(builder)) {
        size_t index = builder->outputs.count;
        trv_status status = add_output(builder, name, value);
        trv_builder_check(builder, trv_annotate(status, "output %zu", index));
    }
}

// Until now, the builder alone has kept what nodes refer to. The function keeps only what is live.
static trv_status keep_references(trv_function *function) {
    for (size_t i = 0; i < function->node_count; i++) {
        const trv_node *node = function->nodes[i];
        TRV_TRY(trv_attributes_keep(trv_ops[node->op].schema, node->attributes, &function->arena));
        for (size_t k = 0; k < node->region_count; k++) {
            TRV_TRY(trv_function_keep(node->regions[k].function, &function->arena));
        }
    }
    return TRV_OK;
}

trv_status trv_builder_close(trv_builder *builder) {
    TRV_REQUIRE(!builder->is_finished, TRV_INVALID_ARGUMENT, "the builder is already finished");
    builder->is_finished = true;
    builder->root->open_regions -= builder->parent != NULL;
    for (size_t i = 0; i < builder->stand_ins.count; i++) {
        TRV_TRY(TRV_ARRAY_PUSH(scratch_of(builder), &builder->inputs, builder->stand_ins.items[i]));
        TRV_TRY(add_port(builder, true, NULL, builder->stand_ins.items[i]));
    }

    trv_function *function = builder->function;
    const trv_allocator *arena = &function->arena.allocator;
    size_t inputs = function->input_count = builder->inputs.count;
    size_t outputs = function->output_count = builder->outputs.count;
    size_t nodes = function->node_count = builder->nodes.count;
    TRV_TRY(TRV_NEW_COPY(arena, function->inputs, builder->inputs.items, inputs));
    TRV_TRY(TRV_NEW_COPY(arena, function->input_ports, builder->input_ports.items, inputs));
    TRV_TRY(TRV_NEW_COPY(arena, function->outputs, builder->outputs.items, outputs));
    TRV_TRY(TRV_NEW_COPY(arena, function->output_ports, builder->output_ports.items, outputs));
    TRV_TRY(TRV_NEW_COPY(arena, function->nodes, builder->nodes.items, nodes));

    trv_function_drop_dead_code(function);
    return keep_references(function);
}

trv_status trv_builder_finish(trv_builder *builder, trv_function **out_function) {
    TRV_REQUIRE_ARGUMENT(out_function);
    *out_function = NULL;
    TRV_REQUIRE_ARGUMENT(builder);
    TRV_REQUIRE(!builder->parent, TRV_INVALID_ARGUMENT, "a region is finished by the op it serves");
    TRV_REQUIRE(!builder->recorder, TRV_INVALID_ARGUMENT, "a stream's builder cannot be finished");
    TRV_TRY(trv_status_retain(builder->error));

    TRV_TRY(trv_builder_close(builder));
    *out_function = trv_function_retain(builder->function);
    return TRV_OK;
}

trv_status trv_builder_consume(trv_builder *builder, trv_function **out_function) {
    trv_status status = trv_builder_finish(builder, out_function);
    trv_builder_release(builder);
    return status;
}
