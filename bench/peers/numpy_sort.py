"""Sorts a file with numpy and unlimited memory: numpy_sort LAYOUT MODE INPUT OUTPUT.

An INPUT that is a folder holds zstd archives.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from layouts import Array, dtype_of, output_dtype
from machine import cpu_flags
from peers.stopwatch import stopwatch

# Below this width numpy has no vector sort, and its stable one, a radix sort, is the fastest.
VECTOR_BYTES = 2 if "avx512_vbmi2" in cpu_flags() else 4


def sort(values: Array) -> Array:
    values.sort(kind="stable" if values.itemsize < VECTOR_BYTES else "quicksort")
    return values


def prefixes(keys: Array) -> Array:
    """Unsigned 64-bit integers that order as the keys do, or as their first 8 bytes."""
    if keys.dtype.kind == "S":
        return keys.astype("S8").view(">u8").astype(np.uint64)
    if keys.dtype.kind == "f":
        bits = keys.view(f"i{keys.itemsize}")
        keys = np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)
    ranks = keys.astype(np.uint64)
    ranks -= keys.min().astype(np.uint64)
    return ranks


def stable_order(keys: Array) -> Array:
    """np.argsort(kind="stable"), several times faster: the vector sort, on prefix and position."""
    if keys.itemsize <= 2:
        return np.argsort(keys, kind="stable")
    position_bits = (len(keys) - 1).bit_length()
    packed = prefixes(keys)
    dropped_bits = max(0, int(packed.max()).bit_length() + position_bits - 64)
    packed >>= dropped_bits
    packed <<= position_bits
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    order: Array = (packed & ((1 << position_bits) - 1)).view(np.int64)
    if dropped_bits or keys.itemsize > 8:
        packed >>= position_bits
        is_tied = np.append(packed[1:] == packed[:-1], False)
        is_tied[1:] |= is_tied[:-1]
        tied = order[is_tied]
        order[is_tied] = tied[np.argsort(keys[tied], kind="stable")]
    return order


def shuffle(records: Array) -> Array:
    random = np.random.default_rng(0)
    if records.dtype.names:
        rows: Array = records.view(f"V{records.itemsize}").take(random.permutation(len(records)))
        return rows
    random.shuffle(records)
    return records


def add_up(rows: Array) -> Array:
    starts = np.flatnonzero(np.append(True, rows["key"][1:] != rows["key"][:-1]))
    totals: Array = rows.take(starts)
    totals["value"] = np.add.reduceat(rows["value"], starts)
    return totals


def load(path: Path) -> Array:
    """Archives are unpacked on all cores, straight to their places."""
    if not path.is_dir():
        return np.fromfile(path, np.uint8)
    archives = sorted(path.iterdir())
    data = np.empty(int(path.with_suffix(".size").read_text()), np.uint8)

    def unpack(archive: Path, place: Array) -> None:
        with pa.input_stream(archive, compression="zstd") as stream:
            stream.readinto(place)

    with ThreadPoolExecutor() as pool:
        list(pool.map(unpack, archives, np.split(data, len(archives))))
    return data


def solve(records: Array, layout: str, mode: str) -> Array:
    if mode == "shuffle":
        return shuffle(records)
    if records.dtype.names:
        rows: Array = records.view(f"V{records.itemsize}").take(stable_order(records["key"]))
        return add_up(rows.view(records.dtype)) if mode == "sum" else rows
    if mode == "argsort":
        return stable_order(records)
    values = sort(records)
    if mode == "sort":
        return values
    is_first = np.append(True, values[1:] != values[:-1])
    if mode == "unique":
        return np.asarray(values[is_first])
    starts = np.flatnonzero(is_first)
    counted = np.empty(len(starts), output_dtype(layout, mode))
    counted["key"] = values[starts]
    counted["count"] = np.diff(starts, append=len(values))
    return counted


if __name__ == "__main__":
    layout, mode, source, target = sys.argv[1:]
    with stopwatch(target):
        solve(load(Path(source)).view(dtype_of(layout)), layout, mode).tofile(target)
