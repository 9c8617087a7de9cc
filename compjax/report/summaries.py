"""The tables that a report has for every method, and the cells that other tables are made of."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from compjax.datasets.files import natural_order
from compjax.report.runs import Run
from compjax.report.text import in_order, mean_std, verdict
from compjax.tables import NumberCell, Table, number

# The overview is transposed if it has more data sets than this, and more data sets than methods.
_MOST_COLUMNS = 6
# A gap of this many points in the seeds' sorted scores divides them into successes and failures.
_SUCCESS_GAP = 30


def mean_std_cell(share: Mapping[str, Any] | None) -> str:
    """Formats a percentage as mean ± std. The cell is empty if no seed has a value.

    Unlike `mean_std`, it takes a missing value to mean that there were no items to score, and not
    that the seed diverged.
    """
    if share is None or share["mean"] is None:
        return ""
    return NumberCell(
        mean_std({**share, "per_seed": []}), {key: share[key] for key in ("mean", "std")}
    )


def _successes(per_seed: Sequence[float | None]) -> str:
    """Counts the seeds above the largest gap in the scores, if that gap is large."""
    scores = sorted(score for score in per_seed if score is not None)
    gaps = ((high - low, i) for i, (low, high) in enumerate(itertools.pairwise(scores), 1))
    gap, failures = max(gaps, default=(0, 0))
    return f" ({len(scores) - failures} of {len(scores)} succeed)" if gap >= _SUCCESS_GAP else ""


def result_cell(run: Run, name: str) -> str:
    """Formats a run's result as mean ± std, adding "(3 of 5 succeed)" if its seeds are bimodal."""
    if name not in run.result["metrics"]:
        return mean_std_cell(run.share(name))
    metric = run.result["metrics"][name]
    text = mean_std(metric) + _successes(metric["per_seed"])
    return NumberCell(text, {key: metric[key] for key in ("mean", "std")})


def each_seed(run: Run, name: str = "test_accuracy") -> str:
    """Returns a cell that lists a metric's value for each seed."""
    values = run.result["metrics"][name]["per_seed"]
    text = ", ".join("diverged" if value is None else f"{value:.1f}" for value in values)
    return NumberCell(text, dict(zip(map(str, run.result["seeds"]), values, strict=True)))


def paper_cell(run: Run, name: str) -> str:
    """Returns a cell with the paper's figure for a metric, which is empty if there is none."""
    mean, std = run.paper_figure(name) or (None, None)
    return mean_std_cell({"mean": mean, "std": std})


def beside_paper(run: Run, *names: str) -> list[str]:
    """Returns two cells for each metric: our result, and then the paper's."""
    return [cell for name in names for cell in (result_cell(run, name), paper_cell(run, name))]


def metrics(runs: Sequence[Run]) -> Table:
    """Returns a table of all metrics, for a method that has no table of its own."""
    names = in_order({name for run in runs for name in run.result["metrics"]})
    header = ["Run", *(cell for name in names for cell in (name.replace("_", " "), "Paper's"))]
    rows = [[run.name, *beside_paper(run, *names)] for run in runs]
    caption = f"{runs[0].method}: metrics in percent."
    return Table(f"{runs[0].method}-metrics", caption, header, rows).without_empty_columns()


def overview(runs: Sequence[Run]) -> Table:
    """Returns a table of test accuracy, with a row for each method and a column per data set."""
    cells = {(run.approach, run.data): result_cell(run, "test_accuracy") for run in runs}
    approaches, data_sets = (list(dict.fromkeys(keys)) for keys in zip(*cells, strict=True))
    rows = [[name, *(cells.get((name, data), "") for data in data_sets)] for name in approaches]
    header = ["Method", *(data or "Test" for data in data_sets)]
    if len(data_sets) > max(_MOST_COLUMNS, len(approaches)):
        transposed = [list(column) for column in zip(header, *rows, strict=True)]
        header, rows = ["Data", *approaches], transposed[1:]
    caption = "Test accuracy in percent, for each method and data set."
    return Table("test-accuracy", caption, header, rows)


def breakdowns(runs: Sequence[Run]) -> Iterator[Table]:
    """Yields a table for each data set and each way of grouping its test items, such as by case."""
    for data in dict.fromkeys(run.data for run in runs):
        on_data = [run for run in runs if run.data == data]
        for name in dict.fromkeys(name for run in on_data for name in run.result["group_sizes"]):
            yield _breakdown([run for run in on_data if name in run.result["group_sizes"]], name)


def _breakdown(runs: Sequence[Run], name: str) -> Table:
    """Returns the runs' test accuracy in each group of a breakdown such as `by_case`."""
    data, kind = runs[0].data, name.removeprefix("by_").replace("_", " ")
    rows = []
    for group in sorted({group for run in runs for group in run.result[name]}, key=natural_order):
        sizes = [run.result["group_sizes"][name].get(group, []) for run in runs]
        items = number(max(itertools.chain(*sizes)))
        rows.append([group, items, *(mean_std_cell(run.result[name].get(group)) for run in runs)])
    header = [kind.capitalize(), "Items", *(run.approach for run in runs)]
    # The template uses the words before ", in percent" as the table's heading.
    caption = (
        f'{data}: test accuracy by {kind}, in percent. "Items" is the largest number of test items '
        "in the group that any seed was scored on."
    )
    return Table(f"{data}-accuracy-by-{kind}", caption, header, rows)


def seeds(runs: Sequence[Run]) -> Table:
    """Returns a table with a row for each metric of each run, and a column for each seed."""
    numbers = sorted({seed for run in runs for seed in run.result["seeds"]})
    rows = []
    for run in runs:
        for name in in_order(run.result["metrics"]):
            metric = run.result["metrics"][name]
            cells = {
                seed: NumberCell("diverged" if x is None else f"{x:.2f}", {"": x})
                for seed, x in zip(run.result["seeds"], metric["per_seed"], strict=True)
            }
            labels = [run.name, name.replace("_", " "), number(run.result["samples"][name])]
            moments = [number(metric[key], ".2f") for key in ("mean", "std")]
            rows.append([*labels, *moments, *(cells.get(seed, "") for seed in numbers)])
    header = ["Run", "Metric", "Samples", "Mean", "Std", *(f"Seed {seed}" for seed in numbers)]
    caption = 'Every metric for every seed, in percent. "Samples" is the number of items scored.'
    return Table("every-seed", caption, header, rows)


def details(run: Run) -> Iterator[Table]:
    """Yields tables of a run's example predictions and its most common errors, if it has any."""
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
        caption = "Predictions for a few test items, which were drawn at random."
        yield Table("examples", caption, header, rows).without_empty_columns()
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
        caption = (
            "The most common errors of each seed. An error is the first token at which a wrong "
            "prediction differs from its target."
        )
        yield Table("errors", caption, ["Seed", "Expected", "Predicted", "Test lines"], rows)
