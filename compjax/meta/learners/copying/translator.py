"""A translator that knows a word only by its role and its meaning, and writes by copying."""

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
from compjax.meta.learners.copying.lexicon import Lexicon
from compjax.meta.learners.decoding import Decoding, decode
from compjax.ops.kernels import Kernels, is_tuned
from compjax.ops.lstm import LSTM
from compjax.ops.packing import take_rows
from compjax.ops.token_sums import sum_over_tokens

_SHARPNESS = 8.0  # makes "has a copy left" nearly 0 or 1 at whole counts
_COVERAGE_GAIN = 4.0  # lets the few coverage features compete with the many units of a state
_TINY = 1e-9  # the least probability, so that its logarithm is finite

Features = Float[Array, "batch steps features"]
Pointer = Float[Array, "batch steps time"]

init_end = nn.initializers.normal(3)  # well clear of the unit noise on roles
init_embedding = nn.initializers.normal(1)


class _Command(NamedTuple):
    """What is worked out once for each word."""

    contexts: Float[Array, "batch time width"]
    keys: Float[Array, "batch time width"]
    # What the word adds to the state when it is the last copy, the one before, and so on.
    as_recent: Float[Array, "batch recent*time width"]
    fertilities: Float[Array, "batch time"]
    valid: Bool[Array, "batch time"]


