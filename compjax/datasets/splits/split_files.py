"""Formats a split as TSV files that read back unchanged, and guards against overwriting data."""

import contextlib
import csv
import io
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from compjax.datasets.text.pair_files import read_with_cases
from compjax.datasets.text.pair_tables import quietly
from compjax.datasets.text.pairs import Lines
from compjax.errors import InputError

_NAMES = ("train.tsv", "test.tsv", "dev.tsv")


def check_replaceable(folder: Path, sources: Sequence[str], lines: Lines) -> None:
    """Refuses an output folder in which writing a split of `lines` would destroy data.

    An earlier split of the same lines may be replaced. The input files `sources` may not, and nor
    may a file that has any other pair or that cannot be read as pairs.
    """
    existing = [path for name in _NAMES if (path := folder / name).is_file()]
    advice = "Choose another --out. To make a development set, split all lines with --dev-share."
    for path in existing:
        if any(path.samefile(Path(source).expanduser()) for source in sources):
            raise InputError(f"This split would overwrite its own input, {path}. {advice}")
    with contextlib.suppress(InputError), quietly():
        earlier = Counter(pair for path in existing for pair in read_with_cases(path).pairs)
        if earlier <= Counter(lines.pairs):
            return
    raise InputError(
        f"{folder} holds {' and '.join(path.name for path in existing)}, with lines that this "
        f"split would lose. {advice}"
    )


def _formats(lines: Lines) -> Iterator[bytes]:
    """Yields the lines as plain TSV, then with a header, and then with quotes around each cell."""
    cases = [[case] for case in lines.cases] if lines.cases else [[]] * len(lines.pairs)
    rows = [[*map(" ".join, pair), *case] for pair, case in zip(lines.pairs, cases, strict=True)]
    header = ["command", "target", "case"][: len(rows[0])]
    for table in (rows, [header, *rows]):
        yield "".join("\t".join(row) + "\n" for row in table).encode()
    quoted = io.StringIO()
    writer = csv.writer(quoted, delimiter="\t", quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerows([header, *rows])
    yield quoted.getvalue().encode()


def _reads_back(content: bytes, lines: Lines) -> bool:
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(InputError), quietly():
        (path := Path(folder, "lines.tsv")).write_bytes(content)
        cases = lines.cases if any(lines.cases or ()) else None
        return read_with_cases(path) == (lines.pairs, cases)
    return False


def contents(parts: Mapping[str, Lines]) -> dict[str, bytes]:
    """Returns each file's content by name, in the plainest format in which all files read back."""
    for files in zip(*map(_formats, parts.values()), strict=True):
        if all(map(_reads_back, files, parts.values())):
            return {f"{name}.tsv": content for name, content in zip(parts, files, strict=True)}
    raise InputError("These lines cannot be written as TSV files that read back the same.")
