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
from compjax.meta.exposure import Catalogues, replay
from compjax.meta.train import TrainData, Trainer
from compjax.training import Hyper, Scores, stream

_SHARED_SUPPORT_GROUP = 128
_EXAMPLES = 4


class EvalData(NamedTuple):
    train: TrainData
    test: Examples
    catalogues: Catalogues


def first_difference(
    predicted: Int[Array, "queries limit"], targets: Int[Array, "queries time"]
) -> Int[Array, "queries 2"]:
    """The expected and the predicted token where they first differ; equal where they never do."""
    targets = jnp.pad(targets, ((0, 0), (0, predicted.shape[1] - targets.shape[1])))
    place = jnp.arange(len(targets)), (predicted != targets).argmax(axis=1)
    return jnp.stack([targets[place], predicted[place]], axis=1)


def exact_match(
    predicted: Int[Array, "queries limit"], targets: Int[Array, "queries time"]
) -> Bool[Array, " queries"]:
    """Whether each whole sequence is right, down to where it ends."""
    return jnp.equal(*first_difference(predicted, targets).T)


@dataclasses.dataclass(frozen=True)
class Evaluator:
    """The static part of an evaluation. Its one traced setting is the `episodes` trained."""

    trainer: Trainer
    support: Support
    train_samples: int
    test_samples: int
    limit: int  # the most tokens to decode
    mismatched: bool = False  # whether each test support's targets move on by one example

    @property
    def parts(self) -> int:
        return 1

    def __call__(
        self, key: PRNGKeyArray, params: PyTree, data: EvalData, hyper: Hyper, part: Array
    ) -> Scores:
        lines = jax.random.permutation(stream(key, "test order"), data.test.size)
        lines = lines[: self.test_samples]
        train_right, train_finite = self._on_training(key, params, data.train)
        items, test_finite = self._on_test(key, params, data, lines)
        right = jnp.equal(*items["difference"].T)
        counts = {
            "train_accuracy": (train_right, jnp.array(self.train_samples)),
            "test_accuracy": (right.sum(), jnp.array(self.test_samples)),
        }
        met = replay(
            lambda step: self.trainer.episode_at(key, step, data.train),
            hyper["episodes"],
            data.catalogues,
        )
        analysis = {}
        for name, catalogue in data.catalogues.items():
            analysis[f"exposed_{name}"] = met[name].sum(), jnp.array(met[name].size)
            exposed = met[name][jnp.asarray(catalogue.of_line)[lines]]
            for kind, chosen in [("exposed", exposed), ("unexposed", ~exposed)]:
                analysis[f"accuracy_on_{kind}_{name}"] = (right & chosen).sum(), chosen.sum()
        return Scores(counts, analysis, {}, train_finite & test_finite, items)

    def _on_training(
        self, key: PRNGKeyArray, params: PyTree, data: TrainData
    ) -> tuple[Array, Array]:
        size = self.trainer.query_size

        def add(index: Array, totals: tuple[Array, Array]) -> tuple[Array, Array]:
            support, queries = self.trainer.episode(stream(key, "train queries", index), data)
            found = self.trainer.learner.predict(params, support, queries.commands, self.limit)
            counted = index * size + jnp.arange(size) < self.train_samples
            right = exact_match(found.tokens, queries.targets.tokens) & counted
            return totals[0] + right.sum(), totals[1] & found.finite

        groups = -(-self.train_samples // size)
        return lax.fori_loop(0, groups, add, (jnp.array(0), jnp.array(True)))

    def _on_test(
        self, key: PRNGKeyArray, params: PyTree, data: EvalData, lines: Array
    ) -> tuple[dict[str, Any], Array]:
        """Test queries come in random groups, each with its own support from the training lines.

        Every line gets its `difference`. The first few are kept whole, as examples.
        """
        count, size = self.test_samples, self.trainer.query_size
        order = jnp.arange(count)
        if self.support == "primitives":
            # With one support for all, grouping cannot change a prediction. Groups of like length
            # end together, which saves most decoding steps.
            size = min(_SHARED_SUPPORT_GROUP, count)
            order = jnp.argsort(jnp.asarray(data.test.targets.lengths)[lines])
        groups = -(-count // size)
        filled = jnp.pad(order, (0, groups * size - count), mode="edge").reshape(groups, size)

        @jax.jit  # so that finding its shapes and looping over it share one trace
        def answer(index: Array) -> tuple[dict[str, Any], Array]:
            queries = data.test.take(lines[filled[index]])
            support = sample_support(
                stream(key, "test supports", index),
                data.train.pool,
                queries.commands.tokens,
                self.support,
                self.trainer.support_size,
            )
            if self.mismatched:
                moved = jax.tree.map(lambda x: jnp.roll(x, 1, axis=0), support.targets)
                support = support._replace(targets=moved)
            found = self.trainer.learner.predict(params, support, queries.commands, self.limit)
            rows = {
                "difference": first_difference(found.tokens, queries.targets.tokens),
                "input": queries.commands.tokens,
                "target": queries.targets.tokens,
                "prediction": found.tokens,
                "attention": found.attention,
                "support": [jnp.tile(side.tokens[None], (size, 1, 1)) for side in support],
            }
            return rows, jnp.asarray(found.finite)

        def add(index: Array, totals: tuple[dict[str, Any], Array]) -> tuple[dict[str, Any], Array]:
            rows, finite = answer(index)
            kept = jax.tree.map(
                lambda x, y: x.at[filled[index]].set(y, mode="drop"), totals[0], rows
            )
            return kept, totals[1] & finite

        shapes, _ = answer.eval_shape(jnp.array(0))
        shown = min(_EXAMPLES, count)
        empty = jax.tree.map(lambda x: jnp.zeros((shown, *x.shape[1:]), x.dtype), shapes)
        empty["difference"] = jnp.zeros((count, 2), int)
        return lax.fori_loop(0, groups, add, (empty, jnp.array(True)))
