#include "llm/models/weights.h"

#include "base/arithmetic.h"
#include "base/number.h"

#include <trivet/elementwise.h>
#include <trivet/ops.h>

struct trv_weight_use {
    trv_tensor *tensor; // NULL until it is first used.
    bool is_skipped;
};

typedef struct stored_name {
    char text[160];
} stored_name;

// The name under which the checkpoint would hold a tensor. `suffix` is ".weight", ".bias" or "".
static stored_name name_in_file(trv_weight_scope scope, const char *name, const char *suffix) {
    const trv_checkpoint *checkpoint = scope.weights->checkpoint;
    const char *prefix = scope.weights->prefix;
    const char *layers = "blk";
    const char *own = checkpoint->gguf ? NULL : trv_family_tensor_name(checkpoint->family, name);
    if (own) {
        layers = trv_family_tensor_name(checkpoint->family, layers);
        name = own;
    }
    if (name[0] == '/') {
        prefix = strcmp(prefix, "language_model.model.") == 0 ? "language_model." : "";
        name++;
    }

    stored_name stored;
    if (scope.layer == TRV_NO_LAYER) {
        trv_format(stored.text, sizeof stored.text, "%s%s%s", prefix, name, suffix);
    } else {
        trv_format(stored.text, sizeof stored.text, "%s%s.%lld.%s%s", prefix, layers,
                   (long long)scope.layer, name, suffix);
    }
    return stored;
}

// Checkpoints that came from TensorFlow call a norm's weight and bias gamma and beta.
static const trv_archive_entry *find(trv_weight_scope scope, const char *name, const char *suffix) {
    const char *suffixes[] = {suffix, strcmp(suffix, ".bias") == 0 ? ".beta" : ".gamma"};
    const trv_archive_entry *entry = NULL;
    for (size_t i = 0; i < TRV_COUNT_OF(suffixes) && !entry; i++) {
        stored_name stored = name_in_file(scope, name, suffixes[i]);
        entry = trv_archive_find(scope.weights->checkpoint->tensors, trv_string_of(stored.text));
    }
    return entry;
}

static struct trv_weight_use *use_of(const trv_weights *weights, const trv_archive_entry *entry) {
    return &weights->uses[entry - weights->checkpoint->tensors->entries.items];
}

bool trv_weight_exists(trv_weight_scope scope, const char *name) {
    return find(scope, name, ".weight") != NULL;
}

void trv_weight_skip(trv_weight_scope scope, const char *name) {
    const trv_archive_entry *entries[] = {find(scope, name, ".weight"), find(scope, name, ".bias")};
    for (size_t i = 0; i < TRV_COUNT_OF(entries); i++) {
        if (entries[i]) {
            use_of(scope.weights, entries[i])->is_skipped = true;
        }
    }
}

// The prefix depends on the class that saved the model, and on the version of transformers.
static const char *find_prefix(trv_weights *weights) {
    static const char *const prefixes[] = {
        "model.",          "model.language_model.", "language_model.model.",
        "language_model.", "transformer.",          ""};
    trv_weight_scope scope = {weights, NULL, TRV_NO_LAYER};
    for (size_t i = 0; i < TRV_COUNT_OF(prefixes); i++) {
        weights->prefix = prefixes[i];
        if (trv_weight_exists(scope, "token_embd") || trv_weight_exists(scope, "output_norm")) {
            return prefixes[i];
        }
    }
    return prefixes[0];
}

trv_status trv_weights_init(const trv_checkpoint *checkpoint, trv_runtime *runtime, trv_dtype dtype,
                            trv_weights *out_weights) {
    *out_weights = (trv_weights){checkpoint, runtime, dtype, .job = {0, 1}};
    out_weights->prefix = checkpoint->gguf ? "" : find_prefix(out_weights);
    return TRV_NEW(&checkpoint->arena->allocator, out_weights->uses,
                   checkpoint->tensors->entries.count);
}

