// Text from files and from standard input.
#ifndef TRIVET_APPS_INPUT_H
#define TRIVET_APPS_INPUT_H

#include "json.h"
#include "options.h"

// It ends in a NUL that is not counted, and lasts as long as the command.
typedef struct input_text {
    const char *data;
    size_t size;
} input_text;

typedef enum line_ends {
    KEEP_LINE_ENDS,
    UNIFY_LINE_ENDS, // CRLF and CR become LF.
    AS_IF_TYPED,     // The same, without the one that editors and `echo` put after the last line.
} line_ends;

// "-" is standard input. A byte-order mark is dropped, and one of UTF-16 has the text converted.
TRV_MUST_USE trv_status read_text(const char *path, line_ends ends, input_text *out_text);
TRV_MUST_USE trv_status read_json(const char *path, json_value *out_root);

// The same for a file that the user names. Among several ranks, the first reads it for all.
TRV_MUST_USE trv_status read_shared_text(const char *path, line_ends ends, input_text *out_text);
TRV_MUST_USE trv_status read_shared_json(const char *path, json_value *out_root);

// -p TEXT and -f FILE. With neither, the text is standard input.
extern const option prompt_options[];
bool prompt_is_given(void);
TRV_MUST_USE trv_status read_prompt(line_ends ends, input_text *out_text);

// The variable's value, or NULL if it is unset or empty.
const char *environment(const char *name);

// $XDG_CACHE_HOME or ~/.cache, or NULL for a user without a home.
const char *user_cache_folder(void);

#endif
