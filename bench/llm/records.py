"""Measurements, a line of JSON each. They are appended as they are made, so a run can resume."""

import json
from pathlib import Path
from typing import Any

Record = dict[str, Any]


class Records:
    def __init__(self, path: Path) -> None:
        self.path = path
        lines = path.read_text().splitlines() if path.exists() else []
        self.all: list[Record] = [json.loads(line) for line in lines]

    def add(self, **record: object) -> None:
        self.all.append(record)
        with self.path.open("a") as file:
            print(json.dumps(record), file=file)

    def find(self, **wanted: object) -> list[Record]:
        return [row for row in self.all if wanted.items() <= row.items()]
