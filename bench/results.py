"""The results file: each suite's samples and tables, saved as they come, and shown as Markdown."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict

from machine import GIB, MIB

Sample = dict[str, float]
Row = dict[str, str]


class Table(TypedDict):
    note: str
    # By a key, so that measuring a case again replaces its row.
    rows: dict[str, Row]


class Suite(TypedDict):
    setting: str
    samples: dict[str, dict[str, list[Sample]]]
    tables: dict[str, Table]


def load(path: Path) -> dict[str, Suite]:
    suites: dict[str, Suite] = json.loads(path.read_text())
    return suites


def save(path: Path, suites: dict[str, Suite]) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(suites, indent=1) + "\n")
    partial.replace(path)


class Sheet:
    """One suite's part of the results file."""

    def __init__(self, path: Path, suites: dict[str, Suite], name: str) -> None:
        self.path, self.suites, self.name = path, suites, name

    @property
    def suite(self) -> Suite:
        return self.suites[self.name]

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Lets another process fill a copy of this sheet, and then takes in what it saved."""
        save(self.path, self.suites)
        try:
            yield
        finally:
            self.suites |= load(self.path)

    def record(self, case: str, samples: dict[str, list[Sample]]) -> None:
        self.suite["samples"][case] = samples
        save(self.path, self.suites)

    def begin(self, title: str, note: str) -> None:
        """Names the table that the next rows go to."""
        self.table = self.suite["tables"].setdefault(title, {"note": note, "rows": {}})

    def add(self, key: str, row: Row) -> None:
        self.table["rows"][key] = row
        save(self.path, self.suites)


def markdown(name: str, suite: Suite) -> str:
    parts = [f"## {name}", suite["setting"]]
    for title, table in suite["tables"].items():
        if rows := list(table["rows"].values()):
            columns = list(dict.fromkeys(column for row in rows for column in row))
            body = [[row.get(column, "") for column in columns] for row in rows]
            lines = [
                f"| {' | '.join(cells)} |" for cells in (columns, ["---"] * len(columns), *body)
            ]
            parts += [f"### {title}", table["note"], "\n".join(lines)]
    return "\n\n".join(parts) + "\n"


def size(size_bytes: float) -> str:
    if size_bytes >= 1000 * MIB:
        return f"{size_bytes / GIB:.3g} GiB"
    return f"{size_bytes / MIB:.3g} MiB"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.2f} s"


def ratio(numerator: float, denominator: float) -> str:
    return f"{numerator / denominator:.2f}"
