"""Drawing supports and episodes."""

import typing
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

from compjax.datasets.text.conflicts import with_commonest_targets
from compjax.datasets.text.corpus import Examples
from compjax.datasets.text.pairs import END
from compjax.errors import InputError
from compjax.meta.tasks.families import Family, apply_task, sample_task
from compjax.meta.tasks.kinds import Support

_SAFE_TRIES = 32  # of which SCAN needs one or two


class Episode(NamedTuple):
    """One task's examples.

    Attributes:
        support: The `Examples` that teach the task.
        queries: Those that test it, under the same renaming.

    Examples:
        >>> import compjax
        >>> corpus = compjax.datasets.make_corpus([("dax", "RED")], [("dax twice", "RED RED")])
        >>> compjax.Episode(support=corpus.train, queries=corpus.test).queries.size
        1
    """

    support: Examples
    queries: Examples


class Pool(NamedTuple):
    """The training lines, indexed for drawing supports. `make_pool` makes one.

    Attributes:
        examples: The lines.
        primitives: The number of one line for each distinct one-word example. A word that has
            several targets keeps only its commonest.
        postings: The lines whose command has word `w` are `postings[offsets[w] : offsets[w + 1]]`.
        offsets: Of shape `(words + 1,)`.

    Examples:
        >>> from compjax import datasets, meta
        >>> corpus = datasets.make_corpus([("a b", "X"), ("b", "X")], [("a", "X")])
        >>> meta.make_pool(corpus.train, corpus.sizes[0]).primitives.tolist()
        [1]
    """

    examples: Examples
    primitives: Int[ArrayLike, " primitives"]
    postings: Int[ArrayLike, " postings"]
    offsets: Int[ArrayLike, " offsets"]


def make_pool(train: Examples, words: int) -> Pool:
    """Indexes the training lines, on the host.

    Args:
        train: With tokens of shape `(lines, time)`.
        words: The number of ids in commands, counting the end.

    Examples:
        >>> from compjax import datasets, meta
        >>> corpus = datasets.scan("addprim_jump")
        >>> len(meta.make_pool(corpus.train, corpus.sizes[0]).primitives)
        4
    """
    commands, targets = (np.asarray(side.tokens) for side in train)
    single = np.flatnonzero(np.asarray(train.commands.lengths) == 2)
    examples = [(commands[line, 0], targets[line].tobytes()) for line in single]
    last_lines = dict(zip(examples, single, strict=True))
    primitives = {example: last_lines[example] for example in with_commonest_targets(examples)}
    lines = len(commands)
    line, place = np.nonzero(commands != END)
    word, line = np.divmod(np.unique(commands[line, place].astype(np.int64) * lines + line), lines)
    offsets = np.searchsorted(word, np.arange(words + 1))
    indexes = (np.array(index, np.int32) for index in (list(primitives.values()), line, offsets))
    return Pool(train, *indexes)


def uniform_support(key: PRNGKeyArray, pool: Pool, size: int) -> Int[Array, " size"]:
    """Lines drawn independently, so that a duplicated line is that much more likely."""
    return jax.random.randint(key, (size,), 0, pool.examples.size)


def safe_support(
    key: PRNGKeyArray,
    pool: Pool,
    queries: Int[Array, "queries time"],
    size: int,
    parallel: bool = False,
) -> Int[Array, " size"]:
    """Uniform lines, given that they hold every word of `queries` that training has.

    Whole supports are redrawn until one covers the queries, which is exact. Where words are so rare
    that 32 draws fail, the first lines of the last draw give way to lines that hold a missing word.
    That always covers, at any size that `check_support` accepts.
    """
    commands = jnp.asarray(pool.examples.commands.tokens)
    postings, offsets = jnp.asarray(pool.postings), jnp.asarray(pool.offsets)
    frequency = jnp.diff(offsets)
    needed = jnp.zeros(frequency.shape, bool).at[queries].set(True, mode="drop") & (frequency > 0)

    def redraw(number: Array) -> tuple[Array, Array, Array]:
        lines = uniform_support(jax.random.fold_in(draw_key, number), pool, size)
        return number + 1, lines, needed.at[commands[lines]].set(False).any()

    def repair(missing: Array, slot: tuple[Array, Array]) -> tuple[Array, Array]:
        line, draw = slot
        word = jnp.argmin(jnp.where(missing, frequency, postings.size + 1))
        holder = postings[offsets[word] + draw % jnp.maximum(frequency[word], 1)]
        line = jnp.where(missing.any(), holder, line)
        return missing.at[commands[line]].set(False), line

    draw_key, repair_key = jax.random.split(key)
    if parallel:
        _, each, failures = jax.vmap(redraw)(jnp.arange(_SAFE_TRIES))
        failed = failures.all()
        lines = each[jnp.where(failed, -1, failures.argmin())]
    else:
        start = jnp.array(0), jnp.zeros(size, int), jnp.array(True)
        _, lines, failed = lax.while_loop(
            lambda carry: carry[2] & (carry[0] < _SAFE_TRIES), lambda carry: redraw(carry[0]), start
        )
    draws = jax.random.randint(repair_key, (size,), 0, 2**31 - 1)
    return lax.scan(repair, needed & failed, (lines, draws))[1]


