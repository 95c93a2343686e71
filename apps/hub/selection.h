// Which of a repository's files make up a model. The same rules read the hub's listing and a cached
// snapshot.
#ifndef TRIVET_APPS_HUB_SELECTION_H
#define TRIVET_APPS_HUB_SELECTION_H

#include "hub/hub.h"

#define SHARD_INDEX "model.safetensors.index.json"
#define MODULE_LIST "modules.json" // Of sentence-transformers.

// A small file of a model's folder.
typedef struct folder_file {
    const char *name;
    model_need need;

    // A snapshot is complete once it has these, or knows that they do not exist. They are
    // downloaded after the others, so that an interrupted download never looks complete.
    bool is_essential;
} folder_file;

// In the order of download. The table ends in a row without a name.
extern const folder_file folder_files[];

bool has_name(text_list names, const char *name);

bool has_tokenizer(text_list names);

// The small files that only some folders need: a tokenizer's lists, and an encoder's modules with,
// last of all, their list.
text_list select_extra_files(text_list names, model_need need);

// Whether the model is a GGUF file, as opposed to the folder with its config.json.
bool selects_gguf(text_list names, const char *tag, model_need need);

// The parts of the GGUF model that the tag names, in order. Without a tag, takes the only model
// there is or a usual quantization. The error lists the tags to choose from.
TRV_MUST_USE trv_status select_gguf(text_list names, const char *tag, text_list *out_parts);

// One tag for each GGUF model among the names.
text_list gguf_tags(text_list names);

// The weight files of a folder. If they are shards, `snapshot` must hold their index.
TRV_MUST_USE trv_status select_weights(text_list names, const char *snapshot, text_list *out_files);

#endif
