// Numbers to text and back, the same in every locale.
#ifndef TRV_BASE_NUMBER_H
#define TRV_BASE_NUMBER_H

#include "base/string.h"

// Each reads the longest number at the start of `text` and gives its length: 0 if there is none,
// or if an integer does not fit. A sign may lead, but no space.
size_t trv_parse_u64(trv_string text, uint64_t *out_value);
size_t trv_parse_i64(trv_string text, int64_t *out_value);

// Decimal, correctly rounded. Also reads "inf", "infinity" and "nan" in any case, and Fortran's
// exponent letter D.
size_t trv_parse_f64(trv_string text, double *out_value);

// The shortest "%g" text that reads back as `value`.
typedef struct trv_number_text {
    char text[32];
} trv_number_text;

trv_number_text trv_format_f64(double value);

// As snprintf in the C locale: gives the length that the whole text needs.
TRV_FORMAT(3, 4) size_t trv_format(char *buffer, size_t size, const char *format, ...);
size_t trv_format_list(char *buffer, size_t size, const char *format, va_list arguments);

#endif
