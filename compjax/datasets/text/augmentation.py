"""Good-enough compositional augmentation (Andreas 2020)."""

import hashlib
import itertools
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from scipy import sparse

from compjax.datasets.text.conflicts import with_commonest_targets
from compjax.datasets.text.pairs import Pair, Words
from compjax.errors import InputError

MAX_FRAGMENTS = 20_000_000  # occurrences of them in all lines
MAX_MATCHES = 500_000_000
_TRIES = 30  # substitutions for each pair that is wanted


def geca(
    pairs: Sequence[Pair], count: int | None = None, *, fragment_size: int = 1, seed: int = 0
) -> list[Pair]:
    """New pairs by Andreas 2020, *Good-Enough Compositional Data Augmentation*.

    A fragment is a run of words in a command, with a run of tokens in its target. Taking out every
    occurrence of it leaves a template. Two fragments that share a template may replace each other
    in any line. A new pair is kept if training lacks its command. Nothing checks that it is right.

    Args:
        pairs: The training pairs, as each command's words and its target's.
        count: The most to return, drawn at random. By default, as many as there are pairs.
        fragment_size: The most words in each run.
        seed: For that draw.

    Examples:
        >>> from compjax import datasets
        >>> lines = [("dax", "RED"), ("wif", "BLUE"), ("wif twice", "BLUE BLUE")]
        >>> datasets.geca([(tuple(x.split()), tuple(y.split())) for x, y in lines])
        [(('dax', 'twice'), ('RED', 'RED'))]
    """
    lines = sorted(set(with_commonest_targets(pairs)))
    count = len(pairs) if count is None else count
    runs = [[list(_runs(side, fragment_size)) for side in pair] for pair in lines]
    if (total := sum(len(first) * len(second) for first, second in runs)) > MAX_FRAGMENTS:
        raise InputError(
            f"These lines have {total:,} fragments, past GECA's limit of {MAX_FRAGMENTS:,}. "
            "Use a smaller --fragment-size, or fewer lines."
        )
    run_ids: dict[Words, int] = {}
    fragments, templates, line_of = _occurrences(lines, runs, run_ids)
    run_of = list(run_ids)
    codes, fragments = np.unique(fragments, return_inverse=True)
    _, templates = np.unique(templates, return_inverse=True)
    stands_in = sparse.csr_array((np.ones(len(fragments), bool), (fragments, templates)))

    shared = stands_in[:, np.flatnonzero(np.bincount(templates) > 1)]
    if (np.bincount(templates).astype(float) ** 2).sum() > MAX_MATCHES:
        raise InputError(
            f"Fragments share templates in more than GECA's limit of {MAX_MATCHES:,} ways."
        )
    partners = sparse.triu(shared @ shared.T, 1)
    partners = (partners + partners.T).tocsr()

    # A substitution is an occurrence and one of its fragment's partners. They are drawn by number.
    ends = np.cumsum(np.diff(partners.indptr)[fragments], dtype=np.int64)
    drawn = np.random.default_rng(seed).choice(
        ends[-1], min(ends[-1], _TRIES * count), replace=False
    )
    chosen = np.searchsorted(ends, drawn, side="right")
    old = fragments[chosen]
    new = partners.indices[partners.indptr[old + 1] - (ends[chosen] - drawn)]

    commands, made = {command for command, _ in lines}, dict[Pair, None]()
    for line, before, after in zip(line_of[chosen], codes[old], codes[new], strict=True):
        if len(made) == count:
            break
        sides = zip(lines[line], divmod(before, 2**32), divmod(after, 2**32), strict=True)
        command, target = (_replaced(side, run_of[a], run_of[b]) for side, a, b in sides)
        if command not in commands:
            made[command, target] = None
    return sorted(made)


def _runs(words: Words, size: int) -> Iterator[Words]:
    spans = itertools.product(range(len(words)), range(1, size + 1))
    return iter(dict.fromkeys(words[start : start + n] for start, n in spans))


def _replaced(words: Words, old: Words, new: Words) -> Words:
    """Each word has spaces of its own, so that neighbouring occurrences do not overlap."""
    text, before, after = (f" {'  '.join(each)} " for each in (words, old, new))
    return tuple(text.replace(before, after).split())


def _occurrences(
    lines: Sequence[Pair], runs: Sequence[Sequence[Sequence[Words]]], run_ids: dict[Words, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For every fragment in every line: its code, its template's, and the line's number."""
    template_ids: dict[Hashable, int] = {}

    def both_sides(ids: Sequence[Sequence[int]]) -> np.ndarray:
        return np.add.outer(np.array(ids[0], np.int64) * 2**32, ids[1]).ravel()

    def template_id(words: Words, run: Words) -> int:
        gapped = hashlib.sha256(" ".join(_replaced(words, run, ("\0",))).encode()).digest()
        return template_ids.setdefault(gapped, len(template_ids))

    fragments, templates = [], []
    for pair, own in zip(lines, runs, strict=True):
        fragments.append(
            both_sides([[run_ids.setdefault(x, len(run_ids)) for x in side] for side in own])
        )
        templates.append(
            both_sides(
                [
                    [template_id(words, x) for x in side]
                    for words, side in zip(pair, own, strict=True)
                ]
            )
        )
    line_of = np.repeat(np.arange(len(lines)), list(map(len, fragments)))
    return np.concatenate(fragments), np.concatenate(templates), line_of
