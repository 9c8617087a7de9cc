"""Command-target pairs from a user's files. The content tells the format."""

import contextlib
import itertools
import logging
import os
import re
import sys
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from typing import Literal

from compjax.datasets.files import opened, read_lines, to_lines
from compjax.datasets.text import columns as column_rules
from compjax.datasets.text import delimited, records
from compjax.datasets.text.columns import DoubtError
from compjax.datasets.text.delimited import SAMPLE_ROWS, LineError, Numbered, Row
from compjax.datasets.text.pairs import MAX_LENGTH, Lines, Pair, Words
from compjax.errors import InputError

_TITLE_ROWS = 5  # the most that may stand above a header
_SHOWN_FAULTS = 5
MAX_CASES = 1_000
_SCAN_MARK = re.compile(r"(?<!\S)(?:in|out):", re.IGNORECASE)
_SECTION = re.compile(r"\s*\*([A-Z ]+)\*\s*", re.IGNORECASE)
_SECTION_NAMES = {"support": "support", "query": "queries", "queries": "queries"}
_log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]
Files = PathLike | Sequence[PathLike]
"""One file of pairs, or parallel files of commands and of targets."""
Section = Literal["support", "queries"]


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Keeps reading from logging what it takes for a header."""
    before, _log.disabled = _log.disabled, True
    try:
        yield
    finally:
        _log.disabled = before


def read_pairs(
    files: Files,
    header: bool | None = None,
    *,
    columns: Sequence[str | int] | None = None,
    section: Section = "support",
    known: Container[str] = (),
) -> list[Pair]:
    """Each command's words and its target's, in the file's order, duplicates included.

    Args:
        files: One file of SCAN lines, episodes, TSV, CSV, `|||`, JSON or Parquet; or two parallel
            files, with a command and its target on the same line of each. Any may be gzipped.
        header: Whether a table's first row is one. By default it is if it names columns.
        columns: The command's and the target's: names, or numbers from 1. `a.b` is a nested key,
            and `a+b` joins two columns with a space.
        section: Which to read of a file of episodes: the `support` or the `queries`.
        known: Words, such as a training file's, that mark a first row as no header.

    Raises:
        InputError: The file is damaged, or its header or its columns are in doubt.

    Examples:
        >>> from compjax import datasets
        >>> with open("pairs.csv", "w") as file:
        ...     print("id,english,colours", "7,dax twice,RED RED", sep="\\n", file=file)
        >>> datasets.read_pairs("pairs.csv", columns=["english", "colours"])
        [(('dax', 'twice'), ('RED', 'RED'))]
    """
    return list(read_with_cases(files, header, columns, section, known).pairs)


def read_with_cases(
    files: Files,
    header: bool | None = None,
    columns: Sequence[str | int] | None = None,
    section: Section = "support",
    known: Container[str] = (),
) -> Lines:
    """As `read_pairs`. A case is the third of the `columns`, or a column that looks like one."""
    paths = [files] if isinstance(files, str | os.PathLike) else list(files)
    where, pairs, cases, faults = " and ".join(map(str, paths)), [], [], []
    named = [str(column) for column in columns or ()]
    if len(paths) not in (1, 2) or len(named) not in (0, 2, 3):
        raise InputError("Give one file or two parallel ones, and two or three --columns if any.")
    try:
        if len(paths) == 2:
            rows = _parallel(*paths, header=header)
        else:
            rows = _rows(paths[0], header, named, section, known)
        for row in rows:
            try:
                pairs.append(_pair(*row))
                cases.append(" ".join("".join(row[1][2:]).split()))
            except LineError as error:
                faults.append(error)
                if len(faults) == _SHOWN_FAULTS:
                    break
    except LineError as error:
        faults.append(error)
    except DoubtError as error:
        raise InputError(f"{where}: {error}") from None
    if faults:
        raise InputError(
            f"{where}, " + "; ".join("line {}: {}".format(*x.args) for x in faults) + "."
        )
    if not pairs:
        raise InputError(f"{where} is empty: it has no pair of a command and a target.")
    if len(set(cases)) > MAX_CASES and named[2:]:
        raise InputError(f"{where}: {named[2]!r} is past the limit of {MAX_CASES:,} cases.")
    return Lines(pairs, cases if any(cases) and len(set(cases)) <= MAX_CASES else None)


def _pair(number: int, cells: Sequence[str]) -> Pair:
    def words(name: str, cell: str) -> Words:
        found = cell.split(maxsplit=MAX_LENGTH)
        if not found:
            raise LineError(number, f"there is no {name}")
        if len(found) > MAX_LENGTH:
            raise LineError(number, f"the {name} is past the limit of {MAX_LENGTH:,} words")
        return tuple(map(sys.intern, found))

    return words("command", cells[0]), words("target", cells[1])


def _parallel(*paths: PathLike, header: bool | None) -> Iterator[Row]:
    commands, targets = (read_lines(path, is_parallel=True) for path in paths)
    for lines in (commands, targets):
        while not lines[-1].strip():
            lines.pop()
    if len(commands) != len(targets):
        counts = f"{len(commands):,} and {len(targets):,}"
        raise DoubtError(f"parallel files must have as many lines, and these have {counts}.")
    rows = enumerate(zip(commands, targets, strict=True), start=1)
    return (
        row for row in itertools.islice(rows, 1 if header else 0, None) if "".join(row[1]).strip()
    )


def _rows(
    path: PathLike, header: bool | None, columns: list[str], section: str, known: Container[str]
) -> Iterator[Row]:
    """Each row's command and target, and any case."""
    with opened(path) as file:
        if file.peek(4).startswith(b"PAR1"):
            yield from records.to_rows(records.from_parquet(file), columns, section)
            return
        lines = [(n, line) for n, line in enumerate(to_lines(file, path), start=1) if line.strip()]
    lines = _one_section(lines, section)
    sample = [line.strip() for _, line in lines[:SAMPLE_ROWS]]
    if not lines:
        return
    if re.match(r'\[\s*(\{\s*"|\[\s*["[]|\]$)', " ".join(sample[:4])):
        yield from records.to_rows(records.from_array(lines), columns, section)
    elif sample[0].startswith("{") and (whole := records.whole_object(lines)):
        raise records.not_a_list(whole)
    elif scan_lines := _below_title(lines, sample, r"(?i)in:"):
        if column_rules.are_numbers(columns[:2]) and columns[:2] not in ([], ["1", "2"]):
            raise DoubtError("it holds SCAN's lines, which have no columns. Leave out --columns.")
        yield from itertools.starmap(_scan_row, scan_lines)
    elif json_lines := _below_title(lines, sample, r'\{\s*"|\[\s*".*"\s*\]$'):
        yield from records.to_rows(records.from_lines(json_lines), columns, section)
    else:
        yield from _table(lines, header, columns, known)


