"""The tables of the grammar learner and the baselines on the field's benchmarks."""

import statistics
from collections.abc import Callable, Mapping, Sequence

from cells import RESULTS, Cell

from compjax.report import summaries
from compjax.report.runs import Run
from publishing import caveats
from publishing.columns import (
    SEEDS,
    Column,
    filled,
    mean,
    ours,
    setting,
    signed,
    study,
    table,
    titles,
)

NAMES = {
    "add-jump": "SCAN, add-jump",
    "add-turn-left": "SCAN, add-turn-left",
    "around-right": "SCAN, around-right",
    "length": "SCAN, length",
    **{f"mcd{number}": f"SCAN, MCD {number}" for number in (1, 2, 3)},
    **{f"mcd1-noise-{n}": f"SCAN, MCD 1, with {n}% wrong lines" for n in (2, 10)},
    "cogs": "COGS",
    "cogs-variable-free": "COGS, variable-free",
    "recogs": "ReCOGS",
    "slog": "SLOG",
    "slog-variable-free": "SLOG, variable-free",
    "cfq-mcd1": "CFQ, MCD 1",
    "geoquery-template": "GeoQuery, template",
    "geoquery-length": "GeoQuery, length",
    "geoquery-tmcd": "GeoQuery, TMCD",
    "okapi-calendar": "Okapi, calendar",
    "okapi-document": "Okapi, document",
    "prefix": "Invented language `prefix`",
    "sandwich": "Invented language `sandwich`",
}
_LEARNERS = {
    "seq2seq": "`seq2seq`",
    "transformer": "`transformer`",
    "geca": "`seq2seq` + GECA",
    "grammar": "`grammar`",
    "t5": "T5-small",
    "grammar-t5": "`grammar` + T5-small",
}
_STRUCTURAL = {
    "obj_pp_to_subj_pp": "a prepositional phrase on the subject",
    "pp_recursion": "more deeply nested prepositional phrases",
    "cp_recursion": "more deeply nested clauses",
}
_USUAL_SEEDS = 3
# These are other people's figures. docs/our-results.md gives the source of each.
_PUBLISHED = {
    ("seq2seq", "add-jump"): "0",
    ("transformer", "cogs"): "81",
    ("geca", "add-jump"): "87",
    ("geca", "mcd1"): "51.5",
}

Runs = Mapping[str, Mapping[str, Run]]
"""The finished runs, by benchmark and then by learner."""


def _runs() -> Runs:
    found: dict[str, dict[str, Run]] = {benchmark: {} for benchmark in NAMES}
    for cell in (
        study("baselines") + study("baseline-checks") + study("grammar") + study("pretrained")
    ):
        learner, benchmark = cell.title.split(", ")
        if run := cell.run():
            found[benchmark][learner] = run
    return found


def _beside_published(runs: Runs) -> str:
    """Returns the table of test accuracies, with each baseline's published figure in its cell."""

    def text(run: Run) -> str:
        learner, benchmark = run.name.split(", ")
        published = _PUBLISHED.get((learner, benchmark))
        return _accuracy(run, "test_accuracy") + (f" [{published}]" if published else "")

    return _by_learner(runs, text, with_notes=True)


def _rare_words() -> str:
    """Returns the Transformer's accuracy on COGS under its defaults and under others."""
    cells = [*study("rare-words"), *(x for x in study("baseline-checks") if "cogs" in x.title)]
    return table(
        sorted(cells, key=lambda cell: cell.config.to_json()["shared_embeddings"]),
        Column("Embeddings", lambda run: "fast" if run.config["tied_output"] else "ordinary"),
        Column("Shared", lambda run: "yes" if run.config.get("shared_embeddings") else "no"),
        setting("Width", "width"),
        setting("Episodes", "episodes", ","),
        SEEDS,
        ours("In distribution", "in_distribution_accuracy"),
        ours("Generalization", "test_accuracy"),
    )


def _geca_settings() -> str:
    """Returns GECA's accuracy on MCD 1 under its defaults and under others."""
    cells = [*(x for x in study("baselines") if x.title == "geca, mcd1"), *study("geca-settings")]
    return table(
        cells,
        setting("`--fragment-size`", "fragment_size"),
        setting("`--fragment-reach`", "fragment_reach", ","),
        setting("Width", "width"),
        *(SEEDS, ours("Train", "train_accuracy"), ours("Test", "test_accuracy")),
    )


def _prompted() -> str:
    """Returns the results of `examples/prompt_model.py`."""
    runs = {version: Run(RESULTS / "prompted" / version) for version in ("original", "permuted")}
    rows = [
        [version.capitalize(), str(run.result["samples"]["test_accuracy"]), f"{mean(run):.1f}"]
        for version, run in runs.items()
    ]
    return filled(["Words", "Items", "Accuracy"], rows)


