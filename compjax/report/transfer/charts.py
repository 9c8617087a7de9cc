"""Figures of transfer runs' numbers: the search, the memory's size and the cost of a prediction."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from compjax.report.drawing import BLUE, GREEN, ORANGE, OURS, PAPERS, Picture
from compjax.report.runs import Run
from compjax.transfer.paper import MEMORY


def _band(axes: Any, series: Sequence[Sequence[float | None]], **style: Any) -> None:
    values = np.ma.masked_invalid(np.array(series, float))
    mean, std = values.mean(axis=0), values.std(axis=0, ddof=len(values) > 1)
    axes.plot(mean, **style)
    axes.fill_between(
        range(len(mean)), mean - std, mean + std, color=style["color"], alpha=0.2, lw=0
    )


def _same(first: Mapping[str, Any], second: Mapping[str, Any], *names: str) -> bool:
    return all(first[name] == second[name] for name in names)


def search(run: Run, others: Sequence[Run]) -> Iterator[Picture]:
    """The paper's figure 5. A standard network on the same data is its baseline."""
    per_seed = [curves for curves in run.curves.get("search", {}).values() if curves]
    if not per_seed:
        return
    figure = Figure((8, 2.9))
    left, right = figure.subplots(1, 2)
    series = {name: [curves[name] for curves in per_seed] for name in per_seed[0]}
    _band(left, series["train_accuracy"], color=BLUE, ls="--", label="seen")
    _band(left, series["test_accuracy"], color=ORANGE, label="unseen")
    _band(right, series["transfer_error_rate"], color=BLUE, label="this run")
    for other in others:
        rate = other.share("transfer_error_rate") or {"mean": None}
        alike = _same(other.config, run.config, "task", "images", "data", "validation", "preset")
        if alike and other.config["variant"] == "standard" and rate["mean"] is not None:
            right.axhline(rate["mean"], color=GREEN, ls="--", label="standard network")
            break
    ends = [run.paper_figure(f"transfer_error_rate{end}") for end in ("_before_search", "")]
    if ends[0] and ends[1]:
        steps = [0, run.config["inference_steps"]]
        right.plot(steps, [ends[0][0], ends[1][0]], ls="", label="the paper's", **PAPERS)
    for axes, title in [(left, "accuracy, percent"), (right, "transfer error rate, percent")]:
        axes.set(title=title, xlabel="search step", ylim=(0, 102))
        axes.legend(loc="lower right")
    yield Picture("search", "Along the search: mean ± standard deviation over seeds.", figure)


def memory_sweeps(runs: Sequence[Run]) -> Iterator[Picture]:
    """The paper's figure 8, for each set of runs that differ only in their memory's size."""
    alike: dict[str, dict[int, Run]] = defaultdict(dict)
    for run in runs:
        if run.config.get("inference_steps"):
            alike[str(run.config | {"memory_size": None})][run.config["memory_size"]] = run
    for number, by_size in enumerate((each for each in alike.values() if len(each) > 1), start=1):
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
        yield Picture(
            f"memory-{number}", f"{name}: mean ± standard deviation by memory size.", figure
        )
