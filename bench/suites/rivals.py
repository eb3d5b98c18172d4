"""qmsort beside every peer and the disk, on 2 GiB in 256 MiB: plain values, and records."""

from contestants import disk, duckdb, numpy, qmsort, stxxl
from inputs import Task, prepare
from machine import GIB
from race import race
from results import Sheet, duration, ratio, size
from rig import Rig

OURS = "qmsort, one process"
DISK = "the disk's two passes"

NOTE = (
    "File to file with 256 MiB of memory in all, cold cache, output fsynced and checked. Medians of "
    "alternating runs; the slowest peers run fewer times. qmsort is timed from the start of its "
    "process or launcher, and the peers from the inside. The RSS of ranks is their sum."
)


def headline(rig: Rig, sheet: Sheet) -> None:
    sheet.begin("Plain values", NOTE)
    for layout in ("u64", "u32"):
        compare(rig, sheet, f"uniform {layout}", layout)


def records(rig: Rig, sheet: Sheet) -> None:
    runs = "The disk's runs have the output's size, or for --argsort 12 bytes a key."
    sheet.begin("Records, counts and positions", f"{NOTE} {runs}")
    compare(rig, sheet, "16-byte records with u64 keys", "kv16")
    compare(rig, sheet, "100-byte records with 10-byte keys", "r100")
    compare(rig, sheet, "zipf u64, --count", "u64", "zipf", "count")
    compare(rig, sheet, "uniform u64, --argsort", "u64", mode="argsort")


def compare(
    rig: Rig, sheet: Sheet, name: str, layout: str, pattern: str = "uniform", mode: str = "sort"
) -> None:
    case = f"{size(rig.scaled(2 * GIB))} of {name}"
    if rig.wants(case):
        tabulate(rig, sheet, case, prepare(rig, layout, rig.scaled(2 * GIB), pattern, mode))


def tabulate(rig: Rig, sheet: Sheet, case: str, task: Task) -> None:
    contestants = {
        OURS: qmsort(rig, task, "-S", "256M"),
        "qmsort, 2 ranks": qmsort(rig, task, "-S", "128M", ranks=2),
        DISK: disk(rig, task),
        "numpy, unlimited memory": numpy(rig, task),
        "STXXL with vqsort runs": stxxl(rig, task, "vqsort"),
        "STXXL": stxxl(rig, task, "own"),
        "DuckDB": duckdb(rig, task),
    }
    if task.layout == "r100":
        # vqsort has no records this wide.
        del contestants["STXXL with vqsort runs"]
    scores = race(rig, sheet, case, contestants, repeats=3)
    for name, score in scores.items():
        row = {
            "input": case if name == OURS else "",
            "sorter": name,
            "time": duration(score.seconds),
            "over qmsort": ratio(score.seconds, scores[OURS].seconds),
            "over the disk": ratio(score.seconds, scores[DISK].seconds),
            "peak RSS": size(score.median("peak_rss_bytes")),
            "runs": str(len(score.samples)),
        }
        sheet.add(f"{case}: {name}", row)
    if rig.options.slow_repeats:
        for name in contestants.keys() - scores.keys():
            sheet.add(f"{case}: {name}", {"sorter": name, "time": "failed"})
