// Reads normalizers, pre-tokenizers and decoders. Each type is a row of one table.
#include "text/tokenizer/pipeline.h"

#include "base/arithmetic.h"

// BERT's classes of characters are those of Unicode 8 in `tokenizers`. These ranges hold the marks,
// format characters and punctuation that came later, and none that were there then.
#define AFTER_UNICODE_8                                                                          \
    "\\x{61D}\\x{7FD}\\x{890}-\\x{8E2}\\x{9FD}-\\x{9FE}\\x{A76}\\x{AFA}-\\x{AFF}\\x{B55}"        \
    "\\x{C04}\\x{C3C}\\x{C77}\\x{C84}\\x{D00}\\x{D3B}-\\x{D3C}\\x{D81}\\x{EBA}\\x{ECE}\\x{180F}" \
    "\\x{1885}-\\x{1886}\\x{1ABF}-\\x{1ACE}\\x{1B7D}-\\x{1B7E}\\x{1DF6}-\\x{1DFB}"               \
    "\\x{2E43}-\\x{2E5D}\\x{A82C}\\x{A8C5}\\x{A8FF}\\x{A9BD}\\x{10D24}-\\x{10F89}"               \
    "\\x{11070}-\\x{11074}\\x{110C2}-\\x{110CD}\\x{111C9}\\x{111CF}\\x{1123E}-\\x{11241}"        \
    "\\x{1133B}\\x{11438}-\\x{1145E}\\x{11660}-\\x{1166C}\\x{116B9}\\x{1182F}-\\x{11FFF}"        \
    "\\x{12FF1}-\\x{13455}\\x{16E97}-\\x{16F4F}\\x{16FE2}-\\x{16FE4}\\x{1CF00}-\\x{1CF46}"       \
    "\\x{1E000}-\\x{1E5FF}\\x{1E944}-\\x{1E95F}"
#define IN_UNICODE_8(class) class "(?<![" AFTER_UNICODE_8 "])"
#define PUNCTUATION IN_UNICODE_8("[\\p{P}!-/:-@\\[-`{-~]") "|[\\u166D\\x{111C9}]"
#define NONSPACING_MARK IN_UNICODE_8("[\\p{Mn}\\u1734\\x{1171E}]")
#define CONTROL \
    IN_UNICODE_8("[\\u0000-\\u0008\\v\\f\\u000E-\\u001F\\u007F-\\u009F\\uFFFD\\p{Cf}\\p{Co}]")

#define IDEOGRAPHS                                                                             \
    "[\\u3400-\\u4DBF\\u4E00-\\u9FFF\\uF900-\\uFAFF\\x{20000}-\\x{2A6DF}\\x{2A700}-\\x{2B81F}" \
    "\\x{2B920}-\\x{2CEAF}\\x{2F800}-\\x{2FA1F}]"
#define WORD_MEMBERS "\\w\\u200C\\u200D"

enum {
    NORMALIZER = 1,
    PRE_TOKENIZER = 2,
    DECODER = 4
};

typedef struct stage {
    int kind;
    const char *key;
    const char *sequence_key;
    trv_arena *arena;
    trv_step_array *steps;
    trv_decoding *decoding;
} stage;

static const trv_string space = {" ", 1};

static trv_status add_step(stage *reader, trv_step step) {
    TRV_REQUIRE(reader->steps->count < TRV_LIMIT_TOKENIZER_STEPS, TRV_OUT_OF_RANGE,
                "it has more than %d steps", TRV_LIMIT_TOKENIZER_STEPS);
    return TRV_ARRAY_PUSH(&reader->arena->allocator, reader->steps, step);
}

static trv_status add_regex_step(stage *reader, const char *regex, trv_step step) {
    TRV_TRY(trv_pattern_compile(reader->arena, trv_string_of(regex), &step.pattern));
    return add_step(reader, step);
}

static trv_status add_split(stage *reader, const char *regex, trv_split_behavior behavior) {
    return add_regex_step(reader, regex, (trv_step){TRV_STEP_SPLIT, .behavior = behavior});
}

static trv_status add_removal(stage *reader, const char *regex) {
    return add_regex_step(reader, regex, (trv_step){TRV_STEP_REPLACE, .text = {"", 0}});
}

static trv_status require_string(const trv_json *options, const char *key, trv_string *out_text) {
    const trv_json *value = NULL;
    TRV_TRY(trv_json_require(options, key, TRV_JSON_STRING, &value));
    *out_text = trv_json_text(value);
    return TRV_OK;
}

