"""`trivet einsum`, `inspect` and `run` on sparse files, against SciPy, NumPy and JAX.

The tests of published data need $TRIVET_TEST_DATA, a folder with matrices/*.mtx and cora/.
"""

import os
from pathlib import Path

import pytest
from harness import oracle, run, trivet, trivet_json

np = oracle("numpy")
io = oracle("scipy.io")
sparse = oracle("scipy.sparse")
csgraph = oracle("scipy.sparse.csgraph")

DATA = Path(os.environ["TRIVET_TEST_DATA"]) if os.environ.get("TRIVET_TEST_DATA") else None
PUBLISHED = sorted(DATA.glob("matrices/*.mtx")) if DATA else []


def random_matrix(rows, columns, density, seed=0):
    return sparse.random_array((rows, columns), density=density, rng=seed).tocsr()


def save(folder, name, array, **options):
    path = folder / (name + (".mtx" if sparse.issparse(array) else ".npy"))
    if sparse.issparse(array):
        io.mmwrite(path, array, **options)
    else:
        np.save(path, array)
    return path


def einsum(folder, spec, *arguments, to="out.mtx"):
    trivet("einsum", spec, *arguments, "-o", folder / to)
    return np.load(folder / to) if to.endswith(".npy") else io.mmread(folder / to, spmatrix=False)


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    assert abs(actual - expected).max() <= 1e-12 * abs(expected).max()


@pytest.mark.parametrize("source", ["generated", *PUBLISHED], ids=lambda source: Path(source).stem)
def test_products_agree_with_scipy(tmp_path, source):
    path = save(tmp_path, "a", random_matrix(900, 700, 0.01)) if source == "generated" else source
    a = sparse.csr_array(io.mmread(path), dtype=np.float64)
    x = np.random.default_rng(1).random((a.shape[1], 45))
    y = np.random.default_rng(2).random((a.shape[0], 45))
    x_path, y_path = save(tmp_path, "x", x), save(tmp_path, "y", y)

    assert abs(einsum(tmp_path, "ij->ji", path) - a.T).max() == 0
    assert_close(
        einsum(tmp_path, "ij,j", path, save(tmp_path, "v", x[:, 0]), to="o.npy"), a @ x[:, 0]
    )
    assert_close(einsum(tmp_path, "ij,jk->ik", path, x_path, to="o.npy"), a @ x)
    assert_close(einsum(tmp_path, "ik,ij->kj", y_path, path, to="o.npy"), y.T @ a)
    assert_close(einsum(tmp_path, "ij,ij->ij", path, path), a * a)
    assert_close(einsum(tmp_path, "ij,kj->ik", path, path), a @ a.T)

    rows, columns = a.tocoo().coords
    sampled = a.tocoo().data * (y[rows] * x[columns]).sum(axis=1)
    expected = sparse.coo_array((sampled, (rows, columns)), a.shape)
    assert_close(einsum(tmp_path, "ij,ik,jk->ij", path, y_path, x_path), expected)


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize("field", ["real", "integer"])
@pytest.mark.parametrize("is_array", [False, True])
def test_what_scipy_writes_comes_back_exactly(tmp_path, symmetry, field, is_array):
    a = random_matrix(9, 9, 0.4).toarray() * 100
    a = a.astype(int) if field == "integer" else a
    a = {"general": a, "symmetric": a + a.T, "skew-symmetric": a - a.T}[symmetry]
    io.mmwrite(tmp_path / "a.mtx", a if is_array else sparse.coo_array(a), symmetry=symmetry)

    back = einsum(tmp_path, "ij->ij", tmp_path / "a.mtx")
    assert back.dtype == a.dtype
    assert np.array_equal(back if is_array else back.toarray(), a)


def test_an_edge_that_is_not_stored_is_infinitely_long(tmp_path):
    a = random_matrix(30, 30, 0.1)
    lengths = np.where(a.toarray() > 0, a.toarray(), np.inf)
    path = save(tmp_path, "a", a)
    result = einsum(tmp_path, "ij,jk->ik", path, path, "--semiring", "min.plus", to="o.npy")
    assert np.array_equal(result, (lengths[:, :, None] + lengths).min(axis=1))


def test_a_mask_and_a_column_as_a_vector(tmp_path):
    a, mask, v = (
        random_matrix(40, 40, 0.2),
        random_matrix(40, 40, 0.2, 1),
        random_matrix(40, 1, 0.5),
    )
    path = save(tmp_path, "a", a)
    masked = einsum(tmp_path, "ij,jk->ik", path, path, "--mask", save(tmp_path, "m", mask))
    assert_close(masked, (a @ a) * (mask > 0))
    assert_close(einsum(tmp_path, "ij,j->i", path, save(tmp_path, "v", v)), a @ v)


