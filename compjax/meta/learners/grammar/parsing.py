"""A chart parser: the best derivations of a command, of any depth."""

import dataclasses
import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from compjax import host_progress
from compjax.datasets.text.pairs import Words
from compjax.meta.learners.grammar import approximate
from compjax.meta.learners.grammar.grammar import Grammar
from compjax.meta.learners.grammar.inventory import RARE, word_categories
from compjax.meta.learners.grammar.prefixes import Prefix, Step
from compjax.meta.learners.grammar.rules import SENTENCE, Node
from compjax.meta.learners.grammar.smoothing import Scores

_MOST_STEPS = 1_000_000  # of one chart, after which a narrower chart is tried
_NARROW = 3  # phrases that such a chart keeps for each start and each word that follows them
_LOOSE_RULES, _BEAM = 300, 12  # a loose grammar uses its commonest rules, and the best in a span
_STRANGER = 3.0  # what a phrase pays, beyond its improbability, to stand in another category
_TEMPERATURE = 1.5  # of the derivations that are drawn beside the best


@dataclasses.dataclass(slots=True)
class _Entry:
    """Of the chart: the best score for each subcategory, and every way that it was reached."""

    scores: np.ndarray
    ways: list[tuple[np.ndarray, Any]]


class _Advance(NamedTuple):
    """A way to a prefix. With no step, it skipped a word; with no filler, it read one."""

    before: _Entry | None
    step: Step | None = None
    filler: _Entry | None = None
    word: str = ""


class _Finish(NamedTuple):
    """A way to a phrase: a rule, and its row in a prefix's entry. A stranger has none."""

    rule: int
    prefix: _Entry | None = None
    row: int = 0
    subcategory: int | None = None  # its own, where it stands in another category


_Prefixes = dict[Prefix, _Entry]  # with a row of scores for each of a prefix's rules
_Phrases = dict[tuple[int, int], _Entry]  # by category and kind


def _enter(table: dict[Any, _Entry], key: Hashable, scores: np.ndarray, way: Any) -> None:
    if (entry := table.get(key)) is None:
        table[key] = _Entry(scores, [(scores, way)])
    else:
        entry.scores = np.maximum(entry.scores, scores)
        entry.ways.append((scores, way))


