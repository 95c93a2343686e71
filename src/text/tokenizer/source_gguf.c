// Reads a tokenizer from GGUF metadata.
//
// The file names its pre-tokenizer and does not spell it out. The table below gives each name the
// settings of the tokenizer.json that such files are converted from.
#include "base/arithmetic.h"
#include "base/number.h"
#include "formats/gguf.h"
#include "formats/json.h"
#include "text/tokenizer/pipeline.h"
#include "text/tokenizer/sources.h"

#define CONTRACTIONS "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"

#define GPT4_WORDS(digits) \
    CONTRACTIONS "|" LEAD "\\p{L}+|" digits "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|" SPACES
#define CASED_WORDS(ending, digits)                                                \
    LEAD UPPER "*" LOWER "+" ending "|" LEAD UPPER "+" LOWER "*" ending "|" digits \
               "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|" SPACES

enum {
    GPT2_SPLIT = 1,
    NFC = 2,
    IGNORE_MERGES = 4,
    ADD_BEGIN = 8
};

typedef struct preset {
    const char *names; // Each between spaces.
    int options;
    const char *patterns[5]; // Each isolates its matches, before GPT-2's pattern if that is used.
} preset;

static const preset presets[] = {
    {" gpt-2 phi-2 jais exaone4 granite-docling ", GPT2_SPLIT},
    {" mpt olmo ", GPT2_SPLIT | NFC},
    {" smollm starcoder refact codeshell exaone minerva-7b ", GPT2_SPLIT, {"\\p{N}"}},
    {" command-r ", GPT2_SPLIT | NFC, {"\\p{N}"}},
    {" llama-bpe llama3 llama-v3 falcon3 lfm2 ",
     IGNORE_MERGES | ADD_BEGIN,
     {GPT4_WORDS("\\p{N}{1,3}")}},
    {" dbrx smaug-bpe chatglm-bpe ", 0, {GPT4_WORDS("\\p{N}{1,3}")}},
    {" glm4 ", IGNORE_MERGES, {GPT4_WORDS("\\p{N}{1,3}")}},
    {" qwen2 deepseek-r1-qwen ", NFC, {GPT4_WORDS("\\p{N}")}},
    {" stablelm2 ", 0, {GPT4_WORDS("\\p{N}")}},
    {" qwen35 ",
     NFC,
     {CONTRACTIONS "|" LEAD "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" SPACES}},
    {" gpt-4o llama4 ", IGNORE_MERGES, {CASED_WORDS(CONTRACTIONS "?", "\\p{N}{1,3}")}},
    {" tekken pixtral ", IGNORE_MERGES | ADD_BEGIN, {CASED_WORDS("", "\\p{N}")}},
    {" deepseek-coder ",
     0,
     {"[\\r\\n]", "\\s?\\p{L}+", "\\s?\\p{P}+", "[\\u0800-\\u9FA5\\uAC00-\\uD7FF]+", "\\p{N}"}},
    {" deepseek-v3 hunyuan-dense ",
     0,
     {"\\p{N}{1,3}", "[\\u4E00-\\u9FA5\\u3040-\\u30FF]+",
      "[!-/:-@\\[-`{-~][A-Za-z]+|[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+"
      "| ?[\\p{P}\\p{S}]+[\\r\\n]*|" SPACES}},

    // No tokenizer.json stands behind this name: it means these splits.
    {" default ", 0, {"[\\p{P}$+<=>^~|]+", TRV_GPT2_WORDS, "\\p{N}+", "[0-9]{3}"}},
};

// The values of tokenizer.ggml.token_type.
enum {
    TYPE_NORMAL = 1,
    TYPE_UNKNOWN,
    TYPE_CONTROL,
    TYPE_USER_DEFINED,
    TYPE_UNUSED,
    TYPE_BYTE
};

typedef struct metadata {
    const trv_gguf *gguf;
    const preset *preset; // NULL for a SentencePiece vocabulary.
    bool merges_by_score;
    bool adds_space;
    const trv_gguf_value *names;
    const trv_gguf_value *types;
    const trv_gguf_value *scores;
    const trv_gguf_value *merges;
} metadata;

