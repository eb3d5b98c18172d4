"""The headline's bar chart, as SVG: a panel for each case, on one scale."""

from html import escape

from race import Score
from results import Suite

WIDTH, MARGIN, BARS_LEFT, BARS_WIDTH, ROW_HEIGHT = 760, 20, 230, 450, 24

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
    kind = "ours" if name.startswith("qmsort") else "limit" if "disk" in name else "peer"
    width = BARS_WIDTH * seconds / longest
    return [
        text(BARS_LEFT - 10, y, kind, name, "end"),
        f'<rect x="{BARS_LEFT}" y="{y - 13}" width="{width:.1f}" height="17" class="{kind}"/>',
        text(BARS_LEFT + width + 8, y, kind, f"{seconds:.1f} s"),
    ]


def draw(suite: Suite) -> str:
    panels = {
        case: sorted((Score(taken).seconds, name) for name, taken in samples.items())
        for case, samples in suite["samples"].items()
    }
    longest = max(bars[-1][0] for bars in panels.values())
    shapes, y = [], 0
    for case, bars in panels.items():
        y += ROW_HEIGHT + 10
        shapes.append(text(MARGIN, y, "title", f"{case}, in 256 MiB of memory"))
        for seconds, name in bars:
            y += ROW_HEIGHT
            shapes += bar(y, name, seconds, longest)
    y += ROW_HEIGHT + 10
    method = "File to file, cold cache, output fsynced; shorter is better."
    shapes.append(text(MARGIN, y, "note", f"{method} {suite['setting'].split(';')[0]}."))
    frame = f'width="{WIDTH}" height="{y + MARGIN}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {frame} viewBox="0 0 {WIDTH} {y + MARGIN}">'
    return "\n".join([opening, STYLE, f'<rect {frame} rx="6" fill="#fff"/>', *shapes, "</svg>\n"])
