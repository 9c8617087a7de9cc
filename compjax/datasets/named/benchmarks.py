"""Loads COGS and its relatives by name."""

import io
import zipfile
from collections.abc import Sequence
from typing import NamedTuple

from compjax.datasets.named.benchmark_sources import SLOG_ARCHIVE, SLOG_PASSWORD, SOURCES
from compjax.datasets.named.download import Resource, read
from compjax.datasets.text.pairs import Lines, Pair, to_words
from compjax.errors import InputError, did_you_mean


class Benchmark(NamedTuple):
    """The parts of a semantic parsing benchmark, in the order of its official files.

    Each pair holds the words of a sentence and the tokens of its logical form.

    Attributes:
        train: The training pairs, duplicates included.
        dev: The development set, from the training distribution.
        in_distribution: The test set from that distribution.
        generalization: The whole generalization set.
        cases: The kind of generalization that each pair of the generalization set tests.

    Examples:
        >>> from compjax import datasets
        >>> datasets.Benchmark._fields[3:]
        ('generalization', 'cases')
    """

    train: Sequence[Pair]
    dev: Sequence[Pair]
    in_distribution: Sequence[Pair]
    generalization: Sequence[Pair]
    cases: Sequence[str]


def benchmark(name: str) -> Benchmark:
    """Loads a benchmark from `COMPJAX_DATA_DIR` or downloads it, and verifies its checksums.

    The benchmarks are COGS (Kim and Linzen 2020), its variable-free forms (Qiu et al. 2022), ReCOGS
    with positional indices (Wu, Manning and Potts 2023), and SLOG (Li et al. 2023).

    Args:
        name: `cogs`, `cogs-variable-free`, `recogs`, `slog` or `slog-variable-free`.

    Examples:
        >>> from compjax import datasets
        >>> datasets.benchmark("cog")
        Traceback (most recent call last):
        compjax.errors.InputError: There is no benchmark 'cog'. Did you mean 'cogs'?
    """
    if name not in SOURCES:
        raise InputError(f"There is no benchmark {name!r}.{did_you_mean(name, SOURCES)}")
    source = SOURCES[name]
    contents = [
        read(Resource(f"{name}/{part}.tsv", f"{source.url}/{part}.tsv", size, sha256))
        for part, (size, sha256) in source.files.items()
    ]
    if source.locked:
        with zipfile.ZipFile(io.BytesIO(read(SLOG_ARCHIVE))) as archive:
            contents.append(archive.read(f"generalization_sets/{source.locked}", SLOG_PASSWORD))
    train, dev, test, generalization = map(_parse, contents)
    cases = generalization.cases or ()
    return Benchmark(train.pairs, dev.pairs, test.pairs, generalization.pairs, cases)


def _parse(content: bytes) -> Lines:
    """Parses lines of a sentence, a logical form and a case. Some ReCOGS lines have no case."""
    rows = [line.split("\t") for line in content.decode().splitlines() if line]
    pairs = [(to_words(row[0]), to_words(row[1])) for row in rows]
    return Lines(pairs, ["".join(row[2:3]) for row in rows])