class Translator(nn.Module):
    """Each step points at a word. It copies that word's meaning, or generates a token.

    ```
    c_t = biLSTM(roles + noise)_t                  a word's context
    n_t = product of the factors that reach t      its fertility
    s_i = tanh(LSTM(generated so far) + W [contexts of the last copies; coverage])
    a_i = softmax(s_i . key(c_t) + w(s_i) . [t has a copy left; t is a recent copy])
    q_i, g_i = MLP([s_i; sum_t a_it c_t])          the probability of copying, and token logits
    p(y_i) = q_i sum_t a_it meaning_t(y_i) + (1 - q_i) softmax(g_i)(y_i)
    ```

    Roles decide how often each word is copied, and which comes next. Meanings decide the tokens. So
    it never learns which words exist. Copying leaves no trace but the coverage, so it cannot learn
    whole targets by heart, nor count for itself.
    """

    target_vocabulary: int
    role_size: int
    width: int
    layers: int
    kernels: Kernels

    def setup(self) -> None:
        width, tokens = self.width, self.target_vocabulary
        self.end_role = self.param("end", init_end, (self.role_size,))
        self.encoder = LSTM(width, self.layers, bidirectional=True, kernels=self.kernels)
        self.fertility = MLP(width, fertility.OUTPUTS)
        self.word_layer = dense((1 + RECENT) * width, "words")
        self.embedding = self.param("embedding", init_embedding, (tokens, width))
        self.memory = LSTM(width, self.layers, kernels=self.kernels)
        self.coverage_to_state = dense(width, "facts")
        self.coverage_weights = dense(1 + RECENT, "marks")
        self.head = MLP(width, tokens + 1)

    def __call__(self, lexicon: Lexicon, examples: Examples) -> Float[Array, "batch steps tokens"]:
        """The log-probabilities of each target token, given those before it."""
        command = self._encode(lexicon, examples.commands, None)
        copied, meant = lexicon.match(examples)
        features, pointer = self._teacher_force(command, examples.targets, meant.mT)
        copying, generating = _split_head(self.head(features))
        return jnp.log(copying * (pointer @ copied) + generating + _TINY)

    def loss(
        self, lexicon: Lexicon, examples: Examples, key: PRNGKeyArray | None = None
    ) -> Float[Array, ""]:
        """The negative log-likelihood and the fertilities' error, per target token."""
        commands, targets = examples
        command = self._encode(lexicon, commands, key)
        copied, meant = lexicon.match(examples)
        miscounted = fertility.error(command.fertilities, copied, meant.sum(axis=2))
        command = command._replace(fertilities=lax.stop_gradient(command.fertilities))
        features, pointer = self._teacher_force(command, targets, meant.mT)
        if self.is_initializing():
            self.head(features)
        head, weights = self.head.unbind()

        def token_nll(weights: PyTree, per_token: PyTree, _: None) -> Array:
            features, tokens, pointed_at_token = per_token
            logits: Any = head.apply(weights, features)
            copying, generating = _split_head(logits)
            generated = jnp.take_along_axis(generating, tokens[..., None], axis=-1)
            return -jnp.log(copying * pointed_at_token + generated + _TINY)[..., 0]

        per_token = features, targets.tokens, (pointer * meant.mT).sum(axis=2, keepdims=True)
        tuned = is_tuned(self.kernels)
        nll = sum_over_tokens(token_nll, weights, per_token, None, targets.valid, tuned=tuned)
        return (nll + miscounted) / targets.lengths.sum()

    def predict(self, lexicon: Lexicon, commands: Sequences, limit: int) -> Prediction:
        """Greedy decoding, which stops once every sequence has ended."""
        command = self._encode(lexicon, commands, None)
        copied, rows = take_rows(lexicon.copied, commands.tokens), jnp.arange(len(commands.tokens))
        memory = self.memory.stepper(self.embedding)

        def advance(model: "Translator", now: Decoding) -> Decoding:
            coverage, lstm_state = now.state
            features, pointer = model._point(command, coverage, memory.output(lstm_state))
            copying, generating = _split_head(model.head(features))
            probabilities = copying * (pointer @ copied) + generating
            now = now.with_best(probabilities[:, 0])
            meant = copied[rows, None, :, now.token]
            lstm_state = jax.tree.map(
                lambda kept, moved: jnp.where(meant.any(axis=2)[None], kept, moved),
                lstm_state,
                memory.step(lstm_state, now.token),
            )
            return now._replace(state=(coverage.after(pointer, meant), lstm_state))

        blank = memory.start(jnp.zeros((len(rows), self.width)))
        state = Coverage.empty(*commands.tokens.shape), memory.step(blank, jnp.full(len(rows), END))
        end = decode(self, advance, Decoding.start(len(rows), limit, state), limit)
        return Prediction(end.output, end.finite)

    def _encode(self, lexicon: Lexicon, commands: Sequences, key: PRNGKeyArray | None) -> _Command:
        """A key adds unit noise to the roles. An unknown word has the role zero, and no meaning."""
        roles = take_rows(lexicon.roles.at[END].set(self.end_role), commands.tokens)
        if key is not None:
            roles += jax.random.normal(key, roles.shape)
        contexts = self.encoder(roles, commands.lengths).steps
        keys, *as_recent = jnp.split(self.word_layer(contexts), 1 + RECENT, axis=2)
        fertilities = fertility.multiply(self.fertility(roles), commands.valid)
        fertilities *= take_rows(lexicon.copied.sum(axis=1), commands.tokens)
        return _Command(contexts, keys, jnp.concatenate(as_recent, 1), fertilities, commands.valid)

    def _point(
        self, command: _Command, coverage: Coverage, memory: Float[Array, "batch steps width"]
    ) -> tuple[Features, Pointer]:
        """At each step, `[s_i; sum_t a_it c_t]` and the pointer `a_i`."""
        has_more = jax.nn.sigmoid(_SHARPNESS * (command.fertilities[:, None] - coverage.used - 0.5))
        latest, *earlier = coverage.recent
        recent_has_more = [(has_more * word).sum(axis=2) for word in coverage.recent]
        latest_repeats = [(latest * word).sum(axis=2) for word in earlier]
        summary = jnp.stack([*recent_has_more, *latest_repeats, has_more.max(axis=2)], axis=2)
        state = memory + jnp.concatenate(coverage.recent, axis=2) @ command.as_recent
        state = jnp.tanh(state + self.coverage_to_state(_COVERAGE_GAIN * summary))
        weights, scores = _COVERAGE_GAIN * self.coverage_weights(state), state @ command.keys.mT
        for number, feature in enumerate([has_more, *coverage.recent]):
            scores += weights[..., number, None] * feature
        pointer = jax.nn.softmax(scores, where=command.valid[:, None])
        return jnp.concatenate([state, pointer @ command.contexts], axis=2), pointer

    def _teacher_force(
        self, command: _Command, targets: Sequences, meant: Float[Array, "batch steps time"]
    ) -> tuple[Features, Pointer]:
        """Follows the known target for its coverage, and then points at all steps at once."""
        memory = self._remember(targets, is_copy=meant.any(axis=2))
        fixed = lax.stop_gradient(command)

        def follow(model: "Translator", before: Coverage, step: Any) -> tuple[Coverage, Coverage]:
            memory, meant = (x[:, None] for x in step)
            _, pointer = model._point(fixed, before, memory)
            return before.after(pointer, meant), jax.tree.map(lambda x: x[:, 0], before)

        scan = nn.scan(
            follow, variable_broadcast="params", split_rngs={"params": False}, in_axes=1, out_axes=1
        )
        _, coverage = scan(
            self, Coverage.empty(*command.valid.shape), lax.stop_gradient((memory, meant))
        )
        return self._point(command, coverage, memory)

    def _remember(
        self, targets: Sequences, is_copy: Bool[Array, "batch steps"]
    ) -> Float[Array, "batch steps width"]:
        """Before each step, the LSTM's state over the tokens generated so far."""
        is_generated = targets.valid & ~is_copy
        before, rows = is_generated.cumsum(axis=1) - is_generated, jnp.arange(len(is_copy))[:, None]
        places = jnp.where(is_generated, before + 1, is_copy.shape[1])
        tokens = (
            jnp.full_like(targets.tokens, END).at[rows, places].set(targets.tokens, mode="drop")
        )
        return self.memory(self.embedding[tokens], is_generated.sum(axis=1)).steps[rows, before]


def _split_head(
    logits: Float[Array, "*rows outputs"],
) -> tuple[Float[Array, "*rows 1"], Float[Array, "*rows outputs-1"]]:
    """The probability of copying, and that of generating each token."""
    copying = jax.nn.sigmoid(logits[..., -1:])
    return copying, jax.nn.sigmoid(-logits[..., -1:]) * jax.nn.softmax(logits[..., :-1])
