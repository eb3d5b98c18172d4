"""Sorts u64 on MPI ranks with unlimited memory: mpi_sort sample|mpsort INPUT OUTPUT.

Each rank reads an equal part of the input, and writes and fsyncs its share of the output.
"""

import os
import sys
from contextlib import nullcontext
from pathlib import Path

import mpsort  # type: ignore[import-untyped, import-not-found, unused-ignore]
import numpy as np
from mpi4py import MPI

from layouts import Array
from peers.stopwatch import stopwatch

WORLD = MPI.COMM_WORLD
KEY = np.dtype("<u8")

# Enough to make the shares equal to within about 1%.
SAMPLES_PER_RANK = 1 << 14


def sample_sort(keys: Array) -> Array:
    """Partitions the keys before they are sent, so that each is sorted only once."""
    sample = np.random.default_rng(WORLD.rank).choice(keys, SAMPLES_PER_RANK)
    splitters = np.sort(np.concatenate(WORLD.allgather(sample)))[::SAMPLES_PER_RANK][1:]
    cuts = [int(np.count_nonzero(keys < splitter)) for splitter in splitters]
    partition(keys, cuts)
    sent = np.diff([0, *cuts, len(keys)]).tolist()
    received = WORLD.alltoall(sent)
    share = np.empty(sum(received), KEY)
    WORLD.Alltoallv([keys, sent], [share, received])
    share.sort()
    return share


def partition(keys: Array, cuts: list[int]) -> None:
    """Takes one cut at a time, as only then does numpy use vector instructions."""
    if cuts:
        middle = len(cuts) // 2
        cut = cuts[middle]
        if cut < len(keys):
            keys.partition(cut)
        partition(keys[:cut], cuts[:middle])
        partition(keys[cut:], [later - cut for later in cuts[middle + 1 :]])


def mp_sort(keys: Array) -> Array:
    # Given a field to order by, it sorts in place and makes no copy of its own.
    mpsort.sort(keys.view([("key", KEY)]), "key", comm=WORLD)
    return keys


def read_part(path: Path) -> Array:
    count = path.stat().st_size // KEY.itemsize
    start, end = (count * rank // WORLD.size for rank in (WORLD.rank, WORLD.rank + 1))
    return np.fromfile(path, KEY, end - start, offset=start * KEY.itemsize)


def write_share(path: Path, share: Array) -> None:
    if WORLD.rank == 0:
        path.touch()
    # No rank is past this until the file exists.
    shares_bytes = WORLD.allgather(share.nbytes)
    with path.open("r+b") as file:
        file.seek(sum(shares_bytes[: WORLD.rank]))
        file.write(share.data)
        file.flush()
        os.fsync(file.fileno())


if __name__ == "__main__":
    method, source, target = sys.argv[1:]
    sort = {"sample": sample_sort, "mpsort": mp_sort}[method]
    WORLD.Barrier()
    with stopwatch() if WORLD.rank == 0 else nullcontext():
        write_share(Path(target), sort(read_part(Path(source))))
        WORLD.Barrier()