static trv_status read_pattern(stage *reader, const trv_json *options, trv_pattern *out_pattern) {
    const trv_json *pattern = NULL;
    TRV_TRY(trv_json_require(options, "pattern", TRV_JSON_OBJECT, &pattern));
    if (!trv_json_find(pattern, "Regex")) {
        return require_string(pattern, "String", &out_pattern->literal);
    }

    trv_string regex = {0};
    TRV_TRY(require_string(pattern, "Regex", &regex));
    return trv_pattern_compile(reader->arena, regex, out_pattern);
}

static trv_status read_behavior(const trv_json *options, trv_split_behavior *out_behavior) {
    static const char *const names[] = {
        [TRV_SPLIT_REMOVED] = "Removed",
        [TRV_SPLIT_ISOLATED] = "Isolated",
        [TRV_SPLIT_MERGED_WITH_PREVIOUS] = "MergedWithPrevious",
        [TRV_SPLIT_MERGED_WITH_NEXT] = "MergedWithNext",
        [TRV_SPLIT_CONTIGUOUS] = "Contiguous",
    };

    trv_string name = trv_string_of(names[TRV_SPLIT_ISOLATED]);
    TRV_TRY(trv_json_get_string(options, "behavior", &name));
    for (size_t i = 0; i < TRV_COUNT_OF(names); i++) {
        if (trv_string_is(name, names[i])) {
            *out_behavior = (trv_split_behavior)i;
            return TRV_OK;
        }
    }
    return trv_fail(TRV_UNSUPPORTED, "the behavior '%.*s' is not supported", TRV_SHOW(name));
}

static trv_status read_unicode_form(stage *reader, const trv_json *options) {
    trv_string form = trv_json_text(trv_json_find(options, "type"));
    return add_step(reader,
                    (trv_step){TRV_STEP_UNICODE_FORM, .composes = trv_string_ends_with(form, "C"),
                               .is_compatible = trv_string_starts_with(form, "NFK")});
}

static trv_status read_lowercase(stage *reader, const trv_json *options) {
    (void)options;
    return add_step(reader, (trv_step){TRV_STEP_LOWERCASE});
}

static trv_status read_strip_accents(stage *reader, const trv_json *options) {
    (void)options;
    return add_removal(reader, "\\p{M}+");
}

static trv_status read_bert_normalizer(stage *reader, const trv_json *options) {
    bool cleans = true;
    bool spaces_ideographs = true;
    bool lowercases = true;
    TRV_TRY(trv_json_get_bool(options, "clean_text", &cleans));
    TRV_TRY(trv_json_get_bool(options, "handle_chinese_chars", &spaces_ideographs));
    TRV_TRY(trv_json_get_bool(options, "lowercase", &lowercases));
    bool strips_accents = lowercases;
    TRV_TRY(trv_json_get_bool(options, "strip_accents", &strips_accents));

    if (cleans) {
        TRV_TRY(add_removal(reader, CONTROL));
        TRV_TRY(add_regex_step(reader, "(?! )\\s", (trv_step){TRV_STEP_REPLACE, .text = space}));
    }
    if (spaces_ideographs) {
        TRV_TRY(add_regex_step(reader, IDEOGRAPHS, (trv_step){TRV_STEP_SURROUND, .text = space}));
    }
    if (strips_accents) {
        TRV_TRY(add_step(reader, (trv_step){TRV_STEP_UNICODE_FORM}));
        TRV_TRY(add_removal(reader, NONSPACING_MARK));
    }
    return lowercases ? read_lowercase(reader, options) : TRV_OK;
}

static trv_status read_nmt(stage *reader, const trv_json *options) {
    (void)options;
    const char *blanks = "[\\t\\n\\f\\r\\u1680\\u200B-\\u200F\\u2028\\u2029\\u2581\\uFEFF\\uFFFD]";
    TRV_TRY(add_removal(reader, "[\\u0001-\\u0008\\v\\u000E-\\u001F\\u007F\\u008F\\u009F]"));
    return add_regex_step(reader, blanks, (trv_step){TRV_STEP_REPLACE, .text = space});
}

static trv_status read_precompiled(stage *reader, const trv_json *options) {
    trv_string encoded = {0};
    TRV_TRY(trv_json_get_string(options, "precompiled_charsmap", &encoded));
    if (encoded.size == 0) {
        return TRV_OK;
    }

    trv_step step = {TRV_STEP_CHARACTER_MAP};
    TRV_TRY(trv_character_map_read(reader->arena, encoded, &step.map));
    return add_step(reader, step);
}

