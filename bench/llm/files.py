"""GGUF files with the shapes of real models and random weights, which is all that speed depends on.

Their tokenizer makes a token of each byte, so a prompt's length is that of its text.
"""

import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import gguf
import numpy as np

TYPES = ["Q4_0", "Q4_K_M", "Q8_0", "F16"]

# The F16 file, which Trivet converts with `--quant q16`. It meets the same peers as F16.
CONVERTED = "F16 as Q16"


@dataclass(frozen=True)
class Model:
    title: str
    architecture: str
    layers: int
    width: int
    feed_forward: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int

    def narrowed(self) -> "Model":
        """A model with the same KV cache that computes little else."""
        return replace(self, width=256, feed_forward=256, heads=self.kv_heads, vocabulary=512)

    def kv_bytes(self, positions: float) -> float:
        return positions * self.layers * 2 * self.kv_heads * self.head_size * 2

    def matrices(self) -> dict[str, tuple[int, int]]:
        """The rows and columns of a layer's weights."""
        attended, cached = self.heads * self.head_size, self.kv_heads * self.head_size
        return {
            "attn_q": (attended, self.width),
            "attn_k": (cached, self.width),
            "attn_v": (cached, self.width),
            "attn_output": (self.width, attended),
            "ffn_gate": (self.feed_forward, self.width),
            "ffn_up": (self.feed_forward, self.width),
            "ffn_down": (self.width, self.feed_forward),
        }

    def norms(self) -> dict[str, int]:
        of_heads = ["attn_q_norm", "attn_k_norm"] if self.architecture == "qwen3" else []
        return dict.fromkeys(["attn_norm", "ffn_norm"], self.width) | dict.fromkeys(
            of_heads, self.head_size
        )


MODELS = {
    "smollm2-135m": Model("SmolLM2-135M", "llama", 30, 576, 1536, 9, 3, 64, 49152),
    "qwen3-0.6b": Model("Qwen3-0.6B", "qwen3", 28, 1024, 3072, 16, 8, 128, 151936),
    "llama3.2-1b": Model("Llama-3.2-1B", "llama", 16, 2048, 8192, 32, 8, 64, 128256),
}


def add_tokenizer(writer: gguf.GGUFWriter, vocabulary: int) -> None:
    # GPT-2's alphabet: visible bytes stand for themselves, and the others move to U+0100 and on.
    visible = [byte for byte in range(33, 256) if not 127 <= byte <= 160 and byte != 173]
    alphabet = [chr(code) for code in [*visible, *range(256, 512 - len(visible))]]
    tokens = [*alphabet, "##", "<|endoftext|>"]
    kinds = [gguf.TokenType.NORMAL] * vocabulary
    kinds[len(tokens) - 1] = gguf.TokenType.CONTROL

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_bos_token_id(len(tokens) - 1)
    writer.add_eos_token_id(len(tokens) - 1)
    writer.add_add_bos_token(False)
    writer.add_token_list(tokens + [f"t{number}" for number in range(len(tokens), vocabulary)])
    writer.add_token_types(kinds)
    writer.add_token_merges(["# #"])


def write_f16(model: Model, path: Path) -> None:
    writer = gguf.GGUFWriter(path, model.architecture)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_vocab_size(model.vocabulary)
    writer.add_context_length(8192)
    writer.add_block_count(model.layers)
    writer.add_embedding_length(model.width)
    writer.add_feed_forward_length(model.feed_forward)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_head_count(model.heads)
    writer.add_head_count_kv(model.kv_heads)
    for add in (writer.add_key_length, writer.add_value_length, writer.add_rope_dimension_count):
        add(model.head_size)
    add_tokenizer(writer, model.vocabulary)

    # Every matrix is a window on one supply of numbers, which is long enough for the largest.
    matrices = {"token_embd": (model.vocabulary, model.width)}
    norms = {"output_norm": model.width}
    for layer in range(model.layers):
        matrices |= {f"blk.{layer}.{name}": shape for name, shape in model.matrices().items()}
        norms |= {f"blk.{layer}.{name}": size for name, size in model.norms().items()}

    random = np.random.default_rng(1)
    period = random.normal(0, 0.02, 4_000_037).astype(np.float16)
    supply = np.resize(period, period.size + max(rows * width for rows, width in matrices.values()))
    for name, (rows, columns) in matrices.items():
        window = supply[random.integers(period.size) :][: rows * columns]
        writer.add_tensor(f"{name}.weight", window.reshape(rows, columns))
    for name, size in norms.items():
        writer.add_tensor(f"{name}.weight", np.ones(size, np.float32))

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def weight_bytes(path: Path) -> int:
    """All that decoding a token reads: what follows the last tensor's name in the header."""
    with path.open("rb") as file:
        header = file.read(16 << 20)
    return path.stat().st_size - header.rindex(b".weight")


def model_file(folder: Path, name: str, kind: str, quantize: Path) -> Path:
    """Makes the file unless it is there. `kind` is one of TYPES, or "narrow"."""
    path = folder / f"{name}-{kind}.gguf"
    if path.exists():
        return path

    partial = path.with_suffix(".partial")
    folder.mkdir(parents=True, exist_ok=True)
    if kind in ("F16", "narrow"):
        write_f16(MODELS[name] if kind == "F16" else MODELS[name].narrowed(), partial)
    else:
        source = model_file(folder, name, "F16", quantize)
        subprocess.run([quantize, source, partial, kind], check=True, capture_output=True)
    return partial.rename(path)
