"""A table of text for the terminal, Markdown or LaTeX. Cells stay text in each."""

import re
import sys
import textwrap
from collections.abc import Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

TextTable = Sequence[Sequence[str]]  # the first is the header
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else 400)


def show(rows: TextTable, tight: bool = False) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0 if tight else 1))
    for index, heading in enumerate(rows[0]):
        table.add_column(Text(heading), justify="right" if index else "left", overflow="fold")
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    _console().print(table)


def show_figures(rows: TextTable) -> None:
    """No number is broken. In a narrow terminal the headings wrap, and the columns that are left go on below."""
    room, columns = _console().width, list(zip(*rows, strict=True))
    if sum(max(map(cell_len, column)) + 3 for column in columns) - 3 <= room:
        show(rows)
        return
    names, *figures = columns
    blocks, left = [], 0
    for heading, *cells in figures:
        width = max(map(cell_len, [*heading.split(), *cells]))
        if width + 1 > left:
            blocks.append([names])
            left = room - min(max(map(cell_len, names)), room // 2)
        blocks[-1].append((textwrap.fill(heading, width), *cells))
        left -= width + 1
    for block in blocks:
        show(list(zip(*block, strict=True)), tight=True)


def markdown(rows: TextTable) -> str:
    escaped = [[re.sub(r"([\\|*_`<>$&~]|\](?=[(\[]))", r"\\\1", cell) for cell in row] for row in rows]
    return "".join(f"| {' | '.join(row)} |\n" for row in [escaped[0], ["---"] * len(rows[0]), *escaped[1:]])


def latex(rows: TextTable) -> str:
    def escaped(cell: str) -> str:
        return "".join(LATEX.get(letter, f"\\{letter}" if letter in "&%$#_{}" else letter) for letter in cell)

    head, *body = (" & ".join(map(escaped, row)) + r" \\" for row in rows)
    lines = [rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}", r"\hline", head, r"\hline", *body, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])
