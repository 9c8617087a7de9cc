"""The task `colored`: a digit in red, blue or green, labelled with the digit and the color."""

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
# For each value of --seen, a rule says whether a combination of labels is seen.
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
        channel = jnp.array([0, 2, 1])[labels[1]]  # These are the RGB channels of COLORS.
        return image[..., None] * jax.nn.one_hot(channel, 3)[None, None] + self.black


def colored_batch(
    key: PRNGKeyArray, source: Source, combinations: Int[ArrayLike, "combinations 2"], size: int
) -> Batch:
    """Draws a batch of images that are each tinted red, blue or green.

    The first label is the image's class. The second is its color: 0 for red, 1 for blue and 2 for
    green.

    Args:
        key: The random key of this batch.
        source: Images, as `by_class` returns them. They are converted to grey before tinting.
        combinations: The label pairs to draw from uniformly, of shape `(combinations, 2)`.
        size: The number of samples.

    Returns:
        Images of shape `(size, height, width, 3)` with values from 0 to 1, and labels of shape
        `(size, 2)`.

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
