// Picks a model's files by their names.
#include "hub/selection.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "hub/cache.h"
#include "input.h"
#include "report.h"

const folder_file folder_files[] = {
    {"chat_template.jinja", NEED_TOKENIZER},         {"chat_template.json", NEED_TOKENIZER},
    {"special_tokens_map.json", NEED_TOKENIZER},     {"generation_config.json", NEED_WEIGHTS},
    {"tokenizer_config.json", NEED_TOKENIZER, true}, {"tokenizer.json", NEED_TOKENIZER, true},
    {"config.json", NEED_EVERYTHING, true},          {NULL},
};

// A GGUF file is STEM.gguf, or STEM-00001-of-00003.gguf and so on when it is split.
typedef struct gguf_name {
    const char *stem;
    long part_count; // 0 if it is not split.
} gguf_name;

bool has_name(text_list names, const char *name) {
    for (size_t i = 0; i < names.count; i++) {
        if (strcmp(names.items[i], name) == 0) {
            return true;
        }
    }
    return false;
}

// True for a whole model or its first part. An "mmproj" file holds only a vision encoder.
static bool parse_gguf_name(const char *name, gguf_name *out_name) {
    static const char first_part[] = "-00001-of-";
    enum {
        EXTENSION = sizeof ".gguf" - 1,
        SUFFIX = sizeof "-00001-of-00003" - 1,
    };

    size_t length = strlen(name);
    if (length <= EXTENSION || strcmp(name + length - EXTENSION, ".gguf") != 0 ||
        strcasestr(name, "mmproj")) {
        return false;
    }

    char *stem = format_text("%.*s", (int)(length - EXTENSION), name);
    char *suffix = length - EXTENSION > SUFFIX ? stem + length - EXTENSION - SUFFIX : NULL;
    *out_name = (gguf_name){stem};
    if (!suffix || strncmp(suffix + 6, "-of-", 4) != 0 || strspn(suffix + 10, "0123456789") != 5) {
        return true;
    }

    bool is_first = strncmp(suffix, first_part, sizeof first_part - 1) == 0;
    out_name->part_count = strtol(suffix + 10, NULL, 10);
    *suffix = '\0';
    return is_first;
}

// The last word of a stem, as "Q4_K_M" is of "Llama-3.2-1B.Q4_K_M".
static const char *tag_of(const char *stem) {
    const char *tag = stem + strlen(stem);
    while (tag > stem && !strchr("-./", tag[-1])) {
        tag--;
    }
    return tag;
}

text_list gguf_tags(text_list names) {
    text_list tags = {0};
    for (size_t i = 0; i < names.count; i++) {
        gguf_name parsed;
        if (parse_gguf_name(names.items[i], &parsed) && !has_name(tags, tag_of(parsed.stem))) {
            text_list_add(&tags, tag_of(parsed.stem));
        }
    }
    return tags;
}

bool has_tokenizer(text_list names) {
    return has_name(names, "tokenizer.json") || has_name(names, "vocab.txt") ||
           (has_name(names, "vocab.json") && has_name(names, "merges.txt"));
}

static bool matches(const char *name, const char *const *patterns) {
    while (*patterns && fnmatch(*patterns, name, FNM_PATHNAME) != 0) {
        patterns++;
    }
    return *patterns != NULL;
}

text_list select_extra_files(text_list names, model_need need) {
    static const char *const lists[] = {"added_tokens.json", "merges.txt", "vocab.json",
                                        "vocab.txt", NULL};
    static const char *const modules[] = {
        "sentence_*_config.json", "config_sentence_transformers.json", "[0-9]*_*/config.json",
        "[0-9]*_*/model.safetensors", NULL};
    bool needs_lists = need & NEED_TOKENIZER && !has_name(names, "tokenizer.json");
    bool needs_modules = need & NEED_WEIGHTS && has_name(names, MODULE_LIST);

    text_list files = {0};
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if ((needs_lists && matches(name, lists)) || (needs_modules && matches(name, modules))) {
            text_list_add(&files, name);
        }
    }
    if (needs_modules) {
        text_list_add(&files, MODULE_LIST);
    }
    return files;
}

