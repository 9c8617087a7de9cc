"""The training loss of the transfer paper, from the left half of its algorithm 1.

Besides the cross-entropy, the loss trains a decoder to rebuild each sample from its latents, which
the search needs at test time. Noise on the latents and a penalty on their size limit how much each
latent can hold, which pushes it to describe its own component only.
"""

from typing import Any

import chex
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, Key, PRNGKeyArray, PyTree

from compjax.experiment import Scalar
from compjax.latents import L2, l2
from compjax.transfer.model import Model, reconstruction_error
from compjax.transfer.networks import Samples
from compjax.transfer.sampling import Batch


def loss_settings(holder: Any) -> dict[str, Any]:
    """Returns the keyword arguments of `training_loss`, read from a config or an experiment."""
    names = "alpha", "beta", "eta", "reconstruction_l2", "hidden_l2"
    return {name: getattr(holder, name) for name in names}


def training_loss(
    key: PRNGKeyArray,
    model: Model,
    params: PyTree,
    batch: Batch,
    *,
    alpha: Scalar = 1.0,
    beta: Scalar = 0.3,
    eta: Scalar = 1.0,
    reconstruction_l2: L2 = "norm",
    hidden_l2: L2 = "mean",
) -> tuple[Float[Array, ""], tuple[dict[str, Float[Array, ""]], PyTree]]:
    """Returns the loss of *Transferability of Compositionality*, averaged over the batch.

    ```
    z = g(x),  z' = z + eta N(0, I)
    loss = CE(y, f(z')) + alpha L2(x - h(z')) + beta sum_k L2(z_k)
    ```

    Args:
        key: The random key for the noise and for any dropout.
        model: The networks `g`, `f` and `h`. Without a decoder, the second term is left out.
        params: The model's parameters.
        batch: Samples `(samples, ...)` and labels `(samples, components)`.
        alpha: The weight of the reconstruction error.
        beta: The weight of the last term, which is called the hidden penalty.
        eta: The standard deviation of the noise.
        reconstruction_l2: The meaning of L2 in the reconstruction error. `norm` is the Euclidean
            norm, and `sum` and `mean` are the sum and the mean of squares.
        hidden_l2: The meaning of L2 in the hidden penalty, with the same choices.

    Returns:
        `loss, (terms, batch_stats)`, which suits `jax.grad` with `has_aux`. `terms` holds the loss
        and its unweighted terms by name. `batch_stats` is the new value of `params["batch_stats"]`,
        and is empty if the networks have none.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from compjax import transfer
        >>> model = transfer.Model(transfer.DenseExtractor(2), transfer.Predictor((3, 3)))
        >>> key, batch = jax.random.key(0), (jnp.zeros((4, 16)), jnp.ones((4, 2), int))
        >>> params = jax.jit(model.init)(key, batch[0])
        >>> loss, (terms, _) = transfer.training_loss(key, model, params, batch, eta=0.0)
        >>> bool(jnp.isclose(loss, 2 * jnp.log(3))), sorted(terms)
        (True, ['cross_entropy', 'hidden', 'loss'])
    """
    x, labels = batch
    chex.assert_shape(labels, (len(x), None))
    settings = alpha, beta, eta, reconstruction_l2, hidden_l2
    terms, batch_stats = sample_losses(
        jax.random.split(key, len(x)), model, params, x, labels, *settings
    )
    means = jax.tree.map(jnp.mean, terms)
    return means["loss"], (means, batch_stats)


def sample_losses(
    keys: Key[Array, " samples"] | Array,
    model: Model,
    params: PyTree,
    x: Samples,
    labels: Int[Array, "samples components"],
    alpha: Scalar,
    beta: Scalar,
    eta: Scalar,
    reconstruction_l2: L2,
    hidden_l2: L2,
) -> tuple[dict[str, Float[Array, " samples"]], PyTree]:
    """Returns the terms of `training_loss` for each sample, and the new batch statistics.

    Each sample has its own key for the noise, so that splitting a batch into micro-batches does not
    change the result.
    """
    batch_stats = {}

    def network(name: str, inputs: Array) -> Any:
        output, statistics = model.call_in_training(name, params, keys[0], inputs)
        if statistics:
            batch_stats[name] = statistics
        return output

    latents = network("extractor", x)
    noisy = latents + eta * jax.vmap(lambda key: jax.random.normal(key, latents.shape[1:]))(keys)
    logits = network("predictor", noisy)
    entropies = map(optax.softmax_cross_entropy_with_integer_labels, logits, labels.T)
    terms = {
        "cross_entropy": jnp.stack(list(entropies)).sum(axis=0),
        "hidden": l2(latents, hidden_l2).sum(axis=1),
    }
    loss = terms["cross_entropy"] + beta * terms["hidden"]
    if model.decoder is not None:
        decoded = network("decoder", noisy)
        terms["reconstruction"] = reconstruction_error(decoded, x, reconstruction_l2)
        loss += alpha * terms["reconstruction"]
    return {"loss": loss, **terms}, batch_stats
