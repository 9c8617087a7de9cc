"""Drawing supports and episodes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

from compjax.config.meta import Support
from compjax.errors import InputError
from compjax.meta.corpus import Examples, Pool, Sequences
from compjax.meta.family import Family, Task, sample_task

_SAFE_TRIES = 32


class Episode(NamedTuple):
    """A `support` and `queries`, each as `Examples`, under one task's renaming."""

    support: Examples
    queries: Examples


def uniform_support(key: PRNGKeyArray, pool: Pool, size: int) -> Int[Array, " size"]:
    """Lines drawn independently, so that a duplicated line is that much more likely."""
    return jax.random.randint(key, (size,), 0, pool.examples.size)


def safe_support(
    key: PRNGKeyArray, pool: Pool, queries: Int[Array, "queries time"], size: int
) -> Int[Array, " size"]:
    """Uniform lines, given that they hold every word of `queries` that training has.

    Whole supports are redrawn until one covers the queries, which is exact. Where words are so rare
    that 32 draws fail, the first lines of the last draw give way to lines that hold a missing word.
    That always covers, at any size that `check_support` accepts.
    """
    commands = jnp.asarray(pool.examples.commands.tokens)
    postings, offsets = jnp.asarray(pool.postings), jnp.asarray(pool.offsets)
    frequency = jnp.diff(offsets)
    needed = jnp.zeros(frequency.shape, bool).at[queries].set(True) & (frequency > 0)

    def redraw(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        lines = uniform_support(jax.random.fold_in(draw_key, carry[0]), pool, size)
        return carry[0] + 1, lines, needed.at[commands[lines]].set(False).any()

    def repair(missing: Array, slot: tuple[Array, Array]) -> tuple[Array, Array]:
        line, chance = slot
        word = jnp.argmin(jnp.where(missing, frequency, postings.size + 1))
        holder = postings[offsets[word] + chance % jnp.maximum(frequency[word], 1)]
        line = jnp.where(missing.any(), holder, line)
        return missing.at[commands[line]].set(False), line

    draw_key, repair_key = jax.random.split(key)
    start = jnp.array(0), jnp.zeros(size, int), jnp.array(True)
    _, lines, failed = lax.while_loop(lambda c: c[2] & (c[0] < _SAFE_TRIES), redraw, start)
    chances = jax.random.randint(repair_key, (size,), 0, 2**31 - 1)
    return lax.scan(repair, needed & failed, (lines, chances))[1]


def sample_support(
    key: PRNGKeyArray, pool: Pool, queries: Int[Array, "queries time"], kind: Support, size: int
) -> Examples:
    """A support for these query commands. That of `primitives` has its own size."""
    if kind == "primitives":
        return pool.examples.take(pool.primitives)
    if kind == "safe":
        return pool.examples.take(safe_support(key, pool, queries, size))
    return pool.examples.take(uniform_support(key, pool, size))


def check_support(pool: Pool, kind: Support, size: int, query_words: int) -> None:
    """Refuses supports that cannot be drawn, for queries with up to `query_words` words in all."""
    if kind == "primitives" and np.size(pool.primitives) == 0:
        raise InputError(
            "The training data has no one-word command, so there is no primitive support. "
            "Pass --test-support safe or uniform."
        )
    needed = min(query_words, int(np.count_nonzero(np.diff(pool.offsets))))
    if kind == "safe" and size < needed:
        raise InputError(
            f"A support of {size} is too small to be always safe: an episode's queries can hold "
            f"{needed} different words. Raise --support-size to that, or lower --query-size."
        )


def apply_task(task: Task, examples: Examples) -> Examples:
    def rename(names: ArrayLike, side: Sequences) -> Sequences:
        return side._replace(tokens=jnp.asarray(names)[side.tokens])

    return Examples(*map(rename, task, examples))


def sample_episode(
    key: PRNGKeyArray, pool: Pool, family: Family, kind: Support, support_size: int, query_size: int
) -> Episode:
    """A support and queries from the training lines, both renamed by one task of the family."""
    task_key, query_key, support_key = jax.random.split(key, 3)
    task = sample_task(task_key, family)
    queries = pool.examples.take(uniform_support(query_key, pool, query_size))
    support = sample_support(support_key, pool, queries.commands.tokens, kind, support_size)
    return Episode(apply_task(task, support), apply_task(task, queries))
