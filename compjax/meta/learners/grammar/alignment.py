"""Word alignment, which finds the target tokens that each word of a command produces.

This is the first step of induction, and it has two stages. `fit_alignment_lexicon` estimates from
all training pairs which tokens each word may produce, much as IBM Model 1 does (Brown et al. 1993).
`link` then uses that lexicon to link the words of one pair to positions in its target.

A link is *ambiguous* if several words claim the same tokens. In `walk and walk twice`, for example,
the lexicon cannot say which `walk` produces which of the three `I_WALK`.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from compjax.datasets.text.pairs import Pair, Words
from compjax.meta.learners.grammar.rules import OPEN, Phrase

_EM_ROUNDS = 20
_MIN_CONFIDENCE = 0.3  # An entry of the lexicon needs more confidence than this.
_MAX_COOCCURRENCES = 10_000_000  # If words and tokens co-occur more often, pairs are subsampled.
_COMPANION = 0.9  # A word's entry may grow by a neighbouring token that it causes this surely.

AlignmentLexicon = Mapping[str, Mapping[Words, float]]
"""The sequences of tokens that each word may produce, each with a confidence."""


class Link(NamedTuple):
    """A sequence of tokens in one target, with the word or words that claim to produce it."""

    words: list[int]  # the positions of those words in the command
    tokens: Words
    starts: list[int]  # the position of each occurrence of the tokens in the target


def _associations(pairs: Sequence[Pair]) -> Iterator[tuple[str, str, float, float]]:
    """Yields `(word, token, forward, backward)` for each word and token that may belong together.

    Given a pair that has both, `forward` is the probability that the token is there because of the
    word, and `backward` is the probability that the word is there because of the token.
    """
    (words, word_of, word_lines), (tokens, token_of, token_lines) = (
        _occurrences(side) for side in zip(*pairs, strict=True)
    )
    cooccurrences = (word_lines @ token_lines.T).tocoo()
    # A cell is one entry of the table of all words by all tokens.
    cells, cell = np.unique(
        word_of[cooccurrences.row] * len(tokens) + token_of[cooccurrences.col], return_inverse=True
    )
    word, token = np.divmod(cells, len(tokens))
    forward = _responsibilities(
        cell, cooccurrences.col, token_of, np.bincount(word_of)[word], len(pairs)
    )
    backward = _responsibilities(
        cell, cooccurrences.row, word_of, np.bincount(token_of)[token], len(pairs)
    )
    for i in np.flatnonzero(forward > _MIN_CONFIDENCE**2):
        yield words[word[i]], tokens[token[i]], float(forward[i]), float(backward[i])


def _occurrences(side: Sequence[Words]) -> tuple[list[str], np.ndarray, sparse.csr_array]:
    """Lists the occurrences of words in these lines, counting a word once per line.

    Returns:
        The vocabulary, the word id of each occurrence, and a matrix of occurrences by lines that is
        true at the line of each occurrence.
    """
    ids: dict[str, int] = {}
    word_ids, lines = np.array(
        [
            (ids.setdefault(word, len(ids)), line)
            for line, words in enumerate(side)
            for word in dict.fromkeys(words)
        ]
    ).T
    rows = np.arange(len(lines))
    return list(ids), word_ids, sparse.csr_array((np.ones(len(lines), bool), (rows, lines)))


def _responsibilities(
    cell: np.ndarray, event: np.ndarray, effect_of: np.ndarray, cause_lines: np.ndarray, lines: int
) -> np.ndarray:
    """Estimates how often each cause is responsible for an effect that occurs in the same line.

    The causes are words and the effects are tokens, or the other way round. The model is additive,
    and is fitted by expectation maximization:

    ```
    rate(effect in a line) = background(effect) + sum over the line's causes of rate(cause, effect)
    ```

    Args:
        cell: For each co-occurrence, the index of its combination of a cause and an effect.
        event: For each co-occurrence, the index of its event, which is one effect in one line.
        effect_of: For each event, the id of its effect.
        cause_lines: For each cell, the number of lines that contain its cause.
        lines: The total number of lines.

    Returns:
        For each cell, the cause's share of the effect's rate, averaged over their co-occurrences.
    """
    rates, background = np.full(len(cause_lines), 0.1), np.bincount(effect_of) / lines / 2
    for _ in range(_EM_ROUNDS):
        totals = np.bincount(event, rates[cell]) + background[effect_of]
        caused = np.bincount(cell, rates[cell] / totals[event])
        rates = caused / (cause_lines + 1)  # The 1 keeps a rare cause from claiming its whole line.
        background = np.bincount(effect_of, background[effect_of] / totals) / lines
    return caused / np.bincount(cell)


def fit_alignment_lexicon(pairs: Sequence[Pair]) -> AlignmentLexicon:
    """Finds the tokens that each word produces.

    A word and a token belong together if each explains the presence of the other. The confidence of
    their entry is the geometric mean of those two probabilities.
    """
    cooccurrences = sum(len(set(command)) * len(set(target)) for command, target in pairs)
    associations = list(_associations(pairs[:: -(-cooccurrences // _MAX_COOCCURRENCES)]))
    targets_of, companions = defaultdict(list), defaultdict(set)
    for command, target in pairs:
        for word in set(command):
            targets_of[word].append(target)
    for word, token, forward, _ in associations:
        if forward > _COMPANION:
            companions[word].add(token)
    lexicon: dict[str, dict[Words, float]] = defaultdict(dict)
    for word, token, forward, backward in associations:
        if (confidence := (forward * backward) ** 0.5) > _MIN_CONFIDENCE:
            lexicon[word][_extended((token,), companions[word], targets_of[word])] = confidence
    return dict(lexicon)


def _starts(tokens: Words, target: Words) -> list[int]:
    """Returns the positions at which the tokens occur in the target, without overlaps."""
    starts: list[int] = []
    for position, token in enumerate(target):
        is_free = not starts or position >= starts[-1] + len(tokens)
        if token == tokens[0] and is_free and target[position : position + len(tokens)] == tokens:
            starts.append(position)
    return starts


def _extended(tokens: Words, companions: set[str], targets: Sequence[Words]) -> Words:
    """Grows a word's tokens by each companion that adjoins them in every target that has them.

    The companions are the tokens that the word almost surely causes. This is how a word comes to
    produce several tokens in a row.
    """
    for companion in sorted(companions - set(tokens)):
        containing = [target for target in targets if tokens[0] in target]
        for longer in ((*tokens, companion), (companion, *tokens)):
            if all(_starts(longer, target) for target in containing):
                return _extended(longer, companions, containing)
    return tokens


def link(pair: Pair, lexicon: AlignmentLexicon) -> list[Link]:
    """Links the words of a pair to its tokens, trying the most confident entries first.

    No word or token belongs to two links. A word joins a link only if the link's tokens occur more
    often than the words that already claim them.
    """
    command, target = pair
    unlinked = defaultdict(list)
    for position, word in enumerate(command):
        unlinked[word].append(position)
    entries = [
        (confidence, word, tokens)
        for word in unlinked
        for tokens, confidence in lexicon.get(word, {}).items()
        if tokens[0] in target
    ]
    links: dict[Words, Link] = {}
    taken: set[int] = set()
    for _, word, tokens in sorted(entries, key=lambda entry: -entry[0]):
        if word not in unlinked:
            continue
        if tokens not in links:
            spans = [range(x, x + len(tokens)) for x in _starts(tokens, target)]
            spans = [span for span in spans if taken.isdisjoint(span)]
            taken.update(itertools.chain(*spans))
            links[tokens] = Link([], tokens, [span.start for span in spans])
        if len(links[tokens].words) < len(links[tokens].starts):
            links[tokens].words.extend(unlinked.pop(word))
    return [each for each in links.values() if each.words]


def template(pair: Pair, links: Sequence[Link]) -> tuple[Phrase, list[Phrase]]:
    """Replaces each linked word of a pair with a slot. The links must be unambiguous.

    Returns:
        The pair's *template*, such as `[1] twice => [1] [1]`, whose slots have no category yet; and
        the phrase that fills each slot, such as `jump => I_JUMP`.
    """
    command: list[str | int] = list(pair[0])
    target: list[str | int | None] = list(pair[1])
    fillers = []
    for slot, ((position,), tokens, starts) in enumerate(sorted(links)):
        fillers.append(Phrase((pair[0][position],), tokens))
        command[position] = OPEN
        for start in starts:
            target[start : start + len(tokens)] = [slot] + [None] * (len(tokens) - 1)
    return Phrase(tuple(command), tuple(x for x in target if x is not None)), fillers


def unambiguous(links: Iterable[Link]) -> list[Link]:
    """Returns the links whose tokens only one word claims."""
    return [each for each in links if len(each.words) == 1]


def disambiguate(pair: Pair, links: Sequence[Link]) -> list[Link]:
    """Splits each ambiguous link into links of one word, by guessing which word produced what.

    The guess keeps neighbours in the command close together in the target. Giving an occurrence of
    the tokens to a word costs the distance to the nearest unambiguous link, summed over both sides.
    Words and occurrences are matched one to one at the least cost. An occurrence that is left over
    goes to its cheapest word, and a word that is left over stays unlinked.
    """
    result = unambiguous(links)
    anchors = np.array([(words[0], start) for words, _, starts in result for start in starts])
    for words, tokens, starts in links:
        if len(words) == 1:
            continue
        rows, columns = np.array(words)[:, None], np.array(starts)
        cost = (rows / len(pair[0]) - columns / len(pair[1])) ** 2  # This term only breaks ties.
        if len(anchors):
            apart = abs(rows[..., None] - anchors[:, 0]) + abs(columns[:, None] - anchors[:, 1])
            cost += apart.min(axis=-1)
        owners = cost.argmin(axis=0)
        matched_words, matched_starts = optimize.linear_sum_assignment(cost)
        owners[matched_starts] = matched_words
        result += [Link([words[x]], tokens, columns[owners == x].tolist()) for x in matched_words]
    return result
