"""The time loop of one LSTM layer, for accelerators.

On an accelerator, a small LSTM's time goes to launching GPU kernels rather than to arithmetic, so
each iteration should launch as few as possible. Here an iteration is one matmul and one elementwise
cell update, in both the forward and the backward pass.

That takes a hand-written backward pass. Autodiff would add a second matmul to every iteration, for
the gradient of the recurrent weights. `_backward` instead collects the gradients of the gates from
all steps, and computes the gradient of the weights in one matmul after the loop.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

# Unrolled steps share one update of the loop's counter and one copy of its state. This number
# divides 49, the padded length of SCAN's targets.
_UNROLL = 7

Hidden = Float[Array, "directions batch width"]
Gates = Float[Array, "directions batch gates"]
Steps = Float[Array, "time directions batch width"]


def _cell(gates: Gates, c: Hidden) -> tuple[Hidden, Hidden]:
    """Returns the new `h` and `c`, given the gates before their nonlinearities."""
    i, f, g, o = jnp.split(gates, 4, axis=-1)
    c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
    return jax.nn.sigmoid(o) * jnp.tanh(c), c


@jax.custom_vjp
def recur(
    kernel: Float[Array, "directions width gates"],
    projected: Float[Array, "time directions batch gates"],
    live: Bool[Array, "time directions batch 1"],
    start: Hidden,
) -> Steps:
    """Runs the recurrence, and returns `h` after each step.

    Args:
        kernel: The recurrent weights.
        projected: The inputs times the input weights, plus the bias.
        live: False on padding, where the state passes through unchanged.
        start: The initial value of both `h` and `c`.
    """
    return _forward(kernel, projected, live, start)[0]


def _forward(kernel: Array, projected: Array, live: Array, start: Array) -> tuple[Array, tuple]:
    def step(state: tuple[Array, Array], inputs: tuple[Array, Array]) -> tuple[tuple, tuple]:
        (h, c), (x, is_live) = state, inputs
        new_h, new_c = _cell(x + h @ kernel, c)
        state = jnp.where(is_live, new_h, h), jnp.where(is_live, new_c, c)
        return state, state

    _, (hs, cs) = lax.scan(step, (start, start), (projected, live), unroll=_UNROLL)
    return hs, (kernel, projected, live, start, hs, cs)


def _backward(saved: tuple, dhs: Array) -> tuple[Array, Array, None, Array]:
    """Backpropagates through time. A name that starts with `d` is the gradient of that value."""
    kernel, projected, live, start, hs, cs = saved
    h_before, c_before = (jnp.concatenate([start[None], x[:-1]]) for x in (hs, cs))
    # Recomputing the gates in one large matmul is cheaper than storing them in every iteration.
    gates = projected + jnp.einsum("tdbw,dwg->tdbg", h_before, kernel)

    def step(grads: tuple[Array, Array], inputs: tuple) -> tuple[tuple[Array, Array], Array]:
        gates, c, is_live, dy = inputs
        dh, dc = grads[0] + dy, grads[1]
        dgates, dc_before = jax.vjp(_cell, gates, c)[1]((dh, dc))
        dgates = jnp.where(is_live, dgates, 0)
        dh_before = jnp.where(is_live, 0, dh) + dgates @ kernel.mT
        return (dh_before, jnp.where(is_live, dc_before, dc)), dgates

    zeros, inputs = (jnp.zeros_like(start),) * 2, (gates, c_before, live, dhs)
    (dh, dc), dgates = lax.scan(step, zeros, inputs, reverse=True, unroll=_UNROLL)
    return jnp.einsum("tdbw,tdbg->dwg", h_before, dgates), dgates, None, dh + dc


recur.defvjp(_forward, _backward)
