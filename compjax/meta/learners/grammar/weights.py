"""The trainable weights of a grammar, and the probability that they give to a derivation.

Induced categories are coarse. One category may hold all verbs, although only some verbs take a
theme as their subject. So each category is split into latent *subcategories* `k`, as in Matsuzaki,
Miyao and Tsujii 2005. The weights describe two distributions:

- `q(k | rule)` says which subcategories a rule belongs to.
- `p(k' | slot, k)`, the *transition*, says which subcategory `k'` fills a slot, given that the
  slot's rule has the subcategory `k`.

Induction has already fixed the derivation of each training pair, and only the subcategories of its
nodes are hidden. `inside` sums over them. That sum is maximized by expectation maximization
(`estimation.py`), and gradient descent can continue from there.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

# A logit is this many times its parameter, so one learning rate suits these weights and a network.
_GAIN = 20.0
_INITIAL_STD = 0.5  # This is the standard deviation of the initial logits.


class Trees(NamedTuple):
    """Derivations as arrays. Each row lists the nodes of one derivation in preorder."""

    rules: Int[ArrayLike, "*batch nodes"]  # the number of each node's rule, or -1 on padding
    parents: Int[ArrayLike, "*batch nodes"]  # the index of each node's parent in the row
    slots: Int[ArrayLike, "*batch nodes"]  # the slot that each node fills, or 0 for the root


class RuleTable(NamedTuple):
    """The facts about each rule that `inside` needs.

    Attributes:
        categories: The rule's category, which is at most the number of rules.
        uses: How often the training derivations use the rule.
        tied: The rule whose `q(k | rule)` this rule shares, which is usually the rule itself.
    """

    categories: Int[ArrayLike, " rules"]
    uses: Float[ArrayLike, " rules"]
    tied: Int[ArrayLike, " rules"]


class Weights(NamedTuple):
    """The parameters of `q(k | rule)` and `p(k' | slot, k)`, or those distributions themselves."""

    rules: Float[Array, "rules k"]
    slots: Float[Array, "slots k k"]


def init_weights(key: PRNGKeyArray, rules: int, slots: int, subcategories: int) -> Weights:
    shapes = (rules, subcategories), (slots, subcategories, subcategories)
    each = zip(jax.random.split(key), shapes, strict=True)
    return Weights(*(jax.random.normal(key, shape) * _INITIAL_STD / _GAIN for key, shape in each))


def distributions(weights: Weights, table: RuleTable) -> Weights:
    """Turns the parameters into the probabilities `q(k | rule)` and `p(k' | slot, k)`."""
    return Weights(*(jax.nn.softmax(_GAIN * x) for x in (weights.rules[table.tied], weights.slots)))


def from_distributions(probabilities: Weights) -> Weights:
    """Returns parameters that `distributions` turns into these probabilities."""
    return Weights(*(jnp.log(x + 1e-12) / _GAIN for x in probabilities))


def inside(weights: Weights, table: RuleTable, trees: Trees) -> Float[Array, " batch"]:
    """Returns the log-probability of each derivation, summed over its nodes' subcategories.

    This is the inside algorithm on a fixed tree. Each node has a latent subcategory `k`. The
    weights give `q(k | rule)`, and the probability `p(k' | slot, k)` of the subcategory of the node
    that fills a slot.

    ```
    p(rule | k) = uses(rule) q(k | rule) / the sum of that over all rules of the same category
    inside(node, k) = p(rule | k) prod_slots sum_k' p(k' | slot, k) inside(filler, k')
    ```

    Args:
        weights: The parameters, as `Grammar.init` returns them.
        table: The grammar's `Grammar.table`.
        trees: The derivations, which are some or all rows of `Grammar.trees`.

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

    def tree_log_probability(rules: Array, parents: Array, slots: Array) -> Array:
        log_transitions = jax.nn.log_softmax(_GAIN * weights.slots[slots])
        log_rules = jnp.log(uses[rules] / totals[jnp.asarray(table.categories)[rules]])

        def pass_up(log_inside: Array, node: tuple[Array, ...]) -> tuple[Array, None]:
            index, parent, transition, is_real = node
            message = jax.nn.logsumexp(transition + log_inside[index][None], axis=1)
            return log_inside.at[parent].add(jnp.where(is_real, message, 0)), None

        # In reverse preorder, each node is finished before it passes its message to its parent.
        nodes = jnp.arange(len(rules)), parents, log_transitions, rules >= 0
        log_inside, _ = lax.scan(pass_up, log_rules, tuple(x[1:] for x in nodes), reverse=True)
        return jax.nn.logsumexp(log_transitions[0, 0] + log_inside[0])

    return jax.vmap(tree_log_probability)(*map(jnp.asarray, trees))
