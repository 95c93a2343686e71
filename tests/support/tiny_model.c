#include "support/tiny_model.h"

#include <math.h>
#include <stdio.h>

#include "base/arithmetic.h"
#include "base/writer.h"

enum {
    HEADS = 2,
    HEAD_SIZE = 32,
    LAYERS = 2,
};

static const char chat_template[] =
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}"
    "<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{{ lead }}"
    "{% endif %}";

typedef struct network {
    trv_runtime *runtime;
    trv_builder *builder;
    tiny_options options;
    int64_t page_size;
    uint64_t seed;
    trv_token_places places;
    bool is_out_of_memory;
} network;

static trv_value *weight(network *net, int64_t rows, int64_t columns, float scale) {
    trv_tensor *tensor = NULL;
    trv_status_release(
        trv_tensor_create(net->runtime, TRV_TYPE(TRV_F32, rows, columns), NULL, 0, &tensor));
    for (int64_t i = 0; tensor && i < rows * columns; i++) {
        ((float *)trv_tensor_data(tensor))[i] = scale * random_float(&net->seed);
    }
    net->is_out_of_memory |= !tensor;

    trv_value *value = trv_constant(net->builder, tensor);
    trv_tensor_release(tensor);
    return value;
}

static trv_value *project(network *net, trv_value *x, int64_t from, int64_t to) {
    return trv_linear(net->builder, x, weight(net, to, from, 2 / sqrtf((float)from)), NULL);
}

static trv_value *project_heads(network *net, trv_value *x, int64_t heads) {
    trv_value *joined = project(net, x, TINY_WIDTH, heads * HEAD_SIZE);
    return trv_reshape(net->builder, joined,
                       TRV_INTS(trv_value_type(x)->dims[0], heads, HEAD_SIZE));
}

static int64_t size_or_symbol(network *net, int64_t size) {
    return net->options.has_fixed_shapes ? size : trv_builder_symbol(net->builder);
}

static void add_places(network *net, int64_t token_count) {
    trv_type table = TRV_TYPE(TRV_I32, size_or_symbol(net, 1), size_or_symbol(net, 1));
    net->places.page_table = trv_input(net->builder, "page_table", table);
    net->places.positions = trv_input(net->builder, "positions", TRV_TYPE(TRV_I32, token_count));
    net->places.sequences = trv_input(net->builder, "sequence", TRV_TYPE(TRV_I32, token_count));
}

// Declares the layer's state as inputs or, with `written`, as outputs.
static trv_kv_cache add_state(network *net, int layer, int64_t pages, const trv_kv_cache *written) {
    trv_type types[4];
    size_t count = trv_kv_cache_types(net->options.kv_dtype, pages, 1,
                                      net->page_size / TRV_KV_BLOCK, HEAD_SIZE, HEAD_SIZE, types);

    trv_kv_cache cache = written ? *written : (trv_kv_cache){0};
    trv_value **parts[] = {&cache.keys, &cache.values, &cache.key_scales, &cache.value_scales};
    for (size_t i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "state.%d.%zu", layer, i);
        if (written) {
            trv_output(net->builder, name, *parts[i]);
        } else {
            *parts[i] = trv_input(net->builder, name, types[i]);
        }
    }
    return cache;
}

static trv_value *attend(network *net, trv_value *x, trv_kv_cache cache, int64_t window) {
    trv_attention_options options;
    trv_attention_options_init(&options);
    options.window = window;

    trv_value *mixed = trv_paged_attention(net->builder, project_heads(net, x, HEADS), cache,
                                           net->places, &options);
    trv_ints flat = TRV_INTS(trv_value_type(x)->dims[0], HEADS * HEAD_SIZE);
    return project(net, trv_reshape(net->builder, mixed, flat), HEADS * HEAD_SIZE, TINY_WIDTH);
}

static void add_outputs(network *net, trv_value *x) {
    trv_value *hidden = trv_rms_norm(net->builder, x, NULL, 1e-6);
    trv_output(net->builder, "hidden", hidden);
    trv_output(net->builder, "logits", project(net, hidden, TINY_WIDTH, TINY_VOCABULARY));
}

