"""What the models' dense and convolutional layers share: initial weights, and stored names."""

import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray


def pytorch_uniform(fan_in: int) -> Callable[..., Array]:
    """PyTorch's initializer for LSTM and linear layers, with which Lake's model was trained."""
    bound = 1 / math.sqrt(fan_in)

    def initializer(key: PRNGKeyArray, shape: tuple[int, ...], dtype: Any = jnp.float32) -> Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return initializer


class Inline(nn.Module):
    """A mixin that keeps a layer's weights in its parent, as `NAME_kernel` and `NAME_bias`.

    Checkpoints know some layers by such names, and Flax draws initial weights by name.
    """

    def setup(self) -> None:
        assert isinstance(self.parent, nn.Module)
        nn.share_scope(self.parent, self)

    def param(self, name: str, *arguments: Any, **named: Any) -> Any:
        return super().param(f"{self.name}_{name}", *arguments, **named)


class InlineDense(Inline, nn.Dense):
    """`flax.linen.Dense`, with its weights in its parent."""
