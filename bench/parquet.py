"""Raw records to Parquet and back, for DuckDB. Neither direction is timed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from layouts import Array

# DuckDB's own size of a row group.
GROUP_ROWS = 122_880


def columns(records: Array) -> dict[str, Array]:
    names = records.dtype.names
    return {name: records[name] for name in names} if names else {"key": records}


def to_arrow(column: Array) -> Any:
    if column.dtype.kind not in "SV":
        return pa.array(column)
    buffers = [None, pa.py_buffer(column.tobytes())]
    return pa.Array.from_buffers(pa.binary(column.itemsize), len(column), buffers)


def from_arrow(column: Any, dtype: np.dtype[Any]) -> Any:
    if dtype.kind not in "SV":
        return column.to_numpy()
    return np.frombuffer(column.cast(pa.binary(dtype.itemsize)).buffers()[1], dtype, len(column))


def write(source: Path, dtype: np.dtype[Any], target: Path, codec: str = "none") -> None:
    records = np.memmap(source, dtype, "r")

    def group(start: int) -> Any:
        rows = records[start : start + GROUP_ROWS]
        return pa.table({name: to_arrow(column) for name, column in columns(rows).items()})

    with pq.ParquetWriter(target, group(0).schema, compression=codec, use_dictionary=False) as out:
        for start in range(0, len(records), GROUP_ROWS):
            out.write_table(group(start))


def read(source: Path, dtype: np.dtype[Any]) -> Iterator[bytes]:
    for batch in pq.ParquetFile(source, pre_buffer=False).iter_batches(GROUP_ROWS):
        records = np.empty(len(batch), dtype)
        for field, column in zip(columns(records).values(), batch.columns, strict=True):
            field[:] = from_arrow(column, field.dtype)
        yield records.tobytes()
