"""A gradient-based learner, which fits the task's lexicon to the support as a latent.

The constants were chosen on validation splits of SCAN's training lines.
"""

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array

from compjax.datasets.text.corpus import Examples
from compjax.experiment import Scalar
from compjax.latents import optimize_latents
from compjax.meta.learners.copying import lexicon
from compjax.meta.learners.copying.lexicon import NOTHING, Lexicon, Meanings
from compjax.meta.learners.copying.model import CopyingLearner, Roles

_MEANING_STEPS, _MEANING_RATE = 30, 0.7


class FitLatent(CopyingLearner):
    """Fits the lexicon to the support by gradient descent, from the prior, and copies.

    ```
    meanings = argmax of  sum_e log P(e's words mean tokens of e) + log P(e's tokens are meant)
    d <- d - min(fit_rate, L / |grad L|^2) grad L      L: the translator's loss on the support
    role_w = prior role_w + d_w                        for each word w that means no token
    ```

    The meanings take 30 steps of Adam, and the roles `fit_steps` Polyak steps. The meta-gradient is
    of first order. It builds on Zintgraf et al. 2019, *Fast Context Adaptation via Meta-Learning*.

    Attributes:
        fit_steps: The gradient steps on the roles, for each support.
        fit_rate: The largest learning rate in those. The other attributes are `AlignAndCopy`'s.

    Examples:
        >>> import compjax, jax
        >>> corpus = compjax.datasets.make_corpus([("dax", "RED")], [("dax twice", "RED RED")])
        >>> episode = compjax.Episode(corpus.train, corpus.test)
        >>> model = compjax.meta.FitLatent(*corpus.sizes, width=4, kernels="plain")
        >>> variables = jax.eval_shape(model.init, jax.random.key(0), episode)
        >>> jax.eval_shape(model.apply, variables, episode).shape
        (1, 3, 2)
    """

    support_loss: bool = False
    fit_steps: int = 2
    fit_rate: Scalar = 30.0

    def infer(self, prior: Lexicon, support: Examples) -> tuple[Meanings, Roles]:
        meanings, roles = fit_meanings(prior.meanings, support), lax.stop_gradient(prior.roles)
        if self.is_initializing():  # the translator has no weights yet
            return meanings, jnp.zeros_like(roles)
        translator, weights = self.translator.unbind()
        weights = lax.stop_gradient(weights)
        is_free = meanings[:, [NOTHING]] > 0  # a word with a token keeps its prior role

        def loss(change: Array) -> Array:
            tried = Lexicon(roles + jnp.where(is_free, change, 0), meanings)
            return translator.apply(weights, tried, support, method="loss")  # type: ignore[return-value]

        optimizer = optax.polyak_sgd(self.fit_rate, eps=1e-9)  # a support that fits moves nothing
        change = optimize_latents(loss, jnp.zeros_like(roles), optimizer, self.fit_steps).latents
        return meanings, jnp.where(is_free, change, 0)


def fit_meanings(start: Meanings, support: Examples) -> Meanings:
    """Meanings under which an example's words mean its tokens, and no others."""
    words, tokens = map(lexicon.bags_of_words, support, start.shape)

    def loss(logits: Array) -> Array:
        meanings = jax.nn.softmax(logits)
        borne_out = tokens.at[:, NOTHING].set(1) @ meanings.T
        not_meant = jnp.exp(words @ jnp.log1p(-lexicon.ALMOST_ONE * meanings))
        explained = 1 - (1 - lexicon.base_rates(tokens)) * not_meant
        likelihood = (words * jnp.log(borne_out + 1e-9)).sum() + (tokens * jnp.log(explained)).sum()
        return lexicon.MEANING_COST * (words @ (1 - meanings[:, NOTHING])).sum() - likelihood

    optimizer = optax.adam(_MEANING_RATE, b1=0.5, b2=0.7, eps=1e-4)
    fitted = optimize_latents(loss, jnp.log(start), optimizer, _MEANING_STEPS)
    return lexicon.most_likely(fitted.latents)
