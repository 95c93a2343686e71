// Chats, prompts and answers on a tiny model. Its attention has a sliding window, so that it does
// not hide the rest behind the square of the length that full attention needs.
#include "formats/safetensors.h"
#include "trial.h"

enum {
    WIDTH = 16,
    VOCABULARY = 256,
    SHORT_ANSWER = 200,
};

static const char config[] =
    "{\"model_type\": \"mistral\", \"vocab_size\": 256, \"hidden_size\": 16, "
    "\"intermediate_size\": 16, \"num_attention_heads\": 1, \"num_key_value_heads\": 1, "
    "\"num_hidden_layers\": 1, \"sliding_window\": 64, \"max_position_embeddings\": 1000000, "
    "\"tie_word_embeddings\": true}";

// It looks back for the last question, and gathers its text in a variable, as real ones do.
static const char template[] =
    "{% set ns = namespace(last=-1, text='') %}"
    "{% for message in messages[::-1] if message.role == 'user' and ns.last < 0 %}"
    "{% set ns.last = messages | length - loop.index %}{% endfor %}"
    "{% for message in messages %}"
    "{% if not loop.first and messages[loop.index0 - 1].role == message.role %}+{% endif %}"
    "{% set ns.text = ns.text + '<' + message.role + '>' + message.content | trim %}"
    "{% endfor %}{{ ns.text }}";

static void write_weights(trial *run) {
    static const char *const matrices[] = {
        "model.layers.0.self_attn.q_proj.weight", "model.layers.0.self_attn.k_proj.weight",
        "model.layers.0.self_attn.v_proj.weight", "model.layers.0.self_attn.o_proj.weight",
        "model.layers.0.mlp.gate_proj.weight",    "model.layers.0.mlp.up_proj.weight",
        "model.layers.0.mlp.down_proj.weight"};
    float numbers[VOCABULARY * WIDTH];
    for (size_t i = 0; i < TRV_COUNT_OF(numbers); i++) {
        numbers[i] = (float)(trv_hash_integer(i) >> 40) * 0x1p-24F - 0.5F;
    }

    trv_safetensors_tensor tensors[4 + TRV_COUNT_OF(matrices)] = {
        {"model.embed_tokens.weight", TRV_TYPE(TRV_F32, VOCABULARY, WIDTH), numbers},
        {"model.norm.weight", TRV_TYPE(TRV_F32, WIDTH), numbers},
        {"model.layers.0.input_layernorm.weight", TRV_TYPE(TRV_F32, WIDTH), numbers},
        {"model.layers.0.post_attention_layernorm.weight", TRV_TYPE(TRV_F32, WIDTH), numbers},
    };
    for (size_t i = 0; i < TRV_COUNT_OF(matrices); i++) {
        tensors[4 + i] =
            (trv_safetensors_tensor){matrices[i], TRV_TYPE(TRV_F32, WIDTH, WIDTH), numbers + i};
    }
    require(trv_safetensors_write(&run->arena.allocator, trial_path(run, "model.safetensors"),
                                  tensors, TRV_COUNT_OF(tensors), NULL));
}

// Each byte is a token.
static trv_model *load_model(trial *run) {
    trv_writer json = {&run->arena.allocator};
    trv_write_text(&json, "{\"decoder\": {\"type\": \"ByteFallback\"}, \"model\": {\"type\": "
                          "\"BPE\", \"byte_fallback\": true, \"merges\": [], \"vocab\": {");
    for (int byte = 0; byte < VOCABULARY; byte++) {
        trv_write_format(&json, "%s\"<0x%02X>\": %d", byte > 0 ? "," : "", byte, byte);
    }
    trv_write_text(&json, "}}}");

    trial_file(run, "tokenizer.json", trv_writer_string(&json));
    trial_file(run, "config.json", trv_string_of(config));
    trial_file(run, "chat_template.jinja", trv_string_of(template));
    write_weights(run);

    trv_model *model = NULL;
    require(trv_model_load(run->session, trial_path(run, ""), NULL, &model));
    return model;
}

