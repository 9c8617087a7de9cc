"""Defines families of tasks, and draws tasks from them (Mitchell, Finn and Manning).

A *task* is a pair of permutations: one renames the words of the inputs (*commands*), and the other
renames the tokens of the outputs (*targets*). A *family* lists groups of words that may trade
places, and contains every task that permutes words within them.

Some tasks are *held out* of training, so that the test is new to the learner. The test task is
the identity, which renames nothing. But a task that swaps `walk` with `jump`, and also `I_WALK`
with `I_JUMP`, preserves the meaning of every word too. By default all such tasks are held out. They
are recognized by the *lexicon*, which maps each word to the token that it means.
"""

import math
import typing
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Int, PRNGKeyArray

from compjax.datasets.text.corpus import Corpus, Examples, Sequences
from compjax.datasets.text.lexicons import find_lexicon
from compjax.datasets.text.pairs import Words, word_ids
from compjax.errors import InputError, did_you_mean
from compjax.meta.tasks.kinds import HoldOut

NO_MEANING = -1  # In `Family.lexicon`, this marks a word that has no token.
_PARALLEL_TRIES = 48


class Task(NamedTuple):
    """A renaming of both vocabularies, given as the new id for each id.

    Attributes:
        commands: A permutation of the command ids, of shape `(words,)`. It never moves the id 0,
            which ends a sequence.
        targets: A permutation of the target ids, of shape `(tokens,)`.

    Examples:
        >>> import jax.numpy as jnp
        >>> from compjax import meta
        >>> swap_two_words = meta.Task(commands=jnp.array([0, 2, 1]), targets=jnp.arange(3))
    """

    commands: Int[Array, " words"]
    targets: Int[Array, " tokens"]


class Family(NamedTuple):
    """A set of tasks: which words may trade places, and which tasks are held out.

    `make_family` makes one. Every field is an array, so families over the same vocabulary can be
    stacked. A task is held out if it maps the entries of `lexicon` onto each other and moves no
    other word or token. With an empty lexicon, only the identity is held out.

    Attributes:
        command_groups: The group id of each command word, of shape `(words,)`. Words with the same
            group id are permuted among themselves.
        target_groups: The group id of each target token, of shape `(tokens,)`.
        lexicon: The token that each word means, or -1 for no token, of shape `(words,)`.
        holds_out: Whether any task is held out.

    Examples:
        >>> from compjax import datasets, meta
        >>> corpus = datasets.make_corpus([("a b c", "X")], [("a", "X")])
        >>> meta.make_family(corpus, [["a", "c"]], []).command_groups.tolist()
        [0, 1, 2, 1]
    """

    command_groups: Int[ArrayLike, " words"]
    target_groups: Int[ArrayLike, " tokens"]
    lexicon: Int[ArrayLike, " words"]
    holds_out: Bool[ArrayLike, ""]


def make_family(
    corpus: Corpus,
    command_groups: Sequence[Sequence[str]],
    target_groups: Sequence[Sequence[str]],
    *,
    lexicon: Mapping[str, str] | None = None,
    hold_out: HoldOut = "meaning",
) -> Family:
    """Returns the family of tasks that permute words within groups. It runs on the host.

    Args:
        corpus: The data, which supplies the vocabularies.
        command_groups: Disjoint lists of command words, each permuted within itself. Mitchell, Finn
            and Manning use one such list, which they call `W_c`.
        target_groups: Disjoint lists of target tokens. The paper uses one, which it calls `W_t`.
        lexicon: The token that each word means, for the words that have such a token. By default it
            is inferred from the training examples.
        hold_out: The tasks to keep out of training. `meaning` holds out every task that preserves
            the meaning of every word, `identity` holds out only the identity, and `none` holds out
            no task.

    Examples:
        >>> from compjax import datasets, meta
        >>> verbs = ["jump", "look", "run", "walk"]
        >>> actions = [f"I_{verb.upper()}" for verb in verbs]
        >>> meta.count_tasks(meta.make_family(datasets.scan(), [verbs], [actions]))
        552
    """
    if hold_out not in typing.get_args(HoldOut):
        raise InputError(f"`hold_out` must be meaning, identity or none, not {hold_out!r}.")
    lexicon = find_lexicon(corpus.decode(corpus.train)) if lexicon is None else lexicon
    (words,) = _ids([list(lexicon)], corpus.command_vocabulary)
    (tokens,) = _ids([list(lexicon.values())], corpus.target_vocabulary)
    return family_of_ids(
        corpus.sizes,
        _ids(command_groups, corpus.command_vocabulary),
        _ids(target_groups, corpus.target_vocabulary),
        dict(zip(words, tokens, strict=True)),
        hold_out,
    )


def _ids(groups: Sequence[Sequence[str]], vocabulary: Words) -> list[list[int]]:
    """Turns groups of words into groups of ids, and refuses unknown and repeated words."""
    if any(isinstance(group, str) for group in groups):
        raise InputError(f"Each group is a list of words, so give a list of lists, not {groups!r}.")
    ids = word_ids(vocabulary)
    for word, count in Counter(word for group in groups for word in group).items():
        if word not in ids:
            raise InputError(f"The corpus has no word {word!r}.{did_you_mean(word, ids)}")
        if count > 1:
            raise InputError(f"{word!r} appears more than once in the groups, or in the lexicon.")
    return [[ids[word] for word in group] for group in groups]


