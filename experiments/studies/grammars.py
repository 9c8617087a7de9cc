"""Where does the grammar learner generalize, and which of its parts does it need?"""

import random
from pathlib import Path
from typing import Any

import cells

from compjax.datasets.named import scan_splits
from compjax.datasets.text.pairs import scan_line
from studies import baselines, meta_learners

# Each ablation has its settings, and the benchmarks that it is run on.
ABLATIONS: dict[str, tuple[dict[str, Any], list[str]]] = {
    "no phrases": ({"phrases": False}, ["mcd1", "geoquery-template"]),
    "no skipping": ({"skipping": False}, ["geoquery-template"]),
    "no reparsing": ({"reparsing": False}, ["mcd1", "cogs", "recogs", "geoquery-template"]),
    "no exceptions": ({"exceptions": False}, ["mcd1-noise-2"]),
    "no subcategories": ({"subcategories": 1}, ["mcd1", "cogs-variable-free"]),
    "no tree view": ({"tree_view": False}, ["okapi-calendar"]),
    "no copying": ({"copy": False}, ["okapi-calendar"]),
    "no recombined pairs": ({"recombined": 0}, ["geoquery-template"]),
    "no candidates": ({"candidates": 0}, ["geoquery-template"]),
}
# A cell is planned without its data, so this repeats the default that an exact grammar gives.
_EXACT: dict[str, Any] = {"episodes": 1}


def write_data() -> None:
    """Writes the invented languages, and copies of MCD 1 in which some training lines are wrong."""
    meta_learners.write_languages()
    clean = scan_splits.load("mcd1")
    tokens = sorted({token for _, target in clean.train for token in target})
    for name, percent in baselines.NOISE.items():
        rng, train = random.Random(percent), sorted(clean.train)
        for line in rng.sample(range(len(train)), len(train) * percent // 100):
            command, target = train[line]
            place = rng.randrange(len(target))
            wrong = rng.choice([token for token in tokens if token != target[place]])
            train[line] = command, (*target[:place], wrong, *target[place + 1 :])
        for path, lines in zip(
            meta_learners.files(name).values(), (train, clean.test), strict=True
        ):
            Path(path).write_text("".join(scan_line(" ".join(x), " ".join(y)) for x, y in lines))


def _cell(preset: str, benchmark: str, name: str = "grammar", **settings: Any) -> cells.Cell:
    """Returns a cell that scores fewer training and development lines, but the whole test set."""
    if benchmark in baselines.GEOQUERY:
        settings["eval_samples"] = 400  # This exceeds the size of each test set.
    if benchmark in baselines.LOGICAL_FORMS:
        settings["dev_checks"] = 1
    if benchmark not in baselines.GEOQUERY | baselines.OKAPI:
        settings |= _EXACT
    return baselines.cell(preset, name, benchmark, learner="grammar", **settings)


def benchmarks(preset: str) -> list[cells.Cell]:
    """Runs the grammar learner, which `--learner best` selects here, on every benchmark.

    It reads GeoQuery and Okapi as the study `baselines` does, and adds the two invented languages
    of the study `languages`.
    """
    invented = [
        cells.meta(
            f"grammar, {language}",
            None,
            preset,
            f"grammar-{language}",
            learner="grammar",
            **_EXACT,
            **meta_learners.files(language),
        )._replace(seeds=3)
        for language in meta_learners.CONNECTIVES
    ]
    return [*(_cell(preset, benchmark) for benchmark in baselines.BENCHMARKS), *invented]


def ablations(preset: str) -> list[cells.Cell]:
    """Removes one part of the grammar learner at a time, with one seed each."""
    return [
        _cell(preset, benchmark, f"grammar-{name.replace(' ', '-')}", **settings)._replace(
            title=f"{name}, {benchmark}", seeds=1
        )
        for name, (settings, benchmarks) in ABLATIONS.items()
        for benchmark in benchmarks
    ]
