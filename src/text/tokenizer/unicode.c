// Unicode's normalization forms and classes of characters, from utf8proc's tables.
#include "text/tokenizer/unicode.h"

#include <utf8proc.h>

#include "base/utf8.h"

// The longest decomposition of a character, that of U+FDFA.
#define MAX_DECOMPOSITION 18

static int combining_class(int32_t character) {
    return utf8proc_get_property(character)->combining_class;
}

// A stable sort by combining class, with one pass for each class present. utf8proc's own takes
// quadratic time on a long run of marks. `spare` has room for `count` items.
static void order_marks(int32_t *marks, size_t count, int32_t *spare) {
    size_t done = 0;
    for (int current = 0, next = 0; done < count; current = next) {
        next = 256;
        for (size_t i = 0; i < count; i++) {
            int class = combining_class(marks[i]);
            if (class == current) {
                spare[done++] = marks[i];
            } else if (class > current && class < next) {
                next = class;
            }
        }
    }
    memcpy(marks, spare, count * sizeof *marks);
}

static trv_status decompose(const trv_allocator *allocator, trv_string text, bool is_compatible,
                            trv_code_points *points) {
    utf8proc_option_t options = UTF8PROC_DECOMPOSE | (is_compatible ? UTF8PROC_COMPAT : 0);
    points->count = 0;
    for (size_t at = 0, size = 0; at < text.size; at += size) {
        int32_t character = trv_utf8_decode((trv_string){text.data + at, text.size - at}, &size);
        TRV_TRY(TRV_ARRAY_RESERVE(allocator, points, points->count + MAX_DECOMPOSITION));

        int boundary = 0;
        utf8proc_ssize_t count = utf8proc_decompose_char(character, points->items + points->count,
                                                         MAX_DECOMPOSITION, options, &boundary);
        TRV_REQUIRE(count >= 0 && count <= MAX_DECOMPOSITION, TRV_UNSUPPORTED,
                    "cannot decompose U+%04X", (unsigned)character);
        points->count += count;
    }

    TRV_TRY(TRV_ARRAY_RESERVE(allocator, points, 2 * points->count));
    for (size_t start = 0, end = 0; start < points->count; start = ++end) {
        while (end < points->count && combining_class(points->items[end]) != 0) {
            end++;
        }
        if (end - start > 1) {
            order_marks(points->items + start, end - start, points->items + points->count);
        }
    }
    return TRV_OK;
}

trv_status trv_write_normalized(trv_writer *output, trv_string text, bool composes,
                                bool is_compatible, trv_code_points *scratch) {
    TRV_TRY(decompose(output->allocator, text, is_compatible, scratch));

    utf8proc_ssize_t count = (utf8proc_ssize_t)scratch->count;
    if (composes) {
        count = utf8proc_normalize_utf32(scratch->items, count, UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    }
    for (utf8proc_ssize_t i = 0; i < count; i++) {
        trv_write_utf8(output, scratch->items[i]);
    }
    return trv_writer_status(output);
}

void trv_write_lowercase(trv_writer *output, int32_t character) {
    trv_write_utf8(output, utf8proc_tolower(character));

    // The only capital whose lower case is two characters: İ keeps its dot.
    if (character == 0x130) {
        trv_write_utf8(output, 0x307);
    }
}

size_t trv_grapheme_size(trv_string text) {
    if (text.size == 1 || (!((text.data[0] | text.data[1]) & 0x80) && text.data[0] != '\r')) {
        return 1;
    }

    size_t end = 0;
    utf8proc_int32_t state = 0;
    int32_t last = trv_utf8_decode(text, &end);
    for (size_t size = 0; end < text.size; end += size) {
        int32_t next = trv_utf8_decode((trv_string){text.data + end, text.size - end}, &size);
        if (utf8proc_grapheme_break_stateful(last, next, &state)) {
            break;
        }
        last = next;
    }
    return end;
}

bool trv_is_white_space(int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    return (character >= '\t' && character <= '\r') || character == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool trv_is_word_character(int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    bool is_joiner = character == 0x200C || character == 0x200D;
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || is_joiner;
}