// Older versions of transformers saved these, which follow from the config.
static bool is_derived(trv_string name) {
    return trv_string_ends_with(name, ".inv_freq") || trv_string_ends_with(name, ".attn.bias") ||
           trv_string_ends_with(name, ".attn.masked_bias");
}

trv_status trv_weights_check_all_used(const trv_weights *weights) {
    const trv_checkpoint *checkpoint = weights->checkpoint;
    const char *layers =
        checkpoint->gguf ? "blk" : trv_family_tensor_name(checkpoint->family, "blk");

    for (size_t i = 0; i < checkpoint->tensors->entries.count; i++) {
        trv_string name = checkpoint->tensors->entries.items[i].name;
        trv_cursor rest = {name};
        bool is_in_layer = trv_cursor_accept(&rest, weights->prefix) &&
                           trv_cursor_accept(&rest, layers) && trv_cursor_accept(&rest, ".");
        TRV_REQUIRE(!is_in_layer || weights->uses[i].tensor || weights->uses[i].is_skipped ||
                        is_derived(name),
                    TRV_INVALID_DATA,
                    "tensor %.*s has no place in the %s model of %lld layers that the config "
                    "describes",
                    TRV_SHOW(name), checkpoint->family->model_type,
                    (long long)checkpoint->config.layer_count);
    }
    return TRV_OK;
}

static trv_status check_entry(const trv_archive_entry *entry, const char *name, trv_ints dims,
                              trv_kind kinds) {
    TRV_REQUIRE(entry, TRV_INVALID_DATA, "tensor %s is missing", name);
    trv_ints found = trv_type_dims(&entry->type);
    TRV_REQUIRE(trv_ints_equal(&found, &dims), TRV_INVALID_DATA,
                "tensor %s: expected the shape %s, which the config implies, found %s", name,
                TRV_SHOW_INTS(&dims), TRV_SHOW_INTS(&found));
    TRV_REQUIRE(trv_dtype_is(entry->type.dtype, kinds), TRV_UNSUPPORTED,
                "tensor %s: expected %s, found %s", name,
                kinds & TRV_KIND_FLOAT ? "floats" : "integers", trv_dtype_name(entry->type.dtype));
    return TRV_OK;
}

// NULL if the builder has failed, now or before.
static const trv_archive_entry *require(trv_weight_scope scope, const char *name,
                                        const char *suffix, trv_ints dims, trv_kind kinds) {
    const trv_archive_entry *entry = find(scope, name, suffix);
    trv_status status = check_entry(entry, name_in_file(scope, name, suffix).text, dims, kinds);
    return trv_builder_check(scope.builder, status) ? NULL : entry;
}

// Hands over the tensor that stands for an entry, which will be held as `dtype`.
static trv_status record(trv_weights *weights, const trv_archive_entry *entry, trv_tensor *tensor,
                         trv_dtype dtype) {
    TRV_TRY(trv_tensor_give(tensor, weights->checkpoint->arena));
    use_of(weights, entry)->tensor = tensor;
    weights->parameter_count += trv_type_elements(&entry->type);
    weights->bytes += trv_dtype_bytes(dtype, trv_type_elements(&entry->type));
    return TRV_OK;
}

static trv_status map_matrix(trv_weights *weights, const trv_archive_entry *entry,
                             trv_dtype dtype) {
    trv_tensor *tensor = NULL;
    TRV_TRY(
        trv_tensor_from_file(weights->runtime, &entry->type, entry->file, entry->offset, &tensor));
    return record(weights, entry, tensor, dtype);
}

// The first of `wanted` and Q8_0 whose blocks fill a row, or else the stored type. Q16 is asked
// for its precision, so Q8_0 does not stand in for it.
static trv_dtype fitting_dtype(trv_dtype wanted, trv_dtype stored, int64_t columns) {
    if (wanted != TRV_DTYPE_NONE && columns % trv_dtypes[wanted].block_elements == 0) {
        return wanted;
    }
    bool is_float = trv_dtype_is(stored, TRV_KIND_FLOAT);
    if (wanted != TRV_DTYPE_NONE && wanted != TRV_Q16 && is_float &&
        columns % trv_dtypes[TRV_Q8_0].block_elements == 0) {
        return TRV_Q8_0;
    }
    return stored == TRV_F64 ? TRV_F32 : stored;
}

