"""What Linux says of this machine."""

import os
import platform
import re
from pathlib import Path

MIB = 1 << 20
GIB = 1 << 30


def proc_field(file: str, name: str) -> str:
    found = re.search(rf"^{name}\s*:\s*(.*)$", Path("/proc", file).read_text(), re.MULTILINE)
    return found[1] if found else ""


def proc_bytes(file: str, name: str) -> int:
    return int(proc_field(file, name).removesuffix("kB")) << 10


def cpu_flags() -> list[str]:
    return proc_field("cpuinfo", "flags").split()


def describe() -> str:
    model = proc_field("cpuinfo", "model name") or platform.machine()
    flags = cpu_flags()
    vectors = " with AVX-512" if "avx512f" in flags else " with AVX2" if "avx2" in flags else ""
    memory_gib = proc_bytes("meminfo", "MemTotal") / GIB
    return f"{len(os.sched_getaffinity(0))} cores of {model}{vectors}, {memory_gib:.0f} GiB"
