#include "buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "report.h"

text_view view_of(const char *text) {
    return (text_view){text, strlen(text)};
}

bool views_equal(text_view a, text_view b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

bool view_is(text_view view, const char *text) {
    return views_equal(view, view_of(text));
}

bool view_is_among(text_view view, const char *words) {
    while (*words) {
        size_t size = strcspn(words, " ");
        if (views_equal(view, (text_view){words, size})) {
            return true;
        }
        words += size + (words[size] == ' ');
    }
    return false;
}

size_t count_characters(text_view text) {
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++) {
        count += (text.data[i] & 0xC0) != 0x80;
    }
    return count;
}

// Counts `size` more bytes, and gives their place, or NULL.
static char *extend(buffer *text, size_t size) {
    if (text->size + size >= text->capacity) {
        size_t capacity = text->size + text->size / 2 + size + 64;
        char *data = try_reallocate(text->data, capacity, 1);
        if (!data) {
            return NULL;
        }
        *text = (buffer){data, text->size, capacity};
    }

    text->size += size;
    text->data[text->size] = '\0';
    return text->data + text->size - size;
}

void append_bytes(buffer *to, const void *data, size_t size) {
    char *place = extend(to, size);
    if (place && size > 0) {
        memcpy(place, data, size);
    }
}

void append_view(buffer *to, text_view text) {
    append_bytes(to, text.data, text.size);
}

void append(buffer *to, const char *text) {
    append_bytes(to, text, strlen(text));
}

void append_format(buffer *to, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    char *place = extend(to, size);
    if (place) {
        va_start(arguments, format);
        vsnprintf(place, size + 1, format, arguments);
        va_end(arguments);
    }
}

void append_comma(buffer *to) {
    if (to->size > 0 && !strchr("[{", to->data[to->size - 1])) {
        append(to, ",");
    }
}

text_view buffer_from(const buffer *text, size_t start) {
    return start < text->size ? (text_view){text->data + start, text->size - start} : view_of("");
}

void buffer_truncate(buffer *text, size_t size) {
    if (size < text->size) {
        text->size = size;
        text->data[size] = '\0';
    }
}

void buffer_free(buffer *text) {
    free(text->data);
    *text = (buffer){0};
}
