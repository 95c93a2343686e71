// The lowerings of dense, ragged and paged attention, which describe their operands to one step.
#include "backends/cpu/attention.h"
#include "backends/cpu/lowering.h"
#include "backends/cpu/rows.h"
#include "base/runtime.h"

static trv_status add_step(trv_planner *planner, const trv_node *node, trv_attention_step *step) {
    const trv_runtime *runtime = trv_planner_runtime(planner);
    const trv_kv_pages *pages = &step->pages;
    step->kernels = trv_attention_kernels_of(runtime->isa);
    step->settings = *(const trv_attention_attributes *)node->attributes;
    step->settings.scale = trv_attention_scale(&step->settings, (int64_t)pages->keys.format.size);
    step->shape = (trv_attention_shape){
        .keys = pages->keys.format,
        .values = pages->values.format,
        .is_cached = pages->is_cache,
        .soft_cap = (float)step->settings.soft_cap,
        .mask_dtype = step->mask.type.dtype,
        .prefers_one_stream = runtime->read_pattern == TRV_READ_ONE_STREAM_FAR,
    };

    trv_attention_prepare(step, trv_pool_thread_count(runtime->pool));
    TRV_TRY(trv_plan_temporary(planner, step->temporary_size, &step->temporary));

    size_t keys_seen = step->key_count;
    if (step->settings.window > 0) {
        keys_seen = TRV_MIN(keys_seen, (size_t)step->settings.window);
    }
    uint64_t elements = keys_seen * (step->shape.keys.size + step->shape.values.size);
    trv_step work = {
        .name = trv_ops[node->op].name,
        .run = trv_attention_run,
        .scratch_size = step->scratch_size,
        .bytes = elements * pages->head_count * trv_dtype_size(step->shape.keys.dtype),
        .operations = 2 * elements * trv_type_span(&step->queries.type, 0, 3),
        .recount = pages->is_cache ? trv_attention_recount : NULL,
    };
    return trv_plan_step(planner, work, step, sizeof *step);
}

static trv_status plan_output_view(trv_planner *planner, const trv_node *node, trv_view *out_view) {
    trv_address address;
    TRV_TRY(trv_plan_output(planner, &node->outputs[0], &address));
    *out_view = trv_view_dense(address, &node->outputs[0].type);
    return TRV_OK;
}

static trv_kv_tensor describe_dense(const trv_view *view) {
    return (trv_kv_tensor){
        .format = {TRV_F32, view->type.dims[3], view->strides[2], view->strides[3]},
        .elements = view->address,
        .page_stride = view->strides[0],
        .head_stride = view->strides[1],
        .block_stride = view->strides[2] * TRV_KV_BLOCK,
    };
}

// If the mask's rows have gaps and must be copied, its broadcast axes stay broadcast.
static trv_status plan_mask(trv_planner *planner, const trv_value *mask, trv_view *out_view) {
    trv_view view = trv_plan_view(planner, mask);
    *out_view = view;
    if (view.strides[3] == 1) {
        return TRV_OK;
    }

    for (int axis = 0; axis < 3; axis++) {
        trv_view_narrow(&view, axis, 0, view.strides[axis] ? view.type.dims[axis] : 1, 1);
    }
    trv_address address;
    TRV_TRY(trv_plan_compact(planner, &view, &address));
    *out_view = trv_view_dense(address, &view.type);
    for (int axis = 0; axis < 3; axis++) {
        out_view->strides[axis] *= view.type.dims[axis] > 1;
    }
    return TRV_OK;
}

// Queries that lie token by token were transposed to get here, and the result will be moved back.
static trv_status plan_like_queries(trv_planner *planner, const trv_node *node,
                                    trv_attention_step *step) {
    if (step->queries.strides[1] >= step->queries.strides[2]) {
        return plan_output_view(planner, node, &step->out);
    }

    const int64_t *dims = node->outputs->type.dims;
    trv_view by_token =
        trv_view_dense((trv_address){0}, &TRV_TYPE(TRV_F32, dims[0], dims[2], dims[1], dims[3]));
    TRV_TRY(trv_plan_temporary(planner, trv_type_bytes(&by_token.type), &by_token.address));
    step->out = trv_view_transpose(&by_token, &TRV_INTS(0, 2, 1, 3));
    trv_plan_alias(planner, node->outputs, &step->out);
    return TRV_OK;
}