static void build_decoder(network *net, int64_t fixed_tokens, int64_t fixed_rows) {
    trv_builder *builder = net->builder;
    int64_t count = size_or_symbol(net, fixed_tokens);
    int64_t pages = size_or_symbol(net, 1);
    trv_value *x = trv_input(builder, "embeddings", TRV_TYPE(TRV_F32, count, TINY_WIDTH));
    trv_value *per_layer =
        trv_input(builder, "per_layer_embeddings", TRV_TYPE(TRV_F32, count, TINY_PER_LAYER_WIDTH));
    trv_value *rows =
        trv_input(builder, "logit_rows", TRV_TYPE(TRV_I32, size_or_symbol(net, fixed_rows)));
    add_places(net, count);

    trv_value *places = weight(net, TINY_CONTEXT, TINY_WIDTH, 0.5F);
    x = trv_add(builder, x, trv_embedding(builder, places, net->places.positions));
    for (int layer = 0; layer < LAYERS; layer++) {
        trv_value *own =
            trv_slice_axis(builder, per_layer, 1, layer * TINY_WIDTH, (layer + 1) * TINY_WIDTH);
        trv_value *normed = trv_rms_norm(builder, trv_add(builder, x, own), NULL, 1e-6);
        trv_value *keys = project_heads(net, normed, 1);
        trv_value *values = project_heads(net, normed, 1);

        trv_kv_cache cache = add_state(net, layer, pages, NULL);
        cache = trv_kv_cache_write(builder, cache, keys, values, net->places);
        x = trv_add(builder, x, attend(net, normed, cache, layer == 0 ? TINY_WINDOW : 0));
        add_state(net, layer, pages, &cache);
    }
    add_outputs(net, trv_take(builder, x, rows, 0));
}

static void build_embed(network *net) {
    trv_builder *builder = net->builder;
    trv_value *tokens =
        trv_input(builder, "tokens", TRV_TYPE(TRV_I32, trv_builder_symbol(builder)));
    trv_value *table = weight(net, TINY_VOCABULARY, TINY_WIDTH, 1);
    trv_value *per_layer = weight(net, TINY_VOCABULARY, TINY_PER_LAYER_WIDTH, 1);
    trv_output(builder, "embeddings", trv_embedding(builder, table, tokens));
    trv_output(builder, "per_layer_embeddings", trv_embedding(builder, per_layer, tokens));
}

static void build_head(network *net) {
    trv_builder *builder = net->builder;
    trv_value *token = trv_input(builder, "embeddings", TRV_TYPE(TRV_F32, 1, TINY_WIDTH));
    trv_value *hidden = trv_input(builder, "hidden", TRV_TYPE(TRV_F32, 1, TINY_WIDTH));
    add_places(net, 1);
    net->places.positions =
        trv_sub(builder, net->places.positions, trv_integer(builder, TRV_I32, 1));

    trv_value *x = trv_add(builder, token, hidden);
    trv_kv_cache cache = add_state(net, LAYERS - 1, size_or_symbol(net, 1), NULL);
    add_outputs(net, trv_add(builder, x, attend(net, x, cache, 0)));
}

trv_status add_function(trv_module *module, const char *name, trv_builder *builder) {
    trv_function *function = NULL;
    trv_status status = trv_builder_finish(builder, &function);
    trv_builder_release(builder);
    if (!status) {
        status = trv_module_add(module, name, function);
    }
    trv_function_release(function);
    return status;
}

static trv_status add_network(network net, trv_module *module, const char *name,
                              int64_t fixed_tokens, int64_t fixed_rows) {
    TRV_TRY(trv_builder_create(net.runtime, &net.builder));
    if (strcmp(name, "embed") == 0) {
        net.seed = ~net.seed;
        build_embed(&net);
    } else if (strcmp(name, "draft") == 0) {
        build_head(&net);
    } else {
        build_decoder(&net, fixed_tokens, fixed_rows);
    }

    trv_status status = add_function(module, name, net.builder);
    if (net.is_out_of_memory) {
        trv_status_release(status);
        return trv_out_of_memory();
    }
    return status;
}

static trv_status add_networks(network net, trv_module *module) {
    if (net.options.is_head) {
        return add_network(net, module, "draft", 0, 0);
    }

    TRV_TRY(add_network(net, module, "embed", 0, 0));
    if (!net.options.has_fixed_shapes) {
        return add_network(net, module, "prefill", 0, 0);
    }
    TRV_TRY(add_network(net, module, "prefill_16", 16, 0));
    TRV_TRY(add_network(net, module, "prefill_4", 4, 1));
    return add_network(net, module, "decode", 1, 1);
}