def _one_section(lines: list[Numbered], section: str) -> list[Numbered]:
    """Of a file of episodes, the lines under the headings of one kind. Of any other, all."""
    headings = (_SECTION.fullmatch(line) for _, line in lines[: _TITLE_ROWS + 1])
    if not any(heading and heading[1].casefold() in _SECTION_NAMES for heading in headings):
        return lines
    kept, current = [], None
    for number, line in lines:
        if heading := _SECTION.fullmatch(line):
            current = _SECTION_NAMES.get(heading[1].casefold())
        elif current == section:
            kept.append((number, line))
    return kept


def _below_title(lines: list[Numbered], sample: list[str], start: str) -> list[Numbered]:
    """The lines from the first that starts so, if most of them do."""
    marked = [bool(re.match(start, line)) for line in sample]
    if not any(marked[: _TITLE_ROWS + 1]) or 2 * sum(marked) < len(marked) - marked.index(True):
        return []
    # A line above that has a mark, or a brace, is a broken pair and no title.
    broken = (
        i for i, line in enumerate(sample) if marked[i] or _SCAN_MARK.search(line) or "{" in line
    )
    return lines[next(broken) :]


def _scan_row(number: int, line: str) -> Row:
    marks = [mark.casefold() for mark in _SCAN_MARK.findall(line)]
    before, *cells = _SCAN_MARK.split(line)
    if marks == ["in:"]:
        raise LineError(number, "there is no target: OUT: is missing")
    if marks != ["in:", "out:"] or before.strip():
        raise LineError(number, "expected IN: COMMAND OUT: TARGET")
    return number, cells


