"""`embed` and `rerank` beside sentence-transformers, on real models and on tiny random ones."""

import json
import random
import shutil

import pytest
from harness import hub_model, oracle, pjrt_plugin, run, trivet, trivet_json

np = oracle("numpy")
torch = oracle("torch")
transformers = oracle("transformers")
st = oracle("sentence_transformers")
modules = oracle("sentence_transformers.sentence_transformer.modules")
safetensors = oracle("safetensors.torch")
torch.set_num_threads(1)

MINI = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "How many people live in Berlin?",
    "Berlin had 3,520,031 registered inhabitants in an area of 891.82 square kilometers.",
    "Où est la bibliothèque ? Ça coûte très cher, naïve cafe\u0301. İstanbul Straße",
    "北京是中国的首都。東京タワーは高いです。한국어 문장입니다.",
    "Привет, мир! مرحبا بالعالم नमस्ते दुनिया 😀 Ｆｕｌｌ ｗｉｄｔｈ",
    "",
    "  spaces\tand [SEP] <pad> </s> marks  ",
    "The tide rises and the tide falls, again and again. " * 60,
]
WORDS = [*"abcdefghijklmnop", "##a", "##b", "A"]


def real(name):
    return hub_model(name, ["*.json", "model.safetensors", "1_Pooling/*"], ignored="o*/*")


def embed(folder, texts, *options):
    result = trivet_json("embed", folder, "-t", 1, *options, stdin="\n".join(texts) + "\n")
    return np.array(result["embeddings"], np.float32)


def rerank(folder, query, texts, *options):
    lines = "\n".join(texts) + "\n"
    return trivet_json("rerank", folder, "-t", 1, "-q", query, *options, stdin=lines)["scores"]


def cosines(a, b):
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def encode(folder, texts, **options):
    return st.SentenceTransformer(str(folder), device="cpu").encode(texts, batch_size=4, **options)


@pytest.mark.parametrize(
    "name",
    [
        MINI,
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        *(
            pytest.param(name, marks=pytest.mark.full)
            for name in [
                "intfloat/e5-small-v2",
                "sentence-transformers/all-MiniLM-L12-v2",
                "sentence-transformers/all-mpnet-base-v2",
                "google-bert/bert-base-cased",
                "distilbert/distilbert-base-uncased",
                "FacebookAI/xlm-roberta-base",
                "FacebookAI/roberta-base",
            ]
        ),
    ],
)
def test_real_embeddings(name):
    folder = real(name)
    reference = st.SentenceTransformer(str(folder), device="cpu")

    # A RoBERTa that states no limit has two positions fewer than sentence-transformers takes it to.
    reference.max_seq_length = min(reference.max_seq_length, 512)
    expected = reference.encode(TEXTS, batch_size=1)
    found = embed(folder, TEXTS)
    assert cosines(found, expected).min() > 0.9999
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert np.array_equal(embed(folder, TEXTS[2:3], "-t", 2), found[2:3])


def test_real_scores():
    folder = real("cross-encoder/ms-marco-MiniLM-L6-v2")
    reference = st.CrossEncoder(str(folder), device="cpu")
    for query in (TEXTS[0], TEXTS[3]):
        expected = reference.predict([(query, text) for text in TEXTS], batch_size=1)
        np.testing.assert_allclose(rerank(folder, query, TEXTS), expected, atol=1e-3, rtol=0)


def test_quantized_weights_stay_near():
    folder = real(MINI)
    assert cosines(embed(folder, TEXTS, "--quant", "q8_0"), embed(folder, TEXTS)).min() > 0.998


def test_the_example_finds_the_nearest_document():
    documents = ["Stocks fell sharply.", "A kitten naps on the sofa.", "It will rain."]
    assert documents[1] in run("example_embed", real(MINI), "a sleeping cat", *documents).stdout


def random_texts(count, most, seed=0):
    source = random.Random(seed)
    words = [*"abcdefghijklmnop", "ab", "A", "B", "[PAD]", "?"]
    return [" ".join(source.choices(words, k=source.randrange(most))) for _ in range(count)]


def write_tiny(folder, family="bert", kind="AutoModel", positions=42, **settings):
    """Its weights are large, so that every one of them shows in the results."""
    names = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *WORDS]
    vocabulary = {name: index for index, name in enumerate(names)}
    tokenizer = transformers.BertTokenizer(
        vocab=vocabulary, do_lower_case=False, model_max_length=positions - 2
    )
    tokenizer.save_pretrained(folder)

    sizes = {"hidden_size": 24, "num_attention_heads": 3, "num_hidden_layers": 2}
    sizes["hidden_dim" if family == "distilbert" else "intermediate_size"] = 40
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(names),
        max_position_embeddings=positions,
        pad_token_id=1,
        **sizes | settings,
    )
    torch.manual_seed(0)
    model = getattr(transformers, kind).from_config(config)
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return folder


def edit(path, **changes):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_tiny(tmp_path_factory.mktemp("tiny"))


