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
from compjax.datasets.text.pairs import END
from compjax.errors import InputError
from compjax.meta.learners.base import Prediction
from compjax.meta.learners.decoding import Decoding, decode
from compjax.meta.learners.pointer import (
    Choices,
    History,
    Pointer,
    hide_words,
    output_ids,
    with_output_ids,
)
from compjax.meta.learners.transformer import Blocks, Embeddings
from compjax.meta.learners.transformer.attention import (
    NO_DROPOUT,
    KeysAndValues,
    States,
    TokenDropout,
)
from compjax.meta.learners.transformer.layers import DecoderBlock, EncoderBlock
from compjax.meta.learners.transformer.packed_rows import TokenRows, pack, unpacked
from compjax.meta.tasks.episodes import Episode
from compjax.ops.kernels import Kernels, is_tuned
from compjax.ops.packing import take_rows
from compjax.ops.token_sums import sum_over_tokens

# The tuned loss handles this many target tokens at a time, so their activations fit a CPU's cache.
_BLOCK_TOKENS = 320
# Decoding starts with a cache of this many tokens, which is enough for most answers.
_FIRST_CACHE_SIZE = 96
_INITIAL_EMBEDDINGS = {
    "normal": nn.initializers.normal(1),
    "small": nn.initializers.normal(0.3),
    "xavier": nn.initializers.xavier_uniform(),
}

EncodedSupport = Sequence[KeysAndValues | None]
"""The support's keys and values for each layer of the encoder, or None if it is not read."""


