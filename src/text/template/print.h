// Values as text: Python's str, repr, json.dumps, `%` and str.format.
#ifndef TRV_TEXT_TEMPLATE_PRINT_H
#define TRV_TEXT_TEMPLATE_PRINT_H

#include "text/template/value.h"

// What it costs to find the decimal digits of a float.
#define JINJA_STEPS_PER_REAL 64

typedef struct jinja_json_style {
    bool ascii;
    bool sort_keys;
    bool indented;
    jinja_text indent;
    jinja_text item_separator;
    jinja_text key_separator;
} jinja_json_style;

jinja_text trv_jinja_str(jinja_state *state, jinja_value value);
jinja_text trv_jinja_repr(jinja_state *state, jinja_value value);
jinja_text trv_jinja_json(jinja_state *state, jinja_value value, const jinja_json_style *style);

// `pattern % arguments`.
jinja_text trv_jinja_format_percent(jinja_state *state, jinja_text pattern, jinja_value arguments);

// `pattern.format(*positional, **keywords)`.
jinja_text trv_jinja_format_braces(jinja_state *state, jinja_text pattern,
                                   const jinja_list *positional, const jinja_dict *keywords);

#endif
