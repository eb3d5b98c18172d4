"""Saves a table as in.h5 and as .npy files in the folder in: table.py ROWS COLUMNS [FILTER].

With one argument, it checks that this file or folder holds the table in the order of its ids.
"""

import sys
from pathlib import Path

import h5py
import numpy as np


def column(ids, number):
    cells = ids[:, None] * np.arange(1, 2 + number % 3, dtype="u8") + np.uint64(number)
    return cells.astype(["<u4", ">u2", "u1"][number % 3])


match sys.argv[1:]:
    case [rows, columns, *compression]:
        ids = np.random.default_rng(1).permutation(int(rows)).astype("u8")
        Path("in").mkdir(exist_ok=True)
        with h5py.File("in.h5", "w") as file:
            file.attrs["rows"] = len(ids)
            for number in range(-1, int(columns) - 1):
                name, data = (
                    ("id", ids) if number < 0 else (f"c{number}", column(ids, number))
                )
                file.create_dataset(
                    name, data=data, compression=(compression or [None])[0]
                )
                np.save(f"in/{name}", data)
    case [path]:
        names = [it.stem for it in Path("in").iterdir()]
        files = h5py.File(path) if path.endswith(".h5") else None
        ids = np.arange(len(np.load("in/id.npy")), dtype="u8")
        for name in names:
            found = files[name][()] if files else np.load(f"{path}/{name}.npy")
            assert np.array_equal(
                found, ids if name == "id" else column(ids, int(name[1:]))
            ), name
