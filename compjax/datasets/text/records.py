"""Pairs from records with named fields: JSON Lines, a JSON array, or Parquet."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

from compjax.datasets.files import MAX_LINES, MAX_TEXT_BYTES, composed
from compjax.datasets.text import columns as column_rules
from compjax.datasets.text.delimited import LineError, Numbered, Row

Record = tuple[int, Any]  # with its line's number, or its place in an array


def from_lines(lines: Iterable[Numbered]) -> Iterator[Record]:
    for number, line in lines:
        try:
            yield number, json.loads(line)
        except (ValueError, RecursionError):
            raise LineError(number, "this is not a JSON object") from None


def from_array(lines: Sequence[Numbered]) -> Iterable[Record]:
    try:
        return enumerate(json.loads("\n".join(line for _, line in lines)), start=1)
    except json.JSONDecodeError as error:
        raise LineError(lines[error.lineno - 1][0], f"this is not JSON ({error.msg})") from None
    except (ValueError, RecursionError):
        raise LineError(lines[0][0], "this is not JSON") from None


def whole_object(lines: Sequence[Numbered]) -> dict[str, Any] | None:
    """Returns the content of a file that is one JSON object and is not itself a record."""
    try:
        found = json.loads("\n".join(line for _, line in lines))
    except (ValueError, RecursionError):
        return None
    is_record = len(lines) == 1 and ({"support", "queries"} <= found.keys() or not _lists(found))
    return None if is_record else found


def _lists(record: dict[str, Any]) -> list[str]:
    """Names the fields that hold lists of records."""
    return [
        key
        for key, value in _flat(record).items()
        if isinstance(value, list) and value and isinstance(value[0], dict | list)
    ]


def not_a_list(whole: dict[str, Any]) -> column_rules.DoubtError:
    """Returns the error for a file that is one JSON object."""
    lists = ", ".join(map(repr, _lists(whole)[:5]))
    where = f" It has such a list under {lists}." if lists else ""
    return column_rules.DoubtError(
        f"it is one JSON object, and not a list of records.{where} Save the pairs as a JSON array, "
        "or as JSON Lines with one record on each line."
    )


def from_parquet(file: IO[bytes]) -> Iterator[Record]:
    import pyarrow
    import pyarrow.parquet

    try:
        table, number, size = pyarrow.parquet.ParquetFile(file), 0, 0
        if table.metadata.num_rows > MAX_LINES:
            raise column_rules.DoubtError(f"it is past the limit of {MAX_LINES:,} rows.")
        for batch in table.iter_batches(1_000):
            if (size := size + batch.nbytes) > MAX_TEXT_BYTES:
                limit = f"the limit of {MAX_TEXT_BYTES // 2**20} MiB"
                raise column_rules.DoubtError(f"it unpacks to more than {limit}.")
            yield from enumerate(batch.to_pylist(), start=number + 1)
            number += len(batch)
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise column_rules.DoubtError("it is a damaged or cut-off Parquet file.") from error


def _flat(record: dict[str, Any], depth: int = 8) -> dict[str, Any]:
    """With the key `a.b` for the field `b` of the field `a`."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict) and depth:
            flat |= {f"{key}.{inner}": x for inner, x in _flat(value, depth - 1).items()}
        else:
            flat[key] = value
    return flat


def _text(number: int, value: Any) -> str:
    words = value if isinstance(value, list) else [] if value is None else [value]
    if not all(type(word) in (str, int) for word in words):
        raise LineError(number, "a command or a target must be text, or a list of words")
    joined = " ".join(map(str, words))
    if re.search(r"[\0\ud800-\udfff]", joined):
        raise LineError(number, "an escape here stands for no character")
    return composed(joined)


def to_rows(records: Iterable[Record], columns: Sequence[str], section: str) -> Iterator[Row]:
    """Each record's command, target and any case. Of an episode, one `section` is read."""
    keys: list[list[str]] = []  # of the first record that had the fields, which numbers refer to
    for number, record in records:
        if isinstance(record, dict) and all(
            isinstance(record.get(name), list) for name in ("support", "queries")
        ):
            yield from to_rows(((number, pair) for pair in record[section]), columns, section)
            continue
        if isinstance(record, list) and (columns or len(record) == 2):
            record = dict(zip(map(str, range(1, len(record) + 1)), record, strict=True))
            keys = keys or [column.split("+") for column in columns or record]
        if not isinstance(record, dict):
            raise LineError(
                number, "this is not a JSON object, or a list of a command and a target"
            )
        fields = _flat(record)
        names = list(fields)
        if columns:
            keys = keys or [
                [names[i] for i in places]
                for places in column_rules.find(columns, names, len(names))
            ]
        elif usual := column_rules.by_usual_names(names):
            keys = [[names[i]] for i in (*usual, *column_rules.case_column(names, [], usual))]
        elif not keys and len(names) < 2:
            raise LineError(number, "there is no target or no command")
        elif not keys:
            raise column_rules.ask("its keys do not say which to read", names)
        pair = [" ".join(_text(number, fields.get(key)) for key in side) for side in keys[:2]]
        case = [
            str(fields[key]) for side in keys[2:] for key in side if fields.get(key) is not None
        ]
        yield number, [*pair, composed(" ".join(case))]
