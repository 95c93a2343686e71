// Types, constants and strings in MLIR's syntax.
#include <math.h>

#include "base/number.h"
#include "export/stablehlo/spelling.h"

// Larger constants are written as their bytes, in hexadecimal.
#define MOST_READABLE_ELEMENTS 16

void trv_spell_type(const trv_type *type, trv_writer *writer) {
    trv_write_text(writer, "tensor<");
    for (int axis = 0; axis < type->rank; axis++) {
        trv_write_format(writer, "%lldx", (long long)type->dims[axis]);
    }

    if (trv_dtype_is(type->dtype, TRV_KIND_UNSIGNED)) {
        trv_write_format(writer, "ui%zu>", 8 * trv_dtype_size(type->dtype));
    } else {
        trv_write_format(writer, "%s>",
                         type->dtype == TRV_BOOL ? "i1" : trv_dtype_name(type->dtype));
    }
}

static void write_hex(const unsigned char *bytes, size_t size, trv_writer *writer) {
    static const char digits[] = "0123456789ABCDEF";
    for (size_t i = 0; i < size; i++) {
        trv_write(writer, (const char[]){digits[bytes[i] >> 4], digits[bytes[i] & 15]}, 2);
    }
}

// What is not finite has no decimal form, and is written as its bits.
static void write_float(trv_dtype dtype, const void *elements, size_t index, trv_writer *writer) {
    double value = trv_element_get_f64(dtype, elements, index);
    if (isfinite(value)) {
        trv_number_text number;
        trv_format(number.text, sizeof number.text, "%.*e", dtype == TRV_F64 ? 16 : 8, value);
        trv_write_text(writer, number.text);
        return;
    }

    size_t size = trv_dtype_size(dtype);
    trv_write_text(writer, "0x");
    for (size_t byte = size; byte-- > 0;) {
        write_hex((const unsigned char *)elements + index * size + byte, 1, writer);
    }
}

static void write_element(const trv_tensor *tensor, size_t index, trv_writer *writer) {
    trv_dtype dtype = tensor->type.dtype;
    if (trv_dtype_is(dtype, TRV_KIND_FLOAT)) {
        write_float(dtype, tensor->data, index, writer);
        return;
    }

    int64_t value = trv_element_get_i64(dtype, tensor->data, index);
    if (dtype == TRV_BOOL) {
        trv_write_text(writer, value ? "true" : "false");
    } else {
        trv_write_format(writer, dtype == TRV_U64 ? "%llu" : "%lld", (long long)value);
    }
}

// Writes `bracket` for each axis along which a list starts at element `index`.
static void write_brackets(const trv_type *type, size_t index, char bracket, trv_writer *writer) {
    for (int axis = 0; axis < type->rank; axis++) {
        if (index % trv_type_span(type, axis, type->rank) == 0) {
            trv_write_byte(writer, bracket);
        }
    }
}

// MLIR's versions disagree on the bytes of i1, so booleans are always listed.
void trv_spell_elements(const trv_tensor *tensor, trv_writer *writer) {
    const trv_type *type = &tensor->type;
    size_t count = trv_type_elements(type);
    trv_write_text(writer, "dense<");

    if (count > MOST_READABLE_ELEMENTS && type->dtype != TRV_BOOL) {
        trv_write_text(writer, "\"0x");
        write_hex(tensor->data, tensor->size, writer);
        trv_write_text(writer, "\"");
    } else {
        for (size_t i = 0; i < count; i++) {
            trv_write_text(writer, i > 0 ? ", " : "");
            write_brackets(type, i, '[', writer);
            write_element(tensor, i, writer);
            write_brackets(type, i + 1, ']', writer);
        }
    }

    trv_write_text(writer, "> : ");
    trv_spell_type(type, writer);
}

void trv_spell_string(const char *text, trv_writer *writer) {
    trv_write_byte(writer, '"');
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        if (*byte < ' ' || *byte > '~' || *byte == '"' || *byte == '\\') {
            trv_write_byte(writer, '\\');
            write_hex(byte, 1, writer);
        } else {
            trv_write_byte(writer, *byte);
        }
    }
    trv_write_byte(writer, '"');
}
