"""What the pairs of one cell come to."""

import statistics
from dataclasses import asdict, dataclass

from llm.files import CONVERTED, MODELS
from llm.programs import Case
from llm.records import Record, Records

SIZES = {"prefill": 512, "decode": 128}


@dataclass(frozen=True)
class Cell:
    case: Case
    phase: str
    peer: str
    speed: float
    peer_speed: float
    ratios: list[float]
    share: float | None  # Of the machine's limit.

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)


def fastest_possible(case: Case, phase: str, pair: Record) -> float | None:
    """The tokens a second that the limits measured with this pair allow."""
    model, limits = MODELS[case.model], pair["limits"]
    positions = case.depth + SIZES[phase] / 2
    if phase == "decode":
        return float(limits["read"] / (pair["weight_bytes"] + model.kv_bytes(positions)))
    if "f32" not in limits:
        return None

    # The last layer owes a prompt nothing but keys and values.
    operations = {name: 2 * rows * width for name, (rows, width) in model.matrices().items()}
    weights = (model.layers - 1) * sum(operations.values()) + 2 * operations["attn_k"]
    attention = (model.layers - 1) * 4 * positions * model.heads * model.head_size
    peak = {"F16": limits["f32"], CONVERTED: limits["int8"] / 2}.get(case.kind, limits["int8"])
    return float(1 / (weights / peak + attention / limits["f32"]))


def summarize(results: Records, case: Case, phase: str) -> Cell | None:
    """The peer is the one with the highest median, of those that ran in every pair."""
    pairs = results.find(what="pair", phase=phase, **asdict(case))
    if not pairs:
        return None

    medians = {
        name: statistics.median(pair["peers"][name] for pair in pairs)
        for name in pairs[0]["peers"]
        if all(name in pair["peers"] for pair in pairs)
    }
    peer = max(medians, key=lambda name: medians[name])
    shares = [pair["speed"] / top for pair in pairs if (top := fastest_possible(case, phase, pair))]
    return Cell(
        case,
        phase,
        peer,
        statistics.median(pair["speed"] for pair in pairs),
        medians[peer],
        [pair["speed"] / pair["peers"][peer] for pair in pairs],
        statistics.median(shares) if shares else None,
    )
