"""The task `occluded`: a transposed grey digit painted over a white one. It is not in the paper."""

import dataclasses

import chex
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from compjax.transfer.config import TransferConfig
from compjax.transfer.sampling import Batch, Composed, Source
from compjax.transfer.tasks import overlap
from compjax.transfer.tasks.recipe import Recipe

_GREY = 0.5


@dataclasses.dataclass(frozen=True)
class Occluded:
    black: float = 0.0

    def components(
        self, key: PRNGKeyArray, source: Source, labels: Int[Array, "2"]
    ) -> Float[Array, "2 size size channels"]:
        back, front = overlap.Overlap().components(key, source, labels)
        return jnp.stack([back, _GREY * front]) + self.black

    def compose(
        self, key: PRNGKeyArray, source: Source, labels: Int[Array, "2"]
    ) -> Float[Array, "size size channels"]:
        back, front = overlap.Overlap().components(key, source, labels)
        opacity = front.max(axis=2, keepdims=True)
        return (1 - opacity) * back + _GREY * front + self.black


def occluded_batch(
    key: PRNGKeyArray, source: Source, combinations: Int[ArrayLike, "combinations 2"], size: int
) -> Batch:
    """Draws a batch in which a transposed image is painted over another at half its brightness.

    The front image is as opaque as it is bright, so a grey digit hides a white digit wherever their
    strokes cross.

    Args:
        key: The random key of this batch.
        source: Square images, as `by_class` returns them.
        combinations: The label pairs to draw from uniformly, of shape `(combinations, 2)`.
        size: The number of samples.

    Returns:
        Images of shape `(size, side, side, channels)` with values from 0 to 1, and labels of shape
        `(size, 2)`.

    Examples:
        >>> import jax, numpy as np
        >>> from compjax import transfer
        >>> source = transfer.by_class(np.full((10, 28, 28, 1), 255, np.uint8), np.arange(10))
        >>> x, labels = transfer.occluded_batch(jax.random.key(0), source, np.array([[7, 1]]), 3)
        >>> x.shape, float(x.max())
        ((3, 28, 28, 1), 0.5)
    """
    side = jnp.shape(source.items)[1]
    chex.assert_shape([source.items, combinations], [(None, side, side, None), (None, 2)])
    return Composed(source, combinations, Occluded()).sample(key, jnp.arange(size))


def make(config: TransferConfig) -> Recipe:
    return overlap.make(config)._replace(composer=Occluded(config.black))
