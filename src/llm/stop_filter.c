// Finding stop strings, whole and begun.
#include "llm/stop_filter.h"

#include "base/arithmetic.h"

// Where the longest end of the text starts that is also a start of `stop`.
static size_t find_beginning(trv_string text, trv_string stop) {
    size_t start = text.size - TRV_MIN(text.size, stop.size);
    while (start < text.size && memcmp(text.data + start, stop.data, text.size - start) != 0) {
        start++;
    }
    return start;
}

size_t trv_stop_filter_pass(trv_stop_filter filter, trv_string text, bool *out_is_stopped) {
    size_t whole = SIZE_MAX;
    size_t begun = text.size;
    for (size_t i = 0; i < filter.count; i++) {
        size_t found = trv_string_find(text, filter.strings[i], 0);
        size_t beginning = find_beginning(text, filter.strings[i]);
        whole = TRV_MIN(whole, found);
        begun = TRV_MIN(begun, beginning);
    }

    *out_is_stopped = whole != SIZE_MAX;
    return *out_is_stopped ? whole : begun;
}
