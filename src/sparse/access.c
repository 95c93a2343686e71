// Writing and reading a sparse tensor's elements, through the level interface.
#include "base/arithmetic.h"
#include "sparse/sparse.h"

static trv_type_text describe_index(const trv_type *type, const int64_t *index) {
    trv_ints list = {0};
    while (list.count < type->rank) {
        trv_ints_push(&list, TRV_MAX(index[list.count], INT64_MIN / 2));
    }
    return trv_ints_describe(&list);
}

trv_status trv_sparse_check_index(const trv_type *type, const int64_t *index) {
    TRV_REQUIRE(index || type->rank == 0, TRV_INVALID_ARGUMENT, "the index is NULL");
    for (int axis = 0; axis < type->rank; axis++) {
        TRV_REQUIRE(index[axis] >= 0 && index[axis] < type->dims[axis], TRV_OUT_OF_RANGE,
                    "the index %s is outside %s", describe_index(type, index).text,
                    TRV_SHOW_TYPE(type));
    }
    return TRV_OK;
}

// Turns an index by axes into one by levels, or back. `room` has two places.
static const int64_t *reorder(const trv_sparse *sparse, const int64_t *index, int64_t *room) {
    if (!sparse->is_column_major) {
        return index;
    }
    room[0] = index[1];
    room[1] = index[0];
    return room;
}

static void set_leaf(trv_fiber leaf, trv_datum value) {
    if (leaf.level->kind == TRV_LEVEL_ELEMENT) {
        trv_datum_set(leaf.level->dtype, leaf.level->values.data, leaf.position, value);
    }
}

trv_status trv_sparse_put(trv_tensor *tensor, size_t task, const int64_t *index, trv_datum value) {
    trv_fiber fiber = {trv_sparse_of(tensor)->root, 0};
    while (fiber.level->child) {
        const trv_level_interface *interface = trv_level_interface_of(fiber.level);
        int axes = fiber.level->axes;
        if (!interface->look_up(&fiber, index)) {
            TRV_TRY(interface->insert(&fiber, index, task));
        }
        index += axes;
    }
    set_leaf(fiber, value);
    return TRV_OK;
}

// As trv_sparse_put, for one of several writers.
static trv_status write_as_task(trv_sparse *sparse, size_t task, const int64_t *index,
                                trv_datum value) {
    bool is_fill = trv_datum_same(sparse->layout.dtype, value, sparse->layout.fill);
    bool is_shared = sparse->layout.task_count > 1;
    trv_fiber fiber = {sparse->root, 0};
    while (fiber.level->child) {
        trv_level *level = fiber.level;
        if (level->kind == TRV_LEVEL_SHARD) {
            TRV_TRY(trv_shard_claim(level, fiber.position, task));
            is_shared = false;
        }

        const trv_level_interface *interface = trv_level_interface_of(level);
        if (!interface->look_up(&fiber, index)) {
            if (is_fill) {
                return TRV_OK;
            }
            TRV_REQUIRE(!is_shared, TRV_INVALID_ARGUMENT,
                        "the %s above the Shard does not allow concurrent writes of new entries",
                        trv_level_kind_name(level->kind));
            TRV_TRY(interface->insert(&fiber, index, task));
        }
        index += level->axes;
    }

    TRV_REQUIRE(!is_fill || fiber.level->kind != TRV_LEVEL_PATTERN, TRV_INVALID_ARGUMENT,
                "an entry of a Pattern cannot be set back to 0");
    set_leaf(fiber, value);
    return TRV_OK;
}

trv_status trv_sparse_write(trv_tensor *tensor, size_t task, const int64_t *index,
                            const void *value) {
    TRV_TRY(trv_sparse_check_any(tensor));
    TRV_REQUIRE_ARGUMENT(value);
    TRV_TRY(trv_sparse_check_index(&tensor->type, index));
    trv_sparse *sparse = trv_sparse_of(tensor);
    TRV_REQUIRE(!sparse->is_frozen, TRV_INVALID_ARGUMENT, "%s is frozen: thaw it before writing",
                TRV_SHOW_TYPE(&tensor->type));
    TRV_REQUIRE(task < sparse->layout.task_count, TRV_OUT_OF_RANGE,
                "expected a task below %zu, found %zu", sparse->layout.task_count, task);

    int64_t room[2] = {0};
    trv_status status = write_as_task(sparse, task, index ? reorder(sparse, index, room) : room,
                                      trv_datum_get(tensor->type.dtype, value, 0));
    return status ? trv_annotate(status, "writing %s", describe_index(&tensor->type, index).text)
                  : TRV_OK;
}

// The element at a valid index.
static trv_datum element_at(const trv_tensor *tensor, const int64_t *index) {
    const trv_sparse *sparse = trv_sparse_of(tensor);
    int64_t room[2] = {0};
    index = index ? reorder(sparse, index, room) : room;

    trv_fiber fiber = {sparse->root, 0};
    while (fiber.level->child) {
        int axes = fiber.level->axes;
        if (!trv_level_interface_of(fiber.level)->look_up(&fiber, index)) {
            return sparse->layout.fill;
        }
        index += axes;
    }
    return trv_leaf_value(fiber);
}

trv_status trv_sparse_read(const trv_tensor *tensor, const int64_t *index, void *out_value) {
    TRV_REQUIRE_ARGUMENT(out_value);
    TRV_TRY(trv_sparse_check(tensor));
    TRV_TRY(trv_sparse_check_index(&tensor->type, index));
    trv_datum_set(tensor->type.dtype, out_value, 0, element_at(tensor, index));
    return TRV_OK;
}

trv_status trv_sparse_fill_value(const trv_tensor *tensor, void *out_value) {
    TRV_REQUIRE_ARGUMENT(out_value);
    TRV_TRY(trv_sparse_check_any(tensor));
    trv_datum_set(tensor->type.dtype, out_value, 0, trv_sparse_of(tensor)->layout.fill);
    return TRV_OK;
}

typedef struct walk {
    const trv_sparse *sparse;
    trv_sparse_visitor *visitor;
    void *user;
    int64_t index[TRV_MAX_RANK];
} walk;

static trv_status visit_fiber(walk *self, trv_fiber fiber, int axis) {
    if (!fiber.level->child) {
        int64_t room[2];
        trv_cell cell;
        trv_datum_set(fiber.level->dtype, &cell, 0, trv_leaf_value(fiber));
        return self->visitor(self->user, reorder(self->sparse, self->index, room), &cell);
    }

    const trv_level_interface *interface = trv_level_interface_of(fiber.level);
    trv_range span = interface->entries(fiber);
    for (size_t entry = span.start; entry < span.end; entry++) {
        trv_fiber child = interface->child(fiber, entry, self->index + axis);
        TRV_TRY(visit_fiber(self, child, axis + fiber.level->axes));
    }
    return TRV_OK;
}

trv_status trv_sparse_visit(const trv_tensor *tensor, trv_sparse_visitor *visitor, void *user) {
    TRV_REQUIRE_ARGUMENT(visitor);
    TRV_TRY(trv_sparse_check(tensor));
    walk self = {trv_sparse_of(tensor), visitor, user};
    return visit_fiber(&self, (trv_fiber){self.sparse->root, 0}, 0);
}
