// Matrix Market:
//
//     %%MatrixMarket matrix coordinate|array real|integer|pattern general|symmetric|...
//     rows columns [entries]
//     row column [value]        for coordinate
//     value                     for array, column by column
//
// With a symmetry, only one triangle is in the file, and a skew-symmetric one leaves out the
// diagonal.
#include "base/arithmetic.h"
#include "formats/entry_lines.h"

typedef enum symmetry {
    GENERAL,
    SYMMETRIC,
    SKEW_SYMMETRIC,
} symmetry;

typedef struct header {
    bool is_array;
    trv_value_field field;
    symmetry symmetry;
    trv_type type;
    trv_datum fill;
    int64_t count;
    trv_cursor size_line;
} header;

typedef struct word {
    const char *text;
    int meaning;
} word;

// The list ends in a NULL, whose meaning is not used.
static trv_status read_word(trv_cursor *cursor, const word *words, const char *expected,
                            int *out_meaning) {
    trv_string found = trv_line_field(cursor);
    for (; words->text; words++) {
        if (trv_string_is_any_case(found, words->text)) {
            *out_meaning = words->meaning;
            return TRV_OK;
        }
    }

    cursor->at -= found.size;
    if (trv_string_is_any_case(found, "complex")) {
        return trv_cursor_annotate(cursor,
                                   trv_fail(TRV_UNSUPPORTED, "complex values are not supported"));
    }
    return trv_cursor_fail(cursor, "expected %s, found '%.*s'", expected, TRV_SHOW(found));
}

static bool is_before_banner(int byte) {
    return trv_is_space(byte) || byte == '%';
}

static trv_status read_banner(trv_cursor *cursor, header *out_header) {
    static const word banners[] = {{"MatrixMarket"}, {NULL}};
    static const word objects[] = {{"matrix"}, {NULL}};
    static const word formats[] = {{"coordinate", false}, {"array", true}, {NULL}};
    static const word fields[] = {
        {"real", TRV_VALUES_REAL},       {"double", TRV_VALUES_REAL},
        {"integer", TRV_VALUES_INTEGER}, {"unsigned-integer", TRV_VALUES_INTEGER},
        {"pattern", TRV_VALUES_ABSENT},  {NULL}};
    static const word symmetries[] = {{"general", GENERAL},
                                      {"symmetric", SYMMETRIC},
                                      {"hermitian", SYMMETRIC},
                                      {"skew-symmetric", SKEW_SYMMETRIC},
                                      {NULL}};

    int meanings[3];
    trv_cursor_take_while(cursor, is_before_banner);
    TRV_TRY(read_word(cursor, banners, "the banner %%MatrixMarket", &meanings[0]));
    TRV_TRY(read_word(cursor, objects, "matrix", &meanings[0]));
    TRV_TRY(read_word(cursor, formats, "coordinate or array", &meanings[0]));
    TRV_TRY(read_word(cursor, fields, "real, integer or pattern", &meanings[1]));
    TRV_TRY(read_word(cursor, symmetries, "general, symmetric, skew-symmetric or hermitian",
                      &meanings[2]));

    *out_header = (header){meanings[0], meanings[1], meanings[2]};
    if (out_header->is_array && out_header->field == TRV_VALUES_ABSENT) {
        return trv_cursor_fail(cursor, "an array cannot be a pattern");
    }
    return trv_line_expect_end(cursor);
}

static trv_status read_sizes(trv_cursor *cursor, header *self) {
    int64_t *dims = self->type.dims;
    trv_lines_skip_blank(cursor);
    self->size_line = *cursor;
    TRV_TRY(trv_line_count(cursor, "the number of rows", &dims[0]));
    TRV_TRY(trv_line_count(cursor, "the number of columns", &dims[1]));
    if (self->symmetry != GENERAL && dims[0] != dims[1]) {
        return trv_cursor_fail(&self->size_line, "a matrix with a symmetry must be square, not %s",
                               TRV_SHOW_TYPE(&self->type));
    }

    if (!self->is_array) {
        TRV_TRY(trv_line_count(cursor, "the number of entries", &self->count));
        return trv_line_expect_end(cursor);
    }
    TRV_TRY(trv_cursor_annotate(&self->size_line, trv_type_check(&self->type)));
    int64_t diagonal = self->symmetry == SYMMETRIC ? dims[0] : -dims[0];
    self->count =
        self->symmetry == GENERAL ? dims[0] * dims[1] : (dims[0] * dims[1] + diagonal) / 2;
    return trv_line_expect_end(cursor);
}

// A skew-symmetric pattern has entries of 1 and -1, which bool cannot hold.
static trv_dtype dtype_of(const header *self) {
    if (self->field == TRV_VALUES_ABSENT && self->symmetry != SKEW_SYMMETRIC) {
        return TRV_BOOL;
    }
    return self->field == TRV_VALUES_REAL ? TRV_F64 : TRV_I64;
}

static trv_datum mirrored(const header *self, trv_datum value) {
    return self->symmetry == SKEW_SYMMETRIC
               ? trv_combine(self->type.dtype, TRV_COMBINE_SUB, trv_datum_of(0), value)
               : value;
}

