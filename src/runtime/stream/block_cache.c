// Compiles blocks, and keeps the executables by the blocks' structure.
//
// A key names values by their order in the block, so ids do not count. Scalars are inputs like any
// other. Sizes above 1 are replaced by symbols, equal sizes by the same one, in the inputs' types
// and in attributes; so a loop compiles once even as its sizes change, and only plans anew. A block
// whose ops need numbers is compiled with them, under a key that has them too.
#include "ir/module.h"
#include "runtime/stream/stream.h"

enum {
    MOST_SYMBOLS = 32,
    MOST_BLOCKS = 512
};

// The sizes met so far on a walk through the block, and what stands for each.
typedef struct size_table {
    size_t capacity; // 0 to keep the numbers.
    size_t count;
    int64_t numbers[MOST_SYMBOLS];
    int64_t dims[MOST_SYMBOLS];
} size_table;

static int64_t look_up(const size_table *sizes, int64_t number) {
    for (size_t i = 0; i < sizes->count; i++) {
        if (sizes->numbers[i] == number) {
            return sizes->dims[i];
        }
    }
    return number;
}

// Where to put what stands for `number`, or NULL if it has a place already or is to get none.
static int64_t *claim(size_table *sizes, int64_t number) {
    for (size_t i = 0; i < sizes->count; i++) {
        if (sizes->numbers[i] == number) {
            return NULL;
        }
    }
    if (number <= 1 || sizes->count == sizes->capacity) {
        return NULL;
    }

    sizes->numbers[sizes->count] = number;
    return &sizes->dims[sizes->count++];
}

static const void *abstract_attributes(const size_table *sizes, const trv_node *node,
                                       trv_attribute_storage *storage) {
    const trv_schema *schema = trv_ops[node->op].schema;
    if (schema->size > 0) {
        memcpy(storage, node->attributes, schema->size);
    }

    for (size_t i = 0; i < schema->field_count; i++) {
        size_t count = 0;
        int64_t *dims = trv_field_dims(&schema->fields[i], storage, &count);
        for (size_t k = 0; k < count; k++) {
            dims[k] = look_up(sizes, dims[k]);
        }
    }
    return storage;
}

static void write_value_key(size_table *sizes, const trv_value *value, trv_writer *key) {
    const trv_type *type = &value->type;
    int64_t words[1 + TRV_MAX_RANK] = {(int64_t)value->id << 24 | type->dtype << 16 |
                                       type->storage << 8 | type->rank};
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t *place = claim(sizes, type->dims[axis]);
        if (place) {
            *place = trv_symbol_dim(sizes->count);
        }
        words[1 + axis] = look_up(sizes, type->dims[axis]);
    }
    trv_write(key, words, (1 + type->rank) * sizeof(int64_t));
}

static void write_number(size_t number, trv_writer *key) {
    trv_write(key, &number, sizeof number);
}

static void write_op_key(size_table *sizes, const trv_queued_op *op, trv_writer *key) {
    const trv_node *node = op->node;
    size_t head[] = {node->op, node->dependency_count, node->region_count, node->output_count};
    trv_write(key, head, sizeof head);
    for (size_t i = 0; i < node->dependency_count; i++) {
        write_number(node->inputs[i]->id, key);
    }

    trv_attribute_storage storage;
    trv_attributes_write_key(trv_ops[node->op].schema, abstract_attributes(sizes, node, &storage),
                             key);
    for (size_t i = 0; i < node->region_count; i++) {
        trv_function_write_key(node->regions[i].function, key);
    }
    for (size_t i = 0; i < node->output_count; i++) {
        write_value_key(sizes, &op->results[i]->value, key);
    }
}

static void write_block_key(const trv_stream_block *block, size_t capacity, trv_writer *key) {
    size_table sizes;
    sizes.capacity = capacity;
    sizes.count = 0;

    size_t head[] = {capacity, block->inputs.count, block->outputs.count};
    trv_writer_truncate(key, 0);
    trv_write(key, head, sizeof head);
    for (size_t i = 0; i < block->outputs.count; i++) {
        write_number(block->outputs.items[i]->value.id, key);
    }
    for (size_t i = 0; i < block->inputs.count; i++) {
        write_value_key(&sizes, &block->inputs.items[i]->value, key);
    }
    for (const trv_queued_op *op = block->first; op; op = op->next_in_block) {
        write_op_key(&sizes, op, key);
    }
}