// The larger block is a multiple of the smaller.
static int64_t block_of(trv_dtype wanted, trv_dtype stored, int64_t columns) {
    return TRV_MAX(trv_dtypes[stored].block_elements,
                   trv_dtypes[fitting_dtype(wanted, stored, columns)].block_elements);
}

int64_t trv_weight_block(trv_weight_scope scope, const char *name, int64_t columns) {
    const trv_archive_entry *entry = find(scope, name, ".weight");
    return entry ? block_of(scope.weights->dtype, entry->type.dtype, columns) : 1;
}

static trv_share widen_to_blocks(trv_share share, int64_t block) {
    int64_t start = share.start / block * block;
    int64_t end = (share.start + share.count + block - 1) / block * block;
    return (trv_share){start, end - start, share.total};
}

// The transpose, the cut and the conversion cost nothing of their own: a back end does them as it
// packs.
static trv_value *load_matrix(trv_weight_scope scope, const char *name, trv_share rows,
                              trv_share *columns, trv_dtype wanted) {
    bool is_transposed =
        scope.layer != TRV_NO_LAYER && scope.weights->checkpoint->config.has_transposed_layers;
    trv_ints dims =
        is_transposed ? TRV_INTS(columns->total, rows.total) : TRV_INTS(rows.total, columns->total);
    const trv_archive_entry *entry =
        require(scope, name, ".weight", dims, TRV_KIND_FLOAT | TRV_KIND_QUANTIZED);
    if (!entry) {
        return NULL;
    }

    trv_dtype dtype = fitting_dtype(wanted, entry->type.dtype, columns->total);
    struct trv_weight_use *use = use_of(scope.weights, entry);
    if (!use->tensor && trv_builder_check(scope.builder, map_matrix(scope.weights, entry, dtype))) {
        return NULL;
    }

    trv_value *matrix = trv_constant(scope.builder, use->tensor);
    if (is_transposed) {
        matrix = trv_transpose(scope.builder, matrix, TRV_INTS(1, 0));
    }

    *columns = widen_to_blocks(*columns, block_of(wanted, entry->type.dtype, columns->total));
    matrix =
        trv_slice(scope.builder, matrix, TRV_INTS(rows.start, columns->start),
                  TRV_INTS(rows.start + rows.count, columns->start + columns->count), TRV_NO_INTS);
    return dtype == entry->type.dtype ? matrix : trv_convert(scope.builder, matrix, dtype);
}

static trv_value *load_rows(trv_weight_scope scope, const char *name, trv_share rows,
                            int64_t columns, trv_dtype wanted) {
    trv_share all = trv_share_whole(columns);
    return load_matrix(scope, name, rows, &all, wanted);
}

trv_value *trv_weight_part(trv_weight_scope scope, const char *name, trv_share rows,
                           trv_share *columns) {
    return load_matrix(scope, name, rows, columns, scope.weights->dtype);
}

trv_value *trv_weight_table(trv_weight_scope scope, const char *name, int64_t rows,
                            int64_t columns) {
    return load_rows(scope, name, trv_share_whole(rows), columns, TRV_DTYPE_NONE);
}

// A tied pair is saved under either of its names, and sometimes under both.
static const char *tied_name(trv_weight_scope scope, const char *name, const char *other) {
    bool is_tied = scope.weights->checkpoint->config.has_tied_output;
    return is_tied && !trv_weight_exists(scope, name) && trv_weight_exists(scope, other) ? other
                                                                                         : name;
}

