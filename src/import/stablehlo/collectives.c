// The ops among devices. A module's replicas, or else its partitions, are the ranks of the job.
#include "ir/ops/collectives.h"
#include "base/arithmetic.h"
#include "base/limits.h"
#include "import/stablehlo/groups.h"
#include "ir/ops/attributes.h"

// Rows of device numbers, as in replica_groups.
typedef struct id_table {
    int64_t rank_count; // That the numbers are below. 0 if neither they nor the module say.
    int64_t row_count;
    int64_t width;
    int32_t *ids; // NULL after an error.
} id_table;

// What an op's numbers name if it has a channel. Without one they name replicas.
typedef enum channel_ids {
    NAME_PARTITIONS,
    NAME_REPLICAS_UNLESS_GLOBAL, // Each with all its partitions, without use_global_device_ids.
} channel_ids;

static int64_t count_named_devices(trv_site *site, channel_ids kind) {
    const trv_mlir_module *module = site->module;
    bool has_channel = trv_site_integer(site, "handle", 0) > 0;
    if (module->partition_count > 1) {
        return has_channel ? module->partition_count : 1;
    }
    return has_channel && kind == NAME_PARTITIONS ? module->partition_count : module->replica_count;
}

static id_table read_ids(trv_site *site, const char *name, channel_ids kind) {
    const trv_mlir_attribute *attribute = trv_mlir_find(&site->op->attributes, name);
    bool is_table = attribute && attribute->kind == TRV_MLIR_DENSE && attribute->type->rank == 2 &&
                    trv_dtype_is(attribute->type->dtype, TRV_KIND_INTEGER) &&
                    trv_type_elements(attribute->type) <= 2 * (size_t)TRV_LIMIT_RANKS;
    if (!is_table) {
        trv_builder_fail(site->builder, "expected a table of at most %d devices for %s",
                         TRV_LIMIT_RANKS, name);
        return (id_table){1, 0, 1};
    }

    const trv_tensor *elements = attribute->elements;
    size_t count = trv_type_elements(attribute->type);
    int64_t stated = count_named_devices(site, kind);
    id_table table = {stated, count > 0 ? attribute->type->dims[0] : 0, attribute->type->dims[1],
                      trv_builder_allocate(site->builder, count, sizeof *table.ids)};
    for (size_t i = 0; table.ids && i < count; i++) {
        int64_t id =
            trv_element_get_i64(elements->type.dtype, elements->data, elements->type.rank ? i : 0);
        if (id < 0 || id >= (stated ? stated : TRV_LIMIT_RANKS)) {
            trv_builder_fail(site->builder, "%s: there is no device %lld", name, (long long)id);
            return (id_table){1, 0, 1};
        }
        table.ids[i] = (int32_t)id;
        table.rank_count = TRV_MAX(table.rank_count, id + 1);
    }
    return table;
}

static bool names_each_once(trv_builder *builder, const id_table *table) {
    bool *is_named = trv_builder_allocate(builder, (size_t)table->rank_count, sizeof *is_named);
    bool is_so = is_named && table->row_count * table->width == table->rank_count;
    for (int64_t i = 0; is_so && i < table->rank_count; i++) {
        is_so = !is_named[table->ids[i]];
        is_named[table->ids[i]] = true;
    }
    return is_so;
}

// For an op among all devices of a module that does not count them: what its types say, or else 0.
static int64_t imply_rank_count(trv_site *site) {
    bool has_types = site->input_count > 0 && site->output_count > 0 &&
                     trv_type_is_static(&site->inputs[0]->type) &&
                     trv_type_is_static(site->output_types);
    size_t in = has_types ? trv_type_elements(&site->inputs[0]->type) : 1;
    size_t out = has_types ? trv_type_elements(site->output_types) : 1;
    int64_t ratio = (int64_t)(TRV_MAX(in, out) / TRV_MAX(TRV_MIN(in, out), 1));
    int64_t count = trv_site_integer(site, "split_count", ratio);
    return site->row->op == TRV_OP_ALL_REDUCE ? 0 : TRV_MIN(TRV_MAX(count, 1), TRV_LIMIT_RANKS);
}

