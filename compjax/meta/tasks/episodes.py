"""Draws supports and episodes from the training lines.

An *episode* is a *support*, which holds solved examples that the learner may read, and *queries*,
whose targets the learner must predict. One task renames the words of both. There are three kinds of
support:

- A `uniform` support holds lines drawn at random.
- A `safe` support is drawn likewise, but contains every word of the queries.
- A `primitives` support holds each one-word example once, such as `jump` with `I_JUMP`.
"""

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

_SAFE_TRIES = 32  # On SCAN, the first or second draw is usually safe.


class Episode(NamedTuple):
    """A support and queries, whose words have all been renamed by the same task.

    Attributes:
        support: The solved `Examples` that the learner may read.
        queries: The `Examples` whose targets the learner must predict.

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
        examples: The training lines.
        primitives: The index of one line for each distinct one-word example. If a word has several
            targets, only the commonest is kept.
        postings: An inverted index. The lines whose command contains the word `w` are
            `postings[offsets[w] : offsets[w + 1]]`.
        offsets: Where each word's lines start in `postings`, of shape `(words + 1,)`.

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
    """Indexes the training lines for drawing supports. It runs on the host.

    Args:
        train: The training lines, with tokens of shape `(lines, time)`.
        words: The number of ids in commands, including the id that ends a sequence.

    Examples:
        >>> from compjax import datasets, meta
        >>> corpus = datasets.scan("addprim_jump")
        >>> len(meta.make_pool(corpus.train, corpus.sizes[0]).primitives)
        4
    """
    commands, targets = (np.asarray(side.tokens) for side in train)
    one_word_lines = np.flatnonzero(np.asarray(train.commands.lengths) == 2)  # The end counts too.
    examples = [(commands[line, 0], targets[line].tobytes()) for line in one_word_lines]
    last_line = dict(zip(examples, one_word_lines, strict=True))
    primitives = [last_line[example] for example in dict.fromkeys(with_commonest_targets(examples))]

    # Each occurrence of a word is coded as one number, so that `unique` sorts by word, then line.
    line_count = len(commands)
    lines, positions = np.nonzero(commands != END)
    codes = np.unique(commands[lines, positions].astype(np.int64) * line_count + lines)
    posted_words, postings = np.divmod(codes, line_count)
    offsets = np.searchsorted(posted_words, np.arange(words + 1))
    return Pool(train, *(np.array(index, np.int32) for index in (primitives, postings, offsets)))


def uniform_support(key: PRNGKeyArray, pool: Pool, size: int) -> Int[Array, " size"]:
    """Draws line numbers with replacement. A duplicated line is proportionally more likely."""
    return jax.random.randint(key, (size,), 0, pool.examples.size)


def safe_support(
    key: PRNGKeyArray,
    pool: Pool,
    queries: Int[Array, "queries time"],
    size: int,
    parallel: bool = False,
) -> Int[Array, " size"]:
    """Draws the line numbers of a support that contains every training word in `queries`.

    This is rejection sampling: whole uniform supports are drawn until one covers the queries. If
    some words are so rare that 32 draws fail, the last draw is repaired, by replacing its first
    lines with lines that contain the needed words. The repair always succeeds at any size that
    `check_support` accepts.
    """
    commands = jnp.asarray(pool.examples.commands.tokens)
    postings, offsets = jnp.asarray(pool.postings), jnp.asarray(pool.offsets)
    frequency = jnp.diff(offsets)
    needed = jnp.zeros(frequency.shape, bool).at[queries].set(True, mode="drop") & (frequency > 0)

    def redraw(number: Array) -> tuple[Array, Array, Array]:
        """Returns the number of the next try, this try's lines, and whether they miss a word."""
        lines = uniform_support(jax.random.fold_in(draw_key, number), pool, size)
        return number + 1, lines, needed.at[commands[lines]].set(False).any()

    def repair(missing: Array, slot: tuple[Array, Array]) -> tuple[Array, Array]:
        """Replaces one line by a random line that has the rarest missing word, if there is one."""
        line, draw = slot
        word = jnp.argmin(jnp.where(missing, frequency, postings.size + 1))
        replacement = postings[offsets[word] + draw % jnp.maximum(frequency[word], 1)]
        line = jnp.where(missing.any(), replacement, line)
        return missing.at[commands[line]].set(False), line

    draw_key, repair_key = jax.random.split(key)
    if parallel:
        _, tries, failures = jax.vmap(redraw)(jnp.arange(_SAFE_TRIES))
        failed = failures.all()
        lines = tries[jnp.where(failed, -1, failures.argmin())]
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
        key: The random key for this draw.
        pool: The training lines, from `make_pool`.
        queries: The tokens of the commands that the support is for, of shape `(queries, time)`.
        kind: `uniform` draws random lines. `safe` draws random lines that together contain every
            word of the queries. `primitives` takes all the one-word examples.
        size: The number of lines in a uniform or safe support. To be sure that a support is safe,
            give at least the number of different words that the queries can contain.
        parallel: Whether to make all tries at a safe support at once, which suits an accelerator.
            The result is the same.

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
        raise InputError(f"The kind of support must be uniform, safe or primitives, not {kind!r}.")
    if kind == "primitives":
        return pool.examples.take(pool.primitives)
    if kind == "safe":
        return pool.examples.take(safe_support(key, pool, queries, size, parallel))
    return pool.examples.take(uniform_support(key, pool, size))