static trv_status add_mirror_images(const header *self, trv_cursor body, trv_entries *entries) {
    size_t count = entries->count;
    TRV_TRY(trv_entries_reserve(entries, 2 * count));
    for (size_t at = 0; at < count; at++) {
        int64_t index[2];
        trv_datum value = trv_entries_get(entries, at, index);
        if (index[0] != index[1]) {
            trv_entries_set(entries, entries->count++, (int64_t[]){index[1], index[0]},
                            mirrored(self, value));
        } else if (self->symmetry == SKEW_SYMMETRIC &&
                   !trv_datum_same(self->type.dtype, value, trv_datum_of(0))) {
            trv_cursor place = trv_entry_lines_find(body, at);
            return trv_cursor_fail(&place, "the diagonal of a skew-symmetric matrix must be 0");
        }
    }
    return TRV_OK;
}

static trv_status build_array(trv_runtime *runtime, const header *self, const trv_entries *values,
                              trv_tensor **out_tensor) {
    TRV_TRY(trv_tensor_create(runtime, self->type, NULL, 0, out_tensor));
    trv_dtype dtype = self->type.dtype;
    size_t rows = self->type.dims[0];
    size_t columns = self->type.dims[1];
    for (size_t column = 0, at = 0; at < values->count; column++) {
        size_t first = self->symmetry == GENERAL ? 0 : column + (self->symmetry == SKEW_SYMMETRIC);
        for (size_t row = first; row < rows; row++) {
            trv_datum value = trv_entries_value(values, at++);
            trv_datum_set(dtype, (*out_tensor)->data, row * columns + column, value);
            if (self->symmetry != GENERAL) {
                trv_datum_set(dtype, (*out_tensor)->data, column * columns + row,
                              mirrored(self, value));
            }
        }
    }
    return TRV_OK;
}

static trv_status read_array(trv_runtime *runtime, const header *self, const trv_entries *values,
                             const trv_sparse_options *options, trv_tensor **out_tensor) {
    if (!options->format) {
        return build_array(runtime, self, values, out_tensor);
    }

    trv_tensor *dense = NULL;
    TRV_TRY(build_array(runtime, self, values, &dense));
    trv_status status = trv_sparse_convert(dense, options, out_tensor);
    trv_tensor_release(dense);
    return status;
}

trv_status trv_matrix_market_read(trv_runtime *runtime, trv_cursor cursor,
                                  const trv_sparse_options *options, trv_entries *entries,
                                  trv_tensor **out_tensor) {
    header self;
    TRV_TRY(read_banner(&cursor, &self));
    self.type = TRV_TYPE(options->dtype ? options->dtype : dtype_of(&self), 0, 0);
    TRV_TRY(trv_lines_read_fill(cursor, self.type.dtype, &self.fill));
    TRV_TRY(read_sizes(&cursor, &self));

    *entries = trv_entries_empty(&runtime->allocator,
                                 self.is_array ? &TRV_SCALAR(self.type.dtype) : &self.type);
    TRV_TRY(trv_entry_lines_read(runtime, cursor, self.field, entries));
    TRV_TRY(trv_entry_lines_check_count(self.size_line, cursor, self.count, entries->count));
    if (self.is_array) {
        return read_array(runtime, &self, entries, options, out_tensor);
    }

    if (self.symmetry != GENERAL) {
        TRV_TRY(add_mirror_images(&self, cursor, entries));
    }
    return trv_sparse_build_given(runtime, entries, self.fill, dtype_of(&self) == TRV_BOOL, options,
                                  out_tensor);
}

static bool is_pattern(const trv_entries *entries) {
    return entries->type.dtype == TRV_BOOL &&
           (entries->count == 0 || !memchr(entries->values.data, 0, entries->count));
}

// A vector is written as one column, and a scalar as one element.
trv_status trv_matrix_market_write(const trv_tensor *tensor, trv_entries *entries,
                                   trv_line_output *output) {
    const trv_type *type = &tensor->type;
    TRV_REQUIRE(type->rank <= 2, TRV_INVALID_ARGUMENT,
                "Matrix Market holds matrices and vectors: write %s as .tns", TRV_SHOW_TYPE(type));
    size_t rows = type->rank > 0 ? type->dims[0] : 1;
    size_t columns = type->rank > 1 ? type->dims[1] : 1;
    const char *field = trv_dtype_is(type->dtype, TRV_KIND_FLOAT) ? "real" : "integer";

    if (trv_sparse_of(tensor)) {
        TRV_TRY(trv_sparse_gather(tensor, type->dtype, trv_datum_of(0), entries));
        bool has_values = !is_pattern(entries);
        trv_write_format(&output->text, "%%%%MatrixMarket matrix coordinate %s general\n",
                         has_values ? field : "pattern");
        trv_lines_write_fill(output, '%', tensor);
        trv_write_format(&output->text, "%zu %zu %zu\n", rows, columns, entries->count);
        return trv_entry_lines_write(output, entries, 2, has_values);
    }

    trv_write_format(&output->text, "%%%%MatrixMarket matrix array %s general\n%zu %zu\n", field,
                     rows, columns);
    for (size_t at = 0; at < rows * columns; at++) {
        trv_datum value = trv_datum_get(type->dtype, tensor->data, at % rows * columns + at / rows);
        TRV_TRY(trv_value_line_write(output, type->dtype, value));
    }
    return TRV_OK;
}
