"""The files to sort. Each is made once, and kept in the data folder."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from layouts import Array, dtype_of, layout_options
from process import execute
from rig import Rig

PATTERNS = [
    "uniform",
    "sorted",
    "reversed",
    "nearly-sorted",
    "equal",
    "few-unique",
    "zipf",
    "normal",
    "exponential",
    "staggered",
]


@dataclass(frozen=True)
class Task:
    """One file, and what is to be done with it."""

    path: Path
    layout: str
    mode: str

    @property
    def options(self) -> list[str]:
        layout = layout_options(self.layout)
        if self.mode == "shuffle":
            # It takes no key.
            return [*layout[:2], "--shuffle"]
        return layout + {"sort": [], "sum": ["--sum", "8:u64"]}.get(self.mode, [f"--{self.mode}"])

    @property
    def size_bytes(self) -> int:
        return self.path.stat().st_size


def cached(path: Path, make: Callable[[Path], object]) -> Path:
    if not path.exists():
        partial = path.with_name(path.name + ".partial")
        make(partial)
        partial.rename(path)
    return path


def prepare(
    rig: Rig, layout: str, size_bytes: int, pattern: str = "uniform", mode: str = "sort"
) -> Task:
    dtype = dtype_of(layout)
    count = size_bytes // dtype.itemsize

    def make(path: Path) -> None:
        if pattern == "library":
            np.fromfile(largest_library(), dtype, count).tofile(path)
        elif pattern in MODELS:
            MODELS[pattern](np.random.default_rng(1), count).astype(dtype).tofile(path)
        else:
            amount = ["-n", str(count), "--pattern", pattern]
            execute([rig.program("qmgen"), *layout_options(layout), *amount, path])

    # Random bytes are uniform keys of every layout but a float's, so those share a file.
    kind = "bytes" if pattern == "uniform" and dtype.kind != "f" else layout
    path = rig.data / f"{pattern}-{kind}-{count * dtype.itemsize}.bin"
    return Task(cached(path, make), layout, mode)


def can_prepare(layout: str, size_bytes: int, pattern: str) -> bool:
    if pattern == "library":
        return dtype_of(layout).kind != "f" and size_bytes <= largest_library().stat().st_size
    return pattern in PATTERNS or layout in ("u64", "i64")


def largest_library() -> Path:
    libraries = (path for depth in ("*.so*", "*/*.so*") for path in Path("/usr/lib").glob(depth))
    return max(filter(Path.is_file, libraries), key=lambda path: path.stat().st_size)


def timestamps(random: np.random.Generator, count: int) -> Array:
    """Nanoseconds of events in bursts, logged after a delay and so a little out of order."""
    happened = np.cumsum(random.lognormal(9, 2, count).astype(np.int64))
    delays = random.exponential(50e6, count).astype(np.int64)
    return np.asarray(1_700_000_000 * 10**9 + happened - delays)


def kmers(random: np.random.Generator, count: int) -> Array:
    """The 31-mers of 150-base reads that cover an AT-rich genome 30 times, at 2 bits a base."""
    k, per_read = 31, 120
    size = count // 30 + per_read
    bases = random.choice(4, size + k, p=[0.3, 0.2, 0.2, 0.3])
    genome = np.zeros(size, np.int64)
    for place in range(k):
        genome = genome << 2 | bases[place : place + size]
    starts = random.integers(size - per_read, size=count // per_read + 1)
    return np.asarray(genome[np.add.outer(starts, np.arange(per_read)).ravel()[:count]])


def edges(random: np.random.Generator, count: int) -> Array:
    """Edges as source << 32 | target, 16 to a vertex, with degrees that follow a power law."""
    vertices = random.permutation(count // 16 + 1)

    def ends() -> Array:
        return np.asarray(vertices[(random.random(count) ** 3 * len(vertices)).astype(np.int64)])

    return np.asarray(ends() << 32 | ends())


MODELS = {"timestamps": timestamps, "k-mers": kmers, "edges": edges}
