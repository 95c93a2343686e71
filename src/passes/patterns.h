// Matchers for constants and scalars as other tools spell them, over those of ir/function.h.
#ifndef TRV_PASSES_PATTERNS_H
#define TRV_PASSES_PATTERNS_H

#include "ir/function.h"

// Whether a few nodes make it from constants alone.
bool trv_follows_from_constants(const trv_value *value);

// Like trv_match_scalar, and also through a few ops on scalars, as in 1 / sqrt(64).
bool trv_match_number(const trv_value *value, double *out_number);

// If `value` is `op` of something and a constant scalar, that something. The constant may come
// first in a sum, a product or a maximum.
const trv_value *trv_match_with_scalar(const trv_value *value, trv_op op, double *out_scalar);

// The same for one given scalar, to the precision of f32.
const trv_value *trv_match_with(const trv_value *value, trv_op op, double scalar);

// If `value` is something times or over a constant, that something, and otherwise `value`.
// Multiplies `*scale` by the factor.
const trv_value *trv_match_scaled(const trv_value *value, double *scale);

// Whether `a` is `b` to the precision of f32.
bool trv_is_near(double a, double b);

#endif
