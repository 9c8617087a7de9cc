"""Training the extractor, the predictor and the decoder together (algorithm 1, left)."""

import dataclasses
import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from compjax.latents import L2, l2
from compjax.ops.batching import mean_and_grad
from compjax.training import Hyper, Optimizer, State, at_rate, stream
from compjax.transfer.compositions import Composer
from compjax.transfer.sampling import Batch, Distribution, sample

_WARM_UP = 0.03  # the share of a cosine schedule in which the rate rises


@dataclasses.dataclass(frozen=True)
class Model:
    """The paper's g, f and h. A variant with no reconstruction has no decoder."""

    extractor: nn.Module
    predictor: nn.Module
    decoder: nn.Module | None

    def init(self, key: PRNGKeyArray, x: Array) -> PyTree:
        latents, variables = self.extractor.init_with_output(stream(key, "extractor"), x)
        params = {"extractor": variables.get("params", {})}
        for name in ("predictor", "decoder"):
            if (module := getattr(self, name)) is not None:
                params[name] = module.init(stream(key, name), latents).get("params", {})
        return params

    def apply(self, name: str, params: PyTree, x: Array) -> Any:
        return getattr(self, name).apply({"params": params[name]}, x)

    def label(self, params: PyTree, latents: Array) -> Int[Array, "samples components"]:
        logits = self.apply("predictor", params, latents)
        return jnp.stack([scores.argmax(axis=1) for scores in logits], axis=1)

    def recover(self, params: PyTree, latents: Array) -> dict[str, Array]:
        """The `reconstructions`, and from a decoder with a `parts` method each one's parts."""
        assert self.decoder is not None
        found = {"reconstructions": self.apply("decoder", params, latents)}
        if hasattr(self.decoder, "parts"):
            parts: Any = self.decoder.apply({"params": params["decoder"]}, latents, method="parts")
            if len(parts) > 1:
                found["recovered_components"] = jnp.stack(parts, axis=1)
        return found

    def reconstruction_error(self, params: PyTree, latents: Array, x: Array, reading: L2) -> Array:
        return l2((self.apply("decoder", params, latents) - x).reshape(len(x), -1), reading)


@dataclasses.dataclass(frozen=True)
class Trainer:
    """The static part of a training. Its data is the training distribution and nothing else."""

    composer: Composer | None
    model: Model
    batch_size: int
    reconstruction_l2: L2
    hidden_l2: L2
    micro_batch: int | None
    optimizer: Optimizer = optax.adam
    cosine_steps: int | None = None  # over which the rate falls to zero

    def optimizer_at(self, hyper: Hyper, step: Array | int) -> optax.GradientTransformation:
        rate = hyper["learning_rate"]
        if self.cosine_steps:
            rate *= jnp.minimum(1, (step + 1) / (_WARM_UP * self.cosine_steps))
            rate *= optax.cosine_decay_schedule(1, self.cosine_steps)(step)
        return at_rate(self.optimizer, rate)

    def init(self, key: PRNGKeyArray, data: Distribution, hyper: Hyper) -> State:
        x, _ = sample(key, self.composer, data, jnp.arange(1))
        params = self.model.init(stream(key, "init"), x)
        return State.start(key, params, self.optimizer_at(hyper, 0))

    def losses(self, params: PyTree, batch: PyTree, hyper: Hyper) -> dict[str, Array]:
        """Per sample: `CE(y, f(z')) + alpha L2(x - h(z')) + beta L2(z)`; `z' = z + eta noise`."""
        x, labels, noise_keys = batch
        latents = self.model.apply("extractor", params, x)
        noise = jax.vmap(lambda key: jax.random.normal(key, latents.shape[1:]))(noise_keys)
        noisy = latents + hyper["eta"] * noise
        logits = self.model.apply("predictor", params, noisy)
        entropies = map(optax.softmax_cross_entropy_with_integer_labels, logits, labels.T)
        terms = {
            "cross_entropy": jnp.stack(list(entropies)).sum(axis=0),
            "hidden": l2(latents, self.hidden_l2).sum(axis=1),
        }
        loss = terms["cross_entropy"] + hyper["beta"] * terms["hidden"]
        if self.model.decoder is not None:
            error = self.model.reconstruction_error(params, noisy, x, self.reconstruction_l2)
            terms["reconstruction"] = error
            loss += hyper["alpha"] * error
        return {"loss": loss, **terms}

    def batch(self, state: State, data: Distribution) -> Batch:
        key = stream(state.key, "batches", state.step)
        return sample(key, self.composer, data, jnp.arange(self.batch_size))

    def measure(
        self, state: State, params: PyTree, batch: Batch, hyper: Hyper
    ) -> tuple[dict[str, Array], PyTree]:
        """The means of `losses` under this step's noise, and the gradient."""
        noise_keys = jax.random.split(stream(state.key, "noise", state.step), self.batch_size)
        losses = functools.partial(self.losses, hyper=hyper)
        return mean_and_grad(losses, params, (*batch, noise_keys), self.micro_batch)

    def step(
        self, state: State, data: Distribution, hyper: Hyper
    ) -> tuple[State, dict[str, Array]]:
        measure = functools.partial(self.measure, state, batch=self.batch(state, data), hyper=hyper)
        info, grads = measure(state.params)
        optimizer = self.optimizer_at(hyper, state.step)
        return state.update(optimizer, lambda p: measure(p)[0]["loss"], info["loss"], grads), info
