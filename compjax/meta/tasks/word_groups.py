"""Finds groups of interchangeable words in the training pairs, for the keyword `auto`.

Two words are interchangeable if they appear in the same contexts. To get a word's *context* in a
pair, blank out all words and tokens of the lexicon, and mark where this word and its token were.
For example, `walk twice` with `I_WALK I_WALK` gives `walk` the context `* twice` with `* *`, which
`run` has too.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Mapping, Sequence

from compjax.datasets.text.pairs import Pair, Words

_SHARED_CONTEXTS = 0.5  # A word joins a group that has at least this fraction of its contexts.


def _positions(sequence: Words, chosen: Container[str]) -> dict[str, tuple[int, ...]]:
    """Returns the positions of each chosen word that appears in a sequence."""
    positions = defaultdict(list)
    for position, word in enumerate(sequence):
        if word in chosen:
            positions[word].append(position)
    return {word: tuple(found) for word, found in positions.items()}


def _contexts(pairs: Sequence[Pair], lexicon: Mapping[str, str]) -> dict[str, set[Hashable]]:
    """Returns each word's contexts.

    A context is the number of the blanked pair, the word's positions, and its token's positions.
    """
    entries = lexicon.keys(), set(lexicon.values())
    frames: dict[Hashable, int] = {}
    contexts: dict[str, set[Hashable]] = defaultdict(set)
    for pair in dict.fromkeys(pairs):
        blanked = tuple(
            tuple(None if word in known else word for word in side)
            for side, known in zip(pair, entries, strict=True)
        )
        frame = frames.setdefault(blanked, len(frames))
        words, tokens = map(_positions, pair, entries)
        for word, positions in words.items():
            contexts[word].add((frame, positions, tokens.get(lexicon[word])))
    return contexts


def find_groups(pairs: Sequence[Pair], lexicon: Mapping[str, str]) -> list[list[str]]:
    """Returns groups of the lexicon's words that appear in the same contexts.

    The words with the most contexts are placed first. Each word joins the group that has most of
    its contexts, or starts a new group if no group has at least half of them. So one example is
    enough to place a rare word.
    """
    contexts = _contexts(pairs, lexicon)
    groups: list[list[str]] = []
    groups_by_context: dict[Hashable, set[int]] = defaultdict(set)
    for word in sorted(contexts, key=lambda word: (-len(contexts[word]), word)):
        shared = Counter(group for each in contexts[word] for group in groups_by_context[each])
        best = min(shared, key=lambda group: (-shared[group], group), default=0)
        if shared[best] < _SHARED_CONTEXTS * len(contexts[word]):
            best = len(groups)
            groups.append([])
        groups[best].append(word)
        for context in contexts[word]:
            groups_by_context[context].add(best)
    return sorted(sorted(group) for group in groups if len(group) > 1)
