// FROSTT's .tns: nothing but entries, so the rank is one less than the fields of a line, and each
// dimension is the highest index along it.
//
// Dimensions can also be stated, which keeps those whose last slices are empty: by a comment
// "# dimensions: 4 5 6", as written here, or by the extended format's lines "rank entries" and then
// the dimensions.
#include "base/arithmetic.h"
#include "formats/entry_lines.h"

static const char dims_label[] = "dimensions:";

// Of the line with a field that is `skipped` such lines on.
static size_t count_fields(trv_cursor cursor, size_t skipped) {
    cursor = trv_entry_lines_find(cursor, skipped);
    size_t count = 0;
    while (trv_line_field(&cursor).size > 0) {
        count++;
    }
    return count;
}

static bool has_extended_header(trv_cursor cursor) {
    uint64_t rank = 0;
    trv_cursor first = trv_entry_lines_find(cursor, 0);
    return count_fields(cursor, 0) == 2 && trv_cursor_parse_u64(&first, &rank) && rank > 0 &&
           count_fields(cursor, 1) == rank && count_fields(cursor, 2) == rank + 1;
}

static trv_status check_rank(trv_cursor cursor, size_t rank) {
    trv_lines_skip_blank(&cursor);
    return rank <= TRV_MAX_RANK ? TRV_OK
                                : trv_cursor_fail(&cursor, "expected up to %d indices, found %zu",
                                                  TRV_MAX_RANK, rank);
}

static trv_status read_dims(trv_cursor *cursor, trv_type *type) {
    for (trv_cursor ahead = *cursor; trv_line_field(&ahead).size > 0; type->rank++) {
        TRV_TRY(check_rank(*cursor, type->rank + 1));
        TRV_TRY(trv_line_count(cursor, "a dimension", &type->dims[type->rank]));
    }
    return trv_line_expect_end(cursor);
}

// Another program's comment may start with the same word, so one that does not parse is passed
// over.
static bool read_dims_comment(trv_cursor cursor, trv_type *type) {
    if (!trv_lines_find_comment(cursor, dims_label, &cursor)) {
        return false;
    }
    trv_status status = read_dims(&cursor, type);
    bool is_valid = status == TRV_OK;
    trv_status_release(status);
    return is_valid;
}

static trv_status read_entries(trv_runtime *runtime, trv_cursor cursor, const trv_type *type,
                               trv_entries *entries) {
    *entries = trv_entries_empty(&runtime->allocator, type);
    return trv_entry_lines_read(runtime, cursor, TRV_VALUES_REAL, entries);
}

static trv_status read_extended(trv_runtime *runtime, trv_cursor cursor, trv_type type,
                                trv_entries *entries) {
    trv_cursor first = trv_entry_lines_find(cursor, 0);
    trv_cursor after_rank = first;
    trv_line_field(&after_rank);
    int64_t count = 0;
    TRV_TRY(trv_line_count(&after_rank, "the number of entries", &count));

    cursor = trv_entry_lines_find(cursor, 1);
    TRV_TRY(read_dims(&cursor, &type));
    TRV_TRY(read_entries(runtime, cursor, &type, entries));
    return trv_entry_lines_check_count(first, cursor, count, entries->count);
}

static trv_status read_plain(trv_runtime *runtime, trv_cursor cursor, trv_dtype dtype,
                             trv_entries *entries) {
    size_t fields = count_fields(cursor, 0);
    TRV_REQUIRE(fields > 0, TRV_INVALID_DATA, "there are no entries, so the rank is unknown");
    if (fields == 1) {
        trv_lines_skip_blank(&cursor);
        return trv_cursor_fail(&cursor, "expected indices and a value, with spaces between them");
    }

    TRV_TRY(check_rank(cursor, fields - 1));
    trv_type unbounded = trv_type_of(dtype, trv_ints_repeat(INT64_MAX, (int)fields - 1));
    TRV_TRY(read_entries(runtime, cursor, &unbounded, entries));
    for (int axis = 0; axis < unbounded.rank; axis++) {
        int64_t highest = 0;
        for (size_t at = 0; at < entries->count; at++) {
            highest = TRV_MAX(highest, trv_entries_index(entries, axis, at));
        }
        entries->type.dims[axis] = highest + 1;
    }
    return TRV_OK;
}

trv_status trv_frostt_read(trv_runtime *runtime, trv_cursor cursor,
                           const trv_sparse_options *options, trv_entries *entries,
                           trv_tensor **out_tensor) {
    trv_type type = TRV_SCALAR(options->dtype ? options->dtype : TRV_F64);
    trv_datum fill;
    TRV_TRY(trv_lines_read_fill(cursor, type.dtype, &fill));

    if (has_extended_header(cursor)) {
        TRV_TRY(read_extended(runtime, cursor, type, entries));
    } else if (read_dims_comment(cursor, &type)) {
        TRV_TRY(read_entries(runtime, cursor, &type, entries));
    } else {
        TRV_TRY(read_plain(runtime, cursor, type.dtype, entries));
    }
    return trv_sparse_build_given(runtime, entries, fill, false, options, out_tensor);
}

trv_status trv_frostt_write(const trv_tensor *tensor, trv_entries *entries,
                            trv_line_output *output) {
    trv_write_format(&output->text, "# %s", dims_label);
    for (int axis = 0; axis < tensor->type.rank; axis++) {
        trv_write_format(&output->text, " %lld", (long long)tensor->type.dims[axis]);
    }
    trv_write_byte(&output->text, '\n');
    trv_lines_write_fill(output, '#', tensor);

    TRV_TRY(trv_sparse_gather(tensor, tensor->type.dtype, trv_datum_of(0), entries));
    return trv_entry_lines_write(output, entries, tensor->type.rank, true);
}
