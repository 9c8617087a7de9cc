"""The task `overlap`: the mean of two digits, of which the second is transposed."""

import dataclasses

import chex
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from compjax.datasets.splits.combinations import has_even_sum, in_band, in_two_blocks
from compjax.transfer.config import TransferConfig
from compjax.transfer.sampling import Batch, Composed, Source, by_class
from compjax.transfer.tasks.images import load_images
from compjax.transfer.tasks.recipe import Recipe

# For each value of --seen, a rule says whether a combination of labels is seen.
RULES = {
    "paper": lambda classes, *labels: has_even_sum(*labels),
    "blocks": in_two_blocks,
    "band": in_band,
}


@dataclasses.dataclass(frozen=True)
class Overlap:
    black: float = 0.0

    def components(
        self, key: PRNGKeyArray, source: Source, labels: Int[Array, "2"]
    ) -> Float[Array, "2 size size channels"]:
        first, second = source.draw(key, labels).astype(jnp.float32) / 255
        return jnp.stack([first, second.swapaxes(0, 1)]) + self.black

    def compose(
        self, key: PRNGKeyArray, source: Source, labels: Int[Array, "2"]
    ) -> Float[Array, "size size channels"]:
        return self.components(key, source, labels).mean(axis=0)


def overlap_batch(
    key: PRNGKeyArray, source: Source, combinations: Int[ArrayLike, "combinations 2"], size: int
) -> Batch:
    """Draws a batch in which each sample is the mean of one image and a second, transposed image.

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
        >>> from compjax import datasets, transfer
        >>> source = transfer.by_class(np.full((10, 28, 28, 1), 255, np.uint8), np.arange(10))
        >>> seen, unseen = datasets.split_combinations((10, 10))
        >>> x, labels = transfer.overlap_batch(jax.random.key(0), source, unseen, 3)
        >>> x.shape, (labels.sum(axis=1) % 2).tolist()
        ((3, 28, 28, 1), [1, 1, 1])
    """
    side = jnp.shape(source.items)[1]
    chex.assert_shape([source.items, combinations], [(None, side, side, None), (None, 2)])
    return Composed(source, combinations, Overlap()).sample(key, jnp.arange(size))


def make(config: TransferConfig) -> Recipe:
    images = load_images(config, square=True)
    sources = [by_class(*images.train), by_class(*images.test)]
    return Recipe(
        Overlap(config.black), sources, [images.names] * 2, RULES, images.notes, images.levels
    )
