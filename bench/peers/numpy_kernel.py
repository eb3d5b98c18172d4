"""Sorts uniform keys in memory with numpy: numpy_kernel TYPE COUNT."""

import sys

import numpy as np

from layouts import dtype_of
from peers.stopwatch import stopwatch

if __name__ == "__main__":
    dtype = dtype_of(sys.argv[1])
    random = np.random.default_rng(1)
    keys = random.integers(np.iinfo(dtype).max, size=int(sys.argv[2]), dtype=dtype)
    with stopwatch():
        keys.sort()
