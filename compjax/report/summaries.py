"""The tables that every method's runs make, and cells for a method's own."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from compjax.datasets.files import natural_order
from compjax.report.runs import Run
from compjax.report.text import in_order, mean_std, verdict
from compjax.tables import Numbers, Table, number

_WIDEST = 6  # data sets that a table has side by side, unless it has more methods
SPLIT_GAP = 30  # points between two seeds with none between, which part successes from failures


def spread(share: Mapping[str, Any] | None) -> str:
    """Mean ± std, where a null is a share of nothing."""
    if share is None or share["mean"] is None:
        return ""
    return Numbers(
        mean_std({**share, "per_seed": []}), {key: share[key] for key in ("mean", "std")}
    )


def ours(run: Run, name: str) -> str:
    """Mean ± std, and where the seeds fall into two camps, how many are in the upper one."""
    if name not in run.result["metrics"]:
        return spread(run.share(name))
    share = run.result["metrics"][name]
    values = sorted(value for value in share["per_seed"] if value is not None)
    gap, below = max(
        ((b - a, i) for i, (a, b) in enumerate(itertools.pairwise(values), 1)), default=(0, 0)
    )
    camps = f" ({len(values) - below} of {len(values)} succeed)" if gap >= SPLIT_GAP else ""
    return Numbers(mean_std(share) + camps, {key: share[key] for key in ("mean", "std")})


def each_seed(run: Run, name: str = "test_accuracy") -> str:
    values = run.result["metrics"][name]["per_seed"]
    text = ", ".join("diverged" if value is None else f"{value:.1f}" for value in values)
    return Numbers(text, dict(zip(map(str, run.result["seeds"]), values, strict=True)))


def papers(run: Run, name: str) -> str:
    mean, std = run.paper_figure(name) or (None, None)
    return spread({"mean": mean, "std": std})


def beside_paper(run: Run, *names: str) -> list[str]:
    return [cell for name in names for cell in (ours(run, name), papers(run, name))]


def metrics(runs: Sequence[Run]) -> Table:
    """The main table of a method that has none of its own."""
    names = in_order({name for run in runs for name in run.result["metrics"]})
    header = ["Run", *(cell for name in names for cell in (name.replace("_", " "), "Paper's"))]
    rows = [[run.name, *beside_paper(run, *names)] for run in runs]
    method = runs[0].config["method"]
    return Table(
        f"{method}-metrics", f"{method}: metrics in percent.", header, rows
    ).without_empty_columns()


def overview(runs: Sequence[Run]) -> Table:
    """Methods by data sets."""
    cells = {(run.approach, run.data): ours(run, "test_accuracy") for run in runs}
    approaches, data = (list(dict.fromkeys(each)) for each in zip(*cells, strict=True))
    rows = [[name, *(cells.get((name, x), "") for x in data)] for name in approaches]
    header, caption = ["Method", *(x or "Test" for x in data)], "Test accuracy in percent."
    if len(data) > max(_WIDEST, len(approaches)):
        turned = [list(column) for column in zip(header, *rows, strict=True)]
        header, rows = ["Data", *approaches], turned[1:]
    return Table("test-accuracy", caption, header, rows)


def breakdowns(runs: Sequence[Run]) -> Iterator[Table]:
    """Test accuracy by case, by length and so on, with the runs on one data set side by side."""
    for data in dict.fromkeys(run.data for run in runs):
        own = [run for run in runs if run.data == data]
        for name in dict.fromkeys(name for run in own for name in run.result["group_sizes"]):
            shown, kind = (
                [run for run in own if name in run.result["group_sizes"]],
                name[3:].replace("_", " "),
            )
            rows = []
            for group in sorted({x for run in shown for x in run.result[name]}, key=natural_order):
                sizes = [run.result["group_sizes"][name].get(group, []) for run in shown]
                items = number(max(itertools.chain(*sizes)))
                rows.append([group, items, *(spread(run.result[name].get(group)) for run in shown)])
            header = [kind.capitalize(), "Items", *(run.approach for run in shown)]
            caption = f"{data}: test accuracy by {kind}, in percent. Items are a seed's, at most."
            yield Table(f"{data}-accuracy-by-{kind}", caption, header, rows)


def seeds(runs: Sequence[Run]) -> Table:
    numbers = sorted({seed for run in runs for seed in run.result["seeds"]})
    rows = []
    for run, name in ((each, name) for each in runs for name in in_order(each.result["metrics"])):
        metric = run.result["metrics"][name]
        texts = [
            Numbers("diverged" if x is None else f"{x:.2f}", {"": x}) for x in metric["per_seed"]
        ]
        by_seed = dict(zip(run.result["seeds"], texts, strict=True))
        moments = [number(metric[key], ".2f") for key in ("mean", "std")]
        start = [run.name, name.replace("_", " "), number(run.result["samples"][name]), *moments]
        rows.append(start + [by_seed.get(seed, "") for seed in numbers])
    header = ["Run", "Metric", "Samples", "Mean", "Std", *(f"Seed {seed}" for seed in numbers)]
    return Table("every-seed", "Every seed, in percent.", header, rows)


def details(run: Run) -> Iterator[Table]:
    """One run's examples and errors."""
    rows = [
        [
            str(seed),
            *(example.get(key, "") for key in ("input", "target", "prediction")),
            verdict(example),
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
            number(error["count"]),
        ]
        for seed, errors in zip(run.result["seeds"], run.result["errors"], strict=True)
        for error in errors[:3]
    ]
    if rows:
        caption = "Each seed's commonest errors, at the first place where a prediction goes wrong."
        yield Table("errors", caption, ["Seed", "Expected", "Predicted", "Test lines"], rows)
