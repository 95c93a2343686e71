"""What the comparisons with oracles share: the built programs, and models that may be missing."""

import importlib
import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TRIVET_BUILD", ROOT / "build" / "release"))
FULL = "TRIVET_TEST_FULL" in os.environ


def missing(what):
    """A missing model or oracle skips a user's test, and fails CI's."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is not available", pytrace=False)
    pytest.skip(f"{what} is not available", allow_module_level=True)


def oracle(name):
    """Imports a package that expected values come from."""
    try:
        return importlib.import_module(name)
    except ImportError:
        return missing(f"the Python package {name}")


def hub_model(name, patterns=("*.json", "*.jinja", "model*.safetensors"), ignored="*/*"):
    """The folder of a Hugging Face model, from the standard cache or downloaded into it."""
    hub = oracle("huggingface_hub")
    try:
        return Path(
            hub.snapshot_download(name, allow_patterns=list(patterns), ignore_patterns=ignored)
        )
    except (OSError, ValueError):
        return missing(f"the model {name}")


def pjrt_plugin():
    """The file of XLA's CPU plugin."""
    return Path(oracle("xla_plugins.xla_cpu_pjrt").__file__).parent / "xla_cpu_pjrt.so"


def run(program, *arguments, status=0, stdin=None, env=None, timeout=600):
    """Runs a program of the build folder, and checks its exit status."""
    result = subprocess.run(
        [BUILD / program, *map(str, arguments)],
        input=stdin or "",
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, **(env or {})},
        timeout=timeout,
    )
    assert result.returncode == status, result.stderr
    return result


def trivet(*arguments, **options):
    return run("trivet", *arguments, **options)


def trivet_json(*arguments, **options):
    return json.loads(trivet(*arguments, "--json", **options).stdout)
