// Text that grows, and views of text that someone else owns.
#ifndef TRIVET_APPS_BUFFER_H
#define TRIVET_APPS_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

// It need not end in a NUL.
typedef struct text_view {
    const char *data;
    size_t size;
} text_view;

// The arguments of "%.*s" in a message, cut to a length that a person will read.
#define SHOW(view) (int)((view).size < 80 ? (view).size : 80), (view).data

text_view view_of(const char *text);
bool views_equal(text_view a, text_view b);
bool view_is(text_view view, const char *text);

// Whether the view is one of `words`, which have a space between each two.
bool view_is_among(text_view view, const char *words);

// Of UTF-8.
size_t count_characters(text_view text);

// Starts as zeros. Once anything has been appended, `data` ends in a NUL that is not counted.
// Without the memory for it, an append changes nothing and calls report_shortage.
typedef struct buffer {
    char *data;
    size_t size;
    size_t capacity;
} buffer;

void append_bytes(buffer *to, const void *data, size_t size);
void append_view(buffer *to, text_view text);
void append(buffer *to, const char *text);
__attribute__((format(printf, 2, 3))) void append_format(buffer *to, const char *format, ...);

// A comma, unless the buffer is empty or ends in an opening bracket.
void append_comma(buffer *to);

// The bytes from `start` on, with a NUL after them. Valid until the buffer next changes.
text_view buffer_from(const buffer *text, size_t start);

void buffer_truncate(buffer *text, size_t size);
void buffer_free(buffer *text);

#endif
