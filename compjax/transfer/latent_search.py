"""The transfer paper's search over latents, from the right half of its algorithm 1.

On an unseen combination, the extractor often returns the latents of a similar seen combination. The
decoder then rebuilds the wrong sample. The search corrects the latents by gradient descent on that
reconstruction error, while all weights stay fixed. A second term keeps each latent near the
*memory*, a store of latents of training samples, where the predictor is reliable.
"""

from typing import Any

import chex
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PyTree

from compjax.errors import InputError
from compjax.experiment import Optimizer, Scalar, with_learning_rate
from compjax.latents import L2, manifold_distance, optimize_latents
from compjax.ops.batching import map_batches
from compjax.transfer.model import Model, reconstruction_error
from compjax.transfer.networks import Latents, Samples


def make_memory(
    model: Model, params: PyTree, x: Samples, micro_batch: int | None = None
) -> Latents:
    """Returns the memory for `search`: the latents of some training samples, without noise.

    Args:
        model: The model whose extractor computes the latents.
        params: The model's parameters.
        x: Samples of seen combinations.
        micro_batch: The number of samples to process at a time. The default is all of them.

    Returns:
        An array of shape `(samples, components, size)`.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from compjax import transfer
        >>> model = transfer.Model(transfer.DenseExtractor(2), transfer.Predictor((3, 3)))
        >>> params = jax.jit(model.init)(jax.random.key(0), jnp.ones((1, 16)))
        >>> transfer.make_memory(model, params, jnp.ones((500, 16))).shape
        (500, 2, 32)
    """
    return map_batches(lambda x: model.extract(params, x), jnp.asarray(x), micro_batch)


def search_settings(holder: Any) -> dict[str, Any]:
    """Returns the keyword arguments of `search`, read from a config or an experiment."""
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
    """Optimizes each sample's latents, as in *Transferability of Compositionality*.

    ```
    z <- g(x)
    repeat:  z <- optimizer(grad_z [L2(x - h(z)) + gamma sum_k min_m L2(z_k - memory[m, k])])
    ```

    Each sample is searched separately, so its result does not depend on the rest of the batch.

    Args:
        model: The networks `g`, `f` and `h`.
        params: The model's parameters.
        memory: The result of `make_memory`. It may be None if `steps` is 0.
        x: The samples, of shape `(samples, ...)`.
        steps: The number of updates.
        rate: The optimizer's learning rate.
        gamma: The weight of the second term, which is called the manifold distance.
        reconstruction_l2: The meaning of L2 in the reconstruction error. `norm` is the Euclidean
            norm, and `sum` and `mean` are the sum and the mean of squares.
        manifold_l2: The meaning of L2 in the manifold distance, with the same choices.
        optimizer: An optax optimizer, or a function that takes the learning rate and returns one.
        micro_batch: The number of samples to process at a time. The default is all of them.

    Returns:
        The final latents, of shape `(samples, components, size)`, and the predicted labels before
        the search and after each step, of shape `(samples, steps + 1, components)`.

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
    latents = make_memory(model, params, x, micro_batch)  # The search starts from g(x).
    path = jnp.zeros((len(x), 0, latents.shape[1]), int)
    if steps:
        if model.decoder is None or memory is None:
            raise InputError("A search needs a model with a decoder, and a memory.")
        chex.assert_shape(memory, (None, *latents.shape[1:]))

        def search_one(x: Array, start: Array) -> tuple[Array, Array]:
            def loss(z: Array) -> tuple[Array, Array]:
                decoded = model.decode(params, z[None])
                (error,) = reconstruction_error(decoded, x[None], reconstruction_l2)
                distance = manifold_distance(z, memory, manifold_l2)
                return error + gamma * distance, model.labels(params, z[None])[0]

            result = optimize_latents(
                loss, start, with_learning_rate(optimizer, rate), steps, has_aux=True
            )
            return result.latents, result.aux

        batch = jnp.asarray(x), latents
        latents, path = map_batches(lambda xs: jax.vmap(search_one)(*xs), batch, micro_batch)
    return latents, jnp.concatenate([path, model.labels(params, latents)[:, None]], axis=1)
