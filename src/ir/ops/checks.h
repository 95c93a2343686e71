// The checks that importers put into graphs, as custom ops that have no results.
#ifndef TRV_IR_OPS_CHECKS_H
#define TRV_IR_OPS_CHECKS_H

#include "ir/builder.h"

// A module holds these under their names, so the names are part of the JSON format.
typedef struct trv_checks {
    // The IR's gathers clamp an index that is out of range, and its scatters drop it. This makes it
    // an error, for the formats that say so. It takes indices and the size of their axis as an i64
    // or, for indices whose last axis holds coordinates, a vector of sizes. An index may count from
    // the end. It has TRV_CHECKS_INDICES, and devices are given the graph without it.
    trv_custom_op *indices;

    // See trv_assert_shapes. It has TRV_CHECKS_SHAPES: its shape rule does all the work, so it has
    // an effect only while an operand has a symbol.
    trv_custom_op *shapes;
} trv_checks;

// Release them even on failure.
TRV_MUST_USE trv_status trv_checks_create(trv_runtime *runtime, trv_checks *out_checks);
void trv_checks_release(const trv_checks *checks);

// NULL if none has that name.
trv_custom_op *trv_checks_find(const trv_checks *checks, trv_string name);

// Fails when the shapes become known, before any op that relies on them, if the first of the
// scalars is 0. "{0}" in the message stands for the second, and so on.
void trv_assert_shapes(trv_builder *builder, const trv_checks *checks, const char *message,
                       trv_value *const *scalars, size_t count);

#endif
