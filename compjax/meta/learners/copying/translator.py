"""The network that translates a command (an input sentence) into its target, given a lexicon.

Two learners share this network, and infer the lexicon in different ways (`align.py`, `fit.py`).
The lexicon gives each word a *meaning*, which is a target token or nothing, and a *role*, which is
a vector that says how the word acts on others. The network reads only the roles, so it cannot tell
two words with the same role apart. That is why it handles `jump twice` as it does `walk twice`.

It is a pointer-generator network. At each output step it points at a word of the command, and then
either *copies* that word, which means writing the word's meaning, or *generates* a token that no
word means, such as a bracket or the end of the line. Three things tell it where to point:

- A word's *fertility* predicts how often the word is to be copied in all (`fertility.py`).
- The *coverage* records how often each word has been copied so far, and which three words were
  copied last (`coverage.py`). A word "has copies left" while its count is below its fertility.
- An LSTM remembers the tokens that have been generated. It does not see the copied tokens.

Because copies are remembered only through the coverage, the network cannot memorize whole targets,
or count repetitions by itself. New combinations and longer targets therefore look familiar to it.

In the array shapes, `time` runs over the words of a command, and `steps` over a target's tokens.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from compjax.datasets.text.corpus import Examples, Sequences
from compjax.datasets.text.pairs import END
from compjax.meta.learners.base import Prediction
from compjax.meta.learners.copying import fertility
from compjax.meta.learners.copying.coverage import RECENT, Coverage
from compjax.meta.learners.copying.layers import MLP, dense
from compjax.meta.learners.copying.lexicon import TaskLexicon
from compjax.meta.learners.decoding import Decoding, decode
from compjax.ops.kernels import Kernels, is_tuned
from compjax.ops.lstm import LSTM
from compjax.ops.packing import take_rows
from compjax.ops.token_sums import sum_over_tokens

_SHARPNESS = 8.0  # This makes "has copies left" nearly 0 or 1 when the fertility is an integer.
_COVERAGE_GAIN = 4.0  # This lets the few coverage features compete with the many units of a state.
_TINY = 1e-9  # This is added to each probability, so that its logarithm is finite.

Features = Float[Array, "batch steps features"]
Pointer = Float[Array, "batch steps time"]

# The END token that closes each command has a learned role. It starts large, so that it stands out
# from the noise that training adds to the roles.
init_end = nn.initializers.normal(3)
init_embedding = nn.initializers.normal(1)


class _EncodedCommand(NamedTuple):
    """Everything about the words of a command that stays the same at every output step."""

    contexts: Float[Array, "batch time width"]
    keys: Float[Array, "batch time width"]
    # A word adds one vector to the state if it was copied last, another if second to last, etc.
    recency_vectors: Float[Array, "batch recent*time width"]
    fertilities: Float[Array, "batch time"]
    valid: Bool[Array, "batch time"]


class Translator(nn.Module):
    """A pointer-generator network over the roles of a command's words.

    For the word at position `t` and the output step `i`:

    ```
    c_t = biLSTM(roles + noise)_t                  the word's context
    n_t = product of the factors that reach t      the word's fertility
    left_it = sigmoid(8 (n_t - copies of t before step i - 1/2))     whether it has copies left
    s_i = tanh(LSTM(generated tokens) + W [contexts of the last 3 copies; summary of the coverage])
    a_it = softmax_t(s_i . key(c_t) + w(s_i) . [left_it; t was copied 1, 2 or 3 copies ago])
    q_i, g_i = MLP([s_i; sum_t a_it c_t])          the probability of copying, and token logits
    p(y_i) = q_i sum_t a_it meaning_t(y_i) + (1 - q_i) softmax(g_i)(y_i)
    ```

    Here `s_i` is the decoder's state, and `a_i` is the pointer. The factors in `n_t` are
    multipliers that words apply to nearby words, such as 2 for `twice` (`fertility.py`).
    """

    target_vocabulary: int
    role_size: int
    width: int
    layers: int
    kernels: Kernels

    def setup(self) -> None:
        # A layer's name in checkpoints is its string argument, if any, or else its attribute name.
        width, tokens = self.width, self.target_vocabulary
        self.end_role = self.param("end", init_end, (self.role_size,))
        self.encoder = LSTM(width, self.layers, bidirectional=True, kernels=self.kernels)
        self.fertility = MLP(width, fertility.OUTPUTS)
        self.word_layer = dense((1 + RECENT) * width, "words")  # gives keys and recency vectors
        self.embedding = self.param("embedding", init_embedding, (tokens, width))
        self.memory = LSTM(width, self.layers, kernels=self.kernels)  # reads the generated tokens
        self.coverage_to_state = dense(width, "facts")
        self.coverage_weights = dense(1 + RECENT, "marks")  # w(s_i)
        self.head = MLP(width, tokens + 1)

    def __call__(
        self, lexicon: TaskLexicon, examples: Examples
    ) -> Float[Array, "batch steps tokens"]:
        """Returns the log-probabilities of all tokens at each step, under teacher forcing."""
        command = self._encode(lexicon, examples.commands, None)
        word_tokens, matches = lexicon.match(examples)
        features, pointer = self._teacher_force(command, examples.targets, matches.mT)
        p_copy, p_generate = _copy_or_generate(self.head(features))
        return jnp.log(p_copy * (pointer @ word_tokens) + p_generate + _TINY)

    def loss(
        self, lexicon: TaskLexicon, examples: Examples, key: PRNGKeyArray | None = None
    ) -> Float[Array, ""]:
        """Returns the negative log-likelihood plus the error of the fertilities, per target token.

        If a key is given, standard normal noise is added to the roles.
        """
        commands, targets = examples
        command = self._encode(lexicon, commands, key)
        word_tokens, matches = lexicon.match(examples)
        fertility_loss = fertility.loss(command.fertilities, word_tokens, matches.sum(axis=2))
        # The fertilities learn only from their own loss, and not from the likelihood.
        command = command._replace(fertilities=lax.stop_gradient(command.fertilities))
        features, pointer = self._teacher_force(command, targets, matches.mT)
        if self.is_initializing():
            self.head(features)  # This creates the weights that `unbind` returns.
        head, weights = self.head.unbind()

        def token_nll(weights: PyTree, per_token: PyTree, _: None) -> Array:
            features, tokens, pointer_on_matches = per_token
            logits: Any = head.apply(weights, features)
            p_copy, p_generate = _copy_or_generate(logits)
            p_generate_token = jnp.take_along_axis(p_generate, tokens[..., None], axis=-1)
            return -jnp.log(p_copy * pointer_on_matches + p_generate_token + _TINY)[..., 0]

        pointer_on_matches = (pointer * matches.mT).sum(axis=2, keepdims=True)
        per_token, tuned = (features, targets.tokens, pointer_on_matches), is_tuned(self.kernels)
        nll = sum_over_tokens(token_nll, weights, per_token, None, targets.valid, tuned=tuned)
        return (nll + fertility_loss) / targets.lengths.sum()

    def predict(self, lexicon: TaskLexicon, commands: Sequences, limit: int) -> Prediction:
        """Decodes up to `limit` tokens for each command, greedily."""
        command = self._encode(lexicon, commands, None)
        word_tokens = take_rows(lexicon.token_meanings, commands.tokens)
        batch = len(commands.tokens)
        rows, memory = jnp.arange(batch), self.memory.stepper(self.embedding)

        def advance(model: "Translator", now: Decoding) -> Decoding:
            coverage, lstm_state = now.state
            features, pointer = model._point(command, coverage, memory.output(lstm_state))
            p_copy, p_generate = _copy_or_generate(model.head(features))
            probabilities = p_copy * (pointer @ word_tokens) + p_generate
            now = now.append_best(probabilities[:, 0])
            # A token counts as copied if some word of the command means it. The LSTM skips it then.
            matches = word_tokens[rows, None, :, now.token]
            lstm_state = jax.tree.map(
                lambda old, new: jnp.where(matches.any(axis=2)[None], old, new),
                lstm_state,
                memory.step(lstm_state, now.token),
            )
            return now._replace(state=(coverage.update(pointer, matches), lstm_state))

        zero_state = memory.start(jnp.zeros((batch, self.width)))
        coverage = Coverage.empty(*commands.tokens.shape)
        lstm_state = memory.step(zero_state, jnp.full(batch, END))  # END is the start token.
        end = decode(self, advance, Decoding.start(batch, limit, (coverage, lstm_state)), limit)
        return Prediction(end.output, end.finite)

    def _encode(
        self, lexicon: TaskLexicon, commands: Sequences, key: PRNGKeyArray | None
    ) -> _EncodedCommand:
        """Encodes the roles of the commands' words, with noise if a key is given.

        A word outside the vocabulary has the role zero and means nothing.
        """
        roles = take_rows(lexicon.roles.at[END].set(self.end_role), commands.tokens)
        if key is not None:
            roles += jax.random.normal(key, roles.shape)
        contexts = self.encoder(roles, commands.lengths).steps
        keys, *by_recency = jnp.split(self.word_layer(contexts), 1 + RECENT, axis=2)
        fertilities = fertility.from_factors(self.fertility(roles), commands.valid)
        # A word that means nothing is never copied.
        fertilities *= take_rows(lexicon.token_meanings.sum(axis=1), commands.tokens)
        recency_vectors = jnp.concatenate(by_recency, axis=1)
        return _EncodedCommand(contexts, keys, recency_vectors, fertilities, commands.valid)

    def _point(
        self,
        command: _EncodedCommand,
        coverage: Coverage,
        memory: Float[Array, "batch steps width"],
    ) -> tuple[Features, Pointer]:
        """Returns the head's input `[s_i; sum_t a_it c_t]` and the pointer `a_i` at each step.

        `memory` is the output of the LSTM over the tokens that were generated before each step.
        """
        remaining = command.fertilities[:, None] - coverage.counts
        has_left = jax.nn.sigmoid(_SHARPNESS * (remaining - 0.5))

        # The summary says whether each recently copied word has copies left, whether the latest
        # copy was of the same word as each earlier copy, and whether any word has copies left.
        latest, *earlier = coverage.recent
        recent_has_left = [(has_left * word).sum(axis=2) for word in coverage.recent]
        is_repeat = [(latest * word).sum(axis=2) for word in earlier]
        summary = jnp.stack([*recent_has_left, *is_repeat, has_left.max(axis=2)], axis=2)
        state = memory + jnp.concatenate(coverage.recent, axis=2) @ command.recency_vectors
        state = jnp.tanh(state + self.coverage_to_state(_COVERAGE_GAIN * summary))

        # The state attends to the words' keys, and also decides how much each word's score gains
        # from having copies left and from having been copied recently.
        weights = _COVERAGE_GAIN * self.coverage_weights(state)
        scores = state @ command.keys.mT
        for index, feature in enumerate([has_left, *coverage.recent]):
            scores += weights[..., index, None] * feature
        pointer = jax.nn.softmax(scores, where=command.valid[:, None])
        return jnp.concatenate([state, pointer @ command.contexts], axis=2), pointer

    def _teacher_force(
        self,
        command: _EncodedCommand,
        targets: Sequences,
        matches: Float[Array, "batch steps time"],
    ) -> tuple[Features, Pointer]:
        """Returns what `_point` gives at every step of the known targets.

        If several words mean a token, the pointer decides which of them was copied. The coverage
        must therefore be computed one step at a time. A first pass does that without gradients, and
        a second pass points at all steps in parallel, with gradients.
        """
        memory = self._read_generated(targets, is_copy=matches.any(axis=2))
        frozen = lax.stop_gradient(command)

        def advance(model: "Translator", before: Coverage, step: Any) -> tuple[Coverage, Coverage]:
            memory, matches = (x[:, None] for x in step)
            _, pointer = model._point(frozen, before, memory)
            return before.update(pointer, matches), jax.tree.map(lambda x: x[:, 0], before)

        scan = nn.scan(
            advance,
            variable_broadcast="params",
            split_rngs={"params": False},
            in_axes=1,
            out_axes=1,
        )
        start = Coverage.empty(*command.valid.shape)
        _, coverage = scan(self, start, lax.stop_gradient((memory, matches)))
        return self._point(command, coverage, memory)

    def _read_generated(
        self, targets: Sequences, is_copy: Bool[Array, "batch steps"]
    ) -> Float[Array, "batch steps width"]:
        """Returns the LSTM's output at each step, having read the tokens generated before it."""
        is_generated = targets.valid & ~is_copy
        generated_before = is_generated.cumsum(axis=1) - is_generated
        rows = jnp.arange(len(is_copy))[:, None]
        # The generated tokens move to the front, behind a start token. The others are dropped.
        columns = jnp.where(is_generated, generated_before + 1, is_copy.shape[1])
        inputs = jnp.full_like(targets.tokens, END)
        inputs = inputs.at[rows, columns].set(targets.tokens, mode="drop")
        outputs = self.memory(self.embedding[inputs], is_generated.sum(axis=1)).steps
        return outputs[rows, generated_before]


def _copy_or_generate(
    logits: Float[Array, "*rows outputs"],
) -> tuple[Float[Array, "*rows 1"], Float[Array, "*rows outputs-1"]]:
    """Turns the head's output into the probabilities of copying and of generating each token."""
    p_copy = jax.nn.sigmoid(logits[..., -1:])
    return p_copy, jax.nn.sigmoid(-logits[..., -1:]) * jax.nn.softmax(logits[..., :-1])
