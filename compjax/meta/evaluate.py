"""Exact-match accuracy, on fresh meta-training episodes and on the test split."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int, PRNGKeyArray, PyTree

from compjax.config.meta import Support
from compjax.meta.corpus import Examples
from compjax.meta.episodes import sample_support
from compjax.meta.train import TrainData, Trainer
from compjax.training import Hyper, Scores, stream

_SHARED_SUPPORT_GROUP = 128
_EXAMPLES = 4


class EvalData(NamedTuple):
    train: TrainData
    test: Examples


def exact_match(
    predicted: Int[Array, "queries limit"], targets: Int[Array, "queries time"]
) -> Bool[Array, " queries"]:
    """Whether each whole sequence is right, down to where it ends."""
    padding = predicted.shape[1] - targets.shape[1]
    return (predicted == jnp.pad(targets, ((0, 0), (0, padding)))).all(axis=1)


@dataclasses.dataclass(frozen=True)
class Evaluator:
    """The static part of an evaluation."""

    trainer: Trainer
    support: Support
    train_samples: int
    test_samples: int

    @property
    def parts(self) -> int:
        return 1

    def __call__(
        self, key: PRNGKeyArray, params: PyTree, data: EvalData, hyper: Hyper, part: Array
    ) -> Scores:
        longest = max(
            side.targets.tokens.shape[1] for side in (data.train.pool.examples, data.test)
        )
        limit = longest + 1
        train_right, train_finite = self._on_training(key, params, data.train, limit)
        test_right, test_finite, examples = self._on_test(key, params, data, limit)
        counts = {
            "train_accuracy": (train_right, jnp.array(self.train_samples)),
            "test_accuracy": (test_right, jnp.array(self.test_samples)),
        }
        return Scores(counts, train_finite & test_finite, examples)

    def _on_training(
        self, key: PRNGKeyArray, params: PyTree, data: TrainData, limit: int
    ) -> tuple[Array, Array]:
        size = self.trainer.query_size

        def add(index: Array, totals: tuple[Array, Array]) -> tuple[Array, Array]:
            support, queries = self.trainer.episode(stream(key, "train queries", index), data)
            tokens, finite = self.trainer.learner.predict(params, support, queries.commands, limit)
            counted = index * size + jnp.arange(size) < self.train_samples
            right = exact_match(tokens, queries.targets.tokens) & counted
            return totals[0] + right.sum(), totals[1] & finite

        groups = -(-self.train_samples // size)
        return lax.fori_loop(0, groups, add, (jnp.array(0), jnp.array(True)))

    def _on_test(
        self, key: PRNGKeyArray, params: PyTree, data: EvalData, limit: int
    ) -> tuple[Array, Array, dict[str, Array]]:
        """Test queries come in random groups, each with its own support from the training lines."""
        count, size = self.test_samples, self.trainer.query_size
        lines = jax.random.permutation(stream(key, "test order"), data.test.size)[:count]
        order = jnp.arange(count)
        if self.support == "primitives":
            # With one support for all, grouping cannot change a prediction. Groups of like length
            # end together, which saves most decoding steps.
            size = min(_SHARED_SUPPORT_GROUP, count)
            order = jnp.argsort(jnp.asarray(data.test.targets.lengths)[lines])
        groups = -(-count // size)
        filled = jnp.pad(order, (0, groups * size - count), mode="edge").reshape(groups, size)
        shown = min(_EXAMPLES, count)

        def add(index: Array, totals: Any) -> Any:
            queries = data.test.take(lines[filled[index]])
            support = sample_support(
                stream(key, "test supports", index),
                data.train.pool,
                queries.commands.tokens,
                self.support,
                self.trainer.support_size,
            )
            tokens, finite = self.trainer.learner.predict(params, support, queries.commands, limit)
            counted = index * size + jnp.arange(size) < count
            right = exact_match(tokens, queries.targets.tokens) & counted
            predicted = totals[2].at[filled[index]].set(tokens, mode="drop")
            return totals[0] + right.sum(), totals[1] & finite, predicted

        start = jnp.array(0), jnp.array(True), jnp.zeros((shown, limit), int)
        right, finite, predicted = lax.fori_loop(0, groups, add, start)
        commands, targets = data.test.take(lines[:shown])
        examples = {"input": commands.tokens, "target": targets.tokens, "prediction": predicted}
        return right, finite, examples
