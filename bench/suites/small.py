"""Small inputs, and the Quickmerge paper's own experiment and splitters."""

from contestants import numpy, qmsort
from inputs import prepare
from layouts import dtype_of
from machine import MIB
from race import race
from results import Sheet, duration, size
from rig import Rig

# Xavier and Camargo's seconds, by the power of two of the integers and by the ranks.
PAPER = {18: {2: 0.694, 4: 0.985}, 19: {2: 0.811, 4: 1.321}, 20: {2: 3.21, 4: 3.5}}


def run(rig: Rig, sheet: Sheet) -> None:
    one_process(rig, sheet)
    paper(rig, sheet)
    splitters(rig, sheet)


def one_process(rig: Rig, sheet: Sheet) -> None:
    note = "Cold cache, output fsynced; medians. qmsort's start-up counts, and Python's does not."
    sheet.begin("2^20 integers as one process", note)
    for layout in filter(rig.wants, ("i32", "i64")):
        task = prepare(rig, layout, dtype_of(layout).itemsize << 20)
        contestants = {"qmsort": qmsort(rig, task), "numpy": numpy(rig, task)}
        scores = race(rig, sheet, layout, contestants, repeats=11)
        sheet.add(layout, {"type": layout} | {n: duration(s.seconds) for n, s in scores.items()})


def paper(rig: Rig, sheet: Sheet) -> None:
    note = "Uniform i32, file to file. The paper's times come from its own, older machines."
    sheet.begin("The paper's table", note)
    for power, published in PAPER.items():
        if not rig.wants(case := f"2^{power}"):
            continue
        task = prepare(rig, "i32", 4 << power)
        contestants = {f"{ranks} ranks": qmsort(rig, task, ranks=ranks) for ranks in published}
        scores = race(rig, sheet, case, contestants, repeats=3)
        for ranks, score in zip(published, scores.values(), strict=True):
            row = {
                "integers": case,
                "ranks": str(ranks),
                "the paper": duration(published[ranks]),
                "qmsort": duration(score.median("job_seconds")),
                "with mpirun's start-up": duration(score.seconds),
            }
            sheet.add(f"{case} on {ranks}", row)


def splitters(rig: Rig, sheet: Sheet) -> None:
    size_bytes = rig.scaled(256 * MIB)
    note = f"{size(size_bytes)} of u64 on 4 ranks of 32 MiB. An equal share of the output is 25%."
    sheet.begin("The paper's splitters against exact ones", note)
    for pattern in filter(rig.wants, ("uniform", "zipf", "staggered", "sorted")):
        task = prepare(rig, "u64", size_bytes, pattern)
        contestants = {
            rule: qmsort(rig, task, "-S", "32M", "--splitters", rule, ranks=4)
            for rule in ("exact", "first-rank")
        }
        row = {"pattern": pattern}
        for rule, score in race(rig, sheet, pattern, contestants, repeats=3).items():
            row[f"{rule}: time"] = duration(score.seconds)
            row[f"{rule}: largest share"] = f"{score.median('largest_share'):.1%}"
        sheet.add(pattern, row)
