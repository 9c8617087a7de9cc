"""Packs several examples into each row of a batch, so that a CPU wastes little work on padding.

Every token carries the number of its example. Attention masks are made from those numbers, so a
packed batch gives the same loss as a batch with one example in each row.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int, UInt32

from compjax.datasets.text.corpus import Sequences
from compjax.datasets.text.pairs import END


class TokenRows(NamedTuple):
    """A batch of commands or of targets, in which a row may hold several examples."""

    tokens: Int[Array, "rows time"]
    previous: Int[Array, "rows time"]  # the decoder's input: the token before, or END at the start
    example: Int[Array, "rows time"]  # the number of the token's example from 1, or 0 on padding
    seeds: UInt32[Array, "rows time"] | None  # the token's dropout seed, in training
    output_ids: Int[Array, "rows time"] | None = None  # what a pointer writes to copy the word

    def same_example(self, other: "TokenRows") -> Bool[Array, "rows time other_time"]:
        """Returns the mask that lets a token attend only to the tokens of its own example."""
        return self.example[:, :, None] == other.example[:, None]


def unpacked(lines: Sequences, seeds: Array | None = None) -> TokenRows:
    """Returns the batch with one example in each row."""
    tokens = jnp.asarray(lines.tokens)
    previous = jnp.pad(tokens[:, :-1], ((0, 0), (1, 0)), constant_values=END)
    numbers = jnp.arange(1, len(tokens) + 1)[:, None]
    return TokenRows(tokens, previous, jnp.where(lines.valid, numbers, 0), seeds)


def pack(commands: TokenRows, targets: TokenRows) -> tuple[TokenRows, TokenRows]:
    """Moves each example into the first row that has room for both its command and its target.

    The examples with the longest targets are placed first. The number of rows stays the same, so
    the last rows end up empty, and the caller can skip them.
    """
    (count, command_width), target_width = commands.tokens.shape, targets.tokens.shape[1]
    # Rows of commands grow up to twice as wide, so that they do not fill up before the targets do.
    widths = max(command_width, min(2 * command_width, target_width)), target_width
    lengths = jnp.stack([(side.example > 0).sum(axis=1) for side in (commands, targets)], axis=1)
    order = jnp.argsort(-lengths[:, 1])

    def first_fit(used: Array, length: Array) -> tuple[Array, Any]:
        row = (used + length[None] <= jnp.array([widths])).all(axis=1).argmax()
        return used.at[row].add(length), (row, used[row])

    _, (rows, starts) = lax.scan(first_fit, jnp.zeros_like(lengths), lengths[order])

    def move(side: TokenRows, start: Array, width: int) -> TokenRows:
        columns = start[:, None] + jnp.arange(side.example.shape[1])[None]
        columns = jnp.where(side.example[order] > 0, columns, width)  # Padding is dropped.

        def scatter(x: Array) -> Array:
            empty = jnp.zeros((count, width), x.dtype)
            return empty.at[rows[:, None], columns].set(x[order], mode="drop")

        return jax.tree.map(scatter, side)

    return move(commands, starts[:, 0], widths[0]), move(targets, starts[:, 1], widths[1])
