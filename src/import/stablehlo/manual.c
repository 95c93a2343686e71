// sdy.manual_computation, which is what JAX makes of shard_map and pmap.
//
// Around it, every rank holds whole values and computes the same. Each cuts its shards from the
// operands and runs the body on them, and the results' shards are gathered again.
#include "base/limits.h"
#include "import/stablehlo/groups.h"

typedef struct mesh {
    const trv_mlir_attributes *axes; // NULL after an error. Ranks count along the last first.
    int64_t rank_count;
} mesh;

static mesh find_mesh(trv_site *site, trv_string name) {
    uintptr_t found = 0;
    trv_map_get(&site->module->meshes, name, &found);
    mesh result = {(const trv_mlir_attributes *)found, 1};
    for (size_t i = 0; result.axes && i < result.axes->count; i++) {
        int64_t size = result.axes->items[i].integer;
        bool fits = size >= 1 && size <= TRV_LIMIT_RANKS / result.rank_count;
        result = fits ? (mesh){result.axes, result.rank_count * size} : (mesh){0};
    }

    if (!result.axes) {
        trv_builder_check(
            site->builder,
            trv_fail(TRV_UNSUPPORTED,
                     "expected @%.*s to be a mesh of 1 to %d devices, without device_ids",
                     TRV_SHOW(name), TRV_LIMIT_RANKS));
    }
    return result;
}

static bool has_name(const trv_mlir_attributes *names, trv_string name) {
    for (size_t i = 0; i < names->count; i++) {
        if (trv_string_equal(names->items[i].name, name)) {
            return true;
        }
    }
    return false;
}

// Makes an axis of the mesh the one along which `members` counts first, within each group.
static void add_axis(trv_builder *builder, const mesh *devices, trv_string name,
                     trv_groups *groups) {
    int64_t stride = devices->rank_count;
    int64_t size = 0;
    for (size_t i = 0; size == 0 && i < devices->axes->count; i++) {
        const trv_mlir_attribute *axis = &devices->axes->items[i];
        stride /= axis->integer;
        size = trv_string_equal(axis->name, name) ? axis->integer : 0;
    }

    int32_t *members = trv_builder_allocate(builder, (size_t)devices->rank_count, sizeof *members);
    int64_t count = 0;
    for (int64_t i = 0; members && size > 0 && i < devices->rank_count; i++) {
        int32_t rank = groups->members[i];
        for (int64_t k = 0; rank / stride % size == 0 && k < size; k++) {
            members[count++] = (int32_t)(rank + k * stride);
        }
    }

    if (size == 0 || devices->rank_count % (groups->size * size) != 0) {
        trv_builder_fail(builder, "the mesh has no axis \"%.*s\", or it is used twice",
                         TRV_SHOW(name));
    } else if (members) {
        *groups = (trv_groups){devices->rank_count, groups->size * size, members};
    }
}

// The ranks among which one dimension is cut. Axes that are not manual are left to a compiler,
// which is free not to cut along them.
static trv_groups groups_of(trv_site *site, const mesh *devices, const trv_mlir_attributes *axes) {
    const trv_mlir_attributes *manual = &trv_mlir_find(&site->op->attributes, "manual_axes")->items;
    trv_groups groups = trv_groups_of_all(site->builder, devices->rank_count);
    groups.size = 1;
    for (size_t i = 0; i < axes->count && !trv_builder_failed(site->builder); i++) {
        if (has_name(manual, axes->items[i].name)) {
            add_axis(site->builder, devices, axes->items[i].name, &groups);
        }
    }
    return groups;
}

typedef trv_value *axis_step(trv_builder *builder, const trv_groups *groups, trv_value *x,
                             int axis);

static void apply_shardings(trv_site *site, const char *name, trv_value **values, size_t count,
                            axis_step *step) {
    const trv_mlir_attributes *shardings = &trv_mlir_find(&site->op->attributes, name)->items;
    if (shardings->count != count) {
        trv_builder_fail(site->builder, "expected %zu %s, found %zu", count, name,
                         shardings->count);
    }

    for (size_t i = 0; i < count && !trv_builder_failed(site->builder); i++) {
        const trv_mlir_attributes *dims = &shardings->items[i].items;
        mesh devices = find_mesh(site, shardings->items[i].name);
        if (dims->count != (size_t)values[i]->type.rank) {
            trv_builder_fail(site->builder, "%s: entry %zu has %zu dimensions, and its value is %s",
                             name, i, dims->count, TRV_SHOW_TYPE(&values[i]->type));
        }
        for (size_t axis = 0; axis < dims->count && !trv_builder_failed(site->builder); axis++) {
            trv_groups groups = groups_of(site, &devices, &dims->items[axis].items);
            values[i] = step(site->builder, &groups, values[i], (int)axis);
        }
    }
}

void trv_translate_manual_computation(trv_site *site) {
    if (!site->op->is_pretty) {
        trv_builder_check(site->builder, trv_fail(TRV_UNSUPPORTED, "its generic form is not read"));
        return;
    }

    apply_shardings(site, "in_shardings", site->inputs, site->input_count, trv_group_part);
    trv_site_inline(site, trv_site_body(site, 0), site->builder, site->inputs, site->input_count,
                    site->outputs, site->output_count);
    apply_shardings(site, "out_shardings", site->outputs, site->output_count, trv_group_gather);
}
