"""Plain aligned columns, which read the same in a terminal, a pipe and a bug report."""

from collections.abc import Sequence


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[_text(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return "-" if value is None or value == "" else " ".join(str(value).split())
