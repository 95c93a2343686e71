// Times trv_encoder_embed on the lines of a file, tokenizing included, after a warm-up on a few.
// Prints the seconds, the tokens and the sum of all elements. bench/encoders.py runs it.
//
// Usage: bench_encoder MODEL TEXT_FILE THREADS [WEIGHT_TYPE]
#include "base/array.h"
#include "base/file.h"
#include "timing.h"

enum {
    WARM_UP_TEXTS = 32
};

typedef TRV_ARRAY(trv_text) text_array;

static text_array split_lines(trv_string text) {
    text_array lines = {0};
    for (size_t at = 0, end = 0; at < text.size; at = end + 1) {
        end = TRV_MIN(trv_string_find(text, trv_string_of("\n"), at), text.size);
        require(
            TRV_ARRAY_PUSH(&trv_system_allocator, &lines, (trv_text){text.data + at, end - at}));
    }
    return lines;
}

static void time_lines(trv_encoder *encoder, text_array lines) {
    size_t capacity = lines.count * trv_encoder_get_info(encoder)->embedding_size;
    float *vectors = NULL;
    trv_text_usage *usage = NULL;
    require(TRV_NEW(&trv_system_allocator, vectors, capacity));
    require(TRV_NEW(&trv_system_allocator, usage, lines.count));
    require(trv_encoder_embed(encoder, lines.items, TRV_MIN(lines.count, WARM_UP_TEXTS), NULL,
                              vectors, capacity, NULL));

    double start = trv_clock_seconds();
    require(trv_encoder_embed(encoder, lines.items, lines.count, NULL, vectors, capacity, usage));
    double seconds = trv_clock_seconds() - start;

    size_t tokens = 0;
    double sum = 0;
    for (size_t i = 0; i < lines.count; i++) {
        tokens += usage[i].tokens;
    }
    for (size_t i = 0; i < capacity; i++) {
        sum += vectors[i];
    }
    printf("%.4f %zu %.4f\n", seconds, tokens, sum);
    trv_free(&trv_system_allocator, vectors);
    trv_free(&trv_system_allocator, usage);
}

int main(int count, char **arguments) {
    if (count < 4) {
        fprintf(stderr, "usage: %s MODEL TEXT_FILE THREADS [WEIGHT_TYPE]\n", arguments[0]);
        return 2;
    }

    trv_encoder_options options;
    trv_encoder_options_init(&options);
    options.weight_dtype = count > 4 ? trv_dtype_from_name(arguments[4]) : TRV_DTYPE_NONE;

    trv_file *file = NULL;
    trv_encoder *encoder = NULL;
    trv_session *session = open_session(strtoul(arguments[3], NULL, 10));
    require(trv_file_open(&trv_system_allocator, arguments[2], &file));
    require(trv_encoder_load(session, arguments[1], &options, &encoder));

    text_array lines = split_lines(file->bytes);
    time_lines(encoder, lines);

    trv_free(&trv_system_allocator, lines.items);
    trv_encoder_release(encoder);
    trv_session_release(session);
    trv_file_release(file);
    return 0;
}
