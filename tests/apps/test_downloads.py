"""Downloads and the shared cache, against hubs on loopback and the `huggingface_hub` library."""

import json
import os
import random
import shutil
import subprocess
import threading
import time
from pathlib import Path

import pytest
from faults import contents, each_fault
from harness import BUILD, oracle, trivet, trivet_json
from mock_hub import REPOSITORY, MockHub, hash_of

WEIGHTS = random.Random(0).randbytes(300_000)
TOKENIZER = {
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
    "decoder": {"type": "ByteLevel"},
    "model": {"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": []},
}
NEEDED = {
    "config.json": b'{"model_type": "llama"}',
    "tokenizer.json": json.dumps(TOKENIZER).encode(),
    "chat_template.jinja": b"",
    "model.safetensors": WEIGHTS,
}
OTHERS = {"README.md": b"#", "pytorch_model.bin": b"x", "onnx/model.safetensors": b"y"}
GGUFS = {
    "m.Q4_K_M.gguf": b"small",
    "m-UD-Q4_K_M.gguf": b"other",
    "m-IQ4_XS.gguf": b"tiny",
    "mmproj-m-F16.gguf": b"eyes",
    "big one/m-Q8_0-00001-of-00002.gguf": b"first",
    "big one/m-Q8_0-00002-of-00002.gguf": b"second",
}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "my home" / "hub"


@pytest.fixture
def hub(monkeypatch, cache):
    server = MockHub(NEEDED | OTHERS)
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(cache.parent))
    monkeypatch.setenv("HF_ENDPOINT", server.address + "/")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    server.close()


def pull(name=REPOSITORY, *options, **settings):
    return Path(trivet_json("pull", name, *options, **settings)["path"])


def refusal(name=REPOSITORY, *options, **settings):
    return trivet("pull", name, *options, status=1, **settings).stderr.splitlines()[-1]


def listed():
    return [model["name"] for model in trivet_json("list")["models"]]


def start_pull():
    command = [BUILD / "trivet", "pull", REPOSITORY]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_for_partial_file(cache, size):
    path = cache / "models--org--model" / "blobs" / f"{hash_of('.gguf', WEIGHTS)}.incomplete"
    deadline = time.monotonic() + 60
    while not (path.exists() and path.stat().st_size == size):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return path


@pytest.mark.parametrize("detailed", [True, False])
def test_only_the_needed_files_are_fetched_and_only_once(hub, cache, detailed):
    hub.detailed = detailed
    assert pull() == cache / "models--org--model" / "snapshots" / hub.commit
    assert contents(pull()) == NEEDED
    assert sorted(hub.downloads()) == ["config.json", "model.safetensors", "tokenizer.json"]
    assert trivet_json("list")["models"][0]["bytes"] == len(WEIGHTS)


def test_tokenize_fetches_no_weights_and_then_needs_no_network(hub):
    assert trivet_json("tokenize", REPOSITORY, "-p", "ba")["tokens"] == [1, 0]
    assert "model.safetensors" not in hub.downloads() and listed() == []

    hub.requests.clear()
    assert trivet_json("tokenize", REPOSITORY, "-p", "ab")["tokens"] == [0, 1]
    assert hub.requests == []


def test_huggingface_hub_reads_what_trivet_wrote(hub, cache):
    library = oracle("huggingface_hub")
    folder = pull()
    found = library.hf_hub_download(
        REPOSITORY, "model.safetensors", cache_dir=cache, local_files_only=True
    )
    assert Path(found) == folder / "model.safetensors"

    scan = library.scan_cache_dir(cache)
    assert not scan.warnings and [repo.nb_files for repo in scan.repos] == [len(NEEDED)]


def test_trivet_reads_what_huggingface_hub_wrote(hub, cache):
    library = oracle("huggingface_hub")
    for name in NEEDED:
        library.hf_hub_download(
            REPOSITORY, name, cache_dir=cache, endpoint=hub.address, token=False
        )

    hub.requests.clear()
    assert contents(pull(REPOSITORY, "--offline")) == NEEDED and hub.requests == []
    assert contents(pull()) == NEEDED and hub.downloads() == []


def test_shards_come_from_their_index(hub):
    index = json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}).encode()
    del hub.files["model.safetensors"]
    hub.files |= {"model.safetensors.index.json": index, "1.safetensors": b"1"}
    assert "2.safetensors, which is missing" in refusal()

    hub.files |= {"2.safetensors": b"2", "consolidated.safetensors": b"3"}
    assert sorted(path.name for path in pull().glob("*.safetensors")) == [
        "1.safetensors",
        "2.safetensors",
    ]


