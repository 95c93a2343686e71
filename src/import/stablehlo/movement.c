// Ops that make values or move elements, each beside its form with shapes as operands.
#include "import/stablehlo/translation.h"
#include "ir/shape.h"

static trv_ints declared_dims(trv_site *site) {
    if (!trv_type_is_static(site->output_types)) {
        trv_builder_fail(site->builder, "the result's dimensions must be known");
    }
    return trv_type_dims(site->output_types);
}

// The dynamic forms have the result's shape as one operand more.
static trv_ints result_dims(trv_site *site, size_t shape_operand) {
    return site->input_count > shape_operand ? trv_site_dims(site, 0, site->inputs[shape_operand])
                                             : declared_dims(site);
}

static trv_ints operand_ints(trv_site *site, size_t index) {
    return trv_dims_of_tensor(site->builder, site->inputs[index], 0, 1);
}

static void translate_constant(trv_site *site) {
    site->outputs[0] = trv_site_constant(site, "value|$0");
}

static void translate_iota(trv_site *site) {
    trv_type type = trv_type_of(site->output_types->dtype, result_dims(site, 0));
    site->outputs[0] =
        trv_iota(site->builder, type, trv_site_axis(site, "iota_dimension|dim", type.rank));
}

static void translate_dimension_size(trv_site *site) {
    const trv_type *type = &site->inputs[0]->type;
    int64_t dim = type->dims[trv_site_axis(site, "dimension|dim", type->rank)];
    site->outputs[0] =
        trv_dim_is_symbol(dim)
            ? trv_convert(site->builder, trv_dim_to_value(site->builder, dim), TRV_I32)
            : trv_integer(site->builder, TRV_I32, dim);
}

static void translate_reshape(trv_site *site) {
    site->outputs[0] = trv_reshape(site->builder, site->inputs[0], result_dims(site, 1));
}

static void translate_broadcast_in_dim(trv_site *site) {
    trv_ints dims = result_dims(site, 1);
    site->outputs[0] = trv_broadcast(site->builder, site->inputs[0], dims,
                                     trv_site_ints(site, "broadcast_dimensions|dims"));
}

static void translate_broadcast(trv_site *site) {
    site->outputs[0] = trv_broadcast_to(site->builder, site->inputs[0], declared_dims(site));
}

static void translate_transpose(trv_site *site) {
    site->outputs[0] =
        trv_transpose(site->builder, site->inputs[0], trv_site_ints(site, "permutation|dims"));
}

static void translate_reverse(trv_site *site) {
    site->outputs[0] =
        trv_reverse(site->builder, site->inputs[0], trv_site_ints(site, "dimensions|dims"));
}

static void translate_concatenate(trv_site *site) {
    int axis = trv_site_axis(site, "dimension|dim", site->inputs[0]->type.rank);
    site->outputs[0] = trv_concat(site->builder, site->inputs, site->input_count, axis);
}

static void translate_slice(trv_site *site) {
    trv_ints starts = trv_site_ints(site, "start_indices");
    trv_ints limits = trv_site_ints(site, "limit_indices");
    site->outputs[0] =
        trv_slice(site->builder, site->inputs[0], starts, limits, trv_site_ints(site, "strides"));
}

static bool has_starts(trv_site *site, size_t first) {
    int rank = site->inputs[0]->type.rank;
    if (site->input_count != first + (size_t)rank) {
        trv_builder_fail(site->builder, "expected %d start indices, found %zu", rank,
                         site->input_count - first);
    }
    return !trv_builder_failed(site->builder);
}

static void translate_dynamic_slice(trv_site *site) {
    if (has_starts(site, 1)) {
        site->outputs[0] = trv_dynamic_slice(site->builder, site->inputs[0], site->inputs + 1,
                                             trv_site_ints(site, "slice_sizes|sizes"));
    }
}

static void translate_dynamic_update_slice(trv_site *site) {
    if (has_starts(site, 2)) {
        site->outputs[0] = trv_dynamic_update_slice(site->builder, site->inputs[0], site->inputs[1],
                                                    site->inputs + 2);
    }
}

// If the limits are the starts plus something, only that has to follow from the shapes.
static void translate_real_dynamic_slice(trv_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    trv_ints steps = operand_ints(site, 3);
    trv_ints ones = trv_ints_repeat(1, x->type.rank);
    const trv_node *sum = trv_match(site->inputs[2], TRV_OP_ADD);
    bool is_first = trv_match_input(sum, 0) == site->inputs[1];

    if (!trv_ints_equal(&steps, &ones) ||
        !(is_first || trv_match_input(sum, 1) == site->inputs[1])) {
        trv_ints starts = operand_ints(site, 1);
        site->outputs[0] = trv_slice(builder, x, starts, operand_ints(site, 2), steps);
        return;
    }
    trv_value *starts[TRV_MAX_RANK];
    for (int axis = 0; axis < x->type.rank; axis++) {
        starts[axis] = trv_element_at(builder, site->inputs[1], axis);
    }
    site->outputs[0] =
        trv_dynamic_slice(builder, x, starts, trv_site_dims(site, 0, sum->inputs[is_first]));
}