def family_of_ids(
    sizes: tuple[int, int],
    command_groups: Sequence[Sequence[int]],
    target_groups: Sequence[Sequence[int]],
    lexicon: Mapping[int, int],
    hold_out: HoldOut,
) -> Family:
    """Does the work of `make_family`, given ids and the sizes of both vocabularies."""

    def group_ids(size: int, groups: Sequence[Sequence[int]]) -> np.ndarray:
        ids = np.arange(size, dtype=np.int32)
        for group in filter(None, groups):
            ids[list(group)] = min(group)
        return ids

    meanings = np.full(sizes[0], NO_MEANING, np.int32)
    if hold_out == "meaning":
        meanings[list(lexicon)] = list(lexicon.values())
    family = Family(
        group_ids(sizes[0], command_groups),
        group_ids(sizes[1], target_groups),
        meanings,
        np.asarray(hold_out != "none"),
    )
    if count_tasks(family) == 0:
        raise InputError(
            f"--hold-out {hold_out} leaves this family no task to train on. Permute at least two "
            "words, or pass --hold-out none."
        )
    return family


def count_tasks(family: Family) -> int:
    """Returns the exact number of tasks that training can draw. It runs on the host.

    Args:
        family: The tasks, from `make_family`.

    Examples:
        >>> from compjax import datasets, meta
        >>> corpus = datasets.make_corpus([("a b c", "X")], [("a", "X")])
        >>> meta.count_tasks(meta.make_family(corpus, [["a", "b", "c"]], []))
        5
    """
    commands, targets, lexicon = (np.asarray(field).tolist() for field in family[:3])

    def permutations(groups: Sequence[object]) -> int:
        return math.prod(math.factorial(size) for size in Counter(groups).values())

    # A held-out task permutes whole lexicon entries. Two entries can trade places only if their
    # words share a group and their tokens do too.
    entries = [(commands[w], targets[t]) for w, t in enumerate(lexicon) if t != NO_MEANING]
    held_out = permutations(entries) if family.holds_out else 0
    return permutations(commands) * permutations(targets) - held_out


def is_held_out(task: Task, family: Family) -> Bool[Array, ""]:
    """Returns whether a task maps the lexicon onto itself and moves nothing else.

    It is always false for a family that holds no task out.
    """
    lexicon = jnp.asarray(family.lexicon)
    words, tokens = jnp.arange(task.commands.size), jnp.arange(task.targets.size)
    has_meaning = lexicon != NO_MEANING
    word_is_kept = jnp.where(
        has_meaning, lexicon[task.commands] == task.targets[lexicon], task.commands == words
    )
    in_lexicon = jnp.zeros(tokens.size, bool).at[lexicon].max(has_meaning)
    return word_is_kept.all() & (in_lexicon | (task.targets == tokens)).all() & family.holds_out


def _permute_within(key: PRNGKeyArray, groups: ArrayLike) -> Array:
    """Draws a uniformly random permutation that keeps each id in its group."""
    groups = jnp.asarray(groups)
    shuffled = jnp.lexsort((jax.random.bits(key, groups.shape), groups))
    return jnp.zeros_like(shuffled).at[jnp.argsort(groups)].set(shuffled)


def sample_task(key: PRNGKeyArray, family: Family, *, parallel: bool = False) -> Task:
    """Draws uniformly from the tasks that are not held out.

    It uses rejection sampling. The held-out tasks form a proper subgroup of all tasks, so a draw is
    rejected with a probability of at most one half.

    Args:
        key: The random key for this draw.
        family: The tasks, from `make_family`.
        parallel: Whether to make the first 48 tries at once, so that an accelerator never waits for
            the host. A key gives the same task with either setting unless all 48 are rejected,
            which happens at most once in 10^14 draws.

    Examples:
        >>> import jax
        >>> from compjax import datasets, meta
        >>> corpus = datasets.make_corpus([("a b", "X")], [("a", "X")])
        >>> family = meta.make_family(corpus, [["a", "b"]], [])
        >>> meta.sample_task(jax.random.key(0), family).commands.tolist()
        [0, 2, 1]
    """
    chex.assert_rank(family[:3], 1)

    def draw(key: Array) -> tuple[Array, Task, Array]:
        """Returns the key for the next try, a task, and whether that task is held out."""
        key, command_key, target_key = jax.random.split(key, 3)
        task = Task(
            _permute_within(command_key, family.command_groups),
            _permute_within(target_key, family.target_groups),
        )
        return key, task, is_held_out(task, family)

    if parallel:
        _, keys = lax.scan(lambda key, _: (draw(key)[0], key), key, length=_PARALLEL_TRIES)
        _, tasks, rejected = jax.vmap(draw)(keys)
        return jax.tree.map(lambda x: x[rejected.argmin()], tasks)
    identity = Task(*(jnp.arange(np.size(groups)) for groups in family[:2]))
    start = key, identity, jnp.array(True)
    return lax.while_loop(lambda carry: carry[2], lambda carry: draw(carry[0]), start)[1]


def apply_task(task: Task, examples: Examples) -> Examples:
    """Renames the words and tokens of some examples, which keep their shapes.

    Args:
        task: The renaming, such as `sample_task` draws.
        examples: The examples to rename, with tokens of shape `(batch, time)`.

    Examples:
        >>> import jax.numpy as jnp
        >>> from compjax import datasets, meta
        >>> corpus = datasets.make_corpus([("a b b", "X")], [("a", "X")])
        >>> task = meta.Task(jnp.array([0, 2, 1]), jnp.arange(2))
        >>> corpus.decode(meta.apply_task(task, corpus.train))
        [(('b', 'a', 'a'), ('X',))]
    """
    chex.assert_rank(task, 1)

    def rename(permutation: Array, side: Sequences) -> Sequences:
        return side._replace(tokens=jnp.asarray(permutation)[side.tokens])

    return Examples(*map(rename, task, examples))
