"""Four ranks on a shared filesystem, each through its own client, beside a copy and the peers."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import filesystem
from check import check_output, digest, pieces
from contestants import mpi_peer, numpy, qmsort
from filesystem import CLIENTS
from inputs import Task, prepare
from machine import GIB, MIB
from process import Failure, execute
from race import Contestant, race
from results import Sample, Sheet, duration, ratio, size
from rig import Rig

KINDS = {"CephFS": "ceph", "GlusterFS": "gluster"}
SMALL_BYTES, LARGE_BYTES = 512 * MIB, 2 * GIB

COPY = "a copy by the four clients"

NOTE = (
    "Four FUSE clients, which share this machine with the servers; each rank has its own. The "
    "clients' caches are cold, and the servers hold the input in memory. Outputs are fsynced and "
    "checked. Medians of alternating runs. qmsort is timed from the start of mpirun, and the peers "
    "from the inside. The copy is by dd, direct, 4 MiB at a time. The bytes carried are those "
    "between clients and servers, which leaves out MPI's messages."
)


@dataclass(frozen=True)
class SharedRig(Rig):
    """Contestants write to the shared filesystem. The verified answers stay on the local disk."""

    @property
    def local(self) -> Rig:
        return Rig(self.options)

    @property
    def scratch(self) -> Path:
        return filesystem.mount() / "scratch"

    def clear(self) -> None:
        super().clear()
        self.local.clear()
        filesystem.settle()


def run(rig: Rig, sheet: Sheet) -> None:
    for name, kind in KINDS.items():
        for size_bytes in map(rig.scaled, (SMALL_BYTES, LARGE_BYTES)):
            if rig.wants(case := f"{size(size_bytes)} of uniform u64 on {name}"):
                with sheet.lent():
                    arguments = SharedRig(rig.options), sheet, case, size_bytes
                    filesystem.visit(kind, partial(tabulate, *arguments))


def tabulate(rig: SharedRig, sheet: Sheet, case: str, size_bytes: int) -> None:
    original = prepare(rig, "u64", size_bytes)
    task = replace(original, path=filesystem.mount() / original.path.name)
    shutil.copyfile(original.path, task.path)
    node = [filesystem.node()]
    ours = partial(qmsort, rig, task, ranks=CLIENTS, wrapper=node)
    theirs = partial(mpi_peer, rig, task, ranks=CLIENTS, wrapper=node)
    sorters = {
        "qmsort, 4 ranks": ours(),
        "qmsort, with --local-scratch": ours("--local-scratch", str(rig.local.scratch)),
        "numpy, unlimited memory": numpy(rig, task),
        "sample sort, unlimited memory": theirs("sample"),
    }
    if size_bytes == rig.scaled(SMALL_BYTES):
        # The large input would take it minutes.
        sorters["MP-sort, unlimited memory"] = theirs("mpsort")
    check = partial(check_output, rig, original)
    contestants = {COPY: copy(rig, task, original.path)} | {
        name: replace(sorter, check=check) for name, sorter in sorters.items()
    }
    metered = {
        name: replace(contestant, run=partial(meter, contestant, task.path), cold=None)
        for name, contestant in contestants.items()
    }
    scores = race(rig, sheet, case, metered, repeats=3)
    sheet.begin("Shared filesystems", NOTE)
    for name, score in scores.items():
        has_report = "job_seconds" in score.samples[0]
        row = {
            "input": case if name == COPY else "",
            "sorter": name,
            "time": duration(score.seconds),
            "by its report": duration(score.median("job_seconds")) if has_report else "",
            "over the copy": ratio(score.seconds, scores[COPY].seconds),
            "carried over the input": ratio(score.median("carried_bytes"), size_bytes),
            "runs": str(len(score.samples)),
        }
        sheet.add(f"{case}: {name}", row)


def meter(contestant: Contestant, source: Path) -> Sample:
    """Runs it on cold clients, and notes what the filesystem carried."""
    filesystem.chill(source)
    before = filesystem.carried_bytes()
    sample = contestant.run()
    return sample | {"carried_bytes": filesystem.carried_bytes() - before}


def copy(rig: Rig, task: Task, original: Path) -> Contestant:
    """The limit for any sort: each client reads and writes its part once, all at the same time."""
    part_bytes = -(-task.size_bytes // CLIENTS)

    def copy_part(client: int, source: Path, target: Path) -> None:
        offset_bytes = client * part_bytes
        part = f"skip={offset_bytes}", f"seek={offset_bytes}", f"count={part_bytes}"
        flags = "iflag=direct,skip_bytes,count_bytes", "oflag=direct,seek_bytes"
        execute(
            ["dd", f"if={source}", f"of={target}", "bs=4M", "conv=notrunc,fsync", *flags, *part]
        )

    def run() -> Sample:
        start = time.perf_counter()
        rig.output.touch()
        files = filesystem.views(task.path), filesystem.views(rig.output)
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(copy_part, range(CLIENTS), *files))
        return {"seconds": time.perf_counter() - start}

    def check() -> None:
        if digest(pieces(rig.output)) != digest(pieces(original)):
            raise Failure(f"the copy of {task.path} differs from it")

    return Contestant(run, check)
