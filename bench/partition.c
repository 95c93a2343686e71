// The time that partitioning takes as graphs grow.
#include "passes/partition.h"

#include "export/stablehlo/writer.h"
#include "timing.h"

enum {
    RUNS = 3
};

// Each node uses the one before it and another, from anywhere in the graph. One in `period` is a
// host op, so the number of segments grows with the graph.
static trv_function *build_graph(trv_runtime *runtime, size_t count, size_t period) {
    trv_builder *builder = NULL;
    trv_value **values = NULL;
    require(trv_builder_create(runtime, &builder));
    require(TRV_NEW(&runtime->allocator, values, count + 1));

    values[0] = trv_input(builder, "x", TRV_TYPE(TRV_F32, 64, 64));
    for (size_t i = 1; i <= count; i++) {
        values[i] = i % period == 0
                        ? trv_tanh(builder, values[i - 1])
                        : trv_add(builder, values[i - 1], values[trv_hash_integer(i) % i]);
    }
    trv_output(builder, "y", values[count]);

    trv_function *function = NULL;
    require(trv_builder_finish(builder, &function));
    trv_builder_release(builder);
    trv_free(&runtime->allocator, values);
    return function;
}

static void time_partition(trv_runtime *runtime, size_t count, size_t period) {
    trv_function *function = build_graph(runtime, count, period);
    trv_split_target target = {&trv_stablehlo_capabilities, {{[TRV_OP_TANH] = true}, true}};
    trv_partition partition;
    trv_arena arena;
    trv_arena_init(&arena, &runtime->allocator);

    double slowest = 0;
    for (int run = 0; run < RUNS; run++) {
        double start = trv_clock_seconds();
        require(trv_partition_function(function, &target, &arena, &partition));
        double seconds = trv_clock_seconds() - start;
        slowest = TRV_MAX(slowest, seconds);
        trv_arena_clear(&arena);
    }

    printf("%7zu nodes %7zu segments %8.1f ms %6.2f us a node\n", function->node_count,
           partition.segment_count, slowest * 1e3, slowest * 1e6 / (double)count);
    trv_function_release(function);
}

int main(void) {
    static const size_t periods[] = {1000, 20, 2};
    trv_session *session = open_session(1);
    for (size_t i = 0; i < TRV_COUNT_OF(periods); i++) {
        for (size_t count = 25000; count <= 200000; count *= 2) {
            time_partition(trv_session_runtime(session), count, periods[i]);
        }
    }
    trv_session_release(session);
    return 0;
}
