// The semirings' table, and the operations on scalars that no inner loop needs.
#include "sparse/algebra.h"

#include "base/arithmetic.h"

static const struct {
    const char *name;
    trv_combiner sum;
    trv_combiner product;
} semirings[] = {
    [TRV_PLUS_TIMES] = {"plus.times", TRV_COMBINE_ADD, TRV_COMBINE_MUL},
    [TRV_MIN_PLUS] = {"min.plus", TRV_COMBINE_MIN, TRV_COMBINE_ADD},
    [TRV_MAX_TIMES] = {"max.times", TRV_COMBINE_MAX, TRV_COMBINE_MUL},
    [TRV_MAX_MIN] = {"max.min", TRV_COMBINE_MAX, TRV_COMBINE_MIN},
    [TRV_OR_AND] = {"or.and", TRV_COMBINE_OR, TRV_COMBINE_AND},
};

const char *trv_semiring_name(trv_semiring semiring) {
    return (unsigned)semiring < TRV_COUNT_OF(semirings) ? semirings[semiring].name : "unknown";
}

trv_status trv_semiring_from_name(const char *name, trv_semiring *out_semiring) {
    TRV_REQUIRE_ARGUMENT(out_semiring);
    *out_semiring = TRV_PLUS_TIMES;
    TRV_REQUIRE_ARGUMENT(name);

    for (size_t i = 0; i < TRV_COUNT_OF(semirings); i++) {
        if (trv_string_is_any_case(trv_string_of(name), semirings[i].name)) {
            *out_semiring = (trv_semiring)i;
            return TRV_OK;
        }
    }
    return trv_fail(TRV_INVALID_ARGUMENT,
                    "expected the semiring plus.times, min.plus, max.times, max.min or or.and, "
                    "found '%s'",
                    name);
}

trv_algebra trv_algebra_of(trv_semiring semiring, trv_dtype dtype) {
    return (trv_algebra){dtype, semirings[semiring].sum, semirings[semiring].product, false};
}

// Each type's place here is above those that it takes in.
static const trv_dtype sparse_dtypes[] = {TRV_BOOL, TRV_I32, TRV_I64, TRV_F32, TRV_F64};

static size_t height_of(trv_dtype dtype) {
    if (trv_dtype_is(dtype, TRV_KIND_FLOAT)) {
        return dtype == TRV_F64 ? 4 : 3;
    }
    if (trv_dtype_is(dtype, TRV_KIND_INTEGER)) {
        return dtype == TRV_U32 || trv_dtype_size(dtype) == 8 ? 2 : 1;
    }
    return 0;
}

bool trv_dtype_is_sparse(trv_dtype dtype) {
    return sparse_dtypes[height_of(dtype)] == dtype;
}

trv_dtype trv_dtype_join(trv_dtype a, trv_dtype b) {
    return sparse_dtypes[TRV_MAX(height_of(a), height_of(b))];
}

trv_status trv_combiner_of(int64_t reduction, trv_combiner *out_combiner) {
    TRV_REQUIRE(reduction != TRV_REDUCE_XOR, TRV_UNSUPPORTED,
                "a sparse tensor cannot be reduced with xor");
    TRV_REQUIRE(reduction >= TRV_REDUCE_SUM && reduction <= TRV_REDUCE_OR, TRV_INVALID_ARGUMENT,
                "%lld is not a reduction", (long long)reduction);
    *out_combiner = (trv_combiner)reduction;
    return TRV_OK;
}

trv_status trv_combined_dtype(trv_combiner combiner, trv_dtype joined, trv_dtype asked,
                              trv_dtype *out_dtype) {
    TRV_REQUIRE((unsigned)combiner <= TRV_COMBINE_DIV, TRV_INVALID_ARGUMENT, "%d is not a combiner",
                (int)combiner);
    bool is_logical = combiner == TRV_COMBINE_AND || combiner == TRV_COMBINE_OR;
    TRV_REQUIRE(!is_logical || !asked || asked == TRV_BOOL, TRV_INVALID_ARGUMENT,
                "and and or give bool, not %s", trv_dtype_name(asked));
    *out_dtype = is_logical ? TRV_BOOL : asked ? asked : joined;
    return TRV_OK;
}

trv_datum trv_datum_cast(trv_dtype from, trv_datum value, trv_dtype to) {
    trv_cell cell = {0};
    if (trv_dtype_is(from, TRV_KIND_FLOAT)) {
        trv_element_set_f64(to, &cell, 0, from == TRV_F32 ? value.f32 : value.f64);
    } else {
        trv_element_set_i64(to, &cell, 0, value.integer);
    }
    return trv_datum_get(to, &cell, 0);
}

void trv_data_fill(trv_dtype dtype, void *values, size_t start, size_t end, trv_datum value) {
    trv_cell cell = {.i64 = 0};
    trv_datum_set(dtype, &cell, 0, value);
    size_t size = trv_dtype_size(dtype);
    if (cell.i64 == 0 && end > start) {
        memset((char *)values + start * size, 0, (end - start) * size);
        return;
    }

    for (size_t at = start; at < end; at++) {
        trv_datum_set(dtype, values, at, value);
    }
}

trv_number_text trv_datum_text(trv_dtype dtype, trv_datum value) {
    if (dtype == TRV_F64) {
        return trv_format_f64(value.f64);
    }

    trv_number_text result = {{0}};
    if (dtype != TRV_F32) {
        trv_format(result.text, sizeof result.text, "%lld", (long long)value.integer);
        return result;
    }

    for (int digits = 6; digits <= 9; digits++) {
        double read_back = 0;
        trv_format(result.text, sizeof result.text, "%.*g", digits, value.f32);
        if (trv_parse_f64(trv_string_of(result.text), &read_back) &&
            (float)read_back == value.f32) {
            break;
        }
    }
    return result;
}
