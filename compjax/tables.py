"""Writes tables as Markdown, CSV and LaTeX, and escapes cells so that they never act as markup."""

import csv
import io
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

_LATEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    # At the start of a row, LaTeX would read these as arguments of the preceding `\\`.
    **{char: "{" + char + "}" for char in "[]*"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"},
}
_ACCENTED = "àáâãäåæçèéêëìíîïñòóôõöøùúûüýÿœß"  # pdfLaTeX can set these in any font encoding.
_LINE_WIDTH = 34  # A LaTeX column whose cells have more characters than this is wrapped.
_PAGE_LINES = 40
_LONGEST_CELL = 400  # A LaTeX cell is cut off after this many characters.


class NumberCell(str):
    """A cell's text, such as "99.1 ± 0.3", together with the numbers that it shows, by name.

    In a CSV file, each of these numbers gets a separate column.
    """

    values: Mapping[str, float | None]

    def __new__(cls, text: str, values: Mapping[str, float | None]) -> Self:
        cell = super().__new__(cls, text)
        cell.values = values
        return cell


def number(value: float | None, spec: str = ",") -> NumberCell:
    """Returns a cell that shows one number in the format `spec`, or an empty cell for None."""
    return NumberCell("" if value is None else format(value, spec), {"": value})


class Table(NamedTuple):
    """A table of text cells.

    Attributes:
        name: The name of the files that the table is exported to.
        caption: The text that explains the table in a report.
        header: The title of each column.
        rows: The cells of each row.
        shades: For each row, how strongly to shade its first cells in HTML, from 0 to 1.
    """

    name: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    shades: Sequence[Sequence[float]] = ()

    def without_empty_columns(self) -> "Table":
        kept = [i for i in range(len(self.header)) if any(row[i] for row in self.rows)]
        header, *rows = ([row[i] for i in kept] for row in (self.header, *self.rows))
        return self._replace(header=header, rows=rows)

    def markdown(self) -> str:
        def escape(cell: str) -> str:
            # An underscore inside a word, as in I_JUMP, is not markup and needs no escape.
            markup = r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])"
            return re.sub(markup, r"\\\g<0>", " ".join(cell.split()))

        header, *rows = (map(escape, row) for row in (self.header, *self.rows))
        lines = [header, ["---"] * len(self.header), *rows]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def csv(self) -> str:
        """Returns CSV. An apostrophe precedes text that a spreadsheet would run as a formula."""

        def escape(cell: str) -> str:
            return f"'{cell}" if re.match(r"\s*[=+@-]|[\t\r]", cell) else cell

        columns: list[list[object]] = []
        for index, (title, *cells) in enumerate(zip(self.header, *self.rows, strict=True)):
            if title == "Paper's":  # Such a column has the paper's figure for the previous column.
                title = f"{self.header[index - 1]}, {title.lower()}"
            numbers = [cell.values if isinstance(cell, NumberCell) else {} for cell in cells]
            names = dict.fromkeys(name for values in numbers for name in values)
            for name in names:
                heading = escape(f"{title} {name}".strip())
                columns.append([heading, *(values.get(name) for values in numbers)])
            if not names:
                columns.append(list(map(escape, [title, *cells])))
        file = io.StringIO()
        csv.writer(file).writerows(zip(*columns, strict=True))
        return file.getvalue()

    def latex(self) -> str:
        """Returns LaTeX that needs the packages booktabs and graphicx.

        A wide table is shrunk to the width of the line, and a long table is split into pages.
        """
        kinds = "".join(map(_column_kind, zip(self.header, *self.rows, strict=True)))
        pages, height = [list[Sequence[str]]()], 0
        for row in self.rows:
            lines = 1 + min(max(map(len, row)), _LONGEST_CELL) // _LINE_WIDTH
            if height + lines > _PAGE_LINES:
                pages, height = [*pages, []], 0
            pages[-1].append(row)
            height += lines

        def line(row: Sequence[str]) -> str:
            return " & ".join(map(_as_latex, row)) + r" \\"

        start = r"\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
        head = [
            start,
            r"\begin{tabular}{" + kinds + "}",
            r"\toprule",
            line(self.header),
            r"\midrule",
        ]
        foot = [r"\bottomrule", r"\end{tabular}}", ""]
        return "\n".join("\n".join([*head, *map(line, page), *foot]) for page in pages)


def _column_kind(cells: Sequence[str]) -> str:
    """Returns a LaTeX column type. Long text is wrapped, unless a single word would overflow."""
    words = [word for cell in cells for word in cell.split()]
    is_wrapped = max(map(len, words), default=0) <= _LINE_WIDTH < max(map(len, cells))
    return "p{6.5cm}" if is_wrapped else "l"


def _as_latex(cell: str) -> str:
    def escape(char: str) -> str:
        if char in _LATEX or " " <= char <= "~" or char.lower() in _ACCENTED:
            return _LATEX.get(char, char)
        code = f"{{[}}U+{ord(char):04X}{{]}}"
        # XeLaTeX and LuaLaTeX print the character itself, and pdfLaTeX prints its code point.
        is_printable = not unicodedata.category(char).startswith("C")
        return rf"\ifdefined\Umathchar {char}\else{code}\fi{{}}" if is_printable else code

    text = " ".join(cell.split())
    text = text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}..."
    # LaTeX would join consecutive hyphens into a dash.
    return re.sub(r"-(?=-)", "-{}", "".join(map(escape, text)))
