// Older folders hold only lists: vocab.txt, or vocab.json and merges.txt. The rest is implied by
// the tokenizer's class in `transformers`. This writes the tokenizer.json that they stand for.
#include "base/arithmetic.h"
#include "base/cursor.h"
#include "text/tokenizer/sources.h"

enum {
    FIRST,
    SEPARATOR,
    UNKNOWN,
    PADDING,
    MASK,
    SPECIAL_COUNT,
};

static const char *const special_keys[SPECIAL_COUNT] = {"cls_token", "sep_token", "unk_token",
                                                        "pad_token", "mask_token"};

typedef struct tokenizer_class {
    const char *name; // Before "Tokenizer". The model_type is the same in lower case.
    bool has_merges;
    const char *processor; // Or NULL.
    const char *specials[SPECIAL_COUNT];
} tokenizer_class;

static const tokenizer_class classes[] = {
    {"Bert", false, "BertProcessing", {"[CLS]", "[SEP]", "[UNK]", "[PAD]", "[MASK]"}},
    {"DistilBert", false, "BertProcessing", {"[CLS]", "[SEP]", "[UNK]", "[PAD]", "[MASK]"}},
    {"Electra", false, "BertProcessing", {"[CLS]", "[SEP]", "[UNK]", "[PAD]", "[MASK]"}},
    {"MPNet", false, "RobertaProcessing", {"<s>", "</s>", "[UNK]", "<pad>", "<mask>"}},
    {"Roberta", true, "RobertaProcessing", {"<s>", "</s>", "<unk>", "<pad>", "<mask>"}},
    {"GPT2", true, NULL, {"", "", "<|endoftext|>", "", ""}},
};

typedef struct converter {
    trv_arena *scratch;
    const trv_tokenizer_files *files;
    const trv_json *config;
    const tokenizer_class *class;
    trv_string specials[SPECIAL_COUNT];
    int64_t ids[SEPARATOR + 1];
    trv_writer text;
} converter;

static trv_status find_class(converter *self) {
    const trv_json *model = NULL;
    TRV_TRY(trv_tokenizer_parse(self->scratch, self->files->model_config, &model));

    bool has_merges = self->files->merges != NULL;
    trv_string name = trv_string_of(has_merges ? "GPT2" : "Bert");
    TRV_TRY(trv_json_get_string(model, "model_type", &name));
    TRV_TRY(trv_json_get_string(model, "tokenizer_class", &name));
    TRV_TRY(trv_json_get_string(self->config, "tokenizer_class", &name));

    trv_string stem =
        trv_string_slice(name, 0, trv_string_find(name, trv_string_of("Tokenizer"), 0));
    for (size_t i = 0; i < TRV_COUNT_OF(classes); i++) {
        if (trv_string_is_any_case(stem, classes[i].name) && classes[i].has_merges == has_merges) {
            self->class = &classes[i];
            return TRV_OK;
        }
    }
    return trv_fail(TRV_UNSUPPORTED, "the tokenizer of '%.*s' needs a tokenizer.json",
                    TRV_SHOW(name));
}

static bool is_within_line(int byte) {
    return byte != '\n' && byte != '\r';
}

// The next line, without spaces at its end. False after the last.
static bool take_line(trv_cursor *text, trv_string *out_line) {
    bool has_line = trv_cursor_left(text) > 0;
    *out_line = trv_cursor_take_while(text, is_within_line);
    while (out_line->size > 0 && trv_is_space(out_line->data[out_line->size - 1])) {
        out_line->size--;
    }

    trv_cursor_accept(text, "\r");
    trv_cursor_accept(text, "\n");
    return has_line;
}

static void note_id(converter *self, trv_string name, int64_t id) {
    for (size_t i = FIRST; i <= SEPARATOR; i++) {
        self->ids[i] = trv_string_equal(name, self->specials[i]) ? id : self->ids[i];
    }
}

static void write_word_piece(converter *self) {
    trv_writer *text = &self->text;
    trv_write_text(
        text, "{\"pre_tokenizer\":{\"type\":\"BertPreTokenizer\"},"
              "\"decoder\":{\"type\":\"WordPiece\"},\"normalizer\":{\"type\":\"BertNormalizer\"},"
              "\"model\":{\"type\":\"WordPiece\",\"unk_token\":");
    trv_json_write_string(text, self->specials[UNKNOWN]);
    trv_json_open_member(text, "vocab", '{');
    trv_cursor rest = trv_cursor_of_text(self->files->main->bytes);
    trv_string line;
    for (int64_t id = 0; take_line(&rest, &line); id++) {
        trv_json_write_key(text, line);
        trv_json_write_i64(text, id);
        note_id(self, line, id);
    }
    trv_write_text(text, "}}");
}

