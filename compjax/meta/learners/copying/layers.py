"""The dense layers of `align` and `fit`, whose kernels are initialized as in PyTorch."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from compjax.ops.layers import pytorch_uniform


def init_kernel(key: PRNGKeyArray, shape: tuple[int, ...], dtype: Any = jnp.float32) -> Array:
    return pytorch_uniform(shape[0])(key, shape, dtype)


def dense(features: int, name: str | None = None) -> nn.Dense:
    return nn.Dense(features, kernel_init=init_kernel, name=name)


class MLP(nn.Module):
    """Two dense layers, with a tanh between them."""

    hidden: int
    features: int

    @nn.compact
    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch features"]:
        return dense(self.features, "1")(jnp.tanh(dense(self.hidden, "0")(x)))
