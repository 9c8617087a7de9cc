"""Accuracy on seen and unseen combinations, before, along and after the search."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray, PyTree

from compjax.ops.rows import find_rows
from compjax.training import Hyper, Scores, stream
from compjax.transfer.compositions import Composer
from compjax.transfer.sampling import Distribution, sample, sample_evenly
from compjax.transfer.search import Search

_PICTURES = 5


class EvalData(NamedTuple):
    train: Distribution  # for the memory
    seen: Distribution  # where they are composed, these two use items that training never saw
    unseen: Distribution
    seen_combinations: Int[ArrayLike, "combinations components"]  # in lexicographic order


@dataclasses.dataclass(frozen=True)
class Evaluator:
    """The static part of an evaluation. Each part scores `part_size` samples per distribution."""

    composer: Composer | None
    search: Search
    samples: tuple[int, int]  # of seen and of unseen combinations
    part_size: int
    memory_size: int

    @property
    def parts(self) -> int:
        return -(-max(self.samples) // self.part_size)

    def memory(self, key: PRNGKeyArray, params: PyTree, train: Distribution) -> Array:
        """Latents of training samples. A smaller memory is a prefix of a larger one."""
        x, _ = sample(stream(key, "memory"), self.composer, train, jnp.arange(self.memory_size))
        return self.search.start(params, x)

    def __call__(
        self, key: PRNGKeyArray, params: PyTree, data: EvalData, hyper: Hyper, part: Array
    ) -> Scores:
        index = part * self.part_size + jnp.arange(self.part_size)
        drawn = [
            sample_evenly(stream(key, name), self.composer, getattr(data, name), index)
            for name in ("seen", "unseen")
        ]
        (x, labels), components = jax.tree.map(lambda *both: jnp.concatenate(both), *drawn)
        model, latents = self.search.model, self.search.start(params, x)
        memory, path = None, jnp.zeros((len(x), 0, labels.shape[1]), int)
        if self.search.steps:
            memory = self.memory(key, params, data.train)
            latents, path = self.search(params, memory, x, latents, hyper)
        path = jnp.concatenate([path, model.label(params, latents)[:, None]], axis=1)

        def halves(values: Array) -> Array:
            return values.reshape(2, self.part_size, *values.shape[1:])

        counted = (index[None] < jnp.array(self.samples)[:, None])[..., None]
        is_right = halves((path == labels[:, None]).all(axis=2))
        right, total = (is_right & counted).sum(axis=1), counted.sum(axis=1).repeat(len(path[0]), 1)
        known = np.shape(data.seen_combinations)[0]
        looks_seen = find_rows(data.seen_combinations, halves(path)[1]) < known
        errors = ~is_right[1] & counted[1]
        along = {
            "train_accuracy": (right[0], total[0]),
            "test_accuracy": (right[1], total[1]),
            "transfer_error_rate": ((errors & looks_seen).sum(axis=0), errors.sum(axis=0)),
        }
        ends = {"": -1} | ({"_before_search": 0} if self.search.steps else {})
        shares = {
            name + suffix: (count[step], out_of[step])
            for suffix, step in ends.items()
            for name, (count, out_of) in along.items()
        }
        counts = {name: share for name, share in shares.items() if "accuracy" in name}
        analysis = {name: share for name, share in shares.items() if name not in counts}

        each = {"labels": labels, "predictions": path[:, -1], "latents": latents}
        few = jax.tree.map(lambda y: halves(y)[:, :_PICTURES], (x, components, latents))
        items = {
            "each": jax.tree.map(halves, each),
            "pictures": self._pictures(params, *few),
            "memory": memory,
        }
        finite = jnp.isfinite(jnp.concatenate(model.apply("predictor", params, latents), axis=1))
        return Scores(counts, analysis, along if self.search.steps else {}, finite.all(), items)

    def _pictures(
        self, params: PyTree, x: Array, components: Array | None, latents: Array
    ) -> dict[str, Any]:
        pictures = {"inputs": x, "components": components}
        if self.search.model.decoder is not None:
            recovered = self.search.model.recover(params, latents.reshape(-1, *latents.shape[2:]))
            pictures |= jax.tree.map(lambda y: y.reshape(2, -1, *y.shape[1:]), recovered)
        return pictures
