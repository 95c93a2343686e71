"""Files as people save them, at the paths and in the locales that they use."""

import json
import shutil
import subprocess

import plain_models
import pytest
from harness import missing, oracle, run, trivet, trivet_json
from served import serving

np = oracle("numpy")

MATRIX = "%%MatrixMarket matrix coordinate real general\n% café\n2 2 2\n2 1 -2.25\n1 2 1000.5\n"
ELEMENTS = [[0, 1000.5], [-2.25, 0]]
GRAPH = """\
// café
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %c = stablehlo.constant dense<[1.5, -2.25]> : tensor<2xf32>
  %y = stablehlo.multiply %x, %c : tensor<2xf32>
  return %y : tensor<2xf32>
}
"""
TEXT = "The café.\nNaïve cafés"
PROMPT = f"«user»\n{TEXT}\n→"

WAYS = {
    "clean": lambda text: text,
    "mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "unended": lambda text: text.removesuffix("\n"),
    "all": lambda text: "\ufeff" + text.removesuffix("\n").replace("\n", "\r\n"),
}


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "Zoë's café (50%s) = 日本: #1, [a]*"
    path.mkdir()
    np.save(path / "x é.npy", np.float32([2, 4]))
    return path


@pytest.fixture(params=WAYS)
def save(request, folder):
    def write(name, text):
        (folder / name).write_bytes(WAYS[request.param](text).encode())
        return folder / name

    return write


def saved_again(save, model):
    for path in model.rglob("*.*"):
        if path.suffix in {".json", ".jinja", ".txt"}:
            save(path, path.read_text(encoding="utf-8"))
    return model


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """The models at plain paths."""
    root = tmp_path_factory.mktemp("clean")
    plain_models.language_model(root / "llama")
    plain_models.encoder(root / "embedder")
    plain_models.encoder(root / "ranker", scores=True)
    return root


def test_matrices(save, folder):
    for path in [save("é 1.mtx", MATRIX), save("é 2.tns", "# café\n2 1 -2.25\n1 2 1000.5\n")]:
        trivet("einsum", "ij->ij", path, "-o", folder / "é 3.npy")
        assert np.load(folder / "é 3.npy").tolist() == ELEMENTS


def test_graphs(save, folder):
    source = save("é 1.mlir", GRAPH)
    trivet("compile", source, "--to", "json", "-o", folder / "é 2.json")
    indented = json.dumps(json.loads((folder / "é 2.json").read_text()), indent=1) + "\n"
    for path in [source, save("é 3.json", indented)]:
        trivet("run", path, "-i", folder / "x é.npy", "-o", folder / "é 4")
        assert np.load(folder / "é 4" / "0.npy").tolist() == [3, -9]


def test_a_language_model_and_its_prompts(save, folder, clean):
    model = saved_again(save, plain_models.language_model(folder / "é model"))
    text = save("é.txt", TEXT + "\n")
    options = ["-n", 4, "--logits", folder / "é.npy"]
    expected = trivet_json("generate", clean / "llama", "-p", TEXT, *options)["tokens"]
    logits = np.load(folder / "é.npy")

    messages = save("é.json", json.dumps([{"role": "user", "content": TEXT}], indent=1) + "\n")
    template = save("é.jinja", plain_models.TEMPLATE)
    for source in [["-f", text], [], ["--messages", messages, "--template", template]]:
        result = trivet_json("generate", model, *source, *options, stdin=text.read_bytes().decode())
        assert result["prompt_tokens"] == list(PROMPT.encode()) and result["tokens"] == expected
        assert np.array_equal(np.load(folder / "é.npy"), logits)

    schema = save("é schema.json", '{\n  "const": ["é", 1.5]\n}\n')
    answer = trivet_json("generate", model, "-p", "", "--json-schema", schema)["text"]
    assert json.loads(answer) == ["é", 1.5]

    perplexity = trivet_json("perplexity", clean / "llama", "-p", TEXT)["perplexity"]
    assert trivet_json("perplexity", model, "-f", text)["perplexity"] == perplexity


def test_encoders_and_their_texts(save, folder, clean):
    text = save("é.txt", TEXT + "\n")
    lines = [part for line in TEXT.split("\n") for part in ("-p", line)]
    for name, command, key in [
        ("embedder", ["embed"], "embeddings"),
        ("ranker", ["rerank", "-q", "café"], "scores"),
    ]:
        model = saved_again(save, plain_models.encoder(folder / name, scores=name == "ranker"))
        words = ["[CLS]", "nai", "##ve", "cafe", "##s", "[SEP]"]
        tokens = trivet_json("tokenize", model, "-p", "Naïve cafés")["tokens"]
        assert tokens == [plain_models.WORDS.index(word) for word in words]
        expected = trivet_json(*command, clean / name, *lines)[key]
        assert trivet_json(*command, model, "-f", text)[key] == expected


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", " \n"])
def test_lists_of_tokens_and_of_merges(folder, end):
    (folder / "config.json").write_text('{"model_type": "gpt2"}')
    (folder / "vocab.json").write_text('{"a": 0, "b": 1, "ab": 2, "abab": 3, "<|endoftext|>": 4}')
    (folder / "merges.txt").write_bytes(end.join(["\ufeff#version: 0.2", "a b", "ab ab"]).encode())
    assert trivet_json("tokenize", folder, "-p", "ababab")["tokens"] == [3, 2]

    bert = plain_models.encoder(folder / "bert")
    (bert / "vocab.txt").write_bytes(end.join(plain_models.WORDS).encode())
    assert trivet_json("tokenize", bert, "-p", "the.")["tokens"] == [2, 6, 10, 3]


