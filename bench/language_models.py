"""Times language models beside llama.cpp and ik_llama.cpp, and checks every target for speed.

    bench/language_models.py --llama-cpp BIN --ik BIN [STAGE ...]

The stages, of which all run unless some are named:

    prepare  makes the model files and the saved contexts; it times nothing
    memory   measures peak memory; it times nothing either
    trials   times every peer and setting briefly, to find those that might be the fastest
    checks   measures batches, f32 products, sampling, crowded cores and an idle runtime
    pairs    times Trivet and those peers in turns

The report is printed at the end, and alone for the stage "report". Every measurement is appended to
a file in the folder, and none is made twice, so a run can be stopped and resumed. Every cell gets
one pair before any gets a second. Delete results.jsonl to time another build.
"""

import argparse
import os
import re
import shlex
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

from llm.cells import SIZES, summarize
from llm.chart import chart
from llm.checks import CHECKS, measure_limits, measure_memory
from llm.files import MODELS, TYPES, weight_bytes
from llm.programs import (
    Case,
    Peer,
    Sizes,
    Speeds,
    Trivet,
    Workshop,
    absolute,
    ik_peers,
    llama_cpp_peers,
)
from llm.records import Records
from llm.report import report

STAGES = ["prepare", "memory", "trials", "checks", "pairs"]
TRIAL_SIZES = {"prefill": 128, "decode": 12}

# A setting gets a second trial if its first came this close to the best, since one may be unlucky.
# It is timed in full if its better trial came closer. The best over all cases is always timed.
PROMISING = 0.6
CONTENDING = 0.9


class Benchmark:
    """A stage is a generator, which announces each piece of work before it starts on it."""

    def __init__(self, options: argparse.Namespace) -> None:
        folder = options.folder
        folder.mkdir(parents=True, exist_ok=True)
        os.environ["TRIVET_CACHE"] = str(folder / "cache")
        quantize = options.llama_cpp / "llama-quantize"
        self.shop = Workshop(options.files or folder, folder, quantize, shlex.split(options.wrap))
        self.trivet = Trivet(self.shop, options.build)
        self.peers = llama_cpp_peers(self.shop, options.llama_cpp)
        self.peers += ik_peers(self.shop, options.ik) if options.ik else []

        self.pair_count = options.pairs
        self.results = Records(folder / "results.jsonl")
        self.tried = Records(folder / "trials.jsonl")

        # What the README shows comes first, and within that the cheapest.
        self.threads = max(options.threads)
        self.cases = [
            Case(model, kind, threads, depth)
            for threads, depth, model, kind in product(
                sorted(options.threads, reverse=True), options.depths, options.models, options.types
            )
        ]
        self.widest = [case for case in self.cases if case.threads == self.threads]

    def prepare(self) -> Iterator[object]:
        for case in self.widest:
            yield case
            for setting in case.settings():
                self.trivet.prepare(setting)
            for peer in self.peers:
                peer.prepare(case)
        os.sync()

    def memory(self) -> Iterator[object]:
        for case in self.widest:
            key = {"what": "memory", "model": case.model, "kind": case.kind}
            if not self.results.find(**key):
                yield case
                self.results.add(**key, **measure_memory(self.trivet, self.peers[0], case))

    def trial_key(self, case: Case, peer: Peer) -> dict[str, object]:
        """One trial, with the most threads, stands for every thread count."""
        return {"peer": peer.name, **asdict(replace(case, threads=self.threads))}

    def trials(self) -> Iterator[object]:
        """A case's trials follow each other, since a machine's speed drifts."""
        for number, case in product(range(2), self.widest):
            keys = [self.trial_key(case, peer) for peer in self.peers]
            if any(self.tried.find(**key, number=number) for key in keys):
                continue
            yield case
            speeds = self.time_contenders(case, TRIAL_SIZES, PROMISING)
            for peer, key in zip(self.peers, keys, strict=True):
                self.tried.add(**key, number=number, **speeds[peer.name])

    def trial_shares(self, case: Case, phase: str) -> dict[str, float]:
        """Each setting's better trial, over the best of all. With none, it counts as the best."""
        rows = {peer.name: self.tried.find(**self.trial_key(case, peer)) for peer in self.peers}
        speeds = {
            name: max(row.get(phase, 0) for row in found) for name, found in rows.items() if found
        }
        return {name: speeds[name] / max(speeds.values()) if name in speeds else 1 for name in rows}

    def contenders(self, case: Case, phase: str, closeness: float) -> list[Peer]:
        every_case = [self.trial_shares(each, phase) for each in self.widest]
        usual = max(self.peers, key=lambda peer: sum(shares[peer.name] for shares in every_case))
        shares = self.trial_shares(case, phase)
        return [peer for peer in self.peers if shares[peer.name] >= closeness or peer is usual]

    def time_contenders(self, case: Case, sizes: Sizes, closeness: float) -> dict[str, Speeds]:
        speeds = {}
        for peer in self.peers:
            wanted = {
                phase: size
                for phase, size in sizes.items()
                if peer in self.contenders(case, phase, closeness)
            }
            speeds[peer.name] = peer.time(case, wanted) if wanted else {}
        return speeds

    def checks(self) -> Iterator[object]:
        for number, (name, check) in product(range(self.pair_count), CHECKS.items()):
            if len(self.results.find(what=name)) <= number:
                yield check.title
                self.results.add(what=name, value=check.measure(self.trivet, self.threads))

    def time_pair(self, case: Case, peers_first: bool) -> None:
        limits = measure_limits(self.trivet, case.threads)
        theirs = self.time_contenders(case, SIZES, CONTENDING) if peers_first else {}
        ours = {setting: self.trivet.time(setting, SIZES) for setting in case.settings()}
        theirs = theirs or self.time_contenders(case, SIZES, CONTENDING)

        size = weight_bytes(self.shop.model(case.model, case.kind))
        for setting, phase in product(ours, SIZES):
            peers = {name: speeds[phase] for name, speeds in theirs.items() if phase in speeds}
            record = {
                "phase": phase,
                "speed": ours[setting][phase],
                "peers": peers,
                "limits": limits,
            }
            self.results.add(what="pair", **asdict(setting), **record, weight_bytes=size)

    def pairs(self) -> Iterator[object]:
        for number, case in product(range(self.pair_count), self.cases):
            if len(self.results.find(what="pair", phase="decode", **asdict(case))) <= number:
                yield f"{case}, pair {number + 1}"
                self.time_pair(case, peers_first=number % 2 == 1)


