"""Splits the lines of a TSV, CSV or `|||` file into cells, and detects which delimiter it uses."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence

SAMPLE_ROWS = 200
"""A file's format is detected from this many of its first lines."""
MAX_TITLE_ROWS = 5
"""A file may have a title of this many lines above its header or its first pair."""
BARS = "|||"

# This matches one TSV cell. Group 1 holds the text of a quoted cell, and group 2 that of any other.
_TAB_CELL = re.compile(r'(?:^|\t) *(?:"(?! )((?:[^"]|"")*+)" *(?=\t|$)|([^\t]*))')
_NUMBER = re.compile(r"[-+]?[\d.]+")

NumberedLine = tuple[int, str]
"""A line's number in its file, counted from 1, and its text."""
Row = tuple[int, Sequence[str]]
"""A line's number in its file, and its cells."""


class LineError(ValueError):
    """One line of a file cannot be read. The caller adds the file's name to the message."""

    def __init__(self, number: int, cause: str) -> None:
        super().__init__(f"line {number}: {cause}")


def split(lines: Sequence[NumberedLine], delimiter: str) -> Iterator[Row]:
    """Yields the cells of each line, without trailing empty cells. It skips rows with no text."""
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


def _split_csv(lines: Sequence[NumberedLine], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        (line.rstrip(" ") + "\n" for _, line in lines),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
    )
    while reader.line_num < len(lines):  # A quoted cell can span several lines.
        number, _ = lines[reader.line_num]
        try:
            yield number, next(reader)
        except csv.Error as error:
            raise LineError(number, f"this line cannot be split into cells ({error})") from None


def _split_at_tabs(lines: Sequence[NumberedLine]) -> Iterator[tuple[int, list[str]]]:
    has_quoting = _has_csv_quoting([line for _, line in lines if '"' in line], len(lines))
    for number, line in lines:
        if has_quoting:
            cells = _TAB_CELL.findall(line)
            yield number, [quoted.replace('""', '"') + bare for quoted, bare in cells]
        else:
            yield number, line.split("\t")


def _has_csv_quoting(lines_with_quotes: Sequence[str], line_count: int) -> bool:
    """Returns whether the quotes in a TSV file enclose cells, and are not part of the text.

    Plain TSV has no quoting, but spreadsheets and CSV libraries add it. They quote either every
    cell that is not a number, or only the cells that contain a quote, a tab, a comma or a
    semicolon. Quotes in any other pattern belong to the text.
    """
    rows = [_TAB_CELL.findall(line) for line in lines_with_quotes]
    quoted = [cell for row in rows for cell, _ in row if cell]
    bare = [cell.strip() for row in rows for _, cell in row if cell.strip()]
    if any("\t" in cell for cell in quoted):
        return True
    if any('"' in cell for cell in bare):
        return False
    # One line may have no quotes, because some programs do not quote the header.
    quotes_all_text = len(rows) >= line_count - 1 and all(map(_NUMBER.fullmatch, bare))
    return quotes_all_text or all(re.search('[",;]', cell) for cell in quoted)


def likely_delimiters(sample: Sequence[NumberedLine]) -> list[str]:
    """Returns the delimiter that fits the lines best, two if they tie, or none if none fits.

    A tab or `|||` is never part of the text, so it wins if half of the lines contain it. A comma or
    a semicolon may be part of the text, so it must give most lines the same number of cells.
    """
    for delimiter in ("\t", BARS):
        if 2 * sum(delimiter in line.strip() for _, line in sample) >= len(sample):
            return [delimiter]

    def score(delimiter: str) -> tuple[int, int]:
        """Counts the rows that the delimiter splits, and the most of them that have one width."""
        widths: Counter[int] = Counter()
        with contextlib.suppress(LineError):
            for _, cells in split(sample, delimiter):
                widths[len(cells)] += len(cells) > 1
        return widths.total(), max(widths.values(), default=0)

    scores = {delimiter: score(delimiter) for delimiter in ",;"}
    best = max(scores.values())
    return [each for each in scores if scores[each] == best and 2 * best[1] > len(sample)]
