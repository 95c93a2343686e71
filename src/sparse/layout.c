// Formats as text, and the rules for which levels go together.
//
//     format = "Element" ["(" [fill] ")"] | "Pattern" ["()"] | name ["{" axes "}"] "(" format ")"
#include "sparse/layout.h"

#include "base/arithmetic.h"
#include "base/cursor.h"
#include "base/limits.h"
#include "base/options.h"

static const char *const kind_names[TRV_LEVEL_KIND_COUNT] = {
    "Dense", "SparseList", "SparseCOO", "SparseDict", "Shard", "Element", "Pattern",
};

const char *trv_level_kind_name(trv_level_kind kind) {
    return kind_names[kind];
}

void trv_sparse_options_init_sized(trv_sparse_options *options, size_t size) {
    trv_sparse_options defaults = {.size = sizeof defaults};
    trv_options_fill(options, size, &defaults);
}

trv_status trv_sparse_options_read(const trv_sparse_options *options,
                                   trv_sparse_options *out_options) {
    trv_sparse_options_init(out_options);
    TRV_TRY(trv_options_copy(out_options, options));

    trv_dtype dtype = out_options->dtype;
    trv_dtype index = out_options->index_dtype;
    TRV_REQUIRE(dtype == TRV_DTYPE_NONE || trv_dtype_is_sparse(dtype), TRV_UNSUPPORTED,
                "expected elements of f32, f64, i32, i64 or bool, found %s", trv_dtype_name(dtype));
    TRV_REQUIRE(index == TRV_DTYPE_NONE || index == TRV_I32 || index == TRV_I64,
                TRV_INVALID_ARGUMENT, "expected indices of i32 or i64, found %s",
                trv_dtype_name(index));
    TRV_REQUIRE(out_options->task_count <= TRV_LIMIT_SHARD_TASKS, TRV_OUT_OF_RANGE,
                "a Shard cannot have %zu tasks: the limit is %d", out_options->task_count,
                TRV_LIMIT_SHARD_TASKS);
    return TRV_OK;
}

static bool accept(trv_cursor *cursor, const char *text) {
    trv_cursor_take_while(cursor, trv_is_space);
    bool found = trv_cursor_accept(cursor, text);
    trv_cursor_take_while(cursor, trv_is_space);
    return found;
}

static trv_status unexpected(const trv_cursor *cursor, const char *expected) {
    trv_string rest = trv_cursor_rest(cursor);
    return trv_fail(TRV_INVALID_ARGUMENT, "expected %s, found '%.*s'", expected, TRV_SHOW(rest));
}

static trv_status expect(trv_cursor *cursor, const char *text) {
    return accept(cursor, text) ? TRV_OK : unexpected(cursor, text);
}

static trv_status parse_fill(trv_cursor *cursor, trv_layout *layout) {
    bool is_true = accept(cursor, "true");
    if (is_true || accept(cursor, "false")) {
        layout->fill = trv_datum_of(is_true);
        return TRV_OK;
    }

    // An integer is read as one, since a double does not hold every i64.
    trv_cursor as_integer = *cursor;
    trv_datum fill = {0};
    bool is_integer = trv_cursor_parse_i64(&as_integer, &fill.integer);
    if (!trv_cursor_parse_f64(cursor, &fill.f64)) {
        return unexpected(cursor, "a fill value");
    }

    bool is_exact =
        is_integer && as_integer.at == cursor->at && !trv_dtype_is(layout->dtype, TRV_KIND_FLOAT);
    trv_dtype written = is_exact ? TRV_I64 : TRV_F64;
    layout->fill = trv_datum_cast(written, fill, layout->dtype);
    trv_datum back = trv_datum_cast(layout->dtype, layout->fill, written);
    TRV_REQUIRE(trv_dtype_is(layout->dtype, TRV_KIND_FLOAT) || isinf(fill.f64) ||
                    trv_datum_same(written, back, fill),
                TRV_INVALID_ARGUMENT, "%s cannot hold the fill value %s",
                trv_dtype_name(layout->dtype), trv_datum_text(written, fill).text);
    return TRV_OK;
}

