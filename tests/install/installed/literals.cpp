// The headers' literals, used from C++ with sizes of any integer type.
#include <cstring>

#include <trivet/trivet.h>

static bool reads(trv_type type, const char *text) {
    return std::strcmp(trv_type_describe(&type).text, text) == 0;
}

int main() {
    trv_runtime *runtime = nullptr;
    trv_builder *g = nullptr;
    if (trv_runtime_create(nullptr, &runtime) != TRV_OK || trv_builder_create(runtime, &g)) {
        return 1;
    }

    size_t rows = 2;
    trv_value *x = trv_input(g, "x", TRV_TYPE(TRV_F32, rows, 3));
    trv_value *y = trv_slice(g, x, TRV_INTS(0, 1), TRV_INTS(rows - 1, 3L), TRV_NO_INTS);

    constexpr trv_type sparse = TRV_SPARSE_TYPE(TRV_F64, 4, 5);
    static_assert(sparse.storage == TRV_SPARSE && sparse.rank == 2 && sparse.dims[1] == 5, "");
    bool is_right = reads(*trv_value_type(y), "f32[1,2]") && reads(TRV_SCALAR(TRV_I64), "i64[]");

    trv_builder_release(g);
    trv_runtime_release(runtime);
    return is_right ? 0 : 1;
}
