"""Which words the training pairs show to be interchangeable."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Mapping, Sequence

from compjax.datasets.text.pairs import Pair, Words

_COVERED = 0.5  # the share of a word's contexts that a group must have, for the word to join it


def _places(sequence: Words, chosen: Container[str]) -> dict[str, tuple[int, ...]]:
    places = defaultdict(list)
    for place, word in enumerate(sequence):
        if word in chosen:
            places[word].append(place)
    return {word: tuple(each) for word, each in places.items()}


def _contexts(pairs: Sequence[Pair], lexicon: Mapping[str, str]) -> dict[str, set[Hashable]]:
    """A context is a pair with every word and token of the lexicon blanked out, and the places
    that one word and its token have in it."""
    entries = lexicon.keys(), set(lexicon.values())
    frames: dict[Hashable, int] = {}
    contexts: dict[str, set[Hashable]] = defaultdict(set)
    for pair in dict.fromkeys(pairs):
        blanked = tuple(
            tuple(None if word in known else word for word in side)
            for side, known in zip(pair, entries, strict=True)
        )
        frame = frames.setdefault(blanked, len(frames))
        words, tokens = map(_places, pair, entries)
        for word, places in words.items():
            contexts[word].add((frame, places, tokens.get(lexicon[word])))
    return contexts


def find_groups(pairs: Sequence[Pair], lexicon: Mapping[str, str]) -> list[list[str]]:
    """Groups of the lexicon's words, whose members fill the same contexts.

    Words with many contexts found groups, and rarer ones join the group that has most of theirs.
    So one example is enough to place a word.
    """
    contexts = _contexts(pairs, lexicon)
    groups: list[list[str]] = []
    holders: dict[Hashable, set[int]] = defaultdict(set)
    for word in sorted(contexts, key=lambda word: (-len(contexts[word]), word)):
        shared = Counter(group for context in contexts[word] for group in holders[context])
        best = min(shared, key=lambda group: (-shared[group], group), default=0)
        if shared[best] < _COVERED * len(contexts[word]):
            best = len(groups)
            groups.append([])
        groups[best].append(word)
        for context in contexts[word]:
            holders[context].add(best)
    return sorted(sorted(group) for group in groups if len(group) > 1)