def _count_words(pool: Pool) -> int:
    """Returns the number of different words in the training commands."""
    return int(np.count_nonzero(np.diff(pool.offsets)))


def safe_sizes(pool: Pool, longest: int, support_size: int, query_size: int) -> tuple[int, int]:
    """Returns support and query sizes at which a support can always be safe.

    The given sizes are kept if they suffice for commands of up to `longest` words. Otherwise there
    are fewer queries, and the support grows only if it is too small for a single query.
    """
    words = _count_words(pool)
    if support_size >= min(query_size * longest, words):
        return support_size, query_size
    return max(support_size, min(longest, words)), max(1, support_size // longest)


def check_support(pool: Pool, kind: Support, size: int, query_words: int) -> None:
    """Refuses a support that cannot be drawn for queries with up to `query_words` words in all."""
    if kind == "primitives" and np.size(pool.primitives) == 0:
        raise InputError(
            "The training data has no one-word command, so there is no support of primitives. "
            "Pass --test-support safe or uniform."
        )
    needed = min(query_words, _count_words(pool))
    if kind == "safe" and size < needed:
        raise InputError(
            f"A support of {size} examples is too small to be always safe, because an episode's "
            f"queries can contain {needed} different words. Raise --support-size to {needed}, or "
            "lower --query-size."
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
    line_groups: Int[ArrayLike, "groups size"] | None = None,
) -> Episode:
    """Draws a task, a support and queries, and returns the examples renamed by the task.

    Args:
        key: The random key for this draw.
        pool: The training lines, from `make_pool`.
        family: The tasks to draw from, as `make_family` returns them.
        kind: The kind of support, as for `sample_support`.
        support_size: The number of lines in the support, whose tokens have the shape
            `(support_size, time)`.
        query_size: The number of queries, whose tokens have the shape `(query_size, time)`.
        parallel: Whether to make all tries at once, as in `sample_task` and `sample_support`.
        line_groups: Groups of line numbers, whose size divides `query_size`. If they are given,
            the queries are whole groups.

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
    if line_groups is None:
        queries = pool.examples.take(uniform_support(query_key, pool, query_size))
    else:
        count, size = jnp.shape(line_groups)
        chosen = jax.random.randint(query_key, (query_size // size,), 0, count)
        queries = pool.examples.take(jnp.asarray(line_groups)[chosen].ravel())
    support = sample_support(
        support_key, pool, queries.commands.tokens, kind, support_size, parallel=parallel
    )
    return Episode(apply_task(task, support), apply_task(task, queries))