// GPT-2's spelling: a printable byte is itself, and the others count up from U+0100.
static const char *tokenizer_path(void) {
    trv_writer json = {&trv_system_allocator};
    trv_write_text(&json, "{\"added_tokens\":[");
    const char *const controls[] = {"<|im_start|>", "<|im_end|>"};
    for (int i = 0; i < 2; i++) {
        trv_write_format(&json,
                         "%s{\"id\":%d,\"content\":\"%s\",\"special\":true,\"normalized\":false}",
                         i ? "," : "", TINY_TOKEN_START + i, controls[i]);
    }

    trv_write_text(&json, "],\"pre_tokenizer\":{\"type\":\"ByteLevel\",\"add_prefix_space\":false,"
                          "\"use_regex\":false},\"decoder\":{\"type\":\"ByteLevel\"},"
                          "\"model\":{\"type\":\"BPE\",\"merges\":[\"E N\",\"D .\"],\"vocab\":{");
    for (int byte = 0, others = 0; byte < 256; byte++) {
        bool is_printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
        trv_write_format(&json, "\"\\u%04x\":%d,", is_printable ? byte : 0x100 + others++, byte);
    }
    trv_write_format(&json, "\"EN\":%d,\"D.\":%d}}}", TINY_TOKEN_EN, TINY_TOKEN_DOT);

    const char *path = temporary_text("tiny/tokenizer.json", json.bytes.items);
    trv_writer_free(&json);
    return path;
}

static trv_status create_on(trv_runtime *runtime, const char *device,
                            const trv_model_definition *definition,
                            const trv_model_options *options, trv_model **out_model) {
    trv_session *session = NULL;
    trv_status status = trv_session_open(runtime, device, &session);
    if (!status) {
        status = trv_model_create(session, definition, options, out_model);
    }
    trv_session_release(session);
    trv_module_release(definition->module);
    return status;
}

trv_status model_from_definition(trv_runtime *runtime, const trv_model_definition *definition,
                                 const trv_model_options *options, trv_model **out_model) {
    return create_on(runtime, "cpu", definition, options, out_model);
}

trv_status tiny_model_create(trv_runtime *runtime, tiny_options options, trv_model **out_model) {
    *out_model = NULL;
    bool is_static = options.shapes == TRV_SHAPES_STATIC || options.has_fixed_shapes;
    options.kv_dtype = options.kv_dtype ? options.kv_dtype : TRV_F16;

    trv_model_options model_options;
    trv_model_options_init(&model_options);
    model_options.shapes = options.shapes;
    model_options.kv_limit = options.kv_limit;
    model_options.prefill_lengths = TRV_INTS(16, 4);

    trv_model_definition definition;
    trv_model_definition_init(&definition);
    definition.context_length = TINY_CONTEXT;
    definition.page_size = trv_round_up(is_static ? TINY_CONTEXT : 1, TRV_KV_BLOCK);
    definition.stop_tokens = (const int32_t[]){TINY_TOKEN_END};
    definition.stop_token_count = 1;
    definition.chat_template = options.has_tokenizer ? chat_template : NULL;

    network net = {runtime, NULL, options, (int64_t)definition.page_size, options.seed};
    TRV_TRY(trv_module_create(runtime, &definition.module));
    trv_status status = add_networks(net, definition.module);
    if (!status && options.has_tokenizer) {
        status = trv_tokenizer_load(runtime, tokenizer_path(), &definition.tokenizer);
    }
    if (status) {
        trv_module_release(definition.module);
        return status;
    }

    model_options.activation_dtype = options.activation_dtype ? options.activation_dtype : TRV_F32;
    model_options.asynchronous_prefill = options.asynchronous_prefill;
    model_options.device_steps = options.device_steps ? options.device_steps : 1;
    status = create_on(runtime, options.device, &definition, &model_options, out_model);
    trv_tokenizer_release(definition.tokenizer);
    return status;
}

trv_model *tiny_model(trv_runtime *runtime, tiny_options options) {
    trv_model *model = NULL;
    assert_ok(tiny_model_create(runtime, options, &model));
    return model;
}

trv_context *tiny_context(trv_model *model, const int32_t *tokens, size_t count) {
    trv_context *context = NULL;
    assert_ok(trv_context_create(model, NULL, &context));
    assert_ok(trv_context_prefill(context, tokens, count));
    return context;
}

void tiny_tokens(uint64_t *seed, int32_t *out_tokens, size_t count) {
    for (size_t i = 0; i < count; i++) {
        out_tokens[i] = (int32_t)random_below(seed, TINY_VOCABULARY);
    }
}
