"""The paper's three data sets, as pure functions from a key and labels to a sample."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, PyTree, UInt8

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


class Composer(Protocol):
    """A hashable rule that makes samples from components."""

    @property
    def compose(self) -> Callable[[PRNGKeyArray, PyTree, Array], Array]: ...


@dataclasses.dataclass(frozen=True)
class Composition:
    """A transfer task of your own. Pass it to `run` as `composition`.

    Attributes:
        compose: A pure function `(key, source, labels) -> sample`, with one label per component.
            The sample is a float array: an image `(height, width, channels)`, or any other shape.
        classes: For each component, the number of its classes, or their names.
        train_source: Any pytree of arrays, which `compose` is given in training.
        test_source: What it is given for scoring; by default the same.
    """

    compose: Callable[[PRNGKeyArray, PyTree, Array], Array]
    classes: Sequence[int | Sequence[str]] = dataclasses.field(compare=False)
    train_source: PyTree = dataclasses.field(default=None, compare=False, repr=False)
    test_source: PyTree = dataclasses.field(default=None, compare=False, repr=False)


def has_even_sum(*labels: int) -> bool:
    """The paper's seen combinations for overlap and words."""
    return sum(labels) % 2 == 0


def is_off_color(item: int, color: int) -> bool:
    """The paper's seen combinations for colored."""
    return item % len(COLORS) != color


def in_blocks(task: str, classes: tuple[int, ...], first: int, second: int) -> bool:
    """As the paper's rule, with neighbouring labels together rather than alternating ones."""
    if task == "colored":
        return first * len(COLORS) // classes[0] != second
    return 2 * first // classes[0] == 2 * second // classes[1]


def in_band(classes: tuple[int, ...], first: int, second: int) -> bool:
    """Each first label with two second ones."""
    return (second - first) % classes[1] < 2


def make_source(items: np.ndarray, labels: np.ndarray) -> Source:
    order = np.argsort(labels, kind="stable")
    return Source(items[order], np.cumsum([0, *np.bincount(labels)], dtype=np.int32))


def spell(words: tuple[str, ...]) -> Source:
    """Lower-case words as letter codes, one word to a class."""
    items = np.zeros((len(words), max(map(len, words))), np.uint8)
    for row, word in zip(items, words, strict=True):
        row[: len(word)] = [ord(letter) - ord("a") + 1 for letter in word]
    return make_source(items, np.arange(len(words)))


def split_combinations(is_seen: Callable[..., bool], classes: tuple[int, ...]) -> list[np.ndarray]:
    """The seen combinations, and the unseen ones, each in lexicographic order."""
    every = list(itertools.product(*map(range, classes)))
    seen = np.array([is_seen(*labels) for labels in every], bool)
    return [np.array(every, np.int32)[chosen] for chosen in (seen, ~seen)]


def _draw(key: PRNGKeyArray, source: Source, labels: Array) -> Array:
    offsets = jnp.asarray(source.offsets)
    index = jax.random.randint(key, labels.shape, offsets[labels], offsets[labels + 1])
    return jnp.asarray(source.items)[index]


@dataclasses.dataclass(frozen=True)
class Overlap:
    """The mean of one image and another transposed."""

    black: float = 0.0

    def components(
        self, key: PRNGKeyArray, source: Source, labels: Int[Array, "2"]
    ) -> Float[Array, "2 size size channels"]:
        first, second = _draw(key, source, labels).astype(jnp.float32) / 255
        return jnp.stack([first, second.swapaxes(0, 1)]) + self.black

    def compose(
        self, key: PRNGKeyArray, source: Source, labels: Int[Array, "2"]
    ) -> Float[Array, "size size channels"]:
        return self.components(key, source, labels).mean(axis=0)


@dataclasses.dataclass(frozen=True)
class Colored:
    """An image's brightness in red, blue or green."""

    black: float = 0.0

    def compose(
        self, key: PRNGKeyArray, source: Source, labels: Int[Array, "2"]
    ) -> Float[Array, "height width 3"]:
        image = _draw(key, source, labels[0]).astype(jnp.float32).mean(axis=-1) / 255
        channel = jnp.array([0, 2, 1])[labels[1]]  # COLORS, in RGB
        return image[..., None] * jax.nn.one_hot(channel, 3)[None, None] + self.black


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
