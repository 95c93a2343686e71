// Prints JSON as it is produced, and puts in the commas.
#include "output.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "json.h"
#include "report.h"

static bool json_wanted;
static size_t depth;
static bool needs_comma;

const option output_options[] = {
    {0, "json", NULL, "Print the result as JSON", .flag = &json_wanted},
    {0},
};

bool wants_json(void) {
    return json_wanted;
}

static void start_value(const char *key) {
    fputs(needs_comma ? ", " : "", stdout);
    if (key) {
        fputs(json_quote(key, strlen(key)), stdout);
        fputs(": ", stdout);
    }
    needs_comma = true;
}

void put_open(const char *key, char bracket) {
    start_value(key);
    putchar(bracket);
    needs_comma = false;
    depth++;
}

void put_close(char bracket) {
    needs_comma = --depth > 0;
    printf("%c%s", bracket, depth == 0 ? "\n" : "");
}

void put_bytes(const char *key, const char *text, size_t size) {
    start_value(key);
    if (text) {
        fputs(json_quote(text, size), stdout);
    } else {
        fputs("null", stdout);
    }
}

void put_text(const char *key, const char *text) {
    put_bytes(key, text, text ? strlen(text) : 0);
}

void put_count(const char *key, uint64_t count) {
    start_value(key);
    printf("%" PRIu64, count);
}

void put_real(const char *key, double real) {
    start_value(key);
    if (isfinite(real)) {
        printf("%.9g", real);
    } else {
        fputs("null", stdout);
    }
}

void put_boolean(const char *key, bool truth) {
    start_value(key);
    fputs(truth ? "true" : "false", stdout);
}

void put_tokens(const char *key, const int32_t *tokens, size_t count) {
    put_open(key, '[');
    for (size_t i = 0; i < count; i++) {
        start_value(NULL);
        printf("%" PRId32, tokens[i]);
    }
    put_close(']');
}
