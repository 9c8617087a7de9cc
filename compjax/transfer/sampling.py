"""Drawing batches: composed afresh from labels, or picked from ready-made samples."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, PyTree, Shaped, UInt32

from compjax.errors import InputError
from compjax.experiment import static
from compjax.ops.dropout import scramble
from compjax.transfer.composition import Composer

_HASHED_BITS = 10  # of the mantissa of each of a sample's values

Batch = tuple[Float[Array, "samples ..."], Int[Array, "samples components"]]
Index = Int[Array, " samples"]
"""Numbers in the endless sequence of samples that a key names."""


class Source(NamedTuple):
    """Raw items, sorted by class: those of class `c` are `items[offsets[c] : offsets[c + 1]]`."""

    items: Shaped[ArrayLike, "count ..."]
    offsets: Int[ArrayLike, " offsets"]

    def draw(self, key: PRNGKeyArray, labels: Int[Array, "*labels"]) -> Array:
        """One item of each label's class."""
        offsets = jnp.asarray(self.offsets)
        index = jax.random.randint(key, labels.shape, offsets[labels], offsets[labels + 1])
        return jnp.asarray(self.items)[index]


def by_class(items: np.ndarray, labels: np.ndarray) -> Source:
    """Sorts items on the host, so that a batch builder can draw one of any class.

    Args:
        items: Images as bytes, of shape `(count, height, width, channels)`.
        labels: Of shape `(count,)`. They count from 0, and every class has an item.

    Examples:
        >>> import numpy as np
        >>> from compjax import transfer
        >>> source = transfer.by_class(np.zeros((3, 8, 8, 1), np.uint8), np.array([1, 0, 1]))
        >>> source.offsets.tolist()
        [0, 1, 3]
    """
    chex.assert_shape(labels, (len(items),))
    if items.dtype != np.uint8:
        raise InputError(f"`items` must be bytes, 0 to 255, and not {items.dtype}.")
    counts = np.bincount(labels)
    if not counts.all():
        raise InputError(f"There is no item of the class {counts.argmin()}.")
    return Source(items[np.argsort(labels, kind="stable")], np.cumsum([0, *counts], dtype=np.int32))


class Composed(struct.PyTreeNode):
    """Samples that a composer makes of a source, for these combinations of labels."""

    source: PyTree
    combinations: Int[ArrayLike, "combinations components"]
    composer: Composer = static()

    def sample(self, key: PRNGKeyArray, index: Index) -> Batch:
        """Each for a uniformly drawn combination."""

        def one(number: Array) -> tuple[Array, Array]:
            choice_key, item_key = jax.random.split(jax.random.fold_in(key, number))
            labels = jax.random.choice(choice_key, jnp.asarray(self.combinations))
            return self.composer.compose(item_key, self.source, labels), labels

        return jax.vmap(one)(index)

    def sample_evenly(self, key: PRNGKeyArray, index: Index) -> tuple[Batch, Array | None]:
        """Cycles through the combinations, in a random order.

        It also gives each sample's hidden components, where the composer can show them.
        """
        order_key, item_key = jax.random.split(key)
        combinations = jax.random.permutation(order_key, jnp.asarray(self.combinations))
        labels = combinations[index % len(combinations)]
        keys = jax.vmap(jax.random.fold_in, in_axes=(None, 0))(item_key, index)
        arguments, axes = (keys, self.source, labels), (0, None, 0)
        show = getattr(self.composer, "components", None)
        x = jax.vmap(self.composer.compose, axes)(*arguments)
        return (x, labels), jax.vmap(show, axes)(*arguments) if show else None

    def identify(self, key: PRNGKeyArray, index: Index, x: Array) -> UInt32[Array, "samples 2"]:
        """Hashes the samples `x`, after rounding them so that all devices agree."""
        rounded = jax.lax.reduce_precision(x.reshape(len(x), -1, 1), 8, _HASHED_BITS) + 0.0
        bits = jax.lax.bitcast_convert_type(rounded, jnp.uint32)
        salts = scramble(jnp.arange(2 * bits.shape[1], dtype=jnp.uint32)).reshape(1, -1, 2)
        return scramble(bits ^ salts).sum(axis=1, dtype=jnp.uint32)


class ReadyMade(struct.PyTreeNode):
    """Samples as they stand, with the methods of `Composed`."""

    x: Shaped[ArrayLike, "samples ..."]
    labels: Int[ArrayLike, "samples components"]
    divisor: float = static(default=1.0)

    def sample(self, key: PRNGKeyArray, index: Index) -> Batch:
        def row(number: Array) -> Array:
            choice_key, _ = jax.random.split(jax.random.fold_in(key, number))
            return jax.random.randint(choice_key, (), 0, np.shape(self.labels)[0])

        return self._take(jax.vmap(row)(index))

    def sample_evenly(self, key: PRNGKeyArray, index: Index) -> tuple[Batch, None]:
        return self._take(self.identify(key, index)), None

    def identify(self, key: PRNGKeyArray, index: Index, x: Array | None = None) -> Index:
        """Returns the rows that `sample_evenly` takes for this key."""
        order_key, _ = jax.random.split(key)
        order = jax.random.permutation(order_key, np.shape(self.labels)[0])
        return order[index % len(order)]

    def _take(self, rows: Index) -> Batch:
        x = jnp.asarray(self.x)[rows].astype(jnp.float32)
        return x / self.divisor, jnp.asarray(self.labels)[rows]


Distribution = Composed | ReadyMade


def distinct_samples(key: PRNGKeyArray, data: Distribution, count: int) -> Batch:
    """In a random order. Of ready-made ones, none comes twice, so there may be fewer."""
    if isinstance(data, ReadyMade):
        return data.sample_evenly(key, jnp.arange(min(count, np.shape(data.labels)[0])))[0]
    return data.sample(key, jnp.arange(count))
