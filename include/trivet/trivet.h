// The whole public API.
#ifndef TRIVET_TRIVET_H
#define TRIVET_TRIVET_H

#include <trivet/arrays.h>
#include <trivet/attention.h>
#include <trivet/collectives.h>
#include <trivet/communicator.h>
#include <trivet/control.h>
#include <trivet/convolution.h>
#include <trivet/custom.h>
#include <trivet/device.h>
#include <trivet/einsum.h>
#include <trivet/elementwise.h>
#include <trivet/event.h>
#include <trivet/export.h>
#include <trivet/graph.h>
#include <trivet/images.h>
#include <trivet/indexing.h>
#include <trivet/layers.h>
#include <trivet/linear_algebra.h>
#include <trivet/load.h>
#include <trivet/npy.h>
#include <trivet/onnx.h>
#include <trivet/ops.h>
#include <trivet/parallel.h>
#include <trivet/random.h>
#include <trivet/reduction.h>
#include <trivet/runtime.h>
#include <trivet/session.h>
#include <trivet/sorting.h>
#include <trivet/sparse.h>
#include <trivet/sparse_ops.h>
#include <trivet/status.h>
#include <trivet/stream.h>
#include <trivet/tensor.h>
#include <trivet/type.h>

// The build defines this for its users if it was made with TRIVET_TEXT=OFF.
#ifndef TRV_WITHOUT_TEXT
#include <trivet/chat.h>
#include <trivet/context.h>
#include <trivet/encoder.h>
#include <trivet/generation.h>
#include <trivet/model.h>
#include <trivet/sampling.h>
#include <trivet/tokenizer.h>
#endif

#endif