FAMILIES = ["bert", "roberta", "xlm-roberta", "camembert", "electra", "distilbert", "mpnet"]


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_embeds(family, tmp_path):
    write_tiny(tmp_path, family, positions=302)
    texts = random_texts(12, 400)
    np.testing.assert_allclose(embed(tmp_path, texts), encode(tmp_path, texts), atol=2e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_reranks_pairs_cut_as_the_oracle_cuts_them(family, tmp_path):
    write_tiny(tmp_path, family, "AutoModelForSequenceClassification", num_labels=1)
    reference = st.CrossEncoder(str(tmp_path), device="cpu")
    letters = random.Random(0).choices("abcdefgh", k=100)
    texts = [" ".join(letters[size : 2 * size]) for size in range(1, 50)]
    for size in (3, 18, 19, 30, 38, 45) if family == "bert" else (25,):
        query = " ".join(letters[:size])
        expected = reference.predict([(query, text) for text in texts])
        np.testing.assert_allclose(rerank(tmp_path, query, texts), expected, atol=2e-5)


def test_a_saved_cross_encoder_keeps_its_activation_limit_and_prompt(tmp_path):
    base = write_tiny(tmp_path / "a", kind="AutoModelForSequenceClassification", num_labels=1)
    prompts = {"prompts": {"ask": "a b "}, "default_prompt_name": "ask"}
    model = st.CrossEncoder(str(base), activation_fn=torch.nn.Tanh(), max_length=20, **prompts)
    model.save(str(tmp_path / "b"), create_model_card=False)

    texts = random_texts(10, 30, seed=2)
    expected = st.CrossEncoder(str(tmp_path / "b")).predict([("c d", text) for text in texts])
    np.testing.assert_allclose(rerank(tmp_path / "b", "c d", texts), expected, atol=2e-5)


def save_modules(base, folder, *later, **options):
    model = st.SentenceTransformer(modules=[modules.Transformer(str(base)), *later], **options)
    model.save(str(folder), create_model_card=False)


MODES = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]


@pytest.mark.parametrize("modes", [["cls"], MODES[::-1]])
@pytest.mark.parametrize("include_prompt", [True, False])
def test_poolings_and_prompts(modes, include_prompt, tiny, tmp_path):
    pooling = modules.Pooling(24, modes, include_prompt=include_prompt)
    prompts = {"query": "a b: ", "other": "c "}
    save_modules(tiny, tmp_path, pooling, prompts=prompts, default_prompt_name="other")

    texts = random_texts(20, 50)
    for options, same in [
        ([], {}),
        (["--prefix-name", "query"], {"prompt_name": "query"}),
        (["--prefix", "d e f "], {"prompt": "d e f "}),
    ]:
        expected = encode(tmp_path, texts, **same)
        np.testing.assert_allclose(embed(tmp_path, texts, *options), expected, atol=5e-5)


def test_modules_after_the_pooling(tiny, tmp_path):
    torch.manual_seed(0)
    later = [
        modules.Pooling(24),
        modules.Dense(24, 16),
        modules.Dropout(),
        modules.Dense(16, 16, False, torch.nn.GELU(), use_residual=True),
        modules.LayerNorm(16),
        modules.Dense(16, 9, True, torch.nn.Identity(), use_residual=True),
        modules.Normalize(),
    ]
    save_modules(tiny, tmp_path, *later, truncate_dim=7)
    texts = random_texts(20, 50)
    np.testing.assert_allclose(embed(tmp_path, texts), encode(tmp_path, texts), atol=2e-5)


def write_old_layout(tiny, folder, *types):
    shutil.copytree(tiny, folder, dirs_exist_ok=True)
    listed = [
        {"idx": i, "name": str(i), "path": f"{i}_{name}" if i else ""}
        | {"type": f"sentence_transformers.models.{name}"}
        for i, name in enumerate(["Transformer", *types])
    ]
    (folder / "modules.json").write_text(json.dumps(listed))
    (folder / "1_Pooling").mkdir()
    flags = {f"pooling_mode_{name}": True for name in ["mean_tokens", "max_tokens", "cls_token"]}
    edit(folder / "1_Pooling/config.json", word_embedding_dimension=24, **flags)


def test_the_older_files(tiny, tmp_path):
    write_old_layout(tiny, tmp_path, "Pooling", "Normalize")
    edit(tmp_path / "sentence_bert_config.json", max_seq_length=17, do_lower_case=True)
    edit(tmp_path / "tokenizer_config.json", truncation_side="left")
    texts = random_texts(20, 30)
    expected = encode(tmp_path, texts)

    weights = {
        "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): value
        for name, value in safetensors.load_file(tiny / "model.safetensors").items()
    }
    safetensors.save_file(weights, tmp_path / "model.safetensors")
    np.testing.assert_allclose(embed(tmp_path, texts), expected, atol=2e-5)


