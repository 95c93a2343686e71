#include "llm/models/agreement.h"

#include "base/arithmetic.h"
#include "base/hash.h"
#include "base/number.h"

// Of each tensor's middle. Training changes nearly every weight, so this tells two checkpoints of
// one shape apart without reading either.
#define SAMPLE_BYTES 256

typedef struct description {
    char model[160];
    char options[160];
} description;

// Unlike the archive's fingerprint, it is the same for copies of the files, however they are cut.
static uint64_t hash_tensors(const trv_archive *tensors) {
    uint64_t sum = 0;
    for (size_t i = 0; i < tensors->entries.count; i++) {
        const trv_archive_entry *entry = &tensors->entries.items[i];
        size_t size = trv_type_bytes(&entry->type);
        const char *data = entry->file->bytes.data + entry->offset;

        uint64_t hash = trv_hash(entry->type.dtype, entry->name.data, entry->name.size);
        hash = trv_hash(hash, entry->type.dims, (size_t)entry->type.rank * sizeof(int64_t));
        sum += trv_hash(hash, data + size / 2, TRV_MIN(SAMPLE_BYTES, size - size / 2));
        trv_file_evict(entry->file, data, size);
    }
    return sum;
}

static trv_status describe(const trv_runtime *runtime, const trv_checkpoint *checkpoint,
                           const trv_model_options *options, description *out) {
    const trv_model_config *config = &checkpoint->config;
    uint64_t hash = 0;
    TRV_TRY(trv_checkpoint_hash_settings(checkpoint, hash_tensors(checkpoint->tensors), &hash));

    trv_format(out->model, sizeof out->model, "%s of %lld layers and width %lld, checksum %016llx",
               checkpoint->family->model_type, (long long)config->layer_count,
               (long long)config->hidden_size, (unsigned long long)hash);

    // Kernel tiers may round differently, and the ranks would then sample different tokens.
    trv_format(out->options, sizeof out->options,
               "weights %s, KV %s, a %s context of %zu and TRIVET_ISA=%s",
               options->weight_dtype ? trv_dtype_name(options->weight_dtype) : "as stored",
               trv_dtype_name(options->kv_dtype),
               options->shapes == TRV_SHAPES_STATIC ? "static" : "dynamic", options->context_length,
               trv_runtime_isa(runtime));
    return TRV_OK;
}

static trv_status compare(const trv_checkpoint *checkpoint, const description *own,
                          const description *first) {
    TRV_REQUIRE(strcmp(own->model, first->model) == 0, TRV_INVALID_ARGUMENT,
                "%s is not the model of rank 0: expected %s, found %s", checkpoint->path,
                first->model, own->model);
    TRV_REQUIRE(strcmp(own->options, first->options) == 0, TRV_INVALID_ARGUMENT,
                "the model's options differ from those of rank 0: expected %s, found %s",
                first->options, own->options);
    return TRV_OK;
}

trv_status trv_ranks_compare_models(trv_session *session, const trv_checkpoint *checkpoint,
                                    const trv_model_options *options) {
    trv_communicator *communicator = trv_session_communicator(session);
    description own = {0};
    trv_status status = describe(trv_session_runtime(session), checkpoint, options, &own);
    TRV_TRY(trv_communicator_agree(communicator, "describing a model", status));

    description first = own;
    TRV_TRY(trv_communicator_broadcast(communicator, 0, &first, sizeof first));
    return trv_communicator_agree(communicator, "comparing models",
                                  compare(checkpoint, &own, &first));
}