static trv_status read_replace(stage *reader, const trv_json *options) {
    TRV_REQUIRE(reader->kind != DECODER || !reader->decoding->is_fused, TRV_UNSUPPORTED,
                "it is not supported after the tokens are joined");

    trv_step step = {TRV_STEP_REPLACE};
    TRV_TRY(read_pattern(reader, options, &step.pattern));
    TRV_TRY(require_string(options, "content", &step.text));
    return add_step(reader, step);
}

static trv_status read_prepend(stage *reader, const trv_json *options) {
    trv_step step = {TRV_STEP_PREFIX};
    TRV_TRY(require_string(options, "prepend", &step.text));
    return add_step(reader, step);
}

static trv_status read_strip(stage *reader, const trv_json *options) {
    bool left = true;
    bool right = true;
    TRV_TRY(trv_json_get_bool(options, "strip_left", &left));
    TRV_TRY(trv_json_get_bool(options, "strip_right", &right));

    // The lookbehind tries each run of spaces once, and not from each of its characters.
    TRV_TRY(left ? add_removal(reader, "\\A\\s+") : TRV_OK);
    return right ? add_removal(reader, "(?<!\\s)\\s++\\z") : TRV_OK;
}

static trv_status read_byte_level(stage *reader, const trv_json *options) {
    if (reader->kind == DECODER) {
        reader->decoding->is_byte_level = true;
        reader->decoding->is_fused = true;
        return TRV_OK;
    }

    bool adds_space = reader->kind == PRE_TOKENIZER;
    bool splits = reader->kind == PRE_TOKENIZER;
    if (reader->kind == PRE_TOKENIZER) {
        TRV_TRY(trv_json_get_bool(options, "add_prefix_space", &adds_space));
        TRV_TRY(trv_json_get_bool(options, "use_regex", &splits));
    }

    trv_step prefix = {TRV_STEP_PREFIX, .text = space, .only_if_absent = true};
    TRV_TRY(adds_space ? add_step(reader, prefix) : TRV_OK);
    TRV_TRY(splits ? add_split(reader, TRV_GPT2_WORDS, TRV_SPLIT_ISOLATED) : TRV_OK);
    return add_step(reader, (trv_step){TRV_STEP_BYTE_LEVEL});
}

static trv_status read_split(stage *reader, const trv_json *options) {
    trv_step step = {TRV_STEP_SPLIT};
    TRV_TRY(read_pattern(reader, options, &step.pattern));
    TRV_TRY(read_behavior(options, &step.behavior));
    TRV_TRY(trv_json_get_bool(options, "invert", &step.is_inverted));
    return add_step(reader, step);
}

static trv_status read_delimiter_split(stage *reader, const trv_json *options) {
    trv_step step = {TRV_STEP_SPLIT, .behavior = TRV_SPLIT_REMOVED};
    TRV_TRY(require_string(options, "delimiter", &step.pattern.literal));
    return add_step(reader, step);
}

static trv_status read_digits(stage *reader, const trv_json *options) {
    bool one_by_one = false;
    TRV_TRY(trv_json_get_bool(options, "individual_digits", &one_by_one));
    return add_split(reader, one_by_one ? "\\p{N}" : "\\p{N}+", TRV_SPLIT_ISOLATED);
}

static trv_status read_punctuation(stage *reader, const trv_json *options) {
    trv_split_behavior behavior = TRV_SPLIT_ISOLATED;
    TRV_TRY(read_behavior(options, &behavior));
    return add_split(reader, PUNCTUATION, behavior);
}

static trv_status read_whitespace(stage *reader, const trv_json *options) {
    (void)options;
    trv_step step = {TRV_STEP_SPLIT, .behavior = TRV_SPLIT_REMOVED, .is_inverted = true};
    return add_regex_step(reader, "[" WORD_MEMBERS "]+|[^\\s" WORD_MEMBERS "]+", step);
}

static trv_status read_whitespace_split(stage *reader, const trv_json *options) {
    (void)options;
    return add_split(reader, "\\s+", TRV_SPLIT_REMOVED);
}

static trv_status read_bert_split(stage *reader, const trv_json *options) {
    TRV_TRY(read_whitespace_split(reader, options));
    return add_split(reader, PUNCTUATION, TRV_SPLIT_ISOLATED);
}

