"""Accuracy, on fresh meta-training episodes and on test lines."""

from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from compjax.datasets.text.corpus import Examples, Sequences
from compjax.experiment import Share
from compjax.meta.learners.base import Prediction
from compjax.meta.tasks.episodes import Episode
from compjax.ops.batching import map_over

_EXAMPLES = 4  # test lines that a result shows

Predict = Callable[[Examples, Sequences], Prediction]
"""From a support and commands."""
Match = Callable[[Array, Array], Array]
"""From predicted tokens and targets to whether each is right."""


def first_difference(
    predicted: Int[Array, "queries limit"], targets: Int[Array, "queries time"]
) -> Int[Array, "queries 2"]:
    """The expected and the predicted token where they first differ; equal where they never do."""
    time = max(predicted.shape[1], targets.shape[1])
    predicted, targets = (
        jnp.pad(x, ((0, 0), (0, time - x.shape[1]))) for x in (predicted, targets)
    )
    place = jnp.arange(len(targets)), (predicted != targets).argmax(axis=1)
    return jnp.stack([targets[place], predicted[place]], axis=1)


def exact_match(
    predicted: Int[Array, "queries limit"], targets: Int[Array, "queries time"]
) -> Bool[Array, " queries"]:
    """Whether each whole sequence is right, down to where it ends.

    Args:
        predicted: Tokens of shape `(queries, limit)`, ended and padded with 0.
        targets: The same, of shape `(queries, time)`.

    Examples:
        >>> import jax.numpy as jnp
        >>> from compjax import meta
        >>> predicted, targets = jnp.array([[1, 2, 0], [1, 0, 0]]), jnp.array([[1, 0], [1, 0]])
        >>> meta.exact_match(predicted, targets).tolist()
        [False, True]
    """
    chex.assert_shape([predicted, targets], (len(targets), None))
    return jnp.equal(*first_difference(predicted, targets).T)


def _turns(groups: int, at_once: int) -> Int[Array, "turns at_once"]:
    """The groups' numbers, in turns of equal size. Repeats of the last fill them up."""
    turns = -(-groups // at_once)
    size = -(-groups // turns)
    return jnp.minimum(jnp.arange(turns * size), groups - 1).reshape(turns, size)


def score_episodes(
    predict: Predict,
    match: Match,
    draw_episode: Callable[[Array], Episode],
    samples: int,
    query_size: int,
    at_once: int = 1,
) -> tuple[Share, Share, Bool[Array, ""]]:
    """Accuracy on the first `samples` queries and on their supports, and whether all was finite.

    Of a support that outnumbers its queries, only as many lines are asked.
    """

    def answer(index: Array) -> tuple[Array, Array]:
        support, queries = draw_episode(index)
        asked = queries.followed_by(jax.tree.map(lambda x: x[-query_size:], support))
        prediction = predict(support, asked.commands)
        return match(prediction.tokens, asked.targets.tokens), jnp.array(prediction.finite)

    episodes = -(-samples // query_size)
    right, finite = lax.map(lambda numbers: map_over(answer, numbers), _turns(episodes, at_once))
    right = right.reshape(-1, right.shape[-1])[:episodes]
    halves = right[:, :query_size].ravel()[:samples], right[:, query_size:]
    on_queries, on_supports = ((half.sum(), jnp.array(half.size)) for half in halves)
    return on_queries, on_supports, finite.all()


def score_lines(
    predict: Predict,
    draw_support: Callable[[Array, Array], Examples],
    lines: Examples,
    order: Int[Array, " lines"],
    group_size: int,
    at_once: int = 1,
) -> tuple[dict[str, Any], Bool[Array, ""]]:
    """Answers test lines in groups, each with a support of its own, drawn by number and commands.

    `at_once` groups share a decoding loop. Every line gets its `prediction`. The first few are kept
    whole, as examples.
    """
    groups = -(-lines.size // group_size)
    members = jnp.pad(order, (0, groups * group_size - lines.size), mode="edge")
    members = members.reshape(groups, group_size)

    @jax.jit  # so that finding its shapes and looping over it share one trace
    def answer(index: Array) -> tuple[dict[str, Any], Array]:
        queries = lines.take(members[index])
        support = draw_support(index, queries.commands.tokens)
        prediction = predict(support, queries.commands)
        rows = {
            "input": queries.commands.tokens,
            "target": queries.targets.tokens,
            "prediction": prediction.tokens,
            "attention": prediction.attention,
            "derivation": getattr(prediction, "derivation", None),
            "support": [jnp.tile(side.tokens[None], (group_size, 1, 1)) for side in support],
        }
        return rows, jnp.asarray(prediction.finite)

    turns = _turns(groups, at_once)

    def add(turn: Array, totals: tuple[dict[str, Any], Array]) -> tuple[dict[str, Any], Array]:
        (rows, finite), places = map_over(answer, turns[turn]), members[turns[turn]]
        kept = jax.tree.map(lambda x, y: x.at[places].set(y, mode="drop"), totals[0], rows)
        return kept, totals[1] & finite.all()

    shapes, _ = answer.eval_shape(jnp.array(0))
    shown = min(_EXAMPLES, lines.size)
    empty = jax.tree.map(lambda x: jnp.zeros((shown, *x.shape[1:]), x.dtype), shapes)
    empty["prediction"] = jnp.zeros(
        (lines.size, *shapes["prediction"].shape[1:]), shapes["prediction"].dtype
    )
    return lax.fori_loop(0, len(turns), add, (empty, jnp.array(True)))
