"""Checks outputs: a task's first by qmverify, and all later ones against that one's digest."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from inputs import Task
from machine import MIB
from process import Failure, execute
from rig import Rig


def pieces(path: Path) -> Iterator[bytes]:
    with path.open("rb", buffering=0) as file:
        while piece := file.read(MIB):
            yield piece


def digest(content: Iterable[bytes]) -> str:
    """The SHA-256 and the size."""
    state, size_bytes = hashlib.sha256(), 0
    for piece in content:
        state.update(piece)
        size_bytes += len(piece)
    return f"{state.hexdigest()} {size_bytes}"


def check_content(rig: Rig, task: Task, content: Iterable[bytes]) -> None:
    """Compares with an output that `check_output` has verified."""
    if digest(content) != answer_path(rig, task).read_text():
        raise Failure(f"the output for {task.path} differs from the verified one")


def check_output(rig: Rig, task: Task) -> None:
    if answer_path(rig, task).exists():
        return check_content(rig, task, pieces(rig.output))
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(digest, pieces(rig.output))
        execute([rig.program("qmverify"), *task.options, "-i", task.path, rig.output])
    answer_path(rig, task).write_text(answer.result())


def answer_path(rig: Rig, task: Task) -> Path:
    # With the input's mtime in the name, an answer does not outlive its input.
    made = task.path.stat().st_mtime_ns
    return rig.data / f"{task.path.stem}.{made}.{task.layout}.{task.mode}.answer"


def answer_bytes(rig: Rig, task: Task) -> int:
    return int(answer_path(rig, task).read_text().split()[1])


def discard(rig: Rig, task: Task) -> None:
    """Deletes an input and all that was derived from it."""
    for path in rig.data.glob(f"{task.path.stem}.*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
