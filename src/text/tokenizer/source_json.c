// Reads tokenizer.json, and what `transformers` takes from the files beside it: more added tokens,
// and the roles of special ones.
#include "base/arithmetic.h"
#include "base/number.h"
#include "text/tokenizer/pipeline.h"
#include "text/tokenizer/sources.h"

static const char *const role_keys[] = {
    [TRV_TOKEN_BEGIN] = "bos_token",
    [TRV_TOKEN_END] = "eos_token",
    [TRV_TOKEN_UNKNOWN] = "unk_token",
    [TRV_TOKEN_PADDING] = "pad_token",
    "sep_token",
    "cls_token",
    "mask_token",
};
static const char *const extra_keys[] = {"additional_special_tokens", "extra_special_tokens"};

// Lists of tokens come as arrays and as the values of objects.
static size_t value_count(const trv_json *list) {
    return trv_json_item_count(list) + trv_json_member_count(list);
}

static const trv_json *value_at(const trv_json *list, size_t index) {
    return list->kind == TRV_JSON_ARRAY ? &list->items[index] : &list->members[index].value;
}

static trv_status read_added_flags(const trv_json *token, bool is_special, uint32_t *out_flags) {
    static const struct {
        const char *key;
        uint32_t flag;
    } switches[] = {
        {"normalized", TRV_TOKEN_NORMALIZED},
        {"lstrip", TRV_TOKEN_STRIPS_LEFT},
        {"rstrip", TRV_TOKEN_STRIPS_RIGHT},
        {"single_word", TRV_TOKEN_SINGLE_WORD},
    };

    if (!is_special) {
        TRV_TRY(trv_json_get_bool(token, "special", &is_special));
    }
    *out_flags = TRV_TOKEN_ADDED | (is_special ? TRV_TOKEN_CONTROL : 0);

    for (size_t i = 0; i < TRV_COUNT_OF(switches); i++) {
        bool is_set = switches[i].flag == TRV_TOKEN_NORMALIZED && !is_special;
        TRV_TRY(trv_json_get_bool(token, switches[i].key, &is_set));
        *out_flags |= is_set ? switches[i].flag : 0;
    }
    return TRV_OK;
}

// As in `tokenizers`, a token keeps its id in the vocabulary or takes the next one, whatever id the
// file gives it. One that is only named as special leaves an added token as it is.
static trv_status add_token(trv_vocabulary_builder *builder, const trv_json *token,
                            bool is_named_special) {
    trv_vocabulary *vocabulary = builder->vocabulary;
    trv_string content = trv_token_content(token);
    if (content.size == 0) {
        return TRV_OK;
    }

    uint32_t flags = 0;
    TRV_TRY(
        read_added_flags(token->kind == TRV_JSON_OBJECT ? token : NULL, is_named_special, &flags));
    int32_t id = trv_vocabulary_find(vocabulary, content);
    if (id == TRV_NO_TOKEN) {
        return trv_vocabulary_put(builder, vocabulary->header.token_count, content, flags);
    }

    uint32_t *present = &vocabulary->tokens[id].flags;
    if (!is_named_special || !(*present & TRV_TOKEN_ADDED)) {
        *present = (*present & TRV_TOKEN_IN_MODEL) | flags;
    }
    return TRV_OK;
}

static trv_status add_tokens(trv_vocabulary_builder *builder, const trv_json *list,
                             bool are_named_special) {
    for (size_t i = 0; i < value_count(list); i++) {
        TRV_TRY(add_token(builder, value_at(list, i), are_named_special));
    }
    return TRV_OK;
}

// The keys of "added_tokens_decoder" are ids, which a file may list in any order.
static trv_status add_tokens_by_id(trv_vocabulary_builder *builder, trv_arena *scratch,
                                   const trv_json *tokens) {
    size_t count = trv_json_member_count(tokens);
    size_t first_new = builder->vocabulary->header.token_count;
    const trv_json **ordered = NULL;
    TRV_TRY(TRV_NEW(&scratch->allocator, ordered, 2 * count));

    for (size_t i = 0; i < count; i++) {
        uint64_t id = 0;
        trv_parse_u64(tokens->members[i].key, &id);
        bool is_next = id - first_new < count && !ordered[id - first_new];
        ordered[is_next ? id - first_new : count + i] = &tokens->members[i].value;
    }
    for (size_t i = 0; i < 2 * count; i++) {
        TRV_TRY(add_token(builder, ordered[i], false));
    }
    return TRV_OK;
}

