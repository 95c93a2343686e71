"""Failed allocations in every op and model family that the fuzzers' seeds hold."""

import re
import subprocess
import sys

import pytest
from harness import BUILD, ROOT


@pytest.mark.full
@pytest.mark.parametrize("target", ["onnx", "stablehlo", "module_json", "gguf"])
def test_every_step_can_be_repeated_after_each_failed_allocation(target, tmp_path):
    subprocess.run([sys.executable, ROOT / "tests/fuzz/seeds.py", tmp_path, target], check=True)
    seeds = sorted((tmp_path / target).iterdir())
    kind = "model" if target == "gguf" else "graph"
    command = [BUILD / "tests" / "promises_files_driver", kind, *seeds]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")

    assert result.returncode == 0, re.findall(".*(?:DIFFERS|LEAKS)", result.stdout) or result.stdout
    assert sum(map(int, re.findall(r"(\d+) failures", result.stdout))) > 20 * len(seeds) > 0
