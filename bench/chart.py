"""The headline's bar chart, as SVG: a local disk and a shared filesystem, each on its own scale."""

from html import escape

from race import Score
from results import Sample, Suite
from suites.rivals import DISK
from suites.shared import COPY

WIDTH, MARGIN, BARS_LEFT, BARS_WIDTH, ROW_HEIGHT, NOTE_HEIGHT = 760, 20, 250, 430, 24, 17

STYLE = """<style>
text { font: 14px system-ui, sans-serif; fill: #24292f }
.title, text.ours { font-weight: 600 }
.note { font-size: 12px; fill: #57606a }
rect.peer { fill: #afb8c1 }
rect.ours { fill: #0969da }
rect.limit { fill: none; stroke: #57606a; stroke-dasharray: 3 2 }
</style>"""


def text(x: float, y: float, kind: str, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y}" class="{kind}" text-anchor="{anchor}">{escape(words)}</text>'


def bar(y: int, name: str, seconds: float, longest: float) -> list[str]:
    kind = "ours" if name.startswith("qmsort") else "limit" if name in (DISK, COPY) else "peer"
    width = BARS_WIDTH * seconds / longest
    return [
        text(BARS_LEFT - 10, y, kind, name, "end"),
        f'<rect x="{BARS_LEFT}" y="{y - 13}" width="{width:.1f}" height="17" class="{kind}"/>',
        text(BARS_LEFT + width + 8, y, kind, f"{seconds:.1f} s"),
    ]


def panels(suites: dict[str, Suite]) -> dict[str, dict[str, list[Sample]]]:
    """By title: the first input that was also sorted on CephFS, or else all the headline's."""
    local = suites["headline"]["samples"]
    shared = suites["shared"]["samples"] if "shared" in suites else {}
    on_disk = "on a local disk, in 256 MiB of memory"
    for case, samples in local.items():
        if (on_ceph := f"{case} on CephFS") in shared:
            title = f"{on_ceph}, with four clients and qmsort's default memory"
            return {f"{case} {on_disk}": samples, title: shared[on_ceph]}
    return {f"{case} {on_disk}": samples for case, samples in local.items()}


def draw(suites: dict[str, Suite]) -> str:
    shapes, y = [], 0
    for title, samples in panels(suites).items():
        bars = sorted((Score(taken).seconds, name) for name, taken in samples.items())
        y += ROW_HEIGHT + 10
        shapes.append(text(MARGIN, y, "title", title))
        for seconds, name in bars:
            y += ROW_HEIGHT
            shapes += bar(y, name, seconds, longest=bars[-1][0])
    y += ROW_HEIGHT + 10
    method = (
        "File to file, cold cache, output fsynced; shorter is better. Each panel has its own scale."
    )
    shapes.append(text(MARGIN, y, "note", method))
    y += NOTE_HEIGHT
    shapes.append(text(MARGIN, y, "note", f"{suites['headline']['setting'].split(';')[0]}."))
    frame = f'width="{WIDTH}" height="{y + MARGIN}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {frame} viewBox="0 0 {WIDTH} {y + MARGIN}">'
    return "\n".join([opening, STYLE, f'<rect {frame} rx="6" fill="#fff"/>', *shapes, "</svg>\n"])