// Early files do not name their pre-tokenizer. Some architectures have only ever had one.
static trv_status read_preset_name(const trv_gguf *gguf, trv_string *out_name) {
    trv_string architecture = {"", 0};
    *out_name = trv_string_of("");
    TRV_TRY(trv_gguf_get_string(gguf, "general.architecture", &architecture));
    TRV_TRY(trv_gguf_get_string(gguf, "tokenizer.ggml.pre", out_name));
    if (out_name->size > 0 && !trv_string_is(*out_name, "default")) {
        return TRV_OK;
    }

    if (trv_string_is(architecture, "qwen2") || trv_string_is(architecture, "qwen3")) {
        *out_name = trv_string_of("qwen2");
    } else if (trv_string_is(architecture, "gpt2")) {
        *out_name = trv_string_of("gpt-2");
    }
    TRV_REQUIRE(out_name->size > 0, TRV_UNSUPPORTED,
                "tokenizer.ggml.pre names no pre-tokenizer: convert the model again");
    return TRV_OK;
}

static trv_status find_preset(metadata *source) {
    trv_string name;
    TRV_TRY(read_preset_name(source->gguf, &name));

    char word[64];
    trv_format(word, sizeof word, " %.*s ", TRV_SHOW(name));
    for (size_t i = 0; i < TRV_COUNT_OF(presets); i++) {
        if (strstr(presets[i].names, word)) {
            source->preset = &presets[i];
            return TRV_OK;
        }
    }
    return trv_fail(TRV_UNSUPPORTED, "the pre-tokenizer '%.*s' is not supported", TRV_SHOW(name));
}

static trv_status read_kind(metadata *source) {
    trv_string model = trv_string_of("none");
    TRV_TRY(trv_gguf_get_string(source->gguf, "tokenizer.ggml.model", &model));
    TRV_REQUIRE(!trv_string_is(model, "none") && !trv_string_is(model, "no_vocab"), TRV_NOT_FOUND,
                "it has no tokenizer");
    if (trv_string_is(model, "gpt2")) {
        return find_preset(source);
    }

    source->merges_by_score = source->adds_space = trv_string_is(model, "llama");
    TRV_REQUIRE(source->merges_by_score || trv_string_is(model, "gemma4"), TRV_UNSUPPORTED,
                "the tokenizer '%.*s' is not supported", TRV_SHOW(model));
    return TRV_OK;
}

static trv_status read_lists(metadata *source) {
    const trv_gguf *gguf = source->gguf;
    TRV_TRY(trv_gguf_get_array(gguf, "tokenizer.ggml.tokens", TRV_GGUF_STRING, &source->names));
    TRV_TRY(
        trv_gguf_get_array(gguf, "tokenizer.ggml.token_type", TRV_GGUF_INTEGER, &source->types));
    TRV_REQUIRE(source->names, TRV_INVALID_DATA, "tokenizer.ggml.tokens is missing");

    if (source->merges_by_score) {
        TRV_TRY(
            trv_gguf_get_array(gguf, "tokenizer.ggml.scores", TRV_GGUF_NUMBER, &source->scores));
    } else {
        TRV_TRY(
            trv_gguf_get_array(gguf, "tokenizer.ggml.merges", TRV_GGUF_STRING, &source->merges));
        TRV_REQUIRE(source->merges, TRV_INVALID_DATA, "tokenizer.ggml.merges is missing");
    }

    const trv_gguf_value *per_token[] = {source->types, source->scores};
    for (size_t i = 0; i < TRV_COUNT_OF(per_token); i++) {
        TRV_REQUIRE(!per_token[i] || per_token[i]->count == source->names->count, TRV_INVALID_DATA,
                    "%.*s: expected %zu values, found %zu", TRV_SHOW(per_token[i]->key),
                    source->names->count, per_token[i]->count);
    }
    return TRV_OK;
}

