"""Inference by a search over latents (the transfer paper's algorithm 1, right)."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PyTree

from compjax.errors import InputError
from compjax.experiment import Optimizer, Scalar, at_rate
from compjax.latents import L2, manifold_distance, optimize_latents
from compjax.ops.batching import map_batches
from compjax.transfer.model import Model, reconstruction_error
from compjax.transfer.networks import Latents, Samples


def make_memory(
    model: Model, params: PyTree, x: Samples, micro_batch: int | None = None
) -> Latents:
    """The latents of training samples, with no noise, of shape `(samples, components, size)`.

    Args:
        model: Whose extractor is used.
        params: The model's.
        x: Samples of seen combinations.
        micro_batch: How many to take at a time; by default all.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from compjax import transfer
        >>> model = transfer.Model(transfer.DenseExtractor(2), transfer.Predictor((3, 3)))
        >>> params = jax.jit(model.init)(jax.random.key(0), jnp.ones((1, 16)))
        >>> transfer.make_memory(model, params, jnp.ones((500, 16))).shape
        (500, 2, 32)
    """
    return map_batches(lambda x: model.extract(params, x), jnp.asarray(x), micro_batch)


def settings_of(holder: Any) -> dict[str, Any]:
    """The keyword arguments of `search`, from a config or an experiment."""
    return {
        "steps": holder.inference_steps,
        "rate": holder.inference_rate,
        "gamma": holder.gamma,
        "reconstruction_l2": holder.inference_l2,
        "manifold_l2": holder.manifold_l2,
    }


def search(
    model: Model,
    params: PyTree,
    memory: Float[Array, "entries components size"] | None,
    x: Samples,
    *,
    steps: int = 100,
    rate: Scalar = 0.3,
    gamma: Scalar = 0.03,
    reconstruction_l2: L2 = "norm",
    manifold_l2: L2 = "mean",
    optimizer: Optimizer = optax.adam,
    micro_batch: int | None = None,
) -> tuple[Latents, Int[Array, "samples path components"]]:
    """The inference of *Transferability of Compositionality*, algorithm 1, for each sample alone.

    ```
    z <- g(x)
    z <- optimizer(grad_z [L2(x - h(z)) + gamma sum_k min_m L2(z_k - memory[m, k])])
    ```

    Args:
        model: The networks `g`, `f` and `h`.
        params: Theirs.
        memory: From `make_memory`. With no steps it may be None.
        x: Of shape `(samples, ...)`.
        steps: The number of updates.
        rate: The optimizer's learning rate.
        gamma: The weight of the manifold distance.
        reconstruction_l2: The Euclidean `norm`, or the `sum` or `mean` of squares.
        manifold_l2: The same, for the manifold distance.
        optimizer: One from optax, or a function from the rate to one.
        micro_batch: How many samples to take at a time; by default all.

    Returns:
        The last latents `(samples, components, size)`, and the labels before each step and after
        the last, `(samples, steps + 1, components)`.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from compjax import transfer
        >>> networks = transfer.DenseExtractor(2), transfer.Predictor((3, 3))
        >>> model, x = transfer.Model(*networks, transfer.DenseDecoder((16,))), jnp.ones((4, 16))
        >>> params = jax.jit(model.init)(jax.random.key(0), x)
        >>> memory = transfer.make_memory(model, params, x)
        >>> latents, labels = transfer.search(model, params, memory, x, steps=10)
        >>> latents.shape, labels.shape
        ((4, 2, 32), (4, 11, 2))
    """
    latents = make_memory(model, params, x, micro_batch)
    path = jnp.zeros((len(x), 0, latents.shape[1]), int)
    if steps:
        if model.decoder is None or memory is None:
            raise InputError("A search needs a model with a decoder, and a memory.")
        chex.assert_shape(memory, (None, *latents.shape[1:]))

        def one(x: Array, start: Array) -> tuple[Array, Array]:
            def loss(z: Array) -> tuple[Array, Array]:
                decoded = model.decode(params, z[None])
                (error,) = reconstruction_error(decoded, x[None], reconstruction_l2)
                distance = manifold_distance(z, memory, manifold_l2)
                return error + gamma * distance, model.labels(params, z[None])[0]

            result = optimize_latents(loss, start, at_rate(optimizer, rate), steps, has_aux=True)
            return result.latents, result.aux

        batch = jnp.asarray(x), latents
        latents, path = map_batches(lambda piece: jax.vmap(one)(*piece), batch, micro_batch)
    return latents, jnp.concatenate([path, model.labels(params, latents)[:, None]], axis=1)
