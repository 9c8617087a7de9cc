"""What a task hands over: how its samples are composed, and of what."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from jaxtyping import PyTree

from compjax.transfer.composition import Composer


class Recipe(NamedTuple):
    composer: Composer
    sources: Sequence[PyTree]  # for training, and for scoring
    names: Sequence[tuple[str, ...]]  # of each component's classes
    # By the value of --seen: from the numbers of classes and the labels to whether they are seen.
    rules: Mapping[str, Callable[..., bool]]
    notes: tuple[str, ...] = ()
    levels: tuple[float, float] | None = None  # black and white, in files of more than 8 bits
    has_one_sample_each: bool = False  # for each combination, which is then scored once