trv_status trv_lower_attention(trv_planner *planner, const trv_node *node) {
    trv_view keys = trv_plan_view(planner, node->inputs[1]);
    trv_view values = trv_plan_view(planner, node->inputs[2]);
    trv_attention_step step = {
        .pages = {describe_dense(&keys), describe_dense(&values), .head_count = keys.type.dims[1]},
        .key_count = keys.type.dims[2],
    };

    TRV_TRY(trv_plan_rows(planner, node->inputs[0], &step.queries));
    if (node->input_count > 3 && step.key_count > 0) {
        TRV_TRY(plan_mask(planner, node->inputs[3], &step.mask));
    }
    TRV_TRY(plan_like_queries(planner, node, &step));
    return add_step(planner, node, &step);
}

// [tokens, heads, size] as [1, heads, tokens, size].
static trv_view as_batch(const trv_view *view) {
    const int64_t *dims = view->type.dims;
    return (trv_view){view->address,
                      TRV_TYPE(TRV_F32, 1, dims[1], dims[0], dims[2]),
                      {0, view->strides[1], view->strides[0], view->strides[2]}};
}

static trv_kv_tensor describe_ragged(trv_planner *planner, const trv_value *value) {
    trv_view view = trv_plan_view(planner, value);
    view = as_batch(&view);
    view.strides[0] = view.strides[2];
    return describe_dense(&view);
}

// The bias from its middle column on, which is the mask of a query at position 0.
static trv_status plan_bias(trv_planner *planner, const trv_value *bias, trv_attention_step *step) {
    trv_view view;
    TRV_TRY(trv_plan_rows(planner, bias, &view));
    int64_t reach = view.type.dims[1] / 2;
    trv_view_narrow(&view, 1, reach, reach + 1, 1);

    step->mask = (trv_view){view.address,
                            TRV_TYPE(TRV_F32, 1, view.type.dims[0], 1, reach + 1),
                            {0, view.strides[0], 0, 1}};
    step->key_count = TRV_MIN(step->key_count, (size_t)reach + 1);
    return TRV_OK;
}

trv_status trv_lower_ragged_attention(trv_planner *planner, const trv_node *node) {
    const int64_t *dims = node->inputs[1]->type.dims;
    trv_attention_step step = {
        .pages = {describe_ragged(planner, node->inputs[1]),
                  describe_ragged(planner, node->inputs[2]), .head_count = dims[1]},
        .key_count = dims[0],
        .is_ragged = true,
    };

    TRV_TRY(trv_plan_dense(planner, node->inputs[3], &step.pages.sequences));
    TRV_TRY(node->input_count > 4 ? plan_bias(planner, node->inputs[4], &step) : TRV_OK);
    TRV_TRY(trv_plan_rows(planner, node->inputs[0], &step.queries));
    TRV_TRY(plan_output_view(planner, node, &step.out));
    step.queries = as_batch(&step.queries);
    step.out = as_batch(&step.out);
    return add_step(planner, node, &step);
}

trv_status trv_lower_paged_attention(trv_planner *planner, const trv_node *node) {
    trv_cache_operands operands = trv_cache_operands_of(node->inputs, node->input_count, 1);
    trv_address tensors[4] = {0};
    for (size_t i = 0; i < operands.tensor_count; i++) {
        const trv_value *tensor = node->inputs[node->input_count - operands.tensor_count + i];
        TRV_TRY(trv_plan_dense(planner, tensor, &tensors[i]));
    }

    trv_attention_step step = {0};
    TRV_TRY(trv_plan_kv_pages(planner, &operands, tensors, &step.pages));
    TRV_TRY(trv_plan_rows(planner, node->inputs[0], &step.queries));
    TRV_TRY(plan_output_view(planner, node, &step.out));
    step.queries = as_batch(&step.queries);
    step.out = as_batch(&step.out);

    // Positions are i32, however large the table.
    double capacity =
        (double)step.pages.table_columns * (double)step.pages.page_blocks * TRV_KV_BLOCK;
    step.key_count = (size_t)TRV_MIN(capacity, 0x1p31);
    return add_step(planner, node, &step);
}
