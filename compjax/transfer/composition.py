"""The interface through which a task turns labels into a sample."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

from jaxtyping import Array, PRNGKeyArray, PyTree


@runtime_checkable
class Composer(Protocol):
    """A hashable object whose `compose(key, source, labels)` builds one sample.

    It may also have a method `components`, which takes the same arguments and returns each
    component alone. Reports show those beside the sample.
    """

    @property
    def compose(self) -> Callable[[PRNGKeyArray, PyTree, Array], Array]: ...


@dataclasses.dataclass(frozen=True)
class Composition:
    """A transfer task of your own. Pass it to `build` or `run` as `composition`.

    Attributes:
        compose: A pure function `(key, source, labels) -> sample`, where `labels` holds one label
            per component. The sample is a float32 array, which may be an image `(height, width,
            channels)` or have any other shape.
        classes: For each component, the number of its classes or a list of their names.
        train_source: Any pytree of arrays, which `compose` receives as `source` in training.
        test_source: The `source` for scoring. It defaults to `train_source`.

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
