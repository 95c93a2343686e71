// A chat request's tools: which the model may call, and the schema that its calls must follow.
#ifndef TRIVET_APPS_SERVER_TOOLS_H
#define TRIVET_APPS_SERVER_TOOLS_H

#include "server/fields.h"
#include "server/settings.h"

typedef struct tool_set {
    json_value tools[MOST_TOOLS]; // Those that may be called. With tool_choice "none", none.
    size_t count;
    bool is_forced;
    size_t most_calls;
} tool_set;

// Reads `tools`, `tool_choice` and `parallel_tool_calls`.
void read_tools(field body, tool_set *out_tools);

// The array for a template, or words for a model whose template knows no tools.
void append_tool_list(buffer *to, const tool_set *set);
void append_tool_instructions(buffer *to, const tool_set *set);

bool has_strict_tool(const tool_set *set);

// The schema of one call.
void append_call_schema(buffer *to, const tool_set *set);

#endif
