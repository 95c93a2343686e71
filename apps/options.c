// Parses arguments by the tables of options, and prints those tables as help.
#include "options.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "buffer.h"
#include "report.h"

void text_list_add(text_list *list, const char *text) {
    if ((list->count & (list->count - 1)) == 0) {
        const char **grown = keep(allocate(2 * list->count + 1, sizeof *grown));
        for (size_t i = 0; i < list->count; i++) {
            grown[i] = list->items[i];
        }
        list->items = grown;
    }
    list->items[list->count++] = text;
}

const char *join_texts(text_list list, const char *separator) {
    buffer text = {0};
    append(&text, "");
    for (size_t i = 0; i < list.count; i++) {
        append(&text, i > 0 ? separator : "");
        append(&text, list.items[i]);
    }
    return keep(text.data);
}

// Also finds a value that is attached to the argument.
static const option *find_option(const option *const *tables, const char *argument,
                                 const char **out_value) {
    bool is_long = argument[1] == '-';
    size_t length = is_long ? strcspn(argument, "=") : 2;
    *out_value = argument[length] ? argument + length + is_long : NULL;

    for (; *tables; tables++) {
        for (const option *row = *tables; row->name; row++) {
            if (is_long ? strlen(row->name) == length - 2 &&
                              strncmp(row->name, argument + 2, length - 2) == 0
                        : row->letter == argument[1]) {
                return row;
            }
        }
    }
    usage_error("unknown option '%.*s'", (int)length, argument);
}

static void check_range(const option *row, const char *value, double number) {
    if (row->most != 0 && (number < row->least || number > row->most)) {
        usage_error("--%s takes %.10g to %.10g, found %s", row->name, row->least, row->most, value);
    }
    if (number < row->least) {
        usage_error("--%s takes at least %g, found %s", row->name, row->least, value);
    }
}

static size_t parse_count(const option *row, const char *value) {
    errno = 0;
    unsigned long long count = strtoull(value, NULL, 10);
    if (!value[0] || value[strspn(value, "0123456789")] || errno || count >= NOT_GIVEN) {
        usage_error("--%s takes a whole number, found '%s'", row->name, value);
    }

    check_range(row, value, (double)count);
    return count;
}

static double parse_real(const option *row, const char *value) {
    char *end = NULL;
    double real = strtod(value, &end);
    if (end == value || *end || !isfinite(real)) {
        usage_error("--%s takes a number, found '%s'", row->name, value);
    }

    check_range(row, value, real);
    return real;
}

static void check_choice(const option *row, const char *value) {
    if (row->choices && (strchr(value, '|') ||
                         !strstr(format_text("|%s|", row->choices), format_text("|%s|", value)))) {
        usage_error("--%s takes %s, found '%s'", row->name, row->choices, value);
    }
}

static trv_dtype parse_dtype(const option *row, const char *value) {
    trv_dtype dtype = trv_dtype_from_name(value);
    check_choice(row, dtype ? trv_dtype_name(dtype) : value);
    if (!dtype) {
        usage_error("--%s takes a type such as f16 or q8_0, found '%s'", row->name, value);
    }
    return dtype;
}

static text_list given_names;
static text_list shared_spellings;

static void remember(const option *row, const char *value) {
    text_list_add(&given_names, row->name);
    if (!row->is_local) {
        text_list_add(&shared_spellings,
                      format_text(" --%s%s%s", row->name, value ? "=" : "", value ? value : ""));
    }
}

const char *parsed_options(void) {
    return join_texts(shared_spellings, "");
}

void note_ignored(const option *table, const char *subject) {
    for (; table->name; table++) {
        size_t place = 0;
        while (place < given_names.count && strcmp(given_names.items[place], table->name) != 0) {
            place++;
        }
        if (place < given_names.count) {
            note("trivet: --%s does not apply to %s, and is ignored", table->name, subject);
        }
    }
}

static void set_value(const option *row, const char *value) {
    remember(row, value);
    if (row->text) {
        check_choice(row, value);
        *row->text = value;
    } else if (row->list) {
        text_list_add(row->list, value);
    } else if (row->count) {
        *row->count = parse_count(row, value);
    } else if (row->real) {
        *row->real = parse_real(row, value);
    } else {
        *row->dtype = parse_dtype(row, value);
    }
}

text_list parse_options(const option *const *tables, char *const *arguments, size_t count) {
    text_list operands = {0};
    bool options_ended = false;

    for (size_t i = 0; i < count; i++) {
        const char *argument = arguments[i];
        if (options_ended || argument[0] != '-' || !argument[1]) {
            text_list_add(&operands, argument);
            continue;
        }
        if (strcmp(argument, "--") == 0) {
            options_ended = true;
            continue;
        }

        const char *value = NULL;
        const option *row = find_option(tables, argument, &value);
        if (row->flag && value) {
            usage_error("--%s takes no value", row->name);
        } else if (row->flag) {
            remember(row, NULL);
            *row->flag = true;
        } else if (value || i + 1 < count) {
            set_value(row, value ? value : arguments[++i]);
        } else {
            usage_error("%s needs a value", argument);
        }
    }
    return operands;
}

void print_options(const option *const *tables) {
    for (; *tables; tables++) {
        for (const option *row = *tables; row->name; row++) {
            const char *letter = row->letter ? format_text("-%c,", row->letter) : "";
            const char *name =
                format_text("--%s %s", row->name, row->value_name ? row->value_name : "");
            printf("  %-3s %-24s %s\n", letter, name, row->help);
        }
    }
}