def test_a_tag_picks_a_gguf_file_with_all_of_its_parts(hub):
    hub.files = dict(GGUFS)
    assert pull().name == pull(REPOSITORY + ":q4_k_m").name == "m.Q4_K_M.gguf"
    assert pull(REPOSITORY + ":UD-Q4_K_M").read_bytes() == b"other"
    assert "no GGUF file for F16; it has Q4_K_M, IQ4_XS, Q8_0" in refusal(REPOSITORY + ":F16")
    assert "no GGUF file for Q4_XS" in refusal(REPOSITORY + ":Q4_XS")

    hub.commit = "b" * 40
    first = pull(REPOSITORY + ":Q8_0")
    assert first.read_bytes() == b"first" and len(contents(first.parent)) == 2
    assert pull(REPOSITORY + ":Q4_K_M", "--offline").read_bytes() == b"small"
    assert listed() == ["org/model:Q4_K_M", "org/model:Q8_0"]


@pytest.mark.parametrize("ranges", [True, False])
def test_a_dropped_connection_is_resumed(hub, ranges):
    hub.cuts, hub.ranges = [100_000, 150_000], ranges
    assert contents(pull()) == NEEDED
    assert hub.asked_ranges() == ["bytes=100000-", f"bytes={250_000 if ranges else 150_000}-"]


@pytest.mark.parametrize("damaged", [False, True])
def test_a_killed_download_is_not_taken_for_whole_and_resumes(hub, cache, damaged):
    hub.cuts, hub.hold = [100_000], threading.Event()
    with start_pull() as process:
        try:
            partial = wait_for_partial_file(cache, 100_000)
        finally:
            process.kill()
    hub.hold.set()
    assert listed() == [] and "network is off" in refusal(REPOSITORY, "--offline")

    if damaged:
        partial.write_bytes(bytes(100_000))
    assert contents(pull()) == NEEDED and hub.asked_ranges() == ["bytes=100000-"]


@pytest.mark.parametrize("kind", ["kill", "full"])
def test_a_download_that_stops_at_any_step_is_never_used_and_can_be_finished(hub, cache, kind):
    hub.files["model.safetensors"] = WEIGHTS[:1000]
    expected = {name: hub.files[name] for name in NEEDED}

    def empty_cache():
        shutil.rmtree(cache, ignore_errors=True)

    for result in each_fault(kind, "pull", REPOSITORY, before=empty_cache):
        assert kind == "kill" or (result.returncode == 1 and "No space left" in result.stderr)
        assert "network is off" in refusal(REPOSITORY, "--offline")
        assert contents(pull()) == expected
        assert not [*cache.rglob("*.incomplete"), *cache.rglob("*partial")]


def test_pulling_again_replaces_a_copy_that_was_cut_off(hub):
    weights = pull() / "model.safetensors"
    weights.unlink()
    weights.write_bytes(WEIGHTS[:1000])
    assert contents(pull()) == NEEDED


def test_a_second_process_waits_for_the_first(hub, cache):
    hub.cuts, hub.hold = [100_000], threading.Event()
    with start_pull() as first:
        wait_for_partial_file(cache, 100_000)
        with start_pull() as second:
            message = second.stderr.readline()
            hub.hold.set()
            assert (first.wait(), second.wait()) == (0, 0)

    assert "waiting for another download" in message
    assert hub.downloads().count("model.safetensors") == 2  # The cut answer and its rest.


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.safetensors", WEIGHTS[::-1], "expected the hash " + hash_of(".gguf", WEIGHTS)),
        ("config.json", b'{"model_type": "LLAMA"}', "expected the hash"),
        ("model.safetensors", WEIGHTS + b"x", "more than its size of 300000 bytes"),
        ("model.safetensors", b"", "stopped at 0 of 300000 bytes"),
    ],
    ids=["sha256", "sha1", "long", "short"],
)
def test_a_wrong_file_is_refused_and_not_kept(hub, cache, name, content, message):
    hub.served[name] = content
    assert message in refusal()
    assert not list(cache.rglob(name)) and not list(cache.rglob("*.incomplete"))


