"""Times the sparse kernels against SciPy and SuiteSparse:GraphBLAS, in turns and in one process.

    python bench/sparse.py build/release/libtrivet.so [spmv spmm add spgemm scaling memory read]

All three get the same f64 matrices, each in its own form beforehand. A sparse result is timed
through to compact CSR: Trivet's and GraphBLAS's with sorted rows, and SciPy's as it comes.
"""

import argparse
import ctypes
import functools
import gc
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import graphblas as gb
import numpy as np
import scipy
import scipy.io
import scipy.sparse

Job = Callable[[], object]
Pointer = ctypes.c_void_p

F64, I32, MAX_RANK = 13, 4, 8
SPMM_WIDTH = 32


class Type(ctypes.Structure):
    _fields_ = [
        ("dtype", ctypes.c_int),
        ("storage", ctypes.c_int),
        ("rank", ctypes.c_int),
        ("dims", ctypes.c_int64 * MAX_RANK),
    ]


class Arrays(ctypes.Structure):
    _fields_ = [
        ("scheme", ctypes.c_int),
        ("index_dtype", ctypes.c_int),
        ("count", ctypes.c_size_t),
        ("starts", Pointer),
        ("indices", Pointer * MAX_RANK),
        ("values", Pointer),
    ]


class RuntimeOptions(ctypes.Structure):
    _fields_ = [("size", ctypes.c_size_t), ("thread_count", ctypes.c_size_t)]


class Tensor:
    """Releases its handle, and until then keeps the arrays that it borrows."""

    def __init__(self, library: ctypes.CDLL, borrowed: object = None) -> None:
        self.library = library
        self.borrowed = borrowed
        self.handle = Pointer()

    def __del__(self) -> None:
        self.library.trv_tensor_release(self.handle)


class Trivet:
    """The few calls of the C API that the benchmark needs."""

    def __init__(self, path: str, threads: int) -> None:
        self.library = ctypes.CDLL(path)
        self.library.trv_status_message.restype = ctypes.c_char_p
        self.library.trv_tensor_data.restype = Pointer
        self.library.trv_tensor_size.restype = ctypes.c_size_t
        self.runtime = Pointer()
        options = RuntimeOptions(ctypes.sizeof(RuntimeOptions), threads)
        self.call("trv_runtime_create", ctypes.byref(options), ctypes.byref(self.runtime))

    def call(self, name: str, *arguments: object) -> None:
        function = getattr(self.library, name)
        function.restype = Pointer
        if status := function(*arguments):
            raise RuntimeError(self.library.trv_status_message(Pointer(status)).decode())

    def make(self, name: str, *arguments: object, borrowed: object = None) -> Tensor:
        tensor = Tensor(self.library, borrowed)
        self.call(name, *arguments, ctypes.byref(tensor.handle))
        return tensor

    def borrow(self, array: Any) -> Tensor:
        kind = Type(F64, 0, array.ndim, (ctypes.c_int64 * MAX_RANK)(*array.shape))
        if not scipy.sparse.issparse(array):
            memory = Pointer(array.ctypes.data), ctypes.c_size_t(array.nbytes)
            return self.make(
                "trv_tensor_borrow", self.runtime, kind, *memory, None, None, borrowed=array
            )

        indices = (Pointer * MAX_RANK)(None, array.indices.ctypes.data)
        csr = Arrays(0, I32, array.nnz, array.indptr.ctypes.data, indices, array.data.ctypes.data)
        return self.make(
            "trv_sparse_borrow", self.runtime, kind, ctypes.byref(csr), None, None, borrowed=array
        )

    def einsum(self, spec: bytes, a: Tensor, b: Tensor) -> Tensor:
        operands = (Pointer * 2)(a.handle, b.handle)
        return self.make("trv_einsum", spec, operands, ctypes.c_size_t(2), None)

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        return self.make("trv_sparse_union", 0, a.handle, b.handle, None)

    def load(self, path: Path) -> Tensor:
        return self.make("trv_sparse_load", self.runtime, bytes(path), None)

    def view(self, tensor: Tensor, shape: tuple[int, ...]) -> Any:
        def array(address: int, kind: Any, dims: tuple[int, ...]) -> Any:
            return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(kind)), dims)

        if data := self.library.trv_tensor_data(tensor.handle):
            return array(data, ctypes.c_double, shape)
        csr = Arrays()
        self.call("trv_sparse_get_arrays", tensor.handle, ctypes.byref(csr))
        values = array(csr.values, ctypes.c_double, (csr.count,))
        columns = array(csr.indices[1], ctypes.c_int32, (csr.count,))
        starts = array(csr.starts, ctypes.c_int32, (shape[0] + 1,))
        return scipy.sparse.csr_array((values, columns, starts), shape)


def from_entries(rows: Any, columns: Any, size: int, random: np.random.Generator) -> Any:
    entries = random.random(len(rows)) + 0.5, (rows.astype(np.int32), columns.astype(np.int32))
    return scipy.sparse.coo_array(entries, (size, size)).tocsr()


def laplacian(seed: int) -> Any:
    """The five-point stencil on a 700 x 700 grid."""
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(700, 700))
    return scipy.sparse.kronsum(line, line, format="csr") * (seed + 1)


def uniform(seed: int) -> Any:
    random = np.random.default_rng(seed)
    size, count = 200_000, 2_001_000
    rows, columns = random.integers(size, size=(2, count))
    return from_entries(rows, columns, size, random)


def power_law(seed: int) -> Any:
    """The k-th fullest row, and the k-th fullest column, have entries in proportion to k^-0.75."""
    random = np.random.default_rng(seed)
    size, count = 200_000, 2_100_000
    rows, columns = (
        random.permutation(size)[(size * random.random(count) ** 4).astype(int)] for _ in range(2)
    )
    return from_entries(rows, columns, size, random)


