"""Uses `optimize_latents` with a decoder of your own, to find the pitch and loudness of tones."""

import jax
import jax.numpy as jnp
import optax

import compjax

TIME = jnp.linspace(0, 1, 50)


def decode(latents: dict[str, jax.Array]) -> jax.Array:
    return latents["loudness"] * jnp.sin(latents["pitch"] * TIME)


def invert(tone: jax.Array) -> compjax.LatentResult:
    """Searches for the latents from which the decoder best rebuilds a tone."""

    def loss(latents: dict[str, jax.Array]) -> jax.Array:
        return jnp.mean((decode(latents) - tone) ** 2)

    start = {"loudness": jnp.array(1.0), "pitch": jnp.array(4.0)}
    return compjax.optimize_latents(loss, start, optax.adam(0.1), num_steps=200)


truth = {"loudness": jnp.array([0.5, 1.5, 2.0]), "pitch": jnp.array([3.0, 4.5, 6.0])}
result = jax.jit(jax.vmap(invert))(jax.vmap(decode)(truth))  # Each tone has its own search.
print("found", result.latents, "with losses", result.losses[:, -1])
