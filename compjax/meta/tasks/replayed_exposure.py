"""Finds the test items that one training actually saw, by drawing its episodes again.

The module `exposure` computes what a family of tasks could show. A single training draws only some
of the family's episodes, and so may see far less.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Int

from compjax.datasets.text.corpus import Examples
from compjax.meta.tasks.episodes import Episode
from compjax.ops.batching import map_over
from compjax.ops.rows import find_rows


class Catalogue(NamedTuple):
    """The distinct commands, targets or pairs of the test set.

    Attributes:
        items: The distinct items, in lexicographic order.
        item_of_line: The index in `items` for each test line.
    """

    items: Int[ArrayLike, "items size"]
    item_of_line: Int[ArrayLike, " lines"]


Catalogues = dict[str, Catalogue]


def make_catalogues(test: Examples) -> Catalogues:
    """Returns the catalogues of a test set's commands, targets and pairs.

    A pair is represented by the index of its command and the index of its target.
    """

    def catalogue(rows: ArrayLike) -> Catalogue:
        items, item_of_line = np.unique(np.asarray(rows), axis=0, return_inverse=True)
        return Catalogue(items, item_of_line.ravel().astype(np.int32))

    commands, targets = (catalogue(side.tokens) for side in test)
    pairs = catalogue(np.stack([commands.item_of_line, targets.item_of_line], axis=1))
    return {"commands": commands, "targets": targets, "pairs": pairs}


def replay(
    episode: Callable[[Array], Episode], count: int, catalogues: Catalogues, at_once: int = 1
) -> dict[str, Bool[Array, " items"]]:
    """Returns whether each test item appears in some support or query of a training.

    Args:
        episode: A function that draws the episode with a given number.
        count: The number of episodes in the training.
        catalogues: The test items to look for.
        at_once: The number of episodes to draw in parallel.
    """

    def find(name: str, rows: Array) -> Array:
        """Returns each row's index in a catalogue, or an index past the end if it is absent."""
        size = np.shape(catalogues[name].items)[1]
        # Every test sequence ends in padding, so a longer row matches none after it is cut.
        rows = jnp.pad(rows, ((0, 0), (0, max(0, size - rows.shape[1]))))[:, :size]
        return find_rows(catalogues[name].items, rows)

    def items_of(number: Array) -> dict[str, Array]:
        commands, targets = Examples.followed_by(*episode(number))
        found = {
            "commands": find("commands", commands.tokens),
            "targets": find("targets", targets.tokens),
        }
        found["pairs"] = find("pairs", jnp.stack([found["commands"], found["targets"]], axis=1))
        return found

    def mark_seen(batch: Array, seen: dict[str, Array]) -> dict[str, Array]:
        found = map_over(items_of, jnp.minimum(batch * at_once + jnp.arange(at_once), count - 1))
        return {name: seen[name].at[found[name]].set(True, mode="drop") for name in seen}

    unseen = {name: jnp.zeros(np.shape(each.items)[0], bool) for name, each in catalogues.items()}
    return lax.fori_loop(0, math.ceil(count / at_once), mark_seen, unseen)
