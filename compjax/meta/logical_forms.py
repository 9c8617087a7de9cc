"""Compares logical forms, ignoring the order of their conjuncts and the names of their variables.

For example, `cat ( 1 ) AND dog ( 2 )` is equivalent to `dog ( 7 ) AND cat ( 3 )`.
"""

from collections.abc import Sequence

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Int, UInt32

from compjax.datasets.text.pairs import END
from compjax.ops.dropout import scramble

CONSTANT, VARIABLE, SEPARATOR = range(3)
_ROUNDS = 32  # This exceeds the longest path between two variables in any of the benchmarks.
_BATCH = 256


def token_kinds(vocabulary: Sequence[str]) -> np.ndarray:
    """Classifies each token id as a constant (0), a variable (1) or a separator (2).

    It assumes the notation of the COGS family of benchmarks, in which numbers are variables, and
    `AND` and `;` separate conjuncts. The id 0, which ends a sequence, counts as a separator.
    `equivalent_forms` takes the result.

    Args:
        vocabulary: The target tokens. The token with the id `i` is entry `i - 1`.

    Examples:
        >>> from compjax import meta
        >>> meta.token_kinds(["cat", "3", "AND"]).tolist()
        [2, 0, 1, 2]
    """
    kinds = [
        VARIABLE if token.isdecimal() else SEPARATOR if token in ("AND", ";") else CONSTANT
        for token in vocabulary
    ]
    return np.array([SEPARATOR, *kinds], np.int32)


def _mix(x: Array, y: Array) -> UInt32[Array, "..."]:
    """Hashes two arrays of integers together, element by element."""
    x = x.astype(jnp.uint32) * np.uint32(0x9E3779B9) + y.astype(jnp.uint32) + np.uint32(1)
    return scramble(x)


def _signature(tokens: Int[Array, " time"], kinds: Int[Array, " ids"]) -> UInt32[Array, ""]:
    """Hashes a form so that the order of its conjuncts and the names of its variables are lost."""
    positions, kind = jnp.arange(len(tokens)), kinds[tokens]
    is_separator, is_variable = kind == SEPARATOR, kind == VARIABLE
    conjunct = jnp.cumsum(is_separator) - is_separator
    position_in_conjunct = positions - lax.cummax(jnp.where(is_separator, positions, -1))
    # A variable is identified by the position of its first occurrence.
    variable = ((tokens[:, None] == tokens[None]) & is_variable[None]).argmax(axis=1)

    def group_sums(values: Array, groups: Array, where: Array) -> Array:
        """Gives each position the sum of the selected values in its group."""
        return jax.ops.segment_sum(jnp.where(where, values, 0), groups, len(tokens))[groups]

    def conjunct_hashes(colours: Array) -> Array:
        return group_sums(_mix(colours, position_in_conjunct), conjunct, ~is_separator)

    def refine(_: Array, colours: Array) -> Array:
        """Recolours each variable by the conjuncts that it appears in, and by where it appears."""
        uses = _mix(conjunct_hashes(colours), position_in_conjunct)
        return jnp.where(is_variable, group_sums(uses, variable, is_variable), colours)

    # At first all variables have the same colour, and each constant has its own.
    colours = _mix(jnp.where(is_variable, END, tokens), jnp.zeros_like(tokens))
    hashes = conjunct_hashes(lax.fori_loop(0, _ROUNDS, refine, colours))
    # Each conjunct is counted once, at the separator or the end token that closes it.
    closes_conjunct = is_separator & (positions <= (tokens != END).sum())
    return _mix(hashes, hashes).sum(where=closes_conjunct)


def equivalent_forms(
    predicted: Int[Array, "queries limit"],
    targets: Int[Array, "queries time"],
    kinds: Int[ArrayLike, " ids"],
) -> Bool[Array, " queries"]:
    """Returns whether two forms have the same conjuncts, in any order, after renaming variables.

    It works on ids, under `jit`. The benchmarks' official metrics work on text, and are in
    `compjax.scoring`.

    The algorithm is colour refinement (Weisfeiler and Leman 1968). In each round, every variable
    gets a new colour, which is a hash of the conjuncts that it appears in. The two forms' conjuncts
    are then compared by their hashes. This is exact for trees, and for any form in which no two
    variables are used alike. A repeated conjunct counts twice, and a prediction that does not end
    is wrong.

    Args:
        predicted: The predicted tokens, of shape `(queries, limit)`, ended and padded with 0.
        targets: The right tokens, of shape `(queries, time)`, ended and padded likewise.
        kinds: The kind of each token id, from `token_kinds`.

    Examples:
        >>> import jax.numpy as jnp
        >>> from compjax import meta
        >>> kinds = meta.token_kinds(["cat", "dog", "AND", "1", "2"])
        >>> predicted = jnp.array([[2, 4, 3, 1, 5, 0], [1, 4, 3, 2, 4, 0]])
        >>> meta.equivalent_forms(predicted, jnp.array([[1, 4, 3, 2, 5, 0]] * 2), kinds).tolist()
        [True, False]
    """
    chex.assert_shape([predicted, targets], (len(targets), None))
    first, second = (
        lax.map(lambda row: _signature(row, jnp.asarray(kinds)), jnp.asarray(x), batch_size=_BATCH)
        for x in (predicted, targets)
    )
    return (first == second) & (predicted[:, -1] == END)
