// The option parser. An option is a row of a table, which points to the variable that it sets.
//
// It takes `--name VALUE`, `--name=VALUE`, `-n VALUE` and `-nVALUE`, before or after the operands.
// What follows `--` is operands.
#ifndef TRIVET_APPS_OPTIONS_H
#define TRIVET_APPS_OPTIONS_H

#include <trivet/type.h>

// The initial value of a count that has no default of its own. A real uses NAN.
#define NOT_GIVEN SIZE_MAX

typedef struct text_list {
    const char **items;
    size_t count;
} text_list;

typedef struct option {
    char letter; // Or 0.
    const char *name;
    const char *value_name; // NULL for a flag.
    const char *help;

    // Exactly one of these is set.
    bool *flag;
    const char **text;
    text_list *list; // The option may be repeated.
    size_t *count;
    double *real;
    trv_dtype *dtype;

    bool is_local; // The ranks of a job need not have the same value.

    double least;
    double most;         // 0 means no limit.
    const char *choices; // For a text or a dtype, as in "f32|f16". NULL allows any.
} option;

// A table ends in a row without a name, and a list of tables in NULL. Wrong usage exits.
text_list parse_options(const option *const *tables, char *const *arguments, size_t count);

// Those that have been parsed and are not local, in one spelling, as in " --temp=0 --raw".
const char *parsed_options(void);

// Says of each of the table's options that was given that it does not apply to `subject`.
void note_ignored(const option *table, const char *subject);

void print_options(const option *const *tables);

// The list and the joined text last as long as the command.
void text_list_add(text_list *list, const char *text);
const char *join_texts(text_list list, const char *separator);

#endif
