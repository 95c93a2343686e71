// Layers of ResNet-50, MobileNet and Whisper, each with a ReLU, in both common layouts.
//
//     bench_convolution [THREADS]
#include "timing.h"

typedef struct layer {
    int64_t height;
    int64_t width;
    int64_t features;
    int64_t filters;
    int64_t taps;
    int64_t stride;
    int64_t groups;
    int64_t dilation; // Of the input.
} layer;

static trv_type in_layout(trv_ints axes, trv_ints sizes) {
    trv_type type = {TRV_F32, TRV_DENSE, axes.count};
    for (int i = 0; i < axes.count; i++) {
        type.dims[axes.values[i]] = sizes.values[i];
    }
    return type;
}

static void print_layer(trv_session *session, const layer *shape, bool features_last) {
    int64_t rows = shape->height > 1 ? shape->taps : 1;
    int64_t features = shape->features / shape->groups;
    trv_convolution_options options;
    trv_convolution_options_init(&options);
    options.input_axes = features_last ? TRV_INTS(0, 3, 1, 2) : TRV_INTS(0, 1, 2, 3);
    options.output_axes = options.input_axes;
    options.kernel_axes = features_last ? TRV_INTS(3, 2, 0, 1) : TRV_INTS(0, 1, 2, 3);
    options.strides = TRV_INTS(shape->stride, shape->stride);
    options.padding_low = TRV_INTS(rows / 2, shape->taps / 2);
    options.padding_high = options.padding_low;
    options.input_dilation = TRV_INTS(1, shape->dilation);
    options.feature_groups = shape->groups;

    timed_graph graph = start_graph(session);
    trv_type input =
        in_layout(options.input_axes, TRV_INTS(1, shape->features, shape->height, shape->width));
    trv_tensor *kernel =
        random_tensor(&graph, in_layout(options.kernel_axes,
                                        TRV_INTS(shape->filters, features, rows, shape->taps)));
    trv_value *x = add_input(&graph, random_tensor(&graph, input));
    x = trv_convolution(graph.builder, x, trv_constant(graph.builder, kernel), &options);
    trv_tensor_release(kernel);

    size_t products =
        trv_type_elements(trv_value_type(x)) * features * rows * shape->taps / shape->dilation;
    double seconds = time_output(&graph, trv_relu(graph.builder, x));
    printf(" | %s %6.3f ms %3.0f GFLOP/s", features_last ? "NHWC" : "NCHW", seconds * 1e3,
           2 * (double)products / seconds / 1e9);
}

int main(int argc, char **argv) {
    static const layer layers[] = {
        {224, 224, 3, 64, 7, 2, 1, 1},    {56, 56, 64, 64, 3, 1, 1, 1},
        {56, 56, 64, 256, 1, 1, 1, 1},    {56, 56, 128, 128, 3, 2, 1, 1},
        {28, 28, 512, 128, 1, 1, 1, 1},   {14, 14, 256, 256, 3, 1, 1, 1},
        {14, 14, 256, 1024, 1, 1, 1, 1},  {7, 7, 512, 512, 3, 1, 1, 1},
        {7, 7, 2048, 512, 1, 1, 1, 1},    {28, 28, 256, 256, 3, 1, 32, 1},
        {112, 112, 96, 96, 3, 2, 96, 1},  {56, 56, 144, 144, 3, 1, 144, 1},
        {14, 14, 576, 576, 3, 1, 576, 1}, {1, 3000, 384, 384, 3, 2, 1, 1},
        {1, 500, 256, 128, 16, 1, 1, 8},
    };
    trv_session *session = open_session(argc > 1 ? strtoul(argv[1], NULL, 10) : 0);

    for (const layer *shape = layers; shape < layers + TRV_COUNT_OF(layers); shape++) {
        printf("%3dx%-4d %4d to %4d, %2d taps, stride %d, %3d groups, dilation %d",
               (int)shape->height, (int)shape->width, (int)shape->features, (int)shape->filters,
               (int)shape->taps, (int)shape->stride, (int)shape->groups, (int)shape->dilation);
        print_layer(session, shape, false);
        print_layer(session, shape, true);
        printf("\n");
    }
    trv_session_release(session);
    return 0;
}
