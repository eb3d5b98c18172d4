"""qmsort as a stage of a pipeline: merges, pipes, parts, archives, sums and shuffles."""

import os
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np

import parquet
from check import check_output, pieces
from contestants import duckdb, numpy, peer_sample, qmsort, qmsort_sample
from inputs import Task, cached, prepare
from layouts import Array, dtype_of
from machine import GIB
from process import Command, Failure, execute
from race import Contestant, race
from results import Sample, Sheet, duration, ratio, size
from rig import HOME, Rig

SHARDS = 16
MEMORY = ["-S", "256M"]
OURS, PLAIN = "qmsort", "the plain sort"

NOTE = (
    "One process with 256 MiB, cold cache, output fsynced and checked; medians of alternating runs. "
    f"Shards are {SHARDS} files. The copy is one of the disk's passes, and the unpacking by one "
    "zstd for each core. numpy has unlimited memory, and DuckDB reads and writes Parquet."
)


def run(rig: Rig, sheet: Sheet) -> None:
    size_bytes = rig.scaled(2 * GIB)
    sheet.begin("A stage of a pipeline", f"{size(size_bytes)}. {NOTE}")
    cases: dict[str, Callable[[Rig, int], dict[str, Contestant]]] = {
        "--merge of sorted shards": merging,
        "from a pipe": piped,
        "--parts 64": parted,
        "zipf u64 from .zst": unpacking,
        "zipf u64 from .zst, --count": counting,
        "16-byte records with zipf keys, --sum": summing,
        "4,096-byte records, --shuffle": partial(shuffling, "r4096"),
        "u64, --shuffle": partial(shuffling, "u64"),
    }
    for case in filter(rig.wants, cases):
        scores = race(rig, sheet, case, cases[case](rig, size_bytes), repeats=3)
        for name, score in scores.items():
            row = {
                "job": case if name == OURS else "",
                "by": name,
                "time": duration(score.seconds),
                "over qmsort": ratio(score.seconds, scores[OURS].seconds),
            }
            if name == OURS:
                row["runs written"] = size(score.median("checkpoint_bytes"))
            sheet.add(f"{case}: {name}", row)


def ours(rig: Rig, task: Task, inputs: Path, *options: str, wrapper: Command = ()) -> Contestant:
    """`inputs` is a folder of shards, or the task's file."""
    files = sorted(inputs.iterdir()) if inputs.is_dir() else [inputs]
    arguments: Command = [*task.options, *options, "--input", *files, rig.output]
    command: Command = [
        *wrapper,
        rig.program("qmsort"),
        *[*task.options, *options, *MEMORY, "--report", str(rig.scratch / "report.json")],
        *["-o", str(rig.output), *(["-"] if wrapper else map(str, files))],
    ]

    def check() -> None:
        execute([rig.program("qmverify"), *arguments])

    return Contestant(lambda: qmsort_sample(rig, execute(command)), check, inputs)


def on_all_cores(commands: list[Command], cold: Path) -> Contestant:
    def run() -> Sample:
        start = perf_counter()
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(execute, commands))
        return {"seconds": perf_counter() - start}

    return Contestant(run, cold=cold)


def shards(task: Task, kind: str, change: Callable[[Array], bytes]) -> Path:
    def make(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for number, shard in enumerate(np.split(np.memmap(task.path, "<u8", "r"), SHARDS)):
            (folder / f"{number:02}").write_bytes(change(shard))
        os.sync()

    task.path.with_suffix(".size").write_text(str(task.size_bytes))
    return cached(task.path.with_suffix(f".{kind}"), make)


def archives(task: Task) -> Path:
    def pack(shard: Array) -> bytes:
        return subprocess.check_output(["zstd", "-T0"], input=shard.tobytes())

    return shards(task, "archives", pack)


def merging(rig: Rig, size_bytes: int) -> dict[str, Contestant]:
    task = prepare(rig, "u64", size_bytes)
    folder = shards(task, "sorted", lambda shard: np.sort(shard).tobytes())
    command: Command = [HOME / "disk_passes", task.path, rig.output, str(size_bytes)]
    copy = Contestant(partial(peer_sample, command), cold=task.path)
    return {OURS: ours(rig, task, folder, "--merge"), "a copy": copy}


def piped(rig: Rig, size_bytes: int) -> dict[str, Contestant]:
    task = prepare(rig, "u64", size_bytes)
    pipe: Command = ["sh", "-c", 'cat "$0" | "$@"', task.path]
    return {OURS: ours(rig, task, task.path, wrapper=pipe), PLAIN: qmsort(rig, task, *MEMORY)}


def parted(rig: Rig, size_bytes: int) -> dict[str, Contestant]:
    task = prepare(rig, "u64", size_bytes)
    return {OURS: ours(rig, task, task.path, "--parts", "64"), PLAIN: qmsort(rig, task, *MEMORY)}


def unpacking(rig: Rig, size_bytes: int) -> dict[str, Contestant]:
    task = prepare(rig, "u64", size_bytes, "zipf")
    folder = archives(task)
    tests: list[Command] = [["zstd", "-t", archive] for archive in folder.iterdir()]
    return {
        OURS: ours(rig, task, folder),
        PLAIN: qmsort(rig, task, *MEMORY),
        "unpacking to nowhere": on_all_cores(tests, folder),
    }


def counting(rig: Rig, size_bytes: int) -> dict[str, Contestant]:
    task = prepare(rig, "u64", size_bytes, "zipf", "count")
    folder, check = archives(task), partial(check_output, rig, task)
    return {
        OURS: replace(ours(rig, task, folder), check=check),
        "numpy": replace(numpy(rig, replace(task, path=folder)), check=check),
        "DuckDB": duckdb(rig, task, "zstd"),
    }


def summing(rig: Rig, size_bytes: int) -> dict[str, Contestant]:
    def make(path: Path) -> None:
        records = np.fromfile(prepare(rig, "kv16", size_bytes, "zipf").path, dtype_of("kv16"))
        records["value"] %= 1000
        records.tofile(path)

    task = Task(cached(rig.data / f"counts-{size_bytes}.bin", make), "kv16", "sum")
    return {
        OURS: qmsort(rig, task, *MEMORY),
        "numpy": numpy(rig, task),
        "DuckDB": duckdb(rig, task),
    }


def shuffling(layout: str, rig: Rig, size_bytes: int) -> dict[str, Contestant]:
    """Each has an order of its own, so the peers' outputs are checked only by the sum of their words."""
    task = prepare(rig, layout, size_bytes, mode="shuffle")

    def check(is_parquet: bool) -> None:
        found = parquet.read(rig.output, dtype_of(layout)) if is_parquet else pieces(rig.output)
        sums = [
            sum(int(np.frombuffer(it, "<u8").sum()) for it in each)
            for each in (found, pieces(task.path))
        ]
        if (sums[0] - sums[1]) % 2**64:
            raise Failure(f"the shuffle of {task.path} has other records")

    return {
        OURS: qmsort(rig, task, *MEMORY),
        "numpy": replace(numpy(rig, task), check=partial(check, False)),
        "DuckDB": replace(duckdb(rig, task), check=partial(check, True)),
    }
