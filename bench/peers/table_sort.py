"""Sorts a table with h5py or np.load, and unlimited memory: table_sort.py KEY INPUT OUTPUT."""

import os
import sys
from pathlib import Path

import h5py  # type: ignore[import-untyped]
import numpy as np

from peers.stopwatch import stopwatch


def sort_snapshot(key: str, source: str, output: str) -> None:
    with stopwatch(output), h5py.File(source) as old, h5py.File(output, "w") as new:
        order, group = np.argsort(old[key][()]), old[key].parent
        for dataset in group.values():
            new[dataset.name] = np.take(dataset[()], order, axis=0)


def sort_columns(key: str, source: Path, output: Path) -> None:
    with stopwatch():
        output.mkdir()
        order = np.argsort(np.load(source / f"{key}.npy"))
        for path in source.iterdir():
            np.save(output / path.name, np.take(np.load(path), order, axis=0))
        for path in output.iterdir():
            with path.open("rb") as file:
                os.fsync(file.fileno())


if __name__ == "__main__":
    key, source, output = sys.argv[1:]
    if Path(source).is_dir():
        sort_columns(key, Path(source), Path(output))
    else:
        sort_snapshot(key, source, output)
