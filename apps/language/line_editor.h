// Lines from standard input: with editing and history on a terminal, and plain from a pipe.
#ifndef TRIVET_APPS_LANGUAGE_LINE_EDITOR_H
#define TRIVET_APPS_LANGUAGE_LINE_EDITOR_H

#include <stdbool.h>

typedef struct line_editor line_editor;

// On a terminal, this also keeps Ctrl-C from ending the program.
line_editor *line_editor_open(void);
void line_editor_close(line_editor *editor);

bool line_editor_is_interactive(const line_editor *editor);

// One entry without its line end, or NULL at the end of the input. A line that ends in a backslash
// goes on in the next. Ctrl-C gives an empty entry.
const char *line_editor_read(line_editor *editor);

#endif
