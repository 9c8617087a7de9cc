"""Learning curves of at most `POINTS` points, however long the training is.

The steps are divided into intervals of nearly equal length, and each point is the mean over one
interval. Training keeps running sums, which are stored with each checkpoint. An *occasional* curve,
such as `dev_accuracy`, is measured only at some steps and is NaN at the others. Each of its points
is the last value that was measured in the interval.
"""

from collections.abc import Mapping

import numpy as np

POINTS = 200

Sums = dict[str, np.ndarray]
"""For each curve, the sum of its values in each interval, or the last value if it is occasional."""


def is_occasional(name: str) -> bool:
    """Returns whether the curve with this name is measured only at some steps."""
    return name.startswith("dev_")


def over_chunk(values: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Returns each curve's mean over a chunk of steps, or its last value if it is occasional."""
    summary = {}
    for name, series in values.items():
        if not is_occasional(name):
            summary[name] = sum(series.tolist()) / len(series)
        elif len(measured := series[~np.isnan(series)]):
            summary[name] = float(measured[-1])
    return summary


def edges(steps: int) -> np.ndarray:
    """Returns the bounds of the intervals: point `i` covers `edges[i] <= step < edges[i + 1]`."""
    points = min(POINTS, steps)
    return np.arange(points + 1) * steps // points


def add(sums: Sums, values: Mapping[str, np.ndarray], start: int, steps: int) -> Sums:
    """Returns the sums with a chunk of values added. The chunk begins at step `start` of `steps`.

    The values are added one at a time, so the rounding does not depend on the size of the chunks.
    """
    bounds, added = edges(steps), {}
    for name, series in values.items():
        empty = np.full(len(bounds) - 1, np.nan if is_occasional(name) else 0.0)
        added[name] = sums.get(name, empty).copy()
        points = np.searchsorted(bounds, start + np.arange(len(series)), side="right") - 1
        if is_occasional(name):
            added[name][points[~np.isnan(series)]] = series[~np.isnan(series)]
            continue
        with np.errstate(invalid="ignore"):
            np.add.at(added[name], points, series)
    return added


def is_finite(sums: Sums) -> bool:
    """Returns whether no curve has diverged. Occasional curves are not checked."""
    return all(np.isfinite(curve).all() for name, curve in sums.items() if not is_occasional(name))


def means(sums: Sums, steps: int) -> dict[str, list[float | None]]:
    """Returns the curves for `curves.json`, with five digits, and None for any NaN or infinity."""
    sizes = np.diff(edges(steps))
    return {
        name: [
            float(f"{value:.5g}") if np.isfinite(value) else None
            for value in (curve if is_occasional(name) else curve / sizes)
        ]
        for name, curve in sums.items()
    }