static uint32_t flags_of(const metadata *source, size_t token) {
    // A byte-level vocabulary's added tokens are plain text, which its model never makes.
    uint32_t added = TRV_TOKEN_ADDED | (source->preset ? 0 : TRV_TOKEN_IN_MODEL);
    switch (source->types ? trv_gguf_i64_at(source->types, token) : TYPE_NORMAL) {
    case TYPE_UNKNOWN:
    case TYPE_CONTROL:
        return added | TRV_TOKEN_CONTROL;
    case TYPE_USER_DEFINED:
        return added;
    case TYPE_BYTE:
        return source->preset ? TRV_TOKEN_IN_MODEL : TRV_TOKEN_BYTE;
    case TYPE_UNUSED:
        return 0;
    default:
        return TRV_TOKEN_IN_MODEL;
    }
}

static trv_status read_tokens(const metadata *source, trv_vocabulary_builder *builder) {
    TRV_TRY(trv_vocabulary_reserve(builder, source->names->count));

    trv_cursor names = {source->names->bytes};
    for (size_t i = 0; i < source->names->count; i++) {
        trv_string name = trv_gguf_next_string(&names);
        TRV_TRY(trv_vocabulary_put(builder, (int64_t)i, name, flags_of(source, i)));
        if (source->scores) {
            builder->vocabulary->tokens[i].score = (float)trv_gguf_f64_at(source->scores, i);
        }
    }
    return TRV_OK;
}

// Converters rename some tokens and leave their merges, which can then never apply.
static trv_status read_merges(const metadata *source, trv_arena *scratch,
                              trv_vocabulary_builder *builder) {
    const trv_gguf_value *list = source->merges ? source->merges : &(trv_gguf_value){0};
    TRV_TRY(trv_vocabulary_reserve_merges(builder, list->count));

    trv_writer joined = {&scratch->allocator};
    trv_cursor merges = {list->bytes};
    for (size_t i = 0; i < list->count; i++) {
        trv_string left;
        trv_string right;
        trv_split_merge(trv_gguf_next_string(&merges), &left, &right);
        trv_vocabulary_put_merge(builder, left, right, &joined);
    }
    return trv_writer_status(&joined);
}

static trv_status read_roles(const metadata *source, trv_vocabulary_header *header) {
    static const char *const keys[TRV_TOKEN_ROLE_COUNT] = {
        [TRV_TOKEN_BEGIN] = "tokenizer.ggml.bos_token_id",
        [TRV_TOKEN_END] = "tokenizer.ggml.eos_token_id",
        [TRV_TOKEN_UNKNOWN] = "tokenizer.ggml.unknown_token_id",
        [TRV_TOKEN_PADDING] = "tokenizer.ggml.padding_token_id",
    };
    static const int64_t sentencepiece_ids[TRV_TOKEN_ROLE_COUNT] = {1, 2, 0, TRV_NO_TOKEN};

    // Some files mark a role as unused with an id out of range.
    for (size_t role = 0; role < TRV_TOKEN_ROLE_COUNT; role++) {
        int64_t id = source->merges_by_score ? sentencepiece_ids[role] : TRV_NO_TOKEN;
        TRV_TRY(trv_gguf_get_i64(source->gguf, keys[role], &id));
        header->roles[role] = id >= 0 && id < header->token_count ? (int32_t)id : TRV_NO_TOKEN;
    }

    bool adds_begin = !source->preset || (source->preset->options & ADD_BEGIN);
    bool adds_end = false;
    TRV_TRY(trv_gguf_get_bool(source->gguf, "tokenizer.ggml.add_bos_token", &adds_begin));
    TRV_TRY(trv_gguf_get_bool(source->gguf, "tokenizer.ggml.add_eos_token", &adds_end));

    int32_t begin = header->roles[TRV_TOKEN_BEGIN];
    int32_t end = header->roles[TRV_TOKEN_END];
    header->before = (trv_token_frame){adds_begin && begin != TRV_NO_TOKEN, {begin}};
    header->after = (trv_token_frame){adds_end && end != TRV_NO_TOKEN, {end}};
    return TRV_OK;
}

