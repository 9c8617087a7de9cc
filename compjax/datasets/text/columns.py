"""Which of a table's columns hold the command and the target, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence

from compjax.errors import nearest

COMMAND_NAMES = ("command", "input", "source", "src", "in", "sentence", "question", "utterance")
TARGET_NAMES = (
    *("target", "output", "action", "tgt", "trg", "out"),
    *("logicalform", "lf", "answer", "query"),
)
_CASE_NAMES = ("case", "category", "type", "gentype", "generalizationtype", "distribution")
_OTHER_NAMES = ("id", "idx", "index", "text", "label", "nl", "mr", "sql", "case", "category")
_NUMBER = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?")
_NUMBER_OR_ID = re.compile(rf"{_NUMBER.pattern}|[\w.-]*\d")
_CONFLICT_SHARE = 0.05  # of commands; real data sets with no further input column have far fewer

Cells = Sequence[str]


class DoubtError(ValueError):
    """The file could be read in more than one way. The message says which flag decides."""


def _stem(name: str) -> str:
    plain = re.sub(r"[\W_]", "", name.rpartition(".")[2].casefold())
    return re.sub(r"(text|seq|sequence|token|word)?s?$", "", plain) or plain


def by_usual_names(names: Iterable[str]) -> tuple[int, int] | None:
    """Where the command and the target stand, if these are column names."""
    stems = list(map(_stem, names))
    command, target = (
        next((stems.index(name) for name in known if name in stems), None)
        for known in (COMMAND_NAMES, TARGET_NAMES)
    )
    return None if command is None or target is None else (command, target)


def case_column(names: Cells, rows: Sequence[Cells], taken: Sequence[int]) -> list[int]:
    """Finds the column of cases: one with such a name, or else, as in COGS, a third of labels."""
    if names:
        named = (i for i, name in enumerate(names) if _stem(name) in _CASE_NAMES)
        return [place for place in named if place not in taken][:1]
    labels = [cells[2].strip() for cells in rows if len(cells) > 2]
    if list(taken) != [0, 1] or max(map(len, rows)) != 3 or 2 * len(labels) < len(rows):
        return []
    is_label = all(re.fullmatch(r"\S*[^\W\d]\S*", label) for label in labels)
    return [2] if is_label and (len(set(labels)) < len(labels) or len(rows) == 1) else []


def check_unread(rows: Sequence[Cells], pair: Sequence[int], has_cases: bool) -> None:
    """For a table with no header, refuses to pass over a column that may belong to the pair."""
    for place in sorted(set(range(max(map(len, rows)))) - set(pair)):
        cells = [row[place].strip() if place < len(row) else "" for row in rows]
        values = set(cells) - {""}
        if len(values) < 2:
            continue
        whole = ((row, cell) for row, cell in zip(rows, cells, strict=True) if len(row) > max(pair))
        meanings = {(row[pair[0]], row[pair[1]], cell) for row, cell in whole if cell}
        commands = {command for command, _, _ in meanings}
        in_conflict = len({meaning[:2] for meaning in meanings}) - len(commands)
        told_apart = len({meaning[::2] for meaning in meanings}) - len(commands)
        if min(in_conflict, told_apart) > _CONFLICT_SHARE * len(commands):
            cause = f"commands have several targets, which column {place + 1} tells apart"
            raise ask(cause, rows[0])
        is_numeric = all(_NUMBER_OR_ID.fullmatch(value) for value in values)
        has_numeric_pair = all(_NUMBER.fullmatch(target.strip()) for _, target, _ in meanings)
        if not has_cases and (has_numeric_pair or not is_numeric):
            raise ask(f"column {place + 1} could be part of the command, or the target", rows[0])


def are_numbers(columns: Iterable[str]) -> bool:
    """Whether these all name columns by number, as `2` and `1+2` do."""
    return all(re.fullmatch(r"[0-9]{1,9}(\+[0-9]{1,9})*", column) for column in columns)


def find(columns: Sequence[str], names: Cells, width: int) -> list[list[int]]:
    """Returns the places of each of the user's `columns`, of which `a+b` has two.

    A name goes before a number, or before a join, that is spelled the same.
    """
    stripped = [name.strip() for name in names]

    def place(column: str) -> int:
        if column in stripped and not are_numbers(stripped):
            return stripped.index(column)
        if are_numbers([column]) and 1 <= int(column) <= width:
            return int(column) - 1
        has = ", ".join(stripped[:20]) or f"the columns 1 to {width}"
        raise DoubtError(f"there is no column {column!r}: it has {has}.{nearest(column, stripped)}")

    places = [list(map(place, [x] if x in stripped else x.split("+"))) for x in columns]
    if set(places[0]) & set(places[1]):
        raise DoubtError("--columns names one column for both the command and the target.")
    return places


def ask(cause: str, first: Cells) -> DoubtError:
    shown = ", ".join(f"{n}: {cell.strip()[:30]!r}" for n, cell in enumerate(first[:12], start=1))
    return DoubtError(
        f"{cause}. Pass --columns COMMAND TARGET, as names or numbers ({shown}). "
        "A plus joins columns, as in --columns 1+2 3."
    )


def is_header(rows: Sequence[Cells], known: Container[str]) -> bool:
    """For a first row that does not name both columns. `known` words are a training file's."""
    rows = [rows[0], *dict.fromkeys(map(tuple, rows[1:]))]
    first, *others = ({word for cell in cells for word in cell.split()} for cells in rows)
    counts = Counter(word for words in others for word in words)
    if not others or any(word in counts or word in known for word in first):
        return False
    if len({cell.strip() for cell in rows[0]}) < len(rows[0]):  # no two columns have one name
        return False
    usual = (*COMMAND_NAMES, *TARGET_NAMES, *_OTHER_NAMES)
    names_a_column = any(_stem(cell) in usual for cell in rows[0])
    tops_numbers = any(
        not are_numbers([top.strip()]) and are_numbers(cell.strip() for cell in below)
        for top, *below in zip(*rows, strict=False)
    )
    if len(rows[0]) > 2 and (names_a_column or tops_numbers):
        return True
    # In a list of words with their meanings, no row shares a word with another.
    sharing = sum(any(counts[word] > 1 for word in words) for words in others)
    # Commands in lower case with targets in capitals, as in SCAN, tell a pair by its looks.
    looks = {tuple(cell.isupper() for cell in cells[:2]) for cells in rows}
    stands_out = 2 * sharing > len(others) > 2 and looks != {(False, True)}
    if names_a_column or stands_out:
        shown = " | ".join(cell.strip()[:30] for cell in rows[0])
        cause = f"its first row, {shown!r}, may be a header: it shares no word with the rest"
        raise DoubtError(f"{cause}. Pass --header or --no-header.")
    return False


