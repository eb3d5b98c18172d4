"""A process that holds memory, so that a file can be larger than what is free."""

import mmap
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from process import Failure


@contextmanager
def ballast(size_bytes: int) -> Iterator[None]:
    command = [sys.executable, __file__, str(size_bytes)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout
        holder.stdout.readline()
        yield
        if holder.poll() is not None:
            raise Failure("the ballast was killed, so its memory was free")


def hold(size_bytes: int) -> None:
    """Prints a line once the memory is taken, and holds it until stdin closes."""
    # If memory runs out, this is the process to lose.
    Path("/proc/self/oom_score_adj").write_text("1000")
    memory = mmap.mmap(-1, size_bytes, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    for start in range(0, size_bytes, mmap.PAGESIZE):
        memory[start] = 1
    print(flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    hold(int(sys.argv[1]))
