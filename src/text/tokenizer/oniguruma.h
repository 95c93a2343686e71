// Rewrites a regular expression from Oniguruma's dialect, which tokenizer files use, to PCRE2's.
#ifndef TRV_TEXT_TOKENIZER_ONIGURUMA_H
#define TRV_TEXT_TOKENIZER_ONIGURUMA_H

#include "base/writer.h"

// The result is for PCRE2_UTF, PCRE2_UCP and PCRE2_MULTILINE.
TRV_MUST_USE trv_status trv_translate_oniguruma(trv_string source, trv_writer *output);

#endif
