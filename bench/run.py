"""Measures qmsort, and writes results.json, results.md and headline.svg.

Run it with target/venv/bin/python, which `make peers` makes. A suite replaces its own
earlier results and keeps the others; with no suite, the tables and the chart are written again.
"""

import argparse
import os
import sys
from importlib.metadata import version
from pathlib import Path

import chart
import machine
from process import Failure
from results import Sheet, Suite, load, markdown, save
from rig import HOME, ROOT, Rig
from suites import SUITES, wide


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of: {', '.join(SUITES)}")
    add("--repeats", type=int, help="runs of each contestant (default: the suite's own)")
    add("--slow-repeats", type=int, default=1, help="most runs of the slow peers (default: 1)")
    add("--only", metavar="REGEX", help="measure the cases that match, and keep the other rows")
    add("--shrink", type=int, default=1, metavar="N", help="divide sizes by N, to try the harness")
    data = os.environ.get("QMSORT_BENCH_DATA", HOME / "data")
    add("--data", default=data, metavar="DIR", help="on the disk to measure ($QMSORT_BENCH_DATA)")
    add("--programs", default=ROOT / "target/release", metavar="DIR", help="qmsort and its tools")
    add("--before", type=Path, metavar="FILE", help="an earlier qmsort, for the suite builds")
    add("--kernels", metavar="FILE", help="bench/kernels.rs, built (default: cargo builds it)")
    add("--results", type=Path, default=HOME / "results", metavar="DIR", help="where they go")
    add("--merge", type=Path, action="append", default=[], metavar="JSON", help="take its suites")
    wide.add_options(parser)
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no suite is named {unknown.pop()}; there are {', '.join(SUITES)}")
    return options


def publish(folder: Path, suites: dict[str, Suite]) -> None:
    save(folder / "results.json", suites)
    pages = [markdown(name, suites[name]) for name in SUITES if name in suites]
    (folder / "results.md").write_text("\n".join(pages))
    if "headline" in suites and suites["headline"]["samples"]:
        (folder / "headline.svg").write_text(chart.draw(suites))


def main() -> int:
    options = parse_arguments()
    rig, path = Rig(options), options.results / "results.json"
    options.results.mkdir(parents=True, exist_ok=True)
    rig.data.mkdir(parents=True, exist_ok=True)
    suites = load(path) if path.exists() else {}
    for other in options.merge:
        suites |= load(other)
    setting = f"{machine.describe()}; numpy {version('numpy')}, DuckDB {version('duckdb')}."
    status = 0
    for name in options.suites:
        if not options.only or name not in suites:
            suites[name] = {"setting": setting, "samples": {}, "tables": {}}
        try:
            SUITES[name](rig, Sheet(path, suites, name))
        except (Failure, OSError) as failure:
            print(f"the suite {name} FAILED: {failure}", file=sys.stderr)
            status = 1
        print(markdown(name, suites[name]), flush=True)
    publish(options.results, suites)
    print(f"the results are in {options.results}", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
