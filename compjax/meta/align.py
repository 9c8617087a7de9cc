"""A memory-based learner, which aligns the support's words with its tokens, and copies."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from compjax.data.pairs import END
from compjax.meta import glossary, layers
from compjax.meta.corpus import Examples, Sequences
from compjax.meta.episodes import Episode
from compjax.meta.glossary import NOTHING, Glossary
from compjax.meta.glossary_learner import GlossaryLearner

_CONTRADICTION = 20.0  # in nats: more than any usual meaning can make up
_STRAY = 1.0  # nats for an example in which a token stands without any word that means it
_TRUST = 3.0  # the power of the likelihood
_ROUNDS = 3
_CLUES = 8


def _repeats(commands: Sequences) -> Array:
    """How often each word stands in its own command."""
    return (commands.tokens[:, None] == commands.tokens[..., None]).sum(axis=2)


def align(prior: Float[Array, "words tokens"], support: Examples) -> Float[Array, "words tokens"]:
    """Each word's meaning given the support, by Bayes' rule.

    An example with the word and without the token rules the pair out. One with both speaks for it,
    and one with the token alone against it, as far as other words do not account for the token.
    Each round takes their meanings from the round before.
    """
    words, tokens = map(glossary.presence, support, prior.shape)
    commands, unlucky = support.commands.tokens, 1 - glossary.by_chance(tokens)[None]

    def revise(_: Array, meanings: Array) -> Array:
        unmeant = jnp.log1p(-0.999 * meanings)
        by_none = words @ unmeant
        by_no_other = jnp.minimum(by_none[:, None] - unmeant[commands], 0)
        credit = -_TRUST * (jnp.log1p(-unlucky * jnp.exp(by_no_other)) + glossary.CLAIM)
        evidence = jnp.where(tokens[:, None], credit, -_CONTRADICTION)
        evidence /= _repeats(support.commands)[..., None]
        strays = (1 - words).T @ (tokens * jnp.exp(by_none))
        evidence = (-_STRAY * strays).at[commands].add(evidence).at[:, NOTHING].set(0)
        return jax.nn.softmax(jnp.log(prior) + evidence)

    return glossary.decide(lax.fori_loop(0, _ROUNDS, revise, prior))


def _mean_so_far(values: Array, weights: Array, reverse: bool) -> Array:
    total, weight = (lax.cumsum(x, 1, reverse) for x in (values * weights, weights))
    return total / jnp.maximum(weight, 1)


def _clues(found: Glossary, support: Examples) -> Float[Array, "examples time clues"]:
    """For each word of the support: whether, how often and where its meaning is in the target,
    and whether the words on its two sides keep their order there."""
    commands, targets = support
    copied, meant = found.match(support)
    places = (jnp.arange(meant.shape[2])[None] + 0.5) / targets.lengths[:, None]
    count, has_meaning = meant.sum(axis=2), copied.sum(axis=2)
    place = (meant * (places[:, None] - 0.5)).sum(axis=2) / jnp.maximum(count, 1)
    clues = [
        2 * has_meaning - 1,
        count / _repeats(commands) / 2,
        2 * jnp.log(jnp.maximum(count / _repeats(commands), 1)),
        2 * has_meaning * (_repeats(commands) - 1),
        6 * place,
        6 * (_mean_so_far(place, has_meaning, True) - _mean_so_far(place, has_meaning, False)),
        jnp.broadcast_to(jnp.log(targets.lengths)[:, None] - 2, count.shape),
        commands.tokens == END,
    ]
    return jnp.stack(clues, axis=2)


@dataclasses.dataclass(frozen=True)
class AlignAndCopy(GlossaryLearner):
    """Meanings come from `align`. A role is the word's usual one, plus a correction that an LSTM
    reads from the support. Corrections cost double, so they stay at zero unless tasks differ."""

    correction_cost: ClassVar[float] = 2.0

    def init(self, key: PRNGKeyArray, episode: Episode) -> PyTree:
        keys, spec = jax.random.split(key, 5), self.translator
        sizes = self.command_vocabulary, spec.target_vocabulary, spec.role_size
        return {
            "translator": spec.init(keys[0]),
            "usual": glossary.init(keys[1], *sizes),
            "reader": layers.init_lstm(keys[2], spec.role_size + _CLUES, spec.width, 1, 2),
            "correction": (
                layers.init_affine(keys[3], spec.width, spec.width),
                layers.init_affine(keys[4], spec.width, spec.role_size),
            ),
        }

    def infer(self, params: PyTree, usual: Glossary, support: Examples) -> Glossary:
        words, lengths = support.commands
        found = usual._replace(meanings=align(usual.meanings, support))
        inputs = jnp.concatenate([usual.roles[words] / glossary.GAIN, _clues(found, support)], 2)
        steps = layers.read(params["reader"], inputs, lengths, tuned=self.translator.tuned)[0]
        weights = jnp.exp(3 * steps[..., :1])  # some occurrences tell more than others
        total = jnp.zeros((len(usual.roles), 1)).at[words].add(weights)
        pooled = jnp.zeros((len(usual.roles), steps.shape[2])).at[words].add(weights * steps)
        corrections = layers.head(params["correction"], 3 * pooled / jnp.maximum(total, 1e-6))
        return found._replace(roles=jnp.where(total > 0, 4 * jnp.tanh(corrections), 0))
