"""Colored digits."""

import dataclasses

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from compjax.datasets.splits.combinations import in_band
from compjax.transfer.config import TransferConfig
from compjax.transfer.sampling import Batch, Composed, Source, by_class
from compjax.transfer.tasks.images import load_images
from compjax.transfer.tasks.recipe import Recipe

COLORS = ("red", "blue", "green")
RULES = {
    "paper": lambda classes, item, color: item % len(COLORS) != color,
    "blocks": lambda classes, item, color: item * len(COLORS) // classes[0] != color,
    "band": in_band,
}


@dataclasses.dataclass(frozen=True)
class Colored:
    black: float = 0.0

    def compose(
        self, key: PRNGKeyArray, source: Source, labels: Int[Array, "2"]
    ) -> Float[Array, "height width 3"]:
        image = source.draw(key, labels[0]).astype(jnp.float32).mean(axis=-1) / 255
        channel = jnp.array([0, 2, 1])[labels[1]]  # COLORS, in RGB
        return image[..., None] * jax.nn.one_hot(channel, 3)[None, None] + self.black


def colored_batch(
    key: PRNGKeyArray, source: Source, combinations: Int[ArrayLike, "combinations 2"], size: int
) -> Batch:
    """An image's brightness in red, blue or green, with its class and its color: 0, 1 or 2.

    Args:
        key: For this batch.
        source: Images as bytes, from `by_class`.
        combinations: The pairs of labels to draw from, of shape `(combinations, 2)`.
        size: The images, 0 to 1, are `(size, height, width, 3)`, and the labels `(size, 2)`.

    Examples:
        >>> import jax, numpy as np
        >>> from compjax import transfer
        >>> source = transfer.by_class(np.full((10, 28, 28, 1), 255, np.uint8), np.arange(10))
        >>> x, labels = transfer.colored_batch(jax.random.key(0), source, np.array([[7, 1]]), 3)
        >>> x.shape, x[0, 0, 0].tolist()
        ((3, 28, 28, 3), [0.0, 0.0, 1.0])
    """
    chex.assert_shape([source.items, combinations], [(None, None, None, None), (None, 2)])
    return Composed(source, combinations, Colored()).sample(key, jnp.arange(size))


def make(config: TransferConfig) -> Recipe:
    images = load_images(config)
    sources = [by_class(*images.train), by_class(*images.test)]
    return Recipe(
        Colored(config.black), sources, [images.names, COLORS], RULES, images.notes, images.levels
    )
