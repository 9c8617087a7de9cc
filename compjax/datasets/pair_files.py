"""Command-target pairs from SCAN lines, JSON Lines, TSV or CSV. The content tells which."""

import contextlib
import csv
import itertools
import json
import logging
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from compjax.datasets.files import composed, read_lines
from compjax.datasets.pairs import MAX_LENGTH, Pair, Words
from compjax.errors import InputError

COMMAND_NAMES = ("command", "input", "source", "src", "in", "sentence", "question", "utterance")
TARGET_NAMES = ("target", "output", "action", "tgt", "trg", "out", "logicalform", "lf", "answer")
_TITLE_ROWS = 5  # the most that may stand above a header
_SAMPLE_ROWS = 200  # from which the format is told
_SCAN_MARK = re.compile(r"(?<!\S)(?:in|out):", re.IGNORECASE)
_TAB_CELL = re.compile(r'(?:^|\t) *(?:"(?! )((?:[^"]|"")*+)" *(?=\t|$)|([^\t]*))')
_log = logging.getLogger(__name__)

Numbered = tuple[int, str]
Row = tuple[int, Sequence[str]]  # a line's number, and its cells


class _LineError(ValueError):
    """Its arguments are the line's number and the cause."""


def read_pairs(path: str | Path, header: bool | None = None) -> list[Pair]:
    """Each command's words and its target's, in the file's order, duplicates included.

    Args:
        path: SCAN lines, JSON Lines, TSV or CSV, gzipped or not.
        header: Whether a table's first row is one. By default it is if it names columns.

    Examples:
        >>> from compjax import datasets
        >>> with open("pairs.csv", "w") as file:
        ...     print("command,target", "dax twice,RED RED", sep="\\n", file=file)
        >>> datasets.read_pairs("pairs.csv")
        [(('dax', 'twice'), ('RED', 'RED'))]
    """
    lines = [(n, line) for n, line in enumerate(read_lines(path), start=1) if line.strip()]
    try:
        rows = _rows(lines, header)
        first = next(rows, None)
        if first is None:
            raise InputError(f"{path} is empty: it has no pair of a command and a target.")
        pairs = [_pair(*row) for row in itertools.chain([first], rows)]
    except _LineError as error:
        raise InputError("{}, line {}: {}.".format(path, *error.args)) from None
    if first[0] > lines[0][0]:
        _log.info("%s: %d pairs, from line %d on.", path, len(pairs), first[0])
    return pairs


def _pair(number: int, cells: Sequence[str]) -> Pair:
    def words(name: str, cell: str) -> Words:
        found = cell.split(maxsplit=MAX_LENGTH)
        if not found:
            raise _LineError(number, f"there is no {name}")
        if len(found) > MAX_LENGTH:
            raise _LineError(number, f"the {name} is past the limit of {MAX_LENGTH:,} words")
        return tuple(map(sys.intern, found))

    return words("command", cells[0]), words("target", cells[1])


def _rows(lines: list[Numbered], header: bool | None) -> Iterator[Row]:
    """Each row's command and target."""
    sample = [line.strip() for _, line in lines[:_SAMPLE_ROWS]]
    marks = {
        _scan_row: [line.casefold().startswith("in:") for line in sample],
        _json_row: [bool(re.match(r'\{\s*"', line)) for line in sample],
    }
    if re.match(r'\[\s*(\{\s*"|\[)', " ".join(sample[:3])):
        raise _LineError(lines[0][0], "this is a JSON array; put one object on each line")
    for parse, marked in marks.items():
        first = marked.index(True) if any(marked[: _TITLE_ROWS + 1]) else None
        if first is not None and 2 * sum(marked) >= len(marked) - first:
            # A line above that has a mark, or a brace, is a broken pair and no title.
            broken = (i for i, line in enumerate(sample) if _SCAN_MARK.search(line) or "{" in line)
            return itertools.starmap(parse, lines[min(first, next(broken)) :])
    return _table(lines, header)


def _scan_row(number: int, line: str) -> Row:
    marks = [mark.casefold() for mark in _SCAN_MARK.findall(line)]
    before, *cells = _SCAN_MARK.split(line)
    if marks == ["in:"]:
        raise _LineError(number, "there is no target: OUT: is missing")
    if marks != ["in:", "out:"] or before.strip():
        raise _LineError(number, "expected IN: COMMAND OUT: TARGET")
    return number, cells


def _columns(names: Iterable[str]) -> tuple[int, int] | None:
    """Where the command and the target stand, if these are column names."""
    plain = [re.sub(r"[\W_]", "", name.casefold()) for name in names]
    stems = [re.sub(r"(text|seq|sequence|token|word)?s?$", "", name) or name for name in plain]
    command, target = (
        next((stems.index(name) for name in known if name in stems), None)
        for known in (COMMAND_NAMES, TARGET_NAMES)
    )
    return None if command is None or target is None else (command, target)


