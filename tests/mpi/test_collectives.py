"""Collectives over MPI against NumPy and JAX."""

import functools
import subprocess
import sys

import pytest
from harness import BUILD, ROOT, oracle, pjrt_plugin, run, trivet
from mpirun import failure_of, json_on_ranks, mpirun, on_ranks

np = oracle("numpy")
bfloat16 = oracle("ml_dtypes").bfloat16

# The large ones take several rounds.
OPERANDS = [
    (np.float32, (3, 5)),
    (np.float32, (7, 40001)),
    (np.float32, (0, 3)),
    (np.float64, (2, 3, 1001)),
    (np.float16, (3, 9001)),
    (bfloat16, (700,)),
    (np.int8, (300,)),
    (np.int64, (4, 2)),
    (np.uint32, (9001,)),
    (np.bool_, (2, 50)),
]


def random_operand(random, dtype, shape):
    if np.dtype(dtype).kind in "iub":
        bits = random.integers(0, 2 if dtype is np.bool_ else 2**64, shape, np.uint64)
        return bits.astype(dtype)
    values = random.standard_normal(shape) * 100
    return np.where(random.random(shape) < 0.05, np.nan, values).astype(dtype)


def expected_results(parts):
    dtype = parts[0].dtype
    wide = [part.astype(np.float32) for part in parts] if dtype in (np.float16, bfloat16) else parts
    total = functools.reduce(np.logical_xor if dtype == np.bool_ else np.add, wide)
    results = {
        "sum": total,
        "min": functools.reduce(np.minimum, wide),
        "max": functools.reduce(np.maximum, wide),
        "first": np.concatenate(parts, 0),
        "last": np.concatenate(parts, -1),
        "broadcast": parts[1],
    }
    if total.dtype.kind == "f":
        results["mean"] = total / total.dtype.type(len(parts))
    return {name: result.astype(dtype) for name, result in results.items()}


@pytest.mark.parametrize("count", [2, 3, 4])
def test_every_rank_gets_exactly_what_numpy_gives(tmp_path, count):
    random = np.random.default_rng(count)
    operands = [[random_operand(random, *kind) for _ in range(count)] for kind in OPERANDS]
    for index, parts in enumerate(operands):
        for rank, part in enumerate(parts):
            np.save(tmp_path / f"{rank}.{index}.npy", part)
    mpirun([count, "tests/mpi_collectives", tmp_path, len(operands)])

    for index, parts in enumerate(operands):
        for name, expected in expected_results(parts).items():
            for rank in range(count):
                found = np.load(tmp_path / f"{rank}.{index}.{name}.npy")
                if expected.dtype == bfloat16:
                    pair = found.view(bfloat16).astype(np.float32), expected.astype(np.float32)
                else:
                    pair = found, expected
                np.testing.assert_array_equal(*pair, f"{name} of operand {index}", strict=True)


def test_errors_of_mpi_and_wrong_calls_come_back_as_statuses():
    output = mpirun([2, "tests/mpi_collectives"]).stdout
    for expected in [
        "early: MPI has not been initialized",
        "null: the communicator is MPI_COMM_NULL",
        "needs MPI_Init_thread with MPI_THREAD_SERIALIZED",
        "MPI_Isend failed: MPI_ERR_RANK",
        "handler: kept",
    ]:
        assert output.count(expected) == 2


@pytest.mark.parametrize("count", [1, 3])
def test_the_data_parallel_example_takes_the_steps_of_one_process(count):
    t = np.linspace(0, 1, 101)
    x, y = np.stack([t, np.ones_like(t)], 1), 3 * t**2 - 1
    steps = [np.zeros(2)]
    for _ in range(200):
        steps.append(steps[-1] - x.T @ (x @ steps[-1] - y) / len(t))

    lines = mpirun([count, "example_data_parallel"]).stdout.splitlines()
    found = [[float(word) for word in line.split()[3::2]] for line in lines]
    np.testing.assert_allclose(found, [steps[1], steps[200]], atol=1e-5)


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    oracle("jax")
    folder = tmp_path_factory.mktemp("sharded")
    subprocess.run([sys.executable, ROOT / "tests/support/sharded_programs.py", folder], check=True)
    return folder


def run_arguments(folder):
    inputs = [word for path in sorted(folder.glob("input*.npy")) for word in ("-i", path)]
    return ["run", folder / "program.mlir", *inputs]


@pytest.mark.parametrize("name", ["shard_map", "grid", "pmap", "shard_map on a device"])
def test_sharded_programs_give_what_jax_gives(sharded, tmp_path, name):
    folder = sharded / name.split()[0]
    device = ["--device", f"pjrt:{pjrt_plugin()}", "--split", "always"] if " " in name else []
    listing = json_on_ranks(4, *run_arguments(folder), "-o", tmp_path, *device)["outputs"]
    for output, expected in zip(listing, np.load(folder / "expected.npz").values(), strict=True):
        found = np.load(output["path"])
        np.testing.assert_allclose(found, expected, 1e-5, 1e-5, err_msg=output["name"], strict=True)


