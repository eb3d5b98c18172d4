"""The layouts that are measured, by name: plain types such as u64, and kinds of record."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Name: the key and the value for numpy, and the key for qmsort.
RECORDS = {
    "kv16": ("<u8", "<u8", "0:u64"),
    "r100": ("S10", "V90", "0:bytes10"),
    "r4096": ("<u8", "V4088", "0:u64"),
}


def dtype_of(layout: str) -> np.dtype[Any]:
    if layout in RECORDS:
        key, value, _ = RECORDS[layout]
        return np.dtype([("key", key), ("value", value)])
    return np.dtype(f"<{layout[0]}{int(layout[1:]) // 8}")


def output_dtype(layout: str, mode: str) -> np.dtype[Any]:
    if mode == "count":
        return np.dtype([("key", dtype_of(layout)), ("count", "<u8")])
    return np.dtype("<i8") if mode == "argsort" else dtype_of(layout)


def layout_options(layout: str) -> list[str]:
    if layout in RECORDS:
        return ["--record-size", str(dtype_of(layout).itemsize), "-k", RECORDS[layout][2]]
    return ["-t", layout]
