"""A table of text for Markdown or LaTeX. Cells stay text in each."""

import re
from collections.abc import Sequence

TextTable = Sequence[Sequence[str]]  # the first is the header
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}


def markdown(rows: TextTable) -> str:
    escaped = [[re.sub(r"([\\|*_`<>$&~]|\](?=[(\[]))", r"\\\1", cell) for cell in row] for row in rows]
    return "".join(f"| {' | '.join(row)} |\n" for row in [escaped[0], ["---"] * len(rows[0]), *escaped[1:]])


def latex(rows: TextTable) -> str:
    def escaped(cell: str) -> str:
        return "".join(LATEX.get(letter, f"\\{letter}" if letter in "&%$#_{}" else letter) for letter in cell)

    head, *body = (" & ".join(map(escaped, row)) + r" \\" for row in rows)
    lines = [rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}", r"\hline", head, r"\hline", *body, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])
