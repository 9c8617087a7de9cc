"""Drawing batches: composed afresh from labels, or picked from ready-made samples."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, PyTree

from compjax.transfer.compositions import Composer

Batch = tuple[Float[Array, "samples ..."], Int[Array, "samples components"]]


class Composed(NamedTuple):
    """What to compose, and in which combinations of labels."""

    source: PyTree
    combinations: Int[ArrayLike, "combinations components"]


class ReadyMade(NamedTuple):
    x: ArrayLike  # floats, or bytes that stand for 0 to 1
    labels: Int[ArrayLike, "samples components"]

    def take(self, rows: Array) -> Batch:
        return as_floats(jnp.asarray(self.x)[rows]), jnp.asarray(self.labels)[rows]


Distribution = Composed | ReadyMade


def as_floats(x: Array) -> Array:
    return x.astype(jnp.float32) / (255 if x.dtype == jnp.uint8 else 1)


def sample(
    key: PRNGKeyArray, composer: Composer | None, distribution: Distribution, index: Array
) -> Batch:
    """Samples number `index` of the endless sequence that `key` names, with their labels.

    Each is a uniformly drawn ready-made sample, or is composed for a uniformly drawn combination.
    """

    def one(number: Array) -> Batch:
        choice_key, item_key = jax.random.split(jax.random.fold_in(key, number))
        if isinstance(distribution, ReadyMade):
            count = np.shape(distribution.labels)[0]
            return distribution.take(jax.random.randint(choice_key, (), 0, count))
        assert composer is not None
        labels = jax.random.choice(choice_key, jnp.asarray(distribution.combinations))
        return composer.compose(item_key, distribution.source, labels), labels

    return jax.vmap(one)(index)


def sample_evenly(
    key: PRNGKeyArray, composer: Composer | None, distribution: Distribution, index: Array
) -> tuple[Batch, Array | None]:
    """As `sample`, but the sequence cycles through the choices, in a random order.

    It also gives each sample's hidden components, where the composer can show them.
    """
    order_key, item_key = jax.random.split(key)
    if isinstance(distribution, ReadyMade):
        order = jax.random.permutation(order_key, np.shape(distribution.labels)[0])
        return distribution.take(order[index % len(order)]), None
    assert composer is not None
    combinations = jax.random.permutation(order_key, jnp.asarray(distribution.combinations))
    labels = combinations[index % len(combinations)]
    keys = jax.vmap(jax.random.fold_in, in_axes=(None, 0))(item_key, index)
    arguments, axes = (keys, distribution.source, labels), (0, None, 0)
    show = getattr(composer, "components", None)
    x = jax.vmap(composer.compose, axes)(*arguments)
    return (x, labels), show and jax.vmap(show, axes)(*arguments)
