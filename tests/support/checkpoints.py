"""Tiny random checkpoints of every family, as Hugging Face folders and as GGUF files."""

import json

from harness import oracle

np = oracle("numpy")
torch = oracle("torch")
gguf = oracle("gguf")
tokenizers = oracle("tokenizers")
transformers = oracle("transformers")

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

# A token for each byte, one for two NULs since GGUF needs a merge, and a control token.
VOCABULARY = [*sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "ĀĀ", "</s>"]

TOKENS = {
    "vocab_size": len(VOCABULARY),
    "bos_token_id": None,
    "eos_token_id": None,
    "pad_token_id": None,
}
BLOCK = TOKENS | {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-3,
}
SLIDING, FULL = "sliding_attention", "full_attention"
GEMMA3 = BLOCK | {
    "num_hidden_layers": 7,
    "head_dim": 24,
    "query_pre_attn_scalar": 24,
    "sliding_window": 20,
    "rope_parameters": {
        FULL: {"rope_type": "linear", "factor": 8.0, "rope_theta": 5000.0},
        SLIDING: {"rope_type": "default", "rope_theta": 300.0},
    },
}
GEMMA4 = BLOCK | {
    "num_hidden_layers": 6,
    "layer_types": [SLIDING, FULL, SLIDING, SLIDING, SLIDING, FULL],
    "head_dim": 16,
    "global_head_dim": 32,
    "sliding_window": 20,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "hidden_size_per_layer_input": 8,
    "vocab_size_per_layer_input": len(VOCABULARY),
    "final_logit_softcapping": 4.0,
}


def rope(kind="default", **parameters):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 700.0, **parameters}}


