"""Keeping a few very long training lines from setting the cost of every step."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from jax import lax

from compjax.datasets.text.corpus import Examples
from compjax.meta.tasks.episodes import Episode
from compjax.ops.packing import shared_max

T = TypeVar("T")
_OUTLIER = 4  # times the 95th percentile; no line of SCAN, COGS or CFQ is so long
_SHORT = 64  # tokens, up to which a second program would not repay its compilation


def usual_widths(train: Examples) -> tuple[int, int] | None:
    """The longest command and target that are no outliers; None if no line is one."""
    commands, targets = (
        int(lengths[lengths <= max(_SHORT, _OUTLIER * np.percentile(lengths, 95))].max())
        for lengths in (np.asarray(side.lengths) for side in train)
    )
    is_whole = (commands, targets) == tuple(side.tokens.shape[1] for side in train)
    return None if is_whole else (commands, targets)


def with_less_padding(
    f: Callable[[Episode], T], episode: Episode, widths: tuple[int, int] | None
) -> T:
    """`f(episode)`, with its padding cut to `widths` wherever all its lines fit them."""
    if widths is None:
        return f(episode)

    def cut(examples: Examples) -> Examples:
        sides = zip(examples, widths, strict=True)
        return Examples(*(side._replace(tokens=side.tokens[..., :width]) for side, width in sides))

    too_long = sum(
        (side.lengths > width).sum()
        for half in episode
        for side, width in zip(half, widths, strict=True)
    )
    # Seeds under one `vmap` must take one branch, or else each computes both.
    return lax.cond(shared_max(too_long) > 0, f, lambda x: f(Episode(*map(cut, x))), episode)
