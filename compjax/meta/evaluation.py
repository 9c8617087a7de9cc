"""Runs a learner on fresh training episodes and on test lines, and checks its answers."""

import math
from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from compjax.datasets.text.corpus import Examples, Sequences
from compjax.experiment import Share
from compjax.meta.learners.base import ANSWERERS, Prediction
from compjax.meta.tasks.episodes import Episode
from compjax.ops.batching import map_over

_EXAMPLES = 4  # A result shows this many test lines.

Predict = Callable[[Examples, Sequences], Prediction]
"""A function that answers commands, given a support."""
Match = Callable[[Array, Examples], Array]
"""A function that says whether each row of predicted tokens is right for its example."""


def first_difference(
    predicted: Int[Array, "queries limit"], targets: Int[Array, "queries time"]
) -> Int[Array, "queries 2"]:
    """Returns the expected and the predicted token at the first position where they differ.

    If a prediction is right, the two tokens are equal.
    """
    time = max(predicted.shape[1], targets.shape[1])
    predicted, targets = (
        jnp.pad(x, ((0, 0), (0, time - x.shape[1]))) for x in (predicted, targets)
    )
    index = jnp.arange(len(targets)), (predicted != targets).argmax(axis=1)
    return jnp.stack([targets[index], predicted[index]], axis=1)


def exact_match(
    predicted: Int[Array, "queries limit"], targets: Int[Array, "queries time"]
) -> Bool[Array, " queries"]:
    """Returns whether each predicted sequence equals its target, including where it ends.

    Args:
        predicted: The predicted tokens, of shape `(queries, limit)`, ended and padded with 0.
        targets: The right tokens, of shape `(queries, time)`, ended and padded likewise.

    Examples:
        >>> import jax.numpy as jnp
        >>> from compjax import meta
        >>> predicted, targets = jnp.array([[1, 2, 0], [1, 0, 0]]), jnp.array([[1, 0], [1, 0]])
        >>> meta.exact_match(predicted, targets).tolist()
        [False, True]
    """
    chex.assert_shape([predicted, targets], (len(targets), None))
    return jnp.equal(*first_difference(predicted, targets).T)


def _in_batches(count: int, at_once: int) -> Int[Array, "batches size"]:
    """Splits the numbers below `count` into equal batches, padded with repeats of the last."""
    batches = math.ceil(count / at_once)
    size = math.ceil(count / batches)
    return jnp.minimum(jnp.arange(batches * size), count - 1).reshape(batches, size)


def score_episodes(
    predict: Predict,
    match: Match,
    draw_episode: Callable[[Array], Episode],
    samples: int,
    query_size: int,
    at_once: int = 1,
) -> tuple[Share, Share, Bool[Array, ""]]:
    """Scores a learner on enough episodes to give `samples` queries, `at_once` episodes at a time.

    The learner is also asked the commands of each support, but no more than `query_size` of them.

    Returns:
        The accuracy on the queries, the accuracy on the supports, and whether all predictions were
            computed from finite numbers.
    """

    def answer(index: Array) -> tuple[Array, Array]:
        support, queries = draw_episode(index)
        asked = queries.followed_by(jax.tree.map(lambda x: x[-query_size:], support))
        prediction = predict(support, asked.commands)
        return match(prediction.tokens, asked), jnp.array(prediction.finite)

    episodes = math.ceil(samples / query_size)
    batches = _in_batches(episodes, at_once)
    right, finite = lax.map(lambda numbers: map_over(answer, numbers), batches)
    right = right.reshape(-1, right.shape[-1])[:episodes]
    queries, supports = right[:, :query_size].ravel()[:samples], right[:, query_size:]
    on_queries, on_supports = ((x.sum(), jnp.array(x.size)) for x in (queries, supports))
    return on_queries, on_supports, finite.all()


def by_answerer(answered_by: Array, right: Array) -> dict[str, Share]:
    """Returns the share of lines that the grammar and the network answered, and their accuracy."""
    shares = {}
    for name in ("grammar", "network"):
        chosen = answered_by == ANSWERERS.index(name)
        shares[f"answered_by_{name}"] = chosen.sum(), jnp.array(chosen.size)
        shares[f"accuracy_of_{name}"] = (right & chosen).sum(), chosen.sum()
    return shares


def score_lines(
    predict: Predict,
    draw_support: Callable[[Array, Array], Examples],
    lines: Examples,
    order: Int[Array, " lines"],
    group_size: int,
    at_once: int = 1,
) -> tuple[dict[str, Any], Bool[Array, ""]]:
    """Answers test lines in groups, and draws a separate support for each group.

    Args:
        predict: The learner's function from a support and commands to a prediction.
        draw_support: A function from a group's number and its commands' tokens to its support.
        lines: The lines to answer.
        order: The order in which the lines are divided into groups.
        group_size: The number of lines in a group.
        at_once: The number of groups that are decoded in parallel.

    Returns:
        A dictionary of arrays, and whether all predictions were computed from finite numbers. The
            entries `prediction` and `answered_by` have a row for every line. The others cover only
            the first few lines, which a result shows as examples.
    """
    groups = math.ceil(lines.size / group_size)
    members = jnp.pad(order, (0, groups * group_size - lines.size), mode="edge")
    members = members.reshape(groups, group_size)

    @jax.jit  # With `jit`, `eval_shape` and the loop below share one trace of this function.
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
            "answered_by": getattr(prediction, "answered_by", None),
            "support": [jnp.tile(side.tokens[None], (group_size, 1, 1)) for side in support],
        }
        return rows, jnp.asarray(prediction.finite)

    batches = _in_batches(groups, at_once)

    def record(batch: Array, carry: tuple[dict[str, Any], Array]) -> tuple[dict[str, Any], Array]:
        items, all_finite = carry
        rows, finite = map_over(answer, batches[batch])
        indices = members[batches[batch]]
        # An array that has room only for the examples drops the rows of all other lines.
        items = jax.tree.map(lambda x, y: x.at[indices].set(y, mode="drop"), items, rows)
        return items, all_finite & finite.all()

    shapes, _ = answer.eval_shape(jnp.array(0))
    shown = min(_EXAMPLES, lines.size)

    def zeros(name: str) -> Any:
        rows = lines.size if name in ("prediction", "answered_by") else shown
        return jax.tree.map(lambda x: jnp.zeros((rows, *x.shape[1:]), x.dtype), shapes[name])

    empty = {name: zeros(name) for name in shapes}
    return lax.fori_loop(0, len(batches), record, (empty, jnp.array(True)))
