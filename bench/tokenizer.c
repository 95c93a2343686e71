// Times a tokenizer: opening it with and without the cache, encoding a file and long runs of one
// character, and the masks of constrained output. Each figure is the best of five.
//
// Usage: bench_tokenizer TOKENIZER TEXT_FILE CACHE_FOLDER

#include "base/file.h"
#include "text/grammar.h"
#include "timing.h"

#define ROUNDS 5
#define RUN_LENGTH 1000000

static const char document[] = "{\"name\": \"Ada's café\", \"tags\": [\"engines\", \"notes\\n\"],\n"
                               "  \"year\": 1843, \"place\": {\"lat\": 51.5, \"known\": true}}";

typedef struct job {
    trv_runtime *runtime;
    const char *path;
    trv_tokenizer *tokenizer;
    trv_string text;
    trv_token_array tokens;
    trv_grammar *grammar;
    trv_matcher *matcher;
    uint32_t *mask;
} job;

static double best_milliseconds(void (*run)(job *work), job *work) {
    double best = 1e30;
    for (int round = 0; round < ROUNDS; round++) {
        double start = trv_clock_seconds();
        run(work);
        double elapsed = (trv_clock_seconds() - start) * 1e3;
        best = TRV_MIN(best, elapsed);
    }
    return best;
}

static void open_tokenizer(job *work) {
    trv_tokenizer_release(work->tokenizer);
    require(trv_tokenizer_load(work->runtime, work->path, &work->tokenizer));
}

static void encode(job *work) {
    work->tokens.count = 0;
    require(trv_tokenizer_append(work->tokenizer, (trv_marked_text){work->text}, 0,
                                 &trv_system_allocator, &work->tokens));
}

static void compile_grammar(job *work) {
    trv_grammar_release(work->grammar);
    require(trv_grammar_compile(work->tokenizer, trv_string_of("{}"), &work->grammar));
}

static size_t mask_words(const job *work) {
    return trv_divide_up(trv_tokenizer_vocabulary_size(work->tokenizer), 32);
}

static void mask_each_token(job *work) {
    trv_matcher_reset(work->matcher);
    for (size_t i = 0; i < work->tokens.count; i++) {
        trv_matcher_fill_mask(work->matcher, work->mask, mask_words(work));
        if (!trv_matcher_accept(work->matcher, work->tokens.items[i])) {
            require(trv_status_create(TRV_UNSUPPORTED, "this tokenizer changes the document"));
        }
    }
}

static void time_opening(job *work, const char *cache_folder) {
    trv_runtime_options options;
    trv_runtime_options_init(&options);
    options.thread_count = 1;
    options.cache_folder = cache_folder;
    require(trv_runtime_create(&options, &work->runtime));
    printf("open, %s: %.2f ms\n", cache_folder ? "cached" : "no cache",
           best_milliseconds(open_tokenizer, work));
    trv_runtime_release(work->runtime);
}

static void time_encoding(job *work, const char *path) {
    trv_file *file = NULL;
    require(trv_file_open(&trv_system_allocator, path, &file));
    work->text = file->bytes;
    printf("encode the file: %.1f MB/s\n",
           (double)work->text.size / 1e3 / best_milliseconds(encode, work));
    trv_file_release(file);

    static char run[RUN_LENGTH];
    for (const char *letter = "a "; *letter; letter++) {
        memset(run, *letter, sizeof run);
        work->text = (trv_string){run, sizeof run};
        printf("encode a million '%c': %.0f ms\n", *letter, best_milliseconds(encode, work));
    }
}

static void time_masks(job *work) {
    printf("compile a grammar: %.1f ms\n", best_milliseconds(compile_grammar, work));
    require(trv_matcher_create(work->grammar, &work->matcher));
    require(TRV_NEW(&trv_system_allocator, work->mask, mask_words(work)));

    work->text = trv_string_of(document);
    encode(work);
    printf("mask and accept: %.3f ms a token\n",
           best_milliseconds(mask_each_token, work) / (double)work->tokens.count);

    trv_free(&trv_system_allocator, work->mask);
    trv_matcher_free(work->matcher);
    trv_grammar_release(work->grammar);
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fprintf(stderr, "usage: bench_tokenizer TOKENIZER TEXT_FILE CACHE_FOLDER\n");
        return 2;
    }

    job work = {.path = argv[1]};
    time_opening(&work, NULL);
    time_opening(&work, argv[3]);
    time_encoding(&work, argv[2]);
    time_masks(&work);
    trv_free(&trv_system_allocator, work.tokens.items);
    trv_tokenizer_release(work.tokenizer);
    return 0;
}
