"""Runs contestants in turn, so that a slow minute of the machine falls on all of them."""

import os
import statistics
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from process import Failure
from results import Sample, Sheet
from rig import Rig


@dataclass(frozen=True)
class Contestant:
    run: Callable[[], Sample]
    check: Callable[[], None] | None = None
    # The file, or the folder of them, that is dropped from the page cache first.
    cold: Path | None = None
    # A slow peer runs only --slow-repeats times. If it gives up, the race goes on without it.
    is_slow: bool = False
    # Otherwise only its first output is checked.
    is_always_checked: bool = False


@dataclass(frozen=True)
class Score:
    samples: list[Sample]

    def median(self, measure: str) -> float:
        return statistics.median(sample[measure] for sample in self.samples)

    @property
    def seconds(self) -> float:
        return self.median("seconds")


def race(
    rig: Rig, sheet: Sheet, case: str, contestants: Mapping[str, Contestant], repeats: int
) -> dict[str, Score]:
    """Runs each contestant `repeats` times, unless --repeats says otherwise."""
    samples: dict[str, list[Sample]] = {}
    for turn in range(rig.repeats(repeats)):
        for name, contestant in contestants.items():
            if contestant.is_slow and turn >= rig.options.slow_repeats:
                continue
            rig.clear()
            if contestant.cold:
                evict(contestant.cold)
            try:
                sample = contestant.run()
            except Failure as failure:
                if not contestant.is_slow:
                    raise
                print(f"{case}: {name} FAILED: {failure}", file=sys.stderr)
                continue
            print(f"{case}: {name}: {sample['seconds']:.3f} s", file=sys.stderr)
            if contestant.check and (turn == 0 or contestant.is_always_checked):
                contestant.check()
            samples.setdefault(name, []).append(sample)
        sheet.record(case, samples)
    rig.clear()
    return {name: Score(taken) for name, taken in samples.items()}


def evict(path: Path) -> None:
    for each in path.iterdir() if path.is_dir() else [path]:
        with each.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
