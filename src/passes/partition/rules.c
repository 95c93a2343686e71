// Reading the user's list of host ops.
#include "base/arithmetic.h"
#include "ir/shape.h"
#include "passes/partition.h"

// A name covers an op's form with a region too, and StableHLO's names serve as well as the IR's.
static const struct {
    const char *name;
    trv_op op;
} other_names[] = {
    {"sort", TRV_OP_SORT_WITH},
    {"reduce", TRV_OP_REDUCE_WITH},
    {"reduce_window", TRV_OP_REDUCE_WINDOW_WITH},
    {"scatter", TRV_OP_SCATTER_WITH},
    {"bitcast_convert", TRV_OP_BITCAST},
    {"broadcast_in_dim", TRV_OP_BROADCAST},
    {"concatenate", TRV_OP_CONCAT},
    {"cosine", TRV_OP_COS},
    {"divide", TRV_OP_DIV},
    {"dot_general", TRV_OP_DOT},
    {"exponential", TRV_OP_EXP},
    {"logistic", TRV_OP_SIGMOID},
    {"maximum", TRV_OP_MAX},
    {"minimum", TRV_OP_MIN},
    {"multiply", TRV_OP_MUL},
    {"negate", TRV_OP_NEG},
    {"power", TRV_OP_POW},
    {"remainder", TRV_OP_REM},
    {"sine", TRV_OP_SIN},
    {"subtract", TRV_OP_SUB},
};

static trv_status add_name(trv_split_rules *rules, trv_string name) {
    trv_op op = trv_op_from_name(name);
    bool is_known = op < TRV_OP_COUNT;
    if (is_known) {
        rules->is_host_op[op] = op != TRV_OP_CONSTANT;
    }

    for (size_t i = 0; i < TRV_COUNT_OF(other_names); i++) {
        if (trv_string_is(name, other_names[i].name)) {
            rules->is_host_op[other_names[i].op] = true;
            is_known = true;
        }
    }
    TRV_EXPECT(is_known, "unknown host op '%.*s': expected names of ops, as in sort,tanh",
               (int)TRV_MIN(name.size, 80), name.data);
    return TRV_OK;
}

trv_status trv_split_rules_parse(const trv_compile_options *options, trv_split_rules *out_rules) {
    *out_rules = (trv_split_rules){.always = options->split == TRV_SPLIT_ALWAYS};
    TRV_EXPECT(out_rules->always || options->split == TRV_SPLIT_AUTO,
               "split must be TRV_SPLIT_AUTO or TRV_SPLIT_ALWAYS, found %d", (int)options->split);

    for (const char *rest = options->host_ops ? options->host_ops : ""; *rest;) {
        size_t size = strcspn(rest, ", ");
        TRV_TRY(size > 0 ? add_name(out_rules, (trv_string){rest, size}) : TRV_OK);
        rest += TRV_MAX(size, 1);
    }
    return TRV_OK;
}

bool trv_split_rules_name_ops(const trv_split_rules *rules) {
    return memchr(rules->is_host_op, true, sizeof rules->is_host_op) != NULL;
}
