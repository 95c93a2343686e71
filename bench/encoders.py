"""Embeds sentences of mixed length beside sentence-transformers, in turns.

    bench/encoders.py MODEL_FOLDER

Both are warm, compute in f32 and tokenize inside the timed call. The peer is first tried with each
batch size, and then keeps the fastest.
"""

import argparse
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import sentence_transformers
import torch
from sentence_transformers import SentenceTransformer

WORDS = (
    "the of and a to in is was for that with as on by it from at which city river music engine "
    "government language people research water history market protein election harbour winter "
    "describes became measured carries opened quickly northern ancient difficult electric "
    "photosynthesis thermodynamics 1984 3.5 Lisbon Nairobi café"
)


def sentences(count: int) -> list[str]:
    """Log-normal lengths, as in prose: most have 8 to 28 words, and a few over 60."""
    source = random.Random(0)
    lengths = [max(2, round(source.lognormvariate(2.7, 0.65))) for _ in range(count)]
    return [" ".join(source.choices(WORDS.split(), k=length)) + "." for length in lengths]


def time_peer(model: SentenceTransformer, texts: list[str], batch_size: int) -> tuple[float, float]:
    """The seconds, and the sum of all elements."""
    start = time.perf_counter()
    vectors = model.encode(texts, batch_size=batch_size)
    return time.perf_counter() - start, float(vectors.sum())


def time_trivet(options: argparse.Namespace, file: Path) -> tuple[float, int, float]:
    """The same, and the tokens."""
    command = [f"{options.build}/bench_encoder", options.model, str(file), str(options.threads)]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    seconds, tokens, total = output.splitlines()[-1].split()
    return float(seconds), int(tokens), float(total)


def compare(options: argparse.Namespace, model: SentenceTransformer, folder: Path) -> None:
    texts = sentences(options.count)
    file = folder / "sentences.txt"
    file.write_text("\n".join(texts), encoding="utf-8")

    time_peer(model, texts[:32], 32)
    trials = {size: time_peer(model, texts, size)[0] for size in options.batch_size or [16, 32, 64]}
    batch_size = min(trials, key=lambda size: trials[size])

    ours, theirs = [], []
    for _ in range(options.pairs):
        seconds, tokens, total = time_trivet(options, file)
        peer_seconds, peer_total = time_peer(model, texts, batch_size)
        if abs(total - peer_total) > 1e-4 * len(texts):
            raise SystemExit(f"the vectors differ: they sum to {total} and to {peer_total}")
        print(f"  {seconds:.2f} s, peer {peer_seconds:.2f} s", flush=True)
        ours.append(seconds)
        theirs.append(peer_seconds)

    ratios = [peer / mine for mine, peer in zip(ours, theirs, strict=True)]
    print(
        f"{len(texts)} sentences, {tokens} tokens, {options.threads} threads: "
        f"{statistics.median(ours):.2f} s, sentence-transformers "
        f"{sentence_transformers.__version__} {statistics.median(theirs):.2f} s "
        f"(batch size {batch_size}): "
        f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", metavar="MODEL_FOLDER")
    parser.add_argument("--batch-size", action="append", type=int, help="default: 16, 32 and 64")
    parser.add_argument("--build", default="build/release")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--pairs", type=int, default=5)
    options = parser.parse_args()

    torch.set_num_threads(options.threads)
    with tempfile.TemporaryDirectory() as folder:
        compare(options, SentenceTransformer(options.model, device="cpu"), Path(folder))


if __name__ == "__main__":
    main()
