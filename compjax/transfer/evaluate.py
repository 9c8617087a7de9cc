"""Inference by a search over latents (algorithm 1, right), and its accuracy."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from compjax.latents import L2, manifold_distance, optimize_latents
from compjax.ops.batching import map_batches
from compjax.training import Hyper, Scores, stream
from compjax.transfer.compositions import Distribution, sample, sample_evenly
from compjax.transfer.train import Trainer

_EXAMPLES = 4


class EvalData(NamedTuple):
    train: Distribution  # for the memory
    seen: Distribution  # these two compose items that training never saw
    unseen: Distribution


@dataclasses.dataclass(frozen=True)
class Evaluator:
    """The static part of an evaluation. Each part scores `part_size` samples per distribution."""

    trainer: Trainer
    samples: int
    part_size: int
    steps: int
    memory_size: int
    inference_l2: L2
    manifold_l2: L2
    micro_batch: int | None

    @property
    def parts(self) -> int:
        return -(-self.samples // self.part_size)

    def extract(self, params: PyTree, x: Array) -> Float[Array, "samples components size"]:
        model = self.trainer.model
        return map_batches(lambda x: model.apply("extractor", params, x), x, self.micro_batch)

    def memory(self, key: PRNGKeyArray, params: PyTree, train: Distribution) -> Array:
        """Latents of training samples. A smaller memory is a prefix of a larger one."""
        index = jnp.arange(self.memory_size)
        x, _ = sample(stream(key, "memory"), self.trainer.composition, train, index)
        return self.extract(params, x)

    def search(self, params: PyTree, memory: Array, x: Array, start: Array, hyper: Hyper) -> Array:
        """Minimizes `L2(x - h(latents)) + gamma manifold(latents)`, for each sample alone."""

        def one(x: Array, start: Array) -> Array:
            def loss(latents: Array) -> Array:
                (error,) = self.trainer.model.reconstruction_error(
                    params, latents[None], x[None], self.inference_l2
                )
                return error + hyper["gamma"] * manifold_distance(latents, memory, self.manifold_l2)

            optimizer = optax.adam(hyper["inference_rate"])
            return optimize_latents(loss, start, optimizer, self.steps).latents

        return map_batches(lambda piece: jax.vmap(one)(*piece), (x, start), self.micro_batch)

    def __call__(
        self, key: PRNGKeyArray, params: PyTree, data: EvalData, hyper: Hyper, part: Array
    ) -> Scores:
        index = part * self.part_size + jnp.arange(self.part_size)
        counted = index < self.samples
        drawn = [
            sample_evenly(stream(key, name), self.trainer.composition, getattr(data, name), index)
            for name in ("seen", "unseen")
        ]
        x, labels = map(jnp.concatenate, zip(*drawn, strict=True))
        stages = {"": self.extract(params, x)}
        if self.steps:
            start, memory = stages[""], self.memory(key, params, data.train)
            stages = {"_before_search": start, "": self.search(params, memory, x, start, hyper)}

        counts = {}
        for suffix, latents in stages.items():
            logits = self.trainer.model.apply("predictor", params, latents)
            predicted = jnp.stack([scores.argmax(axis=1) for scores in logits], axis=1)
            right = (predicted == labels).all(axis=1).reshape(2, -1)
            for name, half in zip(("train", "test"), right, strict=True):
                counts[f"{name}_accuracy{suffix}"] = (half & counted).sum(), counted.sum()
        shown = slice(self.part_size, self.part_size + min(_EXAMPLES, self.samples))
        examples = {"target": labels[shown], "prediction": predicted[shown]}
        return Scores(counts, jnp.isfinite(jnp.concatenate(logits, axis=1)).all(), examples)
