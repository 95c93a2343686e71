"""The README and the pages of the manual, taken apart into prose and blocks of code."""

import re
from dataclasses import dataclass

from harness import ROOT

PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass
class Block:
    page: str
    line: int
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def blocks(language, pages=PAGES):
    texts = {name_of(page): page.read_text(encoding="utf-8") for page in pages}
    return [
        Block(name, text.count("\n", 0, match.start(2)) + 1, match[2])
        for name, text in texts.items()
        for match in FENCE.finditer(text)
        if match[1] == language
    ]
