"""The paper's model: an extractor, a predictor and a decoder, with one tree of parameters."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from compjax import flax_modules
from compjax.experiment import BATCH_STATS
from compjax.keys import stream
from compjax.latents import L2, l2
from compjax.transfer.networks import Latents, Samples


@dataclasses.dataclass(frozen=True)
class Model:
    """The paper's three networks. Each of them may use dropout and batch statistics.

    The `params` that the methods take hold each network's weights under its name, and any batch
    statistics under `batch_stats`. All methods are pure. Except for `call_in_training`, they run
    the networks in evaluation mode.

    Attributes:
        extractor: The network `g`, which maps a sample to one vector per component, called its
            *latent*. The output has the shape `(samples, components, size)`.
        predictor: The network `f`, which maps latents to a list with each component's logits.
        decoder: The network `h`, which rebuilds samples from latents. It is None in the variants
            that do not reconstruct.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from compjax import transfer
        >>> model = transfer.Model(transfer.DenseExtractor(2), transfer.Predictor((10, 3)))
        >>> x = jnp.ones((5, 16))
        >>> params = jax.jit(model.init)(jax.random.key(0), x)
        >>> model.labels(params, model.extract(params, x)).shape
        (5, 2)
    """

    extractor: nn.Module
    predictor: nn.Module
    decoder: nn.Module | None = None

    @property
    def networks(self) -> dict[str, nn.Module]:
        """The networks by name, without the decoder if there is none."""
        named = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {name: module for name, module in named.items() if module is not None}

    def init(self, key: PRNGKeyArray, x: Samples) -> PyTree:
        """Returns initial parameters for samples of the same shape as `x`."""
        params, batch_stats, inputs = {}, {}, x
        for name, module in self.networks.items():
            output, variables = flax_modules.initialize(module, stream(key, name), inputs)
            params[name], statistics = flax_modules.split_variables(name, variables)
            if statistics:
                batch_stats[name] = statistics
            if name == "extractor":
                inputs = output  # The other two networks read the latents.
        return params | {BATCH_STATS: batch_stats} if batch_stats else params

    def extract(self, params: PyTree, x: Samples) -> Latents:
        """Returns the latents `g(x)`."""
        return self._call("extractor", params, x)

    def logits(self, params: PyTree, latents: Latents) -> list[Float[Array, "samples _"]]:
        """Returns `f(latents)`: for each component, logits of shape `(samples, classes)`."""
        return list(self._call("predictor", params, latents))

    def labels(self, params: PyTree, latents: Latents) -> Int[Array, "samples components"]:
        """Returns the most likely label of each component."""
        return jnp.stack([x.argmax(axis=1) for x in self.logits(params, latents)], axis=1)

    def decode(self, params: PyTree, latents: Latents) -> Samples:
        """Returns the reconstructed samples `h(latents)`."""
        return self._call("decoder", params, latents)

    def recover(self, params: PyTree, latents: Latents) -> dict[str, Array]:
        """Returns a dict with the decoder's `reconstructions`.

        If the decoder has a `parts` method that returns several arrays, the dict also holds those
        arrays as `recovered_components`.
        """
        recovered = {"reconstructions": self.decode(params, latents)}
        if hasattr(flax_modules.definition(self.networks["decoder"]), "parts"):
            components = self._call("decoder", params, latents, method="parts")
            if len(components) > 1:
                recovered["recovered_components"] = jnp.stack(components, axis=1)
        return recovered

    def call_in_training(
        self, name: str, params: PyTree, key: PRNGKeyArray, inputs: Array
    ) -> tuple[Any, PyTree]:
        """Runs a network in training mode, and returns its output and any new batch statistics."""
        variables = _variables(name, params)
        return flax_modules.call_in_training(
            self.networks[name], variables, stream(key, name), inputs
        )

    def _call(self, name: str, params: PyTree, inputs: Array, method: str = "__call__") -> Any:
        variables = _variables(name, params)
        return flax_modules.call_in_evaluation(
            self.networks[name], variables, inputs, method=method
        )


def _variables(name: str, params: PyTree) -> dict[str, PyTree]:
    statistics = params.get(BATCH_STATS, {}).get(name)
    return {"params": params[name]} | ({BATCH_STATS: statistics} if statistics else {})


def reconstruction_error(decoded: Samples, x: Samples, reduction: L2) -> Float[Array, " samples"]:
    return l2((decoded - x).reshape(len(x), -1), reduction)
