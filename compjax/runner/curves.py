"""Learning curves of a fixed size, however long the training."""

from collections.abc import Mapping

import numpy as np

POINTS = 200

Sums = dict[str, np.ndarray]
"""For each curve, its sum over the steps that each point stands for."""


def edges(steps: int) -> np.ndarray:
    """Point `i` is the mean of the updates from `edges[i]` up to `edges[i + 1]`."""
    points = min(POINTS, steps)
    return np.arange(points + 1) * steps // points


def add(sums: Sums, values: Mapping[str, np.ndarray], start: int, steps: int) -> Sums:
    """Adds the values of the steps from `start` on, one by one, so that chunks change nothing."""
    bounds, added = edges(steps), {}
    for name, series in values.items():
        added[name] = sums.get(name, np.zeros(len(bounds) - 1)).copy()
        points = np.searchsorted(bounds, start + np.arange(len(series)), side="right") - 1
        with np.errstate(invalid="ignore"):
            np.add.at(added[name], points, series)
    return added


def is_finite(sums: Sums) -> bool:
    return all(np.isfinite(curve).all() for curve in sums.values())


def means(sums: Sums, steps: int) -> dict[str, list[float | None]]:
    sizes = np.diff(edges(steps))
    return {
        name: [float(f"{value:.5g}") if np.isfinite(value) else None for value in curve / sizes]
        for name, curve in sums.items()
    }
