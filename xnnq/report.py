"""Report: rows of figures that print as a table and render in a notebook."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

_FORMATS = {
    "sqnr_db": ".1f",
    "cosine_similarity": ".6f",
    "microseconds": ".1f",
    "gops_per_s": ".1f",
    "gb_per_s": ".1f",
    "share": ".1%",
    "saturated": ".2%",
}


class Report:
    """`rows` is a list of dicts, one for each layer."""

    def __init__(self, rows: Iterable[Mapping[str, Any]]) -> None:
        self.rows = [dict(row) for row in rows]

    def __repr__(self) -> str:
        table = self._cells()
        if not table:
            return "(no rows)"
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        aligns = ["<" if isinstance(value, str) else ">" for value in self.rows[0].values()]
        return "\n".join(
            "  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, aligns, widths, strict=True)).rstrip()
            for row in table
        )

    def _repr_html_(self) -> str:
        def html_row(cells: list[str], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

        rows = (html_row(cells, "td" if i else "th") for i, cells in enumerate(self._cells()))
        return f"<table>{''.join(rows)}</table>"

    def _cells(self) -> list[list[str]]:
        if not self.rows:
            return []
        columns = list(self.rows[0])
        return [columns, *([_show(column, row[column]) for column in columns] for row in self.rows)]


def printable(text: str) -> str:
    """A name from a file must not move the cursor, or break a line."""
    return text if text.isprintable() else repr(text)


def _show(column: str, value: Any) -> str:
    if isinstance(value, float):
        return format(value, _FORMATS.get(column, ".3g"))
    return printable(str(value))
