// The `trivet` program: finds the command, parses its options and reports how it went.
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "ranks.h"

// In the order of the help.
static const command *const commands[] = {
#ifndef TRV_WITHOUT_TEXT
    &chat_command,       //
    &generate_command,   //
    &embed_command,      //
    &rerank_command,     //
    &tokenize_command,   //
    &perplexity_command, //
    &pull_command,       //
    &list_command,       //
#endif
#ifndef WITHOUT_SERVER
    &serve_command, //
#endif
    &run_command,     //
    &einsum_command,  //
    &compile_command, //
    &inspect_command, //
    &bench_command,   //
    &devices_command, //
};

static bool wants_help;

static const option help_options[] = {
    {'h', "help", NULL, "Show this help", .flag = &wants_help},
    {0},
};

static void print_overview(FILE *stream) {
    fputs("Usage: trivet COMMAND [OPTIONS]\n\nCommands:\n", stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        fprintf(stream, "  %-12s %s\n", commands[i]->name, commands[i]->summary);
    }
    fputs("\n`trivet COMMAND --help` lists a command's options; `trivet --version` gives the "
          "version.\n",
          stream);
#ifndef TRV_WITHOUT_TEXT
    fputs("A MODEL is a file, a folder or a Hugging Face id: ORG/NAME or ORG/NAME:Q4_K_M.\n"
          "A graph is always a file.\n"
          "\nExample:\n  trivet chat HuggingFaceTB/SmolLM2-135M-Instruct\n",
          stream);
#endif
}

static void print_help(const command *chosen, const option *const *tables) {
    printf("Usage: trivet %s %s%s[OPTIONS]\n\n%s.\n\nOptions:\n", chosen->name, chosen->operands,
           chosen->operands[0] ? " " : "", chosen->summary);
    print_options(tables);
    printf("\nExample:\n  trivet %s %s\n", chosen->name, chosen->example);
}

static const command *find_command(const char *name) {
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(commands[i]->name, name) == 0) {
            return commands[i];
        }
    }
    usage_error("unknown command '%s'", name);
}

static trv_status start_command(const command *chosen, char *const *arguments, size_t count) {
    const option *tables[MOST_OPTION_TABLES + 2] = {0};
    size_t table_count = 0;
    for (; table_count < MOST_OPTION_TABLES && chosen->options[table_count]; table_count++) {
        tables[table_count] = chosen->options[table_count];
    }
    tables[table_count] = help_options;

    text_list operands = parse_options(tables, arguments, count);
    if (wants_help) {
        print_help(chosen, tables);
        return TRV_OK;
    }

    if (operands.count < chosen->least_operands) {
        usage_error("%s needs %s", chosen->name, chosen->operands);
    }
    if (operands.count > chosen->most_operands) {
        usage_error("unexpected argument '%s'", operands.items[chosen->most_operands]);
    }
    if (ranks() && !chosen->runs_on_ranks) {
        usage_error("%s does not run on several ranks: start it without mpirun", chosen->name);
    }

    TRY(expect_same("options", format_text("%s%s", chosen->name, parsed_options())));
    return chosen->run(operands);
}

static trv_status dispatch(char *const *arguments, size_t count) {
    const char *first = arguments[0];
    if (strcmp(first, "--version") == 0) {
        printf("trivet %s\n", trv_version());
        return TRV_OK;
    }
    if (strcmp(first, "help") != 0 && strcmp(first, "--help") != 0 && strcmp(first, "-h") != 0) {
        return start_command(find_command(first), arguments + 1, count - 1);
    }

    if (count > 1) {
        wants_help = true;
        return start_command(find_command(arguments[1]), NULL, 0);
    }
    print_overview(stdout);
    return TRV_OK;
}

// Makes output that cannot be written an error like any other. It would else end the process by a
// signal or, if its stream is closed, go into the next file that is opened.
static void guard_output(void) {
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0) {
            open("/dev/null", O_RDONLY);
        }
    }
}

int main(int argc, char **argv) {
    guard_output();
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }

    trv_status status = join_ranks();
    status = status ? status : dispatch(argv + 1, argc - 1);
    if (!status && (fflush(stdout) != 0 || ferror(stdout))) {
        status = fail("cannot write to standard output");
    }

    int exit_status = leave_ranks(status, EXIT_FAILURE);
    free_kept();
    return exit_status;
}