def test_utf16_is_named_where_it_is_not_read(folder):
    model = plain_models.language_model(folder / "model")
    (folder / "a.mlir").write_text(GRAPH, encoding="utf-16")
    (folder / "a.mtx").write_text(MATRIX, encoding="utf-16")
    for name in ["a.mlir", "a.mtx", "model/chat_template.jinja", "model/config.json"]:
        is_model = name.startswith("model")
        if is_model:
            (folder / name).write_text((folder / name).read_text("utf-8"), encoding="utf-16")
        command = ["generate", model, "-p", "a"] if is_model else ["inspect", folder / name]
        message = trivet(*command, status=1).stderr
        assert "UTF-16" in message and name in message


def test_every_other_path_may_be_odd_too(folder):
    env = {"TRIVET_CACHE": str(folder / "é cache"), "HF_HOME": str(folder / "é hub")}
    model = plain_models.language_model(folder / "é model")
    graph, x = folder / "é.mlir", folder / "x é.npy"
    graph.write_text(GRAPH, encoding="utf-8")

    def command(*arguments, **options):
        return trivet(*arguments, env=env, **options).stdout

    for kind in ["stablehlo", "dot", "coreml"]:
        command("compile", graph, "--to", kind, "-o", folder / f"é {kind}")
        assert (folder / f"é {kind}").exists()
    command("run", folder / "é stablehlo", "-i", f"0={x}", "--trace", folder / "é trace")
    assert "traceEvents" in json.loads((folder / "é trace").read_text())
    command("einsum", "i,j->ij", x, x, "-o", folder / "é.mtx")
    assert json.loads(command("inspect", folder / "é.mtx", "--json"))
    assert json.loads(command("inspect", graph, "--json"))
    assert json.loads(command("inspect", model, "--json"))
    assert json.loads(command("bench", graph, "-i", x, "-r", 1, "--json"))["median_ms"] > 0
    assert json.loads(command("bench", model, "-p", 2, "-n", 1, "-r", 1, "--json"))
    assert json.loads(command("devices", "--json"))["cache_folder"] == env["TRIVET_CACHE"]

    ask = ["generate", model, "-p", TEXT, "-n", 2, "--json"]
    first = json.loads(command(*ask, "--save-context", folder / "é context"))
    again = json.loads(command(*ask, "--load-context", folder / "é context", "--draft", model))
    assert again["tokens"] == first["tokens"] and again["reused_tokens"] > 0
    assert list((folder / "é cache").iterdir())

    command("chat", model, "-n", 1, stdin=f"café\r\n/save {folder}/é chat\r\n/load {folder}/é chat")
    assert "café" in json.dumps(json.loads((folder / "é chat").read_bytes()), ensure_ascii=False)

    snapshots = folder / "é hub" / "hub" / "models--org--name" / "snapshots"
    shutil.copytree(model, snapshots / ("0" * 40))
    (snapshots.parent / "refs").mkdir()
    (snapshots.parent / "refs" / "main").write_text("0" * 40)
    assert "org/name" in command("list")
    assert json.loads(command("tokenize", "org/name", "--offline", "-p", "a", "--json"))[
        "tokens"
    ] == [97]

    with serving(model, "-t", 1, env=env) as server:
        (listed,) = server.call("/v1/models").json["data"]
        request = {"model": listed["id"], "prompt": "a", "max_tokens": 1}
        assert "é model" in listed["id"] and server.call("/v1/completions", request).status == 200


def test_a_host_in_a_decimal_comma_locale_reads_and_writes_the_same(tmp_path, clean):
    """Turkish also has its own capitals for i."""
    name = "tr_TR.ISO-8859-9"
    making = ["localedef", "-i", "tr_TR", "-f", "ISO-8859-9", tmp_path / name]
    if not shutil.which("localedef") or subprocess.run(making, capture_output=True).returncode:
        missing("the source of the locale tr_TR")

    digits = "0.1000000000000000055511151231257827"
    matrix = MATRIX.upper().replace("2 2 2", f"2 2 3\n1 1 {digits}")
    (tmp_path / "a.mtx").write_text(matrix, encoding="utf-8")
    (tmp_path / "a.mlir").write_text(GRAPH, encoding="utf-8")
    template = (
        "{{ x * 0.5 }} {{ '3.5'|float }} {{ '%.2f' % x }} {{ 1.26|round(1) }} {{ [x]|tojson }}"
    )
    template += " {{ 'i'|upper }}{{ 'I'|lower }}"
    arguments = [*(tmp_path / name for name in ["a.mtx", "b.mtx", "a.mlir"]), clean / "llama"]

    outputs = {}
    for locale, own in [("C", "0.5"), (name, "0,5")]:
        env = {"LOCPATH": str(tmp_path), "LC_ALL": locale}
        *outputs[locale], last = run(
            "tests/formats_locale_driver", *arguments, template, env=env
        ).stdout.splitlines()
        assert last == own
        assert (tmp_path / "b.mtx").read_text().endswith("1 1 0.1\n1 2 1000.5\n2 1 -2.25\n")

    assert outputs[name] == outputs["C"]
    for expected in [
        "Element(0.5)",
        "[1]: 1000.5",
        "[1.5,-2.25]",
        "dense<[1.50000000e+00, -2.25000000e+00]>",
        "penalty 175%",
        "found 1.25",
        "1.25 3.5 2.50 1.3 [2.5] Ii",
    ]:
        assert expected in "\n".join(outputs[name])
