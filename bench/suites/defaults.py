"""Whether a user who gives no options loses anything."""

from contestants import qmsort
from inputs import prepare
from machine import GIB, MIB
from race import race
from results import Sheet, duration, ratio, size
from rig import Rig


def run(rig: Rig, sheet: Sheet) -> None:
    sheet.begin("No options against -S 128M", "Uniform u64, one process, cold cache; medians.")
    for size_bytes in map(rig.scaled, (MIB, 16 * MIB, 128 * MIB, 512 * MIB, 2 * GIB, 8 * GIB)):
        if not rig.wants(case := size(size_bytes)):
            continue
        task = prepare(rig, "u64", size_bytes)
        contestants = {"no options": qmsort(rig, task), "-S 128M": qmsort(rig, task, "-S", "128M")}
        scores = race(rig, sheet, case, contestants, repeats=9 if size_bytes < GIB else 3)
        free, held = scores.values()
        row = {
            "input": case,
            **{name: duration(score.seconds) for name, score in scores.items()},
            "ratio": ratio(free.seconds, held.seconds),
            "peak RSS with no options": size(free.median("peak_rss_bytes")),
            "runs": str(len(free.samples)),
        }
        sheet.add(case, row)
