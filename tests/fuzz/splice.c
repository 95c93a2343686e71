// A crossover for JSON and templates that keeps brackets balanced, as changing bytes seldom does.
//
// An item runs from an opening bracket or a separator to the next of its level. One of the second
// input takes the place of one of the first, or joins it in its list.
#include "fuzz/fuzz.h"

bool fuzz_splices_items;

static bool is_one_of(char byte, const char *set) {
    return byte && strchr(set, byte);
}

// Empty if the text has none after the place that is drawn.
static trv_string random_item(trv_string text, const char *leads, uint64_t *seed) {
    size_t start = 1 + random_below(seed, text.size);
    while (start < text.size && !is_one_of(text.data[start - 1], leads)) {
        start++;
    }

    size_t end = start;
    bool is_quoted = false;
    for (int depth = 0; end < text.size; end++) {
        char byte = text.data[end];
        is_quoted ^= byte == '"';
        depth += is_quoted ? 0 : is_one_of(byte, "([{") - is_one_of(byte, ")]}");
        if (depth < 0 || (depth == 0 && !is_quoted && is_one_of(byte, ",|"))) {
            break;
        }
    }
    return trv_string_slice(text, start, end);
}

size_t LLVMFuzzerCustomCrossOver(const char *first, size_t first_size, const char *second,
                                 size_t second_size, char *out, size_t capacity, unsigned number);

// A size of 0 has libFuzzer try another mutation.
size_t LLVMFuzzerCustomCrossOver(const char *first, size_t first_size, const char *second,
                                 size_t second_size, char *out, size_t capacity, unsigned number) {
    static const char *const kinds[] = {":", "{,", "[,", "(,", "|", "([{,:="};
    if (!fuzz_splices_items || first_size == 0 || second_size == 0) {
        return 0;
    }

    uint64_t seed = number;
    const char *leads = kinds[random_below(&seed, sizeof kinds / sizeof *kinds)];
    trv_string old = random_item((trv_string){first, first_size}, leads, &seed);
    trv_string new = random_item((trv_string){second, second_size}, leads, &seed);
    bool joins = leads[0] != ':' && random_below(&seed, 2);

    size_t head = (size_t)(old.data - first);
    size_t tail = joins ? head : head + old.size;
    size_t size = head + new.size + joins + first_size - tail;
    if (old.size == 0 || new.size == 0 || size > capacity) {
        return 0;
    }

    memcpy(out, first, head);
    memcpy(out + head, new.data, new.size);
    memset(out + head + new.size, leads[0] == '|' ? '|' : ',', joins);
    memcpy(out + head + new.size + joins, first + tail, first_size - tail);
    return size;
}