bool selects_gguf(text_list names, const char *tag, model_need need) {
    bool has_weights = has_name(names, "model.safetensors") || has_name(names, SHARD_INDEX);
    bool folder_serves =
        has_weights || (need == NEED_TOKENIZER && has_name(names, "tokenizer.json"));
    return tag || (!folder_serves && gguf_tags(names).count > 0);
}

static bool ends_in_words(const char *text, const char *ending) {
    size_t length = strlen(text);
    size_t wanted = strlen(ending);
    return wanted <= length && strcasecmp(text + length - wanted, ending) == 0 &&
           (wanted == length || strchr("-._/", text[length - wanted - 1]));
}

// Of several, takes the shortest name: "Q4_K_M" prefers "model-Q4_K_M" to "model-UD-Q4_K_M", and a
// whole file to the same in parts.
static const char *find_gguf(text_list names, const char *tag) {
    const char *best = NULL;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        gguf_name parsed;
        if (parse_gguf_name(name, &parsed) &&
            (ends_in_words(parsed.stem, tag) || ends_in_words(name, tag)) &&
            (!best || strlen(name) < strlen(best))) {
            best = name;
        }
    }
    return best;
}

static const char *find_default_gguf(text_list names) {
    static const char *const usual[] = {"Q4_K_M", "Q8_0", "Q4_0"};
    text_list tags = gguf_tags(names);
    const char *found = tags.count == 1 ? find_gguf(names, tags.items[0]) : NULL;
    for (size_t i = 0; i < COUNT_OF(usual) && !found; i++) {
        found = find_gguf(names, usual[i]);
    }
    return found;
}

static trv_status fail_with_choices(text_list names, const char *tag) {
    text_list tags = gguf_tags(names);
    if (tags.count == 0) {
        return fail("it has no GGUF files; leave out ':%s', and convert with --quant", tag);
    }

    const char *choices = join_texts(tags, ", ");
    return tag ? fail("it has no GGUF file for %s; it has %s", tag, choices)
               : fail("name one of its GGUF files after a colon: %s", choices);
}

trv_status select_gguf(text_list names, const char *tag, text_list *out_parts) {
    *out_parts = (text_list){0};
    const char *first = tag ? find_gguf(names, tag) : find_default_gguf(names);
    gguf_name parsed;
    if (!first || !parse_gguf_name(first, &parsed)) {
        return fail_with_choices(names, tag);
    }

    text_list_add(out_parts, first);
    for (long i = 2; i <= parsed.part_count; i++) {
        const char *part = format_text("%s-%05ld-of-%05ld.gguf", parsed.stem, i, parsed.part_count);
        if (!has_name(names, part)) {
            return fail("%s is missing", part);
        }
        text_list_add(out_parts, part);
    }
    return TRV_OK;
}

trv_status select_weights(text_list names, const char *snapshot, text_list *out_files) {
    *out_files = (text_list){0};
    if (has_name(names, "model.safetensors")) {
        text_list_add(out_files, "model.safetensors");
        return TRV_OK;
    }
    if (!has_name(names, SHARD_INDEX)) {
        return fail("it has no weights in safetensors or GGUF files");
    }

    json_value index = NULL;
    TRY(read_json(format_text("%s/%s", snapshot, SHARD_INDEX), &index));
    json_value shards = json_member(index, "weight_map");
    for (size_t i = 0; i < json_count(shards); i++) {
        const char *shard = json_text(json_at(shards, i));
        if (!shard || !has_name(names, shard)) {
            return fail("%s lists %s, which is missing", SHARD_INDEX, shard ? shard : "a file");
        }
        if (!has_name(*out_files, shard)) {
            text_list_add(out_files, shard);
        }
    }
    return out_files->count > 0 ? TRV_OK : fail("%s lists no weights", SHARD_INDEX);
}
