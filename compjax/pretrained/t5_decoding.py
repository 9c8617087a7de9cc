"""Greedy decoding with T5, which spends little work on padding and on answers that have ended."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int

from compjax.ops.batching import even_size
from compjax.ops.packing import round_up, shared_max
from compjax.pretrained.t5 import END, MASKED, START, T5, Rows, Weights

# The encoder packs short sources into rows of about this many tokens, and reads about this many
# tokens at a time.
_ROW_TOKENS, _BLOCK_TOKENS = 100, 250
_POSITIONS = 8  # Self-attention reads the cache this many positions at a time.
_TOKENS = 128  # `_argmax` divides the vocabulary into blocks of this size.
_SMALLEST_BATCH = 12  # Below this size, a step's time goes into reading the weights.


class _Decoding(NamedTuple):
    """The lines that are still being decoded. In every array but `cache`, lines come first."""

    lines: Int[Array, " batch"]
    token: Int[Array, " batch"]
    bias: Array  # the mask of each source's padding
    memory: dict[str, Array]  # the keys and values of the sources, of shape (batch, time, heads, _)
    cache: dict[str, Array]  # those of the answers so far, of shape (time, batch, heads, _)


@functools.partial(jax.jit, static_argnames=["model", "limit", "kernels"])
def greedy(
    model: T5, weights: Weights, sources: Rows, limit: int, kernels: str = "tuned"
) -> tuple[Int[Array, "rows limit"], Bool[Array, ""]]:
    """Writes an answer to each source, by always choosing the likeliest next token.

    The encoder reads the sources without their padding. The decoder caches its keys and values, and
    its batch shrinks by half whenever enough answers have ended.

    Args:
        model: The architecture.
        weights: Its weights, with any adapters and added tokens.
        sources: One source in each row, followed by its padding.
        limit: The most tokens in an answer, including its end token.
        kernels: `plain` selects the reference, which runs the whole model again for every token.

    Returns:
        The answers, which end with the id 1 and are padded with 0, and whether all logits were
            finite.

    Examples:
        >>> from compjax import pretrained
        >>> t5 = pretrained.load_t5("google-t5/t5-small")  # doctest: +SKIP
        >>> text = "translate English to German: Thank you."
        >>> sources = t5.tokenizer.rows([text])  # doctest: +SKIP
        >>> ids, _ = pretrained.greedy(t5.model, t5.weights, sources, 20)  # doctest: +SKIP
        >>> t5.tokenizer.decode(ids[0])  # doctest: +SKIP
        'Vielen Dank.'
    """
    if kernels == "plain":
        return _reference(model, weights, sources, limit)
    now = _start(model, weights, sources, limit)
    batch = len(now.lines)
    step, answers, finite = jnp.array(0), jnp.full((batch, limit), START), jnp.array(True)

    def advance(carry: tuple) -> tuple:
        now, step, answers, finite = carry
        logits, cache = _next_logits(model, weights, now, step)
        has_ended = now.token == END
        token = jnp.where(has_ended, END, _argmax(logits))
        answers = answers.at[now.lines, step].set(jnp.where(has_ended, START, token))
        finite &= jnp.isfinite(logits.sum())
        return now._replace(token=token, cache=cache), step + 1, answers, finite

    while batch:
        batch = batch // 2 if batch >= 2 * _SMALLEST_BATCH else 0

        def is_needed(carry: tuple, smaller: int = batch) -> Array:
            now, step, *_ = carry
            return (step < limit) & (shared_max((now.token != END).sum()) > smaller)

        now, step, answers, finite = lax.while_loop(
            is_needed, advance, (now, step, answers, finite)
        )
        kept = jnp.argsort(now.token == END)[:batch]
        cache = {name: _take_lines(x, kept) for name, x in now.cache.items()}
        now = jax.tree.map(lambda x, kept=kept: x[kept], now._replace(cache={}))
        now = now._replace(cache=cache)
    return answers, finite


def _argmax(logits: Array) -> Int[Array, " batch"]:
    """Returns `logits.argmax(axis=1)`. It finds the best block first, because `max` is faster."""
    padding = (0, 0), (0, -logits.shape[1] % _TOKENS)
    blocks = jnp.pad(logits, padding, constant_values=-jnp.inf).reshape(len(logits), -1, _TOKENS)
    best = blocks.max(axis=2).argmax(axis=1)
    return best * _TOKENS + blocks[jnp.arange(len(blocks)), best].argmax(axis=1)


def _take_lines(cache: Array, lines: Array) -> Array:
    """Returns `cache[:, lines]` by gathering whole rows, so that XLA transposes nothing."""
    time, batch, *heads = cache.shape
    return cache.reshape(-1, *heads)[jnp.arange(time)[:, None] * batch + lines[None]]


def _start(model: T5, weights: Weights, sources: Rows, limit: int) -> _Decoding:
    """Encodes the sources, and projects them to each layer's keys and values once."""
    layers = range(model.decoder_layers)
    (batch, time), is_real = np.shape(sources.ids), jnp.asarray(sources.segments) > 0
    names = [f"decoder/{layer}/{{}}/{kind}" for layer in layers for kind in ("key", "value")]
    places, blocks = _packed_places(is_real)

    def add_block(block: Array, memory: dict[str, Array]) -> dict[str, Array]:
        lines, positions = jnp.divmod(places[block], time)
        ids = jnp.asarray(sources.ids).at[lines, positions].get(mode="fill", fill_value=START)
        encoded = model.encode(weights, Rows(ids, jnp.where(lines < batch, lines + 1, 0)))
        return {
            name: x.at[lines, positions].set(model.split_heads(weights, name, encoded), mode="drop")
            for name, x in memory.items()
        }

    empty = jnp.zeros((batch, time, model.heads, model.head_width))
    memory = lax.fori_loop(0, blocks, add_block, {name.format("cross"): empty for name in names})
    empty = jnp.zeros((round_up(limit, _POSITIONS), batch, model.heads, model.head_width))
    cache = {name.format("self"): empty for name in names}
    bias = jnp.where(is_real, 0.0, MASKED)
    return _Decoding(jnp.arange(batch), jnp.full(batch, START), bias, memory, cache)