def test_a_program_for_four_devices_needs_four_ranks(sharded):
    arguments = run_arguments(sharded / "pmap")
    assert "is for 4 ranks, and the job has 1" in trivet(*arguments, status=1).stderr
    assert "is for 4 ranks, and the job has 2" in failure_of([2, "trivet", *arguments])


def replicated(body, results, attributes="mhlo.num_replicas = 3 : i32"):
    names = ", ".join(f"%{i}" for i in range(len(results)))
    return f"""module attributes {{{attributes}}} {{
      func.func @main(%x: tensor<?xi32>) -> ({", ".join(results)}) {{
        {body}
        return {names} : {", ".join(results)}
    }}}}"""


def reduction(op, groups="dense<[[0, 1, 2]]> : tensor<1x3xi64>"):
    return f"""%0 = "stablehlo.all_reduce"(%x) ({{
        ^bb0(%a: tensor<i32>, %b: tensor<i32>):
          %c = stablehlo.{op} %a, %b : tensor<i32>
          stablehlo.return %c : tensor<i32>
      }}) {{replica_groups = {groups}}} : (tensor<?xi32>) -> tensor<?xi32>"""


def unary(index, op, attributes):
    return f'%{index} = "stablehlo.{op}"(%x) {{{attributes}}} : (tensor<?xi32>) -> tensor<?xi32>'


@pytest.fixture
def replicas(tmp_path):
    """The arguments that run a module of three replicas, each on its own file."""
    body = [
        reduction("multiply"),
        unary(1, "collective_broadcast", "replica_groups = dense<[[2, 0, 1]]> : tensor<1x3xi64>"),
        unary(2, "collective_broadcast", "replica_groups = dense<[[1, 2]]> : tensor<1x2xi64>"),
        unary(
            3,
            "all_gather",
            "all_gather_dim = 0 : i64, replica_groups = dense<[[2, 0, 1]]> : tensor<1x3xi64>",
        ),
        "%4 = stablehlo.replica_id : tensor<ui32>",
        "%5 = stablehlo.partition_id : tensor<ui32>",
    ]
    text = replicated("\n".join(body), ["tensor<?xi32>"] * 4 + ["tensor<ui32>"] * 2)
    (tmp_path / "program.mlir").write_text(text)
    for rank in range(3):
        np.save(tmp_path / f"x{rank}.npy", np.array([rank + 2, -rank - 1], np.int32))
    return [tmp_path / "program.mlir", "-i", tmp_path / "x{rank}.npy"]


def test_replicas_have_files_of_their_own(replicas, tmp_path):
    trivet("compile", replicas[0], "--to", "json", "-o", tmp_path / "program.json")
    on_ranks(3, "run", tmp_path / "program.json", *replicas[1:], "-o", tmp_path / "out{rank}")
    for rank in range(3):
        found = [np.load(tmp_path / f"out{rank}" / f"{i}.npy").tolist() for i in range(6)]
        from_second = [3, -2] if rank > 0 else [0, 0]
        assert found == [[24, -6], [4, -3], from_second, [4, -3, 2, -1, 3, -2], rank, 0]

    assert json_on_ranks(3, "bench", *replicas, "-r", 5)["median_ms"] > 0


def test_ranks_with_different_shapes_end_with_one_message(replicas, tmp_path):
    np.save(tmp_path / "x2.npy", np.zeros(100_000, np.int32))
    assert failure_of([3, "trivet", "run", *replicas]) == (
        "trivet: the ranks are out of step: rank 0 is at all_reduce mul of i32[2], "
        "and rank 2 at all_reduce mul of i32[100000]"
    )


def test_no_groups_mean_all_ranks_of_a_job_of_any_size(replicas, tmp_path):
    body = reduction("add", "dense<> : tensor<0x0xi64>")
    replicas[0].write_text(replicated(body, ["tensor<?xi32>"], attributes=""))
    on_ranks(2, "run", *replicas, "-o", tmp_path)
    assert np.load(tmp_path / "0.npy").tolist() == [5, -3]


@pytest.mark.parametrize(
    ("body", "attributes", "message"),
    [
        (reduction("subtract"), "", "stablehlo.all_reduce: among several devices, its region"),
        (reduction("add", "dense<[[0, 1, 1]]> : tensor<1x3xi64>"), "", "each of 2 devices once"),
        (reduction("add"), "mhlo.num_replicas = 2", "replica_groups: there is no device 2"),
        (reduction("add", "dense<0> : tensor<9999x9999xi64>"), "", "at most 1024 devices"),
        (
            reduction("add"),
            "mhlo.num_replicas = 3, mhlo.num_partitions = 2",
            "module with both replicas and partitions",
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(tmp_path, body, attributes, message):
    (tmp_path / "program.mlir").write_text(replicated(body, ["tensor<?xi32>"], attributes))
    assert message in trivet("run", tmp_path / "program.mlir", status=1).stderr


def test_neither_the_library_nor_the_command_links_mpi():
    for name in ["libtrivet.so", "trivet"]:
        linked = run("/usr/bin/ldd", BUILD / name).stdout
        assert "libc.so" in linked
        assert "libmpi" not in linked
