// Loading a checkpoint: the types that its weights get, and failed allocations. test_models.py
// compares what the models compute with transformers.
#include "base/arithmetic.h"
#include "formats/safetensors.h"
#include "support/test.h"

// Rows of 256 fill any block, rows of 32 only the small ones, and rows of 24 none.
enum {
    VOCABULARY = 10,
    WIDTH = 256,
    HEAD = 32,
    INNER = 24,

    TABLE_ELEMENTS = VOCABULARY * WIDTH,
    WIDE_ELEMENTS = (3 * HEAD + 2 * INNER) * WIDTH,
    HEAD_ELEMENTS = WIDTH * HEAD,
    INNER_ELEMENTS = WIDTH * INNER,
    NORM_ELEMENTS = 3 * WIDTH,
};

static int write_checkpoint(void **state) {
    static const uint16_t zeros[WIDTH * HEAD];
    trv_safetensors_tensor tensors[] = {
        {"model.embed_tokens.weight", TRV_TYPE(TRV_BF16, VOCABULARY, WIDTH), zeros},
        {"model.norm.weight", TRV_TYPE(TRV_BF16, WIDTH), zeros},
        {"model.layers.0.input_layernorm.weight", TRV_TYPE(TRV_BF16, WIDTH), zeros},
        {"model.layers.0.self_attn.q_proj.weight", TRV_TYPE(TRV_BF16, HEAD, WIDTH), zeros},
        {"model.layers.0.self_attn.k_proj.weight", TRV_TYPE(TRV_BF16, HEAD, WIDTH), zeros},
        {"model.layers.0.self_attn.v_proj.weight", TRV_TYPE(TRV_BF16, HEAD, WIDTH), zeros},
        {"model.layers.0.self_attn.o_proj.weight", TRV_TYPE(TRV_BF16, WIDTH, HEAD), zeros},
        {"model.layers.0.post_attention_layernorm.weight", TRV_TYPE(TRV_BF16, WIDTH), zeros},
        {"model.layers.0.mlp.gate_proj.weight", TRV_TYPE(TRV_BF16, INNER, WIDTH), zeros},
        {"model.layers.0.mlp.up_proj.weight", TRV_TYPE(TRV_BF16, INNER, WIDTH), zeros},
        {"model.layers.0.mlp.down_proj.weight", TRV_TYPE(TRV_BF16, WIDTH, INNER), zeros},
    };
    temporary_text("model/config.json",
                   "{\"model_type\": \"llama\", \"vocab_size\": 10, \"hidden_size\": 256,"
                   " \"num_attention_heads\": 1, \"head_dim\": 32, \"intermediate_size\": 24,"
                   " \"num_hidden_layers\": 1, \"tie_word_embeddings\": true}");
    temporary_text("model/generation_config.json",
                   "{\"eos_token_id\": [3, 7, 3, -1], \"do_sample\": true, \"top_p\": 0.5}");
    assert_ok(trv_safetensors_write(&trv_system_allocator,
                                    temporary_path("model/model.safetensors"), tensors,
                                    TRV_COUNT_OF(tensors), NULL));

    *state = (void *)temporary_path("model");
    return 0;
}

static trv_status load(trv_runtime *runtime, const char *path, trv_dtype dtype,
                       trv_model **out_model) {
    trv_model_options options;
    trv_model_options_init(&options);
    options.weight_dtype = dtype;

    trv_session *session = NULL;
    TRV_TRY(trv_session_open(runtime, "cpu", &session));
    trv_status status = trv_model_load(session, path, &options, out_model);
    trv_session_release(session);
    return status;
}

static void matrices_take_the_nearest_type_whose_blocks_fill_their_rows(void **state) {
    static const struct {
        trv_dtype asked, table, wide, head, inner;
    } cases[] = {
        {TRV_DTYPE_NONE, TRV_BF16, TRV_BF16, TRV_BF16, TRV_BF16},
        {TRV_F32, TRV_F32, TRV_F32, TRV_F32, TRV_F32},
        {TRV_Q16, TRV_Q16, TRV_Q16, TRV_BF16, TRV_BF16},
        {TRV_Q8_0, TRV_Q8_0, TRV_Q8_0, TRV_Q8_0, TRV_BF16},
        {TRV_Q4_0, TRV_Q6_K, TRV_Q4_0, TRV_Q4_0, TRV_BF16},
        {TRV_Q4_K, TRV_Q6_K, TRV_Q4_K, TRV_Q8_0, TRV_BF16},
    };
    trv_runtime *runtime = test_runtime(1, NULL);
    for (size_t i = 0; i < TRV_COUNT_OF(cases); i++) {
        trv_model *model = NULL;
        assert_ok(load(runtime, *state, cases[i].asked, &model));

        const trv_model_info *info = trv_model_get_info(model);
        assert_int_equal(info->parameter_count, TABLE_ELEMENTS + WIDE_ELEMENTS + HEAD_ELEMENTS +
                                                    INNER_ELEMENTS + NORM_ELEMENTS);
        assert_int_equal(info->weight_bytes, trv_dtype_bytes(cases[i].table, TABLE_ELEMENTS) +
                                                 trv_dtype_bytes(cases[i].wide, WIDE_ELEMENTS) +
                                                 trv_dtype_bytes(cases[i].head, HEAD_ELEMENTS) +
                                                 trv_dtype_bytes(cases[i].inner, INNER_ELEMENTS) +
                                                 NORM_ELEMENTS * sizeof(float));
        trv_model_release(model);
    }

    trv_model *model = NULL;
    assert_fails(load(runtime, *state, TRV_I8, &model), TRV_INVALID_ARGUMENT, "found i8");
    assert_fails(load(runtime, *state, (trv_dtype)999, &model), TRV_INVALID_ARGUMENT,
                 "weight type");
    trv_runtime_release(runtime);
}

static void a_folder_gives_its_defaults_and_needs_no_tokenizer(void **state) {
    trv_runtime *runtime = test_runtime(1, NULL);
    trv_model *model = NULL;
    assert_ok(load(runtime, *state, TRV_DTYPE_NONE, &model));

    const trv_model_info *info = trv_model_get_info(model);
    assert_null(info->tokenizer);
    assert_string_equal(info->architecture, "llama");
    assert_int_equal(info->stop_token_count, 2);
    assert_memory_equal(info->stop_tokens, ((int32_t[]){3, 7}), 2 * sizeof(int32_t));
    trv_sampling sampling;
    trv_model_get_sampling(model, &sampling);
    assert_true(sampling.temperature == 1 && sampling.top_p == 0.5F);
    assert_int_equal(sampling.top_k, 50);
    trv_model_release(model);

    assert_fails(load(runtime, temporary_path("model/model.safetensors"), TRV_DTYPE_NONE, &model),
                 TRV_INVALID_ARGUMENT, "give the folder");
    assert_fails(load(runtime, temporary_path("absent"), TRV_DTYPE_NONE, &model), TRV_NOT_FOUND,
                 "absent");
    trv_runtime_release(runtime);
}

static trv_status load_and_release(trv_runtime *runtime, void *path) {
    trv_model *model = NULL;
    trv_status status = load(runtime, path, TRV_Q8_0, &model);
    trv_model_release(model);
    return status;
}

static void every_allocation_may_fail(void **state) {
    fail_each_allocation(load_and_release, *state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matrices_take_the_nearest_type_whose_blocks_fill_their_rows),
        cmocka_unit_test(a_folder_gives_its_defaults_and_needs_no_tokenizer),
        cmocka_unit_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, write_checkpoint, NULL);
}
