"""How do the baselines and our best learner do on the field's benchmarks?"""

from collections.abc import Iterable
from typing import Any

import cells

from studies import meta_learners

BASELINES: dict[str, dict[str, Any]] = {
    "seq2seq": {"learner": "seq2seq"},
    "transformer": {"learner": "transformer"},
    "geca": {"learner": "seq2seq", "augment": "geca"},
}
GEOQUERY = {
    f"geoquery-{split}": {half: f"geoquery/{split}/{half}.tsv.gz" for half in ("train", "test")}
    for split in ("template", "length", "tmcd")
}
OKAPI = {
    f"okapi-{domain}": {half: f"okapi/{domain}/{half}.tsv.gz" for half in ("train", "test")}
    | {"tokenize": "words", "lowercase": True, "metric": "okapi"}
    for domain in ("calendar", "document")
}
NOISE = {f"mcd1-noise-{percent}": percent for percent in (2, 10)}
"""The percentage of training lines with a wrong token, in each noisy copy of SCAN's MCD 1."""
LOGICAL_FORMS = "cogs", "cogs-variable-free", "recogs", "slog", "slog-variable-free", "cfq-mcd1"
# These are Andreas's settings for GeoQuery. The defaults are his settings for SCAN.
_GECA_FOR_GEOQUERY = {"fragment_size": 4, "fragment_limit": 50, "template_length": 1_000}
# A cell is planned without its data, so these repeat the defaults that the training sets give.
_SHARED: dict[str, Any] = {"shared_embeddings": True}
TRANSFORMER_DEFAULTS = {
    **dict.fromkeys(["cogs", "cogs-variable-free"], _SHARED | {"episodes": 20_000}),
    **dict.fromkeys([*GEOQUERY, *OKAPI], _SHARED),
}
BENCHMARKS: dict[str, dict[str, Any]] = {
    "add-jump": {},
    "add-turn-left": {"split": "addprim_turn_left"},
    "around-right": {"split": "template_around_right"},
    **{name: {"split": name} for name in ("length", "mcd1", "mcd2", "mcd3")},
    **{name: meta_learners.files(name) for name in NOISE},
    **{name: {"dataset": name} for name in LOGICAL_FORMS},
    **GEOQUERY,
    **OKAPI,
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
    def adjusted(method: str, benchmark: str) -> dict[str, Any]:
        if method == "transformer" and preset == "quick":
            return TRANSFORMER_DEFAULTS.get(benchmark, {})
        return _GECA_FOR_GEOQUERY if method == "geca" and benchmark in GEOQUERY else {}

    return [
        cell(preset, method, benchmark, **settings | adjusted(method, benchmark))
        for benchmark in benchmarks
        for method, settings in BASELINES.items()
    ]


def table(preset: str) -> list[cells.Cell]:
    """Runs the baselines on SCAN, COGS and GeoQuery, and the networks with `--copy` on Okapi.

    GeoQuery and Okapi are read from the current folder: geoquery/SPLIT/train.tsv.gz and
    test.tsv.gz, and the same files in okapi/calendar and okapi/document.
    """
    copying = [
        each._replace(config=each.config.replace(copy=True), seeds=1)
        for each in _baselines(preset, OKAPI)
        if not each.title.startswith("geca")
    ]
    return _baselines(preset, ["add-jump", "mcd1", "cogs-variable-free", *GEOQUERY]) + copying


def checks(preset: str) -> list[cells.Cell]:
    """Runs the baselines where others have published a result: on COGS, and on add-jump."""
    wanted = ["transformer, cogs", "geca, add-jump"]
    return [each for each in _baselines(preset, ["cogs", "add-jump"]) if each.title in wanted]


def geca_settings(preset: str) -> list[cells.Cell]:
    """Runs GECA on MCD 1 with the other settings that its published figure may have used."""
    changes: dict[str, dict[str, Any]] = {
        "reach": {"fragment_reach": 1_000_000},
        "size-2": {"fragment_size": 2},
        "size-4": {"fragment_size": 4},
        # These are the sizes and rates of Andreas's network, and about as many pairs as it draws.
        "wide": {"width": 512, "dropout": 0.5, "learning_rate": 1e-3, "episodes": 5_000},
    }
    return [
        cell(preset, f"geca-{name}", "mcd1", **BASELINES["geca"], **x)._replace(seeds=1)
        for name, x in changes.items()
    ]


def rare_words(preset: str) -> list[cells.Cell]:
    """Trains the Transformer on COGS with separate embeddings for commands and targets."""
    ordinary = {"embeddings": "normal", "embedding_rate": 1, "tied_output": False}
    changes: dict[str, dict[str, Any]] = {
        "ordinary": ordinary | {"width": 128, "learning_rate": 1e-3, "episodes": 7_000},
        "separate": {"episodes": 20_000},
        "longer": {"episodes": 39_000},
    }
    fixed = {"learner": "transformer", "shared_embeddings": False}
    return [
        cell(preset, f"transformer-{name}", "cogs", **fixed, **x)._replace(seeds=1)
        for name, x in changes.items()
    ]