def _packed_places(is_real: Bool[Array, "batch time"]) -> tuple[Int[Array, "_ rows width"], Array]:
    """Lays the sources one after another into blocks of rows, and counts the blocks that they fill.

    Each entry is the index of a token in the flattened sources, or their size on padding.
    """
    batch, time = is_real.shape
    per_row = max(1, min(batch, _ROW_TOKENS // time))
    width, most_rows = per_row * time, math.ceil(batch / per_row)
    rows = even_size(most_rows, math.ceil(_BLOCK_TOKENS / width))

    def append(end: Array, length: Array) -> tuple[Array, Array]:
        start = jnp.where(end % width + length > width, end + -end % width, end)
        return start + length, start

    end, starts = lax.scan(append, jnp.array(0), is_real.sum(axis=1))
    places = jnp.full(round_up(most_rows, rows) * width, is_real.size)
    targets = jnp.where(is_real, starts[:, None] + jnp.arange(time)[None], len(places))
    places = places.at[targets.ravel()].set(jnp.arange(is_real.size), mode="drop")
    return places.reshape(-1, rows, width), shared_max(-(-end // (rows * width)))


def _next_logits(
    model: T5, weights: Weights, now: _Decoding, step: Array
) -> tuple[Array, dict[str, Array]]:
    """Runs the decoder on the latest tokens, and returns the logits and the extended cache."""
    cache = dict(now.cache)
    places = np.arange(len(cache["decoder/0/self/key"]))
    classes = jnp.asarray(model.position_classes("decoder", -places))[jnp.maximum(step - places, 0)]
    own_bias = jnp.where((places <= step)[:, None], weights["decoder/positions"][classes], MASKED)

    def attend(name: str, x: Array) -> Array:
        query = model.split_heads(weights, f"{name}/query", x)
        names = f"{name}/key", f"{name}/value"
        if name.endswith("cross"):
            keys, values = (now.memory[each] for each in names)
            scores = (query[:, None] * keys).sum(axis=-1) + now.bias[..., None]
            heads = (jax.nn.softmax(scores, axis=1)[..., None] * values).sum(axis=1)
        else:
            for each in names:
                cache[each] = cache[each].at[step].set(model.split_heads(weights, each, x))
            heads = _attend_to_cache(query, cache[names[0]], cache[names[1]], own_bias, step)
        return heads.reshape(len(x), -1)

    return model.output(weights, model.stack(weights, "decoder", now.token, attend)), cache


def _attend_to_cache(query: Array, keys: Array, values: Array, bias: Array, step: Array) -> Array:
    """Attends to the positions up to `step`, with a running softmax that reads no later block."""

    def add_block(block: Array, sums: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        peak, total, weighted = sums
        key, value, offset = (
            lax.dynamic_slice_in_dim(x, block * _POSITIONS, _POSITIONS)
            for x in (keys, values, bias)
        )
        scores = (query[None] * key).sum(axis=-1) + offset[:, None]
        new_peak = jnp.maximum(peak, scores.max(axis=0))
        shares, earlier = jnp.exp(scores - new_peak[None]), jnp.exp(peak - new_peak)
        weighted = weighted * earlier[..., None]
        for share, each in zip(shares, value, strict=True):
            weighted += share[..., None] * each
        return new_peak, total * earlier + shares.sum(axis=0), weighted

    start = (
        jnp.full(query.shape[:2], MASKED, "f"),
        jnp.zeros(query.shape[:2]),
        jnp.zeros_like(query),
    )
    _, total, weighted = lax.fori_loop(0, step // _POSITIONS + 1, add_block, start)
    return weighted / total[..., None]


def _reference(model: T5, weights: Weights, sources: Rows, limit: int) -> tuple[Array, Array]:
    def is_needed(carry: tuple) -> Array:
        step, answers, _ = carry
        return (step < limit) & ~(answers == END).any(axis=1).all()

    def advance(carry: tuple) -> tuple:
        step, answers, finite = carry
        logits = model.logits(weights, sources, Rows(answers, jnp.ones_like(answers)))[:, step]
        token = jnp.where((answers == END).any(axis=1), START, logits.argmax(axis=1))
        return step + 1, answers.at[:, step].set(token), finite & jnp.isfinite(logits).all()

    answers = jnp.full((np.shape(sources.ids)[0], limit), START)
    return lax.while_loop(is_needed, advance, (0, answers, jnp.array(True)))[1:]