# By name: the model type, and the arguments of its config.
MODELS = {
    "llama": ("llama", BLOCK | rope()),
    "llama-biases": (
        "llama",
        BLOCK
        | rope("linear", factor=3.0)
        | {"attention_bias": True, "mlp_bias": True, "head_dim": 10, "num_key_value_heads": 1},
    ),
    "llama3": (
        "llama",
        BLOCK
        | rope(
            "llama3",
            factor=8.0,
            low_freq_factor=1.0,
            high_freq_factor=4.0,
            original_max_position_embeddings=96,
        )
        | {"tie_word_embeddings": True},
    ),
    "mistral": ("mistral", BLOCK | {"sliding_window": 20, "hidden_act": "gelu"}),
    "qwen2": ("qwen2", BLOCK | rope("yarn", factor=4.0, original_max_position_embeddings=256)),
    "qwen2-windows": (
        "qwen2",
        BLOCK | {"use_sliding_window": True, "sliding_window": 70, "max_window_layers": 1},
    ),
    "qwen3": ("qwen3", BLOCK | rope() | {"head_dim": 32, "tie_word_embeddings": True}),
    "qwen3-yarn": (
        "qwen3",
        BLOCK
        | rope(
            "yarn",
            factor=16.0,
            original_max_position_embeddings=64,
            beta_fast=6.0,
            beta_slow=0.5,
            mscale=1.0,
            mscale_all_dim=0.5,
            truncate=False,
        )
        | {"head_dim": 24, "attention_bias": True},
    ),
    "gpt2": ("gpt2", TOKENS | {"n_embd": 64, "n_head": 4, "n_layer": 3}),
    "gpt2-options": (
        "gpt2",
        TOKENS
        | {"n_embd": 60, "n_head": 4, "n_layer": 3, "n_inner": 50, "layer_norm_epsilon": 0.01}
        | {"scale_attn_by_inverse_layer_idx": True, "activation_function": "relu"}
        | {"tie_word_embeddings": False},
    ),
    "gemma3": ("gemma3_text", GEMMA3),
    "gemma3-options": (
        "gemma3_text",
        GEMMA3
        | {"num_hidden_layers": 3, "layer_types": [FULL, SLIDING, SLIDING]}
        | {"query_pre_attn_scalar": 11, "final_logit_softcapping": 3.0, "attention_bias": True},
    ),
    "gemma4": ("gemma4_text", GEMMA4),
    "gemma4-keys-as-values": (
        "gemma4_text",
        GEMMA4
        | {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
        | {"num_kv_shared_layers": 0, "hidden_size_per_layer_input": 0},
    ),
}


def randomize(model):
    """Gives every stored tensor values that matter: default norms and biases would hide faults."""
    generator = torch.Generator().manual_seed(0)
    for name, tensor in model.state_dict().items():
        noise = torch.randn(tensor.shape, generator=generator)
        if not tensor.is_floating_point():
            tensor.copy_(noise.argsort())
        elif tensor.ndim > 1:
            # Attention scores then spread by about 2, so that a few keys take most of the weight.
            width = tensor.shape[0 if ".c_" in name else 1]
            tensor.copy_(noise * 1.5 / width**0.5)
        elif name.endswith("bias"):
            tensor.copy_(noise * 0.1)
        elif name.endswith((".norm.weight", "ln_f.weight")):
            # In the last norm, signs of both kinds keep a tied model from repeating its input.
            tensor.copy_(noise * 0.5)
        else:
            tensor.copy_(0.8 + noise * 0.2)
    return model.eval()


def random_model(name, **changes):
    model_type, arguments = MODELS[name]
    config = transformers.AutoConfig.for_model(
        model_type, **json.loads(json.dumps(arguments | changes))
    )
    return randomize(transformers.AutoModelForCausalLM.from_config(config))


def random_assistant(clustered):
    text = GEMMA4 | {"hidden_size": 32, "num_hidden_layers": 3, "num_kv_shared_layers": 3}
    text |= {"layer_types": [SLIDING, SLIDING, FULL], "use_double_wide_mlp": False}
    text |= {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": 0}
    config = transformers.Gemma4AssistantConfig(
        text_config=transformers.Gemma4TextConfig(**text),
        backbone_hidden_size=GEMMA4["hidden_size"],
        use_ordered_embeddings=clustered,
        num_centroids=43,
        centroid_intermediate_top_k=5,
    )
    return randomize(transformers.Gemma4AssistantForCausalLM(config))


def save_folder(model, folder, **options):
    model.save_pretrained(folder, **options)
    bpe = tokenizers.models.BPE({token: i for i, token in enumerate(VOCABULARY)}, [("Ā", "Ā")])
    tokenizer = tokenizers.Tokenizer(bpe)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(VOCABULARY[-1:])
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def edit_json(path, **changes):
    """Sets keys of a JSON file, and removes those that are given as `...`."""
    contents = (json.loads(path.read_text()) if path.exists() else {}) | changes
    path.write_text(json.dumps({k: v for k, v in contents.items() if v is not ...}))


def add_rope(writer, model):
    parameters = model.config.rope_parameters
    if SLIDING in parameters:
        writer.add_rope_freq_base_swa(parameters[SLIDING]["rope_theta"])
    full = parameters.get(FULL, parameters)
    writer.add_rope_freq_base(full["rope_theta"])

    if full["rope_type"] in ("linear", "yarn"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(full["rope_type"]))
        writer.add_rope_scaling_factor(full["factor"])
        writer.add_rope_scaling_orig_ctx_len(full.get("original_max_position_embeddings", 0))
    elif full["rope_type"] != "default":
        rotary = model.model.rotary_emb
        scaled = getattr(rotary, f"{FULL}_inv_freq" if FULL in parameters else "inv_freq")
        plain = full["rope_theta"] ** -(torch.arange(len(scaled)) / len(scaled))
        writer.add_tensor("rope_freqs.weight", (plain / scaled).clamp(max=1e30).numpy())


def add_gemma4_layers(writer, model):
    config = model.config
    layers = [config.per_layer_config[i] for i in range(config.num_hidden_layers)]
    writer.add_head_count_kv([layer.num_key_value_heads for layer in layers])
    writer.add_feed_forward_length([layer.mlp.intermediate_size for layer in model.model.layers])
    writer.add_key_length(config.per_layer_config[FULL].head_dim)
    writer.add_key_length_swa(config.per_layer_config[SLIDING].head_dim)
    writer.add_sliding_window_pattern([kind == SLIDING for kind in config.layer_types])
    writer.add_shared_kv_layers(config.num_kv_shared_layers)
    writer.add_embedding_length_per_layer_input(config.hidden_size_per_layer_input)


def add_settings(writer, model):
    config = model.config
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(config.num_attention_heads)
    if writer.arch == "gpt2":
        writer.add_feed_forward_length(4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
        return

    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    add_rope(writer, model)
    if getattr(config, "sliding_window", None):
        writer.add_sliding_window(config.sliding_window)
    if getattr(config, "final_logit_softcapping", None):
        writer.add_final_logit_softcapping(config.final_logit_softcapping)
    if writer.arch == "gemma4":
        add_gemma4_layers(writer, model)
    else:
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_key_length(model.model.layers[0].self_attn.head_dim)


def as_in_gguf(architecture, model, name, tensor):
    """A tensor as the conventions of GGUF have it stored."""
    if architecture == "llama" and (".q_proj." in name or ".k_proj." in name):
        return (
            tensor.unflatten(0, (-1, 2, model.config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        )
    if architecture == "gpt2" and ".c_" in name:
        return tensor.t()
    return tensor + 1 if architecture == "gemma3" and name.endswith("norm.weight") else tensor


def save_gguf(model, path, kind="F32", tokenizer=True, extra=None, **split):
    """Stores the matrices as `kind`. `extra` is called with the writer, to add metadata."""
    architecture = model.config.model_type.removesuffix("_text")
    writer = gguf.GGUFWriter(path, architecture, **split)
    add_settings(writer, model)
    if tokenizer:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("gpt-2")
        writer.add_token_list(VOCABULARY)
        writer.add_token_types([1] * 257 + [3])
        writer.add_token_merges(["Ā Ā"])
    if extra:
        extra(writer)

    (number,) = [key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture]
    names = gguf.get_tensor_name_map(number, model.config.num_hidden_layers)
    for name, tensor in model.state_dict().items():
        if name == "lm_head.weight" and model.config.tie_word_embeddings:
            continue
        array = as_in_gguf(architecture, model, name, tensor).contiguous().numpy()
        stored = gguf.GGMLQuantizationType[kind if array.ndim == 2 else "F32"]
        name += ".weight" if name.endswith("layer_scalar") else ""
        name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        writer.add_tensor(name, gguf.quantize(array, stored), raw_dtype=stored)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return min(path.parent.glob(f"{path.stem}*.gguf"))
