// Mutations that keep a file well formed, so that they get past its parser to what uses its numbers
// and names. A change of bytes at random is nearly always a syntax error.
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "formats/protobuf.h"
#include "fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

enum {
    MOST_PARTS = 1 << 14,
    DEEPEST_MESSAGE = 12,
};

static unsigned random_state;

static size_t pick(size_t count) {
    return (size_t)rand_r(&random_state) % count;
}

// Most often a small number, which may well be valid, and otherwise one at the edge of a range.
static int64_t another_number(int64_t old) {
    static const int powers[] = {4, 7, 8, 16, 24, 30, 31, 32, 40, 47, 48, 61, 62, 63, 63, 63};
    uint64_t edge = ((uint64_t)1 << powers[pick(TRV_COUNT_OF(powers))]) + pick(3) - 1;
    uint64_t choices[] = {0,    1,    pick(10), pick(10), -pick(5), (uint64_t)old + pick(3) - 1,
                          edge, edge, -edge};
    return (int64_t)choices[pick(TRV_COUNT_OF(choices))];
}

// ---- Text: a number, a word or a line gives way to another, once or wherever it stands ----

typedef enum token_kind {
    NUMBER,
    WORD,
    LINE,
} token_kind;

// The length of the token that starts here, or 0. The x of 2x3xf32 is no part of a word.
static size_t token_at(trv_string text, size_t start, token_kind kind) {
    const unsigned char *at = (const unsigned char *)text.data;
    int before = start > 0 ? at[start - 1] : '\n';
    bool follows_dim =
        before == 'x' && start > 1 && (isdigit(at[start - 2]) || at[start - 2] == '?');
    bool starts_word = follows_dim || !(isalnum(before) || before == '_' || before == '%');
    size_t end = start;
    if (kind == LINE && before == '\n') {
        end = TRV_MIN(trv_string_find(text, trv_string_of("\n"), start), text.size - 1) + 1;
    } else if (kind == NUMBER && starts_word) {
        while (end < text.size && isdigit(at[end])) {
            end++;
        }
    } else if (kind == WORD && starts_word && (isalpha(at[start]) || at[start] == '%')) {
        for (end++; end < text.size && (isalnum(at[end]) || at[end] == '_');) {
            end++;
        }
    }
    return end - start;
}

static void mutate_text(trv_string text, trv_writer *out) {
    static trv_string tokens[MOST_PARTS];
    token_kind kind = (token_kind[]){NUMBER, NUMBER, NUMBER, WORD, WORD, LINE}[pick(6)];
    size_t count = 0;
    for (size_t i = 0; i < text.size && count < MOST_PARTS; i++) {
        tokens[count] = (trv_string){text.data + i, token_at(text, i, kind)};
        count += tokens[count].size > 0;
    }
    if (count == 0) {
        return;
    }

    static const char *const types[] = {"f32", "f64", "f16",  "bf16", "i8",  "i32", "i64",
                                        "i1",  "ui8", "ui64", "u8",   "u64", "bool"};
    trv_string old = tokens[pick(count)];
    trv_string other = kind == LINE && pick(2) ? trv_string_of("") : tokens[pick(count)];
    for (size_t i = 0; i < TRV_COUNT_OF(types); i++) {
        other =
            trv_string_is(old, types[i]) ? trv_string_of(types[pick(TRV_COUNT_OF(types))]) : other;
    }
    char number[24];
    snprintf(number, sizeof number, "%lld", (long long)another_number(old.data[0] - '0'));
    const char *unusual[] = {"?", "1, 1", "1x1", "", "1e39"};
    if (kind == NUMBER) {
        other = trv_string_of(pick(8) ? number : unusual[pick(TRV_COUNT_OF(unusual))]);
    }

    bool is_everywhere = pick(2);
    const char *done = text.data;
    for (size_t i = 0; i < count; i++) {
        if (tokens[i].data == old.data || (is_everywhere && trv_string_equal(tokens[i], old))) {
            trv_write(out, done, (size_t)(tokens[i].data - done));
            trv_write_string(out, other);
            done = tokens[i].data + tokens[i].size;
        }
    }
    trv_write(out, done, (size_t)(text.data + text.size - done));
}

// ---- Protocol Buffers: a field changes, and the messages around it get their new lengths ----

// Fields are listed in the order of the file, each message before what it holds.
typedef struct field {
    uint32_t number;
    uint32_t path; // A hash of its number and those of the messages around it.
    trv_wire_type wire_type;
    int64_t integer;
    trv_string bytes;
    size_t inner_count;
    size_t copies;
} field;

static field fields[MOST_PARTS];
static size_t field_count;

// Without a schema, whatever reads as a message and is not a name is taken for one.
static bool list_fields(trv_string message, uint32_t path, int depth) {
    size_t first = field_count;
    trv_protobuf_input input = {message};
    trv_protobuf_reader reader = {&input, {message}};
    while (field_count < MOST_PARTS && trv_protobuf_next(&reader)) {
        size_t index = field_count++;
        field *it = &fields[index];
        *it = (field){reader.field, path * 31 + reader.field, reader.wire_type, .copies = 1,
                      .bytes = reader.payload.input};
        if (it->wire_type == TRV_WIRE_VARINT) {
            it->integer = trv_protobuf_read_integer(&reader);
        } else if (it->wire_type == TRV_WIRE_BYTES && depth < DEEPEST_MESSAGE &&
                   it->bytes.size > 0 && !isalnum((unsigned char)it->bytes.data[0])) {
            list_fields(it->bytes, it->path, depth + 1);
            it->inner_count = field_count - index - 1;
        }
    }
    field_count = input.error ? first : field_count;
    trv_status_release(input.error);
    return field_count > first;
}

