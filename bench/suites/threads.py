"""What would limit a rank on many cores: the cost of many threads, and the busiest of them."""

import os
import statistics
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from check import check_output
from contestants import qmsort_command, qmsort_sample, read_report
from inputs import Task, prepare
from machine import GIB
from process import Blow, Process, execute
from race import Contestant, race
from results import Sample, Sheet, duration, ratio, size
from rig import Rig

FEW, MANY = 2, 64

# The layout, the pattern and the mode.
CASES = {
    "uniform u64": ("u64", "uniform", "sort"),
    "16-byte records": ("kv16", "uniform", "sort"),
    "zipf u64, --count": ("u64", "zipf", "count"),
}

# A thread's work after its last reading is missed, and each reading takes from the same cores.
POLL_SECONDS = 0.02

NOTE = (
    "One process with -S 8G, cold cache; medians of alternating runs. The times are processor "
    f"time. The other columns are of --threads {MANY}: the workers that it started, and its "
    f"threads' shares, read from /proc every {POLL_SECONDS * 1000:.0f} ms. What a thread does "
    "after its last reading is not seen. The bound is the work of the timed tasks over their "
    "longest chain, in further runs with --trace."
)


class Census:
    """The processor time of each thread of one process, as last read."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.busiest_seconds, self.busiest_name = 0.0, ""

    def follow(self, process: Process) -> None:
        while process.returncode is None:
            # The process, or any of its threads, may end at any moment.
            with suppress(FileNotFoundError, ProcessLookupError):
                for thread in os.listdir(f"/proc/{process.pid}/task"):
                    with suppress(FileNotFoundError, ProcessLookupError):
                        self.read(str(process.pid), thread)
            time.sleep(POLL_SECONDS)

    def read(self, pid: str, thread: str) -> None:
        folder = f"/proc/{pid}/task/{thread}"
        with open(f"{folder}/schedstat", "rb", buffering=0) as file:
            self.seconds[thread] = seconds = int(file.read(64).split()[0]) / 1e9
        if seconds > self.busiest_seconds:
            # Unnamed threads inherit the name of the main one.
            name = "main" if thread == pid else Path(folder, "comm").read_text().strip()
            self.busiest_seconds, self.busiest_name = seconds, name


def run(rig: Rig, sheet: Sheet) -> None:
    size_bytes = rig.scaled(2 * GIB)
    sheet.begin("Many threads", f"{size(size_bytes)}. {NOTE}")
    for case in filter(rig.wants, CASES):
        layout, pattern, mode = CASES[case]
        compare(rig, sheet, case, prepare(rig, layout, size_bytes, pattern, mode))


def compare(rig: Rig, sheet: Sheet, case: str, task: Task) -> None:
    busiest_names: dict[int, list[str]] = {FEW: [], MANY: []}

    def watch(threads: int) -> Sample:
        census = Census()
        command = qmsort_command(rig, task, "--threads", str(threads), "-S", "8G")
        outcome = execute(command, blow=Blow(0, census.follow))
        busiest_names[threads].append(census.busiest_name)
        return qmsort_sample(rig, outcome) | {
            "workers": read_report(rig, outcome)["per_rank"][0]["threads"],
            "busiest_share": census.busiest_seconds / outcome.cpu_seconds,
            "own_share": next(iter(census.seconds.values())) / outcome.cpu_seconds,
            "seen_share": sum(census.seconds.values()) / outcome.cpu_seconds,
        }

    def time_tasks() -> Sample:
        trace = ["--trace", str(rig.output.with_name("trace.json"))]
        outcome = execute(qmsort_command(rig, task, "--threads", str(MANY), "-S", "8G", *trace))
        bound = read_report(rig, outcome)["per_rank"][0]["parallelism"]
        return qmsort_sample(rig, outcome) | {"bound": bound}

    check = partial(check_output, rig, task)
    contestants = {
        f"{threads} threads": Contestant(partial(watch, threads), check, task.path)
        for threads in (FEW, MANY)
    }
    contestants["timed tasks"] = Contestant(time_tasks, check, task.path)
    few, many, timed = race(rig, sheet, case, contestants, repeats=3).values()
    row = {
        "input": case,
        f"{FEW} threads": duration(few.median("cpu_seconds")),
        f"{MANY} threads": duration(many.median("cpu_seconds")),
        "ratio": ratio(many.median("cpu_seconds"), few.median("cpu_seconds")),
        "workers": f"{many.median('workers'):.0f}",
        "busiest thread": statistics.mode(busiest_names[MANY]),
        "its share": f"{many.median('busiest_share'):.1%}",
        "the rank's own thread": f"{many.median('own_share'):.1%}",
        "bound": f"{timed.median('bound'):.0f}",
        "seen in all": f"{many.median('seen_share'):.0%}",
    }
    sheet.add(case, row)
