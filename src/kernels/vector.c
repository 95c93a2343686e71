#include "kernels/vector.h"

#include "kernels/vector_table.h"

static bool takes(trv_elementwise op, trv_dtype dtype) {
    static const trv_kind kinds_of[TRV_ELEMENTWISE_COUNT] = {
#define X(id, name, operands, kinds, result) TRV_KIND_##kinds,
        TRV_ELEMENTWISE_OPS(X)
#undef X
    };
    return (unsigned)op < TRV_ELEMENTWISE_COUNT && trv_dtype_is(dtype, kinds_of[op]);
}

static trv_dtype unsigned_of_same_size(trv_dtype dtype) {
    static const trv_dtype by_size[] = {[1] = TRV_U8, [2] = TRV_U16, [4] = TRV_U32, [8] = TRV_U64};
    return by_size[trv_dtype_size(dtype)];
}

// The dtype under which an op is listed, if not under its own.
static trv_dtype stand_in(trv_elementwise op, trv_dtype dtype) {
    bool is_bits = trv_dtype_is(dtype, TRV_KIND_BITS) || op == TRV_ELEMENTWISE_SELECT;
    return is_bits ? unsigned_of_same_size(dtype) : dtype;
}

static trv_elementwise op_on(trv_elementwise op, trv_dtype dtype) {
    if (dtype == TRV_BOOL && op == TRV_ELEMENTWISE_ADD) {
        return TRV_ELEMENTWISE_OR;
    }
    return dtype == TRV_BOOL && op == TRV_ELEMENTWISE_MUL ? TRV_ELEMENTWISE_AND : op;
}

static trv_map_kernel *listed_map(trv_isa isa, trv_elementwise op, trv_dtype dtype) {
    trv_map_kernel *kernel = trv_vector_kernels_of(isa)->maps[dtype][op];
    return kernel ? kernel : trv_rare_vector_kernels.maps[dtype][op];
}

static trv_reduce_kernel *listed_reduction(trv_isa isa, trv_elementwise op, trv_dtype dtype) {
    trv_reduce_kernel *kernel = trv_vector_kernels_of(isa)->reductions[dtype][op];
    return kernel ? kernel : trv_rare_vector_kernels.reductions[dtype][op];
}

trv_map_kernel *trv_find_map_kernel(trv_isa isa, trv_elementwise op, trv_dtype dtype) {
    if (!takes(op, dtype)) {
        return NULL;
    }
    trv_map_kernel *kernel = listed_map(isa, op, dtype);
    return kernel ? kernel : listed_map(isa, op_on(op, dtype), stand_in(op, dtype));
}

trv_reduce_kernel *trv_find_reduce_kernel(trv_isa isa, trv_elementwise op, trv_dtype dtype) {
    if (!takes(op, dtype)) {
        return NULL;
    }
    trv_reduce_kernel *kernel = listed_reduction(isa, op, dtype);
    return kernel ? kernel : listed_reduction(isa, op_on(op, dtype), stand_in(op, dtype));
}

trv_map_kernel *trv_find_convert_kernel(trv_isa isa, trv_dtype from, trv_dtype to) {
    if (!trv_dtype_is(from, TRV_KIND_PLAIN) || !trv_dtype_is(to, TRV_KIND_PLAIN)) {
        return NULL;
    }

    // Between integers, the result's sign changes no bit. Nor does the operand's, unless it widens.
    trv_dtype listed_from = from == TRV_BOOL ? TRV_U8 : from;
    trv_dtype listed_to = to;
    if (from == to || (trv_dtype_is(from, TRV_KIND_BITS) && trv_dtype_is(to, TRV_KIND_INTEGER))) {
        bool widens = trv_dtype_size(to) > trv_dtype_size(from);
        listed_from = widens ? listed_from : unsigned_of_same_size(from);
        listed_to = unsigned_of_same_size(to);
    }

    trv_map_kernel *kernel = trv_vector_kernels_of(isa)->conversions[listed_from][listed_to];
    return kernel ? kernel : trv_general_conversions[from][to];
}

trv_map_kernel *trv_find_activation_kernel(trv_isa isa, trv_activation activation) {
    return trv_vector_kernels_of(isa)->activations[activation];
}
