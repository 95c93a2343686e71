// A Llama of one layer with a token for each byte, as a GGUF file and as a folder of two shards.
#include "base/arithmetic.h"
#include "base/utf8.h"
#include "base/writer.h"
#include "formats/safetensors.h"
#include "promises/workloads.h"

enum {
    WIDTH = 32,
    VOCABULARY = 258,
    POSITIONS = 160,

    GGUF_U32 = 4,
    GGUF_F32 = 6,
    GGUF_STRING = 8,
    GGUF_ARRAY = 9,
    GGUF_ALIGNMENT = 32,
};

static const struct {
    const char *in_gguf;
    const char *in_folder;
    int64_t rows; // 0 for a vector.
} tensors[] = {
    {"token_embd.weight", "model.embed_tokens.weight", VOCABULARY},
    {"output_norm.weight", "model.norm.weight"},
    {"blk.0.attn_norm.weight", "model.layers.0.input_layernorm.weight"},
    {"blk.0.attn_q.weight", "model.layers.0.self_attn.q_proj.weight", WIDTH},
    {"blk.0.attn_k.weight", "model.layers.0.self_attn.k_proj.weight", WIDTH},
    {"blk.0.attn_v.weight", "model.layers.0.self_attn.v_proj.weight", WIDTH},
    {"blk.0.attn_output.weight", "model.layers.0.self_attn.o_proj.weight", WIDTH},
    {"blk.0.ffn_norm.weight", "model.layers.0.post_attention_layernorm.weight"},
    {"blk.0.ffn_gate.weight", "model.layers.0.mlp.gate_proj.weight", WIDTH},
    {"blk.0.ffn_up.weight", "model.layers.0.mlp.up_proj.weight", WIDTH},
    {"blk.0.ffn_down.weight", "model.layers.0.mlp.down_proj.weight", WIDTH},
};

// Tensor N starts at row N of these.
static float numbers[VOCABULARY * WIDTH];

static void put(trv_writer *file, uint64_t number, size_t size) {
    trv_write(file, &number, size);
}

static void put_text(trv_writer *file, const char *text) {
    put(file, strlen(text), 8);
    trv_write_text(file, text);
}

static void put_key(trv_writer *file, const char *key, uint32_t type) {
    put_text(file, key);
    put(file, type, 4);
}

static void put_array(trv_writer *file, const char *key, uint32_t type, size_t count) {
    put_key(file, key, GGUF_ARRAY);
    put(file, type, 4);
    put(file, count, 8);
}

// Three keys. In GPT-2's spelling a printable byte is itself, and the others count up from U+0100.
static void put_vocabulary(trv_writer *file) {
    put_array(file, "tokenizer.ggml.tokens", GGUF_STRING, VOCABULARY);
    for (int byte = 0, others = 0; byte < 256; byte++) {
        bool is_printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
        int character = is_printable ? byte : 0x100 + others++;
        put(file, character < 0x80 ? 1 : 2, 8);
        trv_write_utf8(file, character);
    }
    put_text(file, "ab");
    put_text(file, "<|end|>");

    put_array(file, "tokenizer.ggml.token_type", GGUF_U32, VOCABULARY);
    for (int token = 0; token < VOCABULARY; token++) {
        put(file, token == VOCABULARY - 1 ? 3 : 1, 4);
    }
    put_array(file, "tokenizer.ggml.merges", GGUF_STRING, 1);
    put_text(file, "a b");
}

