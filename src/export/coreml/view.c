#include "export/coreml/view.h"

trv_ints trv_mil_dims(const trv_type *type) {
    return type->rank > 0 ? trv_type_dims(type) : TRV_INTS(1);
}

trv_ints trv_mil_pick(const trv_ints *list, const trv_ints *places) {
    trv_ints picked = {0};
    for (int i = 0; i < places->count; i++) {
        trv_ints_push(&picked, list->values[places->values[i]]);
    }
    return picked;
}

trv_ints trv_mil_join(trv_ints first, trv_ints second) {
    for (int i = 0; i < second.count; i++) {
        trv_ints_push(&first, second.values[i]);
    }
    return first;
}

trv_mil_view trv_mil_view_with_axes(trv_mil_value tensor, trv_ints axes) {
    trv_mil_view view = {tensor, axes, axes};
    for (int i = 0; i < axes.count; i++) {
        view.dims.values[axes.values[i]] = tensor.type.dims[i];
    }
    return view;
}

trv_mil_view trv_mil_view_of(trv_mil_value tensor) {
    return trv_mil_view_with_axes(tensor, trv_ints_range(0, tensor.type.rank));
}

trv_mil_value trv_mil_align(trv_mil *mil, const trv_mil_view *view, trv_ints axes) {
    if (trv_type_elements(&view->tensor.type) == 1) {
        return trv_mil_reshape(mil, view->tensor, trv_ints_repeat(1, axes.count));
    }

    trv_ints order = {0};
    for (int i = 0; i < axes.count; i++) {
        trv_ints_push(&order, trv_ints_find(&view->axes, axes.values[i]));
    }
    return trv_mil_transpose(mil, view->tensor, order);
}

trv_mil_value trv_mil_arrange(trv_mil *mil, const trv_mil_view *view, trv_ints axes) {
    return trv_mil_tile(mil, trv_mil_align(mil, view, axes), trv_mil_pick(&view->dims, &axes));
}

trv_mil_value trv_mil_whole(trv_mil *mil, const trv_mil_view *view) {
    return trv_mil_arrange(mil, view, trv_ints_range(0, view->dims.count));
}
