"""Good-enough compositional augmentation, or GECA (Andreas 2020).

GECA assumes that two fragments which appear in the same context can replace each other anywhere.
For example, `dax → RED` and `wif → BLUE` both fit the template `_ → _`. So the training pair
`wif twice → BLUE BLUE` gives the new pair `dax twice → RED RED`.
"""

import hashlib
import itertools
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from scipy import sparse

from compjax.datasets.text.conflicts import with_commonest_targets
from compjax.datasets.text.pairs import Pair, Words
from compjax.errors import InputError

MAX_FRAGMENTS = 20_000_000
"""The most occurrences of fragments, summed over all pairs."""
MAX_MATCHES = 500_000_000
"""The most ways in which two fragments share a template."""
_TRIES = 30  # This many substitutions are drawn for each new pair that is wanted.


def geca(
    pairs: Sequence[Pair], count: int | None = None, *, fragment_size: int = 1, seed: int = 0
) -> list[Pair]:
    """Generates new pairs by *Good-Enough Compositional Data Augmentation* (Andreas 2020).

    A *fragment* is a run of words in a command, together with a run of tokens in its target.
    Removing every occurrence of it from the pair leaves a *template*. Two fragments that share a
    template may replace each other in any pair. A new pair is kept if its command does not appear
    in the training set. Nothing checks that its target is right.

    Args:
        pairs: The training pairs, each as a command's words and its target's words.
        count: The most new pairs to return, which are drawn at random. By default, this is the
            number of training pairs.
        fragment_size: The most words that a fragment has on each side.
        seed: The seed of the random draw.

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
            f"These lines have {total:,} fragments, and GECA's limit is {MAX_FRAGMENTS:,}. "
            "Use a smaller --fragment-size, or fewer lines."
        )
    run_ids: dict[Words, int] = {}
    fragments, templates, line_of = _occurrences(lines, runs, run_ids)
    run_of = list(run_ids)
    codes, fragments = np.unique(fragments, return_inverse=True)
    _, templates = np.unique(templates, return_inverse=True)
    fits_template = sparse.csr_array((np.ones(len(fragments), bool), (fragments, templates)))

    # A fragment's partners are the other fragments with which it shares a template.
    shared = fits_template[:, np.flatnonzero(np.bincount(templates) > 1)]
    if (np.bincount(templates).astype(float) ** 2).sum() > MAX_MATCHES:
        raise InputError(
            f"Fragments share templates in too many ways. GECA's limit is {MAX_MATCHES:,}."
        )
    partners = sparse.triu(shared @ shared.T, 1)
    partners = (partners + partners.T).tocsr()

    # A substitution replaces one occurrence of a fragment by one of its partners. There are too
    # many to list, so they are numbered consecutively, and only the numbers are drawn.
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
    """Returns the distinct runs of at most `size` consecutive words."""
    spans = itertools.product(range(len(words)), range(1, size + 1))
    return iter(dict.fromkeys(words[start : start + n] for start, n in spans))


def _replaced(words: Words, old: Words, new: Words) -> Words:
    """Replaces every occurrence of the run `old` by the run `new`."""
    # Each word gets a space on both sides, so that adjacent occurrences do not share a space.
    text, before, after = (f" {'  '.join(each)} " for each in (words, old, new))
    return tuple(text.replace(before, after).split())


def _occurrences(
    lines: Sequence[Pair], runs: Sequence[Sequence[Sequence[Words]]], run_ids: dict[Words, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the fragment's code, the template's code and the line's index for each occurrence.

    A code packs the id of the command side into its upper 32 bits, and the id of the target side
    into its lower 32 bits. This function adds the id of each run to `run_ids`.
    """
    template_ids: dict[Hashable, int] = {}

    def both_sides(ids: Sequence[Sequence[int]]) -> np.ndarray:
        return np.add.outer(np.array(ids[0], np.int64) * 2**32, ids[1]).ravel()

    def template_id(words: Words, run: Words) -> int:
        gapped = hashlib.sha256(" ".join(_replaced(words, run, ("\0",))).encode()).digest()
        return template_ids.setdefault(gapped, len(template_ids))

    fragments, templates = [], []
    for pair, line_runs in zip(lines, runs, strict=True):
        fragment_sides = [[run_ids.setdefault(x, len(run_ids)) for x in side] for side in line_runs]
        template_sides = [
            [template_id(words, x) for x in side]
            for words, side in zip(pair, line_runs, strict=True)
        ]
        fragments.append(both_sides(fragment_sides))
        templates.append(both_sides(template_sides))
    line_of = np.repeat(np.arange(len(lines)), list(map(len, fragments)))
    return np.concatenate(fragments), np.concatenate(templates), line_of
