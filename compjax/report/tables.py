"""Tables of text, as Markdown, CSV and LaTeX. Whatever a cell holds stays text."""

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

_LATEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    **{char: "{" + char + "}" for char in "[]*"},  # which `\\` would take for its arguments
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"},
}


class Table(NamedTuple):
    name: str  # for its files
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    shades: Sequence[Sequence[float]] = ()  # on a page, 0 to 1 for each row's first cells

    def without_empty_columns(self) -> "Table":
        kept = [i for i in range(len(self.header)) if any(row[i] for row in self.rows)]
        header, *rows = ([row[i] for i in kept] for row in (self.header, *self.rows))
        return self._replace(header=header, rows=rows)

    def markdown(self) -> str:
        def escape(cell: str) -> str:
            marks = r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])"
            return re.sub(marks, r"\\\g<0>", " ".join(cell.split()))

        header, *rows = (map(escape, row) for row in (self.header, *self.rows))
        lines = [header, ["---"] * len(self.header), *rows]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def csv(self) -> str:
        """A cell that a spreadsheet would run as a formula gets an apostrophe first."""

        def escape(cell: str) -> str:
            return f"'{cell}" if re.match(r"\s*[=+@-]|[\t\r]", cell) else cell

        file = io.StringIO()
        csv.writer(file).writerows(map(escape, row) for row in (self.header, *self.rows))
        return file.getvalue()

    def latex(self) -> str:
        """A `tabular` with the rules of the booktabs package."""

        def escape(cell: str) -> str:
            text = "".join(_LATEX.get(char, char) for char in " ".join(cell.split()))
            return re.sub(r"-(?=-)", "-{}", text)

        header, *rows = (" & ".join(map(escape, row)) + r" \\" for row in (self.header, *self.rows))
        start = r"\begin{tabular}{" + "l" * len(self.header) + "}"
        lines = [start, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
        return "\n".join(lines) + "\n"
