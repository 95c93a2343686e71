"""Writes the inputs that the fuzzers start from: python tests/fuzz/seeds.py FOLDER [TARGET ...]"""

import base64
import io
import json
import struct
import sys
import tempfile
import warnings
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS / "support"), str(TESTS / "text"), str(TESTS / "import")]

SEEDS = {}
LARGEST = 64 << 10

# The smallest sizes that still hold a quantized block.
SMALL = {"hidden_size": 32, "intermediate_size": 32, "vocab_size": 8}


def target(make):
    SEEDS[make.__name__] = make
    return make


def bundle(folder):
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return b"".join(
        f"\n@@@ {path.relative_to(folder)}\n".encode() + path.read_bytes() for path in files
    )


def small_models():
    from checkpoints import random_model

    for name in ["llama3", "qwen2", "qwen3-yarn", "gemma3"]:
        yield random_model(name, **SMALL, num_hidden_layers=1, head_dim=8)
    yield random_model("gpt2", vocab_size=8, n_embd=32, n_layer=1, n_inner=32, n_positions=8)


@target
def gguf(scratch):
    from checkpoints import save_gguf

    for index, model in enumerate(small_models()):
        kind = ["Q4_0", "Q8_0", "Q5_1", "F16", "Q4_1"][index]
        yield save_gguf(model, scratch / f"{index}.gguf", kind, index < 2).read_bytes()


