"""The tables that every method's runs make, and cells for a method's own."""

import itertools
from collections.abc import Iterator, Sequence

from compjax.report.runs import Run
from compjax.report.tables import Table
from compjax.report.text import in_order, mean_std

SPLIT_GAP = 30  # points between two seeds with none between, which part successes from failures


def ours(run: Run, name: str) -> str:
    """Mean ± std, and where the seeds fall into two camps, how many are in the upper one."""
    share = run.share(name)
    if share is None or (share["mean"] is None and name not in run.result["metrics"]):
        return ""
    if name not in run.result["metrics"]:  # a null here is a share of nothing
        return mean_std(share | {"per_seed": []})
    values = sorted(value for value in share["per_seed"] if value is not None)
    gap, below = max(
        ((b - a, i) for i, (a, b) in enumerate(itertools.pairwise(values), 1)), default=(0, 0)
    )
    if gap < SPLIT_GAP:
        return mean_std(share)
    return f"{mean_std(share)} ({len(values) - below} of {len(values)} succeed)"


def each_seed(run: Run, name: str = "test_accuracy") -> str:
    values = run.result["metrics"][name]["per_seed"]
    return ", ".join("diverged" if value is None else f"{value:.1f}" for value in values)


def papers(run: Run, name: str) -> str:
    mean, std = run.paper_figure(name) or (None, None)
    return "" if mean is None else f"{mean:.1f}" + ("" if std is None else f" ± {std:.1f}")


def beside_paper(run: Run, *names: str) -> list[str]:
    return [cell for name in names for cell in (ours(run, name), papers(run, name))]


def metrics(runs: Sequence[Run]) -> Table:
    """The main table of a method that has none of its own."""
    names = in_order({name for run in runs for name in run.result["metrics"]})
    header = ["Run", *(cell for name in names for cell in (name.replace("_", " "), "Paper's"))]
    rows = [[run.name, *beside_paper(run, *names)] for run in runs]
    method = runs[0].config["method"]
    return Table(method, f"{method}: metrics in percent.", header, rows).without_empty_columns()


def seeds(runs: Sequence[Run]) -> Table:
    numbers = sorted({seed for run in runs for seed in run.result["seeds"]})
    rows = []
    for run, name in ((each, name) for each in runs for name in in_order(each.result["metrics"])):
        metric = run.result["metrics"][name]
        texts = ["diverged" if x is None else f"{x:.2f}" for x in metric["per_seed"]]
        by_seed = dict(zip(run.result["seeds"], texts, strict=True))
        spread = ["" if metric[key] is None else f"{metric[key]:.2f}" for key in ("mean", "std")]
        start = [run.name, name.replace("_", " "), str(run.result["samples"][name]), *spread]
        rows.append(start + [by_seed.get(seed, "") for seed in numbers])
    header = ["Run", "Metric", "Samples", "Mean", "Std", *(f"Seed {seed}" for seed in numbers)]
    return Table("seeds", "Every seed, in percent.", header, rows)


def details(run: Run) -> Iterator[Table]:
    """One run's examples and errors."""
    rows = [
        [
            str(seed),
            *(example.get(key, "") for key in ("input", "target", "prediction")),
            "right" if example["target"] == example["prediction"] else "wrong",
        ]
        for seed, examples in zip(run.result["seeds"][:2], run.result["examples"], strict=False)
        for example in examples
    ]
    if rows:
        header = ["Seed", "Command", "Target", "Prediction", "Verdict"]
        yield Table(
            "examples", "Test items, drawn at random.", header, rows
        ).without_empty_columns()
    rows = [
        [
            str(seed),
            *(error[key] or "(the end)" for key in ("expected", "predicted")),
            str(error["count"]),
        ]
        for seed, errors in zip(run.result["seeds"], run.result["errors"], strict=True)
        for error in errors[:3]
    ]
    if rows:
        caption = "Each seed's commonest errors, at the first place where a prediction goes wrong."
        yield Table("errors", caption, ["Seed", "Expected", "Predicted", "Test lines"], rows)
