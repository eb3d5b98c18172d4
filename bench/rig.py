"""Where things are and how much to measure: the options that every suite sees."""

import os
import re
import shutil
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / "target" / "bench"


@dataclass(frozen=True)
class Rig:
    options: Namespace

    @property
    def data(self) -> Path:
        """The inputs, which later runs reuse."""
        return Path(self.options.data).resolve()

    @property
    def scratch(self) -> Path:
        """All that a contestant writes. It is emptied before each."""
        return self.data / "qmsort-bench-scratch"

    @property
    def output(self) -> Path:
        return self.scratch / "sorted"

    def program(self, name: str) -> Path:
        return Path(self.options.programs, name).resolve()

    def scaled(self, amount: int) -> int:
        return max(amount // int(self.options.shrink), 1024)

    def repeats(self, default: int) -> int:
        return int(self.options.repeats or default)

    def wants(self, case: str) -> bool:
        return re.search(self.options.only or "", case) is not None

    def clear(self) -> None:
        """Empties the scratch folder, and waits until the disk is done with that."""
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(parents=True)
        os.sync()
