"""Starts programs, all in one environment, and times them."""

import os
import shlex
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rig import ROOT

Command = Sequence[str | Path]
Process = subprocess.Popen[str]

# Far above any contestant's time. It turns a hang into an error.
DEADLINE_SECONDS = 1800

# These would tie the peers' libraries to one model of processor.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")

ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in UNSET} | {
    "LC_ALL": "C",
    "PYTHONPATH": str(ROOT / "bench"),
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


class Failure(Exception):
    """A contestant failed, or its output is wrong."""


@dataclass
class Outcome:
    seconds: float = 0
    cpu_seconds: float = 0
    # Stdout and stderr, each line with the second at which it came.
    lines: list[tuple[float, str]] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(line for _, line in self.lines)


@dataclass(frozen=True)
class Blow:
    """Something done to a running program."""

    after_seconds: float
    strike: Callable[[Process], None]
    is_fatal: bool = False


def execute(
    command: Command, variables: Mapping[str, str] | None = None, blow: Blow | None = None
) -> Outcome:
    blow = blow or Blow(DEADLINE_SECONDS, Process.terminate)
    outcome, start = Outcome(), time.perf_counter()
    with subprocess.Popen(
        command,
        env=ENVIRONMENT | dict(variables or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        timer = threading.Timer(blow.after_seconds, blow.strike, [process])
        timer.daemon = True
        timer.start()
        outcome.lines = [(time.perf_counter() - start, line) for line in process.stdout or ()]
        timer.cancel()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    outcome.seconds = time.perf_counter() - start
    outcome.cpu_seconds = usage.ru_utime + usage.ru_stime
    if process.returncode != 0 and not blow.is_fatal:
        words = shlex.join(map(str, command))
        raise Failure(f"{words} ended with status {process.returncode}\n{outcome.text}")
    return outcome


def launcher(ranks: int) -> list[str]:
    return ["mpirun", "-n", str(ranks)] if ranks > 1 else []