// No groups mean all devices.
static trv_groups read_groups(trv_site *site, channel_ids kind) {
    id_table table = read_ids(site, "replica_groups", kind);
    bool spans_partitions = kind == NAME_REPLICAS_UNLESS_GLOBAL &&
                            site->module->partition_count > 1 &&
                            !trv_site_integer(site, "use_global_device_ids", 0);
    if (!table.ids || table.row_count == 0 || spans_partitions) {
        return trv_groups_of_all(site->builder,
                                 table.rank_count ? table.rank_count : imply_rank_count(site));
    }

    if (!names_each_once(site->builder, &table)) {
        trv_builder_fail(site->builder, "replica_groups must name each of %lld devices once",
                         (long long)table.rank_count);
        return (trv_groups){1, 1};
    }
    return (trv_groups){table.rank_count, table.width, table.ids};
}

// The op of a region that does nothing but combine its two arguments. On bools, StableHLO's
// arithmetic is logic.
static trv_op read_combiner(trv_site *site, trv_dtype dtype) {
    const trv_mlir_block *block = site->op->regions.items[0];
    const trv_mlir_op *op = block->ops.count == 2 ? block->ops.items[0] : NULL;
    const trv_mlir_op *end = op ? block->ops.items[1] : NULL;
    bool is_plain =
        op && op->operands.count == 2 && end->operands.count == 1 &&
        end->operands.items[0] == op->first_result &&
        TRV_MIN(op->operands.items[0], op->operands.items[1]) == block->first_argument &&
        TRV_MAX(op->operands.items[0], op->operands.items[1]) == block->first_argument + 1;

    static const struct {
        const char *name;
        trv_op on_numbers;
        trv_op on_bools;
    } combiners[] = {
        {"stablehlo.add", TRV_OP_ADD, TRV_OP_OR},
        {"stablehlo.multiply", TRV_OP_MUL, TRV_OP_AND},
        {"stablehlo.maximum", TRV_OP_MAX, TRV_OP_OR},
        {"stablehlo.minimum", TRV_OP_MIN, TRV_OP_AND},
        {"stablehlo.and", TRV_OP_AND, TRV_OP_AND},
        {"stablehlo.or", TRV_OP_OR, TRV_OP_OR},
        {"stablehlo.xor", TRV_OP_XOR, TRV_OP_XOR},
    };
    for (size_t i = 0; is_plain && i < TRV_COUNT_OF(combiners); i++) {
        if (trv_string_is(op->name, combiners[i].name)) {
            return dtype == TRV_BOOL ? combiners[i].on_bools : combiners[i].on_numbers;
        }
    }
    trv_builder_check(site->builder, trv_fail(TRV_UNSUPPORTED,
                                              "among several devices, its region must be one add, "
                                              "multiply, maximum, minimum, and, or or xor"));
    return TRV_OP_ADD;
}

// A region may work in a wider type than the operand has. It is then the result's.
static trv_value *reduce(trv_site *site, const trv_groups *groups, size_t index) {
    trv_builder *builder = site->builder;
    trv_dtype dtype = site->output_types[index].dtype;
    trv_value *x = trv_convert(builder, site->inputs[index], dtype);
    if (groups->size == 1) {
        return x;
    }

    trv_op combiner = read_combiner(site, dtype);
    if (groups->size == groups->rank_count) {
        trv_all_reduce_attributes attributes = {groups->rank_count, combiner};
        return TRV_EMIT(builder, TRV_OP_ALL_REDUCE, &attributes, x);
    }
    trv_reduce_attributes attributes = {combiner, TRV_INTS(0)};
    return TRV_EMIT(builder, TRV_OP_REDUCE, &attributes, trv_stack_group(builder, groups, x));
}

static trv_value *reduce_scatter(trv_site *site, const trv_groups *groups, size_t index) {
    int axis = trv_site_axis(site, "scatter_dimension", site->inputs[index]->type.rank);
    return trv_group_part(site->builder, groups, reduce(site, groups, index), axis);
}

static trv_value *gather(trv_site *site, const trv_groups *groups, size_t index) {
    trv_value *x = site->inputs[index];
    return trv_group_gather(site->builder, groups, x,
                            trv_site_axis(site, "all_gather_dim", x->type.rank));
}

static trv_value *all_to_all(trv_site *site, const trv_groups *groups, size_t index) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[index];
    int split_axis = trv_site_axis(site, "split_dimension", x->type.rank);
    int concat_axis = trv_site_axis(site, "concat_dimension", x->type.rank);
    trv_value *stack = trv_stack_group(builder, groups, x);
    return trv_join_stack(builder, trv_group_part(builder, groups, stack, split_axis + 1),
                          concat_axis);
}

static void for_each_operand(trv_site *site, channel_ids kind,
                             trv_value *(*build)(trv_site *, const trv_groups *, size_t)) {
    trv_groups groups = read_groups(site, kind);
    for (size_t i = 0; trv_site_keeps_count(site) && i < site->output_count; i++) {
        site->outputs[i] = build(site, &groups, i);
    }
}