static trv_status parse_leaf(trv_cursor *cursor, trv_level_kind kind, trv_layout *layout) {
    if (kind == TRV_LEVEL_PATTERN) {
        layout->fill = trv_datum_of(0);
    }
    if (!accept(cursor, "(") || accept(cursor, ")")) {
        return TRV_OK;
    }

    if (kind == TRV_LEVEL_ELEMENT) {
        TRV_TRY(parse_fill(cursor, layout));
    }
    return expect(cursor, ")");
}

// A SparseCOO that does not say how many axes it covers is left with 0.
static trv_status parse_level(trv_cursor *cursor, trv_layout *layout) {
    trv_level_kind kind = 0;
    while (kind < TRV_LEVEL_KIND_COUNT && !accept(cursor, kind_names[kind])) {
        kind++;
    }
    if (kind == TRV_LEVEL_KIND_COUNT) {
        return unexpected(cursor,
                          "Dense, SparseList, SparseCOO, SparseDict, Shard, Element or Pattern");
    }

    uint64_t axes = kind < TRV_LEVEL_SHARD && kind != TRV_LEVEL_COO;
    if (kind == TRV_LEVEL_COO && accept(cursor, "{")) {
        TRV_REQUIRE(trv_cursor_parse_u64(cursor, &axes) && axes >= 1 && axes <= TRV_MAX_RANK,
                    TRV_INVALID_ARGUMENT, "a SparseCOO covers from 1 to %d axes", TRV_MAX_RANK);
        TRV_TRY(expect(cursor, "}"));
    }

    TRV_REQUIRE(layout->count < TRV_MAX_LEVELS, TRV_OUT_OF_RANGE, "there are more than %d levels",
                TRV_MAX_LEVELS);
    TRV_REQUIRE(kind != TRV_LEVEL_SHARD || trv_layout_find(layout, kind) < 0, TRV_UNSUPPORTED,
                "there can be only one Shard");
    layout->kinds[layout->count] = kind;
    layout->axes[layout->count++] = (int)axes;
    return kind >= TRV_LEVEL_ELEMENT ? parse_leaf(cursor, kind, layout) : expect(cursor, "(");
}

// Gives the axes that are left over to the first SparseCOO without a count.
static trv_status cover_axes(trv_layout *layout, const trv_type *type) {
    int covered = 0;
    int open = -1;
    for (int place = layout->count - 1; place >= 0; place--) {
        if (layout->kinds[place] == TRV_LEVEL_COO && layout->axes[place] == 0) {
            layout->axes[place] = 1;
            open = place;
        }
        covered += layout->axes[place];
    }

    if (open >= 0 && covered < type->rank) {
        layout->axes[open] += type->rank - covered;
        covered = type->rank;
    }
    TRV_REQUIRE(covered == type->rank, TRV_INVALID_ARGUMENT,
                "the levels cover %d axes, and %s has %d", covered, TRV_SHOW_TYPE(type),
                type->rank);
    return TRV_OK;
}

static trv_status parse_format(const char *format, const trv_type *type, trv_layout *layout) {
    layout->count = 0;
    if (strcmp(format, TRV_FORMAT_DENSE) == 0) {
        return TRV_OK;
    }

    trv_cursor cursor = trv_cursor_of_text(trv_string_of(format));
    do {
        TRV_TRY(parse_level(&cursor, layout));
    } while (layout->kinds[layout->count - 1] < TRV_LEVEL_ELEMENT);
    for (int place = 1; place < layout->count; place++) {
        TRV_TRY(expect(&cursor, ")"));
    }
    if (trv_cursor_left(&cursor) > 0) {
        return unexpected(&cursor, "the end");
    }

    TRV_REQUIRE(trv_layout_find(layout, TRV_LEVEL_PATTERN) < 0 || !trv_layout_stores_fill(layout),
                TRV_INVALID_ARGUMENT, "a Pattern needs a sparse level right above it");
    return cover_axes(layout, type);
}

bool trv_type_needs_wide_indices(const trv_type *type) {
    for (int axis = 0; axis < type->rank; axis++) {
        if (type->dims[axis] > INT32_MAX) {
            return true;
        }
    }
    return false;
}