static trv_status write_byte_level(converter *self) {
    const trv_json *tokens = NULL;
    TRV_TRY(trv_json_parse(self->scratch, self->files->main->bytes, &tokens));
    for (size_t i = FIRST; self->class->processor && i <= SEPARATOR; i++) {
        const trv_json *id = trv_json_find_string(tokens, self->specials[i]);
        TRV_TRY(id ? trv_json_to_i64(id, &self->ids[i]) : TRV_OK);
    }

    bool adds_space = false;
    TRV_TRY(trv_json_get_bool(self->config, "add_prefix_space", &adds_space));
    trv_writer *text = &self->text;
    trv_write_format(text,
                     "{\"pre_tokenizer\":{\"type\":\"ByteLevel\",\"add_prefix_space\":%s},"
                     "\"decoder\":{\"type\":\"ByteLevel\"},\"model\":{\"type\":\"BPE\",\"vocab\":",
                     adds_space ? "true" : "false");
    trv_json_write(text, tokens);

    trv_json_open_member(text, "merges", '[');
    trv_string line;
    for (trv_cursor rest = trv_cursor_of_text(self->files->merges->bytes);
         take_line(&rest, &line);) {
        if (line.size > 0) {
            trv_json_write_string(text, line);
        }
    }
    trv_write_text(text, "]}");
    return TRV_OK;
}

static trv_status write_processor(converter *self) {
    trv_json_open_member(&self->text, "post_processor", '{');
    trv_json_write_text_member(&self->text, "type", self->class->processor);
    for (size_t i = FIRST; i <= SEPARATOR; i++) {
        TRV_REQUIRE(self->ids[i] >= 0, TRV_INVALID_DATA, "the vocabulary lacks its %s, '%.*s'",
                    special_keys[i], TRV_SHOW(self->specials[i]));
        trv_write_format(&self->text, ",\"%.3s\":[\"\",%lld]", special_keys[i],
                         (long long)self->ids[i]);
    }
    trv_json_write_bracket(&self->text, '}');
    return TRV_OK;
}

// added_tokens.json has an id for each name. A config that lists the added tokens replaces it.
static trv_status write_added_tokens(converter *self) {
    const trv_json *added = NULL;
    if (!trv_json_find(self->config, "added_tokens_decoder")) {
        TRV_TRY(trv_tokenizer_parse(self->scratch, self->files->added, &added));
    }

    trv_writer *text = &self->text;
    trv_json_open_member(text, "added_tokens_decoder", '{');
    for (size_t i = 0; i < trv_json_member_count(added); i++) {
        trv_json_write_key(text, trv_json_text(&added->members[i].value));
        trv_json_write_string(text, added->members[i].key);
    }
    trv_json_write_bracket(text, '}');

    for (size_t i = 0; i < SPECIAL_COUNT; i++) {
        trv_json_write_key(text, trv_string_of(special_keys[i]));
        trv_json_write_string(text, self->specials[i]);
    }
    return TRV_OK;
}

trv_status trv_tokenizer_convert_lists(trv_arena *scratch, const trv_tokenizer_files *files,
                                       const trv_json *config, const trv_json *special_map,
                                       const trv_json **out_root) {
    converter self = {scratch, files, config, .ids = {-1, -1}, .text = {&scratch->allocator}};
    TRV_TRY(find_class(&self));
    for (size_t i = 0; i < SPECIAL_COUNT; i++) {
        const trv_json *token = trv_json_find(special_map, special_keys[i]);
        token = token ? token : trv_json_find(config, special_keys[i]);
        self.specials[i] =
            token ? trv_token_content(token) : trv_string_of(self.class->specials[i]);
    }

    if (self.class->has_merges) {
        TRV_TRY(write_byte_level(&self));
    } else {
        write_word_piece(&self);
    }
    TRV_TRY(self.class->processor ? write_processor(&self) : TRV_OK);
    TRV_TRY(write_added_tokens(&self));
    trv_json_write_bracket(&self.text, '}');

    TRV_TRY(trv_writer_status(&self.text));
    return trv_json_parse(scratch, trv_writer_string(&self.text), out_root);
}
