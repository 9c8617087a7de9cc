"""The published chart of accuracy against the cost of a prediction."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from compjax.report.drawing import BLUE, GREEN, ORANGE, Picture
from compjax.report.runs import Run


def costs(tasks: Mapping[str, Sequence[tuple[Run, float, float]]]) -> Picture:
    """Each run comes with a prediction's milliseconds without its search, and with it."""
    figure = Figure((8, 2.9))
    styles = {"standard": (GREEN, "s"), "proposed": (ORANGE, "D"), "recombine": (BLUE, "o")}
    panels = figure.subplots(1, len(tasks), sharey=True, squeeze=False)[0]
    for axes, (task, runs) in zip(panels, tasks.items(), strict=True):
        for run, least, whole in runs:
            color, marker = styles[run.config["variant"]]
            mean = run.result["metrics"]["test_accuracy"]["mean"]
            axes.plot(whole, mean, marker, color=color, label=run.name)
            if along := [
                each["test_accuracy"] for each in run.curves.get("search", {}).values() if each
            ]:
                axes.plot(np.linspace(least, whole, len(along[0])), np.mean(along, 0), color=color)
        axes.set(title=task, xscale="log", xlabel="milliseconds for a prediction", ylim=(0, 102))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.legend(loc="lower right")
    panels[0].set_ylabel("unseen accuracy, percent")
    return Picture("cost", "Accuracy by the cost of a prediction, along any search.", figure)
