"""Trains a model of your own in a loop of your own, on episodes from compjax's sampler.

An episode has solved examples (the support) and examples to solve (the queries). This toy model
guesses the first token of a query's target. It embeds the first three words of each command, and
takes a vote among the support examples, weighted by their similarity to the query.
"""

import jax
import jax.numpy as jnp
import optax

import compjax

sampler = compjax.episode_sampler(compjax.meta_config(row="A"))
words, tokens = len(sampler.command_vocabulary) + 1, len(sampler.target_vocabulary) + 1
optimizer = optax.adam(0.05)


def loss(table: jax.Array, episode: compjax.Episode) -> jax.Array:
    support, queries = (table[half.commands.tokens[:, :3]].sum(axis=1) for half in episode)
    votes = jax.nn.one_hot(episode.support.targets.tokens[:, 0], tokens)
    probabilities = jax.nn.softmax(queries @ support.T) @ votes
    right = probabilities[jnp.arange(len(probabilities)), episode.queries.targets.tokens[:, 0]]
    return -jnp.log(right + 0.01).mean()


def step(state: tuple, key: jax.Array) -> tuple[tuple, jax.Array]:
    table, opt_state = state
    value, grads = jax.value_and_grad(loss)(table, sampler(key))
    updates, opt_state = optimizer.update(grads, opt_state)
    return (optax.apply_updates(table, updates), opt_state), value


init_key, train_key = jax.random.split(jax.random.key(0))
table = 0.01 * jax.random.normal(init_key, (words, 8))
_, losses = jax.lax.scan(step, (table, optimizer.init(table)), jax.random.split(train_key, 300))
print(f"loss {losses[:5].mean():.2f} at first, and {losses[-50:].mean():.2f} at last")
