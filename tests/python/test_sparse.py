"""Sparse arrays in and out, against SciPy."""

import numpy as np
import pytest
from harness import oracle
from python_package import tv

sparse = oracle("scipy.sparse")

A = sparse.random_array((30, 20), density=0.15, format="csr", rng=0)
B = sparse.random_array((20, 25), density=0.15, format="csr", rng=1)
C = sparse.random_array((30, 20), density=0.15, format="csc", rng=2)
D = np.random.default_rng(3).standard_normal((20, 4))


def assert_sparse(found, expected):
    found = found.scipy() if isinstance(found, tv.Tensor) else found
    assert sparse.issparse(found) and found.dtype == expected.dtype
    np.testing.assert_allclose(found.toarray(), expected.toarray(), rtol=1e-6)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_einsum_takes_every_format(form):
    assert_sparse(tv.einsum("ij,jk->ik", A.asformat(form), sparse.csr_matrix(B)), A @ B)
    assert_sparse(tv.tensor(A.asformat(form)), A)
    np.testing.assert_allclose(tv.einsum("ij,jk->ik", A.asformat(form), D), A @ D)


def test_unsorted_and_repeated_entries_are_added_and_the_source_is_left_alone():
    messy = sparse.csr_array(([1, 2, 4], [2, 0, 2], [0, 3, 3]), shape=(2, 3), dtype=np.int8)
    found = tv.einsum("ij->ij", messy)
    assert (found.toarray().tolist(), found.dtype) == ([[2, 0, 5], [0, 0, 0]], np.int32)
    assert messy.indices.tolist() == [2, 0, 2]


def test_other_ranks_and_extremes():
    cube = sparse.random_array((4, 5, 6), density=0.2, rng=0)
    assert_sparse(tv.einsum("ijk->kij", cube), cube.transpose((2, 0, 1)))
    assert_sparse(tv.tensor(sparse.csr_array([0, 1.5, 0])), sparse.coo_array([0, 1.5, 0]))
    assert_sparse(tv.einsum("ij,jk->ik", A, sparse.csr_array((20, 3))), sparse.csr_array((30, 3)))

    huge = sparse.coo_array(([2.0], ([2**33], [5])), shape=(2**34, 2**34))
    found = tv.einsum("ij->ji", huge).tocoo()
    assert (found.row.tolist(), found.col.tolist(), found.data.tolist()) == ([5], [2**33], [2])


def test_semirings_and_masks():
    lengths = [np.where(x.toarray() == 0, np.inf, x.toarray()) for x in (A, B)]
    shortest = (lengths[0][:, :, None] + lengths[1]).min(1)
    expected = sparse.csr_array(np.where(np.isinf(shortest), 0, shortest))
    assert_sparse(tv.einsum("ij,jk->ik", A, B, semiring="min.plus"), expected)
    assert_sparse(tv.einsum("ij,jk->ik", tv.tensor(A), B, semiring="min.plus"), expected)

    mask = sparse.eye_array(20)
    assert_sparse(tv.einsum("ik,jk->ij", D, D, mask=mask), mask.multiply(D @ D.T))


def test_lazy_sparse_tensors():
    a = tv.tensor(A)
    for found, expected in [
        (a + C, A + C),
        (a - C, A - C),
        (a * C, A * C),
        (-a * 2 / 4, -A / 2),
        (tv.maximum(a, C), A.maximum(C)),
        (a.T, A.T),
        (a @ B, A @ B),
        (a.astype(np.float32), A.astype(np.float32)),
    ]:
        assert_sparse(found, expected)
    np.testing.assert_allclose(tv.relu(a @ D).numpy(), np.maximum(A @ D, 0))
    np.testing.assert_allclose(a.sum(1, keepdims=True).numpy()[:, 0], A.sum(1))
    assert (float(a.max()), a.to_dense().is_sparse) == (A.max(), False)
    with pytest.raises(TypeError, match="to_dense"):
        tv.exp(a)


def test_graphs_take_sparse_inputs_and_constants():
    def layer(adjacency, features):
        return tv.tanh(adjacency @ features)

    for example in A, A.toarray():
        graph = tv.capture(layer, example, D)
        np.testing.assert_allclose(graph(C, D), np.tanh(C @ D))
        np.testing.assert_allclose(graph.bind({"adjacency": A})(D), np.tanh(A @ D))
    assert_sparse(tv.capture(lambda a: a @ B, A)(C), C @ B)


def test_bad_operands_are_refused():
    with pytest.raises(tv.InvalidArgumentError, match="20"):
        tv.einsum("ij,jk->ik", A, A)
    with pytest.raises(tv.Error, match="min.max"):
        tv.einsum("ij->i", A, semiring="min.max")
    with pytest.raises(TypeError, match="complex"):
        tv.einsum("ij->i", A * 1j)

    broken = A.copy()
    broken.indices[-1] = 20
    with pytest.raises(tv.Error, match="20"):
        tv.einsum("ij->i", broken)
