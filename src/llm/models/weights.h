// A checkpoint's tensors as values of a graph, checked against the shapes that its config implies.
//
// Tensors go by the names of family.h. Like the op functions, these give NULL on an error, and
// leave it in the builder.
#ifndef TRV_LLM_MODELS_WEIGHTS_H
#define TRV_LLM_MODELS_WEIGHTS_H

#include "ir/builder.h"
#include "llm/models/checkpoint.h"
#include "llm/models/share.h"

// Shared by the functions of a module, so that they hold the same tensors.
typedef struct trv_weights {
    const trv_checkpoint *checkpoint;
    trv_runtime *runtime;
    trv_dtype dtype;             // That matrices are converted to, or TRV_DTYPE_NONE.
    trv_job job;                 // One rank, unless it is set before any graph is built.
    const char *prefix;          // Of the text model's Hugging Face names.
    struct trv_weight_use *uses; // One for each of the checkpoint's tensors.
    uint64_t parameter_count;    // Of the tensors used so far, and their bytes once converted.
    uint64_t bytes;
} trv_weights;

#define TRV_NO_LAYER (-1)

// Where names are looked up, and where their values go.
typedef struct trv_weight_scope {
    trv_weights *weights;
    trv_builder *builder;
    int64_t layer;
} trv_weight_scope;

// What it allocates lives as long as the checkpoint.
TRV_MUST_USE trv_status trv_weights_init(const trv_checkpoint *checkpoint, trv_runtime *runtime,
                                         trv_dtype dtype, trv_weights *out_weights);

// Fails if a layer has a tensor that no graph took, since the config then describes another model.
TRV_MUST_USE trv_status trv_weights_check_all_used(const trv_weights *weights);

bool trv_weight_exists(trv_weight_scope scope, const char *name);

// Accepts that the checkpoint may hold a weight and a bias of that name which are not needed.
void trv_weight_skip(trv_weight_scope scope, const char *name);

// For trv_linear: a part of a matrix, in the type that was asked for. Nothing else of it is read.
// Blocks cannot be cut, so `columns` is widened to whole ones.
trv_value *trv_weight_part(trv_weight_scope scope, const char *name, trv_share rows,
                           trv_share *columns);

// The columns in one of a matrix's blocks, as it is stored or converted: 1 for floats.
int64_t trv_weight_block(trv_weight_scope scope, const char *name, int64_t columns);

// For trv_embedding. It stays as stored, so that only the rows that are read take memory.
trv_value *trv_weight_table(trv_weight_scope scope, const char *name, int64_t rows,
                            int64_t columns);

// This rank's rows of the matrix that gives the logits, and all of that matrix as a table.
trv_value *trv_weight_output(trv_weight_scope scope);
trv_value *trv_weight_output_table(trv_weight_scope scope);

// The table of the tokens: all of it or, if it is the output matrix too, this rank's rows of that.
trv_value *trv_weight_token_table(trv_weight_scope scope);

// As f32, with `offset` added.
trv_value *trv_weight_vector(trv_weight_scope scope, const char *name, int64_t size, double offset);

// NULL without an error if there is to be none: see trv_model_config.
trv_value *trv_weight_bias(trv_weight_scope scope, const char *name, int64_t size, bool is_wanted);

// A vector that is not trained, whose Hugging Face name has no ".weight". NULL without an error if
// it is absent and not required.
trv_value *trv_weight_buffer(trv_weight_scope scope, const char *name, trv_dtype dtype,
                             int64_t size, bool is_required);

#endif
