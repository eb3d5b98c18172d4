"""What a kill costs: of the whole job, which is run again, and of one rank, which is survived."""

import os
import signal
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

from check import check_output
from contestants import qmsort_command, qmsort_sample
from inputs import Task, prepare
from machine import GIB
from process import Blow, Command, Failure, Process, execute
from race import Contestant, evict, race
from results import Sample, Sheet, duration, ratio, size
from rig import Rig

BUDGETS = {"-S 128M": ["-S", "128M"], "no options": []}

FAULT_TOLERANT = (
    "--with-ft ulfm --oversubscribe --mca btl self,sm,tcp --mca btl_tcp_if_include lo "
    "--prtemca state_base_recoverable 1 -n 4"
)


class Trial:
    """Runs of one task, of which the undisturbed ones say when to strike the others."""

    def __init__(self, rig: Rig, task: Task, variables: dict[str, str] | None = None) -> None:
        self.rig, self.task, self.variables = rig, task, variables
        self.full_seconds: list[float] = []

    def sample(self, command: Command, blow: Blow | None = None) -> Sample:
        return qmsort_sample(self.rig, execute(command, self.variables, blow))

    def undisturbed(self, command: Command) -> Sample:
        sample = self.sample(command)
        self.full_seconds.append(sample["seconds"])
        return sample

    def rerun(self, command: Command) -> Sample:
        moment = 0.75 * statistics.median(self.full_seconds)
        execute(command, blow=Blow(moment, Process.kill, is_fatal=True))
        evict(self.task.path)
        return self.sample(command)

    def bereaved(self, command: Command) -> Sample:
        return self.sample(command, Blow(0.5 * statistics.median(self.full_seconds), kill_a_rank))

    def contestant(self, run: Callable[[Command], Sample], command: Command) -> Contestant:
        check = partial(check_output, self.rig, self.task)
        is_disturbed = run != self.undisturbed
        return Contestant(
            partial(run, command), check, self.task.path, is_always_checked=is_disturbed
        )


def kill_a_rank(launcher: Process) -> None:
    lists = Path(f"/proc/{launcher.pid}/task").glob("*/children")
    if ranks := [int(pid) for children in lists for pid in children.read_text().split()]:
        os.kill(ranks[-1], signal.SIGKILL)


def run(rig: Rig, sheet: Sheet) -> None:
    whole_job(rig, sheet)
    one_rank(rig, sheet)


def whole_job(rig: Rig, sheet: Sheet) -> None:
    size_bytes = rig.scaled(4 * GIB)
    note = f"{size(size_bytes)} of uniform u64 as one process, killed by SIGKILL at three quarters "
    sheet.begin("The same command after a kill", note + "of its time. Cold cache; medians.")
    for budget, options in BUDGETS.items():
        if not rig.wants(case := f"rerun, {budget}"):
            continue
        trial = Trial(rig, prepare(rig, "u64", size_bytes))
        command = qmsort_command(rig, trial.task, *options)
        contestants = {
            "full run": trial.contestant(trial.undisturbed, command),
            "rerun": trial.contestant(trial.rerun, command),
        }
        full, rerun = race(rig, sheet, case, contestants, repeats=3).values()
        resumed = sum(sample["resumed"] for sample in rerun.samples)
        row = {
            "budget": budget,
            "full run": duration(full.seconds),
            "rerun": duration(rerun.seconds),
            "ratio": ratio(rerun.seconds, full.seconds),
            "resumed": f"{resumed} of {len(rerun.samples)}",
        }
        sheet.add(case, row)


def one_rank(rig: Rig, sheet: Sheet) -> None:
    size_bytes = rig.scaled(2 * GIB)
    note = f"{size(size_bytes)} of uniform u64 on 4 ranks of Open MPI 5. One is killed by SIGKILL "
    sheet.begin("The death of a rank", note + "halfway. Cold cache; medians.")
    for budget, options in BUDGETS.items():
        if not rig.wants(case := f"death, {budget}"):
            continue
        if not (prefix := os.environ.get("QMSORT_OPENMPI5")):
            raise Failure("the death of a rank needs Open MPI 5: set QMSORT_OPENMPI5 to its prefix")
        trial = Trial(rig, prepare(rig, "u64", size_bytes), {"LD_LIBRARY_PATH": f"{prefix}/lib"})
        launch = [f"{prefix}/bin/mpirun", *FAULT_TOLERANT.split()]
        command = [*launch, *qmsort_command(rig, trial.task, *options)]
        contestants = {"undisturbed": trial.contestant(trial.undisturbed, command)} | {
            action: trial.contestant(trial.bereaved, [*command, "--on-failure", action])
            for action in ("takeover", "respawn")
        }
        scores = race(rig, sheet, case, contestants, repeats=3)
        full = scores.pop("undisturbed")
        for action, score in scores.items():
            deaths = sum(sample["failures"] for sample in score.samples)
            row = {
                "budget": budget,
                "on failure": action,
                "undisturbed": duration(full.seconds),
                "with the death": duration(score.seconds),
                "added": f"{score.seconds / full.seconds - 1:.0%}",
                "deaths survived": f"{deaths} in {len(score.samples)} runs",
            }
            sheet.add(f"{case}, {action}", row)