static trv_status read_metaspace(stage *reader, const trv_json *options) {
    trv_string mark = {0};
    trv_string scheme = trv_string_of("always");
    bool adds_space = true;
    bool splits = true;
    TRV_TRY(require_string(options, "replacement", &mark));
    TRV_TRY(trv_json_get_string(options, "prepend_scheme", &scheme));
    TRV_TRY(trv_json_get_bool(options, "add_prefix_space", &adds_space));
    TRV_TRY(trv_json_get_bool(options, "split", &splits));

    trv_step prefix = {TRV_STEP_PREFIX, .text = mark, .only_if_absent = true,
                       .only_if_first = trv_string_is(scheme, "first")};
    bool is_never = trv_string_is(scheme, "never");
    TRV_REQUIRE(prefix.only_if_first || is_never || trv_string_is(scheme, "always"),
                TRV_UNSUPPORTED, "the prepend_scheme '%.*s' is not supported", TRV_SHOW(scheme));
    adds_space &= !is_never;

    if (reader->kind == DECODER) {
        reader->decoding->leading_spaces = adds_space ? SIZE_MAX : 0;
        return add_step(reader, (trv_step){TRV_STEP_REPLACE, {mark}, space});
    }

    trv_step split = {TRV_STEP_SPLIT, {mark}, .behavior = TRV_SPLIT_MERGED_WITH_NEXT};
    TRV_TRY(add_step(reader, (trv_step){TRV_STEP_REPLACE, {space}, mark}));
    TRV_TRY(adds_space ? add_step(reader, prefix) : TRV_OK);
    return splits ? add_step(reader, split) : TRV_OK;
}

static trv_status read_word_piece(stage *reader, const trv_json *options) {
    trv_step step = {TRV_STEP_PREFIX, .text = space, .unless_marked = trv_string_of("##")};
    bool cleans_up = true;
    TRV_TRY(trv_json_get_string(options, "prefix", &step.unless_marked));
    TRV_TRY(trv_json_get_bool(options, "cleanup", &cleans_up));

    reader->decoding->leading_spaces = 1;
    TRV_TRY(add_step(reader, step));
    return cleans_up ? add_removal(reader, " (?=[.?!,]|n't|'(?:m|s|ve|re))") : TRV_OK;
}

static trv_status read_byte_fallback(stage *reader, const trv_json *options) {
    (void)options;
    reader->decoding->has_byte_fallback = true;
    return TRV_OK;
}

static trv_status read_fuse(stage *reader, const trv_json *options) {
    (void)options;
    reader->decoding->is_fused = true;
    return TRV_OK;
}

static trv_status read_strip_decoder(stage *reader, const trv_json *options) {
    trv_string content = {0};
    int64_t start = 0;
    int64_t stop = 0;
    TRV_TRY(require_string(options, "content", &content));
    TRV_TRY(trv_json_get_i64(options, "start", &start));
    TRV_TRY(trv_json_get_i64(options, "stop", &stop));

    TRV_REQUIRE(reader->decoding->is_fused && trv_string_equal(content, space) && stop == 0 &&
                    (start == 0 || start == 1),
                TRV_UNSUPPORTED, "it can only drop one space from the start of the joined tokens");
    reader->decoding->leading_spaces = (size_t)start;
    return TRV_OK;
}

static trv_status read_component(stage *reader, const trv_json *options);

// The JSON reader bounds how deeply sequences nest.
static trv_status read_sequence(stage *reader, const trv_json *options) {
    const trv_json *list = NULL;
    TRV_TRY(trv_json_require(options, reader->sequence_key, TRV_JSON_ARRAY, &list));
    for (size_t i = 0; i < list->count; i++) {
        TRV_TRY(read_component(reader, &list->items[i]));
    }
    return TRV_OK;
}

