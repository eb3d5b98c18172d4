"""The sort kernel beside numpy's, in memory and on one core."""

import json
from functools import partial

from contestants import peer_sample, python_peer
from machine import cpu_flags
from process import execute
from race import Contestant, race
from results import Sample, Sheet, ratio
from rig import ROOT, Rig

# As in bench/kernels.rs.
KEY_COUNT = 1 << 26

HELD_TO_AVX2 = {"QMSORT_SIMD": "avx2", "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR"}


def build() -> str:
    command = ["cargo", "bench", "--bench", "kernels", "--no-run", "--message-format", "json"]
    lines = execute([*command, "--manifest-path", ROOT / "Cargo.toml"]).text.splitlines()
    messages = [json.loads(line) for line in lines if line.startswith("{")]
    built = [message for message in messages if message.get("executable")]
    return next(str(each["executable"]) for each in built if each["target"]["name"] == "kernels")


def time_kernel(program: str, layout: str, variables: dict[str, str]) -> Sample:
    return {"seconds": float(execute([program, "--seconds", layout], variables).text)}


def run(rig: Rig, sheet: Sheet) -> None:
    sheet.begin("Sorting in memory", "2^26 uniform keys on one core; median nanoseconds a key.")
    program = rig.options.kernels or build()
    levels: dict[str, dict[str, str]] = {"the machine's best": {}}
    if "avx512f" in cpu_flags():
        levels["held to AVX2"] = HELD_TO_AVX2
    for level, variables in levels.items():
        for layout in ("u64", "u32"):
            if not rig.wants(case := f"{layout}, {level}"):
                continue
            peer = python_peer("numpy_kernel", layout, KEY_COUNT)
            contestants = {
                "qmsort": Contestant(partial(time_kernel, program, layout, variables)),
                "numpy": Contestant(partial(peer_sample, peer, variables)),
            }
            scores = race(rig, sheet, case, contestants, repeats=5)
            row = {
                "keys": layout,
                "vectors": level,
                **{name: f"{each.seconds * 1e9 / KEY_COUNT:.1f}" for name, each in scores.items()},
                "numpy over qmsort": ratio(scores["numpy"].seconds, scores["qmsort"].seconds),
            }
            sheet.add(case, row)
