// What the files for tokenizers, language models and encoders share.
#ifndef TRIVET_PYTHON_TEXT_H
#define TRIVET_PYTHON_TEXT_H

#include "binding.h"

// Converters to an int32_t, and to a trv_text that lives as long as the str.
int as_token(PyObject *number, void *out_token);
int as_text(PyObject *text, void *out_text);

PyObject *list_tokens(const int32_t *tokens, size_t count);

// A Handle with a reference of its own, or None for NULL.
PyObject *share_tokenizer(trv_tokenizer *tokenizer);

#endif
