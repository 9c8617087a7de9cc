"""How do the baselines and our best learner do on the field's benchmarks?"""

from collections.abc import Iterable
from typing import Any

import cells

BASELINES: dict[str, dict[str, Any]] = {
    "seq2seq": {"learner": "seq2seq"},
    "transformer": {"learner": "transformer"},
    "geca": {"learner": "seq2seq", "augment": "geca"},
}
GEOQUERY = {
    f"geoquery-{split}": {half: f"geoquery/{split}/{half}.tsv.gz" for half in ("train", "test")}
    for split in ("template", "length", "tmcd")
}
BENCHMARKS: dict[str, dict[str, Any]] = {
    "add-jump": {},
    "add-turn-left": {"split": "addprim_turn_left"},
    "around-right": {"split": "template_around_right"},
    **{name: {"split": name} for name in ("length", "mcd1", "mcd2", "mcd3")},
    **{name: {"dataset": name} for name in ("cogs", "cogs-variable-free", "slog-variable-free")},
    **GEOQUERY,
}


def cell(preset: str, method: str, benchmark: str, **settings: Any) -> cells.Cell:
    """Returns a cell of three seeds on a benchmark. `method` is the label for these `settings`."""
    made = cells.meta(
        f"{method}, {benchmark}",
        None,
        preset,
        f"{method}-{benchmark}",
        **BENCHMARKS[benchmark] | settings,
    )
    return made._replace(seeds=3)


def _baselines(preset: str, benchmarks: Iterable[str]) -> list[cells.Cell]:
    return [
        cell(preset, method, benchmark, **settings)
        for benchmark in benchmarks
        for method, settings in BASELINES.items()
    ]


def table(preset: str) -> list[cells.Cell]:
    """Runs the baselines on SCAN, COGS and GeoQuery.

    GeoQuery is read from the current folder: geoquery/SPLIT/train.tsv.gz and test.tsv.gz.
    """
    return _baselines(preset, ["add-jump", "mcd1", "cogs-variable-free", *GEOQUERY])


def checks(preset: str) -> list[cells.Cell]:
    """Runs the baselines where others have published a result: on COGS, and on add-jump."""
    transformer = cell(preset, "transformer", "cogs", **BASELINES["transformer"])
    return [transformer._replace(seeds=1), cell(preset, "geca", "add-jump", **BASELINES["geca"])]
