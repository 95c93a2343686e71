"""The tables of docs/performance.md."""

import statistics
from collections.abc import Iterable
from itertools import groupby

from llm.cells import Cell
from llm.checks import CHECKS
from llm.files import CONVERTED, MODELS
from llm.records import Records

PEER_MARKS = {
    "llama.cpp -fa on": "L",
    "llama.cpp -fa off": "l",
    "ik_llama.cpp": "i",
    "ik_llama.cpp -rtr 1": "r",
}
ENOUGH_BANDWIDTH = 0.85

Row = list[str]


def table(header: Row, rows: Iterable[Row]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def mean_ratio(cells: list[Cell]) -> float:
    return statistics.geometric_mean(cell.ratio for cell in cells)


def mean_row(title: str, target: float, cells: list[Cell]) -> Row:
    ratios = [cell.ratio for cell in cells]
    figure = (
        f"{mean_ratio(cells):.2f}x ({len(cells)} cells, {min(ratios):.2f} to {max(ratios):.2f})"
    )
    return [title, f"{target}x", figure, verdict(mean_ratio(cells) >= target)]


def decode_row(title: str, target: float, cells: list[Cell]) -> Row:
    met = sum(cell.ratio >= target or (cell.share or 0) >= ENOUGH_BANDWIDTH for cell in cells)
    share = statistics.geometric_mean(cell.share or 0 for cell in cells)
    return [
        title,
        f"{target}x, or {ENOUGH_BANDWIDTH:.0%} of the bandwidth",
        f"{mean_ratio(cells):.2f}x and {share:.0%}; reached in {met} of {len(cells)} cells",
        verdict(met == len(cells)),
    ]


def floor_row(title: str, cells: list[Cell]) -> Row:
    def floor(cell: Cell) -> float:
        peer_share = (cell.share or 0) / cell.ratio
        return 0.97 if cell.phase == "decode" and peer_share > 0.9 else 1

    lowest = min(cell.ratio for cell in cells)
    is_met = all(cell.ratio >= floor(cell) for cell in cells)
    return [title, "1.0x", f"{lowest:.2f}x", verdict(is_met)]


def target_rows(cells: list[Cell]) -> list[Row]:
    four_bits, others = ["Q4_0", "Q4_K_M"], ["Q8_0", "F16"]
    converted = [*four_bits, "Q8_0", CONVERTED]
    targets = [
        (mean_row, "Prefill, quantized", 1.5, "prefill", False, [*four_bits, "Q8_0"]),
        (mean_row, "Prefill, F16", 1.3, "prefill", False, ["F16"]),
        (mean_row, "The same with `--quant q16`", 1.3, "prefill", False, [CONVERTED]),
        (decode_row, "Decode, four bits", 1.5, "decode", False, four_bits),
        (decode_row, "Decode, Q8_0 and F16", 1.25, "decode", False, others),
        (mean_row, "Prefill at depth", 1.7, "prefill", True, four_bits + others),
        (mean_row, "The same with F16 as Q16", 1.7, "prefill", True, converted),
        (mean_row, "Decode at depth", 1.7, "decode", True, four_bits + others),
    ]
    rows = []
    for make_row, title, target, phase, is_deep, kinds in targets:
        chosen = [
            cell
            for cell in cells
            if cell.phase == phase and (cell.case.depth > 0) == is_deep and cell.case.kind in kinds
        ]
        rows.append(make_row(title, target, chosen) if chosen else [title, "", "not measured", ""])

    floors = {"The lowest cell": four_bits + others, "The same with F16 as Q16": converted}
    for title, kinds in floors.items():
        if chosen := [cell for cell in cells if cell.case.kind in kinds]:
            rows.append(floor_row(title, chosen))
    return rows


def check_rows(results: Records) -> list[Row]:
    rows = []
    for name, check in CHECKS.items():
        target = check.form.format(check.least or check.most)
        target = target if check.least else f"under {target}"
        values = [record["value"] for record in results.find(what=name)]
        if not values:
            rows.append([check.title, target, "not measured", ""])
            continue
        median, least, most = (f(values) for f in (statistics.median, min, max))
        texts = [check.form.format(value) for value in (median, least, most)]
        figure = "{} ({} to {} in {} runs)".format(*texts, len(values))
        is_met = check.least <= median <= check.most
        rows.append([check.title, target, figure if values[1:] else texts[0], verdict(is_met)])

    ratios = [max(row["cold"], row["warm"]) / row["peer"] for row in results.find(what="memory")]
    figure = f"at most {max(ratios):.2f}x ({len(ratios)} files)" if ratios else "not measured"
    met = verdict(max(ratios) <= 1) if ratios else ""
    return [*rows, ["Peak memory over llama.cpp's", "1.0x or less", figure, met]]


def speed_text(speed: float) -> str:
    return f"{speed:.0f}" if speed >= 100 else f"{speed:.1f}"


def cell_columns(cell: Cell | None) -> Row:
    if not cell:
        return [""] * 4
    spread = f" ({min(cell.ratios):.2f} to {max(cell.ratios):.2f})" if cell.ratios[1:] else ""
    return [
        speed_text(cell.speed),
        f"{speed_text(cell.peer_speed)} {PEER_MARKS[cell.peer]}",
        f"**{cell.ratio:.2f}**{spread}",
        f"{cell.share:.0%}" if cell.share else "",
    ]


def speed_tables(cells: list[Cell]) -> Iterable[str]:
    header = ["Model", "Prefill", "Peer", "Ratio", "Of limit"]
    header += ["Decode", "Peer", "Ratio", "Of limit", "Pairs"]
    ordered = sorted(cells, key=lambda cell: (-cell.case.threads, cell.case.depth))
    for (threads, depth), part in groupby(ordered, lambda c: (c.case.threads, c.case.depth)):
        rows = []
        for case, found in groupby(part, lambda cell: cell.case):
            phases = {cell.phase: cell for cell in found}
            row = [f"{MODELS[case.model].title} {case.kind}"]
            row += cell_columns(phases.get("prefill")) + cell_columns(phases.get("decode"))
            rows.append([*row, str(min(len(cell.ratios) for cell in phases.values()))])
        yield f"### {threads} thread{'s' * (threads > 1)}, depth {depth}\n\n{table(header, rows)}"


def limits_table(results: Records) -> str:
    rows = []
    for threads in sorted({pair["threads"] for pair in results.find(what="pair")}):
        rows.append([str(threads)])
        for name in ("read", "f32", "int8"):
            pairs = results.find(what="pair", threads=threads)
            values = [pair["limits"].get(name, 0) / 1e9 for pair in pairs]
            median = statistics.median(values)
            rows[-1].append(f"{median:.0f} ({min(values):.0f} to {max(values):.0f})")
    return table(["Threads", "Read, GB/s", "f32, GOP/s", "int8, GOP/s"], rows)


def memory_table(results: Records) -> str:
    rows = [
        [f"{MODELS[row['model']].title} {row['kind']}"]
        + [f"{row[column] / 1e6:.0f}" for column in ("cold", "warm", "peer")]
        for row in results.find(what="memory")
    ]
    return table(["Peak MB", "Cold cache", "Warm cache", "llama.cpp"], rows)


def report(results: Records, cells: list[Cell]) -> str:
    marks = ", ".join(f"{mark} is `{name}`" for name, mark in PEER_MARKS.items())
    sections = [
        table(["Target", "Wanted", "Measured", ""], target_rows(cells) + check_rows(results))
    ]
    if cells:
        sections += [f"Speeds are tokens a second. After the peer's, {marks}."]
        sections += [*speed_tables(cells), f"### Limits\n\n{limits_table(results)}"]
    if results.find(what="memory"):
        sections += [f"### Memory\n\n{memory_table(results)}"]
    return "\n\n".join(sections)
