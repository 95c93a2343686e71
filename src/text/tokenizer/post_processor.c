// Reads a post-processor: the special tokens around one text, and the layout of a pair.
#include "base/arithmetic.h"
#include "text/tokenizer/sources.h"

static trv_status read_id(const trv_vocabulary *vocabulary, const trv_json *value,
                          int32_t *out_token) {
    int64_t token = 0;
    TRV_TRY(trv_json_to_i64(value, &token));
    TRV_REQUIRE(token >= 0 && token < vocabulary->header.token_count, TRV_INVALID_DATA,
                "the id %lld is not in the vocabulary", (long long)token);
    *out_token = (int32_t)token;
    return TRV_OK;
}

static trv_status add_to_frame(trv_token_frame *frame, int32_t token) {
    TRV_REQUIRE(frame->count < TRV_LIMIT_FRAME_TOKENS, TRV_OUT_OF_RANGE,
                "it adds more than %d tokens on one side", TRV_LIMIT_FRAME_TOKENS);
    frame->tokens[frame->count++] = token;
    return TRV_OK;
}

static trv_status add_to_layout(trv_token_layout *layout, int32_t token, int64_t type) {
    TRV_REQUIRE(layout->count < TRV_COUNT_OF(layout->parts), TRV_OUT_OF_RANGE,
                "it adds more than %d tokens on one side", TRV_LIMIT_FRAME_TOKENS);
    TRV_REQUIRE(type >= 0 && type <= INT32_MAX, TRV_INVALID_DATA, "%lld is no type id",
                (long long)type);
    layout->parts[layout->count++] = (trv_layout_part){token, (int32_t)type};
    return TRV_OK;
}

// A part of a template is a text, or a special token that stands for any number of ids.
static trv_status read_part(const trv_vocabulary *vocabulary, const trv_json *processor,
                            const trv_json *part, trv_token_layout *layout) {
    const trv_json *special = trv_json_find(part, "SpecialToken");
    part = special ? special : trv_json_find(part, "Sequence");
    trv_string name = trv_json_text(trv_json_find(part, "id"));
    int64_t type = 0;
    TRV_TRY(trv_json_get_i64(part, "type_id", &type));
    if (!special) {
        return add_to_layout(layout, trv_string_is(name, "B") ? TRV_SECOND_TEXT : TRV_FIRST_TEXT,
                             type);
    }

    const trv_json *entry = trv_json_find_string(trv_json_find(processor, "special_tokens"), name);
    TRV_REQUIRE(entry, TRV_INVALID_DATA, "special_tokens lacks '%.*s'", TRV_SHOW(name));
    const trv_json *ids = trv_json_find(entry, "ids");
    for (size_t i = 0; i < trv_json_item_count(ids); i++) {
        int32_t token = 0;
        TRV_TRY(read_id(vocabulary, &ids->items[i], &token));
        TRV_TRY(add_to_layout(layout, token, type));
    }
    return TRV_OK;
}

static trv_status read_layout(const trv_vocabulary *vocabulary, const trv_json *processor,
                              const char *key, trv_token_layout *out_layout) {
    const trv_json *parts = NULL;
    TRV_TRY(trv_json_require(processor, key, TRV_JSON_ARRAY, &parts));
    TRV_REQUIRE(parts->count <= TRV_COUNT_OF(out_layout->parts), TRV_OUT_OF_RANGE,
                "it adds more than %d tokens on one side", TRV_LIMIT_FRAME_TOKENS);

    out_layout->count = 0;
    for (size_t i = 0; i < parts->count; i++) {
        TRV_TRY(read_part(vocabulary, processor, &parts->items[i], out_layout));
    }
    return TRV_OK;
}

static size_t count_parts(const trv_token_layout *layout, int32_t token) {
    size_t count = 0;
    for (size_t i = 0; i < layout->count; i++) {
        count += layout->parts[i].token == token;
    }
    return count;
}

