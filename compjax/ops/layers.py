"""Helpers that decide how the models' layers initialize and name their parameters."""

import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray


def pytorch_uniform(fan_in: int) -> Callable[..., Array]:
    """Returns PyTorch's default initializer for LSTM and linear layers, as Lake (2019) used it."""
    bound = 1 / math.sqrt(fan_in)

    def initializer(key: PRNGKeyArray, shape: tuple[int, ...], dtype: Any = jnp.float32) -> Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return initializer


class Inline(nn.Module):
    """A mixin that stores a layer's parameters in its parent, as `NAME_kernel` and `NAME_bias`.

    Flax would nest them as `NAME/kernel`. The flat names matter because checkpoints store arrays
    by name, and because Flax derives the random key for initial weights from their place.
    """

    def setup(self) -> None:
        assert isinstance(self.parent, nn.Module)
        nn.share_scope(self.parent, self)

    def param(self, name: str, *arguments: Any, **named: Any) -> Any:
        return super().param(f"{self.name}_{name}", *arguments, **named)


class InlineDense(Inline, nn.Dense):
    """A `flax.linen.Dense` layer that stores its parameters in its parent."""