class Transformer(nn.Module):
    """The Transformer of Vaswani et al. 2017, with only relative positions.

    By default its blocks are pre-norm, and self-attention uses rotary positions (Su et al. 2021).
    In the encoder, each value also gets an embedding of its distance from the query (Shaw et al.
    2018), so that the model can count words. The choice of relative positions and of shared layers
    follows Csordás, Irie and Schmidhuber 2021.

    With `memory`, the encoder reads the support (a set of solved examples) in context, as in Lake
    and Baroni 2023. A command attends to itself and to all support examples. Each support example
    attends only to itself, so the support is encoded once for all queries of an episode. The
    decoder attends only to the command.

    Attributes:
        command_vocabulary: The number of ids in commands, including the id that ends a line.
        target_vocabulary: The number of ids in targets, including the id that ends a line.
        width: The size of embeddings and states, which must be a multiple of twice `heads`.
        layers: The number of layers in the encoder, and also in the decoder.
        heads: The number of heads in each attention layer.
        shared_layers: Whether all encoder layers share their weights, as do all decoder layers.
        dropout: The dropout rate on embeddings and on the output of each sublayer.
        memory: Whether the model reads the support.
        support_loss: Whether the support's examples also count as queries in the loss.
        kernels: The implementation of the loss: `auto`, `tuned`, `fused` or `plain`. The tuned one
            packs several examples into each row of a batch.
        blocks: `rotary` for the blocks above, whose MLPs are twice as wide as their states, or
            `csordas` for the post-norm blocks of Csordás, Irie and Schmidhuber 2021.
        embeddings: The initial embeddings: `normal`, with the standard deviation 1, `small`, with
            0.3, or `xavier`.
        tied_output: Whether the target embeddings are also the weights of the output layer. With
            `rotary` blocks, the logits are then divided by the square root of `width`.
        embedding_rate: The embeddings are stored divided by this number. Adam's steps do not depend
            on the scale of a gradient, so it multiplies their learning rate.
        shared_ids: For each id in commands, the id of the target token whose embedding it uses, or
            0 if it has its own. By default every word has its own.
        copy_ids: If it is given, the model can copy words of the command, and writes the id
            `target_vocabulary + p` for a word at position `p` that is not a target token. It holds,
            for each id in commands, the id of the target token of the same spelling, or 0. It
            cannot be combined with `memory`.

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
    blocks: Blocks = "rotary"
    embeddings: Embeddings = "normal"
    tied_output: bool = False
    embedding_rate: float = 1.0
    shared_ids: tuple[int, ...] = ()
    copy_ids: tuple[int, ...] = ()

    def setup(self) -> None:
        def draw(key: Array, shape: tuple[int, int]) -> Array:
            return _INITIAL_EMBEDDINGS[self.embeddings](key, shape) / self.embedding_rate

        self.words = self.param("words", draw, (self.command_vocabulary, self.width))
        self.tokens = self.param("tokens", draw, (self.target_vocabulary, self.width))
        if any(self.shared_ids):
            ids = jnp.array(self.shared_ids)
            self.command_table = jnp.where(
                ids[:, None] > 0, take_rows(self.tokens, ids), self.words
            )
        else:
            self.command_table = self.words
        distinct, sizes = 1 if self.shared_layers else self.layers, (self.width, self.heads)
        self.encoder = [EncoderBlock(*sizes, self.blocks) for _ in range(distinct)]
        self.decoder = [DecoderBlock(*sizes, self.blocks) for _ in range(distinct)]
        if self.blocks == "rotary":
            self.encoder_norm, self.decoder_norm = nn.LayerNorm(), nn.LayerNorm()
        if self.tied_output:
            self.bias = self.param("bias", nn.initializers.zeros, (1, 1, self.target_vocabulary))
        else:
            self.output = nn.Dense(self.target_vocabulary)
        if self.copy_ids:
            if self.memory:
                raise InputError("A model that copies reads no support, so pass `memory=False`.")
            self.pointer = Pointer(self.width)

    def __call__(self, episode: Episode, train: bool = False) -> Float[Array, "batch time tokens"]:
        """Returns the logits of the queries' targets under teacher forcing."""
        commands, targets = self._example_rows(episode.queries, train)
        inputs = self._encode_support(episode.support, train), commands, targets
        return self._choices(*inputs).logits() if self.copy_ids else self._logits(*inputs)

    def loss(self, episode: Episode, train: bool = False) -> Float[Array, ""]:
        """Returns the negative log-likelihood per target token."""
        if self.is_initializing():
            return self(episode).sum()
        support, queries = episode
        examples = support.followed_by(queries) if self.support_loss else queries
        if self.copy_ids and train:
            key = self.make_rng("dropout")
            examples = hide_words(key, examples, self.copy_ids, self.target_vocabulary)
        commands, targets = self._example_rows(examples, train)
        if tuned := is_tuned(self.kernels):
            commands, targets = pack(commands, targets)
        model, variables = self.unbind()

        def row_losses(shared: PyTree, rows: tuple[TokenRows, TokenRows], _: None) -> Array:
            variables, encoded_support = shared
            commands, targets = jax.tree.map(lambda x: x.reshape(-1, x.shape[2]), rows)
            nll: Any = model.apply(variables, encoded_support, commands, targets, method="_nll")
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
        if self.copy_ids:
            ids = output_ids(commands, self.copy_ids, self.target_vocabulary)

        def advance(model: "Transformer", now: Decoding) -> Decoding:
            x, caches = model._embed(model.tokens, now.token[:, None], NO_DROPOUT), []
            if self.copy_ids:
                history = History.in_decoding(ids, now)
                x += model.pointer.read(encoded, history)
            blocks = model._stack(model.decoder)
            for block, cache, command in zip(blocks, now.state, sources, strict=True):
                x, cache = block.step(x, now.step, cache, command)
                caches.append(cache)
            features = model._features(x)
            logits = model._read_out(features)
            if self.copy_ids:
                scores = model.pointer.scores(features, encoded, history, (ids != END)[:, None])
                logits = Choices(logits, scores, ids).logits()
            return now.append_best(logits[:, 0])._replace(state=caches)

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

    def _example_rows(self, examples: Examples, train: bool) -> tuple[TokenRows, TokenRows]:
        """Returns the commands and the targets as unpacked rows, with output ids for a pointer."""
        (commands, targets), ids = examples, None
        if self.copy_ids:
            ids = output_ids(commands, self.copy_ids, self.target_vocabulary)
            targets = with_output_ids(targets, ids, self.target_vocabulary)
        return self._rows(commands, train)._replace(output_ids=ids), self._rows(targets, train)

    def _encode_support(self, support: Examples, train: bool) -> EncodedSupport:
        """Runs the encoder over each support example, read as its command and then its target."""
        if not self.memory:
            return [None] * self.layers
        commands, targets = (self._rows(lines, train) for lines in support)
        both = jax.tree.map(lambda *halves: jnp.concatenate(halves, axis=1), commands, targets)
        drop = TokenDropout(both.seeds, self.dropout)
        halves = [
            self._embed(table, rows.tokens, TokenDropout(rows.seeds, self.dropout))
            for table, rows in [(self.command_table, commands), (self.tokens, targets)]
        ]
        x, by_layer = jnp.concatenate(halves, axis=1), []
        for depth, block in enumerate(self._stack(self.encoder)):
            by_layer.append(block.project_support(x, both.example > 0, both.seeds))
            x = block(x, both.same_example(both), None, drop.fold_in(depth))
        return by_layer

    def _encode(self, support: EncodedSupport, commands: TokenRows) -> States:
        drop = TokenDropout(commands.seeds, self.dropout)
        x = self._embed(self.command_table, commands.tokens, drop)
        for depth, block in enumerate(self._stack(self.encoder)):
            x = block(x, commands.same_example(commands), support[depth], drop.fold_in(depth))
        return self.encoder_norm(x) if self.blocks == "rotary" else x

    def _nll(
        self, support: EncodedSupport, commands: TokenRows, targets: TokenRows
    ) -> Float[Array, "rows time"]:
        """Returns the negative log-likelihood of each target token."""
        if self.copy_ids:
            return self._choices(support, commands, targets).nll(targets.tokens)
        logits = self._logits(support, commands, targets)
        return optax.softmax_cross_entropy_with_integer_labels(logits, targets.tokens)

    def _choices(self, support: EncodedSupport, commands: TokenRows, targets: TokenRows) -> Choices:
        """Returns the scores for generating each target token and for copying each word."""
        ids, visible = commands.output_ids, targets.same_example(commands)
        assert ids is not None
        encoded = self._encode(support, commands)
        history = History.under_teacher_forcing(ids, targets.previous, visible)
        features = self._decode(encoded, commands, targets, self.pointer.read(encoded, history))
        scores = self.pointer.scores(features, encoded, history, visible & (ids != END)[:, None])
        return Choices(self._read_out(features), scores, ids)

    def _logits(
        self, support: EncodedSupport, commands: TokenRows, targets: TokenRows
    ) -> Float[Array, "rows time tokens"]:
        return self._read_out(self._decode(self._encode(support, commands), commands, targets))

    def _decode(
        self,
        encoded: Float[Array, "batch words width"],
        commands: TokenRows,
        targets: TokenRows,
        read: States | None = None,
    ) -> States:
        """Runs the decoder under teacher forcing. What a pointer has `read` joins its input."""
        drop = TokenDropout(targets.seeds, self.dropout)
        x = self._embed(self.tokens, targets.previous, drop)
        x = x if read is None else x + read
        causal, to_command = jnp.tril(targets.same_example(targets)), targets.same_example(commands)
        for depth, block in enumerate(self._stack(self.decoder)):
            command = block.cross_attention.project(encoded, to_command, seeds=commands.seeds)
            x = block(x, causal, command, drop.fold_in(depth))
        return self._features(x)

    def _embed(self, table: Array, ids: Array, drop: TokenDropout) -> States:
        x = take_rows(table, ids) * self.embedding_rate
        return drop(x) if self.blocks == "rotary" else x

    def _features(self, x: States) -> States:
        """Returns the input of the output layer, given the decoder's last states."""
        return self.decoder_norm(x) if self.blocks == "rotary" else x

    def _read_out(self, x: States) -> Float[Array, "rows time tokens"]:
        """Returns the logits of the next tokens, given the result of `_features`."""
        if not self.tied_output:
            return self.output(x)
        scale = self.embedding_rate / (self.width**0.5 if self.blocks == "rotary" else 1)
        return (scale * x) @ self.tokens.T + self.bias