def _accuracy(run: Run, metric: str) -> str:
    """Returns a metric, with the number of seeds unless that is the usual one."""
    seeds = len(run.result["seeds"])
    count = "" if seeds == _USUAL_SEEDS else f" ({seeds} seed{'s' * (seeds > 1)})"
    return (text := summaries.result_cell(run, metric)) and text + count


def _by_learner(runs: Runs, text: Callable[[Run], str], with_notes: bool = False) -> str:
    """Returns a table with a row for each benchmark and a column for each learner."""
    rows = [
        [
            NAMES[benchmark],
            *(text(own[learner]) if learner in own else "" for learner in _LEARNERS),
            caveats.labels(own.values()) if with_notes else "",
        ]
        for benchmark, own in runs.items()
        if own
    ]
    return filled(["Benchmark", *_LEARNERS.values(), "Note"], rows)


def _in_distribution(runs: Runs) -> str:
    rows = [
        [
            *(NAMES[benchmark], _LEARNERS[learner]),
            *(_accuracy(run, f"{name}_accuracy") for name in ("dev", "in_distribution")),
        ]
        for benchmark, own in runs.items()
        for learner, run in own.items()
        if "dev_accuracy" in run.result["metrics"]
    ]
    return filled(["Benchmark", "Learner", "Development set", "In-distribution test set"], rows)


def by_case(run: Run) -> dict[str, list[float]]:
    """Returns each seed's accuracy on each case. COGS's lexical cases are averaged into one."""
    cases = {name: each["per_seed"] for name, each in run.result.get("by_case", {}).items()}
    if not cases.keys() >= _STRUCTURAL.keys():
        return {f"`{name}`": values for name, values in cases.items()}
    structural = {f"`{name}`: {words}": cases.pop(name) for name, words in _STRUCTURAL.items()}
    lexical = list(map(statistics.mean, zip(*cases.values(), strict=True)))
    return {f"the mean of the {len(cases)} lexical cases": lexical} | structural


def _cases(runs: Runs, *benchmarks: str) -> str:
    """Returns the grammar learner's accuracy by case, on benchmarks that have the same cases."""
    own = {name: runs[name]["grammar"] for name in benchmarks if "grammar" in runs[name]}
    cases = [by_case(run) for run in own.values()]
    rows = [
        [name, *(f"{statistics.mean(each[name]):.1f}" for each in cases)]
        for name in (cases[0] if cases else ())
    ]
    header = [caveats.labelled(NAMES[name].split(",")[0], [run]) for name, run in own.items()]
    return filled(["Case", *header], rows)


def _ablations(runs: Runs, cells: Sequence[Cell]) -> str:
    ablation, benchmark = titles("Ablation", "Benchmark")

    def change(run: Run) -> str:
        whole = runs[benchmark.text(run)].get("grammar")
        return signed(mean(run) - mean(whole)) if whole else ""

    return table(
        cells,
        Column("Benchmark", lambda run: NAMES[benchmark.text(run)]),
        *(ablation, ours("Train", "train_accuracy"), ours("Test", "test_accuracy")),
        *(Column("Test, minus that of the whole learner", change), caveats.SHORT_NOTE),
    )


def _exposed(run: Run) -> str:
    """Returns the share of test pairs that a run trained on, which tree views leave unmeasured."""
    return f"{mean(run, 'exposed_pairs'):.1f}" if run.share("exposed_pairs") else ""


def _answerers(runs: Runs) -> str:
    """Returns who gave the grammar learner's answers, where it has a network."""
    keys = [
        f"{x}_{name}" for name in ("grammar", "network") for x in ("answered_by", "accuracy_of")
    ]
    rows = [
        [NAMES[benchmark], *(summaries.result_cell(run, key) for key in keys)]
        for benchmark, own in runs.items()
        if (run := own.get("grammar")) and mean(run, "answered_by_network")
    ]
    header = ["Answered by the grammar", "Its accuracy", "Answered by the LSTM", "Its accuracy"]
    return filled(["Benchmark", *header], rows)


def tables() -> dict[str, str]:
    """Returns the tables by name."""
    runs = _runs()
    exposed = {
        benchmark: own
        for benchmark, own in runs.items()
        if any(_exposed(run) not in ("", "0.0") for run in own.values())
    }
    return {
        "side-by-side": _beside_published(runs),
        "rare-words": _rare_words(),
        "geca-settings": _geca_settings(),
        "prompted": _prompted(),
        "benchmarks-train": _by_learner(runs, lambda run: _accuracy(run, "train_accuracy")),
        "benchmarks-in-distribution": _in_distribution(runs),
        "benchmarks-exposed": _by_learner(exposed, _exposed),
        "cogs-cases": _cases(runs, "cogs", "recogs", "cogs-variable-free"),
        "slog-cases": _cases(runs, "slog", "slog-variable-free"),
        "answerers": _answerers(runs),
        "grammar-ablations": _ablations(runs, study("grammar-ablations")),
    }
