"""The tables of the grammar learner and the baselines on the field's benchmarks."""

import statistics
from collections.abc import Callable, Mapping, Sequence

from cells import Cell

from compjax.report import summaries
from compjax.report.runs import Run
from publishing import caveats
from publishing.columns import Column, filled, mean, ours, signed, study, table, titles

NAMES = {
    "add-jump": "SCAN, add-jump",
    "add-turn-left": "SCAN, add-turn-left",
    "around-right": "SCAN, around-right",
    "length": "SCAN, length",
    **{f"mcd{number}": f"SCAN, MCD {number}" for number in (1, 2, 3)},
    "cogs": "COGS",
    "cogs-variable-free": "COGS, variable-free",
    "slog-variable-free": "SLOG, variable-free",
    "geoquery-template": "GeoQuery, template",
    "geoquery-length": "GeoQuery, length",
    "geoquery-tmcd": "GeoQuery, TMCD",
    "prefix": "Invented language `prefix`",
    "sandwich": "Invented language `sandwich`",
}
_LEARNERS = {
    "seq2seq": "`seq2seq`",
    "transformer": "`transformer`",
    "geca": "`seq2seq` + GECA",
    "grammar": "`grammar`",
}
_STRUCTURAL = {
    "obj_pp_to_subj_pp": "a prepositional phrase on the subject",
    "pp_recursion": "more deeply nested prepositional phrases",
    "cp_recursion": "more deeply nested clauses",
}
_USUAL_SEEDS = 3

Runs = Mapping[str, Mapping[str, Run]]
"""The finished runs, by benchmark and then by learner."""


def _runs() -> Runs:
    found: dict[str, dict[str, Run]] = {benchmark: {} for benchmark in NAMES}
    for cell in study("baselines") + study("baseline-checks") + study("grammar"):
        learner, benchmark = cell.title.split(", ")
        if run := cell.run():
            found[benchmark][learner] = run
    return found


def _accuracy(run: Run, metric: str) -> str:
    """Returns a metric, with the number of seeds unless that is the usual one."""
    seeds = len(run.result["seeds"])
    count = "" if seeds == _USUAL_SEEDS else f" ({seeds} seed{'s' * (seeds > 1)})"
    return summaries.result_cell(run, metric) + count


def _by_learner(runs: Runs, text: Callable[[Run], str], with_notes: bool = False) -> str:
    """Returns a table with a row for each benchmark and a column for each learner."""
    rows = [
        [
            NAMES[benchmark],
            *(text(own[learner]) if learner in own else "" for learner in _LEARNERS),
            caveats.sentences(own.values()) if with_notes else "",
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


def tables() -> dict[str, str]:
    """Returns the tables by name."""
    runs = _runs()
    exposed = {
        benchmark: own
        for benchmark, own in runs.items()
        if any(round(mean(run, "exposed_pairs"), 1) for run in own.values())
    }
    return {
        "side-by-side": _by_learner(runs, lambda run: _accuracy(run, "test_accuracy"), True),
        "benchmarks-train": _by_learner(runs, lambda run: _accuracy(run, "train_accuracy")),
        "benchmarks-in-distribution": _in_distribution(runs),
        "benchmarks-exposed": _by_learner(exposed, lambda run: f"{mean(run, 'exposed_pairs'):.1f}"),
        "cogs-cases": _cases(runs, "cogs", "cogs-variable-free"),
        "slog-cases": _cases(runs, "slog-variable-free"),
        "grammar-ablations": _ablations(runs, study("grammar-ablations")),
    }
