"""Lines of TSV, CSV or `|||` as rows of cells."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence

SAMPLE_ROWS = 200  # from which a format is told
BARS = "|||"
_TAB_CELL = re.compile(r'(?:^|\t) *(?:"(?! )((?:[^"]|"")*+)" *(?=\t|$)|([^\t]*))')
_NUMBER = re.compile(r"[-+]?[\d.]+")

Numbered = tuple[int, str]
Row = tuple[int, Sequence[str]]  # a line's number, and its cells


class LineError(ValueError):
    """Its arguments are the line's number and the cause."""


def split(lines: Sequence[Numbered], delimiter: str) -> Iterator[Row]:
    """Rows without their trailing empty cells. Blank ones are left out."""
    if delimiter == BARS:
        rows: Iterator[tuple[int, list[str]]] = ((n, line.split(BARS)) for n, line in lines)
    elif delimiter == "\t":
        rows = _split_at_tabs(lines)
    else:
        rows = _split_csv(lines, delimiter)
    for number, cells in rows:
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield number, cells


def _split_csv(lines: Sequence[Numbered], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        (line.rstrip(" ") + "\n" for _, line in lines),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
    )
    while reader.line_num < len(lines):
        number, _ = lines[reader.line_num]
        try:
            yield number, next(reader)
        except csv.Error as error:
            raise LineError(number, f"cannot part this into cells ({error})") from None


def _split_at_tabs(lines: Sequence[Numbered]) -> Iterator[tuple[int, list[str]]]:
    is_quoted = _was_quoted([line for _, line in lines if '"' in line], len(lines))
    for number, line in lines:
        if is_quoted:
            yield number, [x.replace('""', '"') + bare for x, bare in _TAB_CELL.findall(line)]
        else:
            yield number, line.split("\t")


def _was_quoted(lines: Sequence[str], total: int) -> bool:
    """Whether a program put the quotes of these lines around cells. Plain TSV has no quoting.

    A program quotes every text, or else those that hold a quote, a tab or a comma, and no others.
    """
    rows = [_TAB_CELL.findall(line) for line in lines]
    quoted = [cell for row in rows for cell, _ in row if cell]
    bare = [cell.strip() for row in rows for _, cell in row if cell.strip()]
    if any("\t" in cell for cell in quoted):
        return True
    if any('"' in cell for cell in bare):
        return False
    quotes_all = len(lines) >= total - 1 and all(map(_NUMBER.fullmatch, bare))  # but a header
    return quotes_all or all(re.search('[",;]', cell) for cell in quoted)


def delimiters(sample: Sequence[Numbered]) -> list[str]:
    """Those that part more than half the lines alike. Tabs and bars are never a word's own."""
    for mark in ("\t", BARS):
        if 2 * sum(mark in line.strip() for _, line in sample) >= len(sample):
            return [mark]

    def evenness(delimiter: str) -> tuple[int, int]:
        sizes: Counter[int] = Counter()
        with contextlib.suppress(LineError):
            for _, cells in split(sample, delimiter):
                sizes[len(cells)] += len(cells) > 1
        return sum(sizes.values()), max(sizes.values(), default=0)

    scores = {delimiter: evenness(delimiter) for delimiter in ",;"}
    best = max(scores.values())
    return [mark for mark in scores if scores[mark] == best and 2 * best[1] > len(sample)]
