"""The paper's three data sets, as pure functions from a key and labels to a sample."""

import dataclasses
import itertools
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, UInt8

MONTHS = (
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
)
COLORS = ("red", "blue", "green")
_LETTERS = 27  # padding, then a to z


class Source(NamedTuple):
    """Raw items, sorted by class: those of class `c` are `items[offsets[c] : offsets[c + 1]]`."""

    items: UInt8[ArrayLike, "count ..."]
    offsets: Int[ArrayLike, " offsets"]


class Distribution(NamedTuple):
    """What to compose, and in which combinations of labels."""

    source: Source
    combinations: Int[ArrayLike, "combinations components"]


class Composition(Protocol):
    """A hashable rule that makes samples from components."""

    def compose(self, key: PRNGKeyArray, source: Source, labels: Array) -> Array: ...

    def is_seen(self, first: int, second: int) -> bool:
        """The paper's split of label pairs."""
        ...


def make_source(items: np.ndarray, labels: np.ndarray) -> Source:
    order = np.argsort(labels, kind="stable")
    return Source(items[order], np.cumsum([0, *np.bincount(labels)], dtype=np.int32))


def spell(words: tuple[str, ...]) -> Source:
    """Lower-case words as letter codes, one word to a class."""
    items = np.zeros((len(words), max(map(len, words))), np.uint8)
    for row, word in zip(items, words, strict=True):
        row[: len(word)] = [ord(letter) - ord("a") + 1 for letter in word]
    return make_source(items, np.arange(len(words)))


def split_combinations(composition: Composition, classes: tuple[int, ...]) -> list[np.ndarray]:
    """The seen combinations, and the unseen ones."""
    every = list(itertools.product(*map(range, classes)))
    seen = np.array([composition.is_seen(*labels) for labels in every])
    return [np.array(every, np.int32)[chosen] for chosen in (seen, ~seen)]


def _draw(key: PRNGKeyArray, source: Source, labels: Array) -> Array:
    offsets = jnp.asarray(source.offsets)
    index = jax.random.randint(key, labels.shape, offsets[labels], offsets[labels + 1])
    return jnp.asarray(source.items)[index]


@dataclasses.dataclass(frozen=True)
class Overlap:
    """The mean of one image and another transposed."""

    black: float = 0.0

    def compose(
        self, key: PRNGKeyArray, source: Source, labels: Int[Array, "2"]
    ) -> Float[Array, "size size 1"]:
        first, second = _draw(key, source, labels).astype(jnp.float32) / 255
        return (first + second.T)[..., None] / 2 + self.black

    def is_seen(self, first: int, second: int) -> bool:
        return (first + second) % 2 == 0


@dataclasses.dataclass(frozen=True)
class Colored:
    """An image in red, blue or green."""

    black: float = 0.0

    def compose(
        self, key: PRNGKeyArray, source: Source, labels: Int[Array, "2"]
    ) -> Float[Array, "height width 3"]:
        image = _draw(key, source, labels[0]).astype(jnp.float32) / 255
        channel = jnp.array([0, 2, 1])[labels[1]]  # COLORS, in RGB
        return image[..., None] * jax.nn.one_hot(channel, 3)[None, None] + self.black

    def is_seen(self, first: int, second: int) -> bool:
        return first % len(COLORS) != second


@dataclasses.dataclass(frozen=True)
class Compound:
    """Two words joined, padded to twice the longest, and one-hot over 27 symbols."""

    def compose(
        self, key: PRNGKeyArray, source: Source, labels: Int[Array, "2"]
    ) -> Float[Array, "length 27"]:
        first, second = jnp.asarray(source.items)[labels]
        joined = jnp.concatenate([first, jnp.zeros_like(second)])
        joined = jax.lax.dynamic_update_slice(joined, second, [jnp.count_nonzero(first)])
        return jax.nn.one_hot(joined, _LETTERS)

    def is_seen(self, first: int, second: int) -> bool:
        return (first + second) % 2 == 0


def sample(
    key: PRNGKeyArray, composition: Composition, distribution: Distribution, index: Array
) -> tuple[Array, Int[Array, "samples components"]]:
    """Samples number `index` of the endless sequence that `key` names, with their labels.

    Each has a uniformly drawn combination, made from uniformly drawn items of those classes.
    """
    combinations = jnp.asarray(distribution.combinations)

    def one(number: Array) -> tuple[Array, Array]:
        label_key, item_key = jax.random.split(jax.random.fold_in(key, number))
        labels = jax.random.choice(label_key, combinations)
        return composition.compose(item_key, distribution.source, labels), labels

    return jax.vmap(one)(index)


def sample_evenly(
    key: PRNGKeyArray, composition: Composition, distribution: Distribution, index: Array
) -> tuple[Array, Int[Array, "samples components"]]:
    """As `sample`, but the sequence cycles through the combinations, in a random order."""
    order_key, item_key = jax.random.split(key)
    combinations = jax.random.permutation(order_key, jnp.asarray(distribution.combinations))
    labels = combinations[index % len(combinations)]

    def one(number: Array, labels: Array) -> Array:
        return composition.compose(
            jax.random.fold_in(item_key, number), distribution.source, labels
        )

    return jax.vmap(one)(index, labels), labels