def _json_row(number: int, line: str) -> Row:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise _LineError(number, "this is not a JSON object")
    if (columns := _columns(record)) is None:
        raise _LineError(number, "there is no target or no command: use those two as keys")

    def text(value: Any) -> str:
        parts = value if isinstance(value, list) else [] if value is None else [value]
        if not all(type(part) in (str, int) for part in parts):
            raise _LineError(number, "a command or a target must be text, or a list of words")
        joined = " ".join(map(str, parts))
        if re.search(r"[\0\ud800-\udfff]", joined):
            raise _LineError(number, "an escape here stands for no character")
        return composed(joined)

    values = list(record.values())
    return number, [text(values[column]) for column in columns]


def _row(number: int, cells: list[str]) -> Iterator[Row]:
    """The row without its trailing empty cells, unless it is blank."""
    while cells and not cells[-1].strip():
        cells.pop()
    if cells:
        yield number, cells


def _split(lines: Sequence[Numbered], delimiter: str) -> Iterator[Row]:
    reader = csv.reader(
        (line.rstrip(" ") + "\n" for _, line in lines),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
    )
    while reader.line_num < len(lines):
        number, _ = lines[reader.line_num]
        try:
            cells = next(reader)
        except csv.Error as error:
            raise _LineError(number, f"cannot part this into cells ({error})") from None
        yield from _row(number, cells)


def _split_at_tabs(lines: Sequence[Numbered]) -> Iterator[Row]:
    """Plain TSV has no quoting, so a quote is a word's own unless it wraps a whole cell."""
    for number, line in lines:
        found = _TAB_CELL.findall(line)
        yield from _row(number, [quoted.replace('""', '"') + bare for quoted, bare in found])


def _delimiter(sample: Sequence[Numbered]) -> str:
    """A tab where half the lines have one, or else what parts them most evenly."""
    if 2 * sum("\t" in line.strip() for _, line in sample) >= len(sample):
        return "\t"

    def fit(delimiter: str) -> tuple[bool, int, int]:
        rows: list[Sequence[str]] = []
        with contextlib.suppress(_LineError):
            rows.extend(cells for _, cells in _split(sample, delimiter))
        sizes = Counter(len(cells) for cells in rows if len(cells) > 1)
        has_header = any(map(_columns, rows[: _TITLE_ROWS + 1]))
        return has_header, sum(sizes.values()), max(sizes.values(), default=0)

    comma, semicolon = fit(","), fit(";")
    if comma == semicolon and comma[1]:
        cause = "commas and semicolons both part the lines; add the header command,target"
        raise _LineError(sample[0][0], f"{cause} or command;target")
    if comma == semicolon and any("\t" in line for _, line in sample):
        return "\t"
    return "," if comma >= semicolon else ";"


def _table(lines: list[Numbered], header: bool | None) -> Iterator[Row]:
    lines = [line for line in lines if not re.fullmatch(r"sep=.", line[1])]
    delimiter = _delimiter(lines[:_SAMPLE_ROWS])
    rows = _split_at_tabs(lines) if delimiter == "\t" else _split(lines, delimiter)
    top = list(itertools.islice(rows, _SAMPLE_ROWS))
    named = [i for i, (_, cells) in enumerate(top[: _TITLE_ROWS + 1]) if _columns(cells)]
    wide = [i for i, (_, cells) in enumerate(top) if len(cells) > 1]
    place = [] if header is False else named[:1] or (wide[:1] if header else [])
    names = top[place[0]][1] if place else []
    top = top[place[0] + 1 :] if place else top
    margin = min((next(i for i, c in enumerate(cells) if c.strip()) for _, cells in top), default=0)
    columns = _columns(names) or (margin, margin + 1)
    sizes = Counter(len(cells) for _, cells in top)
    # Unlike a tab, a comma may be a word: one cell too many is then a line that lacks its quotes.
    size = len(names) or max(margin + 2, min(sizes, key=lambda n: (-sizes[n], n), default=0))
    for number, cells in itertools.chain(top, rows):
        if len(cells) > size and delimiter != "\t":
            raise _LineError(number, f"{len(cells)} cells, where the others have {size}")
        if len(cells) == 1 and not wide:
            raise _LineError(number, "there is no target after a tab, a comma, a semicolon or OUT:")
        if cells != names:  # files that were joined repeat their header
            yield number, [cells[column] if column < len(cells) else "" for column in columns]
