"""Says what a grammar lacks to derive a pair. It looks at the rules alone, and not at weights."""

import itertools
from collections.abc import Container, Iterable
from typing import Literal, NamedTuple

from compjax.datasets.text.pairs import Words
from compjax.meta.learners.grammar import cuts
from compjax.meta.learners.grammar.grammar import Grammar
from compjax.meta.learners.grammar.rules import PHRASE, SENTENCE, Phrase

_MAX_MATCHES = 50_000  # The search for a derivation gives up after this many partial matches.


class Diagnosis(NamedTuple):
    """Why a grammar did not give a command's right target.

    Attributes:
        cause: `word` if the command has words that training never showed, `token` if the target
            has tokens that no rule writes, and `rule` if no rule combines the known phrases as the
            target does. It is `choice` if the rules derive the target, so that another answer
            was merely preferred, and `undecided` if the search for a derivation took too long.
        lacked: Those words or tokens, or one rule that would have been enough.
    """

    cause: Literal["word", "token", "rule", "choice", "undecided"]
    lacked: Words = ()


class _Piece(NamedTuple):
    """A span of the command that the rules can translate into a span of the target."""

    start: int
    stop: int
    target: Words


class _Match(NamedTuple):
    """A rule whose first `read` symbols match the command from `start` on."""

    is_whole: bool  # whether the rule is for whole commands
    phrase: Phrase
    start: int
    read: int
    fillers: tuple[Words, ...]


def diagnose(grammar: Grammar, command: Words, target: Words, copies: bool) -> Diagnosis:
    """Returns what the grammar lacks to derive this pair. `copies` allows it to copy any word."""
    copied = set(command) & set(target) if copies else set()
    rules = {(x.category == SENTENCE, x.phrase) for x in grammar.without_categories}
    rules |= {(False, Phrase((word,), (word,))) for word in copied}
    unknown = [x for x in dict.fromkeys(command) if x not in grammar.words and x not in copied]
    written = {token for _, phrase in rules for token in phrase.target}
    if unwritten := [token for token in dict.fromkeys(target) if token not in written]:
        return (
            Diagnosis("word", tuple(unknown)) if unknown else Diagnosis("token", tuple(unwritten))
        )
    skippable = {word for *_, word in grammar.skipped}.union(unknown)
    pieces, is_derived = _search(rules, command, target, skippable)
    if is_derived:
        return Diagnosis("choice")
    if unknown:
        return Diagnosis("word", tuple(unknown))
    if pieces is None:
        return Diagnosis("undecided")
    lacked = _innermost(_remainder(command, target, pieces), {phrase for _, phrase in rules})
    return Diagnosis("rule", (str(lacked),))


def _search(
    rules: Iterable[tuple[bool, Phrase]], command: Words, target: Words, skippable: Container[str]
) -> tuple[list[_Piece] | None, bool]:
    """Returns the pieces that the rules derive, and whether they derive the whole pair.

    It matches rules from left to right, as Earley's parser does, and drops every phrase whose
    translation is not in the target. If it gives up, the pieces are None.
    """
    text, words, tokens = f" {' '.join(target)} ", set(command), set(target)
    usable = [
        (is_whole, phrase)
        for is_whole, phrase in rules
        if all(isinstance(x, int) or x in words for x in phrase.command)
        and all(isinstance(x, int) or x in tokens for x in phrase.target)
    ]
    pieces: set[_Piece] = set()
    matches: list[set[_Match]] = []  # the matches that reach each position
    pending: list[_Match] = []
    for stop in range(len(command) + 1):
        matches.append(here := set())
        pending += [_Match(*rule, stop, 0, ()) for rule in usable if not (rule[0] and stop)]
        while pending:
            if (match := pending.pop()) in here:
                continue
            here.add(match)
            if match.is_whole or match.read < len(match.phrase.command):
                continue
            piece = _Piece(match.start, stop, _filled(match))
            if piece not in pieces and f" {' '.join(piece.target)} " in text:
                pieces.add(piece)
                pending += [
                    x._replace(read=x.read + 1, fillers=(*x.fillers, piece.target))
                    for x in matches[piece.start]
                    if x.phrase.command[x.read : x.read + 1] == (PHRASE,)
                ]
                if len(pending) + sum(map(len, matches)) > _MAX_MATCHES:
                    return None, False
        for word, x in itertools.product(command[stop : stop + 1], here):
            if x.phrase.command[x.read : x.read + 1] == (word,):
                pending.append(x._replace(read=x.read + 1))
            if word in skippable and (x.is_whole or 0 < x.read < len(x.phrase.command)):
                pending.append(x)
    ended = (x for x in matches[-1] if x.is_whole and x.read == len(x.phrase.command))
    return sorted(pieces), any(_filled(x) == target for x in ended)


def _filled(match: _Match) -> Words:
    return tuple(map(str, match.phrase.filled(match.fillers)))


def _remainder(command: Words, target: Words, pieces: Iterable[_Piece]) -> Phrase:
    """Returns the rule that is left of a pair when its longest known pieces have become slots."""
    words, tokens = list[object](command), list[object](target)

    def take(piece: _Piece) -> bool:
        """Marks the first free occurrence of a piece's target, and says whether there was one."""
        size = len(piece.target)
        for place in range(len(tokens)):
            if tuple(tokens[place : place + size]) == piece.target:
                tokens[place : place + size] = [piece] + [None] * (size - 1)
                return True
        return False

    for piece in sorted(pieces, key=lambda x: (-len(x.target), x.stop - x.start)):
        span = slice(piece.start, piece.stop)
        if tuple(words[span]) == command[span] and take(piece):
            words[span] = [piece] + [None] * (piece.stop - piece.start - 1)
    slots = [x for x in words if isinstance(x, _Piece)]
    for piece in slots:
        while take(piece):
            pass
    return Phrase(
        tuple(x if isinstance(x, str) else PHRASE for x in words if x),
        tuple(slots.index(x) if isinstance(x, _Piece) else str(x) for x in tokens if x),
    )


def _innermost(phrase: Phrase, known: Container[Phrase]) -> Phrase:
    """Returns a smaller part of a phrase, if a known rule supplies everything around that part."""
    for cut in cuts.cuts(phrase, []):
        if cut.part != phrase and cuts.frame(phrase, [cut]) in known:
            return cut.part
    return phrase
