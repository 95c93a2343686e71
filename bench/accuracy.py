"""The mean KL divergence of quantized models from their f32 model, in Trivet and in llama.cpp.

    bench/accuracy.py --llama-cpp BIN --text PROSE.txt F32.gguf QUANTIZED.gguf ...

Both are scored against the same reference, at the same positions of the same windows. The reference
is llama.cpp's, with an f32 KV cache. Trivet's divergence for the f32 file shows that the two agree
on it. The model must be one that starts a text with no token of its own, as SmolLM2 does.
"""

import argparse
import math
import tempfile
from pathlib import Path

from llm.programs import absolute, find_number, run

WINDOW = 512
MOST_RATIO = 1.1


def llama_perplexity(options: argparse.Namespace, model: Path, *flags: object) -> str:
    windows = math.ceil(options.tokens / WINDOW)
    return run(
        [options.llama_cpp / "llama-perplexity", "-m", model, "-t", options.threads, *flags]
        + ["-c", WINDOW, "-b", WINDOW, "--chunks", windows]
        + ["--kl-divergence-base", options.reference]
    ).text


def trivet_divergence(options: argparse.Namespace, model: Path) -> float:
    output = run([options.build / "bench_divergence", model, options.reference, options.threads])
    return find_number(r"mean KL divergence (\S+)", output.text)


def compare(options: argparse.Namespace) -> None:
    if not options.reference.exists():
        exact = ["-ctk", "f32", "-ctv", "f32", "-fa", "off"]
        llama_perplexity(options, options.f32, "-f", options.text, *exact)

    print("| File | Trivet | llama.cpp | Ratio |\n|---|---|---|---|")
    print(f"| {options.f32.name} | {trivet_divergence(options, options.f32):.5f} | | |", flush=True)
    for model in options.quantized:
        ours = trivet_divergence(options, model)
        report = llama_perplexity(options, model, "--kl-divergence")
        theirs = find_number(r"Mean\s+KLD:\s+(\S+)", report)
        verdict = "" if ours <= MOST_RATIO * theirs else f", above {MOST_RATIO}"
        print(
            f"| {model.name} | {ours:.5f} | {theirs:.5f} | {ours / theirs:.2f}{verdict} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("f32", type=absolute)
    parser.add_argument("quantized", type=absolute, nargs="+")
    parser.add_argument(
        "--llama-cpp", type=absolute, required=True, help="the folder of its programs"
    )
    parser.add_argument("--text", type=absolute, required=True)
    parser.add_argument("--tokens", type=int, default=10_000, help="how much of the text to use")
    parser.add_argument(
        "--reference", type=absolute, help="keeps the reference (500 MB) for next time"
    )
    parser.add_argument("--build", type=absolute, default="build/release")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        options.reference = options.reference or Path(folder) / "reference"
        compare(options)


if __name__ == "__main__":
    main()