def test_mttkrp_of_a_frostt_file(tmp_path):
    random = np.random.default_rng(0)
    tensor = random.random((60, 50, 40)) * (random.random((60, 50, 40)) < 0.1)
    np.savetxt(tmp_path / "t.tns", np.c_[np.argwhere(tensor) + 1, tensor[tensor > 0]])
    b, c = random.random((60, 8)), random.random((40, 8))
    paths = tmp_path / "t.tns", save(tmp_path, "b", b), save(tmp_path, "c", c)
    result = einsum(tmp_path, "ijk,ir,kr->jr", *paths, to="o.npy")
    assert_close(result, np.einsum("ijk,ir,kr->jr", tensor, b, c))


def test_inspect_draws_the_pattern(tmp_path):
    path = save(tmp_path, "a", sparse.coo_array([[1.0, 0, 0], [0, 0, 2]]))
    assert "│██    │\n│    ██│" in trivet("inspect", path).stdout
    facts = trivet_json("inspect", path)
    assert (facts["shape"], facts["entries"]) == ([2, 3], 2)


def test_failures_say_why_and_write_nothing(tmp_path):
    path = save(tmp_path, "a", random_matrix(2, 3, 0.5))
    output = tmp_path / "o.mtx"
    assert "j is 2" in trivet("einsum", "ij,jk", path, path, "-o", output, status=1).stderr
    assert ".npy" in trivet("einsum", "ij", path, "-o", tmp_path / "o.txt", status=2).stderr
    assert not output.exists()


def run_lowered(folder, function, paths, arrays):
    """The result for these files, which must have stayed sparse."""
    jax = oracle("jax")
    shapes = [jax.ShapeDtypeStruct(array.shape, np.float32) for array in arrays]
    model = folder / "model.mlir"
    model.write_text(jax.jit(function).lower(*shapes).as_text())
    inputs = [part for path in paths for part in ("-i", path)]
    assert "is_stand_in = true" not in trivet("inspect", model, "--graph", *inputs).stdout
    trivet("run", model, *inputs, "-o", folder)
    return np.load(folder / "0.npy")


def gcn(a, x, w1, w2):
    jax = oracle("jax")
    looped = a + jax.numpy.eye(a.shape[0])
    scale = looped.sum(axis=1) ** -0.5
    s = scale[:, None] * looped * scale[None, :]
    return s @ (jax.nn.relu(s @ (x / x.sum(axis=1, keepdims=True) @ w1)) @ w2)


def power_iteration(a, x, w1, w2):
    jax = oracle("jax")
    return jax.lax.fori_loop(0, 4, lambda _, h: 0.5 * a.T @ h + 0.1, x @ w1) @ w2


@pytest.mark.parametrize("function", [gcn, power_iteration])
def test_a_jax_model_keeps_its_matrices_sparse(tmp_path, function):
    random = np.random.default_rng(0)
    weights = [random.normal(size=shape).astype(np.float32) for shape in [(50, 16), (16, 7)]]
    arrays = [random_matrix(200, 200, 0.02), random_matrix(200, 50, 0.3), *weights]
    paths = [save(tmp_path, f"input{i}", array) for i, array in enumerate(arrays)]
    expected = function(*(array.toarray() for array in arrays[:2]), *weights)
    np.testing.assert_allclose(run_lowered(tmp_path, function, paths, arrays), expected, atol=1e-4)


def test_the_pagerank_and_shortest_paths_examples(tmp_path):
    a = random_matrix(60, 60, 0.05)
    path = save(tmp_path, "a", a)
    lines = run("example_shortest_paths", path, 3).stdout.splitlines()
    distances = [float(line.split()[1]) for line in lines]
    np.testing.assert_allclose(distances, csgraph.dijkstra(a, indices=2), rtol=1e-5)

    sums = a.sum(axis=1)[:, None]
    steps = np.where(sums > 0, a.toarray() / np.maximum(sums, 1e-300), 1 / 60)
    expected = np.linalg.solve(np.eye(60) - 0.85 * steps.T, np.full(60, 0.15 / 60))
    ranks = [float(line.split()[1]) for line in run("example_pagerank", path).stdout.splitlines()]
    np.testing.assert_allclose(ranks, expected, rtol=1e-5)


if DATA:

    def test_the_cora_network_gets_816_right(tmp_path):
        names = ["citations.mtx", "words.mtx", "w1.npy", "w2.npy"]
        paths = [DATA / "cora" / name for name in names]
        arrays = [io.mmread(path) if path.suffix == ".mtx" else np.load(path) for path in paths]
        run("example_gcn", *paths, tmp_path / "example.npy")

        labels = np.load(DATA / "cora/labels.npy")
        for logits in run_lowered(tmp_path, gcn, paths, arrays), np.load(tmp_path / "example.npy"):
            assert abs(logits - np.load(DATA / "cora/logits.npy")).max() < 1e-4
            assert (logits.argmax(axis=1) == labels)[1708:].sum() == 816
