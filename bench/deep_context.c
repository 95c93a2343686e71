// Saves a context whose KV cache is random numbers, for `trivet bench --depth-file`. Attention
// takes as long on any numbers, and computing real ones would take most of a benchmark's time.
//
//     bench_deep_context MODEL DEPTH FILE [WEIGHT_TYPE]
#include "llm/context.h"
#include "timing.h"

// Gives f16 between 1/8 and 2, of either sign. `user` points to the memory of the last part.
static trv_status invent_part(void *user, size_t size, const char **out_part) {
    uint16_t **part = user;
    free(*part);
    *part = malloc(size);
    TRV_TRY(TRV_ALLOCATED(*part));

    for (size_t i = 0; i < size / sizeof **part; i++) {
        (*part)[i] = (uint16_t)(0x3000 | (trv_hash_integer(i) & 0x8FFF));
    }
    *out_part = (const char *)*part;
    return TRV_OK;
}

static void fill(trv_context *context, size_t depth) {
    trv_sequence *sequence = &context->sequence;
    for (size_t i = 0; i < depth; i++) {
        int32_t token = (int32_t)(trv_hash_integer(i) % context->model->info.vocabulary_size);
        trv_sequence_append(sequence, &token, 1);
    }

    uint16_t *part = NULL;
    require(trv_sequence_prepare_write(sequence, 0, depth));
    for (size_t i = 0; i < sequence->page_count; i++) {
        require(trv_kv_page_import(context->model->pool, sequence->pages[i], invent_part, &part));
    }
    sequence->cached = depth;
    free(part);
}

int main(int count, char **arguments) {
    if (count != 4 && count != 5) {
        fprintf(stderr, "usage: %s MODEL DEPTH FILE [WEIGHT_TYPE]\n", arguments[0]);
        return 2;
    }

    trv_model_options options;
    trv_model_options_init(&options);
    options.skip_tokenizer = true;
    options.kv_dtype = TRV_F16;
    options.weight_dtype = trv_dtype_from_name(arguments[4]);

    trv_session *session = open_session(0);
    trv_model *model = NULL;
    trv_context *context = NULL;
    require(trv_model_load(session, arguments[1], &options, &model));
    require(trv_context_create(model, NULL, &context));
    size_t depth = strtoul(arguments[2], NULL, 10);
    fill(context, TRV_MIN(depth, context->settings.length));
    require(trv_context_save(context, arguments[3]));

    trv_context_release(context);
    trv_model_release(model);
    trv_session_release(session);
    return 0;
}
