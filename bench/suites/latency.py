"""What a filesystem's latency costs, and how often a rank syncs."""

from collections import Counter
from dataclasses import replace

from check import discard
from contestants import qmsort
from inputs import Task, prepare
from machine import GIB
from process import Failure
from race import Contestant, Score, race
from results import Row, Sample, Sheet, duration, ratio, size
from rig import HOME, Rig

LIBRARY = HOME / "delay.so"
DELAY_MS = 5
PLAIN, DELAYED = "no delay", f"{DELAY_MS} ms a call"

NOTE = (
    "Uniform u64 with no options, cold cache; medians of alternating runs. A preloaded library "
    f"adds {DELAY_MS} ms, or nothing, to every read, write, sync and stat of the job's files, and "
    "to every madvise that loads mapped pages which are not cached. It cannot see raw system "
    "calls or plain page faults, and leaves open, rename and unlink as they are. The calls and "
    "syncs are those of the delayed job's busiest rank, and the rate is over the report's seconds."
)


def run(rig: Rig, sheet: Sheet) -> None:
    if not LIBRARY.exists():
        raise Failure(f"there is no {LIBRARY}: run `make peers`")
    sheet.begin("Latency", NOTE)
    for ranks in (1, 4):
        compare(rig, sheet, rig.scaled(2 * GIB), ranks)
    long_job(rig, sheet, rig.scaled(8 * GIB))


def compare(rig: Rig, sheet: Sheet, size_bytes: int, ranks: int) -> None:
    if not rig.wants(case := f"{size(size_bytes)}, ranks: {ranks}"):
        return
    task = prepare(rig, "u64", size_bytes)
    contestants = {PLAIN: slowed(rig, task, 0, ranks), DELAYED: slowed(rig, task, DELAY_MS, ranks)}
    plain, delayed = race(rig, sheet, case, contestants, repeats=3).values()
    row = {
        "job": case,
        PLAIN: duration(plain.seconds),
        DELAYED: duration(delayed.seconds),
        "ratio": ratio(delayed.seconds, plain.seconds),
    }
    sheet.add(case, row | describe_calls(delayed))


def long_job(rig: Rig, sheet: Sheet, size_bytes: int) -> None:
    """Here the syncs that begin and end every job weigh little."""
    if not rig.wants(case := f"{size(size_bytes)}, ranks: 1"):
        return
    task = prepare(rig, "u64", size_bytes)
    (delayed,) = race(rig, sheet, case, {DELAYED: slowed(rig, task, DELAY_MS)}, repeats=1).values()
    sheet.add(case, {"job": case, DELAYED: duration(delayed.seconds)} | describe_calls(delayed))
    discard(rig, task)


def describe_calls(score: Score) -> Row:
    return {
        "calls": f"{score.median('calls'):,.0f}",
        "syncs": f"{score.median('syncs'):,.0f}",
        "syncs a second": f"{score.median('syncs_per_second'):.2f}",
        "runs": str(len(score.samples)),
    }


def slowed(rig: Rig, task: Task, delay_ms: int, ranks: int = 1) -> Contestant:
    log = rig.scratch / "calls.log"
    wrapper = [
        "env",
        f"LD_PRELOAD={LIBRARY}",
        f"DELAY_FOLDER={rig.data}",
        f"DELAY_MICROSECONDS={delay_ms * 1000}",
        f"DELAY_LOG={log}",
    ]
    contestant = qmsort(rig, task, ranks=ranks, wrapper=wrapper)

    def run() -> Sample:
        sample = contestant.run()
        calls = [line.split() for line in log.read_text().splitlines()]
        syncs = Counter(pid for pid, call in calls if call in ("fsync", "fdatasync"))
        if len(syncs) < ranks:
            raise Failure(f"{LIBRARY} saw no sync by some rank: are they raw system calls?")
        return sample | {
            "calls": max(Counter(pid for pid, _ in calls).values()),
            "syncs": max(syncs.values()),
            "syncs_per_second": max(syncs.values()) / sample["job_seconds"],
        }

    return replace(contestant, run=run)
