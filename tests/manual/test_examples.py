"""The examples do what they say. Those that share a topic's oracle are among its tests."""

import re

from harness import ROOT, hub_model, oracle, run

np = oracle("numpy")


def test_every_example_is_run_by_a_test():
    tests = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/*/test_*.py"))
    examples = {path.stem for path in ROOT.glob("examples/*.c")}
    assert set(re.findall(r'"example_(\w+)"', tests)) == examples


def test_the_graph_example_gives_a_layers_probabilities():
    x = np.array([[2, 0], [0, 3]])
    weights = np.exp(np.maximum(x @ [[1, 0, -1], [0, 1, 1]] + [0, 0, 0.5], 0))
    found = [line.split("->")[1].split() for line in run("example_graph").stdout.splitlines()]
    np.testing.assert_allclose(np.float64(found), weights / weights.sum(1)[:, None], atol=5e-4)


def test_the_gcn_example_follows_its_formula(tmp_path):
    random = np.random.default_rng(0)
    a, x = (random.random((30, 30)) < 0.1) * 1.0, (random.random((30, 20)) < 0.3) * 1.0
    x[:, 0] = 1
    w1, w2 = (random.normal(size=shape).astype(np.float32) for shape in [(20, 8), (8, 3)])
    paths = [tmp_path / name for name in ["a.mtx", "x.mtx", "w1.npy", "w2.npy", "logits.npy"]]
    for path, matrix in zip(paths[:2], [a, x], strict=True):
        oracle("scipy.io").mmwrite(path, oracle("scipy.sparse").coo_array(matrix))
    np.save(paths[2], w1)
    np.save(paths[3], w2)
    run("example_gcn", *paths)

    scale = (a.sum(1) + 1) ** -0.5
    s = scale[:, None] * (a + np.eye(30)) * scale
    expected = s @ np.maximum(s @ (x / x.sum(1)[:, None]) @ w1, 0) @ w2
    np.testing.assert_allclose(np.load(paths[4]), expected, atol=1e-5)


def continued(digits):
    while len(digits) < 12:
        digits.append((digits[-1] + digits[-2]) % 10)
    return "".join(map(str, digits))


def test_a_graph_of_ones_own_decodes_and_rolls_back():
    lines = run("example_own_language_model").stdout.split()
    assert lines == [continued([1, 1]), continued([1, 1, 2, 3, 7])]


def test_the_generate_example_answers_a_question():
    model = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    assert "Paris" in run("example_generate", model, "What is the capital of France?").stdout
