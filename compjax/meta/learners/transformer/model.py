"""An encoder-decoder Transformer, which may read a support in context."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PyTree

from compjax.datasets.text.corpus import Examples, Sequences
from compjax.meta.learners.base import Prediction
from compjax.meta.learners.decoding import Decoding, decode
from compjax.meta.learners.transformer import rows
from compjax.meta.learners.transformer.layers import (
    DecoderBlock,
    EncoderBlock,
    Memory,
    Noise,
    States,
)
from compjax.meta.learners.transformer.rows import Side
from compjax.meta.tasks.episodes import Episode
from compjax.ops.kernels import Kernels, is_tuned
from compjax.ops.packing import take_rows
from compjax.ops.token_sums import sum_over_tokens

_BLOCK_TOKENS = 320  # of targets, whose activations stay in a CPU core's cache
_SHORT = 96  # tokens, for which decoding first makes room; most answers need no more

Context = Sequence[Memory | None]
"""The support, as each layer of the encoder reads it."""


class Transformer(nn.Module):
    """The Transformer of Vaswani et al. 2017, with pre-norm blocks and only relative positions.

    Self-attention has rotary positions (Su et al. 2021), and the encoder's values also tell their
    distance (Shaw et al. 2018), so that it can count words. Relative positions, unscaled embeddings
    and shared layers follow Csordás, Irie and Schmidhuber 2021.

    With `memory`, the encoder reads the support and the command as one sequence (Lake and Baroni
    2023). An example of the support attends to itself, and a command to itself and to all examples,
    so an episode's support is encoded once. The decoder attends to the command.

    Attributes:
        command_vocabulary: The number of ids in commands, counting the end.
        target_vocabulary: The same for targets.
        width: Of embeddings and states, and a multiple of twice the heads. MLPs are twice as wide.
        layers: Of the encoder, and of the decoder.
        heads: Of each attention layer.
        shared_layers: Whether the layers of each stack have the same weights.
        dropout: The rate on embeddings and on each sublayer's output, in training.
        memory: Whether it reads the support.
        support_loss: Whether the loss queries the support's examples too.
        kernels: `auto`, `tuned`, `fused` or `plain`. The tuned one packs lines into rows.

    Examples:
        >>> import compjax, jax
        >>> corpus = compjax.datasets.make_corpus([("dax", "RED")], [("dax twice", "RED RED")])
        >>> model = compjax.meta.Transformer(*corpus.sizes, width=8, layers=1)
        >>> episode = compjax.Episode(corpus.train, corpus.test)
        >>> jax.eval_shape(model.init_with_output, jax.random.key(0), episode)[0].shape
        (1, 3, 2)
    """

    command_vocabulary: int
    target_vocabulary: int
    width: int = 128
    layers: int = 2
    heads: int = 4
    shared_layers: bool = False
    dropout: float = 0.1
    memory: bool = False
    support_loss: bool = True
    kernels: Kernels = "auto"

    def setup(self) -> None:
        normal, distinct = nn.initializers.normal(1), 1 if self.shared_layers else self.layers
        self.words = self.param("words", normal, (self.command_vocabulary, self.width))
        self.tokens = self.param("tokens", normal, (self.target_vocabulary, self.width))
        self.encoder = [EncoderBlock(self.width, self.heads) for _ in range(distinct)]
        self.decoder = [DecoderBlock(self.width, self.heads) for _ in range(distinct)]
        self.encoder_norm, self.decoder_norm = nn.LayerNorm(), nn.LayerNorm()
        self.output = nn.Dense(self.target_vocabulary)

    def __call__(self, episode: Episode, train: bool = False) -> Float[Array, "batch time tokens"]:
        """The logits of each token of the queries' targets, given those before it."""
        commands, targets = (self._side(lines, train) for lines in episode.queries)
        return self._logits(self._read_support(episode.support, train), commands, targets)

    def loss(self, episode: Episode, train: bool = False) -> Float[Array, ""]:
        """The negative log-likelihood per target token."""
        if self.is_initializing():
            return self(episode).sum()
        support, queries = episode
        asked = support.followed_by(queries) if self.support_loss else queries
        commands, targets = (self._side(lines, train) for lines in asked)
        if tuned := is_tuned(self.kernels):
            commands, targets = rows.pack(commands, targets)
        model, variables = self.unbind()

        def row_losses(shared: PyTree, sides: tuple[Side, Side], _: None) -> Array:
            (variables, context), shape = shared, sides[0].line.shape[:2]
            commands, targets = jax.tree.map(lambda x: x.reshape(-1, x.shape[2]), sides)
            logits = model.apply(variables, context, commands, targets, method="_logits")
            nll = optax.softmax_cross_entropy_with_integer_labels(logits, targets.tokens)
            return nll.sum(axis=1, where=targets.line > 0).reshape(shape)

        # The rows stand in for the tokens of one sequence.
        sides, used = jax.tree.map(lambda x: x[None], ((commands, targets), targets.line[:, 0] > 0))
        shared, size = (variables, self._read_support(support, train)), targets.line.shape[1]
        block = min(max(1, _BLOCK_TOKENS // size), asked.size)
        total = sum_over_tokens(row_losses, shared, sides, None, used, tuned=tuned, block=block)
        return total / asked.targets.lengths.sum()

    def predict(self, support: Examples, commands: Sequences, limit: int) -> Prediction:
        """Greedy decoding of up to `limit` tokens, with cached keys and values."""
        encoded = self._encode(self._read_support(support, False), rows.one_line_each(commands))
        read = [
            x.cross_attention.memory(encoded, commands.valid[:, None])
            for x in self._stack(self.decoder)
        ]

        def advance(model: "Transformer", now: Decoding) -> Decoding:
            x, caches = take_rows(model.tokens, now.token)[:, None], []
            blocks = model._stack(model.decoder)
            for block, cache, command in zip(blocks, now.state, read, strict=True):
                x, cache = block.step(x, now.step, cache, command)
                caches.append(cache)
            logits = model.output(model.decoder_norm(x))[:, 0]
            return now.with_best(logits)._replace(state=caches)

        empty = [(x.keys[:, :, :0], x.values[:, :, :0]) for x in read]
        now = Decoding.start(len(encoded), limit, empty)
        for room in [_SHORT, limit] if limit > 2 * _SHORT else [limit]:
            more = (0, 0), (0, 0), (0, room - now.state[0][0].shape[2]), (0, 0)
            caches = jax.tree.map(lambda x, more=more: jnp.pad(x, more), now.state)
            now = decode(self, advance, now._replace(state=caches), room)
        return Prediction(now.output, now.finite)

    @nn.nowrap
    def _stack(self, blocks: Sequence[Any]) -> list[Any]:
        return [blocks[depth % len(blocks)] for depth in range(self.layers)]

    def _side(self, lines: Sequences, train: bool) -> Side:
        if not (train and self.dropout):
            return rows.one_line_each(lines)
        seeds = jax.random.bits(self.make_rng("dropout"), lines.tokens.shape, jnp.uint32)
        return rows.one_line_each(lines, seeds)

    def _read_support(self, support: Examples, train: bool) -> Context:
        if not self.memory:
            return [None] * self.layers
        commands, targets = (self._side(lines, train) for lines in support)
        both = jax.tree.map(lambda *halves: jnp.concatenate(halves, axis=1), commands, targets)
        embedded = take_rows(self.words, commands.tokens), take_rows(self.tokens, targets.tokens)
        noise = Noise(both.seeds, self.dropout)
        x, context = noise(jnp.concatenate(embedded, axis=1)), []
        for depth, block in enumerate(self._stack(self.encoder)):
            context.append(block.as_support(x, both.line > 0))
            x = block(x, both.sees(both), None, noise.at(depth))
        return context

    def _encode(self, context: Context, commands: Side) -> States:
        noise = Noise(commands.seeds, self.dropout)
        x = noise(take_rows(self.words, commands.tokens))
        for depth, block in enumerate(self._stack(self.encoder)):
            x = block(x, commands.sees(commands), context[depth], noise.at(depth))
        return self.encoder_norm(x)

    def _logits(
        self, context: Context, commands: Side, targets: Side
    ) -> Float[Array, "rows time tokens"]:
        encoded, noise = self._encode(context, commands), Noise(targets.seeds, self.dropout)
        x, causal = noise(take_rows(self.tokens, targets.previous)), jnp.tril(targets.sees(targets))
        for depth, block in enumerate(self._stack(self.decoder)):
            command = block.cross_attention.memory(encoded, targets.sees(commands))
            x = block(x, causal, command, noise.at(depth))
        return self.output(self.decoder_norm(x))
