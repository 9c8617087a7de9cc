"""Where does the grammar learner generalize, and which of its parts does it need?"""

from typing import Any

import cells

from studies import baselines, meta_learners

ABLATIONS: dict[str, dict[str, Any]] = {
    "words only": {"phrases": False},
    "no subcategories": {"subcategories": 1},
    "no recombined pairs": {"recombined": 0},
    "no candidates": {"candidates": 0},
}


def _cell(preset: str, benchmark: str, name: str = "grammar", **settings: Any) -> cells.Cell:
    """Returns a cell that scores fewer training and development lines, but the whole test set."""
    if benchmark in baselines.GEOQUERY:
        settings["eval_samples"] = 400  # This exceeds the size of each test set.
    if benchmark in ("cogs", "cogs-variable-free", "slog-variable-free"):
        settings["dev_checks"] = 1
    return baselines.cell(preset, name, benchmark, learner="grammar", **settings)


def benchmarks(preset: str) -> list[cells.Cell]:
    """Runs the grammar learner, which `--learner best` selects here, on every benchmark.

    It reads GeoQuery as the study `baselines` does, and adds the two invented languages of the
    study `languages`.
    """
    invented = [
        cells.meta(
            f"grammar, {language}",
            None,
            preset,
            f"grammar-{language}",
            learner="grammar",
            **meta_learners.files(language),
        )._replace(seeds=3)
        for language in meta_learners.CONNECTIVES
    ]
    return [*(_cell(preset, benchmark) for benchmark in baselines.BENCHMARKS), *invented]


def ablations(preset: str) -> list[cells.Cell]:
    """Removes one part of the grammar learner at a time, with one seed each.

    The grammar is exact on COGS, and approximate on GeoQuery.
    """
    planned = [
        *(("cogs-variable-free", name) for name in list(ABLATIONS)[:2]),
        *(("geoquery-template", name) for name in ABLATIONS),
    ]
    return [
        _cell(preset, benchmark, f"grammar-{name.replace(' ', '-')}", **ABLATIONS[name])._replace(
            title=f"{name}, {benchmark}", seeds=1
        )
        for benchmark, name in planned
    ]