static size_t count_config_tokens(const trv_json *config) {
    size_t count =
        TRV_COUNT_OF(role_keys) + value_count(trv_json_find(config, "added_tokens_decoder"));
    for (size_t i = 0; i < TRV_COUNT_OF(extra_keys); i++) {
        count += value_count(trv_json_find(config, extra_keys[i]));
    }
    return count;
}

static trv_status read_config(trv_vocabulary_builder *builder, trv_arena *scratch,
                              const trv_json *config) {
    trv_vocabulary *vocabulary = builder->vocabulary;
    TRV_TRY(add_tokens_by_id(builder, scratch, trv_json_find(config, "added_tokens_decoder")));

    for (size_t role = 0; role < TRV_COUNT_OF(role_keys); role++) {
        const trv_json *token = trv_json_find(config, role_keys[role]);
        TRV_TRY(add_token(builder, token, true));
        if (role < TRV_TOKEN_ROLE_COUNT && trv_token_content(token).size > 0) {
            vocabulary->header.roles[role] =
                trv_vocabulary_find(vocabulary, trv_token_content(token));
        }
    }
    for (size_t i = 0; i < TRV_COUNT_OF(extra_keys); i++) {
        TRV_TRY(add_tokens(builder, trv_json_find(config, extra_keys[i]), true));
    }
    return TRV_OK;
}

// `tokenizers` reads a plain decimal as its digits divided by a power of ten, which may miss the
// nearest double. The last bit decides between the orders of the same tokens, as in "aaaaa".
static trv_status read_score(const trv_json *value, double *out_score) {
    trv_string text = trv_json_text(value);
    bool is_negative = text.data[0] == '-';
    bool is_in_fraction = false;
    uint64_t digits = 0;
    double divisor = 1;

    for (size_t at = is_negative; at < text.size; at++) {
        unsigned digit = (unsigned)(text.data[at] - '0');
        if (text.data[at] == '.') {
            is_in_fraction = true;
        } else if (digit > 9 || digits >= UINT64_MAX / 10 || divisor >= 1e22) {
            return trv_json_to_f64(value, out_score);
        } else {
            digits = 10 * digits + digit;
            divisor *= is_in_fraction ? 10 : 1;
        }
    }
    *out_score = (is_negative ? -(double)digits : (double)digits) / divisor;
    return TRV_OK;
}

// Unigram's list has a name and a score for each id.
static trv_status read_scored_tokens(trv_vocabulary_builder *builder, const trv_json *model,
                                     size_t added_count) {
    const trv_json *tokens = NULL;
    TRV_TRY(trv_json_require(model, "vocab", TRV_JSON_ARRAY, &tokens));
    TRV_TRY(trv_vocabulary_reserve(builder, tokens->count + added_count));

    for (uint32_t id = 0; id < tokens->count; id++) {
        const trv_json *token = &tokens->items[id];
        TRV_REQUIRE(trv_json_item_count(token) == 2 && token->items[0].kind == TRV_JSON_STRING &&
                        token->items[1].kind == TRV_JSON_NUMBER,
                    TRV_INVALID_DATA, "token %u: expected a name and a score", id);
        TRV_TRY(trv_vocabulary_put(builder, id, trv_json_text(token->items), TRV_TOKEN_IN_MODEL));
        TRV_TRY(read_score(&token->items[1], &builder->vocabulary->tokens[id].score));
    }
    return TRV_OK;
}

