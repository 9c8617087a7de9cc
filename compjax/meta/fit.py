"""A gradient-based learner, which fits the task's glossary to the support as a latent."""

import dataclasses

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from compjax.latents import optimize_latents
from compjax.meta import glossary
from compjax.meta.corpus import Examples
from compjax.meta.episodes import Episode
from compjax.meta.glossary import NOTHING, Glossary
from compjax.meta.glossary_learner import GlossaryLearner

_MEANING_STEPS, _MEANING_RATE = 30, 0.7


def fit_meanings(start: Float[Array, "words tokens"], support: Examples) -> Array:
    """Meanings under which an example's words mean its tokens, and no others."""
    words, tokens = map(glossary.presence, support, start.shape)

    def loss(logits: Array) -> Array:
        meanings = jax.nn.softmax(logits)
        borne_out = tokens.at[:, NOTHING].set(1) @ meanings.T
        unmeant = jnp.exp(words @ jnp.log1p(-0.999 * meanings))
        explained = 1 - (1 - glossary.by_chance(tokens)) * unmeant
        likelihood = (words * jnp.log(borne_out + 1e-9)).sum() + (tokens * jnp.log(explained)).sum()
        return glossary.CLAIM * (words @ (1 - meanings[:, NOTHING])).sum() - likelihood

    optimizer = optax.adam(_MEANING_RATE, b1=0.5, b2=0.7, eps=1e-4)
    fitted = optimize_latents(loss, jnp.log(start), optimizer, _MEANING_STEPS)
    return glossary.decide(fitted.latents)


@dataclasses.dataclass(frozen=True)
class FitLatent(GlossaryLearner):
    """Starts from the usual glossary. Fits its meanings to the support's bags of words, and then
    its roles through the translator. The meta-gradient is of first order."""

    steps: int
    rate: float

    def init(self, key: PRNGKeyArray, episode: Episode) -> PyTree:
        (first, second), spec = jax.random.split(key), self.translator
        sizes = self.command_vocabulary, spec.target_vocabulary, spec.role_size
        return {"translator": spec.init(first), "usual": glossary.init(second, *sizes)}

    def infer(self, params: PyTree, usual: Glossary, support: Examples) -> Glossary:
        fixed = lax.stop_gradient(params["translator"])
        start = Glossary(lax.stop_gradient(usual.roles), fit_meanings(usual.meanings, support))
        is_free = start.meanings[:, [NOTHING]]  # a word with a token keeps its usual role

        def loss(change: Array) -> Array:
            tried = start._replace(roles=start.roles + change * is_free)
            return self.translator.surprise(None, fixed, tried, support)

        optimizer = optax.polyak_sgd(self.rate, eps=1e-9)  # a support that fits moves nothing
        change = optimize_latents(loss, jnp.zeros_like(start.roles), optimizer, self.steps).latents
        return start._replace(roles=change * is_free)
