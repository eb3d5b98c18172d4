"""How each sorter is started, and how its output is checked."""

import json
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

import parquet
from check import answer_bytes, check_content, check_output
from inputs import Task, cached
from layouts import dtype_of, output_dtype
from process import Command, Failure, Outcome, execute, launcher
from race import Contestant
from results import Sample
from rig import HOME, Rig


def qmsort_command(rig: Rig, task: Task, *options: str) -> Command:
    files = ["--report", rig.scratch / "report.json", task.path, rig.output]
    return [rig.program("qmsort"), *task.options, *options, *map(str, files)]


def read_report(rig: Rig, outcome: Outcome) -> Any:
    try:
        return json.loads((rig.scratch / "report.json").read_text())
    except FileNotFoundError:
        raise Failure(f"qmsort wrote no report\n{outcome.text}") from None


def qmsort_sample(rig: Rig, outcome: Outcome) -> Sample:
    """Its seconds run from the start of the process, or of its launcher, to the end."""
    report = read_report(rig, outcome)
    shares = [rank["output_records"] for rank in report["per_rank"]]
    return {
        "seconds": outcome.seconds,
        "cpu_seconds": outcome.cpu_seconds,
        "job_seconds": report["seconds"],
        "peak_rss_bytes": sum(rank["peak_rss_bytes"] for rank in report["per_rank"]),
        "largest_share": max(shares) / sum(shares),
        "checkpoint_bytes": report["checkpoint_bytes"],
        "resumed": report["resumed"],
        "failures": report["failures"],
    }


def qmsort(
    rig: Rig, task: Task, *options: str, ranks: int = 1, wrapper: Command = ()
) -> Contestant:
    """Each rank is started through `wrapper`."""
    command = [*launcher(ranks), *wrapper, *qmsort_command(rig, task, *options)]
    check = partial(check_output, rig, task)
    return Contestant(lambda: qmsort_sample(rig, execute(command)), check, task.path)


def library(rig: Rig, task: Task) -> Contestant:
    command: Command = [rig.program("examples/sort_file"), task.layout, task.path, rig.output]
    check = partial(check_output, rig, task)
    return Contestant(lambda: {"seconds": execute(command).seconds}, check, task.path)


def peer_sample(command: Command, variables: Mapping[str, str] | None = None) -> Sample:
    lines = execute(command, variables).text.splitlines()
    sample: Sample = json.loads(next(line for line in lines if line.startswith("{")))
    return sample


def python_peer(name: str, *arguments: object) -> Command:
    return [sys.executable, "-m", f"peers.{name}", *map(str, arguments)]


def numpy(rig: Rig, task: Task) -> Contestant:
    command = python_peer("numpy_sort", task.layout, task.mode, task.path, rig.output)
    return Contestant(partial(peer_sample, command), partial(check_output, rig, task), task.path)


def mpi_peer(rig: Rig, task: Task, method: str, ranks: int, wrapper: Command) -> Contestant:
    command = [*launcher(ranks), *wrapper, *python_peer("mpi_sort", method, task.path, rig.output)]
    check = partial(check_output, rig, task)
    return Contestant(partial(peer_sample, command), check, task.path, is_slow=method == "mpsort")


def stxxl(rig: Rig, task: Task, runs: str) -> Contestant:
    files = [task.path, rig.output, rig.scratch / "disk"]
    command: Command = [HOME / "stxxl_sort", runs, task.layout, task.mode, *files]
    check = partial(check_output, rig, task)
    return Contestant(partial(peer_sample, command), check, task.path, is_slow=runs == "own")


def duckdb(rig: Rig, task: Task, codec: str = "none") -> Contestant:
    """It must run after a contestant whose raw output qmverify can check."""
    source = task.path.with_suffix(f".{task.layout}.{codec}.parquet")
    if rig.options.slow_repeats:
        cached(source, partial(parquet.write, task.path, dtype_of(task.layout), codec=codec))
    command = python_peer("duckdb_sort", task.mode, source, rig.output, rig.scratch / "spill")

    def check() -> None:
        check_content(rig, task, parquet.read(rig.output, output_dtype(task.layout, task.mode)))

    return Contestant(partial(peer_sample, command), check, source, is_slow=True)


def disk(rig: Rig, task: Task) -> Contestant:
    """It must run after a contestant whose output was checked, which gives the size to write."""

    def run() -> Sample:
        output_bytes = answer_bytes(rig, task)
        # Runs are taken to be the output's size, or for --argsort the keys and 4 bytes a position.
        run_bytes = task.size_bytes + output_bytes // 2 if task.mode == "argsort" else output_bytes
        arguments = [task.path, rig.scratch / "runs", run_bytes, rig.output, output_bytes]
        return peer_sample([HOME / "disk_passes", *map(str, arguments)])

    return Contestant(run, cold=task.path)
