"""Greedy decoding, which stops once every sequence has ended."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PyTree

from compjax.datasets.text.pairs import END

Model = TypeVar("Model", bound=nn.Module)


class Decoding(NamedTuple):
    """The state of the decoding loop: a batch of partly written answers."""

    step: Int[Array, ""]
    token: Int[Array, " batch"]  # the last token written; END serves as the start token
    output: Int[Array, "batch limit"]
    finite: Bool[Array, ""]  # whether all scores so far have been finite
    state: PyTree  # whatever the model carries from one step to the next

    @classmethod
    def start(cls, batch: int, limit: int, state: PyTree) -> "Decoding":
        output = jnp.full((batch, limit), END)
        return cls(jnp.array(0), output[:, 0], output, jnp.array(True), state)

    @property
    def ended(self) -> Bool[Array, " batch"]:
        return (self.token == END) & (self.step > 0)

    def append_best(self, scores: Float[Array, "batch tokens"]) -> "Decoding":
        """Appends the token with the highest score to each answer that has not ended."""
        token = jnp.where(self.ended, END, scores.argmax(axis=1))
        output, finite = self.output.at[:, self.step].set(token), jnp.isfinite(scores).all()
        return Decoding(self.step + 1, token, output, self.finite & finite, self.state)


def decode(
    model: Model, advance: Callable[[Model, Decoding], Decoding], start: Decoding, limit: int
) -> Decoding:
    """Calls `advance` once per token, until every answer has ended or has `limit` tokens."""

    def unfinished(_: Any, now: Decoding) -> Any:
        return (now.step < limit) & ~now.ended.all()

    return nn.while_loop(unfinished, advance, model, start)