trv_layout trv_layout_default(const trv_type *type, trv_datum fill, size_t entry_count) {
    trv_layout layout = {.count = type->rank + 1, .dtype = type->dtype, .fill = fill};
    layout.wide = trv_type_needs_wide_indices(type) || entry_count > INT32_MAX;
    layout.task_count = 1;
    for (int axis = 0; axis < type->rank; axis++) {
        layout.kinds[axis] = TRV_LEVEL_LIST;
        layout.axes[axis] = 1;
    }
    layout.kinds[type->rank] = TRV_LEVEL_ELEMENT;

    if (type->rank >= 2 && (size_t)type->dims[0] / 8 <= entry_count + 1024) {
        layout.kinds[0] = TRV_LEVEL_DENSE;
    }
    return layout;
}

trv_status trv_layout_apply(trv_layout *layout, const trv_sparse_options *options,
                            const trv_type *type, size_t thread_count) {
    if (options->format) {
        TRV_TRY(trv_annotate(parse_format(options->format, type, layout), "the format '%.200s'",
                             options->format));
        layout->task_count = thread_count;
    }
    if (options->task_count > 0) {
        layout->task_count = options->task_count;
    }
    if (trv_layout_find(layout, TRV_LEVEL_SHARD) < 0) {
        layout->task_count = 1;
    }

    bool needs_wide = trv_type_needs_wide_indices(type);
    TRV_REQUIRE(options->index_dtype != TRV_I32 || !needs_wide, TRV_OUT_OF_RANGE,
                "%s needs 64-bit indices", TRV_SHOW_TYPE(type));
    if (options->index_dtype != TRV_DTYPE_NONE) {
        layout->wide = options->index_dtype == TRV_I64;
    }
    layout->wide |= needs_wide;
    return TRV_OK;
}

int trv_layout_find(const trv_layout *layout, trv_level_kind kind) {
    for (int place = 0; place < layout->count; place++) {
        if (layout->kinds[place] == kind) {
            return place;
        }
    }
    return -1;
}

void trv_layout_remove(trv_layout *layout, int place) {
    layout->count--;
    for (; place < layout->count; place++) {
        layout->kinds[place] = layout->kinds[place + 1];
        layout->axes[place] = layout->axes[place + 1];
    }
}

bool trv_layout_equal(const trv_layout *a, const trv_layout *b) {
    return a->count == b->count && a->dtype == b->dtype && a->wide == b->wide &&
           a->task_count == b->task_count && trv_datum_same(a->dtype, a->fill, b->fill) &&
           memcmp(a->kinds, b->kinds, a->count * sizeof a->kinds[0]) == 0 &&
           memcmp(a->axes, b->axes, a->count * sizeof a->axes[0]) == 0;
}

bool trv_layout_is_rows(const trv_layout *layout) {
    bool is_sharded = layout->count == 4 && layout->kinds[1] == TRV_LEVEL_SHARD;
    return (layout->count == 3 || is_sharded) && layout->kinds[0] <= TRV_LEVEL_LIST &&
           layout->kinds[layout->count - 2] == TRV_LEVEL_LIST;
}

bool trv_layout_stores_fill(const trv_layout *layout) {
    return layout->count < 2 || layout->kinds[layout->count - 2] == TRV_LEVEL_DENSE;
}

// The longest text, eight times "SparseCOO{1}()" around a Shard and an Element, has 160 characters.
trv_type_text trv_layout_describe(const trv_layout *layout) {
    trv_type_text result = {{0}};
    char *end = result.text + sizeof result.text;
    char *at = result.text;
    for (int place = 0; place < layout->count; place++) {
        trv_level_kind kind = layout->kinds[place];
        at += trv_format(at, end - at, "%s", kind_names[kind]);
        if (kind == TRV_LEVEL_COO) {
            at += trv_format(at, end - at, "{%d}", layout->axes[place]);
        }

        bool has_fill = kind == TRV_LEVEL_ELEMENT;
        at += trv_format(at, end - at, "(%s",
                         has_fill ? trv_datum_text(layout->dtype, layout->fill).text : "");
    }
    memset(at, ')', layout->count);
    return result;
}
