"""Charts of how a transfer run's results depend on the search step and on the memory size."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from compjax.report.drawing import BLUE, GREEN, ORANGE, OURS, PAPERS, Picture
from compjax.report.runs import Run
from compjax.transfer.paper import MEMORY

# A run is another run's baseline only if the two agree on these settings.
_SAME_DATA = (
    *("task", "images", "image_size", "data", "factors", "columns", "thresholds"),
    *("seen", "validation", "preset"),
)


def _band(axes: Any, series: Sequence[Sequence[float | None]], **style: Any) -> None:
    """Plots the mean of several curves, inside a band of one standard deviation."""
    values = np.ma.masked_invalid(np.array(series, float))
    mean, std = values.mean(axis=0), values.std(axis=0, ddof=len(values) > 1)
    axes.plot(mean, **style)
    axes.fill_between(
        range(len(mean)), mean - std, mean + std, color=style["color"], alpha=0.2, lw=0
    )


def _baseline(run: Run, others: Sequence[Run]) -> float | None:
    """Returns the transfer error rate of the first standard network on the same data, if any."""
    for other in others:
        is_alike = all(other.config[name] == run.config[name] for name in _SAME_DATA)
        if is_alike and other.config["variant"] == "standard":
            rate = other.share("transfer_error_rate")
            if rate and rate["mean"] is not None:
                return rate["mean"]
    return None


def search(run: Run, others: Sequence[Run]) -> Iterator[Picture]:
    """Draws the paper's figure 5, with a standard network on the same data as the baseline."""
    per_seed = [curves for curves in run.curves.get("search", {}).values() if curves]
    if not per_seed:
        return
    figure = Figure((8, 2.9))
    left, right = figure.subplots(1, 2)
    series = {name: [curves[name] for curves in per_seed] for name in per_seed[0]}
    _band(left, series["train_accuracy"], color=BLUE, ls="--", label="seen")
    _band(left, series["test_accuracy"], color=ORANGE, label="unseen")
    _band(right, series["transfer_error_rate"], color=BLUE, label="this run")
    if (baseline := _baseline(run, others)) is not None:
        right.axhline(baseline, color=GREEN, ls="--", label="standard network")
    before = run.paper_figure("transfer_error_rate_before_search")
    after = run.paper_figure("transfer_error_rate")
    if before and after:
        steps = [0, run.config["inference_steps"]]
        right.plot(steps, [before[0], after[0]], ls="", label="the paper's", **PAPERS)
    for axes, title in [(left, "accuracy, percent"), (right, "transfer error rate, percent")]:
        axes.set(title=title, xlabel="search step", ylim=(0, 102))
        axes.legend(loc="lower right")
    caption = (
        "Along the search, these curves show the accuracy and the transfer error rate after each "
        "step, as the mean ± standard deviation over seeds."
    )
    yield Picture("search", caption, figure)


def memory_sweeps(runs: Sequence[Run]) -> Iterator[Picture]:
    """Draws the paper's figure 8 for each set of runs that differ only in their memory size."""
    alike: dict[str, dict[int, Run]] = defaultdict(dict)
    for run in runs:
        if run.config.get("inference_steps"):
            alike[str(run.config | {"memory_size": None})][run.config["memory_size"]] = run
    sweeps = [by_size for by_size in alike.values() if len(by_size) > 1]
    for number, by_size in enumerate(sweeps, start=1):
        sizes, figure = sorted(by_size), Figure((5, 3))
        axes, first = figure.subplots(), by_size[min(by_size)]
        metrics = [by_size[size].result["metrics"]["test_accuracy"] for size in sizes]
        mean, std = np.array([[each["mean"], each["std"] or 0] for each in metrics], float).T
        axes.errorbar(sizes, mean, std, capsize=3, label="ours", **OURS)
        labels = first.config["task"], first.config["variant"]
        if first.result["paper"] and labels == ("overlap", "proposed"):
            mean, std = np.array(list(MEMORY.values())).T
            axes.errorbar(
                list(MEMORY), mean, std, capsize=3, ls="--", label="the paper's", **PAPERS
            )
        axes.set(xlabel="memory size", ylabel="unseen accuracy, percent")
        axes.legend()
        name = ", ".join(filter(None, labels))
        caption = (
            f"The curve shows how accuracy on unseen combinations depends on the memory size "
            f"({name}), as the mean ± standard deviation over seeds."
        )
        yield Picture(f"memory-{number}", caption, figure)
