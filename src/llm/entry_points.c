// Settles how a model's functions are run: with which shapes, and on how much of the state.
#include "llm/model.h"

// The tokens of a static `verify`: the pending one, and a draft of the default length.
#define STATIC_VERIFY_LENGTH 8

static bool is_prefill(const trv_signature *signature) {
    return trv_string_starts_with(trv_string_of(signature->name), "prefill");
}

static bool is_decoder(const trv_signature *signature) {
    return signature->has[TRV_ROLE_LOGIT_ROWS];
}

static size_t extent_of(const trv_signature *signature, trv_extent extent) {
    return signature->extents.of[extent];
}

static bool fixes_a_shape(const trv_signature *signature) {
    return extent_of(signature, TRV_EXTENT_TOKENS) != TRV_ANY_SIZE ||
           extent_of(signature, TRV_EXTENT_ROWS) != TRV_ANY_SIZE;
}

static trv_status choose_shapes(trv_model *model, trv_shape_mode wanted) {
    model->info.shapes = wanted == TRV_SHAPES_STATIC ? TRV_SHAPES_STATIC : TRV_SHAPES_DYNAMIC;
    for (size_t i = 0; i < model->interface.signatures.count; i++) {
        const trv_signature *signature = &model->interface.signatures.items[i];
        if (is_decoder(signature) && fixes_a_shape(signature)) {
            TRV_REQUIRE(wanted != TRV_SHAPES_DYNAMIC, TRV_INVALID_ARGUMENT,
                        "dynamic shapes were asked for, but function \"%s\" has fixed ones",
                        signature->name);
            model->info.shapes = TRV_SHAPES_STATIC;
        }
    }
    return TRV_OK;
}

// The sizes are used where the graph leaves them open.
static trv_entry_point entry_point(const trv_model *model, const trv_signature *signature,
                                   size_t token_count, size_t row_count) {
    if (!signature || model->info.shapes == TRV_SHAPES_DYNAMIC) {
        return (trv_entry_point){signature, TRV_ANY_SIZE, TRV_ANY_SIZE};
    }
    return (trv_entry_point){signature,
                             trv_size_or(extent_of(signature, TRV_EXTENT_TOKENS), token_count),
                             trv_size_or(extent_of(signature, TRV_EXTENT_ROWS), row_count)};
}

static trv_status add_prefill(trv_model *model, trv_entry_point prefill) {
    TRV_TRY(TRV_ARRAY_PUSH(&model->arena.allocator, &model->prefills, prefill));

    trv_entry_point *items = model->prefills.items;
    size_t place = model->prefills.count - 1;
    for (; place > 0 && items[place - 1].token_count > prefill.token_count; place--) {
        items[place] = items[place - 1];
    }
    items[place] = prefill;
    return TRV_OK;
}

static trv_status find_prefills(trv_model *model, const trv_signature *open,
                                const trv_ints *lengths) {
    for (size_t i = 0; i < model->interface.signatures.count; i++) {
        const trv_signature *signature = &model->interface.signatures.items[i];
        if (is_prefill(signature) && extent_of(signature, TRV_EXTENT_TOKENS) != TRV_ANY_SIZE) {
            TRV_TRY(add_prefill(model, entry_point(model, signature, 0, 0)));
        }
    }
    if (model->prefills.count > 0) {
        return TRV_OK;
    }

    TRV_REQUIRE(open, TRV_INVALID_ARGUMENT, "the module has no function \"prefill\"");
    int count = model->info.shapes == TRV_SHAPES_STATIC ? lengths->count : 1;
    for (int i = 0; i < count; i++) {
        TRV_TRY(add_prefill(model, entry_point(model, open, lengths->values[i], 0)));
    }
    return TRV_OK;
}

static trv_status find_decoders(trv_model *model, const trv_model_options *options) {
    const trv_signature *prefill = trv_interface_find(&model->interface, "prefill");
    const trv_signature *decode = trv_interface_find(&model->interface, "decode");
    const trv_signature *verify = trv_interface_find(&model->interface, "verify");
    TRV_TRY(find_prefills(model, prefill, &options->prefill_lengths));

    const trv_signature *fallback = prefill && !fixes_a_shape(prefill) ? prefill : NULL;
    model->decode = entry_point(model, decode ? decode : fallback, 1, 1);
    model->verify =
        entry_point(model, verify ? verify : fallback, STATIC_VERIFY_LENGTH, STATIC_VERIFY_LENGTH);

    TRV_REQUIRE(model->decode.signature, TRV_INVALID_ARGUMENT,
                "a module with fixed shapes needs a function \"decode\"");
    TRV_REQUIRE(model->decode.row_count > 0 && model->verify.row_count > 0, TRV_INVALID_ARGUMENT,
                "\"decode\" and \"verify\" must give at least one row of logits");
    return TRV_OK;
}