@target
def folder(scratch):
    import transformers

    for index, model in enumerate(small_models()):
        model.half().save_pretrained(scratch / str(index))
        yield bundle(scratch / str(index))

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "vocab_size": 8}
    config = transformers.BertConfig(
        **sizes, num_hidden_layers=1, max_position_embeddings=8, num_labels=1
    )
    for kind in [transformers.BertModel, transformers.BertForSequenceClassification]:
        path = scratch / kind.__name__
        kind(config).save_pretrained(path)
        (path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nab\n##c\n.\n")
        if kind is transformers.BertModel:
            modules = {"Transformer": "", "Pooling": "pool", "Normalize": "norm"}
            listed = [
                {"type": f"sentence_transformers.models.{name}", "path": place}
                for name, place in modules.items()
            ]
            (path / "modules.json").write_text(json.dumps(listed))
            (path / "pool").mkdir()
            (path / "pool" / "config.json").write_text('{"pooling_mode_mean_tokens": true}')
        yield bundle(path)


@target
def safetensors(scratch):
    import numpy as np
    from safetensors.numpy import save

    yield save({"a": np.eye(2, dtype="f4"), "b": np.zeros((0, 3), "i8")}, {"format": "pt"})
    yield bytes(8) + save({"flag": np.array([True]), "half": np.ones((), "f2")})[8:]


@target
def npy(scratch):
    import numpy as np

    for array in [np.eye(3, dtype=">f4"), np.ones((2, 1, 3), "i2", "F"), np.array(True)]:
        for version in [(1, 0), (3, 0)]:
            file = io.BytesIO()
            np.lib.format.write_array(file, array, version)
            yield file.getvalue()


@target
def matrix_market(scratch):
    banner = b"%%MatrixMarket matrix "
    yield banner + b"coordinate real general\n% note\n3 4 3\n1 1 1.5D+02\n3 4 -2\n1 1 +1\n"
    yield banner + b"coordinate integer skew-symmetric\r\n2 2 1\r\n2 1 3\r\n"
    yield banner + b"coordinate pattern symmetric\n3 3 2\n2 1\n3 3"
    yield banner + b"coordinate real symmetric\n% fill value: 2\n2 2 1\n2 1 1e0\n"
    yield banner + b"array integer general\n2 1\n1\n-2\n"
    yield banner + b"array real skew-symmetric\n3 3\n1\n2\n3e0\n"
    yield banner + b"coordinate real general\n2 2 3\n1 1 1\n#~\n1 2 2\n2 2 3\n"
    yield banner + b"array real symmetric\n2 2\n1\n2e-3\nnan\n"


@target
def tns(scratch):
    yield b"# note\n1 1 1 2.5\n2 3 4 -1\n"
    yield b"# dimensions: 2 3\n# fill value: -inf\n1 1 2.5\r\n2 3 -1"
    yield b"3 2\n2 3 4\n1 1 1 2.5\n2 3 4 -1\n"


def with_settings_inside(case):
    """A node test whose short inputs, such as shapes, axes and scales, are in the file, where they
    can be mutated. Its results are not declared, so that a changed shape is no error."""
    import numpy as np
    from onnx import helper, numpy_helper

    graph = case.model.graph
    for port, value in list(zip(graph.input, case.data_sets[0][0], strict=True))[1:]:
        if isinstance(value, np.ndarray | np.generic) and value.size <= 8 and value.ndim <= 2:
            tensor = numpy_helper.from_array(np.asarray(value), port.name)
            if value.dtype.kind == "i":
                tensor = helper.make_tensor(port.name, tensor.data_type, value.shape, value.ravel())
            graph.initializer.append(tensor)
            graph.input.remove(port)
    for port in graph.output:
        port.ClearField("type")
    graph.name = case.model.producer_name = ""
    return case.model


@target
def onnx(scratch):
    from onnx.backend.test.case.node import collect_testcases
    from test_onnx_ops import CASES, parse

    yield from (parse(*case).SerializeToString() for case in CASES.values())
    with warnings.catch_warnings(action="ignore"):
        for case in collect_testcases(None):
            if "expanded" not in case.name:
                yield with_settings_inside(case).SerializeToString()


@target
def onnx_tensor(scratch):
    import numpy as np
    from onnx import TensorProto, helper, numpy_helper

    yield numpy_helper.from_array(np.eye(2, dtype="f4"), "raw").SerializeToString()
    for kind in ["FLOAT", "DOUBLE", "INT64", "UINT32", "BOOL", "FLOAT16", "INT4"]:
        tensor = helper.make_tensor("list", getattr(TensorProto, kind), [3, 1], [1, 0, 1])
        yield tensor.SerializeToString()

    tensor = TensorProto(data_type=TensorProto.INT16, dims=[2], data_location=TensorProto.EXTERNAL)
    for key, value in {"location": "a.pb", "offset": "3", "length": "4"}.items():
        tensor.external_data.add(key=key, value=value)
    yield tensor.SerializeToString()


@target
def stablehlo(scratch):
    from jax_programs import PROGRAMS, lower

    for make in PROGRAMS.values():
        yield lower(*make()).encode()


# The ops that no importer makes: their operands, their results' dtypes and ranks, and attributes.
PLACES = "i32[3] i32[3] i32[3,1]"
HEADS = {"scale": 0, "soft_cap": 0, "window": 0, "causal": True}
CACHE = "f16[3,1,1,8,64] f16[3,1,1,64,8]"
ROUNDED_CACHE = "i8[3,1,1,8,64] i8[3,1,1,64,8] f16[3,1,1,1,64] f16[3,1,1,1,64]"
PRODUCT = {"spec": "ij,jk->ik", "semiring": 0, "has_mask": False}
MASKED_PRODUCT = PRODUCT | {"semiring": 1, "has_mask": True}
CSR = "Dense(SparseList(Element(0)))"
REFORMAT = {"format": CSR, "dtype": "f64", "is_stand_in": False}
NATIVE_OPS = [
    ("linear", "f32[n,32] q4_0[5,32]", "f32[n,5]", {}),
    ("linear", "f32[n,64] q16[5,64]", "f32[n,5]", {}),
    ("embedding", "q8_0[5,32] i32[n]", "f32[n,32]", {}),
    ("convert", "f32[2,256]", "q4_k[2,256]", {"dtype": "q4_k"}),
    ("slice", "q5_0[4,64]", "q5_0[2,32]", {"starts": [1, 32], "limits": [3, 64], "steps": [1, 1]}),
    ("rope", "f32[n,2,8] f32[n,3] f32[n,3]", "f32[n,2,8]", {"interleaved": True}),
    ("ragged_attention", "f32[3,2,8] f32[3,1,8] f32[3,1,4] i32[3] f32[2,5]", "f32[3,2,4]", HEADS),
    ("paged_attention", f"f32[3,2,8] {PLACES} {CACHE}", "f32[3,2,8]", HEADS),
    ("paged_attention", f"f32[3,2,8] {PLACES} {ROUNDED_CACHE}", "f32[3,2,8]", HEADS),
    ("cache_write", f"f32[3,1,8] f32[3,1,8] {PLACES} {CACHE}", CACHE, {}),
    ("cache_write", f"f32[3,1,8] f32[3,1,8] {PLACES} {ROUNDED_CACHE}", ROUNDED_CACHE, {}),
    ("contract", "~f32[3,4] f32[4,2]", "f32[3,2]", PRODUCT),
    ("contract", "~f32[3,3] ~f32[3,3] ~f32[3,3]", "~f32[3,3]", MASKED_PRODUCT),
    ("combine", "~f32[3,4] ~f32[3,4]", "~f32[3,4]", {"combiner": 0, "is_union": True}),
    ("reduce_sparse", "~f32[3,4]", "~f32[3]", {"reduction": 0, "axes": [1]}),
    ("reformat", "f32[3,4]", "~f64[3,4]", REFORMAT),
    ("all_gather", "f32[3]", "f32[3]", {"rank_count": 1, "axis": 0}),
]


def native_module(op, operands, results, attributes):
    """Sparse operands, which are marked with ~, are constants. The results' dimensions are
    declared as symbols, which agree with whatever a mutation makes of them, unless they must
    be known to be whole blocks."""

    def declare(number, text):
        dtype, dims = text.strip("~]").split("[")
        dims = [int(dim) if dim.isdigit() else dim for dim in dims.split(",")]
        storage = {"storage": "sparse"} if text[0] == "~" else {}
        return {"id": number, "dtype": dtype, "dims": dims, **storage}

    def node(op, inputs, attributes, outputs):
        return {"op": op, "inputs": inputs, "attributes": attributes, "outputs": outputs}

    values = [declare(*each) for each in enumerate(f"{operands} {results}".split())]
    count = len(operands.split())
    for value in values[count:]:
        if value["dtype"][0] != "q":
            value["dims"] = [f"d{value['id']}_{axis}" for axis in range(len(value["dims"]))]

    sparse = {"format": CSR, "entries": [[0, 1, 5], [2, 2, 7]]}
    constants = [value for value in values[:count] if "storage" in value]
    nodes = [node("constant", [], {"tensor": value | sparse}, [value]) for value in constants]
    main = {
        "name": "main",
        "inputs": [value for value in values[:count] if value not in constants],
        "nodes": [*nodes, node(op, list(range(count)), attributes, values[count:])],
        "outputs": [{"id": value["id"]} for value in values[count:]],
    }
    return json.dumps({"format": "trivet.module", "version": 1, "functions": [main]}).encode()


@target
def module_json(scratch):
    from harness import trivet

    yield from (native_module(*row) for row in NATIVE_OPS)
    for text in stablehlo(scratch):
        (scratch / "a.mlir").write_bytes(text)
        trivet("compile", scratch / "a.mlir", "--to", "json", "-o", scratch / "a.json")
        yield (scratch / "a.json").read_bytes()


def bundle_of(files):
    """Each file is text, or a value to write as JSON. Nulls only give mutations less to hit."""

    def without_nulls(value):
        if isinstance(value, dict):
            return {key: without_nulls(item) for key, item in value.items() if item is not None}
        return value

    def text(value):
        if isinstance(value, str):
            return value
        return json.dumps(without_nulls(value), separators=(",", ":"), ensure_ascii=False)

    return "".join(f"\n@@@ {name}\n{text(value)}" for name, value in files.items()).encode()


def character_map():
    """A trie that takes "a" to "é", in the layout that character_map.c gives."""
    units = [(ord("a") ^ 1) << 10, (1 ^ 2) << 10 | 1 << 8 | ord("a"), 1 << 31]
    return base64.b64encode(struct.pack("<4I", 12, *units) + "é\0".encode()).decode()


def gguf_of(settings):
    """A file with only a tokenizer's metadata."""

    def typed(value):
        if isinstance(value, list):
            items = b"".join(typed(item)[1] for item in value)
            return 9, struct.pack("<IQ", typed(value[0])[0], len(value)) + items
        if isinstance(value, str):
            return 8, struct.pack("<Q", len(value.encode())) + value.encode()
        number, code = {bool: (7, "?"), int: (5, "<i"), float: (6, "<f")}[type(value)]
        return number, struct.pack(code, value)

    return struct.pack("<4sIQQ", b"GGUF", 3, 0, len(settings)) + b"".join(
        typed(f"tokenizer.ggml.{key}")[1] + struct.pack("<I", typed(value)[0]) + typed(value)[1]
        for key, value in settings.items()
    )


@target
def tokenizer(scratch):
    from test_tokenizer import COMPONENTS
    from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors

    words = {
        word: index for index, word in enumerate(["<unk>", "a", "b", "ab", "##c", "▁", "<0x41>"])
    }
    kinds = [
        models.BPE(words, [("a", "b")], unk_token="<unk>", byte_fallback=True),
        models.WordPiece(words, unk_token="<unk>"),
        models.Unigram([(word, -1.5 - index) for word, index in words.items()], 0, True),
        models.WordLevel(words, "<unk>"),
    ]
    joined = [decoders.Replace(Regex("▁"), " "), decoders.ByteFallback(), decoders.Fuse()]
    decodings = [
        decoders.Metaspace(),
        decoders.WordPiece(),
        decoders.ByteLevel(),
        decoders.Sequence([*joined, decoders.Strip(" ", 1)]),
        None,
    ]
    template = processors.TemplateProcessing("<s> $A", "$A <s> $B:1", [("<s>", len(words))])
    framings = [
        processors.Sequence([template]),
        processors.BertProcessing(("a", 1), ("b", 2)),
        None,
    ]
    further = [
        normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Nmt()]),
        normalizers.BertNormalizer(),
    ]
    for index, parts in enumerate([*COMPONENTS, *((each, None) for each in further)]):
        made = Tokenizer(kinds[index % len(kinds)])
        made.normalizer, made.pre_tokenizer = parts
        made.decoder = decodings[index % len(decodings)]
        made.post_processor = framings[index % len(framings)]
        made.add_special_tokens([AddedToken("<s>", rstrip=True, normalized=index % 2 == 0)])
        yield bundle_of({"tokenizer.json": json.loads(made.to_str())})

    lists = {"tokens": list(words), "token_type": [2, 1, 1, 1, 4, 1, 6], "add_eos_token": True}
    for settings in [
        {"model": "llama", "scores": [-1.0] * len(words)},
        {"model": "gpt2", "pre": "qwen2", "merges": ["a b"], "eos_token_id": 0},
    ]:
        yield bundle_of({"tokenizer.json": ""}) + gguf_of({**lists, **settings})

    mapping = {"type": "Precompiled", "precompiled_charsmap": character_map()}
    yield bundle_of({"tokenizer.json": {"normalizer": mapping, "model": {"vocab": words}}})

    config = {
        "bos_token": {"content": "ab", "lstrip": True, "single_word": True},
        "added_tokens_decoder": {"7": {"content": "[SEP]", "special": True}},
        "extra_special_tokens": ["</s>"],
        "do_lower_case": False,
    }
    yield bundle_of(
        {"vocab.txt": "[UNK]\n[CLS]\r\n[SEP]\nab\n##c", "tokenizer_config.json": config}
    )
    yield bundle_of(
        {
            "vocab.json": {**words, "<s>": 7, "</s>": 8},
            "merges.txt": "#version: 0.2\na b\n",
            "added_tokens.json": {"12": 9},
            "special_tokens_map.json": {"pad_token": "a"},
            "config.json": {"model_type": "roberta"},
        }
    )