@pytest.mark.parametrize(
    ("file", "changes", "named"),
    [
        ("config.json", {"model_type": "modernbert"}, '"modernbert" is not supported'),
        ("config.json", {"position_embedding_type": "relative_key"}, "relative_key"),
        ("config.json", {"hidden_act": "mish"}, "mish"),
        ("config.json", {"num_hidden_layers": 1}, "encoder.layer.1"),
        ("config.json", {"intermediate_size": 41}, "intermediate.dense.weight"),
        ("1_Pooling/config.json", {"pooling_mode": "median"}, "median"),
        ("config_sentence_transformers.json", {"model_type": "SparseEncoder"}, "SparseEncoder"),
        ("config_sentence_transformers.json", {"default_prompt_name": "x"}, 'named "x"'),
        ("config_sentence_transformers.json", {"prompts": {"x": ["a"]}}, '"x" is not a string'),
        ("sentence_bert_config.json", {"max_seq_length": 2}, "no room"),
        ("sentence_bert_config.json", {"transformer_task": "fill-mask"}, "fill-mask"),
    ],
)
def test_what_is_unknown_is_refused_by_name(file, changes, named, tiny, tmp_path):
    write_old_layout(tiny, tmp_path, "Pooling")
    edit(tmp_path / file, **changes)
    assert named in trivet("embed", tmp_path, "-p", "a", status=1).stderr


@pytest.mark.parametrize(("name", "named"), [("CNN", "models.CNN"), ("Dense", "2_Dense has no")])
def test_an_unknown_or_missing_module_is_named(name, named, tiny, tmp_path):
    write_old_layout(tiny, tmp_path, "Pooling", name)
    assert named in trivet("embed", tmp_path, "-p", "a", status=1).stderr


def test_a_token_type_that_the_model_lacks_is_refused(tmp_path):
    write_tiny(tmp_path, kind="AutoModelForSequenceClassification", num_labels=1)
    processor = json.loads((tmp_path / "tokenizer.json").read_text())["post_processor"]
    processor["pair"][3]["Sequence"]["type_id"] = 2
    edit(tmp_path / "tokenizer.json", post_processor=processor)
    assert "token type 2" in trivet("rerank", tmp_path, "-q", "a", "-p", "b", status=1).stderr


def test_a_device_gives_the_same_vectors(tmp_path):
    write_tiny(tmp_path, "mpnet")
    texts = random_texts(5, 50)
    found = embed(tmp_path, texts, "--device", f"pjrt:{pjrt_plugin()}")
    np.testing.assert_allclose(found, embed(tmp_path, texts), atol=2e-5)


@pytest.mark.parametrize(
    "content",
    [b"a b\n\nc", b"\xef\xbb\xbfa b\r\n\r\nc\r\n", b"a b\r\rc\r", "a b\n\nc\n".encode("utf-16")],
)
def test_each_line_gives_a_row(content, tiny, tmp_path):
    (tmp_path / "in.txt").write_bytes(content)
    result = trivet("embed", tiny, "-f", tmp_path / "in.txt", "-o", tmp_path / "out.npy")
    assert not result.stdout
    assert "blank lines" in result.stderr
    printed = trivet("embed", tiny, "-p", "a b", "-p", "", "-p", "c").stdout.splitlines()
    assert np.array_equal(np.load(tmp_path / "out.npy"), np.loadtxt(printed, np.float32))


def test_truncation_is_reported_or_refused(tiny):
    lines = "a\n" + "b " * 50
    result = trivet("embed", tiny, "--json", stdin=lines)
    assert "truncated 1 of 2 texts to 40 tokens: line 2 had 52" in result.stderr
    assert json.loads(result.stdout)["truncated"] == [{"index": 1, "cut_tokens": 12}]
    assert trivet_json("embed", tiny, "--max-tokens", 9, stdin=lines)["token_counts"] == [3, 9]
    assert "52 tokens" in trivet("embed", tiny, "--no-truncate", stdin=lines, status=1).stderr
    assert "42 positions" in trivet("embed", tiny, "--max-tokens", 43, "-p", "a", status=1).stderr


def test_the_other_commands_on_an_encoder(tiny, tmp_path):
    facts = trivet_json("inspect", tiny)
    assert (facts["task"], facts["embedding_size"], facts["head"]) == ("embed", 24, "mean")
    assert trivet_json("tokenize", tiny, "-p", "a ba")["tokens"] == [0, 5, 6, 21, 2]
    assert "trivet embed" in trivet("generate", tiny, "-p", "a", status=1).stderr
    assert "trivet embed" in trivet("rerank", tiny, "-q", "a", "-p", "b", status=1).stderr
    assert np.linalg.norm(embed(tiny, ["a"], "--normalize")) == pytest.approx(1)

    write_tiny(tmp_path, kind="AutoModelForSequenceClassification", num_labels=1)
    texts = random_texts(9, 20)
    best = trivet_json("rerank", tmp_path, "-q", "a", "--top", 3, stdin="\n".join(texts))
    assert best["top"] == list(np.argsort(-np.array(best["scores"]), kind="stable")[:3])
    edit(tmp_path / "config.json", id2label={"0": "no", "1": "yes"})
    assert "2 labels" in trivet("rerank", tmp_path, "-q", "a", "-p", "b", status=1).stderr
