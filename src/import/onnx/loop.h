// The loop behind Loop, Scan, the recurrent layers and the other ops that repeat a step.
#ifndef TRV_IMPORT_ONNX_LOOP_H
#define TRV_IMPORT_ONNX_LOOP_H

#include "import/onnx/translation.h"

typedef struct trv_onnx_loop {
    trv_term turns; // At most.

    // The states, and then the rows. Each turn replaces the states and gives a value for each row.
    // In the end, the rows of all turns are stacked along a new first axis.
    trv_value **values;
    size_t state_count;
    size_t row_count;
    bool states_keep_shapes;

    // Builds one turn in the site's builder, with `index` as an i64 scalar. Gives a bool scalar
    // that says whether to go on, or NULL for always. It may be called more than once.
    trv_value *(*turn)(trv_onnx_site *site, const void *context, trv_value *index,
                       trv_value **values);
    const void *context;
} trv_onnx_loop;

void trv_onnx_run_loop(trv_onnx_site *site, const trv_onnx_loop *loop);

// x[index], for a scalar index.
trv_value *trv_onnx_row(trv_onnx_site *site, trv_value *x, trv_value *index);

#endif
