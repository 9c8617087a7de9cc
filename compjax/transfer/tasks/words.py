"""The task `words`: two month names joined into one string, such as `marchmay`."""

import dataclasses
import re
from collections.abc import Sequence

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from compjax.errors import InputError
from compjax.transfer.config import TransferConfig
from compjax.transfer.sampling import Batch, Composed, Source, by_class
from compjax.transfer.tasks.overlap import RULES
from compjax.transfer.tasks.recipe import Recipe

MONTHS = (
    *("january", "february", "march", "april", "may"),
    *("june", "july", "august", "september", "october"),
)
# Each of these words is as long as the corresponding month. That keeps the task equally hard: the
# first word's length sets where the second starts, and so which unseen pairs can be read at all.
VALIDATION_WORDS = (
    *("lithium", "hydrogen", "boron", "argon", "tin"),
    *("gold", "neon", "carbon", "magnesium", "calcium"),
)
_SYMBOLS = 27  # Symbol 0 is padding, and 1 to 26 are the letters a to z.


@dataclasses.dataclass(frozen=True)
class Compound:
    def compose(
        self, key: PRNGKeyArray, source: Source, labels: Int[Array, "2"]
    ) -> Float[Array, "length 27"]:
        first, second = jnp.asarray(source.items)[labels]
        joined = jnp.concatenate([first, jnp.zeros_like(second)])
        joined = jax.lax.dynamic_update_slice(joined, second, [jnp.count_nonzero(first)])
        return jax.nn.one_hot(joined, _SYMBOLS)


def spell(words: Sequence[str]) -> Source:
    """Returns a source in which each word is a class, stored as zero-padded letter codes."""
    items = np.zeros((len(words), max(map(len, words))), np.uint8)
    for row, word in zip(items, words, strict=True):
        if not re.fullmatch("[a-z]+", word):
            raise InputError(f"A word must consist of the letters a to z, and {word!r} does not.")
        row[: len(word)] = [ord(letter) - ord("a") + 1 for letter in word]
    return by_class(items, np.arange(len(words)))


def words_batch(
    key: PRNGKeyArray,
    combinations: Int[ArrayLike, "combinations 2"],
    size: int,
    words: Sequence[str] = MONTHS,
) -> Batch:
    """Draws a batch in which each sample is two words joined together.

    Args:
        key: The random key of this batch.
        combinations: The label pairs to draw from uniformly, of shape `(combinations, 2)`.
        size: The number of samples.
        words: The word of each class. The default is the paper's list, January to October.

    Returns:
        Samples of shape `(size, length, 27)`, and labels of shape `(size, 2)`. A sample is padded
        to twice the length of the longest word, and is one-hot over padding and the letters a to z.

    Examples:
        >>> import jax, numpy as np
        >>> from compjax import transfer
        >>> x, labels = transfer.words_batch(jax.random.key(0), np.array([[1, 0]]), 1, ["ab", "c"])
        >>> x.argmax(axis=2).tolist()
        [[3, 1, 2, 0]]
    """
    chex.assert_shape(combinations, (None, 2))
    return Composed(spell(words), combinations, Compound()).sample(key, jnp.arange(size))


def encode(text: str, shape: tuple[int, ...]) -> np.ndarray:
    """Converts a compound word, such as `marchmay`, to a sample of this shape."""
    length, symbols = shape
    if not re.fullmatch(f"[a-z]{{1,{length}}}", word := text.lower()):
        raise InputError(
            f"A compound word must have 1 to {length} letters, a to z, unlike {text!r}."
        )
    (codes,) = np.asarray(spell([word]).items)
    return np.eye(symbols, dtype=np.float32)[np.pad(codes, (0, length - len(word)))]


def make(config: TransferConfig) -> Recipe:
    words = VALIDATION_WORDS if config.validation else MONTHS
    return Recipe(Compound(), [spell(words)] * 2, [words] * 2, RULES, has_one_sample_each=True)
