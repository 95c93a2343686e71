"""The README's chart. It has no background, and its colours suit a light page and a dark one."""

from llm.cells import SIZES, Cell
from llm.files import MODELS

TEXT, PEER, GAIN = "#768390", "#8b949e", "#2f81f7"
LABELS, PANEL, TOP, ROW, BAR, GAP = 196, 172, 84, 21, 13, 10


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{content}</text>'


def bar(x: float, y: float, width: float, style: str) -> str:
    return f'<rect x="{x:.1f}" y="{y - 11:.0f}" width="{width:.1f}" height="{BAR}" {style}/>'


def draw_cell(cell: Cell, x: float, y: float, unit: float) -> list[str]:
    return [
        bar(x, y, unit * min(cell.ratio, 1), f'fill="{PEER}" opacity="0.4"'),
        bar(x + unit, y, unit * max(cell.ratio - 1, 0), f'fill="{GAIN}"'),
        text(x + unit * max(cell.ratio, 1) + 5, y, f"{cell.ratio:.2f}×", 'font-size="12"'),
    ]


def chart(every_cell: list[Cell]) -> str:
    """Draws the cells that have the most threads."""
    threads = max(cell.case.threads for cell in every_cell)
    cells = [cell for cell in every_cell if cell.case.threads == threads]
    unit = (PANEL - 52) / max(1, *(cell.ratio for cell in cells))
    depths = sorted({cell.case.depth for cell in cells})
    panels = [(depth, phase) for depth in depths for phase in SIZES]

    title = "Trivet's speed over that of llama.cpp or ik_llama.cpp, whichever is faster"
    parts = [
        text(0, 18, title, 'font-size="16" font-weight="600"'),
        text(0, 38, f"On {threads} thread{'s' * (threads > 1)}. Grey is the peer's speed."),
    ]
    for index, (depth, phase) in enumerate(panels):
        heading = phase.title() + (f" at depth {depth}" if depth else "")
        parts.append(text(LABELS + index * PANEL, TOP - 16, heading, 'font-weight="600"'))

    y = TOP - ROW
    for model in dict.fromkeys(cell.case.model for cell in cells):
        y += GAP
        parts.append(text(0, y + ROW, MODELS[model].title, 'font-weight="600"'))
        for kind in dict.fromkeys(cell.case.kind for cell in cells if cell.case.model == model):
            y += ROW
            parts.append(text(LABELS - 10, y, kind, 'font-size="12" text-anchor="end"'))
            for cell in cells:
                if (cell.case.model, cell.case.kind) == (model, kind):
                    x = LABELS + panels.index((cell.case.depth, cell.phase)) * PANEL
                    parts += draw_cell(cell, x, y, unit)

    size = f'viewBox="0 0 {LABELS + 4 * PANEL} {y + GAP}" width="{LABELS + 4 * PANEL}"'
    font = 'font-family="system-ui, Helvetica, Arial, sans-serif" font-size="13"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font} fill="{TEXT}" role="img">'
    return "\n".join([head, f"<title>{title}</title>", *parts, "</svg>\n"])
