// The cost rule counts in bytes of the host's memory traffic. A device segment is worth having if
//
//     bytes read and written + multiply-adds / 4  >=  256 KiB + 2 * bytes that cross
#include <math.h>

#include "ir/ops/attributes.h"
#include "ir/ops/convolution.h"
#include "passes/partition/steps.h"

#define LAUNCH_COST (256.0 * 1024)
#define CROSSING_COST 2.0
#define MULTIPLY_ADD_COST 0.25

// The multiply-adds for each element of the result.
static double count_terms(const trv_node *node) {
    const trv_type *second = node->input_count > 1 ? trv_input_type(node, 1) : NULL;
    double terms = 1;
    if (!second) {
        return 0;
    }

    switch (node->op) {
    case TRV_OP_DOT: {
        const trv_ints *axes = &((const trv_dot_attributes *)node->attributes)->b_contracted;
        for (int i = 0; i < axes->count; i++) {
            terms *= (double)second->dims[axes->values[i]];
        }
        return terms;
    }
    case TRV_OP_CONVOLUTION: {
        const trv_ints *axes = &((const trv_convolution_attributes *)node->attributes)->kernel_axes;
        for (int i = 1; i < axes->count; i++) {
            terms *= (double)second->dims[axes->values[i]];
        }
        return terms;
    }
    case TRV_OP_LINEAR:
        return (double)second->dims[second->rank - 1];
    case TRV_OP_ATTENTION:
        return 2 * (double)second->dims[second->rank - 2];
    default:
        return 0;
    }
}

static double estimate_work(const trv_node *node) {
    // Nothing bounds how often a loop runs.
    if (node->op == TRV_OP_WHILE) {
        return HUGE_VAL;
    }
    if (node->op == TRV_OP_RESHAPE || node->op == TRV_OP_BROADCAST) {
        return 0;
    }

    bool is_lookup = trv_op_has(node->op, TRV_READS_PART);
    double work = 0;
    for (size_t i = 0; !is_lookup && i < node->dependency_count; i++) {
        work += (double)trv_type_bytes(trv_input_type(node, i));
    }
    for (size_t i = 0; i < node->output_count; i++) {
        const trv_type *type = &node->outputs[i].type;
        work += (double)trv_type_bytes(type) +
                (double)trv_type_elements(type) * count_terms(node) * MULTIPLY_ADD_COST;
    }
    return work;
}

bool trv_repays_transfers(const trv_segment *segment) {
    double work = 0;
    for (size_t i = 0; i < segment->node_count; i++) {
        work += estimate_work(segment->nodes[i]);
    }
    return work >= LAUNCH_COST + CROSSING_COST * (double)(segment->bytes_in + segment->bytes_out);
}
