"""Large inputs, and many ranks."""

from ballast import ballast
from check import discard
from contestants import qmsort
from inputs import Task, prepare
from machine import GIB, proc_bytes
from race import Score, race
from results import Row, Sheet, duration, ratio, size
from rig import Rig

# What the ballast leaves: room for the sort, and half the file's size.
FREE_BYTES = 2 * GIB


def run(rig: Rig, sheet: Sheet) -> None:
    sheet.begin("Large inputs", "One process with -S 256M, uniform keys, cold cache, verified.")
    parts = {"scaling": scaling, "u8": many_records, "ballast": beyond_memory, "rounds": rounds}
    for name in filter(rig.wants, parts):
        parts[name](rig, sheet)


def describe(name: str, task: Task, score: Score) -> Row:
    return {
        "input": name,
        "size": size(task.size_bytes),
        "time": duration(score.seconds),
        "rate": f"{size(task.size_bytes / score.seconds)}/s",
        "peak RSS": size(score.median("peak_rss_bytes")),
        "runs": str(len(score.samples)),
    }


def scaling(rig: Rig, sheet: Sheet) -> None:
    counts = rig.scaled(10**8), rig.scaled(10**9)
    tasks = {f"{count:,} u64": prepare(rig, "u64", 8 * count) for count in counts}
    contestants = {name: qmsort(rig, task, "-S", "256M") for name, task in tasks.items()}
    scores = race(rig, sheet, "scaling", contestants, repeats=3)
    tenth = next(iter(scores.values()))
    for name, score in scores.items():
        growth = {"over the first": ratio(score.seconds, tenth.seconds)}
        sheet.add(name, describe(name, tasks[name], score) | growth)
        discard(rig, tasks[name])


def alone(rig: Rig, sheet: Sheet, case: str, name: str, task: Task) -> None:
    scores = race(rig, sheet, case, {name: qmsort(rig, task, "-S", "256M")}, repeats=1)
    sheet.add(case, describe(name, task, scores[name]))


def many_records(rig: Rig, sheet: Sheet) -> None:
    count = rig.scaled(4_400_000_000)
    task = prepare(rig, "u8", count)
    alone(rig, sheet, "u8", f"{count:,} u8", task)
    discard(rig, task)


def beyond_memory(rig: Rig, sheet: Sheet) -> None:
    task = prepare(rig, "u64", rig.scaled(2 * FREE_BYTES))
    with ballast(rig.scaled(proc_bytes("meminfo", "MemAvailable") - FREE_BYTES)):
        free = size(proc_bytes("meminfo", "MemAvailable"))
        alone(rig, sheet, "ballast", f"u64, with {free} of memory free", task)


def rounds(rig: Rig, sheet: Sheet) -> None:
    task = prepare(rig, "u64", rig.scaled(2 * GIB))
    note = f"{size(task.size_bytes)} of uniform u64 with 256 MiB in all, cold cache; medians."
    sheet.begin("Ranks and rounds", note)
    contestants = {"2 ranks, 1 round": qmsort(rig, task, "-S", "128M", ranks=2)}
    for count, name in enumerate(("1 round", "2 rounds", "3 rounds"), 1):
        options = "-S", "32M", "--rounds", str(count)
        contestants[f"8 ranks, {name}"] = qmsort(rig, task, *options, ranks=8)
    scores = race(rig, sheet, "rounds", contestants, repeats=3)
    pair = next(iter(scores.values()))
    for name, score in scores.items():
        row = {
            "job": name,
            "time": duration(score.seconds),
            "over 2 ranks": ratio(score.seconds, pair.seconds),
            "runs": str(len(score.samples)),
        }
        sheet.add(name, row)
