"""Stored runs side by side: their differences, and their figures as tidy records."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from compjax.errors import InputError
from compjax.report import text
from compjax.report.runs import Run, find, name_apart
from compjax.runner.store import predictions
from compjax.scoring import statistics, test_sets
from compjax.scoring.statistics import Verdicts
from compjax.settings import spelled

PathLike = str | os.PathLike[str]
_ENOUGH_SEEDS = 5  # with fewer, the interval is too narrow where seeds either succeed or fail


def compare(*run_dirs: PathLike) -> dict[str, Any]:
    """Each later run's test accuracy less the first's, by `difference` on their predictions.

    Args:
        *run_dirs: The `out` of two or more finished runs, which were tested on the same data.

    Returns:
        The first run as `baseline`, and for each later one an entry of `comparisons`, with
        `difference` in points, its 95% `interval`, a `p_value` and any `notes`. No p-value is
        corrected for the number of comparisons. Where either run has one seed, the interval and
        the p-value are None, and `interval_over_items` is the interval for the trained models.

    Examples:
        >>> import compjax
        >>> config = compjax.transfer_config(task="words", variant="standard", steps=100)
        >>> result = compjax.run(config, out="runs/words", progress=False)
        >>> compjax.compare("runs/words", "runs/words")["comparisons"][0]["difference"]
        0.0
    """
    if len(run_dirs) < 2:
        raise InputError("Give two or more runs to compare.")
    first, *others = runs = [Run(Path(folder)) for folder in run_dirs]
    name_apart(runs)
    for run in others:
        _check_comparable(first, run)
    numbers: dict[str, int] = {}
    baseline = _verdicts(first, numbers)
    return {
        "metric": "test_accuracy",
        "scored_by": first.test_set.scoring,
        "baseline": _summary(first),
        "comparisons": [
            _summary(run) | _against((first, run), baseline, _verdicts(run, numbers))
            for run in others
        ],
    }


def _scores(run: Run) -> dict[int, float]:
    """Of the seeds that did not diverge."""
    per_seed = run.result["metrics"].get("test_accuracy", {}).get("per_seed", [])
    scores = {s: x for s, x in zip(run.result["seeds"], per_seed, strict=False) if x is not None}
    if not scores:
        raise InputError(f"{run.folder} has no seed with a test accuracy.")
    return scores


def _summary(run: Run) -> dict[str, Any]:
    scores = _scores(run)
    mean = float(np.mean(list(scores.values())))
    return {"name": run.name, "folder": str(run.folder), "seeds": list(scores), "mean": mean}


def _check_comparable(first: Run, second: Run) -> None:
    both, differences = (
        f"{first.folder} and {second.folder}",
        first.test_set.differences(second.test_set),
    )
    if "items" in differences:
        raise InputError(
            f"{both} were tested on different data, so their accuracies do not compare."
        )
    shares = (run.share(test_sets.BY_TOKENIZATION) for run in (first, second))
    relies_on_rule = "ignores" in differences and any(share and share["mean"] for share in shares)
    if "metric" in differences or relies_on_rule:
        ours, theirs = first.test_set.scoring, second.test_set.scoring
        how = f"{ours}; {theirs}" if ours != theirs else f"two versions of {ours}"
        advice = "" if relies_on_rule else " Score one again with `compjax evaluate --metric`."
        raise InputError(
            f"{both} were scored by different metrics ({how}), so their accuracies do not compare."
            f"{advice}"
        )


def _verdicts(run: Run, numbers: dict[str, int]) -> Verdicts | None:
    """Reads a run's answers, or returns None unless every seed has predictions with ids.

    `numbers` holds the number of each item so far, and gets those of this run's new items.
    """
    seeds, rows = _scores(run), []
    for row in predictions.rows(run.folder):
        if row["id"] is None:
            return None
        item = numbers.setdefault(test_sets.without_number(row["id"]), len(numbers))
        rows += [(row["seed"], item, bool(row["correct"]))] if row["seed"] in seeds else []
    return Verdicts(*np.array(rows).T) if {row[0] for row in rows} == seeds.keys() else None


def _against(
    runs: tuple[Run, Run], first: Verdicts | None, second: Verdicts | None
) -> dict[str, Any]:
    notes = [f"{run.name}: diverged seeds are left out." for run in runs if run.result["diverged"]]
    if first and second:
        found = statistics.of_verdicts(first, second)
    else:
        notes.append(
            "Predictions are missing or have no ids, so items count as unpaired, and the interval "
            "is wider. `compjax evaluate RUN --out DIR` writes them anew."
        )
        shares = [np.array(list(_scores(run).values())) / 100 for run in runs]
        sizes = [run.result["samples"]["test_accuracy"] for run in runs]
        by_item = sum(x.mean() * (1 - x.mean()) / n for x, n in zip(shares, sizes, strict=True))
        found = statistics.from_terms(shares[0], shares[1], by_item, min(sizes))
    claim: dict[str, Any] = found._asdict() | {"interval": list(found.interval)}
    if single := [run for run in runs if len(_scores(run)) == 1]:
        notes += [
            f"{run.name} has one seed, which cannot show how a method's seeds vary, so there is no "
            f"interval and no test. Run {_ENOUGH_SEEDS} seeds or more."
            for run in single
        ]
        claim |= {"interval": None, "p_value": None, "interval_over_items": claim["interval"]}
    elif min(len(_scores(run)) for run in runs) < _ENOUGH_SEEDS:
        notes.append(
            f"With fewer than {_ENOUGH_SEEDS} seeds, the interval is too narrow for a method whose "
            "seeds either succeed or fail."
        )
    return claim | {"notes": notes}


def as_text(found: Mapping[str, Any]) -> str:
    def start(run: Mapping[str, Any]) -> list[str]:
        return [run["name"], str(len(run["seeds"])), f"{run['mean']:.1f}"]

    rows = [
        ["run", "seeds", "test accuracy", "difference", "95% interval", "p"],
        [*start(found["baseline"]), "", "", ""],
    ]
    for run in found["comparisons"]:
        test = ["-", "-"]
        if run["interval"]:
            test = ["{:+.1f} to {:+.1f}".format(*run["interval"]), f"{run['p_value']:.2g}"]
        rows.append([*start(run), f"{run['difference']:+.1f}", *test])
    notes = dict.fromkeys(note for run in found["comparisons"] for note in run["notes"])
    return "\n".join([text.table(rows), f"Metric: {found['scored_by']}.", *notes]) + "\n"


def records(*run_dirs: PathLike) -> list[dict[str, Any]]:
    """One flat record for each run, seed and figure, ready for `pandas.DataFrame`.

    A record has the run's `run` name and `folder`, the `seed`, the `metric`, its `group` where it
    is one such as `by_case`, the `value` in percent, its number of `samples` where that is stored,
    the name of the `test_set`, the metric that it was `scored_by`, and every other setting. A
    diverged seed's value is NaN.

    Args:
        *run_dirs: Runs, or folders that hold some at any depth.

    Examples:
        >>> import compjax
        >>> config = compjax.transfer_config(task="words", variant="standard", steps=100)
        >>> result = compjax.run(config, out="runs/words", progress=False)
        >>> found = compjax.records("runs/words")
        >>> [(x["value"], x["steps"]) for x in found if x["metric"] == "train_accuracy"]
        [(100.0, 100)]
    """
    found = []
    for run in find(run_dirs):
        result, count = run.result, len(run.result["seeds"])
        settings = {k: spelled(x) if isinstance(x, list) else x for k, x in run.config.items()}
        figures: list[tuple[str, str | None, Any, list[Any]]] = [
            (name, None, share, [result["samples"].get(name)] * count)
            for name, share in (result["metrics"] | result["analysis"]).items()
        ]
        figures += [
            (name, group, result[name][group], sizes)
            for name, groups in result["group_sizes"].items()
            for group, sizes in groups.items()
        ]
        for name, group, share, sizes in figures:
            for seed, value, size in zip(result["seeds"], share["per_seed"], sizes, strict=True):
                own = {"run": run.name, "folder": str(run.folder), "seed": seed, "metric": name}
                own |= {
                    "group": group,
                    "value": np.nan if value is None else value,
                    "samples": size,
                    "test_set": run.data,
                    "scored_by": run.test_set.scoring,
                }
                found.append(own | settings | own)
    return found
