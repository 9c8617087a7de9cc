"""Writes two synthetic data sets for `compjax transfer --data`, in the current folder.

Each sample is the average of two components, plus noise. In spectra.npz, a component's class is a
pattern of four peaks, and in strokes.npz it is a drawing of three lines. Each sample shifts and
scales these a little. The training set has the pairs of classes whose sum is even, and the test set
has the pairs whose sum is odd.
"""

import numpy as np

CLASSES, TRAIN, TEST = 8, 10_000, 2_000
rng = np.random.default_rng(0)


def spectra(labels: np.ndarray) -> np.ndarray:
    """Returns a spectrum of 64 values for each label."""
    peaks = rng.uniform(4, 60, (CLASSES, 4))[labels]
    peaks += rng.normal(0, 0.7, peaks.shape) + rng.normal(0, 1, (len(labels), 1))
    heights = rng.uniform(0.5, 1, (*peaks.shape, 1))
    return (heights * np.exp(-((np.arange(64) - peaks[..., None]) ** 2) / 4)).sum(axis=1)


def strokes(labels: np.ndarray) -> np.ndarray:
    """Returns an image of 16x16 pixels for each label."""
    ends = rng.uniform(2, 14, (CLASSES, 3, 2, 2))[labels]
    ends += rng.normal(0, 0.7, ends.shape) + rng.normal(0, 0.8, (len(labels), 1, 1, 2))
    points = np.linspace(ends[:, :, 0], ends[:, :, 1], 12, axis=2).reshape(len(labels), -1, 2)
    rows, columns = np.exp(-((np.arange(16) - points.transpose(2, 0, 1)[..., None]) ** 2))
    return np.tanh(rows.transpose(0, 2, 1) @ columns) * rng.uniform(0.7, 1, (len(labels), 1, 1))


for source in (spectra, strokes):
    y = rng.integers(0, CLASSES, (4 * TRAIN, 2))
    x = (source(y[:, 0]) + source(y[:, 1])) / 2
    x = (x + rng.normal(0, 0.02, x.shape)).astype(np.float32)
    train, test = (
        np.flatnonzero(y.sum(axis=1) % 2 == odd)[:n] for odd, n in enumerate([TRAIN, TEST])
    )
    np.savez(source.__name__, train_x=x[train], train_y=y[train], test_x=x[test], test_y=y[test])
