"""A transfer task with three components: a sum of one pattern from each of three sets."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import compjax


def compose(key: jax.Array, patterns: jax.Array, labels: jax.Array) -> jax.Array:
    signal = patterns[jnp.arange(3), labels].sum(axis=0)
    return signal + 0.1 * jax.random.normal(key, signal.shape)


def is_seen(first: int, second: int, third: int) -> bool:
    return (first + second + third) % 2 == 0


class Extractor(nn.Module):
    """From a batch of samples to latents of shape (samples, components, size)."""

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