static const char *json_bool(bool value) {
    return value ? "true" : "false";
}

static void write_byte_level_settings(const metadata *source, trv_writer *settings) {
    const preset *chosen = source->preset;
    trv_write_text(settings, "{\"pre_tokenizer\": {\"type\": \"Sequence\", \"pretokenizers\": [");
    for (size_t i = 0; i < TRV_COUNT_OF(chosen->patterns) && chosen->patterns[i]; i++) {
        trv_write_text(settings, "{\"type\": \"Split\", \"pattern\": {\"Regex\": ");
        trv_json_quote(settings, trv_string_of(chosen->patterns[i]), false);
        trv_write_text(settings, "}},");
    }

    trv_write_format(settings,
                     "{\"type\": \"ByteLevel\", \"add_prefix_space\": false, \"use_regex\": %s}]},"
                     "\"normalizer\": %s, \"decoder\": {\"type\": \"ByteLevel\"},"
                     "\"model\": {\"ignore_merges\": %s}}",
                     json_bool(chosen->options & GPT2_SPLIT),
                     chosen->options & NFC ? "{\"type\": \"NFC\"}" : "null",
                     json_bool(chosen->options & IGNORE_MERGES));
}

static void write_sentencepiece_settings(const metadata *source, trv_string unknown,
                                         trv_writer *settings) {
    trv_write_format(
        settings,
        "{\"normalizer\": {\"type\": \"Sequence\", \"normalizers\": ["
        "{\"type\": \"Prepend\", \"prepend\": \"%s\"},"
        "{\"type\": \"Replace\", \"pattern\": {\"String\": \" \"}, \"content\": \"▁\"}]},"
        "\"decoder\": {\"type\": \"Sequence\", \"decoders\": ["
        "{\"type\": \"Replace\", \"pattern\": {\"String\": \"▁\"}, \"content\": \" \"},"
        "{\"type\": \"ByteFallback\"}, {\"type\": \"Fuse\"},"
        "{\"type\": \"Strip\", \"content\": \" \", \"start\": %d}]},"
        "\"model\": {\"by_score\": %s, \"byte_fallback\": true, \"fuse_unk\": true, "
        "\"unk_token\": ",
        source->adds_space ? "▁" : "", source->adds_space, json_bool(source->merges_by_score));
    trv_json_quote(settings, unknown, false);
    trv_write_text(settings, "}}");
}

static trv_status read_metadata(const trv_gguf *gguf, trv_arena *scratch,
                                trv_vocabulary_builder *builder) {
    trv_vocabulary *vocabulary = builder->vocabulary;
    metadata source = {gguf};
    TRV_TRY(read_kind(&source));
    TRV_TRY(read_lists(&source));
    TRV_TRY(trv_gguf_get_bool(gguf, "tokenizer.ggml.add_space_prefix", &source.adds_space));

    TRV_TRY(read_tokens(&source, builder));
    TRV_TRY(read_merges(&source, scratch, builder));
    TRV_TRY(read_roles(&source, &vocabulary->header));

    trv_writer settings = {&scratch->allocator};
    if (source.preset) {
        write_byte_level_settings(&source, &settings);
    } else {
        int32_t unknown = vocabulary->header.roles[TRV_TOKEN_UNKNOWN];
        write_sentencepiece_settings(&source, trv_vocabulary_name(vocabulary, unknown), &settings);
    }
    TRV_TRY(trv_writer_status(&settings));
    return trv_vocabulary_put_settings(builder, trv_writer_string(&settings));
}

trv_status trv_tokenizer_read_gguf(trv_arena *scratch, const char *path,
                                   trv_vocabulary_builder *builder) {
    const trv_gguf *gguf = NULL;
    TRV_TRY(trv_gguf_open(scratch, path, &gguf));
    return trv_annotate(read_metadata(gguf, scratch, builder), "%s", path);
}
