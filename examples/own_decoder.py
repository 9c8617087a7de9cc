"""`optimize_latents` on a decoder that is not ours: finding the pitch and loudness of tones."""

import jax
import jax.numpy as jnp
import optax

import compjax

TIME = jnp.linspace(0, 1, 50)


def decode(latents: dict[str, jax.Array]) -> jax.Array:
    return latents["loudness"] * jnp.sin(latents["pitch"] * TIME)


def invert(tone: jax.Array) -> compjax.LatentResult:
    def loss(latents: dict[str, jax.Array]) -> jax.Array:
        return jnp.mean((decode(latents) - tone) ** 2)

    start = {"loudness": jnp.array(1.0), "pitch": jnp.array(4.0)}
    return compjax.optimize_latents(loss, start, optax.adam(0.1), num_steps=200)


truth = {"loudness": jnp.array([0.5, 1.5, 2.0]), "pitch": jnp.array([3.0, 4.5, 6.0])}
result = jax.jit(jax.vmap(invert))(jax.vmap(decode)(truth))  # each tone is searched alone
print("found", result.latents, "with losses", result.losses[:, -1])
