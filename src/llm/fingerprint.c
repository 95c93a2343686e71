// What tells one model from another, so that a saved context is restored only into its own.
#include "base/hash.h"
#include "ir/function.h"
#include "llm/model.h"
#include "tensor/tensor.h"

// Piece by piece, so that a table that is only looked up in does not become resident.
static uint64_t hash_tensor(uint64_t hash, const trv_tensor *tensor) {
    const size_t piece = (size_t)1 << 24;
    for (size_t start = 0; start < tensor->size; start += piece) {
        size_t size = TRV_MIN(piece, tensor->size - start);
        hash = trv_hash(hash, (const char *)tensor->data + start, size);
        trv_tensor_evict(tensor, start, size);
    }
    return hash;
}

// The builder has bounded the nesting of regions.
static uint64_t hash_constants(uint64_t hash, const trv_function *function) {
    for (size_t i = 0; i < function->node_count; i++) {
        const trv_node *node = function->nodes[i];
        if (node->op == TRV_OP_CONSTANT) {
            hash = hash_tensor(hash, trv_match_constant(node->outputs));
        }
        for (size_t region = 0; region < node->region_count; region++) {
            hash = hash_constants(hash, node->regions[region].function);
        }
    }
    return hash;
}

static trv_status compute_fingerprint(const trv_model *model, uint64_t *out_fingerprint) {
    const trv_module *module = trv_executable_module(model->info.executable);
    trv_tensor *listing = NULL;
    TRV_TRY(trv_module_print(module, &listing));
    uint64_t hash = trv_hash(0, listing->data, listing->size);
    trv_tensor_release(listing);

    const trv_function *previous = NULL;
    for (size_t i = 0; trv_module_function_name(module, i); i++) {
        const trv_function *function = trv_module_find(module, trv_module_function_name(module, i));
        hash = function == previous ? hash : hash_constants(hash, function);
        previous = function;
    }
    *out_fingerprint = hash | 1;
    return TRV_OK;
}

trv_status trv_model_fingerprint(trv_model *model, uint64_t *out_fingerprint) {
    *out_fingerprint = atomic_load(&model->fingerprint);
    if (*out_fingerprint == 0) {
        TRV_TRY(compute_fingerprint(model, out_fingerprint));
        atomic_store(&model->fingerprint, *out_fingerprint);
    }
    return TRV_OK;
}