static trv_status read_tokens(trv_vocabulary_builder *builder, const trv_json *model,
                              size_t added_count) {
    const trv_json *tokens = NULL;
    TRV_TRY(trv_json_require(model, "vocab", TRV_JSON_OBJECT, &tokens));

    int64_t id = 0;
    int64_t id_count = 0;
    for (size_t i = 0; i < tokens->count; i++) {
        const trv_json_member *token = &tokens->members[i];
        trv_status status = trv_json_to_i64(&token->value, &id);
        TRV_TRY(status ? trv_annotate(status, "the token '%.*s'", TRV_SHOW(token->key)) : TRV_OK);
        id_count = id < TRV_LIMIT_VOCABULARY ? TRV_MAX(id_count, id + 1) : id_count;
    }

    TRV_TRY(trv_vocabulary_reserve(builder, (size_t)id_count + added_count));
    for (size_t i = 0; i < tokens->count; i++) {
        TRV_TRY(trv_json_to_i64(&tokens->members[i].value, &id));
        TRV_TRY(trv_vocabulary_put(builder, id, tokens->members[i].key, TRV_TOKEN_IN_MODEL));
    }
    return TRV_OK;
}

// A merge is ["a", "b"] or "a b".
static trv_status read_merges(trv_vocabulary_builder *builder, trv_arena *scratch,
                              const trv_json *model) {
    const trv_json *merges = NULL;
    TRV_TRY(trv_json_get(model, "merges", TRV_JSON_ARRAY, &merges));
    TRV_TRY(trv_vocabulary_reserve_merges(builder, trv_json_item_count(merges)));

    trv_writer joined = {&scratch->allocator};
    for (size_t i = 0; i < trv_json_item_count(merges); i++) {
        const trv_json *merge = &merges->items[i];
        trv_string left = trv_json_text(merge);
        trv_string right = {"", 0};
        if (trv_json_item_count(merge) == 2) {
            left = trv_json_text(&merge->items[0]);
            right = trv_json_text(&merge->items[1]);
        } else if (trv_string_starts_with(left, "#version")) {
            continue;
        } else {
            trv_split_merge(left, &left, &right);
        }

        bool is_known = trv_vocabulary_put_merge(builder, left, right, &joined);
        TRV_TRY(trv_writer_status(&joined));
        TRV_REQUIRE(is_known, TRV_INVALID_DATA,
                    "merge %zu, of '%.*s' and '%.*s', needs a token that is not in the vocabulary",
                    i, TRV_SHOW(left), TRV_SHOW(right));
    }
    return TRV_OK;
}

static void write_member(trv_writer *writer, trv_string key, const trv_json *value) {
    trv_json_write_key(writer, key);
    trv_json_write(writer, value);
}

// BERT's classes in `transformers` take these options from the config, whatever the file says.
static void write_normalizer(trv_writer *settings, const trv_json *normalizer,
                             const trv_json *config) {
    static const struct {
        const char *key;
        const char *config_key;
    } options[] = {
        {"lowercase", "do_lower_case"},
        {"strip_accents", "strip_accents"},
        {"handle_chinese_chars", "tokenize_chinese_chars"},
    };
    trv_string class = trv_json_text(trv_json_find(config, "tokenizer_class"));
    if (!trv_string_is(trv_json_text(trv_json_find(normalizer, "type")), "BertNormalizer") ||
        trv_string_is(class, "PreTrainedTokenizerFast") ||
        trv_string_is(class, "TokenizersBackend")) {
        write_member(settings, trv_string_of("normalizer"), normalizer);
        return;
    }

    // The last of equal keys wins.
    trv_json_open_member(settings, "normalizer", '{');
    for (size_t i = 0; i < normalizer->count; i++) {
        write_member(settings, normalizer->members[i].key, &normalizer->members[i].value);
    }
    for (size_t i = 0; i < TRV_COUNT_OF(options); i++) {
        const trv_json *value = trv_json_find(config, options[i].config_key);
        if (value) {
            write_member(settings, trv_string_of(options[i].key), value);
        }
    }
    trv_json_write_bracket(settings, '}');
}

