"""Run by an installed package's Python: use_package.py GRAPH MODEL."""

import sys
from pathlib import Path

import trivet

folder = Path(trivet.__file__).parent
assert folder.is_relative_to(sys.prefix)
assert (folder / "py.typed").exists() and (folder / "_native.pyi").exists()

assert trivet.load(sys.argv[1])([1, 3]).tolist() == [-7]
answer = trivet.LanguageModel(sys.argv[2]).chat("What is the capital of France?", temperature=0)
assert "Paris" in answer.text()
