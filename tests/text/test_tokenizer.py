"""The same ids and text as `tokenizers`, from tokenizer.json and from GGUF metadata."""

import json
import random

import pytest
from hard_text import WORDS, ask, compare, save, strings
from harness import FULL, hub_model, oracle, run

tokenizers = oracle("tokenizers")
gguf = oracle("gguf")
AddedToken, Regex, Tokenizer = tokenizers.AddedToken, tokenizers.Regex, tokenizers.Tokenizer
normalizers, splitters, decoders = (
    tokenizers.normalizers,
    tokenizers.pre_tokenizers,
    tokenizers.decoders,
)

GPT4 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def save_gguf(tokenizer, folder, model, pre="default", adds_space=False):
    spec = json.loads(tokenizer.to_str())
    names = [tokenizer.id_to_token(i) for i in range(tokenizer.get_vocab_size())]
    merges = spec["model"]["merges"]
    types = {token["content"]: 3 if token["special"] else 4 for token in spec["added_tokens"]}
    types |= {name: 6 for name in names if name.startswith("<0x")}
    frame = tokenizer.encode("").ids

    writer = gguf.GGUFWriter(folder / f"{model}.gguf", "llama")
    writer.add_tokenizer_model(model)
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(names)
    writer.add_token_types([types.get(name, 1) for name in names])
    if model == "llama":
        ranks = {left + right: rank for rank, (left, right) in enumerate(merges)}
        writer.add_token_scores([-float(ranks.get(name, len(merges))) for name in names])
    else:
        writer.add_token_merges([" ".join(merge) for merge in merges])
    writer.add_add_space_prefix(adds_space)
    writer.add_add_bos_token(bool(frame))
    writer.add_bos_token_id(frame[0] if frame else 0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return folder / f"{model}.gguf"


def train(normalizer, splitter, decoder, *, begins=False, alphabet=(), **options):
    tokenizer = Tokenizer(tokenizers.models.BPE(**options))
    tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.decoder = normalizer, splitter, decoder
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=900,
        special_tokens=["<unk>", "<s>", "</s>"],
        initial_alphabet=list(alphabet),
        show_progress=False,
    )
    corpus = [text.replace("<", "") for text in strings(1000, seed=1)]
    tokenizer.train_from_iterator(corpus, trainer)
    if begins:
        tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
            "<s> $A", special_tokens=[("<s>", 1)]
        )

    spec = json.loads(tokenizer.to_str())
    vocabulary = spec["model"]["vocab"]
    if options.get("byte_fallback"):
        vocabulary.update({f"<0x{byte:02X}>": len(vocabulary) + byte for byte in range(256)})
    if options.get("ignore_merges"):
        del spec["model"]["merges"][-200:]
    return Tokenizer.from_str(json.dumps(spec))


def train_byte_level(normalizer, digits, **options):
    words = splitters.Split(Regex(GPT4.replace("DIGITS", digits)), "isolated")
    splitter = splitters.Sequence(
        [words, splitters.ByteLevel(add_prefix_space=False, use_regex=False)]
    )
    tokenizer = train(
        normalizer,
        splitter,
        decoders.ByteLevel(),
        alphabet=splitters.ByteLevel.alphabet(),
        **options,
    )
    tokenizer.add_tokens([AddedToken("<tool>", normalized=False)])
    return tokenizer


def train_sentencepiece(normalizer, splitter, strips):
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1, 0)] * strips)
    return train(
        normalizer,
        splitter,
        decoder,
        begins=True,
        unk_token="<unk>",
        fuse_unk=True,
        byte_fallback=True,
    )


@pytest.mark.parametrize(
    ("name", "pre"),
    [("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm"), ("openai-community/gpt2", "gpt-2")],
)
def test_real_tokenizers(name, pre, tmp_path):
    folder = hub_model(name, ["*.json"])
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    size = 1_000_000 if FULL else 30_000
    texts = [*strings(10_000), "a" * size, " " * size + "b", "\n " * (size // 2)]
    compare(reference, [folder, save_gguf(reference, tmp_path, "gpt2", pre)], texts)

    source = random.Random(0)
    broken = [[source.randrange(300) for _ in range(6)] for _ in range(3000)]
    assert ask(folder, broken) == reference.decode_batch(broken, skip_special_tokens=False)


@pytest.mark.parametrize("family", ["llama3", "qwen2", "llama2", "gemma"])
def test_the_pipeline_of_each_family(family, tmp_path):
    marks = normalizers.Replace(" ", "▁")
    if family == "llama3":
        reference = train_byte_level(None, r"\p{N}{1,3}", begins=True, ignore_merges=True)
        files = [save_gguf(reference, tmp_path, "gpt2", "llama-bpe")]
    elif family == "qwen2":
        reference = train_byte_level(normalizers.NFC(), r"\p{N}")
        files = [save_gguf(reference, tmp_path, "gpt2", "qwen2")]
    elif family == "llama2":
        reference = train_sentencepiece(
            normalizers.Sequence([normalizers.Prepend("▁"), marks]), None, 1
        )
        files = [save_gguf(reference, tmp_path, "llama", adds_space=True)]
    else:
        reference = train_sentencepiece(marks, splitters.Split(" ", "merged_with_previous"), 0)
        files = [save_gguf(reference, tmp_path, model) for model in ("llama", "gemma4")]
    compare(
        reference,
        [save(reference, tmp_path), *files],
        [*strings(10_000), "a" * 30_000, " " * 30_000],
    )


def test_the_default_pre_tokenizer_of_gguf(tmp_path):
    reference = train_byte_level(None, r"\p{N}{1,3}")
    words = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)"
    patterns = [r"[\p{P}\$\+<=>\^~\|]+", words, r"\p{N}+", "[0-9][0-9][0-9]"]
    splits = [splitters.Split(Regex(pattern), "isolated") for pattern in patterns]
    spelling = splitters.ByteLevel(add_prefix_space=False, use_regex=False)
    reference.pre_tokenizer = splitters.Sequence([*splits, spelling])
    compare(reference, [save_gguf(reference, tmp_path, "gpt2", "default")], strings(1000))


@pytest.mark.parametrize("splitter", [splitters.Whitespace(), splitters.WhitespaceSplit(), None])
def test_a_vocabulary_of_whole_words(splitter, tmp_path):
    words = ["<unk>", *dict.fromkeys(word for word in WORDS.split() if "<" not in word)]
    vocabulary = {word: index for index, word in enumerate(words)}
    reference = Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="<unk>"))
    reference.pre_tokenizer = splitter
    reference.add_special_tokens(["<unk>", "</s>"])
    compare(reference, [save(reference, tmp_path)], strings(1000))


