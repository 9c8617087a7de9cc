"""Whether two logical forms say the same, whatever their conjuncts' order and variables' names."""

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
_ROUNDS = 32  # more than the longest path between two variables in any of the benchmarks
_BATCH = 256


def token_kinds(vocabulary: Sequence[str]) -> np.ndarray:
    """For each id, what `equivalent_forms` takes it for, in the notation of COGS's relatives.

    Numbers are variables, and `AND` and `;` part conjuncts.

    Args:
        vocabulary: The token with the id `i` is entry `i - 1`.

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
    """A hash of two numbers."""
    x = x.astype(jnp.uint32) * np.uint32(0x9E3779B9) + y.astype(jnp.uint32) + np.uint32(1)
    return scramble(x)


def _signature(tokens: Int[Array, " time"], kinds: Int[Array, " ids"]) -> UInt32[Array, ""]:
    places, kind = jnp.arange(len(tokens)), kinds[tokens]
    ends, is_variable = kind == SEPARATOR, kind == VARIABLE
    conjunct = jnp.cumsum(ends) - ends
    within = places - lax.cummax(jnp.where(ends, places, -1))
    variable = ((tokens[:, None] == tokens[None]) & is_variable[None]).argmax(axis=1)

    def add_up(values: Array, groups: Array, where: Array) -> Array:
        return jax.ops.segment_sum(jnp.where(where, values, 0), groups, len(tokens))[groups]

    def conjuncts(colours: Array) -> Array:
        return add_up(_mix(colours, within), conjunct, ~ends)

    def refine(_: Array, colours: Array) -> Array:
        uses = add_up(_mix(conjuncts(colours), within), variable, is_variable)
        return jnp.where(is_variable, uses, colours)

    colours = _mix(jnp.where(is_variable, END, tokens), jnp.zeros_like(tokens))
    hashes = conjuncts(lax.fori_loop(0, _ROUNDS, refine, colours))
    closes = ends & (places <= (tokens != END).sum())
    return _mix(hashes, hashes).sum(where=closes)


def equivalent_forms(
    predicted: Int[Array, "queries limit"],
    targets: Int[Array, "queries time"],
    kinds: Int[ArrayLike, " ids"],
) -> Bool[Array, " queries"]:
    """Returns whether two forms have the same conjuncts, in any order, under some renaming.

    This is a kernel for `jit`. The benchmarks' official metrics, on text, are in `compjax.scoring`.

    Each variable is coloured by the conjuncts that it stands in, round after round, and the
    conjuncts' hashes are compared (Weisfeiler and Leman 1968). That is exact for trees, and for any
    form whose variables are all used differently. A repeated conjunct counts twice.

    Args:
        predicted: Tokens of shape `(queries, limit)`, ended and padded with 0.
        targets: The same, of shape `(queries, time)`.
        kinds: From `token_kinds`.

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
