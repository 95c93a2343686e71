// Trees of levels, and the levels that need no index: Dense, Element and Pattern.
//
// Recursion here is as deep as a tree, which has at most TRV_MAX_LEVELS levels.
#include "sparse/level.h"

#include "base/arithmetic.h"
#include "base/limits.h"

static trv_status dense_assemble(trv_level *level, size_t positions) {
    size_t below = 0;
    TRV_REQUIRE(TRV_CHECKED_MULTIPLY(positions, level->dims[0], &below) &&
                    below <= TRV_LIMIT_ELEMENTS,
                TRV_OUT_OF_RANGE, "a Dense level of %lld is past the limit of 2^48 positions",
                (long long)level->dims[0]);
    return trv_level_assemble(level->child, below);
}

static bool dense_look_up(trv_fiber *fiber, const int64_t *index) {
    *fiber = (trv_fiber){fiber->level->child, fiber->position * fiber->level->dims[0] + index[0]};
    return true;
}

static trv_range dense_entries(trv_fiber fiber) {
    return (trv_range){0, fiber.level->dims[0]};
}

static trv_fiber dense_child(trv_fiber fiber, size_t entry, int64_t *out_index) {
    out_index[0] = (int64_t)entry;
    dense_look_up(&fiber, out_index);
    return fiber;
}

static trv_status element_assemble(trv_level *level, size_t positions) {
    TRV_TRY(
        trv_slab_extend(level->allocator, &level->values, positions, trv_dtype_size(level->dtype)));
    trv_data_fill(level->dtype, level->values.data, level->positions, positions, level->fill);
    return TRV_OK;
}

const trv_level_interface *trv_level_interface_of(const trv_level *level) {
    static const trv_level_interface dense = {.assemble = dense_assemble,
                                              .look_up = dense_look_up,
                                              .entries = dense_entries,
                                              .child = dense_child};
    static const trv_level_interface element = {.assemble = element_assemble};
    static const trv_level_interface pattern = {0};
    static const trv_level_interface *const interfaces[TRV_LEVEL_KIND_COUNT] = {
        [TRV_LEVEL_DENSE] = &dense,           [TRV_LEVEL_LIST] = &trv_list_level,
        [TRV_LEVEL_COO] = &trv_list_level,    [TRV_LEVEL_DICT] = &trv_dict_level,
        [TRV_LEVEL_SHARD] = &trv_shard_level, [TRV_LEVEL_ELEMENT] = &element,
        [TRV_LEVEL_PATTERN] = &pattern,
    };
    return interfaces[level->kind];
}

// Copies `model`, but none of the levels below it.
static trv_status create(const trv_allocator *allocator, const trv_level *model,
                         trv_level **out_level) {
    TRV_TRY(TRV_NEW_COPY(allocator, *out_level, model, 1));
    trv_level *level = *out_level;
    level->allocator = allocator;
    level->child = NULL;
    level->dict = NULL;
    level->task_count = 0;
    level->tasks = NULL;

    level->starts.capacity = 0;
    level->values.capacity = 0;
    for (int axis = 0; axis < level->axes; axis++) {
        level->indices[axis].capacity = 0;
    }

    if (model->kind == TRV_LEVEL_SHARD) {
        TRV_TRY(TRV_NEW(allocator, level->tasks, model->task_count));
        level->task_count = model->task_count;
    }
    return TRV_OK;
}

static trv_status destroy_on_failure(trv_status status, trv_level **level) {
    if (status) {
        trv_level_destroy(*level);
        *level = NULL;
    }
    return status;
}

trv_status trv_level_declare(const trv_allocator *allocator, const trv_layout *layout,
                             const int64_t *dims, trv_level **out_level) {
    *out_level = NULL;
    trv_level **link = out_level;
    for (int place = 0; place < layout->count; place++) {
        trv_level model = {.kind = layout->kinds[place],
                           .axes = layout->axes[place],
                           .wide = layout->wide,
                           .dtype = layout->dtype,
                           .fill = layout->fill,
                           .task_count = layout->task_count};
        memcpy(model.dims, dims, model.axes * sizeof *dims);
        dims += model.axes;

        TRV_TRY(destroy_on_failure(create(allocator, &model, link), out_level));
        link = &(*link)->child;
    }
    return TRV_OK;
}

