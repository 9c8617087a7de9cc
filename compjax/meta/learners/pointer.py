"""A pointer that lets a network copy words of the command, even words that training never showed.

It follows CopyNet (Gu et al. 2016). One softmax covers the target tokens and the positions of the
command, and the probability of a word is the sum over all ways to write it.

A network with a pointer writes *output ids*. With `size` for the number of target ids, an id below
`size` is a target token, and the id `size + p` is the word at position `p` of the command. The
second kind is used only for a word that is not a target token, and `p` is its first position. For
example, if `call` is the target token 3, and the target vocabulary lacks `ada` and `or`, then the
words of `call ada or ada` have the output ids `3, size + 1, size + 2, size + 1`.

`copy_ids` gives, for each id of the command vocabulary, the id of the target token with the same
spelling, or 0 if there is none. An unknown word of a command is never taken for a target token,
because the network knows it only by its id.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from compjax.datasets.text.corpus import Examples, Sequences
from compjax.datasets.text.pairs import END
from compjax.meta.learners.decoding import Decoding
from compjax.ops.packing import take_rows

Contexts = Float[Array, "batch time width"]
States = Float[Array, "batch steps width"]
Positions = Bool[Array, "batch steps time"]
OutputIds = Int[Array, "batch time"]

_IMPOSSIBLE = -1e9  # This is the logit of an id that cannot be written.

# Training hides words in this share of the examples, and shows the others as they are.
_EXAMPLES_WITH_HIDING = 0.5
# These are the probabilities of hiding the rarest words, if the target has them and if it has not.
_HIDE_COPIED, _HIDE_OTHER = 0.8, 0.1


class History(NamedTuple):
    """Which positions of the command hold the words that the decoder has written, at each step.

    All unknown words have the same embedding, so the decoder's input alone cannot tell it which of
    them it has just written, or where to go on.
    """

    last: Positions  # the positions of the word that was written at the step before
    written: Positions  # the positions of all words written so far

    @property
    def following(self) -> Positions:
        """The positions that come directly after those of the last word."""
        return jnp.pad(self.last[..., :-1], ((0, 0), (0, 0), (1, 0)))

    @classmethod
    def under_teacher_forcing(
        cls, ids: OutputIds, previous: Int[Array, "batch steps"], visible: Positions | bool = True
    ) -> "History":
        """Returns the history at every step, given the output id that precedes each step.

        If a row holds several examples, `visible` marks the positions of each step's own command.
        """
        last = _positions_of(previous, ids) & visible
        return cls(last, jnp.cumsum(last, axis=1) > 0)

    @classmethod
    def in_decoding(cls, ids: OutputIds, now: Decoding) -> "History":
        """Returns the history at the current step of decoding."""
        written = _positions_of(now.output, ids).any(axis=1, keepdims=True)
        return cls(_positions_of(now.token[:, None], ids), written)


class Pointer(nn.Module):
    """The layers that a decoder needs to copy.

    With `c_p` for the encoding of position `p`, and `f` for the vector from which the decoder
    computes the logits of the target tokens, the score for copying position `p` is:

    ```
    (W f) · c_p / sqrt(width) + (V f) · [1; last_p; following_p; written_p]
    ```

    The three indicators are those of `History`. The term for `following_p` moves the pointer
    through a name of several unknown words, and the decoder turns it off where the name ends.
    """

    width: int

    def setup(self) -> None:
        self.reader = nn.Dense(self.width, use_bias=False)
        self.query, self.bonuses = nn.Dense(self.width), nn.Dense(4)

    def read(self, contexts: Contexts, history: History) -> States:
        """Returns a vector that tells the decoder about the word it last copied, and the next word.

        This is CopyNet's selective read. It is zero if the last token is not in the command.
        """
        count = jnp.maximum(history.last.sum(axis=-1, keepdims=True), 1)
        means = [(x / count) @ contexts for x in (history.last, history.following)]
        return self.reader(jnp.concatenate(means, axis=-1))

    def scores(
        self, features: States, contexts: Contexts, history: History, copyable: Positions
    ) -> Float[Array, "batch steps time"]:
        """Returns the score for copying each position, which is very low unless it is copyable."""
        scores = self.query(features) @ contexts.mT / math.sqrt(self.width)
        indicators = copyable, history.last, history.following, history.written
        for bonus, applies in zip(
            jnp.split(self.bonuses(features), 4, -1), indicators, strict=True
        ):
            scores += jnp.where(applies, bonus, 0)
        return jnp.where(copyable, scores, _IMPOSSIBLE)


class Choices(NamedTuple):
    """The scores for generating each target token and for copying each position of the command."""

    generate: Float[Array, "batch steps size"]
    copy: Float[Array, "batch steps time"]
    ids: OutputIds

    def logits(self) -> Float[Array, "batch steps outputs"]:
        """Returns the logit of each output id, which pools all the ways to write that id."""

        def pool(generate: Array, copy: Array, ids: Array) -> Array:
            own = jnp.concatenate([generate, jnp.full_like(copy, _IMPOSSIBLE)], axis=1)
            # Each column is shifted by its own maximum, so that no unlikely id underflows to zero.
            top = jax.lax.stop_gradient(own.at[:, ids].max(copy))
            return top + jnp.log(jnp.exp(own - top).at[:, ids].add(jnp.exp(copy - top[:, ids])))

        return jax.vmap(pool)(*self)

    def nll(self, targets: Int[Array, "batch steps"]) -> Float[Array, "batch steps"]:
        """Returns the cross-entropy of `logits` for these output ids, without building `logits`."""
        scores = jnp.concatenate([self.generate, self.copy], axis=-1)
        is_token = targets[..., None] == jnp.arange(self.generate.shape[-1])[None, None]
        is_right = jnp.concatenate([is_token, _positions_of(targets, self.ids)], axis=-1)
        right = jnp.where(is_right, scores, _IMPOSSIBLE)
        return jax.nn.logsumexp(scores, axis=-1) - jax.nn.logsumexp(right, axis=-1)


def output_ids(commands: Sequences, copy_ids: Sequence[int], size: int) -> OutputIds:
    """Returns the output id of the word at each position, and END where there is no word."""
    words = jnp.asarray(commands.tokens)
    tokens = take_rows(jnp.array(copy_ids), words)
    ids = jnp.where(tokens != END, tokens, size + _first_positions(words))
    return jnp.where(commands.valid & (words != END), ids, END)


def with_output_ids(targets: Sequences, ids: OutputIds, size: int) -> Sequences:
    """Replaces each `size + p` in the targets by the output id of the word at position `p`."""
    tokens = jnp.asarray(targets.tokens)
    copied = jax.vmap(take_rows)(ids, tokens - size)
    return targets._replace(tokens=jnp.where(copied != END, copied, tokens))


def hide_words(
    key: PRNGKeyArray, examples: Examples, copy_ids: Sequence[int], size: int
) -> Examples:
    """Turns some words into unknown words, in a command and in its target, for training.

    A hidden word is embedded as zeros, and the network can write it only by copying. Unknown words
    resemble rare words, so the probability of hiding a word is divided by the number of commands in
    the batch that contain it. Where a target copies anything, a few rare words that it does not
    copy are hidden too, or the network would learn to copy every unknown word.
    """
    commands, targets = examples
    words, ids = jnp.asarray(commands.tokens), output_ids(commands, copy_ids, size)
    first, is_word = _first_positions(words), ids != END
    is_first = is_word & (first == jnp.arange(words.shape[1])[None])
    counts = take_rows(jnp.zeros(len(copy_ids), int).at[words].add(is_first.astype(int)), words)
    matches = _positions_of(jnp.asarray(targets.tokens), ids)
    is_copied = matches.any(axis=1)
    is_distractor = is_word & (counts == 1) & is_copied.any(axis=1, keepdims=True)
    rates = jnp.where(is_copied, _HIDE_COPIED / jnp.maximum(counts, 1), _HIDE_OTHER * is_distractor)

    example_key, word_key = jax.random.split(key)
    is_chosen = jax.random.bernoulli(example_key, _EXAMPLES_WITH_HIDING, (len(words), 1))
    # Every occurrence of a word shares the draw of the first.
    is_hidden = is_chosen & jnp.take_along_axis(jax.random.bernoulli(word_key, rates), first, 1)
    matches &= is_hidden[:, None]
    tokens = jnp.where(matches.any(axis=2), size + matches.argmax(axis=2), targets.tokens)
    words = jnp.where(is_hidden, words + len(copy_ids), words)
    return Examples(commands._replace(tokens=words), targets._replace(tokens=tokens))


def _first_positions(words: Int[Array, "batch time"]) -> Int[Array, "batch time"]:
    """Returns, for each position, the first position that holds the same word."""
    return (words[:, :, None] == words[:, None]).argmax(axis=2)


def _positions_of(outputs: Int[Array, "batch steps"], ids: OutputIds) -> Positions:
    """Marks the positions of the command whose word has each of these output ids."""
    return (outputs[:, :, None] == ids[:, None]) & (ids != END)[:, None]
