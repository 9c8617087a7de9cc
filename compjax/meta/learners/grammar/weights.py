"""Latent subcategories of a grammar's categories, and the inside algorithm that trains them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

_GAIN = 20.0  # a logit over its parameter, so that one learning rate suits these and a network
_SPREAD = 0.5  # of the initial logits


class Trees(NamedTuple):
    """Derivations, each a row of nodes with the root first and every node before its children."""

    rules: Int[ArrayLike, "*batch nodes"]  # -1 pads a row
    parents: Int[ArrayLike, "*batch nodes"]  # places in the row
    slots: Int[ArrayLike, "*batch nodes"]  # which each node fills; the root fills slot 0


class RuleTable(NamedTuple):
    categories: Int[ArrayLike, " rules"]  # each less than the number of rules plus one
    uses: Float[ArrayLike, " rules"]
    tied: Int[ArrayLike, " rules"]  # the rule whose subcategories it shares: mostly itself


class Weights(NamedTuple):
    """Parameters; or from `distributions`, `q(k | rule)` and `p(filler's k | slot, rule's k)`."""

    rules: Float[Array, "rules k"]
    slots: Float[Array, "slots k k"]


def init_weights(key: PRNGKeyArray, rules: int, slots: int, subcategories: int) -> Weights:
    shapes = (rules, subcategories), (slots, subcategories, subcategories)
    each = zip(jax.random.split(key), shapes, strict=True)
    return Weights(*(jax.random.normal(key, shape) * _SPREAD / _GAIN for key, shape in each))


def distributions(weights: Weights, table: RuleTable) -> Weights:
    return Weights(*(jax.nn.softmax(_GAIN * x) for x in (weights.rules[table.tied], weights.slots)))


def inside(weights: Weights, table: RuleTable, trees: Trees) -> Float[Array, " batch"]:
    """The log-probability of each derivation, summed over the subcategories of all its nodes.

    ```
    p(rule | k) = uses(rule) q(k | rule) / the sum of that over the rule's category
    inside(node, k) = p(rule | k) prod_slots sum_k' p(k' | slot, k) inside(filler, k')
    ```

    Args:
        weights: From `Grammar.init`.
        table: `Grammar.table`.
        trees: Rows of `Grammar.trees`.

    Examples:
        >>> import jax
        >>> from compjax import meta
        >>> grammar = meta.induce_grammar([("dax", "RED"), ("dax twice", "RED RED")])
        >>> weights = grammar.init(jax.random.key(0))
        >>> jax.jit(meta.inside)(weights, grammar.table, grammar.trees).shape
        (2,)
    """
    uses = jnp.asarray(table.uses)[:, None] * distributions(weights, table).rules + 1e-20
    totals = jax.ops.segment_sum(uses, table.categories, len(uses) + 1)

    def of_tree(rules: Array, parents: Array, slots: Array) -> Array:
        log_moves = jax.nn.log_softmax(_GAIN * weights.slots[slots])
        log_rules = jnp.log(uses[rules] / totals[jnp.asarray(table.categories)[rules]])

        def pass_up(below: Array, node: tuple[Array, ...]) -> tuple[Array, None]:
            place, parent, move, is_real = node
            message = jax.nn.logsumexp(move + below[place][None], axis=1)
            return below.at[parent].add(jnp.where(is_real, message, 0)), None

        nodes = jnp.arange(len(rules)), parents, log_moves, rules >= 0
        below, _ = lax.scan(pass_up, log_rules, tuple(x[1:] for x in nodes), reverse=True)
        return jax.nn.logsumexp(log_moves[0, 0] + below[0])

    return jax.vmap(of_tree)(*map(jnp.asarray, trees))