static void write_fields(const field *it, const field *end, trv_writer *out) {
    for (; it < end; it += 1 + it->inner_count) {
        for (size_t copy = 0; copy < it->copies; copy++) {
            if (it->wire_type == TRV_WIRE_VARINT) {
                trv_protobuf_write_integer(out, it->number, it->integer);
            } else if (it->inner_count > 0) {
                size_t begun = trv_protobuf_begin(out, it->number);
                write_fields(it + 1, it + 1 + it->inner_count, out);
                trv_protobuf_end(out, begun);
            } else if (it->wire_type == TRV_WIRE_BYTES) {
                trv_protobuf_write_bytes(out, it->number, it->bytes.data, it->bytes.size);
            } else {
                trv_protobuf_write_varint(out, (uint64_t)it->number << 3 | it->wire_type);
                trv_write_string(out, it->bytes);
            }
        }
    }
}

// One of the floats, or of the varints, that the bytes may be a list of.
static void mutate_list(field *it, trv_writer *list) {
    static const float floats[] = {0, -1, 0.5F, 3, 1e-30F, 1e10F, 1e19F, -1e38F, INFINITY, NAN};
    bool is_float = it->bytes.size % 4 == 0 && (it->wire_type != TRV_WIRE_BYTES || pick(2));
    size_t start = is_float ? pick(it->bytes.size / 4) * 4 : pick(it->bytes.size);
    size_t end = start + (is_float ? 4 : 1);
    while (!is_float && end < it->bytes.size && it->bytes.data[end - 1] & 0x80) {
        end++;
    }

    trv_write(list, it->bytes.data, start);
    if (is_float) {
        trv_write(list, &floats[pick(TRV_COUNT_OF(floats))], 4);
    } else {
        trv_protobuf_write_varint(list, (uint64_t)another_number(it->bytes.data[start]));
    }
    trv_write(list, it->bytes.data + end, it->bytes.size - end);
    it->bytes = trv_writer_string(list);
}

static void mutate_fields(trv_writer *out) {
    bool wants_number = pick(2);
    field *it = &fields[pick(field_count)];
    for (int tries = 0; tries < 8 && wants_number && it->wire_type != TRV_WIRE_VARINT; tries++) {
        it = &fields[pick(field_count)];
    }

    trv_writer list = {&trv_system_allocator};
    const field old = *it;
    if (it->inner_count > 0 || pick(6) == 0) {
        it->copies = (size_t[]){0, 0, 0, 2, 2, 3, 7, 9}[pick(8)];
    } else if (it->wire_type == TRV_WIRE_VARINT) {
        it->integer = pick(6) ? another_number(it->integer) : (int64_t)pick(25);
    } else if (it->bytes.size > 0 &&
               (it->wire_type != TRV_WIRE_BYTES || !isalpha((unsigned char)it->bytes.data[0]))) {
        mutate_list(it, &list);
    } else if (it->wire_type == TRV_WIRE_BYTES) {
        const field *other = &fields[pick(field_count)];
        it->bytes = other->inner_count == 0 ? other->bytes : trv_string_of("");
    }

    // A dimension or a type often has to change in several places at once.
    for (size_t i = pick(2) ? 0 : field_count; i < field_count; i++) {
        if (fields[i].path == old.path && trv_string_equal(fields[i].bytes, old.bytes)) {
            fields[i].integer = it->integer;
            fields[i].copies = it->copies;
        }
    }
    write_fields(fields, fields + field_count, out);
    trv_writer_free(&list);
}

// ---- GGUF: its counts and sizes are small words, and few of its weights look like that ----

static void mutate_word(trv_string bytes, trv_writer *out) {
    uint32_t word = 0;
    for (int tries = 0; tries < 1000; tries++) {
        size_t start = pick(bytes.size - sizeof(int64_t));
        memcpy(&word, bytes.data + start, sizeof word);
        if (word > 0 && word < 256) {
            int64_t number = another_number(word);
            size_t size = pick(4) ? sizeof word : sizeof number;
            trv_write(out, bytes.data, start);
            trv_write(out, &number, size);
            trv_write(out, bytes.data + start + size, bytes.size - start - size);
            return;
        }
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    random_state = seed;
    field_count = 0;
    trv_string input = {(const char *)data, size};
    trv_writer out = {&trv_system_allocator};
    if (size > 16 && pick(4) > 0) {
        if (trv_string_starts_with(input, "GGUF")) {
            mutate_word(input, &out);
        } else if (data[0] == 0x08 && list_fields(input, 0, 0)) {
            mutate_fields(&out);
        } else {
            mutate_text(input, &out);
        }
    }

    size_t new_size = out.bytes.count <= capacity ? out.bytes.count : 0;
    if (new_size > 0) {
        memcpy(data, out.bytes.items, new_size);
    }
    trv_writer_free(&out);
    return new_size > 0 ? new_size : LLVMFuzzerMutate(data, size, capacity);
}
