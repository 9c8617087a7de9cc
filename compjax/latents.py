"""Optimizes latent vectors at inference time. This module depends on nothing else in compjax.

The paper *Transferability of Compositionality* corrects an encoder's output by gradient descent on
the latents, while all weights stay fixed. Its loss is the error of reconstructing the input, plus
the distance from latents that were seen in training. `optimize_latents` runs that search for any
loss, and `manifold_distance` is the second term.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

L2 = Literal["norm", "sum", "mean"]


class LatentResult(NamedTuple):
    """The result of `optimize_latents`.

    Attributes:
        latents: The latents after the last update.
        losses: The loss before each update, of shape `(num_steps,)`.
        aux: The loss function's second output, stacked over steps, or None without `has_aux`.
        opt_state: The optimizer's last state. Pass it back to continue the search.

    Examples:
        >>> import compjax, optax
        >>> result = compjax.optimize_latents(lambda z: z**2, 1.0, optax.sgd(0.25), 2)
        >>> float(result.latents), result.losses.tolist()
        (0.25, [1.0, 0.25])
    """

    latents: PyTree
    losses: Float[Array, " steps"]
    aux: PyTree
    opt_state: optax.OptState


def optimize_latents(
    loss_fn: Callable[..., Any],
    latents: PyTree,
    optimizer: optax.GradientTransformation,
    num_steps: int,
    *,
    has_aux: bool = False,
    key: PRNGKeyArray | None = None,
    remat: bool = False,
    opt_state: optax.OptState | None = None,
) -> LatentResult:
    """Minimizes `loss_fn` over `latents`, in one `lax.scan`.

    Each step is `z <- z + optimizer(grad loss_fn(z))`. The search works under `jit`, `vmap` and
    `grad`. To treat samples independently, write the loss of one sample and `vmap` the whole call.

    To differentiate through Adam, give it `eps_root`, as in `optax.adam(0.1, eps_root=1e-12)`.
    Its square root otherwise has an infinite slope at a zero gradient, which gives NaN. Line
    searches, such as that of `optax.lbfgs`, are while loops: they allow `jvp` but not `grad`.

    Args:
        loss_fn: A function from latents to a scalar, or to `(scalar, aux)` with `has_aux`.
        latents: The starting point, which is any pytree of floating-point arrays.
        optimizer: Any optax optimizer, including those that need the loss function itself.
        num_steps: The number of updates. It must be static under `jit`.
        has_aux: Whether `loss_fn` returns a second output. To record the trajectory of the search,
            return the latents as that output.
        key: If given, the loss is called as `loss_fn(latents, step_key)`, with a new key each step.
        remat: Whether to recompute each step in the backward pass, and not store its activations.
        opt_state: An earlier result's `opt_state`, from which to continue that search.

    Examples:
        >>> import compjax, jax.numpy as jnp, optax
        >>> target = jnp.array([1.0, -2.0])
        >>> loss_fn = lambda z: jnp.sum((z - target) ** 2)
        >>> result = compjax.optimize_latents(loss_fn, jnp.zeros(2), optax.sgd(0.25), 30)
        >>> result.latents.round(3).tolist(), result.losses[:2].tolist()
        ([1.0, -2.0], [5.0, 1.25])
    """
    if num_steps < 0:
        raise ValueError(f"num_steps must be at least 0, not {num_steps}.")
    solver = optax.with_extra_args_support(optimizer)

    def step(carry: tuple[PyTree, optax.OptState], step_key: Array | None) -> tuple[Any, Any]:
        current, state = carry

        def loss_and_aux(point: PyTree) -> tuple[Array, PyTree]:
            output = loss_fn(point) if step_key is None else loss_fn(point, step_key)
            return output if has_aux else (output, None)

        (loss, aux), grad = jax.value_and_grad(loss_and_aux, has_aux=True)(current)
        updates, state = solver.update(
            grad, state, current, value=loss, grad=grad, value_fn=lambda z: loss_and_aux(z)[0]
        )
        return (optax.apply_updates(current, updates), state), (loss, aux)

    latents = jax.tree.map(jnp.asarray, latents)
    start = latents, solver.init(latents) if opt_state is None else opt_state
    keys = None if key is None else jax.random.split(key, num_steps)
    body = jax.checkpoint(step, prevent_cse=False) if remat else step
    (latents, opt_state), (losses, aux) = lax.scan(body, start, keys, length=num_steps)
    return LatentResult(latents, losses, aux, opt_state)


def l2(x: Float[Array, "*batch size"], reduction: L2) -> Float[Array, "*batch"]:
    """Returns the norm, the sum of squares or the mean of squares over the last axis.

    The norm's gradient at zero is zero rather than NaN.
    """
    total = jnp.sum(x**2, axis=-1)
    if reduction == "norm":
        zero = total == 0
        return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, total)))
    if reduction not in ("sum", "mean"):
        raise ValueError(f"L2 must be norm, sum or mean, not {reduction!r}.")
    return total if reduction == "sum" else total / x.shape[-1]


def manifold_distance(
    latents: Float[Array, "components size"],
    memory: Float[Array, "entries components size"],
    reading: L2 = "mean",
) -> Float[Array, ""]:
    """Returns how far one sample's latents lie from the latents that were seen in training.

    This is `sum_k min_m L2(latents[k] - memory[m, k])`. Each component `k` finds its nearest entry
    separately, so a new combination of known components is at distance zero.

    Args:
        latents: One sample's latents, of shape `(components, size)`.
        memory: Stored latents of training samples, of shape `(entries, components, size)`.
        reading: How to interpret the paper's "L2": as the `mean` of squares, the `sum` of squares,
            or the `norm`.

    Examples:
        >>> import compjax, jax.numpy as jnp
        >>> memory = jnp.array([[[0.0], [0.0]], [[4.0], [4.0]]])
        >>> float(compjax.manifold_distance(jnp.array([[0.0], [3.0]]), memory))
        1.0
    """
    latents, memory = jnp.asarray(latents), jnp.asarray(memory)
    chex.assert_shape(memory, (None, *latents.shape))
    # Only the nearest entry has a gradient, so the search for it stays out of the backward pass.
    squares = jnp.sum(lax.stop_gradient(memory - latents[None]) ** 2, axis=-1)
    closest = memory[jnp.argmin(squares, axis=0), jnp.arange(latents.shape[0])]
    return jnp.sum(l2(latents - closest, reading))
