"""Draws the race's table in docs/performance.md as docs/race.svg: python -m tests.benchmarks.chart"""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
ROW = re.compile(r"^\| (agenttally|Bytewax|Kafka Streams)[^|]*\| ([\d,]+)[^|]*\| ([\d,]+)[^|]*\|$", re.MULTILINE)


def draw(rows):
    longest = max(int(rate.replace(",", "")) for _, *rates in rows for rate in rates)
    shapes, top = ['<rect width="100%" height="100%" fill="#fff"/>'], 0
    for column, title in enumerate(("Without content", "With content"), 1):
        top += 32
        shapes.append(f'<text x="16" y="{top}" font-weight="600">{title}, events a CPU-second</text>')
        for row in rows:
            top += 28
            width = round(400 * int(row[column].replace(",", "")) / longest)
            colour = "#4f5bd5" if row[0] == "agenttally" else "#aab2c0"
            shapes.append(f'<text x="16" y="{top}">{row[0]}</text>')
            shapes.append(f'<rect x="130" y="{top - 15}" width="{width}" height="20" rx="3" fill="{colour}"/>')
            shapes.append(f'<text x="{138 + width}" y="{top}">{row[column]}</text>')
        top += 8
    size = f'width="620" height="{top + 12}" font-family="sans-serif" font-size="14" fill="#1c2030"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>\n' + "\n".join(shapes) + "\n</svg>\n"


if __name__ == "__main__":
    (DOCS / "race.svg").write_text(draw(ROW.findall((DOCS / "performance.md").read_text())))