def sample_support(
    key: PRNGKeyArray,
    pool: Pool,
    queries: Int[Array, "queries time"],
    kind: Support = "uniform",
    size: int = 20,
    *,
    parallel: bool = False,
) -> Examples:
    """Draws a support from the training lines.

    Args:
        key: For this draw.
        pool: From `make_pool`.
        queries: The tokens of the commands that it is for, of shape `(queries, time)`.
        kind: `uniform` lines; `safe` ones, which hold every word of the queries; or the
            `primitives`, which are all one-word examples.
        size: The number of lines, unless they are the primitives. To be sure of a safe support,
            give at least the number of different words that the queries can hold.
        parallel: Makes all tries at once, for an accelerator. The support is the same.

    Examples:
        >>> import jax
        >>> from compjax import datasets, meta
        >>> corpus = datasets.make_corpus([("a", "X")] * 99 + [("b", "Y")], [("b b", "Y Y")])
        >>> pool, queries = meta.make_pool(corpus.train, 3), corpus.test.commands.tokens
        >>> corpus.decode(meta.sample_support(jax.random.key(0), pool, queries, "safe", 1))
        [(('b',), ('Y',))]
    """
    chex.assert_rank(queries, 2)
    if kind not in typing.get_args(Support):
        raise InputError(f"A support is uniform, safe or primitives, not {kind!r}.")
    if kind == "primitives":
        return pool.examples.take(pool.primitives)
    if kind == "safe":
        return pool.examples.take(safe_support(key, pool, queries, size, parallel))
    return pool.examples.take(uniform_support(key, pool, size))


def safe_sizes(pool: Pool, longest: int, support_size: int, query_size: int) -> tuple[int, int]:
    """The nearest sizes at which a support can be safe for commands of up to `longest` words."""
    words = int(np.count_nonzero(np.diff(pool.offsets)))
    if support_size >= min(query_size * longest, words):
        return support_size, query_size
    return max(support_size, min(longest, words)), max(1, support_size // longest)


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


def sample_episode(
    key: PRNGKeyArray,
    pool: Pool,
    family: Family,
    kind: Support = "uniform",
    support_size: int = 20,
    query_size: int = 20,
    *,
    parallel: bool = False,
) -> Episode:
    """Draws a task, and a support and queries from the training lines, both renamed by it.

    Args:
        key: For this draw.
        pool: From `make_pool`.
        family: From `make_family`.
        kind: Of the support, as for `sample_support`.
        support_size: The support's tokens have the shape `(support_size, time)`.
        query_size: And the queries' `(query_size, time)`.
        parallel: As for `sample_task` and `sample_support`.

    Examples:
        >>> import jax
        >>> from compjax import datasets, meta
        >>> corpus = datasets.scan("addprim_jump")
        >>> pool = meta.make_pool(corpus.train, corpus.sizes[0])
        >>> family = meta.make_family(corpus, [["jump", "walk"]], [])
        >>> episode = jax.jit(meta.sample_episode)(jax.random.key(0), pool, family)
        >>> episode.queries.commands.tokens.shape
        (20, 10)
    """
    task_key, query_key, support_key = jax.random.split(key, 3)
    task = sample_task(task_key, family, parallel=parallel)
    queries = pool.examples.take(uniform_support(query_key, pool, query_size))
    support = sample_support(
        support_key, pool, queries.commands.tokens, kind, support_size, parallel=parallel
    )
    return Episode(apply_task(task, support), apply_task(task, queries))
