"""A shared filesystem with several clients, from tests/filesystems/rig.sh.

Its mounts exist only for the command that rig.sh starts. So `visit` makes this module that
command, and has it call a function there.
"""

import json
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from process import ENVIRONMENT, Failure, execute
from race import evict
from rig import ROOT

CLIENTS = 4

# An input of 2 GiB, its output and two checkpoints, and the slack that keeps Ceph writable.
VOLUME_GIB = 12

# For a second, GlusterFS's other clients take a new file for the deleted one of the same name.
GLUSTER_NAME_SECONDS = 1.1

PURGE_DEADLINE_SECONDS = 300


def visit(kind: str, function: Callable[[], None]) -> None:
    """Calls `function` in another process, beside a new filesystem of that kind."""
    if os.geteuid() != 0:
        raise Failure("mounting filesystems needs root: run `make bench-shared`, which uses sudo")
    script = ROOT / "tests/filesystems/rig.sh"
    command = [str(script), kind, str(CLIENTS), sys.executable, "-m", __name__, os.getcwd()]
    variables = {"RIG_GIB": str(VOLUME_GIB)} | ENVIRONMENT
    if subprocess.run(command, input=pickle.dumps(function), env=variables, check=False).returncode:
        raise Failure(f"the run on {kind} ended with the error above")


def is_ceph() -> bool:
    return os.environ["RIG_KIND"] == "ceph"


def mount() -> Path:
    """Where client 0 is mounted, and for each rank under `node`, a client of its own."""
    return Path(os.environ["RIG"], "shared")


def node() -> Path:
    return mount().with_name("node")


def views(path: Path) -> list[Path]:
    """The same file through each client."""
    inside = path.relative_to(mount())
    return [mount().with_name(f"client{client}") / inside for client in range(CLIENTS)]


def carried_bytes() -> int:
    """All that has passed between clients and servers, headers included.

    The rig has a network of its own, and MPI's messages go through shared memory instead.
    """
    return int(Path("/proc/net/dev").read_text().split("lo:")[1].split()[0])


def chill(path: Path) -> None:
    """Drops a file from the clients' caches, and leaves its content as it is."""
    if is_ceph():
        # Its client has a cache besides the kernel's, which it gives up when another one writes.
        for view in views(path):
            with view.open("r+b", buffering=0) as file:
                os.pwrite(file.fileno(), file.read(1), 0)
                os.fsync(file.fileno())
    for view in views(path):
        evict(view)


def settle() -> None:
    """Waits until deleted files are gone for good, so that they do not trouble the next run."""
    if not is_ceph():
        time.sleep(GLUSTER_NAME_SECONDS)
        return
    deadline = time.monotonic() + PURGE_DEADLINE_SECONDS
    while ceph_is_purging():
        if time.monotonic() > deadline:
            raise Failure(f"Ceph still holds deleted files after {PURGE_DEADLINE_SECONDS} s")
        time.sleep(0.2)


def ceph_is_purging() -> bool:
    """It frees deleted files in the background, on the cores that the contestants use."""
    server = ["ceph", "daemon", "mds.rig"]
    # Nothing is freed before its deletion is in the journal.
    execute([*server, "flush", "journal"])
    counters = json.loads(execute([*server, "perf", "dump"]).text)
    strays, queue = counters["mds_cache"]["num_strays"], counters["purge_queue"]
    return bool(strays or queue["pq_item_in_journal"] or queue["pq_executing"])


if __name__ == "__main__":
    # The options' relative paths are from where the benchmark was started.
    os.chdir(sys.argv[1])
    try:
        pickle.load(sys.stdin.buffer)()
    except (Failure, OSError) as failure:
        sys.exit(str(failure))
