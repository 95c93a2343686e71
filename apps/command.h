// A command of the `trivet` program. To add one, write commands/NAME.c, declare it here and list it
// in main.c.
#ifndef TRIVET_APPS_COMMAND_H
#define TRIVET_APPS_COMMAND_H

#include <trivet/trivet.h>

#include "options.h"
#include "report.h"

enum {
    MOST_OPTION_TABLES = 12
};

typedef struct command {
    const char *name;
    const char *operands; // As in the usage line.
    const char *summary;
    const char *example; // What follows "trivet NAME ".

    size_t least_operands;
    size_t most_operands;
    const option *options[MOST_OPTION_TABLES];
    bool runs_on_ranks; // It may be started by mpirun.

    // The options have been set by then. An error is printed, and gives exit status 1.
    trv_status (*run)(text_list operands);
} command;

extern const command bench_command;
extern const command chat_command;
extern const command devices_command;
extern const command einsum_command;
extern const command embed_command;
extern const command generate_command;
extern const command inspect_command;
extern const command list_command;
extern const command perplexity_command;
extern const command pull_command;
extern const command rerank_command;
extern const command run_command;
extern const command serve_command;
extern const command compile_command;
extern const command tokenize_command;

#endif
