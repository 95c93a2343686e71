// Texts of several shapes through each kind of tokenizer, and back.
#include "trial.h"

static const char *const shapes[][2] = {
    {"words", "a bab ab, b\n"},  {"one word", "ab"},       {"spaces", " "},
    {"accents", "\u0301\u0323"}, {"added tokens", "<s>a"}, {NULL},
};

#define ADDED "\"added_tokens\": [{\"content\": \"<s>\", \"special\": true, \"lstrip\": true}], "

static const char *const tokenizers[][2] = {
    {"Tokenize with BPE",
     "{" ADDED "\"normalizer\": {\"type\": \"NFC\"}, \"decoder\": {\"type\": \"ByteLevel\"},"
     "\"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": false},"
     "\"model\": {\"type\": \"BPE\", \"unk_token\": \"?\", \"merges\": [\"a b\", \"ab ab\", \"Ġ "
     "Ġ\"],"
     "\"vocab\": {\"?\": 0, \"a\": 1, \"b\": 2, \"ab\": 3, \"abab\": 4, \"Ġ\": 5, \"ĠĠ\": 6}}}"},
    {"Tokenize with Unigram",
     "{" ADDED "\"normalizer\": {\"type\": \"NFKC\"}, \"decoder\": {\"type\": \"Fuse\"},"
     "\"pre_tokenizer\": {\"type\": \"Metaspace\", \"replacement\": \"▁\"},"
     "\"model\": {\"type\": \"Unigram\", \"unk_id\": 0,"
     "\"vocab\": [[\"?\", 0], [\"a\", -2], [\"b\", -2], [\"ab\", -3], [\"▁\", -1]]}}"},
    {"Tokenize with WordPiece",
     "{" ADDED "\"normalizer\": {\"type\": \"BertNormalizer\"},"
     "\"pre_tokenizer\": {\"type\": \"BertPreTokenizer\"}, \"decoder\": {\"type\": \"WordPiece\"},"
     "\"model\": {\"type\": \"WordPiece\", \"unk_token\": \"?\","
     "\"vocab\": {\"?\": 0, \"a\": 1, \"b\": 2, \"ab\": 3, \"##ab\": 4}}}"},
};

static void run_text(trial *run, size_t shape) {
    trv_writer text = {&run->arena.allocator};
    while (text.bytes.count < run->size && !text.failed) {
        trv_write_text(&text, shapes[shape][1]);
    }
    trv_write_text(&text, "a");
    require(trv_writer_status(&text));

    size_t room = 4 * text.bytes.count;
    int32_t *tokens = trial_allocate(run, room, sizeof *tokens);
    char *decoded = trial_allocate(run, room, 1);
    for (size_t i = 0; i < TRV_COUNT_OF(tokenizers); i++) {
        const char *path = trial_file(run, "tokenizer.json", trv_string_of(tokenizers[i][1]));
        trv_tokenizer *tokenizer = NULL;
        require(trv_tokenizer_load(run->runtime, path, &tokenizer));

        size_t count = 0;
        size_t size = 0;
        STEP(run, tokenizers[i][0]) {
            require(trv_tokenizer_encode(tokenizer, text.bytes.items, text.bytes.count, 0, tokens,
                                         room, &count));
            require(trv_tokenizer_decode(tokenizer, tokens, count, 0, decoded, room, &size));
        }
        trv_tokenizer_release(tokenizer);
    }
}

static const char *shape_name(size_t shape) {
    return shapes[shape][0];
}

const job text_job = {"50,000 bytes", 50000, shape_name, run_text};
