"""Types, patterns, modes, sizes and interfaces, each beside numpy: a search for the worst case."""

import statistics
from argparse import ArgumentParser
from collections import defaultdict
from dataclasses import dataclass
from itertools import product

from check import discard
from contestants import library, numpy, qmsort
from inputs import MODELS, PATTERNS, can_prepare, prepare
from race import Contestant, race
from results import Sheet, duration, size
from rig import Rig

AXES = {
    "types": "u64,u8,u16,u32,i64,f32,f64",
    "patterns": ",".join([*PATTERNS, "library", *MODELS]),
    "modes": "sort,unique,count,argsort",
    "sizes": "64M,1M,2G",
    "interfaces": "plain,launcher,library",
}
# Shown for each size, or the smallest would take every place.
WORST_COUNT = 4


@dataclass(frozen=True)
class Cell:
    # The type, mode and size.
    work: str
    size_bytes: int
    pattern: str
    interface: str
    seconds: float
    numpy_seconds: float

    @property
    def speed(self) -> float:
        return self.numpy_seconds / self.seconds


def add_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the wide suite", "The first of each list is its base.")
    for axis, values in AXES.items():
        group.add_argument(
            f"--{axis}",
            type=lambda text: text.split(","),
            default=values,
            help=f"default: {values}",
        )
    meaning = "how many of type, pattern, mode and size leave their base at once (default: 2)"
    group.add_argument("--vary", type=int, default=2, metavar="N", help=meaning)


def run(rig: Rig, sheet: Sheet) -> None:
    options = rig.options
    axes = options.types, options.modes, options.sizes, options.patterns
    groups: dict[tuple[str, str, int], list[str]] = defaultdict(list)
    for choice in product(*axes):
        layout, mode, amount, pattern = choice
        size_bytes = rig.scaled(int(amount[:-1]) << 10 * (1 + "KMG".index(amount[-1].upper())))
        departures = sum(value != axis[0] for value, axis in zip(choice, axes, strict=True))
        if departures <= options.vary and can_prepare(layout, size_bytes, pattern):
            groups[layout, mode, size_bytes].append(pattern)
    cells = [
        cell for work, patterns in groups.items() for cell in measure(rig, sheet, *work, patterns)
    ]
    sheet.suite["tables"].clear()
    tabulate_worst(sheet, cells)
    tabulate_patterns(sheet, cells)


def measure(
    rig: Rig, sheet: Sheet, layout: str, mode: str, size_bytes: int, patterns: list[str]
) -> list[Cell]:
    """One race for all the patterns, since they are compared with each other too."""
    if not rig.wants(work := f"{size(size_bytes)} of {layout}, {mode}"):
        return []
    tasks = {pattern: prepare(rig, layout, size_bytes, pattern, mode) for pattern in patterns}
    interfaces = [name for name in rig.options.interfaces if name != "library" or mode == "sort"]
    contestants: dict[str, Contestant] = {}
    for pattern, task in tasks.items():
        ways = {
            "plain": qmsort(rig, task),
            "launcher": qmsort(rig, task, ranks=2),
            "library": library(rig, task),
            "numpy": numpy(rig, task),
        }
        contestants |= {f"{pattern}, {name}": ways[name] for name in [*interfaces, "numpy"]}
    scores = race(rig, sheet, work, contestants, repeats=3)
    for pattern in set(tasks) - {"uniform"}:
        discard(rig, tasks[pattern])

    def seconds(pattern: str, way: str) -> float:
        return scores[f"{pattern}, {way}"].median("job_seconds" if way == "launcher" else "seconds")

    return [
        Cell(work, size_bytes, pattern, way, seconds(pattern, way), seconds(pattern, "numpy"))
        for pattern, way in product(patterns, interfaces)
    ]


def tabulate_worst(sheet: Sheet, cells: list[Cell]) -> None:
    sheet.begin(
        "The worst cells of each size",
        "No options, cold cache, output fsynced and checked. The launcher's 2 ranks are timed "
        "without its start-up, and numpy without Python's; one process is timed with its own.",
    )
    for size_bytes in sorted({cell.size_bytes for cell in cells}):
        ranked = sorted((c for c in cells if c.size_bytes == size_bytes), key=lambda c: c.speed)
        speeds = [cell.speed for cell in ranked]
        summary = {
            "work": f"**all {len(ranked)} cells of {size(size_bytes)}**",
            "pattern": "",
            "interface": "",
            "qmsort": f"slower in {sum(speed < 1 for speed in speeds)}",
            "numpy": "",
            "numpy over qmsort": f"median {statistics.median(speeds):.2f}",
        }
        sheet.add(str(size_bytes), summary)
        for place, cell in enumerate(ranked[:WORST_COUNT]):
            times = duration(cell.seconds), duration(cell.numpy_seconds), f"{cell.speed:.2f}"
            row = zip(summary, (cell.work, cell.pattern, cell.interface, *times), strict=True)
            sheet.add(f"{size_bytes}, {place}", dict(row))


def tabulate_patterns(sheet: Sheet, cells: list[Cell]) -> None:
    note = "A cell's time over that of the same cell with uniform keys. `library` is the largest "
    note += "shared library in /usr/lib; timestamps, k-mers and edges come from models."
    sheet.begin("What each pattern costs", note)
    uniform = {(c.work, c.interface): c.seconds for c in cells if c.pattern == "uniform"}
    costs: dict[str, list[tuple[float, str]]] = defaultdict(list)
    for cell in cells:
        if cell.pattern != "uniform" and (base := uniform.get((cell.work, cell.interface))):
            costs[cell.pattern].append((cell.seconds / base, f"{cell.work}, {cell.interface}"))
    for pattern, each in costs.items():
        worst, where = max(each)
        row = {
            "pattern": pattern,
            "cells": str(len(each)),
            "median": f"{statistics.median(cost for cost, _ in each):.2f}",
            "worst": f"{worst:.2f}",
            "worst cell": where,
        }
        sheet.add(pattern, row)