static trv_status check_embedding(const trv_model *model, const trv_signature *signature) {
    const trv_signature *embed = trv_interface_find(&model->interface, "embed");
    TRV_REQUIRE(!embed || extent_of(embed, TRV_EXTENT_TOKENS) == TRV_ANY_SIZE, TRV_INVALID_ARGUMENT,
                "function \"embed\" must take any number of tokens");
    TRV_REQUIRE(signature->has[TRV_ROLE_EMBEDDINGS] == (embed != NULL), TRV_INVALID_ARGUMENT,
                "function \"%s\" must take \"embeddings\" exactly if there is a function \"embed\"",
                signature->name);
    TRV_REQUIRE(!signature->has[TRV_ROLE_PER_LAYER] || (embed && embed->has[TRV_ROLE_PER_LAYER]),
                TRV_INVALID_ARGUMENT,
                "function \"%s\" takes \"per_layer_embeddings\", which \"embed\" does not give",
                signature->name);
    return TRV_OK;
}

static trv_status check_state_access(const trv_model *model, const trv_signature *signature) {
    size_t width = trv_model_pages_per_context(model);
    size_t table_width = trv_size_or(extent_of(signature, TRV_EXTENT_TABLE), width);
    TRV_REQUIRE(table_width >= width, TRV_INVALID_ARGUMENT,
                "function \"%s\" has a page table of %zu pages, and a context needs %zu",
                signature->name, table_width, width);
    if (model->interface.states.count == 0) {
        return TRV_OK;
    }

    TRV_REQUIRE(model->binds_one_page || signature->has[TRV_ROLE_PAGE_TABLE], TRV_INVALID_ARGUMENT,
                "function \"%s\" needs the input \"page_table\", since a context has %zu pages",
                signature->name, width);

    bool is_padded =
        model->info.shapes == TRV_SHAPES_STATIC && extent_of(signature, TRV_EXTENT_TOKENS) != 1;
    TRV_REQUIRE(!is_padded || signature->has[TRV_ROLE_SEQUENCE], TRV_INVALID_ARGUMENT,
                "function \"%s\" needs the input \"sequence\", to tell padding from tokens",
                signature->name);
    return TRV_OK;
}

static trv_status choose_state_binding(trv_model *model) {
    size_t pages = model->interface.extents.of[TRV_EXTENT_PAGES];
    bool takes_table = true;
    for (size_t i = 0; i < model->interface.signatures.count; i++) {
        const trv_signature *signature = &model->interface.signatures.items[i];
        takes_table &= !is_decoder(signature) || signature->has[TRV_ROLE_PAGE_TABLE];
    }

    bool prefers_one = model->info.shapes == TRV_SHAPES_STATIC || !takes_table;
    model->binds_one_page = trv_model_pages_per_context(model) == 1 &&
                            (pages == 1 || (pages == TRV_ANY_SIZE && prefers_one));
    TRV_REQUIRE(model->binds_one_page || pages != TRV_ANY_SIZE || model->interface.is_paged,
                TRV_INVALID_ARGUMENT,
                "a state with a symbol for its number of pages may only pass through "
                "trv_kv_cache_write and trv_paged_attention: give it a number of pages");
    return TRV_OK;
}

trv_status trv_model_find_entry_points(trv_model *model, const trv_model_options *options) {
    const trv_interface *interface = &model->interface;
    model->info.vocabulary_size = trv_size_or(interface->extents.of[TRV_EXTENT_VOCABULARY], 0);
    TRV_TRY(choose_shapes(model, options->shapes));
    if (interface->signatures.count == 1 && trv_interface_find(interface, "draft")) {
        return TRV_OK;
    }

    TRV_TRY(find_decoders(model, options));
    TRV_TRY(choose_state_binding(model));
    for (size_t i = 0; i < interface->signatures.count; i++) {
        if (is_decoder(&interface->signatures.items[i])) {
            TRV_TRY(check_embedding(model, &interface->signatures.items[i]));
            TRV_TRY(check_state_access(model, &interface->signatures.items[i]));
        }
    }

    if (trv_interface_find(interface, "embed")) {
        model->info.embedding_size = interface->extents.of[TRV_EXTENT_EMBEDDING];
        model->info.per_layer_embedding_size =
            trv_size_or(interface->extents.of[TRV_EXTENT_PER_LAYER], 0);
    }
    return TRV_OK;
}
