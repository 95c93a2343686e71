// ONNX for the few ops that the graphs here have.
#ifndef TRV_BENCH_SCALING_ONNX_WRITER_H
#define TRV_BENCH_SCALING_ONNX_WRITER_H

#include "ir/function.h"
#include "trial.h"

// For a function of f32. The bytes last as long as the trial.
trv_string write_onnx(trial *run, const trv_function *function);

#endif