trv_value *trv_weight_output_table(trv_weight_scope scope) {
    const trv_model_config *config = &scope.weights->checkpoint->config;
    return trv_weight_table(scope, tied_name(scope, "output", "token_embd"),
                            config->vocabulary_size, config->hidden_size);
}

trv_value *trv_weight_output(trv_weight_scope scope) {
    // Errors here go straight into the logits, so this matrix keeps at least six bits.
    trv_dtype dtype = scope.weights->dtype;
    if (trv_dtype_is(dtype, TRV_KIND_QUANTIZED) && dtype != TRV_Q8_0 && dtype != TRV_Q16) {
        dtype = TRV_Q6_K;
    }

    const trv_model_config *config = &scope.weights->checkpoint->config;
    trv_share rows = trv_share_vocabulary(scope.weights->job, config->vocabulary_size);
    return load_rows(scope, tied_name(scope, "output", "token_embd"), rows, config->hidden_size,
                     dtype);
}

trv_value *trv_weight_token_table(trv_weight_scope scope) {
    const char *name = tied_name(scope, "token_embd", "output");
    if (strcmp(name, tied_name(scope, "output", "token_embd")) == 0) {
        return trv_weight_output(scope);
    }

    const trv_model_config *config = &scope.weights->checkpoint->config;
    return trv_weight_table(scope, name, config->vocabulary_size, config->hidden_size);
}

// Vectors are small. A copy in their final type leaves nothing to fold, and nothing that keeps the
// file mapped once the matrices are packed.
static trv_status copy_vector(trv_weights *weights, const trv_archive_entry *entry, trv_dtype dtype,
                              double offset) {
    trv_tensor *stored = NULL;
    TRV_TRY(
        trv_tensor_from_file(weights->runtime, &entry->type, entry->file, entry->offset, &stored));

    trv_type type = trv_type_with_dtype(&entry->type, dtype);
    trv_tensor *copy = NULL;
    trv_status status = trv_tensor_allocate(weights->runtime, &type, &copy);
    for (int64_t i = 0; !status && i < type.dims[0]; i++) {
        double element = trv_element_get_f64(entry->type.dtype, stored->data, i);
        trv_element_set_f64(dtype, copy->data, i, element + offset);
    }
    trv_tensor_release(stored);
    return status ? status : record(weights, entry, copy, dtype);
}

static trv_value *load_vector(trv_weight_scope scope, const char *name, const char *suffix,
                              trv_type type, double offset) {
    trv_kind kinds = trv_dtype_is(type.dtype, TRV_KIND_FLOAT) ? TRV_KIND_FLOAT : TRV_KIND_INTEGER;
    const trv_archive_entry *entry = require(scope, name, suffix, trv_type_dims(&type), kinds);
    if (!entry) {
        return NULL;
    }

    struct trv_weight_use *use = use_of(scope.weights, entry);
    if (!use->tensor &&
        trv_builder_check(scope.builder, copy_vector(scope.weights, entry, type.dtype, offset))) {
        return NULL;
    }
    return trv_constant(scope.builder, use->tensor);
}

trv_value *trv_weight_vector(trv_weight_scope scope, const char *name, int64_t size,
                             double offset) {
    return load_vector(scope, name, ".weight", TRV_TYPE(TRV_F32, size), offset);
}

trv_value *trv_weight_bias(trv_weight_scope scope, const char *name, int64_t size, bool is_wanted) {
    bool is_used = is_wanted || (scope.weights->checkpoint->gguf && find(scope, name, ".bias"));
    return is_used ? load_vector(scope, name, ".bias", TRV_TYPE(TRV_F32, size), 0) : NULL;
}

trv_value *trv_weight_buffer(trv_weight_scope scope, const char *name, trv_dtype dtype,
                             int64_t size, bool is_required) {
    const char *suffix = scope.weights->checkpoint->gguf ? ".weight" : "";
    return is_required || find(scope, name, suffix)
               ? load_vector(scope, name, suffix, TRV_TYPE(dtype, size), 0)
               : NULL;
}
