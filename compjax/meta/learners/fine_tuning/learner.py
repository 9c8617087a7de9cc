"""The learner that fine-tunes T5. It translates between a run's word ids and T5's pieces."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from compjax import host_progress
from compjax.datasets.text import pairs
from compjax.datasets.text.corpus import Examples, Sequences
from compjax.datasets.text.pairs import MAX_LENGTH, Words
from compjax.meta.learners.base import Prediction
from compjax.meta.learners.fine_tuning.line_groups import cheapest_groups
from compjax.meta.outputs import copied_words, output_ids
from compjax.meta.tasks.episodes import Episode
from compjax.ops import sharding
from compjax.ops.batching import even_size, sum_with_gradient
from compjax.ops.host import call_on_host
from compjax.ops.kernels import choose_kernels
from compjax.ops.packing import shared_max
from compjax.pretrained import t5
from compjax.pretrained.t5 import T5, Rows
from compjax.pretrained.t5_decoding import greedy
from compjax.pretrained.t5_tokenizer import T5Tokenizer

_CUT_OFF = "…"  # This is the last word of an answer that did not end.
_IMPOSSIBLE = -1e4  # This is the log-probability of an empty candidate, or of one that is too long.
_BLOCK = 32  # `_by_length` handles this many lines together.


class _Table(NamedTuple):
    """The pieces of each word id, padded, and their number. The id 0 has T5's end token."""

    pieces: np.ndarray
    counts: np.ndarray

    def lengths(self, lines: Sequences) -> Any:
        """Returns the number of pieces in each line, including its end token."""
        tokens = np.asarray(lines.tokens)
        return self.counts[tokens].sum(axis=1, where=tokens != pairs.END) + 1

    def rows(
        self, lines: Sequences, per_row: int, width: int | None
    ) -> tuple[Rows, Bool[Array, ""]]:
        """Writes each `per_row` lines into one row of pieces, and says whether all of them fit."""
        time, tokens = lines.tokens.shape[1], jnp.asarray(lines.tokens)
        counts = (jnp.asarray(self.counts)[tokens] * lines.valid).reshape(-1, per_row * time)
        ends, places = counts.cumsum(axis=1), jnp.arange(width or time * self.pieces.shape[1])
        words = (places[None, :, None] >= ends[:, None, :-1]).sum(axis=2)
        token, start = (
            jnp.take_along_axis(x, words, axis=1)
            for x in (tokens.reshape(counts.shape), ends - counts)
        )
        is_real = places[None] < ends[:, -1:]
        ids = jnp.asarray(self.pieces)[token, jnp.where(is_real, places[None] - start, 0)]
        return Rows(ids * is_real, (words // time + 1) * is_real), ends.max() <= len(places)


@functools.lru_cache(8)
def _table(tokenizer: T5Tokenizer, words: Words) -> _Table:
    listed = [[t5.END], *map(tokenizer.pieces, words)]
    counts = np.array(list(map(len, listed)), np.int32)
    pieces = np.zeros((len(listed), counts.max()), np.int32)
    pieces[np.arange(counts.max()) < counts[:, None]] = np.concatenate(listed)
    return _Table(pieces, counts)


def _by_length(
    f: Callable[[PyTree, int], PyTree], lines: PyTree, lengths: Array, widths: list[int]
) -> PyTree:
    """Maps `f(block, width)` over blocks of lines of similar length, and keeps the lines' order.

    Each block gets the first of the ascending `widths` that fits it, or else the last. The results
    must have the same shape for all widths.
    """
    count = len(lengths)
    size, order = even_size(count, _BLOCK), jnp.argsort(lengths)
    blocks = jnp.pad(order, (0, -count % size), mode="edge").reshape(-1, size)
    branches = [lambda block, width=width: f(block, width) for width in widths]

    def on_block(chosen: Array) -> PyTree:
        index = shared_max((lengths[chosen].max() > np.array(widths)).sum())
        return lax.switch(index, branches, jax.tree.map(lambda x: x[chosen], lines))

    places = jnp.argsort(order)
    return jax.tree.map(lambda y: y.reshape(-1, *y.shape[2:])[places], lax.map(on_block, blocks))


@dataclasses.dataclass(frozen=True)
class T5Learner:
    """A `Learner` that fine-tunes T5 on the queries of each episode. It reads no support.

    The model reads and writes a line as its words with spaces between them. The loss is pure JAX.
    `predict` decodes in JAX, and turns the pieces into words on the host.

    Attributes:
        model: The architecture.
        tokenizer: The tokenizer, which should be `covering` the training lines.
        words: The words of commands. The word with the id `i` is at index `i - 1`.
        tokens: The tokens of the training targets, numbered in the same way. In an answer, higher
            ids copy a word of the command or spell out a new one.
        lora: The rank of the adapters, or None to train all weights.
        dropout: The dropout rate.
        kernels: `tuned` saves memory under `lora` by taking one row at a time, and `plain` decodes
            with the reference implementation.
        weights: The pretrained weights.
        packing: The number of lines in a training row, and the most pieces that its sources and its
            targets have, as `for_training` sets them.
        widths: The most pieces in a command and in an answer, as `for_lines` sets them.

    Examples:
        >>> from compjax import datasets, meta, pretrained
        >>> corpus = datasets.make_corpus([("dax", "RED")], [("dax twice", "RED RED")])
        >>> def make_learner(name):
        ...     model, weights, tokenizer, *_ = pretrained.load_t5(name)
        ...     return meta.T5Learner(model, tokenizer, *corpus.all_words, weights=weights)
    """

    model: T5
    tokenizer: T5Tokenizer
    words: Words
    tokens: Words
    lora: int | None = None
    dropout: float = 0.1
    kernels: str = "auto"
    weights: Mapping[str, Any] = dataclasses.field(default_factory=dict, compare=False, repr=False)
    packing: tuple[int, int | None, int | None] = 1, None, None
    widths: tuple[int | None, int | None] = None, None

    def init(self, key: PRNGKeyArray, episode: Episode) -> PyTree:
        """Returns the weights to train: the adapters or the whole model, and any added tokens."""
        adapter_key, token_key = jax.random.split(key)
        weights = jax.tree.map(jnp.asarray, dict(self.weights))
        added = self.model.added_tokens(token_key, weights, len(self.tokenizer.added))
        return added | (self.model.adapters(adapter_key, self.lora) if self.lora else weights)

    def loss(self, key: PRNGKeyArray, params: PyTree, episode: Episode) -> Float[Array, ""]:
        """Returns the mean cross-entropy of the targets' pieces, or NaN if they do not fit."""
        (commands, answers), (per_row, *widths) = episode.queries, self.packing
        sources, sources_fit = _table(self.tokenizer, self.words).rows(commands, per_row, widths[0])
        targets, targets_fit = _table(self.tokenizer, self.tokens).rows(answers, per_row, widths[1])

        def summed(params: PyTree, frozen: PyTree, batch: tuple[Rows, Rows, Array]) -> Array:
            sources, targets, keys = batch
            weights = {**frozen, **params}
            return self.model.token_losses(weights, sources, targets, keys, self.dropout).sum()

        frozen = self.weights if self.lora else {}
        sources, targets = sharding.split_batch((sources, targets))
        batch = sources, targets, jax.random.split(key, np.shape(sources.ids)[0])
        if self.lora and choose_kernels(self.kernels) == "tuned" and not sharding.is_active():
            total = sum_with_gradient(summed, params, frozen, batch)
        else:
            total = summed(params, frozen, batch)
        count = jnp.count_nonzero(targets.segments)
        return total / jnp.where(sources_fit & targets_fit, count, jnp.nan)

    def predict(
        self, params: PyTree, support: Examples, commands: Sequences, limit: int
    ) -> Prediction:
        """Decodes greedily, and returns up to `limit` ids for each command."""
        sources, fit = _table(self.tokenizer, self.words).rows(commands, 1, self.widths[0])
        kernels = "plain" if self.kernels == "plain" else "tuned"
        weights = {**self.weights, **params}
        pieces, finite = greedy(self.model, weights, sources, self._answer_width(limit), kernels)
        shape = jax.ShapeDtypeStruct((len(pieces), limit), jnp.int32)
        to_ids = functools.partial(self._to_ids, limit)
        return Prediction(call_on_host(to_ids, shape, commands.tokens, pieces), finite & fit)

    def log_probability(
        self, params: PyTree, commands: Sequences, answers: Int[Array, "batch time"]
    ) -> Float[Array, " batch"]:
        """Returns the log-probability of one answer to each command, in the ids of `predict`."""
        sources, _ = _table(self.tokenizer, self.words).rows(commands, 1, self.widths[0])
        width, weights = self._answer_width(answers.shape[1]), {**self.weights, **params}
        shape = jax.ShapeDtypeStruct((len(answers), width), jnp.int32)
        ids = call_on_host(
            functools.partial(self._to_pieces, width), shape, commands.tokens, answers
        )

        def score(block: tuple[Rows, Array], width: int) -> Array:
            sources, ids = block[0], block[1][:, :width]
            if not width:
                return jnp.zeros(len(ids))
            targets = Rows(ids, (ids != t5.START).astype(int))
            return -self.model.token_losses(weights, sources, targets).sum(axis=1)

        lengths = (ids != t5.START).sum(axis=1)
        widths = sorted({-(-width * eighths // 8) for eighths in (0, 2, 4, 8)})
        return jnp.where(lengths, _by_length(score, (sources, ids), lengths, widths), _IMPOSSIBLE)

    def with_attributes(self, attributes: Mapping[str, Any]) -> Self:
        """Returns a copy in which these attributes are replaced. They may be traced."""
        return dataclasses.replace(self, **attributes)

    def for_lines(self, words: Words, commands: Sequence[Words], targets: Sequence[Words]) -> Self:
        """Returns a learner that knows these `words`, with just enough room for these lines."""

        def width(lines: Sequence[Words]) -> int:
            sizes = {word: len(self.tokenizer.pieces(word)) for word in pairs.vocabulary(lines)}
            return 1 + max(sum(map(sizes.__getitem__, line)) for line in lines)

        # An answer may be right without being the target, so it gets a little more room.
        room = math.ceil(1.1 * width(targets)) + 2 if targets else None
        return dataclasses.replace(self, words=words, widths=(width(commands), room))

    def for_training(self, train: Examples, batch_size: int) -> tuple[Self, np.ndarray]:
        """Returns a learner that packs lines into rows, and the groups of lines that fit a row."""
        tables = (_table(self.tokenizer, side) for side in (self.words, self.tokens))
        lengths = np.stack(list(map(_Table.lengths, tables, train)), axis=1)
        groups = cheapest_groups(lengths, batch_size)
        sources, targets = lengths[groups].sum(axis=1).max(axis=0).tolist()
        return dataclasses.replace(self, packing=(groups.shape[1], sources, targets)), groups

    def _answer_width(self, limit: int) -> int:
        typical = _table(self.tokenizer, self.tokens).counts.mean()
        return self.widths[1] or min(math.ceil(limit * typical), MAX_LENGTH)

    def _to_ids(self, limit: int, commands: np.ndarray, pieces: np.ndarray) -> np.ndarray:
        host_progress.report("decoding")
        ids, rows = pairs.word_ids(self.tokens), np.full((len(pieces), limit), pairs.END, np.int32)
        lines = pairs.to_sequences(commands, self.words)
        for row, command, each in zip(rows, lines, pieces, strict=True):
            answer = [*self.tokenizer.decode(each).split(), *[_CUT_OFF] * (t5.END not in each)]
            found = output_ids(answer, ids, command)[:limit]
            row[: len(found)] = found
        return rows

    def _to_pieces(self, width: int, commands: np.ndarray, answers: np.ndarray) -> np.ndarray:
        rows = np.full((len(answers), width), t5.START, np.int32)
        lines = pairs.to_sequences(commands, self.words)
        for row, command, answer in zip(rows, lines, answers, strict=True):
            pieces = self.tokenizer.encode(" ".join(copied_words(answer, self.tokens, command)))
            if 1 < len(pieces) <= width:
                row[: len(pieces)] = pieces
        return rows