class Parser:
    def __init__(self, grammar: Grammar, scores: Scores) -> None:
        self._grammar, self._scores = grammar, scores
        self._parsed = 0  # commands so far, for reports of progress
        with_slots = [number for number, rule in enumerate(grammar.rules) if rule.phrase.slots]
        unused = set(with_slots[_LOOSE_RULES:] if grammar.is_loose else ())
        self._root = Prefix(grammar, scores, sorted(set(range(len(grammar.rules))) - unused), 0)
        self._unread = _Entry(scores.rules[self._root.rules], [])
        self._categories = np.asarray(grammar.table.categories)
        uses: Counter[int] = Counter()
        self._entries = defaultdict(list)
        for number, (category, phrase) in enumerate(grammar.rules):
            uses[category] += int(np.asarray(grammar.table.uses)[number])
            if phrase.is_word:
                self._entries[phrase.command[0]].append(number)
        self._open = [] if grammar.is_loose else word_categories(grammar.rules, uses)
        self._rare = {
            word
            for word, rules in self._entries.items()
            if all(uses[grammar.rules[rule].category] <= RARE for rule in rules)
        }

    def derive(self, words: Words, draws: int = 0) -> list[tuple[Node, float]]:
        """The best derivation and so many random ones, each with its score less the best one's.

        A word of a rare category may stand in any. Where that leaves no derivation, so may all; and
        then, if no network is there to ask, so may sentences.
        """
        self._parsed += 1
        if self._grammar.is_loose and len(words) > approximate.LONGEST:
            return []
        sentences = self._chart(words, self._rare)
        if not sentences and self._open:
            sentences = self._chart(words, set(words))
        if not sentences and self._open and self._grammar.is_complete:
            sentences = self._chart(words, self._rare, nests_sentences=True)
        if not sentences:
            return []
        rng = np.random.default_rng(0)
        temperatures = [0] + [_TEMPERATURE] * draws
        return [_Trace(self._grammar, rng, x).derivation(sentences) for x in temperatures]

    def _chart(
        self, words: Words, strangers: set[Any], nests_sentences: bool = False
    ) -> list[tuple[np.ndarray, Any]]:
        """Returns the ways to a sentence of all the words, or else to any phrase of them all.

        A long list such as `a and b and c …` has a phrase for almost every span, which takes cubic
        time. If the chart grows too large for that reason, a narrow one is filled instead. Of the
        phrases that start at one word and end before equal words, it keeps only the shortest few.
        """
        found = self._filled(words, strangers, nests_sentences, len(words))
        if found is None:
            found = self._filled(words, strangers, nests_sentences, _NARROW)
        return found or []

    def _filled(
        self, words: Words, strangers: set[Any], nests_sentences: bool, width: int
    ) -> list[tuple[np.ndarray, Any]] | None:
        """Fills one chart, or returns None once that has taken too many steps."""
        end, steps = len(words), 0
        starting: list[list[tuple[int, _Phrases]]] = [[] for _ in range(end + 1)]
        for start in reversed(range(end)):
            host_progress.report(f"parsing command {self._parsed:,}, of {end:,} words")
            prefixes: dict[int, _Prefixes] = defaultdict(dict)
            kept: Counter[Words] = Counter()
            self._read(
                self._root, self._unread, words[start], prefixes[start + 1], skips=start == 0
            )
            for stop in range(start + 1, end + 1):
                if not (here := prefixes[stop]):
                    continue
                phrases = self._finished(here, is_whole=False)
                if stop == start + 1 and words[start] in strangers:
                    self._add_stranger(words[start], phrases)
                if nests_sentences:
                    self._add_sentences(phrases)
                if phrases and kept[words[stop : stop + 1]] < width:
                    kept[words[stop : stop + 1]] += 1
                    starting[start].append((stop, phrases))
                    self._fill(self._root, self._unread, phrases, here)
                for prefix, entry in here.items() if stop < end else ():
                    self._read(prefix, entry, words[stop], prefixes[stop + 1], skips=True)
                    for further, fillers in starting[stop]:
                        self._fill(prefix, entry, fillers, prefixes[further])
                    steps += len(starting[stop])
                if steps > _MOST_STEPS:
                    return None
        wholes = self._finished(prefixes[end], is_whole=True)
        sentences = [entry for (category, _), entry in wholes.items() if category == SENTENCE]
        if sentences or self._grammar.is_loose:
            return [
                (x + self._scores.moves[0, 0], way) for each in sentences for x, way in each.ways
            ]
        return [way for entry in wholes.values() for way in entry.ways]

    def _read(self, prefix: Prefix, entry: _Entry, word: str, into: _Prefixes, skips: bool) -> None:
        if step := prefix.steps.get(word):
            _enter(into, step.prefix, entry.scores[step.rows], _Advance(entry, step))
        if skips and self._grammar.is_loose and (cost := prefix.skip(word)) is not None:
            _enter(into, prefix, entry.scores + cost, _Advance(entry, word=word))

    def _fill(self, prefix: Prefix, entry: _Entry, fillers: _Phrases, into: _Prefixes) -> None:
        for (category, kind), filler in fillers.items():
            if step := prefix.steps.get(category):
                novelty = self._scores.novelty(kind)[step.slots, None]
                scores = entry.scores[step.rows] + (step.moves + filler.scores).max(axis=2)
                scores += novelty
                _enter(into, step.prefix, scores, _Advance(entry, step, filler))

    def _finished(self, prefixes: _Prefixes, is_whole: bool) -> _Phrases:
        found = [
            (best, _Finish(prefix.rules[row], entry, row), entry.scores[row])
            for prefix, entry in prefixes.items()
            if prefix.whole_rows
            for row, best in zip(
                prefix.whole_rows, entry.scores[prefix.whole_rows].max(axis=1).tolist(), strict=True
            )
        ]
        if self._grammar.is_loose:
            found = [x for x in found if (self._categories[x[1].rule] == SENTENCE) == is_whole]
            found = heapq.nlargest(_BEAM, (x for x in found if x[0] > -np.inf), key=lambda x: x[0])
        phrases: _Phrases = {}
        for _, way, scores in found:
            key = self._grammar.rules[way.rule].category, int(self._scores.kinds[way.rule])
            _enter(phrases, key, scores, way)
        return phrases

    def _add_sentences(self, phrases: _Phrases) -> None:
        for (category, kind), entry in list(phrases.items()):
            if category == SENTENCE:
                best = int(entry.scores.argmax())
                way = max(entry.ways, key=lambda each: each[0][best])[1]
                scores = np.full_like(entry.scores, entry.scores[best] - _STRANGER)
                for other in self._open:
                    _enter(phrases, (other, kind), scores, way._replace(subcategory=best))

    def _add_stranger(self, word: str, phrases: _Phrases) -> None:
        for rule in self._entries.get(word, [])[:1]:
            for category in self._open:
                key = category, len(self._grammar.rules) + category
                if key not in phrases:
                    _enter(
                        phrases, key, self._scores.strangers[category] - _STRANGER, _Finish(rule)
                    )


@dataclasses.dataclass
class _Trace:
    """One walk back through a chart. Above the temperature 0, it takes worse ways too."""

    grammar: Grammar
    rng: np.random.Generator
    temperature: float
    score: float = 0.0

    def derivation(self, sentences: Sequence[tuple[np.ndarray, Any]]) -> tuple[Node, float]:
        tops = [(x.max(keepdims=True), (way, int(x.argmax()))) for x, way in sentences]
        pending, walk = [self._pick(tops, 0)], []
        while pending:
            (rule, entry, row, foreign), subcategory = pending.pop()
            subcategory = subcategory if foreign is None else foreign
            skipped: list[Words] = [()]
            while entry is not None and entry.ways:
                entry, step, filler, word = self._pick(entry.ways, (row, subcategory))
                if filler is not None:
                    own = int((step.moves[row, subcategory] + filler.scores).argmax())
                    pending.append((self._pick(filler.ways, own), own))
                    skipped.insert(0, ())
                if step is None:
                    skipped[0] = (word, *skipped[0])
                else:
                    row = step.rows[row]
            walk.append((self.grammar.rules[rule], tuple(skipped) if any(skipped) else ()))
        return Node.from_walk(walk), self.score

    def _pick(self, ways: Sequence[tuple[np.ndarray, Any]], place: Any) -> Any:
        if len(ways) == 1:
            return ways[0][1]
        scores = np.array([scores[place] for scores, _ in ways])
        noise = self.temperature and self.temperature * self.rng.gumbel(size=len(scores))
        chosen = int((scores + noise).argmax())
        self.score += scores[chosen] - scores.max()
        return ways[chosen][1]
