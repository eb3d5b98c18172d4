"""What showing progress costs, and how good its estimate is."""

import re
from dataclasses import replace
from functools import partial

from contestants import qmsort, qmsort_command, qmsort_sample
from inputs import Task, prepare
from machine import GIB
from process import execute
from race import race
from results import Sample, Sheet, duration, ratio, size
from rig import Rig

LINE = re.compile(r"(\d+)% .* ([\d.]+) (s|min|h) left")
UNIT_SECONDS = {"s": 1, "min": 60, "h": 3600}
BUDGET = "-S", "256M"


def watch(rig: Rig, task: Task) -> Sample:
    """Notes the line of progress nearest to halfway. A job may be too short to print one."""
    outcome = execute(qmsort_command(rig, task, *BUDGET, "--progress", "lines"))
    estimates = [
        {
            "percent": float(found[1]),
            "said_seconds": float(found[2]) * UNIT_SECONDS[found[3]],
            "left_seconds": outcome.seconds - moment,
        }
        for moment, line in outcome.lines
        if (found := LINE.search(line))
    ]
    nearest = min(estimates, key=lambda estimate: abs(estimate["percent"] - 50), default=None)
    return qmsort_sample(rig, outcome) | (nearest or {})


def run(rig: Rig, sheet: Sheet) -> None:
    task = prepare(rig, "u64", rig.scaled(2 * GIB))
    quiet = qmsort(rig, task, *BUDGET, "-q")
    contestants = {
        "-q": quiet,
        "--progress lines": replace(quiet, run=partial(watch, rig, task)),
        "--progress bar": qmsort(rig, task, *BUDGET, "--progress", "bar"),
    }
    scores = race(rig, sheet, "progress", contestants, repeats=5)
    note = f"{size(task.size_bytes)} of uniform u64, one process with -S 256M, cold cache; medians."
    sheet.begin("The cost of progress", note)
    for name, score in scores.items():
        times = [sample["seconds"] for sample in score.samples]
        row = {
            "option": f"`{name}`",
            "time": duration(score.seconds),
            "range": f"{duration(min(times))} to {duration(max(times))}",
            "over -q": ratio(score.seconds, scores["-q"].seconds),
            "CPU over -q": ratio(score.median("cpu_seconds"), scores["-q"].median("cpu_seconds")),
        }
        sheet.add(name, row)
    sheet.begin("The time left at halfway", "The line nearest to 50% in each run.")
    for turn, sample in enumerate(scores["--progress lines"].samples):
        if "percent" in sample:
            row = {
                "at": f"{sample['percent']:.0f}%",
                "estimate": duration(sample["said_seconds"]),
                "real": duration(sample["left_seconds"]),
                "error": f"{sample['said_seconds'] / sample['left_seconds'] - 1:+.0%}",
            }
            sheet.add(str(turn), row)