MATRICES = {"laplacian": laplacian, "uniform": uniform, "power law": power_law}


def seconds(job: Job) -> float:
    """The median of as many runs as fit in 50 ms, after the others' threads have gone to sleep."""
    time.sleep(0.02)
    times: list[float] = []
    while sum(times) < 0.05:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
        gc.collect(0)
    return statistics.median(times)


def compare(title: str, ours: Job, peers: dict[str, Job], rounds: int) -> float:
    """Prints a row, and gives the median ratio of the faster peer's time to ours."""
    jobs = {"Trivet": ours, **peers}
    turns = [{name: seconds(job) for name, job in jobs.items()} for _ in range(rounds)]
    medians = {name: statistics.median(turn[name] for turn in turns) for name in jobs}
    best = min(peers, key=lambda name: medians[name])
    ratios = sorted(turn[best] / turn["Trivet"] for turn in turns)

    times = ", ".join(f"{name} {1e3 * median:.2f}" for name, median in medians.items())
    ratio = statistics.median(ratios)
    print(f"{title:20} {ratio:.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})  ms: {times}", flush=True)
    return ratio


def check(trivet: Trivet, ours: Job, oracle: Job) -> None:
    result: Any = ours()
    expected: Any = oracle()
    error = abs(trivet.view(result, expected.shape) - expected).max()
    if not error <= 1e-12 * abs(expected).max():
        raise RuntimeError(f"the result differs from SciPy's by {error}")


def finished(expression: Any) -> object:
    return expression.new().wait()


def kernel_jobs(kernel: str, trivet: Trivet, a: Any, b: Any) -> tuple[Job, dict[str, Job]]:
    if kernel in ("spmv", "spmm"):
        shape = a.shape[1] if kernel == "spmv" else (a.shape[1], SPMM_WIDTH)
        b = np.random.default_rng(2).random(shape)
        their_b = (gb.Vector if kernel == "spmv" else gb.Matrix).from_dense(b)
    else:
        their_b = gb.io.from_scipy_sparse(b)
    their_a = gb.io.from_scipy_sparse(a)
    our_a, our_b = trivet.borrow(a), trivet.borrow(b)

    if kernel == "add":
        return lambda: trivet.add(our_a, our_b), {
            "SciPy": lambda: a + b,
            "GraphBLAS": lambda: finished(their_a.ewise_add(their_b)),
        }
    spec = b"ij,j->i" if kernel == "spmv" else b"ij,jk->ik"
    return lambda: trivet.einsum(spec, our_a, our_b), {
        "SciPy": lambda: a @ b,
        "GraphBLAS": lambda: finished(their_a @ their_b),
    }


def resident_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024


def report_memory(title: str, trivet: Trivet, job: Job) -> None:
    """Linux's high-water mark of resident memory, reset once the inputs are there."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = resident_bytes("VmRSS")
    result: Any = job()
    peak = resident_bytes("VmHWM") - before
    size = trivet.library.trv_tensor_size(result.handle)
    print(f"{title:20} {peak / 1e6:.0f} MB over the inputs, {peak / size:.2f} times the result")


def compare_reading(name: str, trivet: Trivet, matrix: Any, rounds: int) -> float:
    """SciPy stops at unsorted triples, where Trivet goes on to CSR."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "matrix.mtx"
        scipy.io.mmwrite(path, matrix, symmetry="general")
        ours, theirs = (
            functools.partial(trivet.load, path),
            functools.partial(scipy.io.mmread, path),
        )
        check(trivet, ours, lambda: matrix)
        ratio = compare(f"read, {name}", ours, {"SciPy": theirs}, rounds)

        scipy.io.mmwrite(path, matrix.tocsc(), symmetry="general")
        check(trivet, ours, lambda: matrix)
        compare("  by columns, to CSR", ours, {"SciPy": lambda: theirs().tocsr()}, rounds)
        return ratio


def run_case(case: str, name: str, pair: list[Any], arguments: argparse.Namespace) -> float | None:
    trivet = Trivet(arguments.library, arguments.threads)
    if case == "read":
        return compare_reading(name, trivet, pair[0], arguments.rounds)
    if case == "memory":
        for kernel in ("add", "spgemm"):
            report_memory(f"{kernel}, {name}", trivet, kernel_jobs(kernel, trivet, *pair)[0])
        return None

    ours, peers = kernel_jobs("spgemm" if case == "scaling" else case, trivet, *pair)
    if case == "scaling":
        peers = {"one thread": kernel_jobs("spgemm", Trivet(arguments.library, 1), *pair)[0]}
    elif not arguments.no_check:
        check(trivet, ours, peers["SciPy"])
    return compare(f"{case}, {name}", ours, peers, arguments.rounds)


def main() -> None:
    cases = ["spmv", "spmm", "add", "spgemm", "scaling", "memory", "read"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library")
    parser.add_argument("cases", nargs="*", default=cases, help=", ".join(cases))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-check", action="store_true", help="do not compare the results")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(cases):
        parser.error(f"unknown cases: {', '.join(unknown)}")

    gb.ss.config["nthreads"] = arguments.threads
    version = ".".join(map(str, gb.ss.about["library_version"]))
    print(f"SciPy {scipy.__version__}, GraphBLAS {version}, {arguments.threads} threads")
    pairs = {name: [make(0), make(1)] for name, make in MATRICES.items()}
    for case in arguments.cases:
        ratios = [run_case(case, name, pair, arguments) for name, pair in pairs.items()]
        if known := [ratio for ratio in ratios if ratio]:
            print(f"{case}: geometric mean {statistics.geometric_mean(known):.2f}x\n")


if __name__ == "__main__":
    main()