def test_a_failed_update_leaves_the_cached_model_in_use(hub):
    old = pull()
    hub.commit = "b" * 40
    hub.files["model.safetensors"] = b"newer"
    hub.served["model.safetensors"] = b"wrong"
    refusal()
    assert pull(REPOSITORY, "--offline") == old

    hub.served.clear()
    assert pull() == pull(REPOSITORY, "--offline") != old
    assert hub.downloads().count("config.json") == 1


@pytest.mark.parametrize("detailed", [True, False])
def test_the_token_goes_to_the_hub_and_not_to_where_it_redirects(hub, cache, detailed):
    storage = MockHub(hub.files)
    hub.token, hub.storage, hub.detailed = "hf_made_up", storage.address, detailed
    try:
        assert "needs HF_TOKEN (HTTP 401)" in refusal()
        assert "your token gives no access" in refusal(env={"HF_TOKEN": "hf_wrong"})
        assert contents(pull(env={"HF_TOKEN": hub.token})) == NEEDED
    finally:
        storage.close()
    assert [headers["Authorization"] for _, _, headers in storage.requests] == [None]

    (cache.parent / "token").write_bytes(b"hf_made_up\r\n")
    assert contents(pull()) == NEEDED


def test_a_redirect_cannot_leave_the_web(hub, tmp_path):
    hub.storage = tmp_path.as_uri()
    assert "refused a redirect to file://" in refusal()


def test_names_from_the_server_cannot_leave_the_cache(hub, cache, tmp_path):
    for name in ["../../../../../m-Q8_0.gguf", f"{tmp_path}/m-Q8_0.gguf"]:
        hub.files = {name: b"x"}
        assert "would leave the cache" in refusal(REPOSITORY + ":Q8_0")

    entry = {"rfilename": "m.gguf", "size": 1, "blobId": "../../../x"}
    hub.listing_body = json.dumps({"sha": hub.commit, "siblings": [entry]}).encode()
    assert "no valid hash" in refusal()

    hub.listing_body = json.dumps({"sha": "../../../x", "siblings": [entry]}).encode()
    assert "no valid commit" in refusal()
    assert contents(tmp_path) == {}


def test_failures_name_their_cause(hub):
    assert "not found on the hub (HTTP 404: Repository not found)" in refusal("org/other")
    assert "no GGUF files" in refusal(REPOSITORY + ":Q8_0")

    hub.files = {"config.json": b"{}", "pytorch_model.bin": b"x"}
    assert "no weights in safetensors or GGUF" in refusal()

    hub.listing_body = b"<html>Sign in to this network</html>"
    assert "the hub's list of files" in refusal()

    hub.close()
    assert f"cannot reach {hub.address}" in refusal()


def test_offline_and_mistyped_paths_make_no_request(hub):
    assert "network is off" in refusal(env={"HF_HUB_OFFLINE": "True"})
    assert "No such file" in trivet("inspect", "org/model.gguf", status=1).stderr
    assert "No such file" in trivet("inspect", "./org/model", status=1).stderr
    assert hub.requests == []


def test_hf_hub_cache_overrides_hf_home(hub, tmp_path):
    other = tmp_path / "other"
    assert pull(env={"HF_HUB_CACHE": str(other)}).is_relative_to(other) and listed() == []


ENCODER = {
    "config.json": b'{"model_type": "bert"}',
    "vocab.txt": b"[CLS]\n[SEP]\nb\n",
    "model.safetensors": WEIGHTS,
    "modules.json": b"[]",
    "sentence_bert_config.json": b"{}",
    "config_sentence_transformers.json": b"{}",
    "1_Pooling/config.json": b"{}",
    "2_Dense/config.json": b"{}",
    "2_Dense/model.safetensors": b"dense",
}


def test_an_encoder_comes_with_its_modules_and_without_other_formats(hub):
    copies = {"onnx/config.json": b"{}", "onnx/model.onnx": b"z", "2_Dense/pytorch_model.bin": b"x"}
    hub.files = ENCODER | OTHERS | copies
    snapshot = Path(trivet("pull", REPOSITORY).stdout.strip())
    assert sorted(name for name in ENCODER if (snapshot / name).exists()) == sorted(ENCODER)
    assert set(hub.downloads()) <= set(ENCODER)
    assert trivet_json("tokenize", REPOSITORY, "-p", "B", "--offline")["tokens"] == [0, 2, 1]

    # As `transformers` leaves a snapshot.
    (snapshot / "modules.json").unlink()
    trivet("embed", REPOSITORY, "-p", "b", status=1)
    assert (snapshot / "modules.json").exists()