static void build_input(trv_rewriter *rewriter, size_table *sizes, const trv_value *value) {
    trv_type type = value->type;
    for (int axis = 0; axis < type.rank; axis++) {
        int64_t *place = claim(sizes, type.dims[axis]);
        if (place) {
            *place = trv_builder_symbol(rewriter->builder);
        }
        type.dims[axis] = look_up(sizes, type.dims[axis]);
    }
    trv_rewriter_set(rewriter, value, trv_input(rewriter->builder, NULL, type));
}

static void build_op(trv_rewriter *rewriter, size_table *sizes, const trv_queued_op *op) {
    trv_node *node = op->node;
    for (size_t i = 0; i < node->output_count; i++) {
        node->outputs[i].id = op->results[i]->value.id;
    }

    trv_attribute_storage storage;
    trv_operation operation;
    if (trv_rewriter_operation(rewriter, node, &storage, &operation)) {
        operation.attributes = abstract_attributes(sizes, node, &storage);
        trv_rewriter_replace(rewriter, node, &operation, NULL);
    }

    for (size_t i = 0; i < node->output_count; i++) {
        const trv_type *built = trv_value_type(trv_rewriter_get(rewriter, &node->outputs[i]));
        for (int axis = 0; axis < built->rank; axis++) {
            int64_t *place = claim(sizes, node->outputs[i].type.dims[axis]);
            if (place) {
                *place = built->dims[axis];
            }
        }
    }
}

// The same walk as the key's, so that equal keys mean equal functions.
static trv_status build_block(trv_runtime *runtime, const trv_stream_block *block, size_t capacity,
                              trv_module **out_module) {
    trv_builder *builder = NULL;
    TRV_TRY(trv_builder_create(runtime, &builder));

    size_table sizes = {capacity};
    trv_function source = {.value_count = block->value_count};
    trv_rewriter rewriter;
    if (trv_rewriter_init(&rewriter, builder, &source, NULL, NULL)) {
        for (size_t i = 0; i < block->inputs.count; i++) {
            build_input(&rewriter, &sizes, &block->inputs.items[i]->value);
        }
        for (const trv_queued_op *op = block->first; op; op = op->next_in_block) {
            build_op(&rewriter, &sizes, op);
        }
        for (size_t i = 0; i < block->outputs.count; i++) {
            trv_output(builder, NULL, trv_rewriter_get(&rewriter, &block->outputs.items[i]->value));
        }
    }

    trv_status status = trv_module_of_builder(builder, out_module);
    trv_builder_release(builder);
    return status;
}

static void release_executable(void *executable) {
    trv_executable_release(executable);
}

// The source is kept too: a key names large constants and custom ops by their addresses.
static trv_status compile_block(trv_stream *stream, const trv_stream_block *block, size_t capacity,
                                trv_executable **out_executable) {
    trv_module *module = NULL;
    TRV_TRY(build_block(stream->builder.runtime, block, capacity, &module));

    trv_status status = trv_function_keep(trv_module_find(module, NULL), &stream->cache.arena);
    if (!status) {
        status = trv_session_compile(stream->session, module, NULL, out_executable);
    }
    trv_module_release(module);
    TRV_TRY(status);

    stream->cache.compile_count++;
    return trv_arena_adopt(&stream->cache.arena, release_executable, *out_executable);
}

// Gives NULL for a block that cannot be compiled with symbols.
static trv_status get(trv_stream *stream, const trv_stream_block *block, size_t capacity,
                      trv_executable **out_executable) {
    trv_block_cache *cache = &stream->cache;
    write_block_key(block, capacity, &cache->key);
    if (cache->key.failed) {
        trv_writer_free(&cache->key);
        return trv_out_of_memory();
    }

    uintptr_t found = 0;
    trv_string key = trv_writer_string(&cache->key);
    if (trv_map_get(&cache->by_key, key, &found)) {
        *out_executable = (trv_executable *)found;
        return TRV_OK;
    }

    if (cache->by_key.count == MOST_BLOCKS) {
        trv_map_free(&cache->by_key);
        trv_arena_clear(&cache->arena);
    }
    trv_status status = compile_block(stream, block, capacity, out_executable);
    if (status && (capacity == 0 || trv_status_code(status) == TRV_OUT_OF_MEMORY)) {
        return status;
    }
    trv_status_release(status);

    TRV_TRY(TRV_NEW_COPY(&cache->arena.allocator, key.data, key.data, key.size));
    return trv_map_put(&cache->by_key, key, (uintptr_t)*out_executable);
}

trv_status trv_block_cache_get(trv_stream *stream, const trv_stream_block *block,
                               trv_executable **out_executable) {
    *out_executable = NULL;
    TRV_TRY(get(stream, block, MOST_SYMBOLS, out_executable));
    return *out_executable ? TRV_OK : get(stream, block, 0, out_executable);
}