// A message for each ten tokens.
static void measure_chat(trial *run, trv_model *model) {
    trv_chat *chat = NULL;
    const trv_prompt *prompt = NULL;
    require(trv_chat_create(model, NULL, &chat));
    STEP(run, "Chat template") {
        for (size_t i = 0; i < run->size / 10; i++) {
            require(trv_chat_add(chat, i % 2 ? "bot" : "user", "Hello", 5 - i % 2));
        }
        require(trv_chat_render(chat, &prompt));
    }
    trv_chat_release(chat);
}

// Answers the context's tokens, and then takes the answer back.
static void measure_answer(trial *run, const char *step, trv_context *context,
                           const trv_generation_options *options) {
    size_t start = trv_context_step(context);
    STEP(run, step) {
        trv_generation *generation = NULL;
        const trv_piece *piece = NULL;
        require(trv_generation_create(context, NULL, 0, options, &generation));
        do {
            require(trv_generation_next(generation, &piece));
        } while (piece);
        trv_generation_release(generation);
    }

    bool is_whole = trv_context_step(context) == start + options->max_tokens;
    require(is_whole ? TRV_OK : trv_fail(TRV_CHECK_FAILED, "%s: the answer ended early", step));
    require(trv_context_set_step(context, start));
}

// An object with a property for each ten tokens, which the answer does not get to the end of.
static const char *long_schema(trial *run) {
    trv_writer names = {&run->arena.allocator};
    trv_writer schema = {&run->arena.allocator};
    trv_write_text(&schema, "{\"properties\": {");
    for (size_t i = 0; i < run->size / 10; i++) {
        trv_write_format(&names, "%s\"item%zu\"", i > 0 ? "," : "", i);
        trv_write_format(&schema, "%s\"item%zu\": {\"type\": \"boolean\"}", i > 0 ? "," : "", i);
    }
    trv_write_format(&schema, "}, \"required\": [%s]}", trv_writer_string(&names).data);
    require(trv_writer_status(&schema));
    return schema.bytes.items;
}

static void measure_long_answers(trial *run, trv_context *context) {
    static const char *const stops[] = {"never this", "nor that"};
    trv_generation_options options;
    trv_generation_options_init(&options);
    options.max_tokens = run->size;
    options.stop_strings = stops;
    options.stop_string_count = TRV_COUNT_OF(stops);
    measure_answer(run, "As long an answer, with stop strings", context, &options);

    options.json_schema = long_schema(run);
    measure_answer(run, "The same under as long a schema", context, &options);
}

// Each of these looks through the context for every token, as full attention does.
static void measure_short_answers(trial *run, trv_context *context) {
    trv_generation_options options;
    trv_generation_options_init(&options);
    options.max_tokens = SHORT_ANSWER;

    trv_sampling sampling;
    trv_context_get_sampling(context, &sampling);
    sampling.repetition_penalty = 1.1F;
    sampling.presence_penalty = sampling.frequency_penalty = 0.1F;
    require(trv_context_set_sampling(context, &sampling));
    measure_answer(run, "200 tokens with penalties", context, &options);

    trv_context_settings settings;
    trv_context_get_settings(context, &settings);
    settings.drafter = TRV_DRAFTER_NGRAM;
    settings.always_draft = true;
    require(trv_context_set_settings(context, &settings));
    measure_answer(run, "The same with n-gram drafts", context, &options);
}

static void run_generation(trial *run, size_t shape) {
    (void)shape;
    trv_model *model = load_model(run);
    measure_chat(run, model);

    int32_t *tokens = trial_allocate(run, run->size, sizeof *tokens);
    for (size_t i = 0; i < run->size; i++) {
        tokens[i] = (int32_t)(trv_hash_integer(i) % VOCABULARY);
    }

    trv_context *context = NULL;
    require(trv_context_create(model, NULL, &context));
    STEP(run, "Prefill") {
        require(trv_context_prefill(context, tokens, run->size));
        run->other_bytes = trv_model_kv_bytes(model);
    }

    measure_long_answers(run, context);
    measure_short_answers(run, context);
    trv_context_release(context);
    trv_model_release(model);
}

static const char *shape_name(size_t shape) {
    return shape == 0 ? "random" : NULL;
}

const job generation_job = {"4,000 tokens", 4000, shape_name, run_generation};