static void translate_all_reduce(trv_site *site) {
    for_each_operand(site, NAME_REPLICAS_UNLESS_GLOBAL, reduce);
}

static void translate_reduce_scatter(trv_site *site) {
    for_each_operand(site, NAME_REPLICAS_UNLESS_GLOBAL, reduce_scatter);
}

static void translate_all_gather(trv_site *site) {
    for_each_operand(site, NAME_REPLICAS_UNLESS_GLOBAL, gather);
}

static void translate_all_to_all(trv_site *site) {
    for_each_operand(site, NAME_PARTITIONS, all_to_all);
}

// In each row, the first device sends to those from place `first_receiver` on. A device that gets
// nothing has zeros.
static void send_along_rows(trv_site *site, id_table table, int64_t first_receiver) {
    trv_builder *builder = site->builder;
    int64_t rank_count = TRV_MAX(table.rank_count, 1);
    int32_t *sources = trv_builder_allocate(builder, (size_t)rank_count, sizeof *sources);
    if (trv_builder_failed(builder)) {
        return;
    }

    memset(sources, -1, (size_t)rank_count * sizeof *sources);
    for (int64_t row = 0; row < table.row_count; row++) {
        const int32_t *ids = table.ids + row * table.width;
        for (int64_t i = first_receiver; i < table.width; i++) {
            sources[ids[i]] = ids[0];
        }
    }

    trv_value *x = site->inputs[0];
    trv_value *source = trv_entry_of_rank(builder, sources, rank_count);
    trv_value *received = trv_take(builder, trv_stack_ranks(builder, x, rank_count), source, 0);
    trv_value *has_none = trv_less(builder, source, trv_integer(builder, TRV_I32, 0));
    site->outputs[0] = trv_select(builder, has_none, trv_scalar_like(builder, x, 0), received);
}

static void translate_broadcast(trv_site *site) {
    id_table table = read_ids(site, "replica_groups", NAME_PARTITIONS);
    bool reaches_all =
        table.ids &&
        (table.row_count == 0 || (table.row_count == 1 && names_each_once(site->builder, &table)));
    if (!reaches_all) {
        send_along_rows(site, table, 0);
        return;
    }

    trv_broadcast_from_attributes attributes = {table.rank_count,
                                                table.row_count ? table.ids[0] : 0};
    site->outputs[0] = table.rank_count == 1 ? site->inputs[0]
                                             : TRV_EMIT(site->builder, TRV_OP_BROADCAST_FROM,
                                                        &attributes, site->inputs[0]);
}

static void translate_permute(trv_site *site) {
    send_along_rows(site, read_ids(site, "source_target_pairs", NAME_PARTITIONS), 1);
}

static void give_id(trv_site *site, bool is_rank, int64_t rank_count) {
    trv_builder *builder = site->builder;
    trv_ranks_attributes attributes = {rank_count};
    trv_value *id = is_rank ? trv_emit(builder, TRV_OP_OWN_RANK, &attributes, NULL, 0)
                            : trv_integer(builder, TRV_I32, 0);
    site->outputs[0] = trv_convert(builder, id, TRV_U32);
}

static void translate_replica_id(trv_site *site) {
    const trv_mlir_module *module = site->module;
    give_id(site, module->partition_count <= 1 && module->replica_count != 1,
            module->replica_count);
}

static void translate_partition_id(trv_site *site) {
    give_id(site, site->module->partition_count > 1, site->module->partition_count);
}

#define ANY TRV_AT_LEAST(0)

const trv_translation trv_collective_translations[] = {
    {"stablehlo.all_gather", ANY, ANY, 0, translate_all_gather},
    {"stablehlo.all_reduce", ANY, ANY, 1, translate_all_reduce, TRV_OP_ALL_REDUCE},
    {"stablehlo.reduce_scatter", 1, 1, 1, translate_reduce_scatter},
    {"stablehlo.all_to_all", ANY, ANY, 0, translate_all_to_all},
    {"stablehlo.collective_broadcast", 1, 1, 0, translate_broadcast},
    {"stablehlo.collective_permute", 1, 1, 0, translate_permute},
    {"stablehlo.partition_id", 0, 1, 0, translate_partition_id},
    {"stablehlo.replica_id", 0, 1, 0, translate_replica_id},
    {"sdy.manual_computation", ANY, ANY, 1, trv_translate_manual_computation},
    {NULL},
};
