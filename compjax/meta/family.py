"""Families of tasks. A task is one permutation of command words and one of target tokens."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Int, PRNGKeyArray

from compjax.config.meta import HoldOut
from compjax.errors import InputError

NO_MEANING = -1


class Task(NamedTuple):
    """The id that each id becomes."""

    commands: Int[Array, " words"]
    targets: Int[Array, " tokens"]


class Family(NamedTuple):
    """Which words may trade places, and which tasks are held out. All of it is data.

    A task is held out when it maps `lexicon` onto itself and moves nothing else. With an empty
    lexicon, that is the identity alone.
    """

    command_groups: Int[ArrayLike, " words"]  # words with one group id are permuted together
    target_groups: Int[ArrayLike, " tokens"]
    lexicon: Int[ArrayLike, " words"]  # each word's token, or NO_MEANING
    holds_out: Bool[ArrayLike, ""]


def make_family(
    sizes: tuple[int, int],
    command_groups: Sequence[Sequence[int]],
    target_groups: Sequence[Sequence[int]],
    lexicon: Mapping[int, int],
    hold_out: HoldOut,
) -> Family:
    """Builds a family from disjoint groups of ids and a one-to-one lexicon, outside any trace."""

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
    """The exact number of tasks that training can draw."""
    commands, targets, lexicon = (np.asarray(part).tolist() for part in family[:3])

    def permutations(groups: Sequence[object]) -> int:
        return math.prod(math.factorial(size) for size in Counter(groups).values())

    # A held-out task permutes the entries whose words share a group and whose tokens do too.
    entries = [(commands[w], targets[t]) for w, t in enumerate(lexicon) if t != NO_MEANING]
    held_out = permutations(entries) if family.holds_out else 0
    return permutations(commands) * permutations(targets) - held_out


def is_held_out(task: Task, family: Family) -> Bool[Array, ""]:
    lexicon = jnp.asarray(family.lexicon)
    words, tokens = jnp.arange(task.commands.size), jnp.arange(task.targets.size)
    has_meaning = lexicon != NO_MEANING
    word_kept = jnp.where(
        has_meaning, lexicon[task.commands] == task.targets[lexicon], task.commands == words
    )
    is_meant = jnp.zeros(tokens.size, bool).at[lexicon].max(has_meaning)
    return word_kept.all() & (is_meant | (task.targets == tokens)).all() & family.holds_out


def _permute_within(key: PRNGKeyArray, groups: ArrayLike) -> Array:
    groups = jnp.asarray(groups)
    shuffled = jnp.lexsort((jax.random.bits(key, groups.shape), groups))
    return jnp.zeros_like(shuffled).at[jnp.argsort(groups)].set(shuffled)


def sample_task(key: PRNGKeyArray, family: Family) -> Task:
    """Draws uniformly from the tasks that are not held out.

    Those held out are a proper subgroup, so at most half of all draws are rejected.
    """

    def draw(carry: tuple[Array, Task, Array]) -> tuple[Array, Task, Array]:
        key, command_key, target_key = jax.random.split(carry[0], 3)
        task = Task(
            _permute_within(command_key, family.command_groups),
            _permute_within(target_key, family.target_groups),
        )
        return key, task, is_held_out(task, family)

    identity = Task(*(jnp.arange(np.size(groups)) for groups in family[:2]))
    return lax.while_loop(lambda carry: carry[2], draw, (key, identity, jnp.array(True)))[1]
