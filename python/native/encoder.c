// Encoders.
#include "text.h"

DEFINE_KIND(encoder, trv_encoder_release)

FUNCTION(encoder_load) {
    trv_session *session = NULL;
    const char *path = NULL;
    trv_encoder_options options;
    trv_encoder_options_init(&options);
    if (!PyArg_ParseTuple(arguments, "O&yO&O&", as_session, &session, &path, as_dtype,
                          &options.weight_dtype, as_size, &options.max_tokens)) {
        return NULL;
    }

    trv_encoder *encoder = NULL;
    trv_status status = TRV_OK;
    WITHOUT_GIL(status = trv_encoder_load(session, path, &options, &encoder));
    return wrap(status, &encoder_kind, encoder);
}

FUNCTION(encoder_describe) {
    trv_encoder *encoder = NULL;
    if (!PyArg_ParseTuple(arguments, "O&", as_encoder, &encoder)) {
        return NULL;
    }

    const trv_encoder_info *info = trv_encoder_get_info(encoder);
    return Py_BuildValue("snnN", info->architecture, (Py_ssize_t)info->embedding_size,
                         (Py_ssize_t)info->max_tokens, share_tokenizer(info->tokenizer));
}

static trv_status goes_on(void *watch, size_t done) {
    (void)done;
    return watch_poll(watch);
}

// Without a query, the texts are embedded.
static trv_status encode(trv_encoder *encoder, trv_text query, const trv_text *texts, size_t count,
                         trv_encoding_options *options, trv_tensor *results) {
    size_t capacity = trv_tensor_size(results) / sizeof(float);
    float *floats = trv_tensor_data(results);
    if (query.data && capacity < count) {
        return trv_status_create(TRV_INVALID_ARGUMENT, "there is no room for the results");
    }

    signal_watch watch;
    options->progress = goes_on;
    options->user = &watch;
    watch_begin(&watch);
    trv_status status =
        query.data ? trv_encoder_rerank(encoder, query, texts, count, options, floats, NULL)
                   : trv_encoder_embed(encoder, texts, count, options, floats, capacity, NULL);
    watch_end(&watch);
    return status;
}

// Fills `results`, a tensor of f32.
FUNCTION(encoder_run) {
    trv_encoder *encoder = NULL;
    trv_text query = {0};
    Py_ssize_t query_size = 0;
    PyObject *tuple = NULL;
    int truncates = false;
    trv_tensor *results = NULL;
    trv_encoding_options options;
    trv_encoding_options_init(&options);
    if (!PyArg_ParseTuple(arguments, "O&z#OzzpO&", as_encoder, &encoder, &query.data, &query_size,
                          &tuple, &options.prompt, &options.prompt_name, &truncates, as_tensor,
                          &results)) {
        return NULL;
    }

    size_t count = 0;
    trv_text *texts = convert_items(tuple, as_text, sizeof *texts, &count);
    if (!texts) {
        return NULL;
    }

    query.size = (size_t)query_size;
    options.refuse_long_texts = !truncates;
    trv_status status = encode(encoder, query, texts, count, &options, results);
    PyMem_Free(texts);
    return status ? raise_status(status) : Py_NewRef(Py_None);
}

PyMethodDef encoder_functions[] = {
    ROW(encoder_load),
    ROW(encoder_describe),
    ROW(encoder_run),
    {0},
};
