// Calls, loops, branches and tuples, and marks that change no value.
#include "import/stablehlo/translation.h"

static void call(trv_site *site, const char *names) {
    trv_site_inline(site, trv_site_callee(site, names), site->builder, site->inputs,
                    site->input_count, site->outputs, site->output_count);
}

static void translate_call(trv_site *site) {
    call(site, "callee|$0");
}

// An op of CHLO that was wrapped for export needs no decomposition.
static void translate_composite(trv_site *site) {
    trv_string name = trv_mlir_find_text(&site->op->attributes, "$0|name");
    const trv_translation *direct = trv_site_find_translation(site, name);
    if (direct && trv_string_starts_with(name, "chlo.")) {
        trv_site_apply(site, direct);
    } else {
        call(site, "decomposition");
    }
}

bool trv_site_keeps_count(trv_site *site) {
    if (site->output_count != site->input_count) {
        trv_builder_fail(site->builder, "expected %zu results, found %zu", site->input_count,
                         site->output_count);
    }
    return !trv_builder_failed(site->builder);
}

static void translate_while(trv_site *site) {
    if (trv_site_keeps_count(site)) {
        trv_builder *condition =
            trv_site_region(site, trv_site_body(site, 0), site->inputs, site->input_count);
        trv_builder *body =
            trv_site_region(site, trv_site_body(site, 1), site->inputs, site->input_count);
        trv_while(site->builder, condition, body, site->inputs, site->input_count, site->outputs);
    }
}

static void branch(trv_site *site, trv_value *index) {
    size_t count = site->op->regions.count;
    trv_builder **branches = trv_builder_allocate(site->builder, count, sizeof *branches);
    for (size_t i = 0; branches && i < count; i++) {
        branches[i] = trv_site_region(site, trv_site_body(site, i), NULL, 0);
    }
    trv_case(site->builder, index, branches, count, site->outputs, site->output_count);
}

static void translate_case(trv_site *site) {
    branch(site, site->inputs[0]);
}

static void translate_if(trv_site *site) {
    trv_value *first = trv_integer(site->builder, TRV_I32, 0);
    trv_value *second = trv_integer(site->builder, TRV_I32, 1);
    branch(site, trv_select(site->builder, site->inputs[0], first, second));
}

static void translate_identity(trv_site *site) {
    for (size_t i = 0; trv_site_keeps_count(site) && i < site->output_count; i++) {
        site->outputs[i] = site->inputs[i];
    }
}

static void translate_tuple_element(trv_site *site) {
    const trv_mlir_types *types = &site->op->operand_types;
    trv_ints index = trv_site_ints(site, "index|$0");
    if (types->count != 1 || types->items->leaf_count != site->input_count || index.count != 1 ||
        (uint64_t)index.values[0] >= types->items->member_count) {
        trv_builder_fail(site->builder, "expected a tuple and the index of one of its members");
        return;
    }
    for (int64_t i = 0; i < index.values[0]; i++) {
        site->inputs += types->items->members[i].leaf_count;
    }
    site->input_count = types->items->members[index.values[0]].leaf_count;
    translate_identity(site);
}

#define ANY TRV_AT_LEAST(0)

// A token has no tensors: effects keep their order without it.
const trv_translation trv_control_translations[] = {
    {"func.call", ANY, ANY, 0, translate_call},
    {"stablehlo.case", 1, ANY, TRV_AT_LEAST(1), translate_case},
    {"stablehlo.composite", ANY, ANY, 0, translate_composite},
    {"stablehlo.get_tuple_element", ANY, ANY, 0, translate_tuple_element},
    {"stablehlo.if", 1, ANY, 2, translate_if},
    {"stablehlo.optimization_barrier", ANY, ANY, 0, translate_identity},
    {"stablehlo.tuple", ANY, ANY, 0, translate_identity},
    {"stablehlo.while", ANY, ANY, 2, translate_while},
    {"stablehlo.after_all", 0, 0, 0, translate_identity},
    {"stablehlo.create_token", 0, 0, 0, translate_identity},

    {"sdy.reshard", 1, 1, 0, translate_identity},
    {"sdy.sharding_constraint", 1, 1, 0, translate_identity},
    {"@annotate_device_placement", 1, 1, 0, translate_identity},
    {"@LayoutConstraint", 1, 1, 0, translate_identity},
    {"@Sharding", 1, 1, 0, translate_identity},
    {"@SPMDFullToShardShape", 1, 1, 0, translate_identity},
    {"@SPMDShardToFullShape", 1, 1, 0, translate_identity},
    {"@xla.sdy.FuncResultSharding", ANY, ANY, 0, translate_identity},
    {NULL},
};