// Keeps the file's settings, without its long lists.
static trv_status keep_settings(trv_vocabulary_builder *builder, trv_arena *scratch,
                                const trv_json *root, const trv_json *model,
                                const trv_json *config) {
    static const char *const stages[] = {"pre_tokenizer", "decoder"};

    trv_writer settings = {&scratch->allocator};
    trv_json_write_bracket(&settings, '{');
    write_normalizer(&settings, trv_json_find(root, "normalizer"), config);
    for (size_t i = 0; i < TRV_COUNT_OF(stages); i++) {
        write_member(&settings, trv_string_of(stages[i]), trv_json_find(root, stages[i]));
    }

    trv_json_write_key(&settings, trv_string_of("model"));
    trv_json_write_bracket(&settings, '{');
    for (size_t i = 0; i < model->count; i++) {
        const trv_json_member *member = &model->members[i];
        if (value_count(&member->value) == 0) {
            write_member(&settings, member->key, &member->value);
        }
    }
    trv_write_text(&settings, "}}");

    TRV_TRY(trv_writer_status(&settings));
    return trv_vocabulary_put_settings(builder, trv_writer_string(&settings));
}

static trv_status read_vocabulary(trv_vocabulary_builder *builder, trv_arena *scratch,
                                  const trv_json *root, const trv_json *config,
                                  size_t config_token_count) {
    const trv_json *model = NULL;
    const trv_json *added = NULL;
    const trv_token_model *kind = NULL;
    TRV_TRY(trv_json_require(root, "model", TRV_JSON_OBJECT, &model));
    TRV_TRY(trv_json_get(root, "added_tokens", TRV_JSON_ARRAY, &added));
    TRV_TRY(trv_token_model_find(model, &kind));

    size_t added_count = value_count(added) + config_token_count;
    TRV_TRY(kind == &trv_unigram_model ? read_scored_tokens(builder, model, added_count)
                                       : read_tokens(builder, model, added_count));
    TRV_TRY(trv_annotate(add_tokens(builder, added, false), "added_tokens"));
    return keep_settings(builder, scratch, root, model, config);
}

static trv_status name_file(trv_status status, const trv_file *file) {
    return status ? trv_annotate(status, "%s", file->path) : TRV_OK;
}

trv_status trv_tokenizer_parse(trv_arena *scratch, const trv_file *file, const trv_json **root) {
    return file ? name_file(trv_json_parse(scratch, file->bytes, root), file) : TRV_OK;
}

trv_status trv_tokenizer_read_json(trv_arena *scratch, const trv_tokenizer_files *files,
                                   trv_vocabulary_builder *builder) {
    const trv_json *root = NULL;
    const trv_json *config = NULL;
    const trv_json *special_map = NULL;
    TRV_TRY(trv_tokenizer_parse(scratch, files->config, &config));

    // A config that lists the added tokens has replaced the older file.
    if (!trv_json_find(config, "added_tokens_decoder")) {
        TRV_TRY(trv_tokenizer_parse(scratch, files->special_map, &special_map));
    }

    TRV_TRY(files->are_lists
                ? name_file(trv_tokenizer_convert_lists(scratch, files, config, special_map, &root),
                            files->main)
                : trv_tokenizer_parse(scratch, files->main, &root));

    const trv_json *implied = files->are_lists ? root : NULL;
    size_t config_token_count = count_config_tokens(config) + count_config_tokens(special_map) +
                                count_config_tokens(implied);
    TRV_TRY(name_file(read_vocabulary(builder, scratch, root, config, config_token_count),
                      files->main));
    TRV_TRY(name_file(config ? read_config(builder, scratch, config) : TRV_OK, files->config));
    TRV_TRY(name_file(special_map ? read_config(builder, scratch, special_map) : TRV_OK,
                      files->special_map));
    TRV_TRY(name_file(implied ? read_config(builder, scratch, implied) : TRV_OK, files->main));

    TRV_TRY(name_file(read_merges(builder, scratch, trv_json_find(root, "model")), files->main));
    trv_status status =
        trv_post_processor_read(builder->vocabulary, trv_json_find(root, "post_processor"));
    return name_file(trv_annotate(status, "post_processor"), files->main);
}
