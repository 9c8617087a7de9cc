"""Tables, as Markdown, CSV and LaTeX. Whatever text a cell holds stays text."""

import csv
import io
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

_LATEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    **{char: "{" + char + "}" for char in "[]*"},  # which `\\` would take for its arguments
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"},
}
_ACCENTED = "àáâãäåæçèéêëìíîïñòóôõöøùúûüýÿœß"  # which pdfLaTeX sets in any font encoding
_WRAPPED = 34  # characters, past which a column of text is set as paragraphs
_PAGE_LINES = 40
_LONGEST_CELL = 400


class Numbers(str):
    """A cell's text, with the numbers that it stands for. A CSV has a column for each."""

    values: Mapping[str, float | None]

    def __new__(cls, text: str, values: Mapping[str, float | None]) -> Self:
        cell = super().__new__(cls, text)
        cell.values = values
        return cell


def number(value: float | None, spec: str = ",") -> Numbers:
    return Numbers("" if value is None else format(value, spec), {"": value})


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
        """Text that a spreadsheet would run as a formula gets an apostrophe first."""

        def escape(cell: str) -> str:
            return f"'{cell}" if re.match(r"\s*[=+@-]|[\t\r]", cell) else cell

        columns: list[list[object]] = []
        for place, (title, *cells) in enumerate(zip(self.header, *self.rows, strict=True)):
            values = [cell.values if isinstance(cell, Numbers) else {} for cell in cells]
            parts = dict.fromkeys(part for each in values for part in each)
            if title == "Paper's":  # of the column before it
                title = f"{self.header[place - 1]}, {title.lower()}"
            columns += [
                [escape(f"{title} {part}".strip()), *(x.get(part) for x in values)]
                for part in parts
            ]
            columns += [] if parts else [list(map(escape, [title, *cells]))]
        file = io.StringIO()
        csv.writer(file).writerows(zip(*columns, strict=True))
        return file.getvalue()

    def latex(self) -> str:
        """For the booktabs and graphicx packages. It shrinks to the line, and is cut into pages."""
        kinds = "".join(map(_column_kind, zip(self.header, *self.rows, strict=True)))
        pages, height = [list[Sequence[str]]()], 0
        for row in self.rows:
            lines = 1 + min(max(map(len, row)), _LONGEST_CELL) // _WRAPPED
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
    """Paragraphs for long text, unless a single word would stick out of them."""
    words = [word for cell in cells for word in cell.split()]
    is_wrapped = max(map(len, words), default=0) <= _WRAPPED < max(map(len, cells))
    return "p{6.5cm}" if is_wrapped else "l"


def _as_latex(cell: str) -> str:
    def escape(char: str) -> str:
        if char in _LATEX or " " <= char <= "~" or char.lower() in _ACCENTED:
            return _LATEX.get(char, char)
        code = f"{{[}}U+{ord(char):04X}{{]}}"
        # Only an engine that knows Unicode gets the character itself.
        is_shown = not unicodedata.category(char).startswith("C")
        return rf"\ifdefined\Umathchar {char}\else{code}\fi{{}}" if is_shown else code

    text = " ".join(cell.split())
    text = text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}..."
    return re.sub(r"-(?=-)", "-{}", "".join(map(escape, text)))