trv_status trv_level_share(const trv_allocator *allocator, const trv_level *level,
                           trv_level **out_level) {
    *out_level = NULL;
    if (!level) {
        return TRV_OK;
    }

    trv_status status = create(allocator, level, out_level);
    for (size_t task = 0; task < level->task_count && !status; task++) {
        status = trv_level_share(allocator, level->tasks[task], &(*out_level)->tasks[task]);
    }
    if (!status) {
        status = trv_level_share(allocator, level->child, &(*out_level)->child);
    }
    return destroy_on_failure(status, out_level);
}

void trv_level_destroy(trv_level *level) {
    if (!level) {
        return;
    }

    trv_level_destroy(level->child);
    for (size_t task = 0; task < level->task_count; task++) {
        trv_level_destroy(level->tasks[task]);
    }

    const trv_allocator *allocator = level->allocator;
    for (int axis = 0; axis < level->axes; axis++) {
        trv_slab_free(allocator, &level->indices[axis]);
    }
    trv_slab_free(allocator, &level->starts);
    trv_slab_free(allocator, &level->values);
    trv_dict_destroy(level);
    trv_free(allocator, level->tasks);
    trv_free(allocator, level);
}

trv_status trv_level_assemble(trv_level *level, size_t positions) {
    if (positions <= level->positions) {
        return TRV_OK;
    }

    const trv_level_interface *interface = trv_level_interface_of(level);
    if (interface->assemble) {
        TRV_TRY(interface->assemble(level, positions));
    }
    level->positions = positions;
    return TRV_OK;
}

trv_status trv_level_each(trv_level *level, trv_status (*function)(trv_level *level, void *context),
                          void *context) {
    for (; level; level = level->child) {
        TRV_TRY(function(level, context));
        for (size_t task = 0; task < level->task_count; task++) {
            TRV_TRY(trv_level_each(level->tasks[task], function, context));
        }
    }
    return TRV_OK;
}

static trv_status freeze_one(trv_level *level, void *context) {
    (void)context;
    const trv_level_interface *interface = trv_level_interface_of(level);
    return interface->freeze ? interface->freeze(level) : TRV_OK;
}

static trv_status thaw_one(trv_level *level, void *context) {
    (void)context;
    const trv_level_interface *interface = trv_level_interface_of(level);
    return interface->thaw ? interface->thaw(level) : TRV_OK;
}

static trv_status own_one(trv_level *level, void *context) {
    (void)context;
    for (int axis = 0; axis < level->axes; axis++) {
        TRV_TRY(trv_slab_own(level->allocator, &level->indices[axis]));
    }
    TRV_TRY(trv_slab_own(level->allocator, &level->starts));
    return trv_slab_own(level->allocator, &level->values);
}

trv_status trv_level_freeze(trv_level *level) {
    return trv_level_each(level, freeze_one, NULL);
}

trv_status trv_level_own(trv_level *level) {
    return trv_level_each(level, own_one, NULL);
}

trv_status trv_level_thaw(trv_level *level) {
    TRV_TRY(trv_level_own(level));
    return trv_level_each(level, thaw_one, NULL);
}

size_t trv_level_bytes(const trv_level *level) {
    size_t bytes = 0;
    for (; level; level = level->child) {
        bytes += level->starts.size + level->values.size;
        for (int axis = 0; axis < level->axes; axis++) {
            bytes += level->indices[axis].size;
        }
        for (size_t task = 0; task < level->task_count; task++) {
            bytes += trv_level_bytes(level->tasks[task]);
        }
    }
    return bytes;
}

size_t trv_level_stored_count(const trv_level *level) {
    size_t count = 0;
    for (; level; level = level->child) {
        count += level->child ? 0 : level->positions;
        for (size_t task = 0; task < level->task_count; task++) {
            count += trv_level_stored_count(level->tasks[task]);
        }
    }
    return count;
}
