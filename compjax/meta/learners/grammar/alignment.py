"""Which word brings which tokens: a lexicon, and the links that it makes in each pair."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from compjax.datasets.text.pairs import Pair, Words
from compjax.meta.learners.grammar.rules import OPEN, Phrase

_ROUNDS = 20  # of expectation maximization
_LEAST_CONFIDENCE = 0.3  # of an entry of the lexicon
_MOST_MEETINGS = 10_000_000  # of a word and a token; past that, only every few lines are read
_COMPANION = 0.9  # how surely a word must bring a neighbour of its token, to have that too

Lexicon = Mapping[str, Mapping[Words, float]]
"""For a word, the tokens that it may bring, each with a confidence."""


class Link(NamedTuple):
    """Tokens, with the word that brings them, or the several that contest them."""

    words: list[int]  # places in the command
    tokens: Words
    starts: list[int]  # where those stand in the target


def _explanations(pairs: Sequence[Pair]) -> Iterator[tuple[str, str, float, float]]:
    """For a word and a token in one pair, how likely each is to be there because of the other."""
    (words, word_of, word_lines), (tokens, token_of, token_lines) = (
        _occurrences(side) for side in zip(*pairs, strict=True)
    )
    meetings = (word_lines @ token_lines.T).tocoo()
    cells, cell = np.unique(
        word_of[meetings.row] * len(tokens) + token_of[meetings.col], return_inverse=True
    )
    word, token = np.divmod(cells, len(tokens))
    forward = _shares(cell, meetings.col, token_of, np.bincount(word_of)[word], len(pairs))
    backward = _shares(cell, meetings.row, word_of, np.bincount(token_of)[token], len(pairs))
    for i in np.flatnonzero(forward > _LEAST_CONFIDENCE**2):
        yield words[word[i]], tokens[token[i]], float(forward[i]), float(backward[i])


def _occurrences(side: Sequence[Words]) -> tuple[list[str], np.ndarray, sparse.csr_array]:
    """The vocabulary; and for each word of each line, once, its number and its line."""
    ids: dict[str, int] = {}
    numbers, lines = np.array(
        [
            (ids.setdefault(word, len(ids)), line)
            for line, words in enumerate(side)
            for word in dict.fromkeys(words)
        ]
    ).T
    places = np.arange(len(lines))
    return list(ids), numbers, sparse.csr_array((np.ones(len(lines), bool), (places, lines)))


def _shares(
    cell: np.ndarray, event: np.ndarray, effect_of: np.ndarray, chances: np.ndarray, lines: int
) -> np.ndarray:
    """For each cell, a cause with an effect, the share of their meetings in which it was the cause.

    An effect's rate in a line is its own, plus one for each cause there. A meeting has a `cell` and
    an `event`, which is one effect in one line. `chances` counts the lines of each cell's cause.
    """
    rates, own = np.full(len(chances), 0.1), np.bincount(effect_of) / lines / 2
    for _ in range(_ROUNDS):
        totals = np.bincount(event, rates[cell]) + own[effect_of]
        caused = np.bincount(cell, rates[cell] / totals[event])
        rates = caused / (chances + 1)  # so that a rare cause does not claim all that is near it
        own = np.bincount(effect_of, own[effect_of] / totals) / lines
    return caused / np.bincount(cell)


def find_lexicon(pairs: Sequence[Pair]) -> Lexicon:
    """A word and a token belong together if each explains the other."""
    meetings = sum(len(set(command)) * len(set(target)) for command, target in pairs)
    found = list(_explanations(pairs[:: -(-meetings // _MOST_MEETINGS)]))
    targets_of, companions = defaultdict(list), defaultdict(set)
    for command, target in pairs:
        for word in set(command):
            targets_of[word].append(target)
    for word, token, forward, _ in found:
        if forward > _COMPANION:
            companions[word].add(token)
    lexicon: dict[str, dict[Words, float]] = defaultdict(dict)
    for word, token, forward, backward in found:
        if (confidence := (forward * backward) ** 0.5) > _LEAST_CONFIDENCE:
            lexicon[word][_extended((token,), companions[word], targets_of[word])] = confidence
    return dict(lexicon)


def _starts(tokens: Words, target: Words) -> list[int]:
    found: list[int] = []
    for place, token in enumerate(target):
        is_free = not found or place >= found[-1] + len(tokens)
        if token == tokens[0] and is_free and target[place : place + len(tokens)] == tokens:
            found.append(place)
    return found


def _extended(tokens: Words, companions: set[str], targets: Sequence[Words]) -> Words:
    """With the companions that stand beside them wherever they stand in these targets."""
    for companion in sorted(companions - set(tokens)):
        holding = [target for target in targets if tokens[0] in target]
        for longer in ((*tokens, companion), (companion, *tokens)):
            if all(_starts(longer, target) for target in holding):
                return _extended(longer, companions, holding)
    return tokens


def link(pair: Pair, lexicon: Lexicon) -> list[Link]:
    """Surer entries go first, and no word or token is linked twice."""
    command, target = pair
    places = defaultdict(list)
    for place, word in enumerate(command):
        places[word].append(place)
    offers = [
        (confidence, word, tokens)
        for word in places
        for tokens, confidence in lexicon.get(word, {}).items()
        if tokens[0] in target
    ]
    links: dict[Words, Link] = {}
    taken: set[int] = set()
    for _, word, tokens in sorted(offers, key=lambda offer: -offer[0]):
        if word not in places:
            continue
        if tokens not in links:
            spans = [range(x, x + len(tokens)) for x in _starts(tokens, target)]
            spans = [span for span in spans if taken.isdisjoint(span)]
            taken.update(itertools.chain(*spans))
            links[tokens] = Link([], tokens, [span.start for span in spans])
        if len(links[tokens].words) < len(links[tokens].starts):
            links[tokens].words.extend(places.pop(word))
    return [each for each in links.values() if each.words]


def template(pair: Pair, links: Sequence[Link]) -> tuple[Phrase, list[Phrase]]:
    """The pair with an open slot for each linked word, and those words with their tokens."""
    command: list[str | int] = list(pair[0])
    target: list[str | int | None] = list(pair[1])
    entries = []
    for slot, ((place,), tokens, starts) in enumerate(sorted(links)):
        entries.append(Phrase((pair[0][place],), tokens))
        command[place] = OPEN
        for start in starts:
            target[start : start + len(tokens)] = [slot] + [None] * (len(tokens) - 1)
    return Phrase(tuple(command), tuple(x for x in target if x is not None)), entries


def uncontested(links: Iterable[Link]) -> list[Link]:
    return [each for each in links if len(each.words) == 1]


def settled(pair: Pair, links: Sequence[Link]) -> list[Link]:
    """Guesses who wins each contest, so that neighbours in the command stay near in the target."""
    found = uncontested(links)
    anchors = np.array([(words[0], start) for words, _, starts in found for start in starts])
    for words, tokens, starts in links:
        if len(words) == 1:
            continue
        rows, columns = np.array(words)[:, None], np.array(starts)
        cost = (rows / len(pair[0]) - columns / len(pair[1])) ** 2  # which breaks ties
        if len(anchors):
            apart = abs(rows[..., None] - anchors[:, 0]) + abs(columns[:, None] - anchors[:, 1])
            cost += apart.min(axis=-1)
        owners = cost.argmin(axis=0)
        matched_words, matched_starts = optimize.linear_sum_assignment(cost)
        owners[matched_starts] = matched_words
        found += [Link([words[x]], tokens, columns[owners == x].tolist()) for x in matched_words]
    return found
