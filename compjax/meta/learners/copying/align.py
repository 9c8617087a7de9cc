"""The learner `align`, which reads the words' meanings and roles directly from the support.

The support is the set of solved examples in an episode. A word's *meaning* is the target token that
it stands for, or nothing. Its *role* is a vector that says how it acts on other words.

Meanings come from co-occurrence. If every example with `dax` has `RED` in its target, and no other
word accounts for `RED`, then `dax` means `RED`. One example with `dax` and without `RED` rules that
out. This step has no weights, apart from the prior meanings that it starts from.

Roles come from a learned prior, plus a correction for the task. An LSTM reads each support command
together with a description of its target, such as how often each word's meaning occurs there. So it
can notice, for example, that a task has swapped `twice` and `thrice`.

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
from compjax.meta.learners.copying.lexicon import NOTHING, Meanings, Roles, TaskLexicon
from compjax.meta.learners.copying.model import CopyingLearner
from compjax.ops.lstm import LSTM

# A meaning loses this much log-probability for each example that has the word but not the token.
# That is more than any prior can make up for.
_CONTRADICTION = 20.0
# It loses up to this much for each example that has the token, but no word that means the token.
_UNEXPLAINED = 1.0
_LIKELIHOOD_WEIGHT = 3.0  # The evidence in favour of a meaning is multiplied by this.
_ROUNDS = 3
_STATE_GAIN = 3.0  # This scales up the LSTM's states, which are small at the start of training.
_MAX_CORRECTION = 4.0  # The unit is the standard deviation of the noise on roles.


class AlignAndCopy(CopyingLearner):
    """A learner that aligns the support's words with its tokens, and translates by copying.

    Each word has a meaning, which is a target token or nothing, and a role, which is a vector that
    says how it acts on other words. The learner infers both from the support. For a word `w`, a
    token `y` and the support's examples `e`:

    ```
    log p(w means y) = log prior(w means y) + sum_e evidence_e(w, y) + const
    evidence_e = -20                                            if e has w and lacks y
               = -3 (log P(e would have y without w) + 0.07)    if e has both
               = -P(no word of e means y)                       if e has y and lacks w
    role_w = prior role_w + 4 tanh(MLP(biLSTM states, pooled over the occurrences of w))
    ```

    The evidence about one word depends on what the other words mean. So it is computed three times,
    each time from the previous round's meanings. The most likely meanings and the roles then go to
    a pointer network, which writes the target by copying meanings. The loss penalizes a correction
    to a role twice as much as a prior role, so corrections stay at zero unless the tasks need them.

    The design builds on Akyürek and Andreas 2021, *Lexicon Learning for Few Shot Sequence
    Modeling*, and on Li et al. 2019, *Compositional Generalization for Primitive Substitutions*.

    Attributes:
        command_vocabulary: The number of ids in commands, including the id that ends a line.
        target_vocabulary: The number of ids in targets, including the id that ends a line.
        width: The size of hidden states.
        layers: The number of layers in each LSTM of the pointer network.
        role_size: The size of a word's role vector.
        role_penalty: The weight of the penalty on the norms of the roles.
        support_loss: Whether the support's examples also count as queries in the loss.
        kernels: The implementation of the layers: `auto`, `tuned`, `fused` or `plain`.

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

    def infer(self, prior: TaskLexicon, support: Examples) -> tuple[Meanings, Roles]:
        """Returns the one-hot meaning of each word, and the correction to add to its prior role."""
        words, lengths = support.commands
        meanings = align(prior.meanings, support)
        features = _target_features(prior._replace(meanings=meanings), support)
        inputs = jnp.concatenate([prior.roles[words] / lexicon.PRIOR_GAIN, features], axis=2)
        states = self.reader(inputs, lengths).steps
        # Each word gets a weighted mean of the states at its occurrences. The first unit of a state
        # sets the weight, because some occurrences are more informative than others.
        weights = jnp.exp(_STATE_GAIN * states[..., :1])
        total = jnp.zeros((self.command_vocabulary, 1)).at[words].add(weights)
        pooled = jnp.zeros((self.command_vocabulary, self.width)).at[words].add(weights * states)
        corrections = self.correction(_STATE_GAIN * pooled / jnp.maximum(total, 1e-6))
        # A word that the support lacks keeps its prior role.
        return meanings, jnp.where(total > 0, _MAX_CORRECTION * jnp.tanh(corrections), 0)


