// The eager stream's speed, as lines of "NAME VALUE". bench/eager.py sets them beside JAX's.
//
//     bench_eager          on 16M elements
//     bench_eager small    a million iterations on 16 elements
//
// Times are medians, of recording the ops, running them and reading the result.
#include <math.h>
#include <sys/resource.h>

#include "bandwidth.h"
#include "timing.h"

enum {
    SIDE = 4096,
    RUNS = 15,
    CHAIN_OPS = 8,
    ITERATIONS = 1000000
};

typedef trv_value *computation(trv_builder *g, trv_value *x);

static trv_value *number(trv_builder *g, double value) {
    return trv_scalar(g, TRV_F32, value);
}

static trv_value *chain_op(trv_builder *g, trv_value *x, int index) {
    static trv_value *(*const ops[])(trv_builder *, trv_value *, trv_value *) = {trv_mul, trv_add,
                                                                                 trv_max, trv_sub};
    size_t scope = trv_scope_begin(g);
    return trv_scope_end(g, scope, ops[index % 4](g, x, number(g, 0.5 + index)));
}

static trv_value *chain(trv_builder *g, trv_value *x) {
    for (int i = 0; i < CHAIN_OPS; i++) {
        x = chain_op(g, x, i);
    }
    return x;
}

static trv_value *gelu(trv_builder *g, trv_value *x) {
    trv_value *cube = trv_mul(g, trv_mul(g, x, x), x);
    trv_value *inner = trv_add(g, x, trv_mul(g, cube, number(g, 0.044715)));
    trv_value *gate =
        trv_add(g, trv_tanh(g, trv_mul(g, inner, number(g, sqrt(M_2_PI)))), number(g, 1));
    return trv_mul(g, trv_mul(g, x, number(g, 0.5)), gate);
}

static trv_value *softmax(trv_builder *g, trv_value *x) {
    trv_value *weights =
        trv_exp(g, trv_sub(g, x, trv_reduce(g, TRV_REDUCE_MAX, x, TRV_INTS(1), true)));
    return trv_div(g, weights, trv_reduce(g, TRV_REDUCE_SUM, weights, TRV_INTS(1), true));
}

static trv_value *layer_norm(trv_builder *g, trv_value *x) {
    trv_value *centred = trv_sub(g, x, trv_mean(g, x, TRV_INTS(1), true));
    trv_value *variance = trv_mean(g, trv_mul(g, centred, centred), TRV_INTS(1), true);
    return trv_mul(g, centred, trv_rsqrt(g, trv_add(g, variance, number(g, 1e-5))));
}

static void run_fused(trv_stream *stream, trv_value *x, computation *compute) {
    trv_builder *g = trv_stream_builder(stream);
    trv_tensor *result = NULL;
    size_t scope = trv_scope_begin(g);
    require(trv_stream_read(stream, trv_scope_end(g, scope, compute(g, x)), &result));
    trv_scope_end(g, scope, NULL);
    trv_tensor_release(result);
}

// Each op runs by itself, in place after the first.
static void run_op_by_op(trv_stream *stream, trv_value *x, computation *unused) {
    (void)unused;
    trv_builder *g = trv_stream_builder(stream);
    size_t scope = trv_scope_begin(g);
    for (int i = 0; i < CHAIN_OPS; i++) {
        x = trv_scope_end(g, scope, chain_op(g, x, i));
        require(trv_stream_flush(stream));
    }
    trv_scope_end(g, scope, NULL);
}

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_ms(void (*run)(trv_stream *, trv_value *, computation *), trv_stream *stream,
                        trv_value *x, computation *compute) {
    double times[RUNS];
    for (int i = 0; i < RUNS; i++) {
        double start = trv_clock_seconds();
        run(stream, x, compute);
        times[i] = trv_clock_seconds() - start;
    }
    qsort(times, RUNS, sizeof *times, compare_times);
    return 1e3 * times[RUNS / 2];
}

static long peak_kilobytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

// Each of the chain's calls records three operations: a scalar, its broadcast and the op.
static void time_small_loop(trv_stream *stream, trv_value *x) {
    long early = 0;
    double start = trv_clock_seconds();
    for (int i = 0; i < ITERATIONS; i++) {
        run_fused(stream, x, chain);
        early = i == 1000 ? peak_kilobytes() : early;
    }
    printf("microseconds_per_call %.3f\n",
           1e6 * (trv_clock_seconds() - start) / ITERATIONS / CHAIN_OPS);
    printf("kilobytes_grown %ld\n", peak_kilobytes() - early);
}

static trv_value *random_value(trv_stream *stream, trv_session *session, trv_type type) {
    trv_tensor *tensor = random_tensor(&(timed_graph){session}, type);
    trv_value *value = trv_constant(trv_stream_builder(stream), tensor);
    trv_tensor_release(tensor);
    return value;
}

static void time_large(trv_stream *stream, trv_session *session) {
    trv_tensor *memory = random_tensor(&(timed_graph){session}, TRV_TYPE(TRV_F32, 4, SIDE, SIDE));
    double bandwidth = read_bandwidth(trv_session_runtime(session), trv_tensor_data(memory),
                                      trv_tensor_size(memory));
    printf("read_gigabytes_per_second %.2f\n", bandwidth / 1e9);
    trv_tensor_release(memory);

    trv_value *x = random_value(stream, session, TRV_TYPE(TRV_F32, SIDE, SIDE));
    printf("chain_ms %.2f\n", median_ms(run_fused, stream, x, chain));
    printf("op_by_op_ms %.2f\n", median_ms(run_op_by_op, stream, x, chain));
    printf("gelu_ms %.2f\n", median_ms(run_fused, stream, x, gelu));
    printf("softmax_ms %.2f\n", median_ms(run_fused, stream, x, softmax));
    printf("layer_norm_ms %.2f\n", median_ms(run_fused, stream, x, layer_norm));
}

int main(int count, char **arguments) {
    bool is_small = count > 1 && strcmp(arguments[1], "small") == 0;
    trv_session *session = open_session(0);
    trv_stream *stream = NULL;
    require(trv_stream_create(session, NULL, &stream));

    if (is_small) {
        time_small_loop(stream, random_value(stream, session, TRV_TYPE(TRV_F32, 4, 4)));
    } else {
        time_large(stream, session);
    }
    trv_stream_release(stream);
    trv_session_release(session);
    return 0;
}
