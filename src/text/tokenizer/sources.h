// The files that a tokenizer comes from. Each reader fills a vocabulary, all but the
// tokens' bytes, and uses `scratch` for what is not needed afterwards. Errors name the file.
#ifndef TRV_TEXT_TOKENIZER_SOURCES_H
#define TRV_TEXT_TOKENIZER_SOURCES_H

#include "formats/json.h"
#include "text/tokenizer/vocabulary.h"

typedef struct trv_tokenizer_files {
    trv_file *main;        // tokenizer.json, a GGUF file, vocab.txt or vocab.json.
    trv_file *config;      // tokenizer_config.json, or NULL.
    trv_file *special_map; // special_tokens_map.json, or NULL.

    // With the last two kinds of main file. Each may be NULL.
    bool are_lists;
    trv_file *merges;       // merges.txt
    trv_file *added;        // added_tokens.json
    trv_file *model_config; // config.json
} trv_tokenizer_files;

TRV_MUST_USE trv_status trv_tokenizer_read_json(trv_arena *scratch,
                                                const trv_tokenizer_files *files,
                                                trv_vocabulary_builder *builder);
TRV_MUST_USE trv_status trv_tokenizer_read_gguf(trv_arena *scratch, const char *path,
                                                trv_vocabulary_builder *builder);

// The tokenizer.json that lists stand for. Its root also has the members of a tokenizer_config.json
// that name tokens.
TRV_MUST_USE trv_status trv_tokenizer_convert_lists(trv_arena *scratch,
                                                    const trv_tokenizer_files *files,
                                                    const trv_json *config,
                                                    const trv_json *special_map,
                                                    const trv_json **out_root);

// Leaves `root` as it is if the file is NULL.
TRV_MUST_USE trv_status trv_tokenizer_parse(trv_arena *scratch, const trv_file *file,
                                            const trv_json **root);

// A token is a string, or an object with a "content".
static inline trv_string trv_token_content(const trv_json *token) {
    const trv_json *content = trv_json_find(token, "content");
    return trv_json_text(content ? content : token);
}

// Takes the "post_processor" of a tokenizer.json, which may be NULL, once all tokens are there.
TRV_MUST_USE trv_status trv_post_processor_read(trv_vocabulary *vocabulary,
                                                const trv_json *processor);

// Cuts a merge that is written "LEFT RIGHT". Without a space, the right part is empty.
static inline void trv_split_merge(trv_string merge, trv_string *out_left, trv_string *out_right) {
    size_t at = trv_string_find(merge, (trv_string){" ", 1}, 1);
    *out_left = trv_string_slice(merge, 0, at);
    *out_right = trv_string_slice(merge, out_left->size + 1, SIZE_MAX);
}

#endif
