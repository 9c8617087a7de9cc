"""Keeps a few very long training lines from slowing down every step.

All lines are padded to the length of the longest. If a few lines are far longer than the rest, the
training step is compiled twice: at the full width, and at a smaller width for the many episodes
that contain no such line.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from jax import lax

from compjax.datasets.text.corpus import Examples
from compjax.meta.tasks.episodes import Episode
from compjax.ops.packing import shared_max

T = TypeVar("T")
# An outlier is this many times longer than the 95th percentile. SCAN, COGS and CFQ have none.
_OUTLIER_RATIO = 4
# A line of up to this many tokens is never an outlier, as the saving would not repay compilation.
_SHORT_LINE = 64


def usual_widths(train: Examples) -> tuple[int, int] | None:
    """Returns the command and target widths that fit all but the outliers, if there are any."""

    def usual_width(lengths: np.ndarray) -> int:
        threshold = max(_SHORT_LINE, _OUTLIER_RATIO * np.percentile(lengths, 95))
        return int(lengths[lengths <= threshold].max())

    commands, targets = (usual_width(np.asarray(side.lengths)) for side in train)
    has_outliers = (commands, targets) != tuple(side.tokens.shape[1] for side in train)
    return (commands, targets) if has_outliers else None


def with_less_padding(
    f: Callable[[Episode], T], episode: Episode, widths: tuple[int, int] | None
) -> T:
    """Returns `f(episode)`, after cutting the padding to `widths` if all lines fit in them."""
    if widths is None:
        return f(episode)

    def cut(examples: Examples) -> Examples:
        sides = zip(examples, widths, strict=True)
        return Examples(*(side._replace(tokens=side.tokens[..., :width]) for side, width in sides))

    too_long = sum(
        (side.lengths > width).sum()
        for examples in episode
        for side, width in zip(examples, widths, strict=True)
    )
    # All seeds under a `vmap` must take the same branch, or else JAX computes both branches.
    return lax.cond(shared_max(too_long) > 0, f, lambda x: f(Episode(*map(cut, x))), episode)
