// What Matrix Market and FROSTT files share: a line for each entry, with its indices counted from 1
// and then its value. Blank lines, and comments from '%' or '#' on, may be anywhere.
#ifndef TRV_FORMATS_ENTRY_LINES_H
#define TRV_FORMATS_ENTRY_LINES_H

#include "base/cursor.h"
#include "base/file_output.h"
#include "base/writer.h"
#include "sparse/sparse.h"

#define TRV_FILL_LABEL "fill value:"

typedef enum trv_value_field {
    TRV_VALUES_REAL,
    TRV_VALUES_INTEGER,
    TRV_VALUES_ABSENT, // Each entry is 1.
} trv_value_field;

// Moves to the first field of the next line that has one. False at the end of the text.
bool trv_lines_skip_blank(trv_cursor *cursor);

// Moves past the rest of the line, which must have no more fields.
TRV_MUST_USE trv_status trv_line_expect_end(trv_cursor *cursor);

// The next field of the line, which is empty if there is none.
trv_string trv_line_field(trv_cursor *cursor);

// A field that is a whole number from 0 on.
TRV_MUST_USE trv_status trv_line_count(trv_cursor *cursor, const char *what, int64_t *out_count);

// Finds a comment that starts with `label` before the first line with a field, and gives the place
// after the label.
bool trv_lines_find_comment(trv_cursor cursor, const char *label, trv_cursor *out_place);

// The value of a comment with TRV_FILL_LABEL there, or else 0.
TRV_MUST_USE trv_status trv_lines_read_fill(trv_cursor cursor, trv_dtype dtype,
                                            trv_datum *out_fill);

// Reads the rest of the text, in parallel, into an empty list whose type bounds the indices.
TRV_MUST_USE trv_status trv_entry_lines_read(trv_runtime *runtime, trv_cursor cursor,
                                             trv_value_field field, trv_entries *entries);

// The place of an entry, by its number, among the lines from `cursor` on.
trv_cursor trv_entry_lines_find(trv_cursor cursor, size_t entry);

// An error unless there are as many entries as the line at `declaration` says.
TRV_MUST_USE trv_status trv_entry_lines_check_count(trv_cursor declaration, trv_cursor body,
                                                    uint64_t expected, size_t found);

// Text on its way to a file.
typedef struct trv_line_output {
    trv_writer text;
    trv_file_output file;
} trv_line_output;

// The comment for a fill value that is not 0.
void trv_lines_write_fill(trv_line_output *output, char comment_mark, const trv_tensor *tensor);

// Indices beyond the list's rank, up to `rank`, are written as 1.
TRV_MUST_USE trv_status trv_entry_lines_write(trv_line_output *output, const trv_entries *entries,
                                              int rank, bool has_values);

// A line with one value.
TRV_MUST_USE trv_status trv_value_line_write(trv_line_output *output, trv_dtype dtype,
                                             trv_datum value);

// The two formats. Options are checked, and a tensor to write has a sparse element type.
typedef trv_status trv_entry_file_reader(trv_runtime *runtime, trv_cursor cursor,
                                         const trv_sparse_options *options, trv_entries *entries,
                                         trv_tensor **out_tensor);
typedef trv_status trv_entry_file_writer(const trv_tensor *tensor, trv_entries *entries,
                                         trv_line_output *output);

// `entries` is a zeroed list for them to work in, which the caller frees.
trv_entry_file_reader trv_matrix_market_read;
trv_entry_file_writer trv_matrix_market_write;
trv_entry_file_reader trv_frostt_read;
trv_entry_file_writer trv_frostt_write;

#endif
