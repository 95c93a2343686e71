// Tokenizers.
#include "text.h"

DEFINE_KIND(tokenizer, trv_tokenizer_release)

int as_token(PyObject *number, void *out_token) {
    return PyArg_Parse(number, "i", out_token);
}

int as_text(PyObject *text, void *out_text) {
    if (!PyUnicode_Check(text)) {
        PyErr_Format(PyExc_TypeError, "expected a str, found %R", (PyObject *)Py_TYPE(text));
        return false;
    }

    Py_ssize_t size = 0;
    const char *data = PyUnicode_AsUTF8AndSize(text, &size);
    *(trv_text *)out_text = (trv_text){data, (size_t)size};
    return data != NULL;
}

static PyObject *describe_token(const void *token) {
    return PyLong_FromLong(*(const int32_t *)token);
}

PyObject *list_tokens(const int32_t *tokens, size_t count) {
    return list_items(tokens, count, sizeof *tokens, describe_token);
}

PyObject *share_tokenizer(trv_tokenizer *tokenizer) {
    return tokenizer ? wrap(TRV_OK, &tokenizer_kind, trv_tokenizer_retain(tokenizer))
                     : Py_NewRef(Py_None);
}

FUNCTION(tokenizer_open) {
    trv_runtime *runtime = NULL;
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "O&y", as_runtime, &runtime, &path)) {
        return NULL;
    }

    trv_tokenizer *tokenizer = NULL;
    trv_status status = TRV_OK;
    WITHOUT_GIL(status = trv_tokenizer_load(runtime, path, &tokenizer));
    return wrap(status, &tokenizer_kind, tokenizer);
}

FUNCTION(tokenizer_size) {
    trv_tokenizer *tokenizer = NULL;
    if (!PyArg_ParseTuple(arguments, "O&", as_tokenizer, &tokenizer)) {
        return NULL;
    }
    return PyLong_FromSize_t(trv_tokenizer_vocabulary_size(tokenizer));
}

FUNCTION(tokenizer_encode) {
    trv_tokenizer *tokenizer = NULL;
    trv_text text;
    int adds_special = false;
    int reads_control = false;
    if (!PyArg_ParseTuple(arguments, "O&O&pp", as_tokenizer, &tokenizer, as_text, &text,
                          &adds_special, &reads_control)) {
        return NULL;
    }

    uint32_t flags = (adds_special ? TRV_ADD_SPECIAL_TOKENS : 0) |
                     (reads_control ? 0 : TRV_IGNORE_CONTROL_TOKENS);
    int32_t *tokens = NULL;
    trv_status status = TRV_OK;

    // A token for each byte is nearly always enough.
    size_t count = text.size + 8;
    for (size_t capacity = 0; count > capacity && !status;) {
        capacity = count;
        PyMem_Free(tokens);
        tokens = PyMem_Calloc(capacity, sizeof *tokens);
        if (!tokens) {
            return PyErr_NoMemory();
        }
        WITHOUT_GIL(status = trv_tokenizer_encode(tokenizer, text.data, text.size, flags, tokens,
                                                  capacity, &count));
    }

    PyObject *list = status ? raise_status(status) : list_tokens(tokens, count);
    PyMem_Free(tokens);
    return list;
}

static PyObject *decode(const trv_tokenizer *tokenizer, const int32_t *tokens, size_t count,
                        uint32_t flags) {
    char *text = NULL;
    trv_status status = TRV_OK;
    size_t size = 8 * count;
    for (size_t capacity = 0; size >= capacity && !status;) {
        capacity = size + 1;
        PyMem_Free(text);
        text = PyMem_Malloc(capacity);
        if (!text) {
            return PyErr_NoMemory();
        }
        WITHOUT_GIL(
            status = trv_tokenizer_decode(tokenizer, tokens, count, flags, text, capacity, &size));
    }

    PyObject *result =
        status ? raise_status(status) : PyUnicode_FromStringAndSize(text, (Py_ssize_t)size);
    PyMem_Free(text);
    return result;
}

FUNCTION(tokenizer_decode) {
    trv_tokenizer *tokenizer = NULL;
    PyObject *tuple = NULL;
    int shows_control = false;
    if (!PyArg_ParseTuple(arguments, "O&Op", as_tokenizer, &tokenizer, &tuple, &shows_control)) {
        return NULL;
    }

    size_t count = 0;
    int32_t *tokens = convert_items(tuple, as_token, sizeof *tokens, &count);
    uint32_t flags = shows_control ? 0 : TRV_IGNORE_CONTROL_TOKENS;
    PyObject *text = tokens ? decode(tokenizer, tokens, count, flags) : NULL;
    PyMem_Free(tokens);
    return text;
}

PyMethodDef tokenizer_functions[] = {
    ROW(tokenizer_open), ROW(tokenizer_size), ROW(tokenizer_encode), ROW(tokenizer_decode), {0},
};
