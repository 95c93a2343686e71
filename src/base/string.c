#include "base/string.h"

#include "base/arithmetic.h"

trv_string trv_string_slice(trv_string string, size_t start, size_t end) {
    end = TRV_MIN(end, string.size);
    start = TRV_MIN(start, end);
    return (trv_string){start > 0 ? string.data + start : string.data, end - start};
}

bool trv_string_starts_with(trv_string string, const char *prefix) {
    return trv_string_is(trv_string_slice(string, 0, strlen(prefix)), prefix);
}

bool trv_string_ends_with(trv_string string, const char *suffix) {
    size_t size = strlen(suffix);
    return size <= string.size &&
           trv_string_is(trv_string_slice(string, string.size - size, string.size), suffix);
}

static int lower(char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

bool trv_string_is_any_case(trv_string string, const char *text) {
    if (string.size != strlen(text)) {
        return false;
    }

    for (size_t i = 0; i < string.size; i++) {
        if (lower(string.data[i]) != lower(text[i])) {
            return false;
        }
    }
    return true;
}

size_t trv_string_find(trv_string string, trv_string part, size_t start) {
    if (start > string.size || part.size > string.size - start) {
        return SIZE_MAX;
    }
    if (part.size == 0) {
        return start;
    }

    const char *found = memmem(string.data + start, string.size - start, part.data, part.size);
    return found ? (size_t)(found - string.data) : SIZE_MAX;
}

char *trv_string_copy(const trv_allocator *allocator, trv_string string) {
    char *copy = trv_allocate(allocator, string.size + 1, 1);
    return copy && string.size > 0 ? memcpy(copy, string.data, string.size) : copy;
}
