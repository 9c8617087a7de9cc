"""Fertility (Brown et al. 1993): how many times the target contains a copy of each command word.

In `walk twice and jump`, the fertility of `walk` is 2, and that of `jump` is 1. We model a
fertility as a product of factors that the words send to each other. Here `twice` sends the factor 2
to its left. Each word also has a gate in each direction, which lets the factors of other words pass
or stops them. In `jump and walk twice`, the gate of `and` keeps the factor 2 away from `jump`.

```
log fertility_t = base_t + from_left_t + from_right_t
from_left_{t+1} = sent_right_t + sigmoid(3 gate_right_t) from_left_t      and likewise from_right
```

A word's base, factors and gates depend on that word alone, and not on its context. So two factors
multiply correctly even if their words never appeared together in training.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

OUTPUTS = 5  # The network predicts base, sent_right, gate_right, sent_left and gate_left.
_MAX_LOG_FERTILITY = 8.0  # This allows about 3,000 copies, which exceeds the longest target.
_GATE_GAIN = 3.0  # This lets a gate saturate early in training.


def from_factors(
    outputs: Float[Array, "batch time 5"], valid: Bool[Array, "batch time"]
) -> Float[Array, "batch time"]:
    """Returns each word's fertility, given the five numbers that the network predicts for it."""
    by_kind = jnp.where(valid[..., None], outputs, 0).transpose(2, 1, 0)
    base, sent_right, gate_right, sent_left, gate_left = by_kind

    def pass_on(arriving: Array, word: tuple[Array, Array]) -> tuple[Array, Array]:
        sent, gate = word
        return sent + jax.nn.sigmoid(_GATE_GAIN * gate) * arriving, arriving

    _, from_left = lax.scan(pass_on, jnp.zeros_like(base[0]), (sent_right, gate_right))
    _, from_right = lax.scan(pass_on, jnp.zeros_like(base[0]), (sent_left, gate_left), reverse=True)
    return jnp.exp(jnp.minimum(base + from_left + from_right, _MAX_LOG_FERTILITY)).T


def loss(
    fertilities: Float[Array, "batch time"],
    word_tokens: Float[Array, "batch time tokens"],
    counts: Float[Array, "batch time"],
) -> Float[Array, ""]:
    """Returns the absolute error of the log-fertilities, summed over the words that mean a token.

    A target shows how often a token occurs, but not which word produced each occurrence. So the
    fertilities of all words that mean the same token are added before they are compared.

    Args:
        fertilities: The predicted fertility of each word.
        word_tokens: The one-hot token that each word means, or zeros if it means nothing.
        counts: How often each word's token occurs in the target.
    """
    predicted = (word_tokens @ word_tokens.mT @ fertilities[..., None])[..., 0]
    errors = jnp.log(predicted + 0.1) - jnp.log(counts + 0.1)  # The 0.1 avoids log(0).
    has_meaning = word_tokens.sum(axis=2)
    return (has_meaning * jnp.sqrt(errors**2 + 1e-3)).sum()  # The root is a smooth absolute value.
