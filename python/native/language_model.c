// Language models, their chat templates and their generations. The package sees to it that a
// context and a generation serve one thread at a time.
#include "text.h"

DEFINE_KIND(model, trv_model_release)
DEFINE_KIND(context, trv_context_release)
DEFINE_KIND(generation, trv_generation_release)

FUNCTION(model_load) {
    trv_session *session = NULL;
    const char *path = NULL;
    trv_model_options options;
    trv_model_options_init(&options);
    if (!PyArg_ParseTuple(arguments, "O&yO&O&O&", as_session, &session, &path, as_dtype,
                          &options.weight_dtype, as_dtype, &options.kv_dtype, as_size,
                          &options.context_length)) {
        return NULL;
    }

    trv_model *model = NULL;
    trv_status status = TRV_OK;
    WITHOUT_GIL(status = trv_model_load(session, path, &options, &model));
    return wrap(status, &model_kind, model);
}

FUNCTION(model_describe) {
    trv_model *model = NULL;
    if (!PyArg_ParseTuple(arguments, "O&", as_model, &model)) {
        return NULL;
    }

    const trv_model_info *info = trv_model_get_info(model);
    return Py_BuildValue("snN", info->architecture, (Py_ssize_t)info->context_length,
                         share_tokenizer(info->tokenizer));
}

static trv_status render(trv_chat *chat, const trv_text *messages, size_t count,
                         const trv_prompt **out_prompt) {
    trv_status status = TRV_OK;
    for (size_t i = 0; i < count && !status; i++) {
        status = trv_chat_add_json(chat, messages[i].data, messages[i].size);
    }
    return status ? status : trv_chat_render(chat, out_prompt);
}

// The messages and the variables are JSON. Gives the prompt's tokens.
FUNCTION(chat_render) {
    trv_model *model = NULL;
    PyObject *tuple = NULL;
    trv_chat_options options;
    trv_chat_options_init(&options);
    if (!PyArg_ParseTuple(arguments, "O&Osz", as_model, &model, &tuple, &options.variables,
                          &options.chat_template)) {
        return NULL;
    }

    size_t count = 0;
    trv_text *messages = convert_items(tuple, as_text, sizeof *messages, &count);
    if (!messages) {
        return NULL;
    }

    trv_chat *chat = NULL;
    const trv_prompt *prompt = NULL;
    trv_status status = trv_chat_create(model, &options, &chat);
    if (!status) {
        WITHOUT_GIL(status = render(chat, messages, count, &prompt));
    }

    PyObject *tokens =
        status ? raise_status(status) : list_tokens(prompt->tokens, prompt->token_count);
    trv_chat_release(chat);
    PyMem_Free(messages);
    return tokens;
}

// The drafter is None, True for n-grams, or a model.
FUNCTION(context_create) {
    trv_model *model = NULL;
    PyObject *drafter = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O", as_model, &model, &drafter)) {
        return NULL;
    }

    trv_context_settings settings;
    trv_context_settings_init(&settings);
    settings.drafter = drafter == Py_None   ? TRV_DRAFTER_NONE
                       : drafter == Py_True ? TRV_DRAFTER_NGRAM
                                            : TRV_DRAFTER_MODEL;
    if (settings.drafter == TRV_DRAFTER_MODEL && !as_model(drafter, &settings.draft_model)) {
        return NULL;
    }

    trv_context *context = NULL;
    trv_status status = TRV_OK;
    WITHOUT_GIL(status = trv_context_create(model, &settings, &context));
    return wrap(status, &context_kind, context);
}

// What `settings` does not name is the model's default.
FUNCTION(context_set_sampling) {
    trv_context *context = NULL;
    PyObject *settings = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O!", as_context, &context, &PyDict_Type, &settings)) {
        return NULL;
    }

    static char *names[] = {"temperature",
                            "top_k",
                            "top_p",
                            "min_p",
                            "repetition_penalty",
                            "presence_penalty",
                            "frequency_penalty",
                            "penalty_window",
                            "seed",
                            NULL};
    trv_sampling sampling;
    trv_model_get_sampling(trv_context_model(context), &sampling);
    unsigned long long seed = 0;
    PyObject *nothing = PyTuple_New(0);
    bool is_read =
        nothing && PyArg_ParseTupleAndKeywords(
                       nothing, settings, "|$fO&fffffO&K:generate", names, &sampling.temperature,
                       as_size, &sampling.top_k, &sampling.top_p, &sampling.min_p,
                       &sampling.repetition_penalty, &sampling.presence_penalty,
                       &sampling.frequency_penalty, as_size, &sampling.penalty_window, &seed);
    Py_XDECREF(nothing);
    if (!is_read) {
        return NULL;
    }

    sampling.seed = seed;
    trv_status status = trv_context_set_sampling(context, &sampling);
    return status ? raise_status(status) : Py_NewRef(Py_None);
}

static int as_string(PyObject *text, void *out_string) {
    return PyArg_Parse(text, "s", out_string);
}

FUNCTION(generation_create) {
    trv_context *context = NULL;
    PyObject *prompt_tuple = NULL;
    PyObject *stop_tuple = NULL;
    trv_generation_options options;
    trv_generation_options_init(&options);
    if (!PyArg_ParseTuple(arguments, "O&OO&Oz", as_context, &context, &prompt_tuple, as_size,
                          &options.max_tokens, &stop_tuple, &options.json_schema)) {
        return NULL;
    }

    size_t count = 0;
    int32_t *prompt = convert_items(prompt_tuple, as_token, sizeof *prompt, &count);
    const char **stops =
        prompt ? convert_items(stop_tuple, as_string, sizeof *stops, &options.stop_string_count)
               : NULL;
    options.stop_strings = stops;

    PyObject *result = NULL;
    if (stops) {
        trv_generation *generation = NULL;
        trv_status status = TRV_OK;
        WITHOUT_GIL(status = trv_generation_create(context, prompt, count, &options, &generation));
        result = wrap(status, &generation_kind, generation);
    }
    PyMem_Free(stops);
    PyMem_Free(prompt);
    return result;
}

// A long prompt is computed a chunk at a time, with a look at the signals in between.
static trv_status pull(trv_generation *generation, const trv_piece **out_piece) {
    signal_watch watch;
    watch_begin(&watch);
    trv_status status = TRV_OK;
    while (!status && !trv_generation_is_ready(generation)) {
        status = watch_poll(&watch);
        status = status ? status : trv_generation_advance(&generation, 1);
    }

    status = status ? status : trv_generation_next(generation, out_piece);
    watch_end(&watch);
    return status;
}

// (token, text, finish reason, reused tokens), or None after the last.
FUNCTION(generation_next) {
    trv_generation *generation = NULL;
    if (!PyArg_ParseTuple(arguments, "O&", as_generation, &generation)) {
        return NULL;
    }

    const trv_piece *piece = NULL;
    trv_status status = pull(generation, &piece);
    if (status || !piece) {
        return status ? raise_status(status) : Py_NewRef(Py_None);
    }
    return Py_BuildValue("is#sn", piece->token, piece->text, (Py_ssize_t)piece->text_size,
                         trv_finish_reason_name(piece->finish_reason),
                         (Py_ssize_t)trv_generation_get_counts(generation)->reused_tokens);
}

PyMethodDef language_model_functions[] = {
    ROW(model_load),           ROW(model_describe),    ROW(chat_render),     ROW(context_create),
    ROW(context_set_sampling), ROW(generation_create), ROW(generation_next), {0},
};