def replace_tables(page: Path, tables: str) -> None:
    pattern = r"(?s)(?<=<!-- results -->\n).*(?=\n<!-- end of results -->)"
    text, count = re.subn(pattern, lambda _: f"\n{tables}\n", page.read_text())
    if count != 1:
        raise SystemExit(f"{page} has no place marked for the results")
    page.write_text(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("stages", nargs="*", metavar="STAGE")
    add(
        "--llama-cpp",
        type=absolute,
        required=True,
        metavar="BIN",
        help="the folder of its programs",
    )
    add("--ik", type=absolute, metavar="BIN", help="the same for ik_llama.cpp")
    add("--build", type=absolute, default="build/release")
    add("--folder", type=absolute, default="build/language-models", help="needs about 25 GB")
    add("--files", type=absolute, help="another folder for the model files")
    add("--models", nargs="+", choices=MODELS, default=list(MODELS))
    add("--types", nargs="+", choices=TYPES, default=TYPES)
    add("--threads", nargs="+", type=int, default=[1, 2])
    add("--depths", nargs="+", type=int, default=[0, 4096])
    add("--pairs", type=int, default=5)
    add("--minutes", type=float, default=float("inf"), help="starts nothing after this long")
    add("--wrap", default="", metavar="COMMAND", help="runs each timed program under this one")
    add("--page", type=absolute, help="puts the report into this page, such as docs/performance.md")
    add("--chart", type=absolute, help="draws this SVG file")

    options = parser.parse_args()
    if unknown := set(options.stages) - {*STAGES, "report"}:
        parser.error(f"unknown stage {unknown.pop()!r}")
    return options


def main() -> None:
    options = parse_options()
    benchmark = Benchmark(options)
    start = time.monotonic()
    for stage in (stage for stage in STAGES if stage in (options.stages or STAGES)):
        for work in getattr(benchmark, stage)():
            minutes = (time.monotonic() - start) / 60
            if minutes > options.minutes:
                break
            print(f"{minutes:5.1f} min, {stage}: {work}", file=sys.stderr)

    settings = [setting for case in benchmark.cases for setting in case.settings()]
    found = (summarize(benchmark.results, *key) for key in product(settings, SIZES))
    cells = [cell for cell in found if cell]
    tables = report(benchmark.results, cells)
    print(tables)
    if options.page:
        replace_tables(options.page, tables)
    if options.chart and cells:
        options.chart.write_text(chart(cells))


if __name__ == "__main__":
    main()
