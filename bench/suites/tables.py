"""A snapshot of particles by column, beside h5py and numpy, and beside the same rows as one file."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py  # type: ignore[import-untyped]
import numpy as np

from contestants import peer_sample, python_peer, qmsort_sample
from inputs import cached
from layouts import Array
from machine import GIB
from process import Command, execute
from race import Contestant, race
from results import Sheet, duration, ratio, size
from rig import Rig

PARTICLE = np.dtype([("id", "<u8"), ("pos", "<f4", 3), ("vel", "<f4", 3), ("mass", "<f4")])
NAMES = ("id", "pos", "vel", "mass")
OURS, ROWS, PEER = "qmsort", "the rows as one file", "h5py or numpy"

NOTE = (
    "A u64 id and seven f32. One process with 256 MiB, cold cache, output fsynced and checked; "
    "medians of alternating runs. The peer has unlimited memory, and uses argsort and take."
)


def run(rig: Rig, sheet: Sheet) -> None:
    count = rig.scaled(2 * GIB) // PARTICLE.itemsize
    sheet.begin("Tables", f"{size(count * PARTICLE.itemsize)}. {NOTE}")
    rows = cached(rig.data / f"particles-{count}.npy", partial(save_rows, count))
    cases: dict[str, tuple[str, Callable[[Array, Path], None]]] = {
        "HDF5": (".h5", partial(save_snapshot, None)),
        ".npy columns": (".columns", save_columns),
        "HDF5, shuffled and deflated": (".gz.h5", partial(save_snapshot, 1)),
    }
    for case in filter(rig.wants, cases):
        suffix, save = cases[case]
        table = cached(rows.with_suffix(suffix), partial(save, np.load(rows, "r")))
        contestants = {OURS: ours(rig, table), ROWS: ours(rig, rows), PEER: peer(rig, table)}
        scores = race(rig, sheet, case, contestants, repeats=3)
        row = {"table": case} | {name: duration(it.seconds) for name, it in scores.items()}
        row["over one file"] = ratio(scores[OURS].seconds, scores[ROWS].seconds)
        row["peer over qmsort"] = ratio(scores[PEER].seconds, scores[OURS].seconds)
        sheet.add(case, row)


def save_rows(count: int, path: Path) -> None:
    rng, rows = np.random.default_rng(1), np.empty(count, PARTICLE)
    rows["id"] = rng.permutation(count)
    for name in NAMES[1:]:
        rows[name] = rng.random(rows[name].shape, np.float32)
    with path.open("wb") as file:
        np.save(file, rows)
    os.sync()


def save_snapshot(level: int | None, rows: Array, path: Path) -> None:
    with h5py.File(path, "w") as file:
        for name in NAMES:
            file.create_dataset(
                f"G/{name}", data=rows[name], compression=level, shuffle=bool(level)
            )
    os.sync()


def save_columns(rows: Array, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name in NAMES:
        np.save(folder / name, np.ascontiguousarray(rows[name]))
    os.sync()


def key_of(table: Path) -> str:
    return "G/id" if table.suffix == ".h5" else "id"


def arguments(table: Path) -> tuple[Command, Command]:
    """The options, and the inputs."""
    if table.is_dir():
        return ["--columns", "-k", "id"], [table / f"{name}.npy" for name in NAMES]
    return ["-k", key_of(table)], [table]


def check(rig: Rig, table: Path) -> None:
    options, inputs = arguments(table)
    execute([rig.program("qmverify"), *options, "--input", *inputs, rig.output])


def ours(rig: Rig, table: Path) -> Contestant:
    options, inputs = arguments(table)
    files: Command = ["--report", rig.scratch / "report.json", "-o", rig.output, *inputs]
    command: Command = [rig.program("qmsort"), *options, "-S", "256M", *files]
    return Contestant(
        lambda: qmsort_sample(rig, execute(command)), partial(check, rig, table), table
    )


def peer(rig: Rig, table: Path) -> Contestant:
    command = python_peer("table_sort", key_of(table), table, rig.output)
    return Contestant(partial(peer_sample, command), partial(check, rig, table), table)
