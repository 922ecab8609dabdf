"""Draw docs/performance.svg from the table of writes in docs/performance.md."""

from collections import defaultdict
from html import escape
from pathlib import Path

MANUAL = Path(__file__).parent.parent / "docs" / "performance.md"
WIDTH, BARS_LEFT, BARS_WIDTH, ROW_HEIGHT = 760, 310, 310, 18
OWN_COLOUR, PEER_COLOUR = "#0b6e99", "#b5bcc4"

Bar = tuple[str, float, str]  # the engine, its seconds and its peak MiB


def read_cases(manual: str) -> dict[str, list[Bar]]:
    table = manual.split("\n| Case | Engine | Seconds")[1].split("\n\n")[0]
    cases: dict[str, list[Bar]] = defaultdict(list)
    for line in table.splitlines()[2:]:
        case, engine, seconds, _, peak_mib = (cell.strip(" `") for cell in line.split("|")[1:6])
        cases[case].append((engine, float(seconds.split()[0]), peak_mib))
    return cases


def text(x: float, y: int, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 12}"{attributes}>{escape(words)}</text>'


def draw(cases: dict[str, list[Bar]]) -> str:
    title = "Seconds and peak memory. Each case has its own scale; shorter is faster."
    shapes, y = [text(10, 8, title)], 2 * ROW_HEIGHT
    for case, bars in cases.items():
        shapes.append(text(10, y, case, ' font-weight="bold"'))
        longest = max(seconds for _, seconds, _ in bars)
        for index, (engine, seconds, peak_mib) in enumerate(bars):
            width = BARS_WIDTH * seconds / longest
            colour = PEER_COLOUR if index else OWN_COLOUR
            shapes += [
                text(BARS_LEFT - 6, y, engine, ' text-anchor="end"'),
                f'<rect x="{BARS_LEFT}" y="{y}" width="{width:.0f}" height="15" fill="{colour}"/>',
                text(BARS_LEFT + width + 6, y, f"{seconds} s, {peak_mib} MiB"),
            ]
            y += ROW_HEIGHT
        y += ROW_HEIGHT // 2
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" '
        'font-family="sans-serif" font-size="12">'
    )
    background = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([start, background, *shapes, "</svg>\n"])


if __name__ == "__main__":
    MANUAL.with_suffix(".svg").write_text(draw(read_cases(MANUAL.read_text("utf-8"))), "utf-8")
