"""Reads pairs from a TSV, CSV or `|||` table, by finding its delimiter, header and columns."""

import contextlib
import itertools
import logging
import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence

from compjax.datasets.text import columns as column_rules
from compjax.datasets.text import delimited
from compjax.datasets.text.columns import Cells, FormatError
from compjax.datasets.text.delimited import (
    MAX_TITLE_ROWS,
    SAMPLE_ROWS,
    LineError,
    NumberedLine,
    Row,
)

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Suppresses the log message that says which line was taken as a header."""
    was_disabled, _log.disabled = _log.disabled, True
    try:
        yield
    finally:
        _log.disabled = was_disabled


def to_rows(
    lines: Sequence[NumberedLine],
    has_header: bool | None,
    columns: Sequence[str],
    known_words: Container[str],
) -> Iterator[Row]:
    """Yields the command, the target and any case of each row. See `read_pairs` for the options."""
    lines = [line for line in lines if not re.fullmatch(r"sep=.", line[1])]  # Excel reads this.
    delimiter = _find_delimiter(lines[:SAMPLE_ROWS], columns)
    rows = list(delimited.split(lines, delimiter))
    header: Cells = ()
    if (index := _find_header(rows, has_header, columns, known_words)) is not None:
        number, header = rows[index]
        _log.info("Line %d is taken as a header: %s", number, " | ".join(header))
        # The header recurs in a file that was made by concatenating several.
        rows = [row for row in rows[index + 1 :] if row[1] != header]
    if not rows:
        return
    table = [cells for _, cells in rows]
    chosen = _choose_columns(table, header, columns)
    widths = Counter(map(len, table[:SAMPLE_ROWS]))
    usual_width = min(widths, key=lambda width: (-widths[width], width))
    width = len(header) or max(usual_width, max(chosen[0] + chosen[1]) + 1)
    for number, cells in rows:
        # Unlike a tab, a comma can be part of the text. An extra cell then means missing quotes.
        if len(cells) > width and delimiter in ",;":
            raise LineError(
                number,
                f"this line has {len(cells)} cells, and the others have {width}. Put quotes around "
                f"any cell that contains {delimiter!r}",
            )
        yield number, [" ".join(cells[i] for i in indices if i < len(cells)) for indices in chosen]


def _names_the_columns(cells: Cells, columns: Sequence[str]) -> bool:
    """Returns whether a row holds all the names in `--columns`, or usual names for the pair."""
    stripped = {cell.strip() for cell in cells}
    parts = (part for x in columns for part in ([x] if x in stripped else x.split("+")))
    wanted = {part for part in parts if not column_rules.are_numbers([part])}
    if wanted and wanted <= stripped:
        return True
    return column_rules.pair_by_names(cells) is not None


def _find_delimiter(sample: Sequence[NumberedLine], columns: Sequence[str]) -> str:
    """Returns the delimiter of a recognizable header, or else the one that fits the lines best."""
    delimiters = ["\t", delimited.BARS, ",", ";"]
    for (_, line), delimiter in itertools.product(sample[: MAX_TITLE_ROWS + 1], delimiters):
        if _names_the_columns([cell.strip(' "') for cell in line.split(delimiter)], columns):
            return delimiter
    likely = delimited.likely_delimiters(sample)
    if len(likely) > 1:
        raise LineError(
            sample[0][0],
            "commas and semicolons both seem to separate the columns. Add the header "
            "command,target or command;target",
        )
    if not likely and not any("\t" in line for _, line in sample):
        raise FormatError(
            "no separator was found between a command and a target: no tab, |||, OUT:, comma or "
            "semicolon. If the targets are in another file, give both, as --train SOURCE TARGET."
        )
    return likely[0] if likely else "\t"


def _find_header(
    rows: Sequence[Row],
    has_header: bool | None,
    columns: Sequence[str],
    known_words: Container[str],
) -> int | None:
    """Returns the index of the header among the rows, or None if the table has no header."""
    if has_header is False:
        return None
    top = [cells for _, cells in rows[: MAX_TITLE_ROWS + 1]]
    for index, cells in enumerate(top):
        if _names_the_columns(cells, columns):
            return index
    # A title has only one cell, so the first wider row is the only candidate.
    candidate = next((index for index, cells in enumerate(top) if len(cells) > 1), None)
    if candidate is None or has_header or not column_rules.are_numbers(columns):
        return candidate
    table = [cells for _, cells in rows[candidate:]]
    return candidate if column_rules.is_header(table, known_words) else None


def _choose_columns(
    table: Sequence[Cells], header: Cells, columns: Sequence[str]
) -> list[list[int]]:
    """Returns the column indices of the command, of the target, and of the case if there is one."""
    sample = table[:SAMPLE_ROWS]
    if columns:
        chosen = column_rules.resolve(columns, header, max(len(header), *map(len, sample)))
    else:
        pair = column_rules.pair_by_names(header) or column_rules.pair_by_content(sample, header)
        chosen = [[index] for index in pair]
    if len(chosen) == 3:
        return chosen
    taken = chosen[0] + chosen[1]
    case = column_rules.case_column(header, table, taken)
    if not columns and not header:
        column_rules.check_ignored_columns(table, taken, has_cases=bool(case))
    return [*chosen, case] if case else chosen
