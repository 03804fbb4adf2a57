"""An SVG bar chart of the rows that have a baseline."""

from html import escape
from math import log2

LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT = 430, 400, 20  # pixels
MIN_RATIO, MAX_RATIO = 1 / 2, 128


def _scale_ratio(ratio):
    clamped_ratio = min(max(ratio, MIN_RATIO), MAX_RATIO)
    return LABEL_WIDTH + BAR_WIDTH * log2(clamped_ratio / MIN_RATIO) / log2(MAX_RATIO / MIN_RATIO)


def render_svg_chart(rows):
    """Render each row's speedup as a bar that starts at 1x, on a logarithmic scale."""
    compared_rows = [row for row in rows if row.baseline]
    height = ROW_HEIGHT * (len(compared_rows) + 2)
    shapes = [f'<path d="M{_scale_ratio(1)} {ROW_HEIGHT}V{height - ROW_HEIGHT / 2}" stroke="#888"/>']
    for row_number, row in enumerate(compared_rows, 1):
        ratio, y = row.result.compute_speedup(row.baseline), ROW_HEIGHT * row_number
        left, right = sorted((_scale_ratio(1), _scale_ratio(ratio)))
        color = "#1a6559" if ratio >= 1 else "#b8860b"
        label = escape(f"{row.name} vs {row.baseline_name}")
        shapes += [
            f'<text x="{LABEL_WIDTH}" y="{y + 14}" text-anchor="end">{label}</text>',
            f'<rect x="{left:.0f}" y="{y + 3}" width="{right - left:.0f}" height="14" fill="{color}"/>',
            f'<text x="{right + 6:.0f}" y="{y + 14}">{ratio:.2f}x</text>',
        ]
    dimensions = f'width="{LABEL_WIDTH + BAR_WIDTH + 70}" height="{height}"'
    start_tag = f'<svg xmlns="http://www.w3.org/2000/svg" {dimensions} font-family="sans-serif" font-size="12">'
    return "\n".join([start_tag, f'<rect {dimensions} fill="#fff"/>', *shapes, "</svg>\n"])