@pytest.mark.parametrize("scheme", ["always", "first", "never"])
def test_the_metaspace_decoder(scheme, tmp_path):
    splitter = splitters.Metaspace(prepend_scheme=scheme, split=scheme != "never")
    decoder = decoders.Metaspace(prepend_scheme=scheme)
    reference = train(None, splitter, decoder, unk_token="<unk>")
    compare(reference, [save(reference, tmp_path)], strings(1000))


BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
PATTERNS = [
    r"[\p{L}&&[^\p{Han}aeiou]]+",
    r"[^(\s|[.,!?])]+",
    r"[^\S\n]+|\p{^L}",
    r"\p{N}{1,2}+|\h{,2}e|o{2}?w",
    r"^.|(?m:.$)|\u00e9|\p{Hiragana}",
    r"\b",
    r"\d*",
    r"\w+|[\W]{2}",
    r"[[:punct:]\-]{2}",
]
COMPONENTS = [
    *(
        (getattr(normalizers, name)(), None)
        for name in ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "Strip", "StripAccents"]
    ),
    (
        normalizers.Sequence(
            [normalizers.Strip(False, True), normalizers.Replace(Regex(" {2,}"), "▁")]
        ),
        None,
    ),
    (normalizers.ByteLevel(), None),
    *(
        (None, splitters.Split(Regex(r"[\s.]"), how, invert))
        for how in BEHAVIORS
        for invert in (False, True)
    ),
    *((None, splitters.Split(Regex(pattern), "merged_with_next")) for pattern in PATTERNS),
    *(
        (None, splitters.Metaspace(prepend_scheme=how, split=how == "always"))
        for how in ("always", "first", "never")
    ),
    *(
        (None, getattr(splitters, name)())
        for name in ["Whitespace", "WhitespaceSplit", "BertPreTokenizer", "ByteLevel"]
    ),
    (None, splitters.Sequence([splitters.Digits(), splitters.Punctuation("contiguous")])),
    (None, splitters.CharDelimiterSplit("e")),
    (normalizers.Nmt(), None),
]


@pytest.mark.parametrize("index", range(len(COMPONENTS)))
def test_each_component_and_kind_of_added_token(index, tmp_path):
    # With no decoder, spaces come between tokens. A word's end shows in merges that do not happen.
    reference = train(
        COMPONENTS[index][0],
        None,
        None,
        unk_token="<unk>" if index % 3 else None,
        fuse_unk=index % 2 == 0,
    )
    reference.pre_tokenizer = COMPONENTS[index][1]
    reference.add_tokens(
        [AddedToken("[L]", lstrip=True, normalized=False), AddedToken("<tool>", normalized=True)]
    )
    reference.add_tokens([AddedToken("word", single_word=True, normalized=False)])
    reference.add_special_tokens([AddedToken("[R]", rstrip=True)])
    compare(reference, [save(reference, tmp_path)], strings(10_000 if FULL else 500))


def test_the_config_adds_tokens_as_in_transformers(tmp_path):
    transformers = oracle("transformers")
    reference = train_byte_level(None, r"\p{N}")
    save(reference, tmp_path)
    size = reference.get_vocab_size()
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "add_bos_token": True,
        "bos_token": "<s>",
        "eos_token": "<|im_end|>",
        "added_tokens_decoder": {
            str(size + 1): {"content": "[L]", "lstrip": True, "special": True},
            str(size): {"content": "Norm", "special": False},
        },
    }
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    compare(
        transformers.AutoTokenizer.from_pretrained(tmp_path).backend_tokenizer,
        [tmp_path],
        strings(1000),
    )


@pytest.mark.parametrize(
    ("model", "pre", "named"),
    [("gpt2", "novel", "'novel'"), ("gpt2", "", "names no pre"), ("rwkv", "default", "'rwkv'")],
)
def test_an_unknown_gguf_tokenizer_is_refused_by_name(model, pre, named, tmp_path):
    path = save_gguf(train_byte_level(None, r"\p{N}"), tmp_path, model, pre)
    assert named in run("tests/text_tokenizer_driver", path, status=1).stderr