static const struct {
    const char *type;
    int stages;
    trv_status (*read)(stage *reader, const trv_json *options);
} components[] = {
    {"Sequence", NORMALIZER | PRE_TOKENIZER | DECODER, read_sequence},
    {"ByteLevel", NORMALIZER | PRE_TOKENIZER | DECODER, read_byte_level},
    {"Replace", NORMALIZER | DECODER, read_replace},
    {"Metaspace", PRE_TOKENIZER | DECODER, read_metaspace},
    {"NFC", NORMALIZER, read_unicode_form},
    {"NFD", NORMALIZER, read_unicode_form},
    {"NFKC", NORMALIZER, read_unicode_form},
    {"NFKD", NORMALIZER, read_unicode_form},
    {"Lowercase", NORMALIZER, read_lowercase},
    {"Prepend", NORMALIZER, read_prepend},
    {"Strip", NORMALIZER, read_strip},
    {"StripAccents", NORMALIZER, read_strip_accents},
    {"BertNormalizer", NORMALIZER, read_bert_normalizer},
    {"Nmt", NORMALIZER, read_nmt},
    {"Precompiled", NORMALIZER, read_precompiled},
    {"Split", PRE_TOKENIZER, read_split},
    {"CharDelimiterSplit", PRE_TOKENIZER, read_delimiter_split},
    {"Digits", PRE_TOKENIZER, read_digits},
    {"Punctuation", PRE_TOKENIZER, read_punctuation},
    {"Whitespace", PRE_TOKENIZER, read_whitespace},
    {"WhitespaceSplit", PRE_TOKENIZER, read_whitespace_split},
    {"BertPreTokenizer", PRE_TOKENIZER, read_bert_split},
    {"ByteFallback", DECODER, read_byte_fallback},
    {"WordPiece", DECODER, read_word_piece},
    {"Fuse", DECODER, read_fuse},
    {"Strip", DECODER, read_strip_decoder},
};

static trv_status read_component(stage *reader, const trv_json *options) {
    trv_string type = {0};
    TRV_TRY(require_string(options, "type", &type));
    for (size_t i = 0; i < TRV_COUNT_OF(components); i++) {
        if ((components[i].stages & reader->kind) && trv_string_is(type, components[i].type)) {
            return trv_annotate(components[i].read(reader, options), "%s", components[i].type);
        }
    }
    return trv_fail(TRV_UNSUPPORTED, "the type '%.*s' is not supported", TRV_SHOW(type));
}

static trv_status read_stage(const trv_json *settings, stage reader) {
    const trv_json *options = NULL;
    TRV_TRY(trv_json_get(settings, reader.key, TRV_JSON_OBJECT, &options));
    if (options) {
        return trv_annotate(read_component(&reader, options), "%s", reader.key);
    }

    // With no decoder, spaces go between the tokens.
    if (reader.kind == DECODER) {
        reader.decoding->leading_spaces = 1;
        return add_step(&reader, (trv_step){TRV_STEP_PREFIX, .text = space});
    }
    return TRV_OK;
}

trv_status trv_token_model_find(const trv_json *options, const trv_token_model **out_model) {
    static const trv_token_model *const models[] = {&trv_bpe_model, &trv_unigram_model,
                                                    &trv_word_level_model, &trv_word_piece_model};

    // Early files give no type, and are known by their members.
    trv_string type =
        trv_string_of(trv_json_find(options, "unk_id")                     ? "Unigram"
                      : trv_json_find(options, "max_input_chars_per_word") ? "WordPiece"
                                                                           : "BPE");
    TRV_TRY(trv_json_get_string(options, "type", &type));
    for (size_t i = 0; i < TRV_COUNT_OF(models); i++) {
        if (trv_string_is(type, models[i]->type)) {
            *out_model = models[i];
            return TRV_OK;
        }
    }
    return trv_fail(TRV_UNSUPPORTED, "the model '%.*s' is not supported", TRV_SHOW(type));
}

trv_status trv_pipeline_read(trv_arena *arena, const trv_vocabulary *vocabulary,
                             trv_pipeline *out_pipeline) {
    *out_pipeline = (trv_pipeline){0};

    // A copy, because the steps point into it while the vocabulary's text may still grow.
    trv_string text = trv_vocabulary_settings(vocabulary);
    TRV_TRY(TRV_ALLOCATED(text.data = trv_string_copy(&arena->allocator, text)));
    const trv_json *settings = NULL;
    TRV_TRY(trv_json_parse(arena, text, &settings));

    trv_decoding *decoding = &out_pipeline->decoding;
    const stage stages[] = {
        {NORMALIZER, "normalizer", "normalizers", arena, &out_pipeline->normalizer},
        {PRE_TOKENIZER, "pre_tokenizer", "pretokenizers", arena, &out_pipeline->pre_tokenizer},
        {DECODER, "decoder", "decoders", arena, &decoding->steps, decoding},
    };
    for (size_t i = 0; i < TRV_COUNT_OF(stages); i++) {
        TRV_TRY(read_stage(settings, stages[i]));
    }

    const trv_json *model = trv_json_find(settings, "model");
    TRV_TRY(trv_token_model_find(model, &out_pipeline->model));
    return out_pipeline->model->prepare(arena, model, vocabulary, &out_pipeline->model_state);
}
