// Matrix products through the whole compiler: large ones in GOP/s, and a tiny MLP in microseconds.
//
//     bench_products [THREADS [NAME]]

#include "tensor/tensor.h"
#include "timing.h"

enum {
    ROUNDS = 15
};

// `layers` products of [tokens, depth] by [depth, rows], with a bias and a ReLU between them.
typedef struct product {
    const char *name;
    trv_dtype dtype;
    int64_t tokens;
    int64_t depth;
    int64_t rows;
    bool is_constant;
    int layers;
} product;

static const product products[] = {
    {"f32 1024^3", TRV_F32, 1024, 1024, 1024, false, 1},
    {"f32 1024^3, constant", TRV_F32, 1024, 1024, 1024, true, 1},
    {"bf16 1024^3", TRV_BF16, 1024, 1024, 1024, false, 1},
    {"f32 128x384x1536, constant", TRV_F32, 128, 384, 1536, true, 1},
    {"f32 128^3", TRV_F32, 128, 128, 128, false, 1},
    {"f32 8192x64x64", TRV_F32, 8192, 64, 64, false, 1},
    {"f32 64x8192x64", TRV_F32, 64, 8192, 64, false, 1},
    {"f32 matrix-vector 2048^2", TRV_F32, 2048, 2048, 1, false, 1},
    {"f32 vector-matrix 2048^2", TRV_F32, 1, 2048, 2048, false, 1},
    {"f64 512^3", TRV_F64, 512, 512, 512, false, 1},
    {"i32 512^3", TRV_I32, 512, 512, 512, false, 1},
    {"f32 MLP, 3 layers of 64", TRV_F32, 1, 64, 64, true, 3},
};

static trv_tensor *filled(trv_runtime *runtime, trv_type type) {
    trv_tensor *tensor = NULL;
    require(trv_tensor_allocate(runtime, &type, &tensor));
    for (size_t i = 0; i < trv_type_elements(&type); i++) {
        trv_element_set_f64(type.dtype, tensor->data, i, (double)(i % 19) / 4 - 2);
    }
    return tensor;
}

static trv_executable *compile(trv_session *session, const product *job,
                               trv_tensor *const *operands) {
    timed_graph graph = start_graph(session);
    trv_builder *builder = graph.builder;
    trv_value *x = trv_input(builder, "x", operands[0]->type);
    trv_value *matrix = job->is_constant ? trv_constant(builder, operands[1])
                                         : trv_input(builder, "matrix", operands[1]->type);

    for (int layer = 0; layer < job->layers; layer++) {
        x = trv_matmul(builder, x, matrix);
        x = job->layers > 1 ? trv_add(builder, x, trv_constant(builder, operands[2])) : x;
        x = layer + 1 < job->layers ? trv_relu(builder, x) : x;
    }

    trv_executable *executable = compile_output(&graph, x);
    trv_builder_release(builder);
    return executable;
}

static void measure(trv_session *session, const product *job) {
    trv_runtime *runtime = trv_session_runtime(session);
    trv_tensor *tensors[] = {
        filled(runtime, TRV_TYPE(job->dtype, job->tokens, job->depth)),
        filled(runtime, TRV_TYPE(job->dtype, job->depth, job->rows)),
        filled(runtime, TRV_TYPE(job->dtype, job->rows)),
        filled(runtime, TRV_TYPE(job->dtype, job->tokens, job->rows)),
    };
    trv_executable *executable = compile(session, job, tensors);

    double operations = 2.0 * job->layers * (double)(job->tokens * job->depth * job->rows);
    int repeats = (int)(5e7 / operations) + 1;
    double seconds[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        double start = trv_clock_seconds();
        for (int i = 0; i < repeats; i++) {
            require(trv_executable_run(executable, tensors, job->is_constant ? 1 : 2, &tensors[3],
                                       1, NULL));
        }
        seconds[round] = (trv_clock_seconds() - start) / repeats;
    }

    double median = median_of(seconds, ROUNDS);
    printf("%-28s %10.2f us %7.1f GOP/s\n", job->name, median * 1e6, operations / median / 1e9);

    trv_executable_release(executable);
    for (size_t i = 0; i < TRV_COUNT_OF(tensors); i++) {
        trv_tensor_release(tensors[i]);
    }
}

int main(int argc, char **argv) {
    trv_session *session = open_session(argc > 1 ? strtoul(argv[1], NULL, 10) : 0);
    for (size_t i = 0; i < TRV_COUNT_OF(products); i++) {
        if (argc < 3 || strcmp(argv[2], products[i].name) == 0) {
            measure(session, &products[i]);
        }
    }

    trv_session_release(session);
    return 0;
}
