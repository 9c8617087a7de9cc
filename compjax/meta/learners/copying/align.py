"""A memory-based learner, which aligns the support's words with its tokens, and copies.

The constants were chosen on validation splits of SCAN's training lines.
"""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from compjax.datasets.text.corpus import Examples, Sequences
from compjax.datasets.text.pairs import END
from compjax.meta.learners.copying import lexicon
from compjax.meta.learners.copying.layers import MLP
from compjax.meta.learners.copying.lexicon import NOTHING, Lexicon, Meanings
from compjax.meta.learners.copying.model import CopyingLearner, Roles
from compjax.ops.lstm import LSTM

_CONTRADICTION = 20.0  # in log-probability: more than any prior meaning can make up
_STRAY = 1.0  # the same, for an example in which a token stands without any word that means it
_TRUST = 3.0  # the power of the likelihood
_ROUNDS = 3
_STATE_GAIN = 3.0  # an LSTM's states start small
_LARGEST_CORRECTION = 4.0  # in standard deviations of the noise on roles


class AlignAndCopy(CopyingLearner):
    """Finds meanings by Bayes' rule, reads corrections to roles from the support, and copies.

    For a word `w`, a token `y` and the support's examples `e`:

    ```
    log p(y | w) = log prior(y | w) + sum_e evidence_e(w, y) + const
    evidence_e = -20                                       if e has w and lacks y
               = -3 (log P(y in e without w) + 0.07)       if e has both
               = -P(no word of e means y)                  if e has y and lacks w
    role_w = prior role_w + 4 tanh(MLP(pooled biLSTM states at the places of w))
    ```

    Each of three rounds takes the other words' meanings from the round before. The lexicon goes to
    a translator that points and copies. Corrections cost twice what prior roles do, so they stay at
    zero unless tasks differ. It builds on Akyürek and Andreas 2021, *Lexicon Learning for Few Shot
    Sequence Modeling*, and Li et al. 2019, *Compositional Generalization for Primitive
    Substitutions*.

    Attributes:
        command_vocabulary: The number of ids in commands, counting the end.
        target_vocabulary: The same for targets.
        width: The size of hidden states.
        layers: Of the translator's LSTMs.
        role_size: The units that say what a word does.
        role_penalty: The weight of a role's length in the loss.
        support_loss: Whether the loss queries the support's examples too.
        kernels: `auto`, `tuned`, `fused` or `plain`.

    Examples:
        >>> import compjax, jax
        >>> lines = [("dax", "RED"), ("wif", "BLUE"), ("wif dax", "BLUE RED")]
        >>> corpus = compjax.datasets.make_corpus(lines, lines)
        >>> model = compjax.meta.AlignAndCopy(*corpus.sizes, width=4, kernels="plain")
        >>> infer = jax.jit(lambda key, x: model.init_with_output(key, x, method="posterior")[0])
        >>> meanings = infer(jax.random.key(0), corpus.train).meanings.argmax(axis=1)
        >>> [corpus.target_vocabulary[token - 1] for token in meanings[1:]]
        ['RED', 'BLUE']
    """

    correction_cost: ClassVar[float] = 2.0

    def setup(self) -> None:
        super().setup()
        self.reader = LSTM(self.width, bidirectional=True, kernels=self.kernels)
        self.correction = MLP(self.width, self.role_size)

    def infer(self, prior: Lexicon, support: Examples) -> tuple[Meanings, Roles]:
        words, lengths = support.commands
        meanings = align(prior.meanings, support)
        features = _features(prior._replace(meanings=meanings), support)
        inputs = jnp.concatenate([prior.roles[words] / lexicon.GAIN, features], axis=2)
        states = self.reader(inputs, lengths).steps
        weights = jnp.exp(_STATE_GAIN * states[..., :1])  # some occurrences tell more than others
        total = jnp.zeros((self.command_vocabulary, 1)).at[words].add(weights)
        pooled = jnp.zeros((self.command_vocabulary, self.width)).at[words].add(weights * states)
        corrections = self.correction(_STATE_GAIN * pooled / jnp.maximum(total, 1e-6))
        return meanings, jnp.where(total > 0, _LARGEST_CORRECTION * jnp.tanh(corrections), 0)


def align(prior: Meanings, support: Examples) -> Meanings:
    """Each word's most likely meaning given the support."""
    words, tokens = map(lexicon.bags_of_words, support, prior.shape)
    commands, not_by_chance = support.commands.tokens, 1 - lexicon.base_rates(tokens)[None]

    def revise(_: Array, meanings: Array) -> Array:
        # Log-probabilities that a token is not meant: by a word, by any of an example's, by others.
        not_meant = jnp.log1p(-lexicon.ALMOST_ONE * meanings)
        by_none = words @ not_meant
        by_no_other = jnp.minimum(by_none[:, None] - not_meant[commands], 0)
        explained = jnp.log1p(-not_by_chance * jnp.exp(by_no_other))
        credit = -_TRUST * (explained + lexicon.MEANING_COST)
        evidence = jnp.where(tokens[:, None], credit, -_CONTRADICTION)
        evidence /= _repeats(support.commands)[..., None]
        strays = (1 - words).T @ (tokens * jnp.exp(by_none))
        evidence = (-_STRAY * strays).at[commands].add(evidence).at[:, NOTHING].set(0)
        return jax.nn.softmax(jnp.log(prior) + evidence)

    return lexicon.most_likely(lax.fori_loop(0, _ROUNDS, revise, prior))


def _repeats(commands: Sequences) -> Int[Array, "examples time"]:
    """How often each word stands in its own command."""
    return (commands.tokens[:, None] == commands.tokens[..., None]).sum(axis=2)


def _mean_so_far(values: Array, weights: Array, reverse: bool) -> Array:
    total, weight = (lax.cumsum(x, 1, reverse) for x in (values * weights, weights))
    return total / jnp.maximum(weight, 1)


def _features(posterior: Lexicon, support: Examples) -> Float[Array, "examples time features"]:
    """What the target shows of each word of the support. The factors bring each to about ±1."""
    commands, targets = support
    copied, meant = posterior.match(support)
    places = (jnp.arange(meant.shape[2])[None] + 0.5) / targets.lengths[:, None]
    count, has_meaning, repeats = meant.sum(axis=2), copied.sum(axis=2), _repeats(commands)
    place = (meant * (places[:, None] - 0.5)).sum(axis=2) / jnp.maximum(count, 1)
    later, earlier = (_mean_so_far(place, has_meaning, reverse) for reverse in (True, False))
    features = [
        2 * has_meaning - 1,
        count / repeats / 2,  # how often its meaning is in the target
        2 * jnp.log(jnp.maximum(count / repeats, 1)),
        2 * has_meaning * (repeats - 1),  # whether that count is shared with a repeat of it
        6 * place,  # where its meaning is
        6 * (later - earlier),  # whether the words on its two sides keep their order
        jnp.broadcast_to(jnp.log(targets.lengths)[:, None] - 2, count.shape),
        commands.tokens == END,
    ]
    return jnp.stack(features, axis=2)
