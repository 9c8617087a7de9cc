"""Draws the published chart of accuracy against the time that a prediction takes."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from compjax.report.drawing import BLUE, GREEN, ORANGE, Picture
from compjax.report.runs import Run


def costs(tasks: Mapping[str, Sequence[tuple[Run, float, float]]]) -> Picture:
    """Draws a panel for each task, with a point for each run and a line along its search.

    Each run comes with the milliseconds that a prediction takes without the search, and with it.
    """
    figure = Figure((8, 2.9))
    styles = {"standard": (GREEN, "s"), "proposed": (ORANGE, "D"), "recombine": (BLUE, "o")}
    panels = figure.subplots(1, len(tasks), sharey=True, squeeze=False)[0]
    for axes, (task, runs) in zip(panels, tasks.items(), strict=True):
        for run, without_search, with_search in runs:
            color, marker = styles[run.config["variant"]]
            mean = run.result["metrics"]["test_accuracy"]["mean"]
            axes.plot(with_search, mean, marker, color=color, label=run.name)
            if along := [
                each["test_accuracy"] for each in run.curves.get("search", {}).values() if each
            ]:
                times = np.linspace(without_search, with_search, len(along[0]))
                axes.plot(times, np.mean(along, 0), color=color)
        axes.set(title=task, xscale="log", xlabel="milliseconds for a prediction", ylim=(0, 102))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.legend(loc="lower right")
    panels[0].set_ylabel("unseen accuracy, percent")
    return Picture(
        "cost", "Accuracy against the time for a prediction. A line follows a search.", figure
    )
