"""SCAN's splits by name (Lake and Baroni 2018)."""

import functools
import itertools
import zipfile
from pathlib import PurePosixPath

from compjax.data import scan_grammar
from compjax.data.download import Resource, fetch
from compjax.data.pairs import Pair, Split
from compjax.errors import InputError, nearest

ARCHIVE = Resource(
    "scan/SCAN-master.zip",
    "https://github.com/brendenlake/SCAN/archive/master.zip",
    18680912,
    "ae9038488f880aedf9a5ed9e9693f22f0a3e33d6a4e3aa4d1e8006d9c038594a",
)
# The splits that were drawn at random, and so exist only in the archive.
ARCHIVED = (
    "simple",
    *(f"simple_p{2**n}" for n in range(7)),
    *(
        f"{name}_num{2**n}_rep{rep}"
        for name, sizes in [("addprim_complex_jump", 6), ("fewshot", 11)]
        for n, rep in itertools.product(range(sizes), range(1, 6))
    ),
)
VERBS = (*scan_grammar.VERBS, *scan_grammar.VERBS.values())
PAPER_NAMES = {
    **{token.removeprefix("I_"): token for token in scan_grammar.VERBS.values()},
    "LTURN": "I_TURN_LEFT",
    "RTURN": "I_TURN_RIGHT",
}
"""The papers' names for the tokens of the official files."""


def read_archive(name: str) -> list[Pair]:
    """The sorted lines of the archive's file `name`, in whichever folder it lies."""
    with zipfile.ZipFile(fetch(ARCHIVE)) as archive:
        member = next(path for path in archive.namelist() if PurePosixPath(path).name == name)
        lines = archive.read(member).decode().splitlines()
    halves = (line.removeprefix("IN:").split("OUT:") for line in lines)
    return sorted((tuple(command.split()), tuple(target.split())) for command, target in halves)


@functools.lru_cache(maxsize=2)
def load(name: str) -> Split:
    """A split with its duplicates, sorted, so that it is the same from any source."""
    if name in scan_grammar.SPLITS:
        return scan_grammar.SPLITS[name]()
    if name in ARCHIVED:
        return Split(*(read_archive(f"tasks_{half}_{name}.txt") for half in Split._fields))
    known = [*scan_grammar.SPLITS, *ARCHIVED]
    hint = nearest(name, known) or f" The main ones are {', '.join(known[:12])}."
    raise InputError(f"There is no SCAN split {name!r}.{hint}")
