// Gives a convolution its filters in packed form. Those that are no constant are packed by each
// run, a group of lanes to a task.
#include "backends/cpu/convolution.h"
#include "base/runtime.h"
#include "kernels/packed.h"

typedef struct packing_step {
    trv_isa isa;
    trv_address from;
    trv_address to;
    trv_matrix_layout layout;
    size_t filter_count;
} packing_step;

static void run_packing(const void *arguments, const trv_frame *frame, size_t task, void *scratch) {
    (void)scratch;
    const packing_step *step = arguments;
    size_t filter = task * TRV_GROUP_ROWS;

    char *to = trv_frame_at(frame, step->to);
    const char *from = trv_frame_at(frame, step->from);
    trv_pack_rows(step->isa, to + task * trv_packed_group_size(TRV_F32, step->layout.depth),
                  from + trv_matrix_row_offset(&step->layout, filter), &step->layout,
                  TRV_MIN(step->filter_count - filter, TRV_GROUP_ROWS));
}

static trv_status pack_in_each_run(trv_planner *planner, const trv_view *ordered,
                                   trv_address *out_address) {
    size_t count = ordered->type.dims[0];
    size_t depth = trv_type_elements(&ordered->type) / count;
    trv_type type = TRV_TYPE(TRV_F32, (int64_t)count, (int64_t)depth);
    trv_ints dims = trv_type_dims(&type);
    trv_view matrix;
    if (!trv_view_reshape(ordered, &dims, &matrix)) {
        trv_address address;
        TRV_TRY(trv_plan_compact(planner, ordered, &address));
        matrix = trv_view_dense(address, &type);
    }

    size_t size = trv_packed_size(TRV_F32, count, depth);
    TRV_TRY(trv_plan_temporary(planner, size, out_address));
    packing_step packing = {trv_planner_runtime(planner)->isa,
                            matrix.address,
                            *out_address,
                            {TRV_F32, depth, matrix.strides[0], matrix.strides[1]},
                            count};
    trv_step work = {"convolution_pack", run_packing, trv_divide_up(count, TRV_GROUP_ROWS),
                     .bytes = 2 * size};
    return trv_plan_step(planner, work, &packing, sizeof packing);
}

trv_status trv_plan_filters(trv_planner *planner, trv_view *kernel, const trv_ints *kernel_axes,
                            trv_address *out_filters) {
    trv_view arranged = trv_view_transpose(kernel, kernel_axes);
    trv_view ordered = trv_features_last(&arranged);
    *out_filters = kernel->address;
    if (kernel->type.storage != TRV_PACKED) {
        TRV_TRY(pack_in_each_run(planner, &ordered, out_filters));
    }

    trv_view rows = trv_view_dense((trv_address){0}, &ordered.type);
    int last = kernel->type.rank - 1;
    kernel->address = rows.address;
    for (int axis = 0; axis <= last; axis++) {
        kernel->strides[kernel_axes->values[axis]] = rows.strides[trv_place_of(axis, last + 1)];
    }
    return TRV_OK;
}