static void put_metadata(trv_writer *file) {
    static const struct {
        const char *key;
        const char *text;
        uint32_t number;
    } settings[] = {
        {"general.architecture", "llama"},
        {"llama.block_count", NULL, 1},
        {"llama.context_length", NULL, POSITIONS},
        {"llama.embedding_length", NULL, WIDTH},
        {"llama.feed_forward_length", NULL, WIDTH},
        {"llama.attention.head_count", NULL, 1},
        {"tokenizer.ggml.model", "gpt2"},
        {"tokenizer.ggml.pre", "llama-bpe"},
        {"tokenizer.ggml.eos_token_id", NULL, VOCABULARY - 1},
        {"tokenizer.chat_template",
         "{% for m in messages %}{{ m.role | upper }}: {{ m.content }}<|end|>{% endfor %}<call>"},
    };
    put(file, TRV_COUNT_OF(settings) + 4, 8);
    for (size_t i = 0; i < TRV_COUNT_OF(settings); i++) {
        put_key(file, settings[i].key, settings[i].text ? GGUF_STRING : GGUF_U32);
        if (settings[i].text) {
            put_text(file, settings[i].text);
        } else {
            put(file, settings[i].number, 4);
        }
    }
    put_key(file, "llama.attention.layer_norm_rms_epsilon", GGUF_F32);
    trv_write(file, &(float){1e-5F}, 4);
    put_vocabulary(file);
}

static void write_gguf(void) {
    trv_writer file = {&trv_system_allocator};
    trv_write_text(&file, "GGUF");
    put(&file, 3, 4);
    put(&file, TRV_COUNT_OF(tensors), 8);
    put_metadata(&file);

    for (size_t i = 0, offset = 0; i < TRV_COUNT_OF(tensors); i++) {
        put_text(&file, tensors[i].in_gguf);
        put(&file, tensors[i].rows ? 2 : 1, 4);
        put(&file, WIDTH, 8);
        put(&file, tensors[i].rows, tensors[i].rows ? 8 : 0);
        put(&file, 0, 4); // f32.
        put(&file, offset, 8);
        offset += TRV_MAX(tensors[i].rows, 1) * WIDTH * sizeof(float);
    }
    while (file.bytes.count % GGUF_ALIGNMENT != 0) {
        put(&file, 0, 1);
    }
    for (size_t i = 0; i < TRV_COUNT_OF(tensors); i++) {
        trv_write(&file, numbers + i * WIDTH, TRV_MAX(tensors[i].rows, 1) * WIDTH * sizeof(float));
    }
    temporary_file("0-llama.gguf", file.bytes.items, file.bytes.count);
    trv_writer_free(&file);
}

static void write_folder(void) {
    trv_safetensors_tensor named[TRV_COUNT_OF(tensors)];
    trv_writer index = {&trv_system_allocator};
    trv_write_text(&index, "{\"weight_map\": {");
    for (size_t i = 0; i < TRV_COUNT_OF(tensors); i++) {
        trv_type type =
            tensors[i].rows ? TRV_TYPE(TRV_F32, tensors[i].rows, WIDTH) : TRV_TYPE(TRV_F32, WIDTH);
        named[i] = (trv_safetensors_tensor){tensors[i].in_folder, type, numbers + i * WIDTH};
        trv_write_format(&index, "%s\"%s\": \"%d.safetensors\"", i ? "," : "", named[i].name,
                         i > 0);
    }
    trv_write_text(&index, "}}");
    temporary_text("0-llama/model.safetensors.index.json", index.bytes.items);
    trv_writer_free(&index);

    temporary_text("0-llama/config.json",
                   "{\"model_type\": \"llama\", \"vocab_size\": 258, \"hidden_size\": 32,"
                   " \"num_attention_heads\": 1, \"intermediate_size\": 32,"
                   " \"num_hidden_layers\": 1, \"tie_word_embeddings\": true}");
    assert_ok(trv_safetensors_write(&trv_system_allocator, temporary_path("0-llama/0.safetensors"),
                                    named, 1, NULL));
    assert_ok(trv_safetensors_write(&trv_system_allocator, temporary_path("0-llama/1.safetensors"),
                                    named + 1, TRV_COUNT_OF(named) - 1, NULL));
}

void write_model_files(void) {
    uint64_t seed = 1;
    for (size_t i = 0; i < TRV_COUNT_OF(numbers); i++) {
        numbers[i] = random_float(&seed) / 2;
    }
    write_gguf();
    write_folder();
}
