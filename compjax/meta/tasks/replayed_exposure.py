"""Which test items a training really met, found by drawing its episodes again."""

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
    """The distinct items of the test lines, in lexicographic order."""

    items: Int[ArrayLike, "items size"]
    of_line: Int[ArrayLike, " lines"]


Catalogues = dict[str, Catalogue]


def make_catalogues(test: Examples) -> Catalogues:
    """Of commands, targets and pairs. A pair is the numbers of its command and its target."""

    def catalogue(rows: ArrayLike) -> Catalogue:
        items, of_line = np.unique(np.asarray(rows), axis=0, return_inverse=True)
        return Catalogue(items, of_line.ravel().astype(np.int32))

    commands, targets = (catalogue(side.tokens) for side in test)
    pairs = catalogue(np.stack([commands.of_line, targets.of_line], axis=1))
    return {"commands": commands, "targets": targets, "pairs": pairs}


def replay(
    episode: Callable[[Array], Episode], count: int, catalogues: Catalogues, at_once: int = 1
) -> dict[str, Bool[Array, " items"]]:
    """Whether each item stands in the support or the queries of the first `count` episodes."""

    def find(name: str, rows: Array) -> Array:
        size = np.shape(catalogues[name].items)[1]
        # Every test sequence ends in padding, so a row that is cut short here equals none.
        rows = jnp.pad(rows, ((0, 0), (0, max(0, size - rows.shape[1]))))[:, :size]
        return find_rows(catalogues[name].items, rows)

    def items_of(step: Array) -> dict[str, Array]:
        commands, targets = Examples.followed_by(*episode(step))
        found = {
            "commands": find("commands", commands.tokens),
            "targets": find("targets", targets.tokens),
        }
        found["pairs"] = find("pairs", jnp.stack([found["commands"], found["targets"]], axis=1))
        return found

    def mark(turn: Array, met: dict[str, Array]) -> dict[str, Array]:
        found = map_over(items_of, jnp.minimum(turn * at_once + jnp.arange(at_once), count - 1))
        return {name: met[name].at[found[name]].set(True, mode="drop") for name in met}

    none = {name: jnp.zeros(np.shape(each.items)[0], bool) for name, each in catalogues.items()}
    return lax.fori_loop(0, -(-count // at_once), mark, none)
