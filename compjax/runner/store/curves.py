"""Learning curves of a fixed size, however long the training."""

from collections.abc import Mapping

import numpy as np

POINTS = 200

Sums = dict[str, np.ndarray]
"""For each curve, its sum over the steps that each point stands for; or for an occasional one,
its last value there."""


def is_occasional(name: str) -> bool:
    """Whether a curve is NaN at the steps where it is not measured."""
    return name.startswith("dev_")


def over_chunk(values: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Each curve's mean over these steps. An occasional one gives its last value, if it has any."""
    found = {}
    for name, series in values.items():
        if not is_occasional(name):
            found[name] = sum(series.tolist()) / len(series)
        elif len(measured := series[~np.isnan(series)]):
            found[name] = float(measured[-1])
    return found


def edges(steps: int) -> np.ndarray:
    """Point `i` is the mean of the updates from `edges[i]` up to `edges[i + 1]`."""
    points = min(POINTS, steps)
    return np.arange(points + 1) * steps // points


def add(sums: Sums, values: Mapping[str, np.ndarray], start: int, steps: int) -> Sums:
    """Adds the values of the steps from `start` on, one by one, so that chunks change nothing."""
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
    return all(np.isfinite(curve).all() for name, curve in sums.items() if not is_occasional(name))


def means(sums: Sums, steps: int) -> dict[str, list[float | None]]:
    sizes = np.diff(edges(steps))
    return {
        name: [
            float(f"{value:.5g}") if np.isfinite(value) else None
            for value in (curve if is_occasional(name) else curve / sizes)
        ]
        for name, curve in sums.items()
    }
