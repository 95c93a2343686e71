#include "tensor/type.h"

#include "base/arithmetic.h"
#include "base/limits.h"
#include "base/number.h"

trv_status trv_type_check(const trv_type *type) {
    TRV_REQUIRE(trv_dtype_is(type->dtype, TRV_KIND_ANY), TRV_INVALID_ARGUMENT,
                "%d is not an element type", (int)type->dtype);
    TRV_REQUIRE((unsigned)type->storage <= TRV_PACKED, TRV_INVALID_ARGUMENT,
                "%d is not a kind of storage", (int)type->storage);
    TRV_REQUIRE(type->rank >= 0 && type->rank <= TRV_MAX_RANK, TRV_OUT_OF_RANGE,
                "the rank is %d, and the limit is %d", type->rank, TRV_MAX_RANK);

    int64_t elements = 1;
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t dim = type->dims[axis];
        TRV_REQUIRE(dim >= 0 || trv_dim_is_symbol(dim), TRV_INVALID_ARGUMENT,
                    "%s has a negative dimension", TRV_SHOW_TYPE(type));
        bool fits = TRV_CHECKED_MULTIPLY(elements, TRV_MAX(dim, 1), &elements) &&
                    elements <= TRV_LIMIT_ELEMENTS;
        TRV_REQUIRE(fits || type->storage == TRV_SPARSE, TRV_OUT_OF_RANGE,
                    "%s is past the limit of 2^48 elements", TRV_SHOW_TYPE(type));
    }

    int block = trv_dtypes[type->dtype].block_elements;
    int64_t last = type->rank > 0 ? type->dims[type->rank - 1] : 1;
    TRV_REQUIRE(block == 1 || (last >= 0 && last % block == 0), TRV_INVALID_ARGUMENT,
                "the last dimension of %s must be a multiple of %d", TRV_SHOW_TYPE(type), block);
    return TRV_OK;
}

size_t trv_type_size(const trv_type *type) {
    if (!type) {
        return 0;
    }

    trv_status status = trv_type_check(type);
    bool has_size = !status && type->storage == TRV_DENSE && trv_type_is_static(type);
    trv_status_release(status);
    return has_size ? trv_type_bytes(type) : 0;
}

bool trv_type_is_static(const trv_type *type) {
    for (int axis = 0; axis < type->rank; axis++) {
        if (trv_dim_is_symbol(type->dims[axis])) {
            return false;
        }
    }
    return true;
}

bool trv_type_same_dims(const trv_type *a, const trv_type *b) {
    for (int axis = 0; axis < a->rank && axis < b->rank; axis++) {
        if (a->dims[axis] != b->dims[axis]) {
            return false;
        }
    }
    return a->rank == b->rank;
}

bool trv_type_equal(const trv_type *a, const trv_type *b) {
    return a->dtype == b->dtype && a->storage == b->storage && trv_type_same_dims(a, b);
}

size_t trv_type_span(const trv_type *type, int start, int end) {
    size_t product = 1;
    for (int axis = start; axis < end; axis++) {
        product *= (size_t)type->dims[axis];
    }
    return product;
}

size_t trv_type_elements(const trv_type *type) {
    return trv_type_span(type, 0, type->rank);
}

size_t trv_type_bytes(const trv_type *type) {
    return trv_dtype_bytes(type->dtype, trv_type_elements(type));
}

trv_ints trv_type_dims(const trv_type *type) {
    trv_ints dims = {type->rank};
    memcpy(dims.values, type->dims, sizeof dims.values);
    return dims;
}

trv_type trv_type_of(trv_dtype dtype, trv_ints dims) {
    trv_type type = {dtype, TRV_DENSE, dims.count};
    memcpy(type.dims, dims.values, sizeof type.dims);
    return type;
}

trv_type trv_type_with_dtype(const trv_type *type, trv_dtype dtype) {
    return trv_type_of(dtype, trv_type_dims(type));
}

int trv_ints_find(const trv_ints *list, int64_t value) {
    for (int i = 0; i < list->count; i++) {
        if (list->values[i] == value) {
            return i;
        }
    }
    return -1;
}

trv_ints trv_ints_range(int start, int end) {
    trv_ints list = {0};
    for (int value = start; value < end; value++) {
        trv_ints_push(&list, value);
    }
    return list;
}

trv_ints trv_ints_repeat(int64_t value, int count) {
    trv_ints list = {0};
    while (list.count < count) {
        trv_ints_push(&list, value);
    }
    return list;
}

bool trv_ints_equal(const trv_ints *a, const trv_ints *b) {
    return a->count == b->count && memcmp(a->values, b->values, a->count * sizeof(int64_t)) == 0;
}

static trv_type_text describe(const char *storage, const char *name, const trv_ints *list) {
    trv_type_text result;
    char *end = result.text + sizeof result.text;
    char *at = result.text;
    at += trv_format(at, end - at, "%s%s[", storage, name);

    for (int i = 0; i < list->count && i < TRV_MAX_RANK; i++) {
        const char *comma = i > 0 ? "," : "";
        int64_t dim = list->values[i];
        if (dim == TRV_DIM_UNKNOWN) {
            at += trv_format(at, end - at, "%s?", comma);
        } else if (trv_dim_is_symbol(dim)) {
            at += trv_format(at, end - at, "%s?%zu", comma, trv_symbol_index(dim));
        } else {
            at += trv_format(at, end - at, "%s%lld", comma, (long long)dim);
        }
    }
    trv_format(at, end - at, "]");
    return result;
}

trv_type_text trv_ints_describe(const trv_ints *list) {
    return describe("", "", list);
}

trv_type_text trv_type_describe(const trv_type *type) {
    const char *storage = type->storage == TRV_SPARSE   ? "sparse "
                          : type->storage == TRV_PACKED ? "packed "
                                                        : "";
    trv_ints dims = trv_type_dims(type);
    return describe(storage, trv_dtype_name(type->dtype), &dims);
}
