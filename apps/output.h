// A command's results, as one JSON object on stdout.
//
// A `key` is NULL for an item of an array, and for the outermost object.
#ifndef TRIVET_APPS_OUTPUT_H
#define TRIVET_APPS_OUTPUT_H

#include "options.h"

// --json.
extern const option output_options[];
bool wants_json(void);

// A bracket is '{' or '[' to open, and '}' or ']' to close. Closing the outermost ends the line.
void put_open(const char *key, char bracket);
void put_close(char bracket);

void put_text(const char *key, const char *text); // NULL becomes null.
void put_bytes(const char *key, const char *text, size_t size);
void put_count(const char *key, uint64_t count);
void put_real(const char *key, double real); // What is not finite becomes null.
void put_boolean(const char *key, bool truth);
void put_tokens(const char *key, const int32_t *tokens, size_t count);

#endif
