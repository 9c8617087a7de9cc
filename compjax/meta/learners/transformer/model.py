"""An encoder-decoder Transformer, which may read a support in context."""

import functools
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
from compjax.meta.learners.transformer.layers import (
    DecoderBlock,
    EncoderBlock,
    KeysAndValues,
    States,
    TokenDropout,
)
from compjax.meta.learners.transformer.packed_rows import TokenRows, pack, unpacked
from compjax.meta.tasks.episodes import Episode
from compjax.ops.kernels import Kernels, is_tuned
from compjax.ops.packing import take_rows
from compjax.ops.token_sums import sum_over_tokens

# The tuned loss handles this many target tokens at a time, so their activations fit a CPU's cache.
_BLOCK_TOKENS = 320
# Decoding starts with a cache of this many tokens, which is enough for most answers.
_FIRST_CACHE_SIZE = 96

EncodedSupport = Sequence[KeysAndValues | None]
"""The support's keys and values for each layer of the encoder, or None if it is not read."""


class Transformer(nn.Module):
    """The Transformer of Vaswani et al. 2017, with pre-norm blocks and only relative positions.

    Self-attention uses rotary positions (Su et al. 2021). In the encoder, each value also gets an
    embedding of its distance from the query (Shaw et al. 2018), so that the model can count words.
    The choice of relative positions, unscaled embeddings and shared layers follows Csordás, Irie
    and Schmidhuber 2021.

    With `memory`, the encoder reads the support (a set of solved examples) in context, as in Lake
    and Baroni 2023. A command attends to itself and to all support examples. Each support example
    attends only to itself, so the support is encoded once for all queries of an episode. The
    decoder attends only to the command.

    Attributes:
        command_vocabulary: The number of ids in commands, including the id that ends a line.
        target_vocabulary: The number of ids in targets, including the id that ends a line.
        width: The size of embeddings and states, which must be a multiple of twice `heads`. The
            hidden layers of the MLPs are twice as wide.
        layers: The number of layers in the encoder, and also in the decoder.
        heads: The number of heads in each attention layer.
        shared_layers: Whether all encoder layers share their weights, as do all decoder layers.
        dropout: The dropout rate on embeddings and on the output of each sublayer.
        memory: Whether the model reads the support.
        support_loss: Whether the support's examples also count as queries in the loss.
        kernels: The implementation of the loss: `auto`, `tuned`, `fused` or `plain`. The tuned one
            packs several examples into each row of a batch.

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
        """Returns the logits of the queries' targets under teacher forcing."""
        commands, targets = (self._rows(lines, train) for lines in episode.queries)
        return self._logits(self._encode_support(episode.support, train), commands, targets)

    def loss(self, episode: Episode, train: bool = False) -> Float[Array, ""]:
        """Returns the negative log-likelihood per target token."""
        if self.is_initializing():
            return self(episode).sum()
        support, queries = episode
        examples = support.followed_by(queries) if self.support_loss else queries
        commands, targets = (self._rows(lines, train) for lines in examples)
        if tuned := is_tuned(self.kernels):
            commands, targets = pack(commands, targets)
        model, variables = self.unbind()

        def row_losses(shared: PyTree, rows: tuple[TokenRows, TokenRows], _: None) -> Array:
            variables, encoded_support = shared
            commands, targets = jax.tree.map(lambda x: x.reshape(-1, x.shape[2]), rows)
            logits = model.apply(variables, encoded_support, commands, targets, method="_logits")
            nll = optax.softmax_cross_entropy_with_integer_labels(logits, targets.tokens)
            return nll.sum(axis=1, where=targets.example > 0).reshape(rows[0].tokens.shape[:2])

        # `sum_over_tokens` skips padding tokens. To make it skip empty rows, we present the batch
        # as a single sequence whose "tokens" are the rows.
        is_used = targets.example[:, 0] > 0
        rows, is_used = jax.tree.map(lambda x: x[None], ((commands, targets), is_used))
        shared = variables, self._encode_support(support, train)
        block = min(max(1, _BLOCK_TOKENS // targets.tokens.shape[1]), examples.size)
        total = sum_over_tokens(row_losses, shared, rows, None, is_used, tuned=tuned, block=block)
        return total / examples.targets.lengths.sum()

    def predict(self, support: Examples, commands: Sequences, limit: int) -> Prediction:
        """Decodes up to `limit` tokens for each command, greedily, with cached keys and values."""
        encoded = self._encode(self._encode_support(support, False), unpacked(commands))
        sources = [
            block.cross_attention.project(encoded, commands.valid[:, None])
            for block in self._stack(self.decoder)
        ]

        def advance(model: "Transformer", now: Decoding) -> Decoding:
            x, caches = take_rows(model.tokens, now.token)[:, None], []
            blocks = model._stack(model.decoder)
            for block, cache, command in zip(blocks, now.state, sources, strict=True):
                x, cache = block.step(x, now.step, cache, command)
                caches.append(cache)
            logits = model.output(model.decoder_norm(x))[:, 0]
            return now.append_best(logits)._replace(state=caches)

        empty_caches = [(x.keys[:, :, :0], x.values[:, :, :0]) for x in sources]
        now = Decoding.start(len(encoded), limit, empty_caches)
        # Each step attends over the whole cache, so a long limit is reached in two stages. The
        # second loop does nothing if all answers ended in the first.
        for size in [_FIRST_CACHE_SIZE, limit] if limit > 2 * _FIRST_CACHE_SIZE else [limit]:
            padding = (0, 0), (0, 0), (0, size - now.state[0][0].shape[2]), (0, 0)
            caches = jax.tree.map(functools.partial(jnp.pad, pad_width=padding), now.state)
            now = decode(self, advance, now._replace(state=caches), size)
        return Prediction(now.output, now.finite)

    @nn.nowrap
    def _stack(self, blocks: Sequence[Any]) -> list[Any]:
        """Returns the block of each layer. With shared layers, this repeats the only block."""
        return [blocks[depth % len(blocks)] for depth in range(self.layers)]

    def _rows(self, lines: Sequences, train: bool) -> TokenRows:
        """Returns the lines as unpacked rows, and in training draws each token's dropout seed."""
        if not (train and self.dropout):
            return unpacked(lines)
        seeds = jax.random.bits(self.make_rng("dropout"), lines.tokens.shape, jnp.uint32)
        return unpacked(lines, seeds)

    def _encode_support(self, support: Examples, train: bool) -> EncodedSupport:
        """Runs the encoder over each support example, read as its command and then its target."""
        if not self.memory:
            return [None] * self.layers
        commands, targets = (self._rows(lines, train) for lines in support)
        both = jax.tree.map(lambda *halves: jnp.concatenate(halves, axis=1), commands, targets)
        embedded = take_rows(self.words, commands.tokens), take_rows(self.tokens, targets.tokens)
        drop = TokenDropout(both.seeds, self.dropout)
        x, by_layer = drop(jnp.concatenate(embedded, axis=1)), []
        for depth, block in enumerate(self._stack(self.encoder)):
            by_layer.append(block.project_support(x, both.example > 0))
            x = block(x, both.same_example(both), None, drop.fold_in(depth))
        return by_layer

    def _encode(self, support: EncodedSupport, commands: TokenRows) -> States:
        drop = TokenDropout(commands.seeds, self.dropout)
        x = drop(take_rows(self.words, commands.tokens))
        for depth, block in enumerate(self._stack(self.encoder)):
            x = block(x, commands.same_example(commands), support[depth], drop.fold_in(depth))
        return self.encoder_norm(x)

    def _logits(
        self, support: EncodedSupport, commands: TokenRows, targets: TokenRows
    ) -> Float[Array, "rows time tokens"]:
        encoded, drop = self._encode(support, commands), TokenDropout(targets.seeds, self.dropout)
        x = drop(take_rows(self.tokens, targets.previous))
        causal = jnp.tril(targets.same_example(targets))
        for depth, block in enumerate(self._stack(self.decoder)):
            command = block.cross_attention.project(encoded, targets.same_example(commands))
            x = block(x, causal, command, drop.fold_in(depth))
        return self.output(self.decoder_norm(x))