def by_content(rows: Sequence[Cells], names: Cells) -> tuple[int, int]:
    """The first two columns, unless one numbers the rows, or another could be meant as well."""
    width = max(map(len, rows))
    columns = {
        place: cells
        for place in range(width)
        if any(cells := [row[place].strip() if place < len(row) else "" for row in rows])
    }
    places = list(columns)
    if len(places) < 2:
        return (0, 1)
    distinct = len({tuple(row) for row in rows})

    def doubt(place: int) -> str | None:
        cells = columns[place]
        counts_rows = any(cells == list(map(str, range(n, n + len(cells)))) for n in (0, 1))
        if place in places[2:]:
            is_text = any(" " in cell for cell in cells) and 2 * len(set(cells)) > max(distinct, 2)
            return "could be the command or the target too" if is_text else None
        is_id = len(set(cells)) == len(cells) and all(re.fullmatch(r"\S*\d", x) for x in cells)
        if distinct > 2 and (counts_rows or (is_id and places[2:])):
            return "seems to number the rows"
        if distinct > 1 and places[2:] and len(set(cells)) == 1:
            return "is the same in every row"
        return None

    if names and places[2:]:
        raise ask("its header does not say which columns to read", names)
    for place in places:
        if cause := doubt(place):
            raise ask(f"column {place + 1} {cause}", names or rows[0])
    return places[0], places[1]
