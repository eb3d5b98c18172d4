"""qmcount beside grep on the system's headers, and its two schedules on very unequal files."""

import random
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from inputs import cached
from machine import MIB
from process import Command, Failure, execute, launcher
from race import Contestant, race
from results import Sample, Sheet, duration, ratio, size
from rig import Rig

TREE = Path("/usr/include")
KEYWORD_COUNT = 100
PIPELINE = 'xargs -d "\\n" grep -ahowFf "$0" <"$1" | sort | uniq -c'


def run(rig: Rig, sheet: Sheet) -> None:
    headers = sorted(path for path in TREE.rglob("*") if path.is_file())
    sample = b"".join(path.read_bytes() for path in headers[::20])
    keywords = rig.data / "keywords.txt"
    keywords.write_bytes(b"\n".join(choose_keywords(sample)) + b"\n")
    note = f"{KEYWORD_COUNT} keywords, warm cache, mpirun's start-up included; medians."
    sheet.begin("Counting keywords", f"{note} All contestants give the same counts.")

    tree_bytes = sum(path.stat().st_size for path in headers)
    files = (headers * (512 * MIB // tree_bytes + 1))[:: rig.options.shrink]
    compare(rig, sheet, f"files of {TREE}, listed over again", keywords, files, with_grep=True)

    large_bytes = rig.scaled(64 * MIB)
    text = sample * (large_bytes // len(sample) + 1)
    path = rig.data / f"text-{large_bytes}.txt"
    files = [cached(path, lambda path: path.write_bytes(text[:large_bytes]))] * 32 + headers[:992]
    compare(rig, sheet, "files, the first 32 of them large", keywords, files, with_grep=False)


def choose_keywords(text: bytes) -> list[bytes]:
    """Some of the 2,000 most frequent identifiers."""
    frequent = Counter(re.findall(rb"\b[A-Za-z_]\w+", text)).most_common(2000)
    return random.Random(1).sample([word for word, _ in frequent], KEYWORD_COUNT)


def compare(
    rig: Rig, sheet: Sheet, name: str, keywords: Path, files: list[Path], with_grep: bool
) -> None:
    case = f"{size(sum(path.stat().st_size for path in files))} in {len(files):,} {name}"
    if not rig.wants(case):
        return
    listing = rig.data / "files.txt"
    listing.write_text("".join(f"{path}\n" for path in files))
    answers: list[dict[str, str]] = []

    def counter(command: Command, order: Callable[[list[str]], list[str]] = list) -> Contestant:
        def count() -> Sample:
            outcome = execute([*command, keywords, listing])
            pairs = (order(line.split()) for line in outcome.text.splitlines())
            answers.append({word: count for word, count in pairs if count != "0"})
            if answers[-1] != answers[0]:
                raise Failure(f"the counts of {command} differ from the first contestant's")
            return {"seconds": outcome.seconds}

        return Contestant(count)

    program = rig.program("qmcount")
    contestants = {"qmcount, one process": counter([program])}
    for schedule in ("static", "dynamic"):
        command: Command = [*launcher(2), program, "--schedule", schedule]
        contestants[f"qmcount, 2 ranks, {schedule}"] = counter(command)
    if with_grep:
        contestants["grep, sort and uniq"] = counter(["sh", "-c", PIPELINE], lambda row: row[::-1])
    scores = race(rig, sheet, case, contestants, repeats=3)
    alone = next(iter(scores.values()))
    for contestant, score in scores.items():
        row = {
            "input": case if score is alone else "",
            "counter": contestant,
            "time": duration(score.seconds),
            "over one process": ratio(score.seconds, alone.seconds),
        }
        sheet.add(f"{case}: {contestant}", row)
