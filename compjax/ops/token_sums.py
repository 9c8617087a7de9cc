"""Sums a loss over the tokens of padded sequences, without computing it on the padding.

The tuned kernel gathers the real tokens into blocks of a fixed size, and loops over as many blocks
as they fill. Reverse-mode autodiff cannot handle a loop of dynamic length, so the gradient is a
`custom_vjp`. Its forward pass differentiates each block as soon as it has computed the block's
loss, and adds up the gradients. The result is a scalar, so the backward pass only has to multiply
that sum by the incoming cotangent.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, PyTree

from compjax.ops.packing import BLOCK_ROWS, round_up, shared_max

TokenLosses = Callable[[PyTree, PyTree, PyTree], Float[Array, "batch time"]]


def sum_over_tokens(
    losses: TokenLosses,
    params: PyTree,
    per_token: PyTree,
    per_sequence: PyTree,
    valid: Bool[Array, "batch time"],
    *,
    tuned: bool,
    block: int = BLOCK_ROWS,
) -> Float[Array, ""]:
    """Returns the sum of `losses(params, per_token, per_sequence)` over the `valid` tokens.

    The leaves of `per_token` begin with the axes `(batch, time)`, and the leaves of `per_sequence`
    with `(batch,)`. `losses` must treat tokens independently, because the tuned kernel passes it
    `block` tokens at a time, each as a sequence of length 1. That kernel therefore never stores
    the logits of a whole batch.
    """
    if not tuned:
        return losses(params, per_token, per_sequence).sum(where=valid)
    return _in_blocks(losses, block, (params, per_token, per_sequence), valid)


def _add_blocks(
    add: Callable[[Any, Any, Array, Array, Array], Any],
    start: Any,
    size: int,
    inputs: Any,
    valid: Array,
) -> Any:
    """Loops over blocks of `size` valid tokens, accumulating from `start`.

    Each iteration computes `sums = add(sums, block, real, sequence, step)`. `block` has the
    structure of `inputs`. `real` is false for the filler at the end of the last block. `sequence`
    and `step` give each token's position in the padded batch.
    """
    params, per_token, per_sequence = inputs
    count, time = valid.sum(), valid.shape[1]
    (positions,) = jnp.nonzero(valid.ravel(), size=round_up(valid.size, size))

    def add_block(block: Array, sums: Any) -> Any:
        sequence, step = jnp.divmod(positions.reshape(-1, size)[block], time)
        real = block * size + jnp.arange(size) < count
        tokens = jax.tree.map(lambda x: jnp.asarray(x)[sequence, step][:, None], per_token)
        sequences = jax.tree.map(lambda x: jnp.asarray(x)[sequence], per_sequence)
        return add(sums, (params, tokens, sequences), real[:, None], sequence, step)

    return lax.fori_loop(0, shared_max(-(-count // size)), add_block, start)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _in_blocks(losses: TokenLosses, size: int, inputs: Any, valid: Array) -> Array:
    def add(total: Array, block: Any, real: Array, *_: Array) -> Array:
        return total + losses(*block).sum(where=real)

    return _add_blocks(add, jnp.zeros(()), size, inputs, valid)


def _is_float(x: Any) -> bool:
    return jnp.issubdtype(jnp.result_type(x), jnp.floating)


def _with_gradient(losses: TokenLosses, size: int, inputs: Any, valid: Array) -> tuple[Array, Any]:
    """Returns the summed loss, and its gradient with respect to `inputs`."""

    def add(sums: Any, block: Any, real: Array, sequence: Array, step: Array) -> Any:
        total, (dparams, dtokens, dsequences) = sums
        loss_and_grads = jax.value_and_grad(lambda x: losses(*x).sum(where=real), allow_int=True)
        loss, grads = loss_and_grads(block)
        return total + loss, (
            _map_floats(jnp.add, dparams, grads[0]),
            _map_floats(lambda x, dx: x.at[sequence, step].add(dx[:, 0]), dtokens, grads[1]),
            _map_floats(lambda x, dx: x.at[sequence].add(dx), dsequences, grads[2]),
        )

    zeros = jax.tree.map(lambda x: jnp.zeros_like(x) if _is_float(x) else None, inputs)
    return _add_blocks(add, (jnp.zeros(()), zeros), size, inputs, valid)


def _map_floats(f: Callable[[Array, Array], Array], sums: PyTree, grads: PyTree) -> PyTree:
    """Maps `f` over two trees, skipping the inputs with no gradient, which are None in `sums`."""
    return jax.tree.map(
        lambda x, dx: None if x is None else f(x, dx), sums, grads, is_leaf=lambda x: x is None
    )


_in_blocks.defvjp(
    _with_gradient, lambda _, __, grads, scale: (jax.tree.map(lambda x: scale * x, grads), None)
)
