"""Meta seq2seq (Lake 2019): an attentive LSTM encoder-decoder with a memory of the support."""

import math
from typing import Any

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PyTree

from compjax.datasets.text.corpus import Examples, Sequences
from compjax.datasets.text.pairs import END
from compjax.errors import InputError
from compjax.meta.learners.base import Prediction
from compjax.meta.learners.decoding import Decoding, decode
from compjax.meta.learners.pointer import (
    Choices,
    History,
    OutputIds,
    Pointer,
    hide_words,
    output_ids,
    with_output_ids,
)
from compjax.meta.tasks.episodes import Episode
from compjax.ops.kernels import Kernels, is_tuned
from compjax.ops.layers import InlineDense, pytorch_uniform
from compjax.ops.lstm import TokenLSTM
from compjax.ops.token_sums import sum_over_tokens

Contexts = Float[Array, "batch time width"]
States = Float[Array, "batch steps width"]

# These are the prefixes of the weights that `_logits` and `_choices` use.
_LOGIT_LAYERS = ("attention_", "output_", "pointer")


class MetaSeq2Seq(nn.Module):
    """An LSTM encoder-decoder that looks up the words of a command in a memory of the support.

    The support is a set of solved examples. The model encodes their commands as keys and their
    targets as values. Each word of a new command attends to this memory, and the decoder attends to
    the words.

    ```
    h_t = biLSTM(command)_t                        the encoding of word t
    K, V = biLSTM(support commands), biLSTM'(support targets)      one row for each example
    m_t = softmax(h_t K^T / sqrt(width)) V         what word t reads from the memory
    c_t = tanh(W_c [h_t; m_t])                     the context of word t, a row of C
    g_i = LSTM(y_1 ... y_{i-1}; start c_T)         the decoder's state before token i
    u_i = softmax(g_i C^T / sqrt(width)) C         the decoder's attention over the contexts
    p(y_i) = softmax(W_o tanh(W_a [g_i; u_i]))
    ```

    This is the model of Lake 2019, *Compositional Generalization through Meta Sequence-to-Sequence
    Learning*, section 3, which Mitchell, Finn and Manning train on families of tasks.

    Attributes:
        command_vocabulary: The number of ids in commands, including the id that ends a line.
        target_vocabulary: The number of ids in targets, including the id that ends a line.
        width: The size of embeddings and hidden states.
        layers: The number of layers in each LSTM.
        dropout: The dropout rate on embeddings and between layers.
        memory: Whether the model reads the support. If not, `c_t = h_t`, as in plain seq2seq.
        attention: Whether the decoder attends to the contexts. If not, `p(y_i) = softmax(W_o g_i)`.
        support_loss: Whether the support's examples also count as queries in the loss.
        kernels: The implementation of the layers: `auto`, `tuned`, `fused` or `plain`.
        copy_ids: If it is given, the model can copy words of the command, and writes the id
            `target_vocabulary + p` for a word at position `p` that is not a target token. It holds,
            for each id in commands, the id of the target token of the same spelling, or 0. It
            cannot be combined with `memory`.

    Examples:
        >>> import compjax, jax
        >>> corpus = compjax.datasets.make_corpus([("dax", "RED")], [("dax twice", "RED RED")])
        >>> episode = compjax.Episode(corpus.train, corpus.test)
        >>> model = compjax.meta.MetaSeq2Seq(*corpus.sizes, width=8, layers=1, kernels="plain")
        >>> logits, variables = jax.jit(model.init_with_output)(jax.random.key(0), episode)
        >>> logits.shape
        (1, 3, 2)
    """

    command_vocabulary: int
    target_vocabulary: int
    width: int = 200
    layers: int = 2
    dropout: float = 0.5
    memory: bool = True
    attention: bool = True
    support_loss: bool = True
    kernels: Kernels = "auto"
    copy_ids: tuple[int, ...] = ()

    def setup(self) -> None:
        def lstm(vocabulary: int, bidirectional: bool) -> TokenLSTM:
            shape = self.width, self.layers, bidirectional
            return TokenLSTM(*shape, self.dropout, self.kernels, vocabulary=vocabulary)

        def dense(name: str, inputs: int, outputs: int) -> InlineDense:
            uniform = pytorch_uniform(inputs)
            return InlineDense(outputs, kernel_init=uniform, bias_init=uniform, name=name)

        self.command_encoder = lstm(self.command_vocabulary, bidirectional=True)
        self.target_encoder = lstm(self.target_vocabulary, bidirectional=True)
        self.decoder = lstm(self.target_vocabulary, bidirectional=False)
        self.context_layer = dense("context", 2 * self.width, self.width)
        self.attention_layer = dense("attention", 2 * self.width, self.width)
        self.output_layer = dense("output", self.width, self.target_vocabulary)
        if self.copy_ids:
            if self.memory:
                raise InputError("A model that copies reads no support, so pass `memory=False`.")
            self.pointer = Pointer(self.width)

    def __call__(self, episode: Episode, train: bool = False) -> Float[Array, "batch time tokens"]:
        """Returns the logits of the queries' targets under teacher forcing."""
        if self.copy_ids:
            (states, history, _), per_command, _ = self._teacher_force_copying(
                episode.queries, train
            )
            return self._choices(states, history, *per_command).logits()
        states, contexts, commands, _ = self._teacher_force(episode, False, train)
        return self._logits(states, contexts, commands.valid)

    def loss(self, episode: Episode, train: bool = False) -> Float[Array, ""]:
        """Returns the negative log-likelihood per target token."""
        if self.copy_ids:
            return self._copying_loss(episode, train)
        states, contexts, commands, targets = self._teacher_force(episode, self.support_loss, train)
        if self.is_initializing():
            return self._logits(states, contexts, commands.valid).sum()
        model, weights = self._unbind_logit_layers()

        def nll(weights: PyTree, per_token: PyTree, per_command: PyTree) -> Array:
            states, tokens = per_token
            logits = model.apply({"params": weights}, states, *per_command, method="_logits")
            return optax.softmax_cross_entropy_with_integer_labels(logits, tokens)

        inputs = weights, (states, targets.tokens), (contexts, commands.valid)
        total = sum_over_tokens(nll, *inputs, targets.valid, tuned=is_tuned(self.kernels))
        return total / targets.lengths.sum()

    def predict(self, support: Examples, commands: Sequences, limit: int) -> Prediction:
        """Decodes up to `limit` tokens for each command, greedily."""
        contexts, memory_attention = self._encode(support, commands, False, train=False)
        decoder = self.decoder.stepper()
        if self.copy_ids:
            ids = output_ids(commands, self.copy_ids, self.target_vocabulary)
            # The ids of copied words get rows of zeros, as they do under teacher forcing.
            padding = (0, 0), (0, ids.shape[1]), (0, 0)
            decoder = decoder._replace(projections=jnp.pad(decoder.projections, padding))

        def advance(model: "MetaSeq2Seq", now: Decoding) -> Decoding:
            state = decoder.step(now.state, now.token)
            if self.copy_ids:
                per_token = decoder.output(state), History.in_decoding(ids, now)
                logits = model._choices(*per_token, contexts, commands.valid, ids).logits()
            else:
                logits = model._logits(decoder.output(state), contexts, commands.valid)
            return now.append_best(logits[:, 0])._replace(state=state)

        initial = decoder.start(_last_context(contexts, commands))
        end = decode(self, advance, Decoding.start(len(contexts), limit, initial), limit)
        return Prediction(end.output, end.finite, memory_attention)

    def _encode(
        self, support: Examples, commands: Sequences, query_support: bool, train: bool
    ) -> tuple[Contexts, Float[Array, "batch time support"] | None]:
        """Returns the context `c_t` of each word of each command, and its attention to the support.

        If `query_support` is set, the support's commands count as queries too, and come first in
        the result. They are encoded only once, and serve both as keys and as queries.
        """
        chex.assert_rank([support.commands.tokens, support.targets.tokens, commands.tokens], 2)
        if not (self.memory or query_support):
            return self.command_encoder(*commands, train=train).steps, None
        steps, final = self.command_encoder(*support.commands.followed_by(commands), train=train)
        if not query_support:
            steps = steps[support.size :, : commands.tokens.shape[1]]
        if not self.memory:
            return steps, None
        keys = final[: support.size]
        values = self.target_encoder(*support.targets, train=train).final
        weights = _attention_weights(steps.reshape(-1, self.width), keys)
        read = (weights @ values).reshape(steps.shape)
        contexts = jnp.tanh(self.context_layer(jnp.concatenate([steps, read], axis=-1)))
        return contexts, weights.reshape(*steps.shape[:2], -1)

    def _teacher_force(
        self, episode: Episode, query_support: bool, train: bool
    ) -> tuple[States, Contexts, Sequences, Sequences]:
        """Returns the decoder states `g_i` and the contexts, with their commands and targets."""
        support, queries = episode
        contexts, _ = self._encode(support, queries.commands, query_support, train)
        commands, targets = support.followed_by(queries) if query_support else queries
        previous, initial = _previous_tokens(targets), _last_context(contexts, commands)
        states = self.decoder(previous, targets.lengths, initial, train=train)
        return states.steps, contexts, commands, targets

    def _teacher_force_copying(
        self, examples: Examples, train: bool
    ) -> tuple[tuple[States, History, Array], tuple[Contexts, Array, OutputIds], Sequences]:
        """Returns the loss's inputs for each token and for each command, and the targets."""
        commands, size = examples.commands, self.target_vocabulary
        ids = output_ids(commands, self.copy_ids, size)
        targets = with_output_ids(examples.targets, ids, size)
        episode = Episode(examples, Examples(commands, targets))  # The support is not read.
        states, contexts, _, _ = self._teacher_force(episode, False, train)
        history = History.under_teacher_forcing(ids, _previous_tokens(targets))
        return (states, history, targets.tokens), (contexts, commands.valid, ids), targets

    def _copying_loss(self, episode: Episode, train: bool) -> Float[Array, ""]:
        """Returns the loss of a model with a pointer. In training, some words are hidden first."""
        if self.is_initializing():
            return self(episode).sum()
        support, queries = episode
        examples = support.followed_by(queries) if self.support_loss else queries
        if train:
            key = self.make_rng("dropout")
            examples = hide_words(key, examples, self.copy_ids, self.target_vocabulary)
        per_token, per_command, targets = self._teacher_force_copying(examples, train)
        model, weights = self._unbind_logit_layers()

        def nll(weights: PyTree, per_token: PyTree, per_command: PyTree) -> Array:
            *inputs, tokens = per_token
            choices = model.apply({"params": weights}, *inputs, *per_command, method="_choices")
            return choices.nll(tokens)

        inputs = weights, per_token, per_command
        total = sum_over_tokens(nll, *inputs, targets.valid, tuned=is_tuned(self.kernels))
        return total / targets.lengths.sum()

    @nn.nowrap
    def _unbind_logit_layers(self) -> tuple[Any, PyTree]:
        """Returns the unbound model, and only those weights that turn states into logits.

        The tuned kernel sums a gradient for every weight that it is given, once for each block of
        tokens, so it should be given no others.
        """
        model, variables = self.unbind()
        return model, {k: v for k, v in variables["params"].items() if k.startswith(_LOGIT_LAYERS)}

    def _choices(
        self,
        states: States,
        history: History,
        contexts: Contexts,
        valid: Bool[Array, "batch time"],
        ids: OutputIds,
    ) -> Choices:
        """Returns the scores for generating each target token and for copying each word."""
        features = self._features(states + self.pointer.read(contexts, history), contexts, valid)
        scores = self.pointer.scores(features, contexts, history, (ids != END)[:, None])
        return Choices(self.output_layer(features), scores, ids)

    def _logits(
        self, states: States, contexts: Contexts, valid: Bool[Array, "batch time"]
    ) -> Float[Array, "batch steps tokens"]:
        return self.output_layer(self._features(states, contexts, valid))

    def _features(
        self, states: States, contexts: Contexts, valid: Bool[Array, "batch time"]
    ) -> States:
        """Returns the input of the output layer."""
        if not self.attention:
            return states
        read = _attention_weights(states, contexts, valid[:, None]) @ contexts
        return jnp.tanh(self.attention_layer(jnp.concatenate([states, read], axis=-1)))


def _attention_weights(
    queries: Float[Array, "*batch queries width"],
    keys: Float[Array, "*batch keys width"],
    mask: Bool[Array, "*batch 1 keys"] | None = None,
) -> Float[Array, "*batch queries keys"]:
    return jax.nn.softmax(queries @ keys.mT / math.sqrt(keys.shape[-1]), where=mask)


def _previous_tokens(targets: Sequences) -> Int[Array, "batch steps"]:
    """Returns the decoder's inputs. END is never read otherwise, so it is the start token."""
    return jnp.pad(targets.tokens[:, :-1], ((0, 0), (1, 0)), constant_values=END)


def _last_context(contexts: Contexts, commands: Sequences) -> Float[Array, "batch width"]:
    return contexts[jnp.arange(len(contexts)), commands.lengths - 1]
