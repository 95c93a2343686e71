// Writes entries as lines, which go to the file some thousands at a time.
#include "formats/entry_lines.h"

enum {
    FLUSH_BYTES = 1 << 16,
};

void trv_lines_write_fill(trv_line_output *output, char comment_mark, const trv_tensor *tensor) {
    trv_dtype dtype = tensor->type.dtype;
    trv_datum fill = trv_operand_fill(tensor, dtype);
    if (!trv_datum_same(dtype, fill, trv_datum_of(0))) {
        trv_write_format(&output->text, "%c %s %s\n", comment_mark, TRV_FILL_LABEL,
                         trv_datum_text(dtype, fill).text);
    }
}

static trv_status end_line(trv_line_output *output) {
    trv_write_byte(&output->text, '\n');
    TRV_TRY(trv_writer_status(&output->text));
    trv_string text = trv_writer_string(&output->text);
    if (text.size >= FLUSH_BYTES) {
        TRV_TRY(trv_file_output_write(&output->file, text.data, text.size));
        trv_writer_truncate(&output->text, 0);
    }
    return TRV_OK;
}

// An f32 is written as the double that it is, so that a reader of doubles gets it exactly.
trv_status trv_value_line_write(trv_line_output *output, trv_dtype dtype, trv_datum value) {
    trv_dtype written = dtype == TRV_F32 ? TRV_F64 : dtype;
    trv_write_text(&output->text,
                   trv_datum_text(written, trv_datum_cast(dtype, value, written)).text);
    return end_line(output);
}

static void write_index(trv_writer *text, uint64_t index) {
    char digits[20];
    size_t start = sizeof digits;
    for (; index > 0; index /= 10) {
        digits[--start] = (char)('0' + index % 10);
    }
    trv_write(text, digits + start, sizeof digits - start);
}

trv_status trv_entry_lines_write(trv_line_output *output, const trv_entries *entries, int rank,
                                 bool has_values) {
    for (size_t at = 0; at < entries->count; at++) {
        int64_t index[TRV_MAX_RANK] = {0};
        trv_datum value = trv_entries_get(entries, at, index);
        for (int axis = 0; axis < rank; axis++) {
            write_index(&output->text, index[axis] + 1);
            trv_write_text(&output->text, axis + 1 < rank || has_values ? " " : "");
        }
        TRV_TRY(has_values ? trv_value_line_write(output, entries->type.dtype, value)
                           : end_line(output));
    }
    return TRV_OK;
}
