// The layers of neural networks. Each is a composite: a back end runs it as one kernel, or takes
// its decomposition into primitives.
#ifndef TRIVET_LAYERS_H
#define TRIVET_LAYERS_H

#include <trivet/graph.h>

TRV_BEGIN_DECLARATIONS

// x[..., K] times the transpose of weight[N, K], plus bias[N] unless that is NULL. `x` and the
// result are f32; the weight is f32, f16, bf16 or quantized. On the CPU, a quantized weight meets
// `x` rounded in blocks: to 16 bits for Q16, and otherwise to 8.
TRV_API trv_value *trv_linear(trv_builder *builder, trv_value *x, trv_value *weight,
                              trv_value *bias);

// The rows of table[V, W] that `ids` name, as f32. The table has a type that a weight may have.
// Ids are clamped.
TRV_API trv_value *trv_embedding(trv_builder *builder, trv_value *table, trv_value *ids);

// Both norms work along the last axis. `scale` and `bias` have its size and the dtype of `x`, and
// may be NULL.
//   rms_norm:   x / sqrt(mean(x^2) + epsilon) * scale
//   layer_norm: (x - mean(x)) / sqrt(variance(x) + epsilon) * scale + bias
TRV_API trv_value *trv_rms_norm(trv_builder *builder, trv_value *x, trv_value *scale,
                                double epsilon);
TRV_API trv_value *trv_layer_norm(trv_builder *builder, trv_value *x, trv_value *scale,
                                  trv_value *bias, double epsilon);

TRV_API trv_value *trv_softmax(trv_builder *builder, trv_value *x, int axis);

TRV_API trv_value *trv_silu(trv_builder *builder, trv_value *x);

// GELU by the error function, and by its approximation with tanh.
TRV_API trv_value *trv_gelu(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_gelu_tanh(trv_builder *builder, trv_value *x);

// These are no composites, but a few primitives each.
TRV_API trv_value *trv_relu(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_elu(trv_builder *builder, trv_value *x, double alpha);
TRV_API trv_value *trv_softplus(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_log_sigmoid(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_log_softmax(trv_builder *builder, trv_value *x, int axis);

// `slope` is broadcast, so this is PReLU too.
TRV_API trv_value *trv_leaky_relu(trv_builder *builder, trv_value *x, trv_value *slope);

// slope * x + offset, kept between 0 and 1.
TRV_API trv_value *trv_hard_sigmoid(trv_builder *builder, trv_value *x, double slope,
                                    double offset);

TRV_END_DECLARATIONS

#endif
