"""The learner `fit`, which fits the words' meanings and roles to the support by gradient descent.

The support is the set of solved examples in an episode. A word's *meaning* is the target token that
it stands for, or nothing. Its *role* is a vector that says how it acts on other words. Both start
from a learned prior, and are optimized anew in each episode while all weights stay fixed.

The meanings are fitted first, using only which words and tokens each example contains. The roles
are then fitted so that the translator (`translator.py`) reproduces the support's targets.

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
from compjax.meta.learners.copying.lexicon import NOTHING, Meanings, Roles, TaskLexicon
from compjax.meta.learners.copying.model import CopyingLearner

_MEANING_STEPS = 30
_MEANING_LEARNING_RATE = 0.7


class FitLatent(CopyingLearner):
    """A learner that fits a lexicon to the support by gradient descent, and translates by copying.

    The lexicon gives each word a meaning, which is a target token or nothing, and a role, which is
    a vector that says how it acts on other words. For the support's examples `e`:

    ```
    meanings = argmax of  sum_e log P(each word of e means a token of e, or nothing)
                              + log P(each token of e is meant by a word of e, or occurs by chance)
    d <- d - min(fit_rate, L / |grad L|^2) grad L      L is the translator's loss on the support
    role_w = prior role_w + d_w                        for each word w that means nothing
    ```

    The meanings take 30 steps of Adam from the prior. The corrections `d` start at zero, and take
    `fit_steps` gradient steps with Polyak's step size. The meta-gradient is of first order, which
    means that training does not differentiate through those steps. The design builds on Zintgraf et
    al. 2019, *Fast Context Adaptation via Meta-Learning*.

    The class has all the attributes of `AlignAndCopy`, and two more.

    Attributes:
        fit_steps: The number of gradient steps that fit the roles to each support.
        fit_rate: The largest learning rate in those steps.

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

    def infer(self, prior: TaskLexicon, support: Examples) -> tuple[Meanings, Roles]:
        """Returns the one-hot meaning of each word, and the correction to add to its prior role."""
        meanings, roles = fit_meanings(prior.meanings, support), lax.stop_gradient(prior.roles)
        if self.is_initializing():  # The translator has no weights yet.
            return meanings, jnp.zeros_like(roles)
        translator, weights = self.translator.unbind()
        weights = lax.stop_gradient(weights)
        is_fitted = meanings[:, [NOTHING]] > 0  # A word that means a token keeps its prior role.

        def loss(corrections: Array) -> Array:
            corrected = TaskLexicon(roles + jnp.where(is_fitted, corrections, 0), meanings)
            return translator.apply(weights, corrected, support, method="loss")  # type: ignore[return-value]

        # `eps` keeps the step finite when the support already fits and the gradient vanishes.
        optimizer = optax.polyak_sgd(self.fit_rate, eps=1e-9)
        fitted = optimize_latents(loss, jnp.zeros_like(roles), optimizer, self.fit_steps)
        return meanings, jnp.where(is_fitted, fitted.latents, 0)


def fit_meanings(prior: Meanings, support: Examples) -> Meanings:
    """Returns one-hot meanings under which the words of each example account for its tokens."""
    has_word = lexicon.bags_of_words(support.commands, prior.shape[0])
    has_token = lexicon.bags_of_words(support.targets, prior.shape[1])

    def loss(logits: Array) -> Array:
        meanings = jax.nn.softmax(logits)
        # A word is consistent with an example if it means one of the example's tokens, or nothing.
        p_consistent = has_token.at[:, NOTHING].set(1) @ meanings.T  # (examples, words)
        # A token is explained if some word of the example means it, or if it occurs by chance.
        p_no_word = jnp.exp(has_word @ jnp.log1p(-lexicon.ALMOST_ONE * meanings))
        p_explained = 1 - (1 - lexicon.base_rates(has_token)) * p_no_word  # (examples, tokens)
        log_likelihood = (has_word * jnp.log(p_consistent + 1e-9)).sum()
        log_likelihood += (has_token * jnp.log(p_explained)).sum()
        words_with_meaning = (has_word @ (1 - meanings[:, NOTHING])).sum()
        return lexicon.MEANING_COST * words_with_meaning - log_likelihood

    optimizer = optax.adam(_MEANING_LEARNING_RATE, b1=0.5, b2=0.7, eps=1e-4)
    fitted = optimize_latents(loss, jnp.log(prior), optimizer, _MEANING_STEPS)
    return lexicon.most_likely(fitted.latents)
