"""The self-checking programs of StableHLO's own test data, with constant folding off.

$TRIVET_TEST_DATA names a folder with stablehlo-sample.tar.xz. `pytest -s` prints the pass rates.
"""

import collections
import os
import re
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import BUILD

pytestmark = pytest.mark.data

# docs/stablehlo.md explains each.
KNOWN_FAILURES = {"conv_general_dilated_float32_2_3_9_float32_12_1_3"}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    with tarfile.open(Path(os.environ["TRIVET_TEST_DATA"]) / "stablehlo-sample.tar.xz") as archive:
        for member in archive:
            if member.isfile() and member.name.endswith(".mlir"):
                (folder / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    return sorted(folder.iterdir())


def run_all(paths):
    def run(path):
        command = [BUILD / "trivet", "run", "--no-fold", "-t", "1", path]
        return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=60)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(run, paths))


def operation_of(path):
    return re.split(r"_(?:b?float|u?int|bool|$)", path.stem)[0]


def test_the_programs_pass_their_own_checks(programs):
    results = dict(zip(programs, run_all(programs), strict=True))
    failures = {path.stem: result.stderr for path, result in results.items() if result.returncode}

    totals = collections.Counter(map(operation_of, programs))
    passed = collections.Counter(
        operation_of(path) for path in programs if path.stem not in failures
    )
    print(*(f"{name} {passed[name]}/{total}" for name, total in totals.items()), sep="\n")
    assert len(programs) > 1000
    assert {name: failures[name] for name in failures.keys() - KNOWN_FAILURES} == {}


def test_a_corrupted_expected_value_fails(programs, tmp_path):
    first_expected_number = re.compile(r"(@expected\(\).*\{\n.*= \S+ dense<\[*)(-?\d+)(?=[.,\]>])")
    corrupted = {}
    for path in programs:
        text, count = first_expected_number.subn(
            lambda found: found[1] + ("9" if found[2] == "1" else "1"), path.read_text()
        )
        if count == 1:
            corrupted[operation_of(path)] = tmp_path / path.name
            (tmp_path / path.name).write_text(text)

    assert len(corrupted) > 50
    for result in run_all(corrupted.values()):
        assert result.returncode == 1 and "check.expect" in result.stderr, result.args