def _delimiter(sample: list[Numbered], columns: list[str]) -> str:
    """The one that a header is written with, or else the one that parts the lines most evenly."""
    for (_, line), mark in itertools.product(
        sample[: _TITLE_ROWS + 1], ["\t", delimited.BARS, *",;"]
    ):
        if _names_columns([cell.strip(' "') for cell in line.split(mark)], columns):
            return mark
    found = delimited.delimiters(sample)
    if len(found) > 1:
        cause = "commas and semicolons both part the lines; add the header command,target"
        raise LineError(sample[0][0], f"{cause} or command;target")
    if not found and not any("\t" in line for _, line in sample):
        raise DoubtError(
            "no separator was found between a command and a target: no tab, |||, OUT:, comma or "
            "semicolon. If the targets are in another file, give both, as --train SOURCE TARGET."
        )
    return found[0] if found else "\t"


def _names_columns(cells: Sequence[str], columns: list[str]) -> bool:
    stripped = {cell.strip() for cell in cells}
    parts = (part for x in columns for part in ([x] if x in stripped else x.split("+")))
    names = {part for part in parts if not column_rules.are_numbers([part])}
    if names and names <= stripped:
        return True
    return column_rules.by_usual_names(cells) is not None


def _table(
    lines: list[Numbered], header: bool | None, columns: list[str], known: Container[str]
) -> Iterator[Row]:
    lines = [line for line in lines if not re.fullmatch(r"sep=.", line[1])]
    delimiter = _delimiter(lines[:SAMPLE_ROWS], columns)
    rows = list(delimited.split(lines, delimiter))
    top = [cells for _, cells in rows[: _TITLE_ROWS + 1]]
    named = [i for i, cells in enumerate(top) if _names_columns(cells, columns)]
    wide = [i for i, cells in enumerate(top) if len(cells) > 1]
    if header is None and not named and wide:
        body = [cells for _, cells in rows[wide[0] :]]
        header = not column_rules.are_numbers(columns) or column_rules.is_header(body, known)
    place = None if header is False else next(iter(named or (wide if header else [])), None)
    names: Sequence[str] = ()
    if place is not None:
        names, rows = top[place], [row for row in rows[place + 1 :] if row[1] != top[place]]
        _log.info("Line %d is taken as a header: %s", lines[place][0], " | ".join(names))
    if not rows:
        return
    sample = [cells for _, cells in rows[:SAMPLE_ROWS]]
    every = [cells for _, cells in rows]
    if columns:
        chosen = column_rules.find(columns, names, max(len(names), *map(len, sample)))
    else:
        pair = column_rules.by_usual_names(names) or column_rules.by_content(sample, names)
        chosen = [[place] for place in pair]
    if len(chosen) == 2:
        cases = column_rules.case_column(names, every, [*chosen[0], *chosen[1]])
        if not columns and not names:
            column_rules.check_unread(every, pair, bool(cases))
        chosen += [cases] if cases else []
    sizes = Counter(map(len, sample))
    # Unlike a tab, a comma may be a word: one cell too many is then a line that lacks its quotes.
    size = len(names) or max(
        max(chosen[0] + chosen[1]) + 1, min(sizes, key=lambda n: (-sizes[n], n))
    )
    for number, cells in rows:
        if len(cells) > size and delimiter in ",;":
            cause = f"{len(cells)} cells, where the others have {size}"
            raise LineError(number, f"{cause}. Put quotes around a cell that holds {delimiter!r}")
        yield number, [" ".join(cells[x] for x in places if x < len(cells)) for places in chosen]
