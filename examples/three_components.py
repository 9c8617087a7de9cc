"""Runs the transfer method on a task of your own, whose samples have three components.

A sample is the sum of three patterns, one from each of three sets of four, plus noise.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import compjax


def compose(key: jax.Array, patterns: jax.Array, labels: jax.Array) -> jax.Array:
    """Makes one sample from its three labels."""
    signal = patterns[jnp.arange(3), labels].sum(axis=0)
    return signal + 0.1 * jax.random.normal(key, signal.shape)


def is_seen(first: int, second: int, third: int) -> bool:
    """Returns whether a combination of labels appears in training."""
    return (first + second + third) % 2 == 0


class Extractor(nn.Module):
    """A network that maps a batch of samples to latents of shape (samples, components, size)."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return nn.DenseGeneral((3, 8))(nn.relu(nn.Dense(32)(x)))


patterns = jax.random.normal(jax.random.key(0), (3, 4, 24))
config = compjax.transfer_config(steps=300, inference_steps=20, memory_size=100)
result = compjax.run(
    config,
    composition=compjax.Composition(compose, classes=(4, 4, 4), train_source=patterns),
    is_seen=is_seen,
    extractor=Extractor(),
    optimizer=optax.adamw,
)
print({name: metric["mean"] for name, metric in result["metrics"].items()})