static void translate_pad(trv_site *site) {
    trv_ints low = trv_site_ints(site, "edge_padding_low|low");
    trv_ints high = trv_site_ints(site, "edge_padding_high|high");
    site->outputs[0] = trv_pad(site->builder, site->inputs[0], site->inputs[1], low, high,
                               trv_site_ints(site, "interior_padding|interior"));
}

// max(amount, 0) as a dimension.
static int64_t positive_part(trv_builder *builder, trv_value *amount) {
    return trv_value_to_dim(builder, trv_max(builder, amount, trv_scalar_like(builder, amount, 0)));
}

// A symbol is never negative, so a padding that is one adds first and cuts afterwards.
static void translate_dynamic_pad(trv_site *site) {
    trv_builder *builder = site->builder;
    int rank = site->inputs[0]->type.rank;
    trv_ints added[2] = {{rank}, {rank}};
    trv_ints cut[2] = {{rank}, {rank}};
    for (int side = 0; side < 2; side++) {
        for (int axis = 0; axis < rank; axis++) {
            trv_value *amount = trv_element_at(builder, site->inputs[2 + side], axis);
            if (trv_match_constant(amount)) {
                added[side].values[axis] = trv_dim_of_scalar(builder, amount);
            } else {
                added[side].values[axis] = positive_part(builder, amount);
                cut[side].values[axis] = positive_part(builder, trv_neg(builder, amount));
            }
        }
    }

    trv_value *padded = trv_pad(builder, site->inputs[0], site->inputs[1], added[0], added[1],
                                operand_ints(site, 4));
    trv_ints limits = trv_type_dims(trv_value_type(padded));
    for (int axis = 0; axis < limits.count; axis++) {
        if (cut[1].values[axis] != 0) {
            trv_value *whole = trv_dim_to_value(builder, limits.values[axis]);
            trv_value *kept =
                trv_sub(builder, whole, trv_dim_to_value(builder, cut[1].values[axis]));
            limits.values[axis] = trv_value_to_dim(builder, kept);
        }
    }
    site->outputs[0] = trv_slice(builder, padded, cut[0], limits, TRV_NO_INTS);
}

static void translate_gather(trv_site *site) {
    trv_gather_axes axes = {
        .offset_dims = trv_site_ints(site, "offset_dims"),
        .collapsed_slice_dims = trv_site_ints(site, "collapsed_slice_dims"),
        .operand_batching_dims = trv_site_ints(site, "operand_batching_dims"),
        .start_indices_batching_dims = trv_site_ints(site, "start_indices_batching_dims"),
        .start_index_map = trv_site_ints(site, "start_index_map"),
        .index_vector_dim = trv_site_integer(site, "index_vector_dim", 0),
        .slice_sizes =
            site->input_count > 2 ? operand_ints(site, 2) : trv_site_ints(site, "slice_sizes"),
    };
    site->outputs[0] = trv_gather(site->builder, site->inputs[0], site->inputs[1], axes);
}

const trv_translation trv_movement_translations[] = {
    {"stablehlo.broadcast", 1, 1, 0, translate_broadcast},
    {"stablehlo.broadcast_in_dim", 1, 1, 0, translate_broadcast_in_dim},
    {"stablehlo.concatenate", TRV_AT_LEAST(1), 1, 0, translate_concatenate},
    {"stablehlo.constant", 0, 1, 0, translate_constant},
    {"stablehlo.dynamic_broadcast_in_dim", 2, 1, 0, translate_broadcast_in_dim},
    {"stablehlo.dynamic_gather", 3, 1, 0, translate_gather},
    {"stablehlo.dynamic_iota", 1, 1, 0, translate_iota},
    {"stablehlo.dynamic_pad", 5, 1, 0, translate_dynamic_pad},
    {"stablehlo.dynamic_reshape", 2, 1, 0, translate_reshape},
    {"stablehlo.dynamic_slice", TRV_AT_LEAST(1), 1, 0, translate_dynamic_slice},
    {"stablehlo.dynamic_update_slice", TRV_AT_LEAST(2), 1, 0, translate_dynamic_update_slice},
    {"stablehlo.gather", 2, 1, 0, translate_gather},
    {"stablehlo.get_dimension_size", 1, 1, 0, translate_dimension_size},
    {"stablehlo.iota", 0, 1, 0, translate_iota},
    {"stablehlo.pad", 2, 1, 0, translate_pad},
    {"stablehlo.real_dynamic_slice", 4, 1, 0, translate_real_dynamic_slice},
    {"stablehlo.reshape", 1, 1, 0, translate_reshape},
    {"stablehlo.reverse", 1, 1, 0, translate_reverse},
    {"stablehlo.slice", 1, 1, 0, translate_slice},
    {"stablehlo.transpose", 1, 1, 0, translate_transpose},
    {"arith.constant", 0, 1, 0, translate_constant},
    {"chlo.constant", 0, 1, 0, translate_constant},
    {"sdy.constant", 0, 1, 0, translate_constant},
    {NULL},
};
