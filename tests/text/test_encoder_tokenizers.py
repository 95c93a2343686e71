"""WordPiece and Unigram give the ids of `tokenizers`, and bare lists those of `transformers`."""

import json
import random
import shutil
import unicodedata

import pytest
from hard_text import ask, compare, save, strings
from harness import FULL, hub_model, oracle, run

tokenizers = oracle("tokenizers")
Tokenizer, decoders = tokenizers.Tokenizer, tokenizers.decoders
normalizers, splitters = tokenizers.normalizers, tokenizers.pre_tokenizers

WORD_PIECE = "sentence-transformers/all-MiniLM-L6-v2"
UNIGRAM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LONG = ["a" * 100, "a" * 101, "a" * 30_000, "好" * 30_000, "e" + "\u0301" * 30_000, " " * 30_000]
HARD = [
    "[CLS] [MASK]x [mask]",
    "a <mask> b<mask>",
    "Ｈｅｌｌｏ ㍿ ｶﾞ ﷺ",
    "e\u0301\r\n¨\u0301",
    "##ing",
]


def load(name):
    folder = hub_model(name, ["*.json"])
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    reference.no_truncation()
    reference.no_padding()
    return folder, reference


def compare_ids(reference, path, texts):
    for text, answer, expected in zip(
        texts, ask(path, texts), reference.encode_batch_fast(texts), strict=True
    ):
        assert answer[1] == expected.ids, ascii(text[:100])


def characters():
    """Every assigned one, but for most of the letters, which are all treated alike."""
    for code in range(0xE0200):
        category = unicodedata.category(chr(code))
        is_rare = category not in ("Lo", "So") or code % (1 if FULL else 32) in (0, 31)
        if is_rare and category not in ("Cn", "Cs", "Co"):
            yield chr(code)


@pytest.mark.parametrize("name", [WORD_PIECE, UNIGRAM])
def test_real_tokenizers(name):
    folder, reference = load(name)
    compare(reference, [folder], [*strings(10_000 if FULL else 2000), *HARD, *LONG])
    compare_ids(reference, folder, [f"a{character}b" for character in characters()])


@pytest.mark.parametrize(
    "options",
    [
        {"lowercase": False},
        {"lowercase": False, "strip_accents": True},
        {"strip_accents": False, "clean_text": False, "handle_chinese_chars": False},
    ],
)
def test_the_options_of_word_piece(options, tmp_path):
    reference = Tokenizer(tokenizers.models.WordPiece(unk_token="?!", max_input_chars_per_word=9))
    reference.normalizer = normalizers.BertNormalizer(**options)
    reference.pre_tokenizer = splitters.BertPreTokenizer()
    reference.decoder = decoders.WordPiece("@", cleanup=False)
    trainer = tokenizers.trainers.WordPieceTrainer(
        vocab_size=900, special_tokens=["?!"], continuing_subword_prefix="@", show_progress=False
    )
    reference.train_from_iterator(strings(300, seed=1), trainer)
    compare_ids(reference, save(reference, tmp_path), strings(1000))


@pytest.mark.parametrize("byte_fallback", [False, True])
def test_unigram_breaks_ties_and_fuses_unknown_characters(byte_fallback, tmp_path):
    source = random.Random(0)
    names = ["<unk>", "▁", "a", "b", "aa", "ab", "ba", "aaa", "aab", "▁a", "aaaaa", "é好"]
    names += [f"<0x{byte:02X}>" for byte in range(0xE0)]
    pieces = [(name, -source.uniform(1, 12)) for name in names]
    model = tokenizers.models.Unigram(pieces, 0, byte_fallback)
    reference = Tokenizer(model)
    reference.pre_tokenizer = splitters.Metaspace()
    path = save(reference, tmp_path)

    texts = ["".join(source.choices("aaaaaaaab é好x", k=source.randrange(40))) for _ in range(3000)]
    compare_ids(Tokenizer.from_file(str(path)), path, [*texts, *("a" * n for n in range(200))])


@pytest.mark.parametrize(
    ("name", "lists", "config"),
    [
        (WORD_PIECE, ["vocab.txt"], {"tokenizer_class": "BertTokenizer"}),
        (WORD_PIECE, ["vocab.txt"], {"tokenizer_class": "BertTokenizer", "do_lower_case": False}),
        ("FacebookAI/roberta-base", ["vocab.json", "merges.txt"], {}),
        ("openai-community/gpt2", ["vocab.json", "merges.txt"], {"add_prefix_space": True}),
    ],
)
def test_a_folder_without_tokenizer_json(name, lists, config, tmp_path):
    folder = hub_model(name, ["config.json", *lists])
    for file in ["config.json", *lists]:
        shutil.copy(folder / file, tmp_path)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))

    reference = oracle("transformers").AutoTokenizer.from_pretrained(tmp_path)
    (tmp_path / "added_tokens.json").write_text(json.dumps({"<tool>": len(reference)}))
    reference.add_tokens(["<tool>"])
    compare_ids(reference.backend_tokenizer, tmp_path, [*strings(1000), *HARD])


@pytest.mark.parametrize("name", ["BertTokenizer", "PreTrainedTokenizerFast"])
@pytest.mark.parametrize(
    "config", [{"do_lower_case": False}, {"strip_accents": False, "tokenize_chinese_chars": False}]
)
def test_a_config_that_contradicts_the_bert_normalizer(name, config, tmp_path):
    shutil.copy(hub_model(WORD_PIECE, ["*.json"]) / "tokenizer.json", tmp_path)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config | {"tokenizer_class": name}))

    reference = oracle("transformers").AutoTokenizer.from_pretrained(tmp_path).backend_tokenizer
    reference.no_truncation()
    reference.no_padding()
    compare_ids(reference, tmp_path, ["Où est Berlin?", "北京是中国的首都", *strings(100)])


def test_lists_of_an_unknown_class_are_refused_by_name(tmp_path):
    (tmp_path / "vocab.txt").write_text("[CLS]\n[SEP]\n")
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "BertJapaneseTokenizer"}')
    assert "BertJapaneseTokenizer" in run("tests/text_tokenizer_driver", tmp_path, status=1).stderr


@pytest.mark.parametrize(("encoded", "named"), [("AAAA", "cannot hold"), ("A*AA", "base64")])
def test_a_damaged_character_map_is_an_error(encoded, named, tmp_path):
    spec = {
        "normalizer": {"type": "Precompiled", "precompiled_charsmap": encoded},
        "model": {"type": "Unigram", "unk_id": 0, "vocab": [["<unk>", 0.0]]},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(spec))
    assert named in run("tests/text_tokenizer_driver", tmp_path, status=1).stderr
