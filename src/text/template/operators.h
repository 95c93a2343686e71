// What the operators, subscripts and attributes of a template do to values.
#ifndef TRV_TEXT_TEMPLATE_OPERATORS_H
#define TRV_TEXT_TEMPLATE_OPERATORS_H

#include "text/template/value.h"

typedef enum jinja_operator {
    JINJA_ADD,
    JINJA_SUBTRACT,
    JINJA_MULTIPLY,
    JINJA_DIVIDE,
    JINJA_FLOOR_DIVIDE,
    JINJA_REMAINDER,
    JINJA_POWER,
    JINJA_CONCATENATE,

    // The comparisons, which chain as in `a < b < c`.
    JINJA_EQUAL,
    JINJA_NOT_EQUAL,
    JINJA_LESS,
    JINJA_LESS_EQUAL,
    JINJA_GREATER,
    JINJA_GREATER_EQUAL,
    JINJA_IN,
    JINJA_NOT_IN,

    // These may skip their right side, so the evaluator does them itself.
    JINJA_AND,
    JINJA_OR,
} jinja_operator;

jinja_value trv_jinja_operate(jinja_state *state, jinja_operator operation, jinja_value left,
                              jinja_value right);

// `subject.name` prefers a method to an item, and `subject[key]` an item to a method.
jinja_value trv_jinja_attribute(jinja_state *state, jinja_value subject, trv_string name);
jinja_value trv_jinja_subscript(jinja_state *state, jinja_value subject, jinja_value key);

// `subject[start:stop:step]`, where each of the three may be absent.
jinja_value trv_jinja_slice(jinja_state *state, jinja_value subject, const jinja_value bounds[3]);

#endif
