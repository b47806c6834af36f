"""Formats a table of text as Markdown or LaTeX, escaping the cells so that none is read as markup."""

import re
from collections.abc import Sequence

from tabulate import LATEX_ESCAPE_RULES, tabulate

TextTable = Sequence[Sequence[str]]  # the first row is the header
# tabulate's own escapes leave out |, ± and square brackets. LaTeX would read the brackets as a row's height.
LATEX = str.maketrans({**LATEX_ESCAPE_RULES, "|": r"\textbar{}", "±": r"$\pm$", "[": "{[}", "]": "{]}"})


def markdown(rows: TextTable) -> str:
    escaped = [[re.sub(r"([\\|*_`<>$&~]|\](?=[(\[]))", r"\\\1", cell) for cell in row] for row in rows]
    return tabulate(escaped, "firstrow", "github", disable_numparse=True) + "\n"


def latex(rows: TextTable) -> str:
    escaped = [[cell.translate(LATEX) for cell in row] for row in rows]
    alignments = ["left", *["right"] * (len(rows[0]) - 1)]
    return tabulate(escaped, "firstrow", "latex_raw", disable_numparse=True, colalign=alignments) + "\n"