// Most models never see a pair, so a template for one that cannot be used is no error yet.
static void read_pair(trv_vocabulary *vocabulary, const trv_json *processor) {
    trv_token_layout *pair = &vocabulary->header.pair;
    trv_status status = read_layout(vocabulary, processor, "pair", pair);
    if (status || count_parts(pair, TRV_FIRST_TEXT) != 1 ||
        count_parts(pair, TRV_SECOND_TEXT) != 1) {
        pair->count = 0;
    }
    trv_status_release(status);
}

static trv_status read_template(trv_vocabulary *vocabulary, const trv_json *processor) {
    trv_vocabulary_header *header = &vocabulary->header;
    trv_token_layout single = {0};
    TRV_TRY(read_layout(vocabulary, processor, "single", &single));
    size_t text_count =
        count_parts(&single, TRV_FIRST_TEXT) + count_parts(&single, TRV_SECOND_TEXT);
    TRV_REQUIRE(text_count == 1, TRV_UNSUPPORTED,
                "expected the text once in the template, found it %zu times", text_count);

    // A template wraps what earlier processors have added.
    TRV_REQUIRE(single.parts[0].token < 0 || header->before.count == 0, TRV_UNSUPPORTED,
                "two templates put tokens before the text");
    trv_token_frame *side = &header->before;
    for (size_t i = 0; i < single.count; i++) {
        int32_t token = single.parts[i].token;
        TRV_TRY(token >= 0 ? add_to_frame(side, token) : TRV_OK);
        side = token >= 0 ? side : &header->after;
    }
    read_pair(vocabulary, processor);
    return TRV_OK;
}

// "cls" and "sep" are each a name and an id.
static trv_status read_bert_processor(trv_vocabulary *vocabulary, const trv_json *processor,
                                      bool is_roberta) {
    const trv_json *first = trv_json_find(processor, "cls");
    const trv_json *last = trv_json_find(processor, "sep");
    TRV_REQUIRE(trv_json_item_count(first) == 2 && trv_json_item_count(last) == 2, TRV_INVALID_DATA,
                "expected cls and sep, each a name and an id");

    int32_t cls = 0;
    int32_t sep = 0;
    TRV_TRY(read_id(vocabulary, &first->items[1], &cls));
    TRV_TRY(read_id(vocabulary, &last->items[1], &sep));

    trv_vocabulary_header *header = &vocabulary->header;
    trv_token_layout bert = {5, {{cls}, {TRV_FIRST_TEXT}, {sep}, {TRV_SECOND_TEXT, 1}, {sep, 1}}};
    trv_token_layout roberta = {6,
                                {{cls}, {TRV_FIRST_TEXT}, {sep}, {sep}, {TRV_SECOND_TEXT}, {sep}}};
    header->pair = is_roberta ? roberta : bert;
    TRV_TRY(add_to_frame(&header->before, cls));
    return add_to_frame(&header->after, sep);
}

static trv_status read_processor(trv_vocabulary *vocabulary, const trv_json *processor) {
    trv_string type = trv_json_text(trv_json_find(processor, "type"));
    if (trv_string_is(type, "Sequence")) {
        const trv_json *list = trv_json_find(processor, "processors");
        for (size_t i = 0; i < trv_json_item_count(list); i++) {
            TRV_TRY(read_processor(vocabulary, &list->items[i]));
        }
        return TRV_OK;
    }
    if (trv_string_is(type, "TemplateProcessing")) {
        return read_template(vocabulary, processor);
    }
    if (trv_string_is(type, "BertProcessing") || trv_string_is(type, "RobertaProcessing")) {
        return read_bert_processor(vocabulary, processor, trv_string_is(type, "RobertaProcessing"));
    }

    // ByteLevel changes only offsets.
    TRV_REQUIRE(trv_json_kind_of(processor) == TRV_JSON_NULL || trv_string_is(type, "ByteLevel"),
                TRV_UNSUPPORTED, "the type '%.*s' is not supported", TRV_SHOW(type));
    return TRV_OK;
}

trv_status trv_post_processor_read(trv_vocabulary *vocabulary, const trv_json *processor) {
    vocabulary->header.pair = (trv_token_layout){2, {{TRV_FIRST_TEXT, 0}, {TRV_SECOND_TEXT, 1}}};
    return read_processor(vocabulary, processor);
}
