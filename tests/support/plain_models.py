"""The smallest model folders that the commands take, written without importing torch."""

import json

from harness import oracle

np = oracle("numpy")
safetensors = oracle("safetensors.numpy")

WIDTH = 8
SIZES = {
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
    "max_position_embeddings": 256,
}
TEMPLATE = """\
{% for message in messages %}
«{{ message.role }}»
{{ message.content }}
{% endfor %}
→
"""
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "cafe", "the", "##s", "nai", "##ve", "."]


def save(folder, shapes, files):
    """Writes random weights of those shapes, and files that are given as text or as JSON."""
    for name, contents in files.items():
        if not isinstance(contents, str):
            contents = json.dumps(contents, indent=2, ensure_ascii=False) + "\n"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(contents, encoding="utf-8")

    random = np.random.default_rng(0)
    weights = {name: random.standard_normal(shape, "f4") for name, shape in shapes.items()}
    (folder / "model.safetensors").write_bytes(safetensors.save(weights))
    return folder


def language_model(folder):
    """A Llama whose token for each byte is that byte."""
    matrices = [f"self_attn.{x}" for x in "qkvo"] + [f"mlp.{x}" for x in ("gate", "up", "down")]
    norms = ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"]
    shapes = {"model.embed_tokens.weight": (256, WIDTH)}
    shapes |= {f"model.layers.0.{name}_proj.weight": (WIDTH, WIDTH) for name in matrices}
    shapes |= {f"model.{name}.weight": (WIDTH,) for name in norms}

    config = {"model_type": "llama", "vocab_size": 256, "tie_word_embeddings": True}
    vocabulary = {f"<0x{byte:02X}>": byte for byte in range(256)}
    files = {
        "config.json": config | SIZES | {"rms_norm_eps": 0.25, "rope_theta": 10.5},
        "generation_config.json": {"repetition_penalty": 1.75},
        "tokenizer.json": {
            "model": {"type": "BPE", "byte_fallback": True, "vocab": vocabulary, "merges": []},
            "decoder": {"type": "ByteFallback"},
        },
        "tokenizer_config.json": {"add_bos_token": False},
        "chat_template.jinja": TEMPLATE,
    }
    return save(folder, shapes, files)


def encoder(folder, scores=False):
    """A BERT of WORDS that embeds or, with `scores`, ranks."""
    layer = "encoder.layer.0."
    linears = [f"{layer}attention.self.{name}" for name in ("query", "key", "value")]
    linears += [f"{layer}{name}.dense" for name in ("attention.output", "intermediate", "output")]
    norms = [
        f"{name}.LayerNorm" for name in ("embeddings", f"{layer}attention.output", f"{layer}output")
    ]
    tables = {"word": len(WORDS), "position": 256, "token_type": 2}
    shapes = {f"embeddings.{name}_embeddings.weight": (n, WIDTH) for name, n in tables.items()}
    shapes |= {f"{name}.weight": (WIDTH, WIDTH) for name in [*linears, "pooler.dense"]}
    shapes |= {f"{name}.weight": (WIDTH,) for name in norms}
    shapes |= {f"{name}.bias": (WIDTH,) for name in [*linears, *norms, "pooler.dense"]}

    config = SIZES | {"model_type": "bert", "vocab_size": len(WORDS), "layer_norm_eps": 0.25}
    files = {"vocab.txt": "\n".join(WORDS) + "\n", "tokenizer_config.json": {"do_lower_case": True}}
    if scores:
        shapes = {f"bert.{name}": shape for name, shape in shapes.items()}
        shapes |= {"classifier.weight": (1, WIDTH), "classifier.bias": (1,)}
        config |= {"architectures": ["BertForSequenceClassification"], "id2label": {"0": "fit"}}
    else:
        modules = {"Transformer": "", "Pooling": "1_Pooling"}
        files["modules.json"] = [
            {"type": f"sentence_transformers.models.{name}", "path": path}
            for name, path in modules.items()
        ]
        files["1_Pooling/config.json"] = {"pooling_mode_cls_token": True}
        files["sentence_bert_config.json"] = {"max_seq_length": 6}
    return save(folder, shapes, files | {"config.json": config})
