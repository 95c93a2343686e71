// Attention alone, on the shapes of real models.
//
//     bench_attention [THREADS [KV_TYPE [DEPTH]]]
//
// Decoding runs every layer, each on a cache of its own, so that keys and values come from memory.
// Operations count only the positions that a query sees.
#include "timing.h"

enum {
    PREFILL_TOKENS = 512
};

typedef struct model_shape {
    const char *name;
    int64_t layers;
    int64_t heads;
    int64_t kv_heads;
    int64_t size;
} model_shape;

static trv_value *counting_input(timed_graph *graph, trv_type type, int32_t first, int32_t step) {
    trv_tensor *tensor = random_tensor(graph, type);
    for (size_t i = 0; i < trv_type_elements(&type); i++) {
        ((int32_t *)trv_tensor_data(tensor))[i] = first + (int32_t)i * step;
    }
    return add_input(graph, tensor);
}

// Seconds for each layer.
static double time_paged(trv_session *session, const model_shape *model, trv_dtype dtype,
                         int64_t layers, int64_t tokens, int64_t depth) {
    timed_graph graph = start_graph(session);
    int64_t pages = (int64_t)trv_divide_up(depth + tokens, TRV_KV_BLOCK);
    trv_token_places places = {0};
    places.positions = counting_input(&graph, TRV_TYPE(TRV_I32, tokens), (int32_t)depth, 1);
    places.sequences = counting_input(&graph, TRV_TYPE(TRV_I32, tokens), 0, 0);
    places.page_table = counting_input(&graph, TRV_TYPE(TRV_I32, 1, pages), 0, 1);

    trv_type types[4];
    size_t count =
        trv_kv_cache_types(dtype, pages, model->kv_heads, 1, model->size, model->size, types);
    trv_value *x = add_input(
        &graph, random_tensor(&graph, TRV_TYPE(TRV_F32, tokens, model->heads, model->size)));
    for (int64_t layer = 0; layer < layers; layer++) {
        trv_value *tensors[4] = {NULL};
        for (size_t i = 0; i < count; i++) {
            tensors[i] = add_input(&graph, random_tensor(&graph, types[i]));
        }
        trv_kv_cache cache = {tensors[0], tensors[1], tensors[2], tensors[3]};
        x = trv_paged_attention(graph.builder, x, cache, places, NULL);
    }
    return time_output(&graph, x) / (double)layers;
}

static double prefill_gflops(trv_session *session, const model_shape *model, trv_dtype dtype,
                             int64_t depth) {
    double seen = PREFILL_TOKENS * ((double)depth + (PREFILL_TOKENS + 1) / 2.0);
    double operations = 4 * seen * (double)(model->heads * model->size);
    return operations / time_paged(session, model, dtype, 1, PREFILL_TOKENS, depth) / 1e9;
}

static void print_model(trv_session *session, const model_shape *model, trv_dtype dtype,
                        int64_t depth) {
    printf("%-13s prefill %3.0f GFLOP/s", model->name, prefill_gflops(session, model, dtype, 0));
    printf(", at depth %3.0f", prefill_gflops(session, model, dtype, depth));

    double seconds = time_paged(session, model, dtype, model->layers, 1, depth);
    size_t bytes = trv_dtype_bytes(dtype, 2 * (depth + 1) * model->kv_heads * model->size);
    printf(" | decode at depth %6.3f ms, %4.1f GB/s\n", seconds * (double)model->layers * 1e3,
           (double)bytes / seconds / 1e9);
}

static void print_encoder(trv_session *session, int64_t tokens, int64_t heads, int64_t size) {
    timed_graph graph = start_graph(session);
    trv_value *inputs[3];
    for (int i = 0; i < 3; i++) {
        trv_value *x =
            add_input(&graph, random_tensor(&graph, TRV_TYPE(TRV_F32, 1, tokens, heads, size)));
        inputs[i] = trv_transpose(graph.builder, x, TRV_INTS(0, 2, 1, 3));
    }

    double seconds = time_output(
        &graph, trv_attention(graph.builder, inputs[0], inputs[1], inputs[2], NULL, NULL));
    printf("dense, %4d tokens, %2d heads of %d: %3.0f GFLOP/s\n", (int)tokens, (int)heads,
           (int)size, 4 * (double)(tokens * tokens * heads * size) / seconds / 1e9);
}

int main(int argc, char **argv) {
    static const model_shape models[] = {
        {"SmolLM2-135M", 30, 9, 3, 64},
        {"Qwen3-0.6B", 28, 16, 8, 128},
        {"Llama-3.2-1B", 16, 32, 8, 64},
    };
    trv_session *session = open_session(argc > 1 ? strtoul(argv[1], NULL, 10) : 0);
    trv_dtype dtype = argc > 2 ? trv_dtype_from_name(argv[2]) : TRV_F16;
    int64_t depth = argc > 3 ? strtol(argv[3], NULL, 10) : 4096;

    for (size_t i = 0; i < TRV_COUNT_OF(models); i++) {
        print_model(session, &models[i], dtype, depth);
    }
    print_encoder(session, 128, 12, 32);
    print_encoder(session, 197, 12, 64);
    print_encoder(session, 1500, 6, 64);
    trv_session_release(session);
    return 0;
}