def align(prior: Meanings, support: Examples) -> Meanings:
    """Returns the most likely meaning of each word given the support, one-hot.

    The model is a noisy OR: a target has a token if any word of its command means that token, or
    else by chance, at the token's base rate. `AlignAndCopy` gives the equations.
    """
    commands = support.commands.tokens
    has_word = lexicon.bags_of_words(support.commands, prior.shape[0])
    has_token = lexicon.bags_of_words(support.targets, prior.shape[1])
    not_by_chance = 1 - lexicon.base_rates(has_token)[None]

    def revise(_: Array, meanings: Array) -> Array:
        # These are the log-probabilities that a token is not meant by a given word, that it is
        # meant by no word of an example, and that it is meant by no word except perhaps word t.
        log_not_meant = jnp.log1p(-lexicon.ALMOST_ONE * meanings)  # (words, tokens)
        log_no_word = has_word @ log_not_meant  # (examples, tokens)
        log_no_other = jnp.minimum(log_no_word[:, None] - log_not_meant[commands], 0)

        # An example that has the word speaks for each of its tokens, the more so the less likely
        # the token would be there anyway. It speaks against every token that it lacks.
        log_there_anyway = jnp.log1p(-not_by_chance * jnp.exp(log_no_other))
        in_favour = -_LIKELIHOOD_WEIGHT * (log_there_anyway + lexicon.MEANING_COST)
        by_occurrence = jnp.where(has_token[:, None], in_favour, -_CONTRADICTION)
        by_occurrence /= _occurrences(support.commands)[..., None]  # Each example counts once.

        # An example that lacks the word speaks against each of its tokens that no word explains.
        unexplained = (1 - has_word).T @ (has_token * jnp.exp(log_no_word))
        evidence = (-_UNEXPLAINED * unexplained).at[commands].add(by_occurrence)
        evidence = evidence.at[:, NOTHING].set(0)  # All evidence is relative to meaning nothing.
        return jax.nn.softmax(jnp.log(prior) + evidence)

    return lexicon.most_likely(lax.fori_loop(0, _ROUNDS, revise, prior))


def _occurrences(commands: Sequences) -> Int[Array, "examples time"]:
    """Returns how often the word at each position occurs in its command."""
    return (commands.tokens[:, None] == commands.tokens[..., None]).sum(axis=2)


def _running_mean(values: Array, weights: Array, reverse: bool) -> Array:
    """Returns the weighted mean up to each position, or from each position on if `reverse`."""
    total, weight = (lax.cumsum(x, 1, reverse) for x in (values * weights, weights))
    return total / jnp.maximum(weight, 1)


def _target_features(
    posterior: TaskLexicon, support: Examples
) -> Float[Array, "examples time features"]:
    """Describes how each word of each support command shows up in that command's target.

    The constant factors and offsets bring each feature to a range of about -1 to 1.
    """
    commands, targets = support
    word_tokens, matches = posterior.match(support)
    positions = (jnp.arange(matches.shape[2])[None] + 0.5) / targets.lengths[:, None]
    count, has_meaning = matches.sum(axis=2), word_tokens.sum(axis=2)
    occurrences = _occurrences(commands)
    # The mean position of the word's token runs from -0.5 at the target's start to 0.5 at its end.
    position = (matches * (positions[:, None] - 0.5)).sum(axis=2) / jnp.maximum(count, 1)
    of_later_words = _running_mean(position, has_meaning, reverse=True)
    of_earlier_words = _running_mean(position, has_meaning, reverse=False)
    features = [
        2 * has_meaning - 1,
        count / occurrences / 2,  # how often its token is in the target, per occurrence of the word
        2 * jnp.log(jnp.maximum(count / occurrences, 1)),  # the same count on a log scale
        2 * has_meaning * (occurrences - 1),  # how many other occurrences share that count
        6 * position,
        6 * (of_later_words - of_earlier_words),  # negative if the target swaps the word's sides
        jnp.broadcast_to(jnp.log(targets.lengths)[:, None] - 2, count.shape),
        commands.tokens == END,
    ]
    return jnp.stack(features, axis=2)
