"""Times a peer from the inside, so that Python's start-up is not held against it."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from machine import proc_bytes


@contextmanager
def stopwatch(output: str | None = None) -> Iterator[None]:
    """Times the body and the fsync of `output`, and prints the line that the harness reads."""
    start = time.perf_counter()
    yield
    if output:
        with open(output, "rb") as file:
            os.fsync(file.fileno())
    seconds = time.perf_counter() - start
    peak = proc_bytes("self/status", "VmHWM")
    print(json.dumps({"seconds": seconds, "peak_rss_bytes": peak}))
