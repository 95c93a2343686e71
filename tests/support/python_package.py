"""The Python package of the build folder, as `tv`, and scripts that use it in another process."""

import importlib
import os
import subprocess
import sys
import textwrap

from harness import BUILD, missing

FOLDER = BUILD / "python"
if not (FOLDER / "trivet" / "_native.abi3.so").exists():
    missing("the Python package (TRIVET_PYTHON=ON)")

sys.path.insert(0, str(FOLDER))
tv = importlib.import_module("trivet")


def run_script(text, *arguments):
    """Runs it with np and tv imported. It must end cleanly, and gives what it printed."""
    script = "import sys, numpy as np, trivet as tv\n" + textwrap.dedent(text)
    result = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", script, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, "PYTHONPATH": str(FOLDER), "PYTHONMALLOC": "debug"},
        timeout=300,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout
