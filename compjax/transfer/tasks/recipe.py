"""The description of a composed data set, which each task's `make` function returns."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from jaxtyping import PyTree

from compjax.transfer.composition import Composer


class Recipe(NamedTuple):
    """How a task composes its samples, and what it composes them from.

    Attributes:
        composer: The object that builds a sample from a source and labels.
        sources: The source for training, and the source for scoring.
        names: The names of each component's classes.
        rules: For each value of `--seen`, a function `(classes, *labels)` that says whether a
            combination is seen. `classes` holds the number of classes of each component.
        notes: Remarks about the data, for the result.
        levels: The values of black and white in pictures with more than 8 bits per channel.
        has_one_sample_each: Whether each combination has only one possible sample, which is then
            scored exactly once.
    """

    composer: Composer
    sources: Sequence[PyTree]
    names: Sequence[tuple[str, ...]]
    rules: Mapping[str, Callable[..., bool]]
    notes: tuple[str, ...] = ()
    levels: tuple[float, float] | None = None
    has_one_sample_each: bool = False
