"""The one rule by which samples are scaled. It looks at their values, never at their type."""

from typing import NamedTuple

import numpy as np

from compjax.errors import InputError

_WIDEST = 16  # values up to this, and down to its inverse, train well as they are


def peak_of(x: np.ndarray) -> float:
    return max(abs(float(x.min())), abs(float(x.max())))


class Scale(NamedTuple):
    """What a run divides its samples by, and their largest magnitude in training (0 if unknown)."""

    divisor: float
    peak: float

    @classmethod
    def of(cls, train: np.ndarray) -> "Scale":
        peak = peak_of(train)
        if peak == 0 or 1 / _WIDEST <= peak <= _WIDEST:
            return cls(1.0, peak)
        return cls(255.0 if _WIDEST < peak <= 255 and train.min() >= 0 else peak, peak)

    def check(self, x: np.ndarray, where: str) -> None:
        """Refuses test samples that were scaled otherwise than the training samples."""
        peak = peak_of(x)
        if self.peak and not 1 / (2 * _WIDEST) < peak / self.peak < 2 * _WIDEST:
            raise InputError(
                f"{where} reaches {peak:.3g}, and the training samples {self.peak:.3g}. "
                "Scale both alike."
            )

    def apply(self, x: np.ndarray, where: str) -> np.ndarray:
        """New samples as the networks see them.

        Where training had values of 0 to 1, or of 0 to 255, these may have either.
        """
        peak, divisor = peak_of(x), self.divisor
        if divisor == 255 and peak <= 1 and self.peak > _WIDEST:
            divisor = 1
        elif divisor == 1 and 0 < self.peak <= 1 < peak <= 255 and (x % 1 == 0).all():
            divisor = 255
        elif peak > 2 * _WIDEST * self.peak > 0:
            self.check(x, where)
        return x.astype(np.float32) / np.float32(divisor)


BYTES = Scale(255.0, 255.0)
