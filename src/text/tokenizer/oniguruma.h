// Rewrites a regular expression from Oniguruma's dialect, which tokenizer files use, to PCRE2's.
#ifndef TRV_TEXT_TOKENIZER_ONIGURUMA_H
#define TRV_TEXT_TOKENIZER_ONIGURUMA_H

#include "base/writer.h"

// Unicode's White_Space and word characters, as members of a class. PCRE2's own \s also takes
// U+180E, and its \w leaves out marks.
#define TRV_SPACE_MEMBERS "\\t-\\r\\x{85}\\p{Z}"
#define TRV_ALPHABETIC_MEMBERS                                                   \
    "\\p{L}\\p{Nl}\\x{24B6}-\\x{24E9}\\x{1F130}-\\x{1F149}\\x{1F150}-\\x{1F169}" \
    "\\x{1F170}-\\x{1F189}"
#define TRV_WORD_MEMBERS TRV_ALPHABETIC_MEMBERS "\\p{M}\\p{Nd}\\p{Pc}"

// The result is for PCRE2_UTF, PCRE2_UCP and PCRE2_MULTILINE.
TRV_MUST_USE trv_status trv_translate_oniguruma(trv_string source, trv_writer *output);

#endif