@target
def template(scratch):
    from test_template import EXPRESSIONS, STATEMENTS

    return (
        text.encode() for text in [*("{{ " + line + " }}" for line in EXPRESSIONS), *STATEMENTS]
    )


@target
def schema(scratch):
    from test_grammar import SCHEMAS

    scalars = [
        {"pattern": r"^(?P<a>[^\W\d]{2,3}|\u00e9+?)\.[\x41-\u{1F600}]$", "maxLength": 9},
        {"pattern": '\\s|"€*\\ud83d\\ude00.', "minLength": 2},
        {"format": "uuid", "pattern": "0"},
        {"format": "date"},
        {"type": "integer", "minimum": -120, "exclusiveMaximum": 1e3, "multipleOf": 1.5},
        {"minimum": 0.1, "exclusiveMinimum": True, "maximum": 0.25, "multipleOf": 0.01},
        {"enum": [1, 2.5e1, "ab", "c"], "maximum": 2, "pattern": "b"},
    ]
    return (json.dumps(each, separators=(",", ":")).encode() for each in [*SCHEMAS, *scalars])


def patches(size):
    """As write_patched reads them: one byte changed in each word, and a cut."""
    yield from (struct.pack("<I", offset | 0x7F << 24) for offset in range(1, size, 4))
    yield struct.pack("<H", 9)


@target
def cache(scratch):
    return patches(1024)


@target
def context(scratch):
    return patches(160)


def write(root, name):
    (root / name).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for index, seed in enumerate(SEEDS[name](Path(scratch))):
            if len(seed) <= LARGEST:
                (root / name / f"seed-{index}").write_bytes(seed)


if __name__ == "__main__":
    for name in sys.argv[2:] or SEEDS:
        write(Path(sys.argv[1]), name)
