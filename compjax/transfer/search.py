"""Inference by a search over latents (algorithm 1, right)."""

import dataclasses

import jax
import optax
from jaxtyping import Array, Float, Int, PyTree

from compjax.latents import L2, manifold_distance, optimize_latents
from compjax.ops.batching import map_batches
from compjax.training import Hyper, Optimizer, at_rate
from compjax.transfer.train import Model

Latents = Float[Array, "samples components size"]


@dataclasses.dataclass(frozen=True)
class Search:
    """The static part of inference."""

    model: Model
    steps: int
    inference_l2: L2
    manifold_l2: L2
    micro_batch: int | None
    optimizer: Optimizer = optax.adam

    def start(self, params: PyTree, x: Array) -> Latents:
        return map_batches(lambda x: self.model.apply("extractor", params, x), x, self.micro_batch)

    def __call__(
        self, params: PyTree, memory: Array, x: Array, start: Latents, hyper: Hyper
    ) -> tuple[Latents, Int[Array, "samples steps components"]]:
        """Minimizes `L2(x - h(latents)) + gamma manifold(latents)`, for each sample alone.

        It also gives the labels that the latents had before each step.
        """

        def one(x: Array, start: Array) -> tuple[Array, Array]:
            def loss(latents: Array) -> tuple[Array, Array]:
                (error,) = self.model.reconstruction_error(
                    params, latents[None], x[None], self.inference_l2
                )
                distance = manifold_distance(latents, memory, self.manifold_l2)
                return error + hyper["gamma"] * distance, self.model.label(params, latents[None])[0]

            optimizer = at_rate(self.optimizer, hyper["inference_rate"])
            result = optimize_latents(loss, start, optimizer, self.steps, has_aux=True)
            return result.latents, result.aux

        return map_batches(lambda piece: jax.vmap(one)(*piece), (x, start), self.micro_batch)
