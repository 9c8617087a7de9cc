"""How labels become a sample."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

from jaxtyping import Array, PRNGKeyArray, PyTree


@runtime_checkable
class Composer(Protocol):
    """A hashable rule that makes samples. One with `components` can show what they hide."""

    @property
    def compose(self) -> Callable[[PRNGKeyArray, PyTree, Array], Array]: ...


@dataclasses.dataclass(frozen=True)
class Composition:
    """A transfer task of your own. Pass it to `build` or `run` as `composition`.

    Attributes:
        compose: A pure function `(key, source, labels) -> sample`, with one label per component.
            The sample is a float array: an image `(height, width, channels)`, or any other shape.
        classes: For each component, the number of its classes, or their names.
        train_source: Any pytree of arrays, which `compose` is given in training.
        test_source: What it is given for scoring; by default the same.

    Examples:
        >>> import compjax, jax.numpy as jnp
        >>> def compose(key, patterns, labels):
        ...     return patterns[labels[0]] - patterns[labels[1]] / 2
        >>> task = compjax.Composition(compose, classes=(3, 3), train_source=jnp.eye(3))
        >>> experiment = compjax.build(compjax.transfer_config(), composition=task)
        >>> experiment.seen_combinations.tolist()
        [[0, 0], [0, 2], [1, 1], [2, 0], [2, 2]]
    """

    compose: Callable[[PRNGKeyArray, PyTree, Array], Array]
    classes: Sequence[int | Sequence[str]] = dataclasses.field(compare=False)
    train_source: PyTree = dataclasses.field(default=None, compare=False, repr=False)
    test_source: PyTree = dataclasses.field(default=None, compare=False, repr=False)
