"""Meta seq2seq (Lake 2019): an attentive LSTM encoder-decoder with a memory of the support."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from compjax.data.pairs import END
from compjax.meta.corpus import Examples, Sequences
from compjax.meta.episodes import Episode
from compjax.meta.layers import Affine, affine, head, stack, uniform, valid
from compjax.meta.train import Prediction
from compjax.ops.lstm import Layer, Reading, lstm, stepper
from compjax.ops.packing import map_tokens


def _uniform(fan_in: int) -> Callable[..., Array]:
    return functools.partial(uniform, fan_in=fan_in)


def _attention(queries: Array, keys: Array, mask: Array | None = None) -> Array:
    return jax.nn.softmax(queries @ keys.mT / math.sqrt(keys.shape[-1]), where=mask)


class Reader(nn.Module):
    """An embedding and an LSTM over it."""

    vocabulary: int
    directions: int
    spec: "MetaSeq2Seq"

    def setup(self) -> None:
        width = self.spec.width
        self.embedding = self.param(
            "embedding", nn.initializers.normal(1), (self.vocabulary, width)
        )
        layers = []
        for depth in range(self.spec.layers):
            sizes = [(width * self.directions if depth else width,), (width,), ()]
            weights = [
                self.param(f"{name}_{depth}", _uniform(width), (self.directions, *size, 4 * width))
                for name, size in zip(Layer._fields, sizes, strict=True)
            ]
            layers.append(Layer(*weights))
        self.stack = tuple(layers)

    def __call__(self, sequences: Sequences, initial: Array | None = None) -> Reading:
        key = self.make_rng("dropout") if self.has_rng("dropout") else None
        rate, tuned = self.spec.dropout, self.spec.tuned
        return lstm(key, self.embedding, self.stack, *sequences, initial, rate=rate, tuned=tuned)


class Network(nn.Module):
    """The model's weights and its forward passes."""

    spec: "MetaSeq2Seq"

    def setup(self) -> None:
        spec, width = self.spec, self.spec.width

        def linear(name: str, inputs: int, outputs: int) -> Affine:
            kernel = self.param(f"{name}_kernel", _uniform(inputs), (inputs, outputs))
            return Affine(kernel, self.param(f"{name}_bias", _uniform(inputs), (outputs,)))

        self.command_encoder = Reader(spec.command_vocabulary, 2, spec)
        self.decoder = Reader(spec.target_vocabulary, 1, spec)
        if spec.memory:
            self.target_encoder = Reader(spec.target_vocabulary, 2, spec)
            self.context = linear("context", 2 * width, width)
        hidden = [linear("attention", 2 * width, width)] if spec.attention else []
        self.head = (*hidden, linear("output", width, spec.target_vocabulary))

    def declare(self) -> list[Array]:
        """Sets up every part, and so makes the weights, without tracing a forward pass."""
        readers = [self.command_encoder, self.decoder]
        return [
            reader.embedding
            for reader in readers + ([self.target_encoder] if self.spec.memory else [])
        ]

    def contexts(
        self, support: Examples, commands: Sequences, with_support: bool
    ) -> tuple[Array, Array | None]:
        """For each step of each command, its context and its attention over the support.

        `with_support` puts the support's commands first. Each is read once, and serves both as a
        key and as a query.
        """
        if not (self.spec.memory or with_support):
            return self.command_encoder(commands).steps, None
        reading = self.command_encoder(stack(support.commands, commands))
        steps = reading.steps
        if not with_support:
            steps = steps[support.size :, : commands.tokens.shape[1]]
        if not self.spec.memory:
            return steps, None
        keys, values = reading.final[: support.size], self.target_encoder(support.targets).final
        attention = _attention(steps.reshape(-1, self.spec.width), keys)
        read = (attention @ values).reshape(steps.shape)
        contexts = jnp.tanh(affine(self.context, jnp.concatenate([steps, read], axis=-1)))
        return contexts, attention.reshape(*steps.shape[:2], -1)

    def features(self, states: Array, contexts: Array, commands: Sequences) -> Array:
        if not self.spec.attention:
            return states
        read = _attention(states, contexts, valid(commands)[:, None]) @ contexts
        return jnp.concatenate([states, read], axis=-1)

    def __call__(self, episode: Episode) -> tuple[Array, Sequences]:
        """What the head reads under teacher forcing, and the targets that it is to predict."""
        support, (commands, targets) = episode
        contexts, _ = self.contexts(support, commands, self.spec.support_loss)
        if self.spec.support_loss:
            commands, targets = map(stack, support, episode.queries)
        # END is never read as an input, so its embedding serves as the start token's.
        previous = jnp.pad(targets.tokens[:, :-1], ((0, 0), (1, 0)), constant_values=END)
        states = self.decoder(targets._replace(tokens=previous), _last(contexts, commands)).steps
        return self.features(states, contexts, commands), targets

    def decode(self, support: Examples, commands: Sequences, limit: int) -> Prediction:
        """Greedy decoding, which stops once every sequence has ended."""
        contexts, attention = self.contexts(support, commands, with_support=False)
        layers = self.decoder.stack
        read = stepper(self.decoder.embedding, layers)

        def advance(carry: Any) -> Any:
            step, token, ended, states, output, finite = carry
            states = read(states, token)
            features = self.features(states[-1][0].swapaxes(0, 1), contexts, commands)
            logits = head(self.head, features[:, 0])
            token = jnp.where(ended, END, logits.argmax(axis=-1))
            finite &= jnp.isfinite(logits).all()
            return step + 1, token, token == END, states, output.at[:, step].set(token), finite

        start = _last(contexts, commands)[None]
        output = jnp.full((len(contexts), limit), END)
        ended = jnp.zeros(len(contexts), bool)
        carry = 0, output[:, 0], ended, [(start, start)] * len(layers), output, jnp.array(True)
        *_, output, finite = lax.while_loop(lambda c: (c[0] < limit) & ~c[2].all(), advance, carry)
        return Prediction(output, finite, attention)


def _cross_entropy(weights: Sequence[Affine], features: Array, tokens: Array) -> Array:
    return optax.softmax_cross_entropy_with_integer_labels(head(weights, features), tokens)[:, None]


def _last(contexts: Array, commands: Sequences) -> Array:
    return contexts[jnp.arange(len(contexts)), commands.lengths - 1]


@dataclasses.dataclass(frozen=True)
class MetaSeq2Seq:
    """The paper's learner. Without `memory` it is a plain seq2seq model, blind to the support."""

    command_vocabulary: int  # both sizes count END
    target_vocabulary: int
    width: int
    layers: int
    dropout: float
    memory: bool
    attention: bool
    support_loss: bool
    tuned: bool

    def init(self, key: PRNGKeyArray, episode: Episode) -> PyTree:
        return Network(self).init(key, method="declare")["params"]

    def loss(self, key: PRNGKeyArray, params: PyTree, episode: Episode) -> Float[Array, ""]:
        """Cross-entropy per target token."""
        network = Network(self).bind({"params": params}, rngs={"dropout": key})
        features, targets = network(episode)
        losses = map_tokens(_cross_entropy, network.head, features, *targets, tuned=self.tuned)
        return losses.sum() / targets.lengths.sum()

    def predict(
        self, params: PyTree, support: Examples, commands: Sequences, limit: int
    ) -> Prediction:
        return Network(self).bind({"params": params}).decode(support, commands, limit)
