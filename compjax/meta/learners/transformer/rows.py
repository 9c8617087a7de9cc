"""Lines laid end to end in rows, so that a CPU spends little on padding."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int, UInt32

from compjax.datasets.text.corpus import Sequences
from compjax.datasets.text.pairs import END


class Side(NamedTuple):
    """Commands or targets. A token attends only within its own line."""

    tokens: Int[Array, "rows time"]
    previous: Int[Array, "rows time"]  # END is never read, and so serves as the start token
    line: Int[Array, "rows time"]  # counted from 1, and 0 on padding
    seeds: UInt32[Array, "rows time"] | None  # for dropout

    def sees(self, other: "Side") -> Bool[Array, "rows time other_time"]:
        return self.line[:, :, None] == other.line[:, None]


def one_line_each(lines: Sequences, seeds: Array | None = None) -> Side:
    tokens = jnp.asarray(lines.tokens)
    previous = jnp.pad(tokens[:, :-1], ((0, 0), (1, 0)), constant_values=END)
    numbers = jnp.arange(1, len(tokens) + 1)[:, None]
    return Side(tokens, previous, jnp.where(lines.valid, numbers, 0), seeds)


def pack(commands: Side, targets: Side) -> tuple[Side, Side]:
    """Puts each line, longest first, in the first row that has room for both its sides."""
    (count, words), tokens = commands.tokens.shape, targets.tokens.shape[1]
    room = max(words, min(2 * words, tokens)), tokens
    lengths = jnp.stack([(side.line > 0).sum(axis=1) for side in (commands, targets)], axis=1)
    order = jnp.argsort(-lengths[:, 1])

    def place(used: Array, length: Array) -> tuple[Array, Any]:
        row = (used + length[None] <= jnp.array([room])).all(axis=1).argmax()
        return used.at[row].add(length), (row, used[row])

    _, (rows, starts) = lax.scan(place, jnp.zeros_like(lengths), lengths[order])

    def move(side: Side, start: Array, width: int) -> Side:
        places = start[:, None] + jnp.arange(side.line.shape[1])[None]
        places = jnp.where(side.line[order] > 0, places, width)
        return jax.tree.map(
            lambda x: (
                jnp.zeros((count, width), x.dtype)
                .at[rows[:, None], places]
                .set(x[order], mode="drop")
            ),
            side,
        )

    return move(commands, starts[:, 0], room[0]), move(targets, starts[:, 1], room[1])
