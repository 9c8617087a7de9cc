"""A Viterbi chart parser, which finds the best derivations of a command at any depth.

The chart has two kinds of entry for each span of the command:

- A *prefix* entry holds the rules whose first symbols match the span (`rule_trie.py`). It grows by
  reading the next word, by filling a slot with a phrase that starts there, or, in an approximate
  grammar, by skipping the next word.
- A *phrase* entry holds the rules of one category that match the span completely.

An entry keeps the best score for each latent subcategory, and a backpointer for every way in which
it was reached. Following the best backpointers gives the best derivation, and following random ones
gives alternatives. The scores are the log-probabilities of `smoothing.py`, and `rules.py` defines
the terms.
"""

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
from compjax.meta.learners.grammar.inventory import RARE, open_categories
from compjax.meta.learners.grammar.rule_trie import Edge, Prefix
from compjax.meta.learners.grammar.rules import SENTENCE, Node
from compjax.meta.learners.grammar.smoothing import ParseScores

_MAX_STEPS = 1_000_000  # If a chart takes more steps than this, a pruned chart is tried instead.
_PRUNED_WIDTH = 3  # A pruned chart keeps this many spans for each start and each following word.
_APPROXIMATE_RULES = 300  # An approximate grammar uses only this many of its rules with slots.
_BEAM = 12  # An approximate grammar keeps only this many complete rules for each span.
_WRONG_CATEGORY_COST = 3.0  # A phrase loses this much score when it is used outside its category.
_TEMPERATURE = 1.5  # The alternatives to the best derivation are sampled at this temperature.


@dataclasses.dataclass(slots=True)
class _Entry:
    """An entry of the chart: the best score for each subcategory, and all scored backpointers."""

    scores: np.ndarray
    backpointers: list[tuple[np.ndarray, Any]]


class _PrefixPointer(NamedTuple):
    """The backpointer of a prefix, which says how it grew from the entry `before`.

    With an `edge` and a `filler`, it filled a slot. With only an `edge`, it read a word. With
    neither, it skipped `word`.
    """

    before: _Entry | None
    edge: Edge | None = None
    filler: _Entry | None = None
    word: str = ""


class _PhrasePointer(NamedTuple):
    """The backpointer of a phrase: its rule, and that rule's row in the entry of a prefix.

    A single word that is used outside its category has no prefix.
    """

    rule: int
    prefix: _Entry | None = None
    row: int = 0
    subcategory: int | None = None  # the real subcategory of a sentence used in another category


_Prefixes = dict[Prefix, _Entry]  # Each entry has one row of scores for each rule of its prefix.
_Phrases = dict[tuple[int, int], _Entry]  # The key is a category and a filler type.


def _add(table: dict[Any, _Entry], key: Hashable, scores: np.ndarray, backpointer: Any) -> None:
    """Records one more way to reach an entry, and creates the entry if it is new."""
    if (entry := table.get(key)) is None:
        table[key] = _Entry(scores, [(scores, backpointer)])
    else:
        entry.scores = np.maximum(entry.scores, scores)
        entry.backpointers.append((scores, backpointer))


class Parser:
    """A parser for one grammar with fixed weights."""

    def __init__(self, grammar: Grammar, scores: ParseScores) -> None:
        self._grammar, self._scores = grammar, scores
        self._parsed = 0  # This counts the commands, for reports of progress.
        with_slots = [number for number, rule in enumerate(grammar.rules) if rule.phrase.slots]
        unused = set(with_slots[_APPROXIMATE_RULES:] if grammar.is_loose else ())
        self._root = Prefix(grammar, scores, sorted(set(range(len(grammar.rules))) - unused), 0)
        self._root_entry = _Entry(scores.rules[self._root.rules], [])
        self._categories = np.asarray(grammar.table.categories)
        uses: Counter[int] = Counter()
        self._word_rules = defaultdict(list)
        for number, (category, phrase) in enumerate(grammar.rules):
            uses[category] += int(np.asarray(grammar.table.uses)[number])
            if phrase.is_word:
                self._word_rules[phrase.command[0]].append(number)
        self._open_categories = [] if grammar.is_loose else open_categories(grammar.rules, uses)
        self._rare_words = {
            word
            for word, rules in self._word_rules.items()
            if all(uses[grammar.rules[rule].category] <= RARE for rule in rules)
        }

    def derive(self, words: Words, samples: int = 0) -> list[tuple[Node, float]]:
        """Returns the best derivation and `samples` random ones, or an empty list if there is none.

        Each derivation comes with its score minus that of the best derivation.

        An exact grammar makes up to three attempts. In the first, a word that has only rare
        categories may be used in any open category, such as that of nouns or verbs. In the second,
        every word may. In the third, which is made only if there is no network to fall back on, a
        whole sentence may be used in an open category too, as may the rare words.
        """
        self._parsed += 1
        if self._grammar.is_loose and len(words) > approximate.MAX_WORDS:
            return []
        parses = self._parse(words, self._rare_words)
        if not parses and self._open_categories:
            parses = self._parse(words, set(words))
        if not parses and self._open_categories and self._grammar.is_complete:
            parses = self._parse(words, self._rare_words, nests_sentences=True)
        if not parses:
            return []
        rng = np.random.default_rng(0)
        temperatures = [0] + [_TEMPERATURE] * samples
        return [_Backtrace(self._grammar, rng, x).derivation(parses) for x in temperatures]

    def _parse(
        self, words: Words, flexible_words: set[Any], nests_sentences: bool = False
    ) -> list[tuple[np.ndarray, Any]]:
        """Returns the scored backpointers of the sentences that span all the words.

        If there is no such sentence, an exact grammar accepts a phrase of any category. The
        `flexible_words` may be used in any open category.

        A long list such as `a and b and c …` has a phrase for almost every span, which takes cubic
        time. If the chart grows too large for that reason, a pruned one is filled instead. Of the
        phrases that start at one word and end before equal words, it keeps only the shortest few.
        """
        parses = self._fill_chart(words, flexible_words, nests_sentences, len(words))
        if parses is None:
            parses = self._fill_chart(words, flexible_words, nests_sentences, _PRUNED_WIDTH)
        return parses or []

    def _fill_chart(
        self, words: Words, flexible_words: set[Any], nests_sentences: bool, width: int
    ) -> list[tuple[np.ndarray, Any]] | None:
        """Fills one chart for `_parse`, or returns None once that has taken too many steps."""
        end, steps = len(words), 0
        # The starts go from right to left, so all phrases that begin further right are known. They
        # are kept here by their start, each with its stop.
        phrases_from: list[list[tuple[int, _Phrases]]] = [[] for _ in range(end + 1)]
        for start in reversed(range(end)):
            host_progress.report(f"parsing command {self._parsed:,}, which has {end:,} words")
            prefixes: dict[int, _Prefixes] = defaultdict(dict)  # The key is the stop.
            kept: Counter[Words] = Counter()
            self._read_word(
                self._root, self._root_entry, words[start], prefixes[start + 1], may_skip=start == 0
            )
            for stop in range(start + 1, end + 1):
                if not (here := prefixes[stop]):
                    continue
                phrases = self._complete_phrases(here, is_whole=False)
                if stop == start + 1 and words[start] in flexible_words:
                    self._add_word_to_open_categories(words[start], phrases)
                if nests_sentences:
                    self._add_sentences_to_open_categories(phrases)
                if phrases and kept[words[stop : stop + 1]] < width:
                    kept[words[stop : stop + 1]] += 1
                    phrases_from[start].append((stop, phrases))
                    # The new phrases can be the first symbol of a longer rule.
                    self._fill_slot(self._root, self._root_entry, phrases, here)
                for prefix, entry in here.items() if stop < end else ():
                    self._read_word(prefix, entry, words[stop], prefixes[stop + 1], may_skip=True)
                    for filler_stop, fillers in phrases_from[stop]:
                        self._fill_slot(prefix, entry, fillers, prefixes[filler_stop])
                    steps += len(phrases_from[stop])
                if steps > _MAX_STEPS:
                    return None
        wholes = self._complete_phrases(prefixes[end], is_whole=True)
        sentences = [entry for (category, _), entry in wholes.items() if category == SENTENCE]
        if sentences or self._grammar.is_loose:
            return [
                (scores + self._scores.transitions[0, 0], backpointer)  # A root fills slot 0.
                for sentence in sentences
                for scores, backpointer in sentence.backpointers
            ]
        return [scored for entry in wholes.values() for scored in entry.backpointers]

    def _read_word(
        self, prefix: Prefix, entry: _Entry, word: str, into: _Prefixes, may_skip: bool
    ) -> None:
        """Extends a prefix over a word, by matching it or, if that is allowed, by skipping it."""
        if edge := prefix.edges.get(word):
            _add(into, edge.prefix, entry.scores[edge.rows], _PrefixPointer(entry, edge))
        if may_skip and self._grammar.is_loose and (score := prefix.skip(word)) is not None:
            _add(into, prefix, entry.scores + score, _PrefixPointer(entry, word=word))

    def _fill_slot(self, prefix: Prefix, entry: _Entry, fillers: _Phrases, into: _Prefixes) -> None:
        """Extends a prefix by each of these phrases that can fill its next slot."""
        for (category, filler_type), filler in fillers.items():
            if edge := prefix.edges.get(category):
                novelty = self._scores.novelty(filler_type)[edge.slots, None]
                scores = entry.scores[edge.rows] + (edge.transitions + filler.scores).max(axis=2)
                scores += novelty
                _add(into, edge.prefix, scores, _PrefixPointer(entry, edge, filler))

    def _complete_phrases(self, prefixes: _Prefixes, is_whole: bool) -> _Phrases:
        """Returns the phrases of all rules that these prefixes have matched completely.

        An approximate grammar keeps only the best few. It returns only sentences if `is_whole`, and
        otherwise no sentences.
        """
        complete = [
            (best, _PhrasePointer(prefix.rules[row], entry, row), entry.scores[row])
            for prefix, entry in prefixes.items()
            if prefix.complete_rows
            for row, best in zip(
                prefix.complete_rows,
                entry.scores[prefix.complete_rows].max(axis=1).tolist(),
                strict=True,
            )
        ]
        if self._grammar.is_loose:
            complete = [
                x for x in complete if (self._categories[x[1].rule] == SENTENCE) == is_whole
            ]
            complete = heapq.nlargest(
                _BEAM, (x for x in complete if x[0] > -np.inf), key=lambda x: x[0]
            )
        phrases: _Phrases = {}
        for _, back, scores in complete:
            key = self._grammar.rules[back.rule].category, int(self._scores.filler_types[back.rule])
            _add(phrases, key, scores, back)
        return phrases

    def _add_sentences_to_open_categories(self, phrases: _Phrases) -> None:
        """Lets each sentence among these phrases count as any open category, at a cost."""
        for (category, filler_type), entry in list(phrases.items()):
            if category == SENTENCE:
                best = int(entry.scores.argmax())
                back = max(entry.backpointers, key=lambda each: each[0][best])[1]
                scores = np.full_like(entry.scores, entry.scores[best] - _WRONG_CATEGORY_COST)
                for other in self._open_categories:
                    _add(phrases, (other, filler_type), scores, back._replace(subcategory=best))

    def _add_word_to_open_categories(self, word: str, phrases: _Phrases) -> None:
        """Lets a word, with its commonest translation, count as any open category, at a cost."""
        for rule in self._word_rules.get(word, [])[:1]:
            for category in self._open_categories:
                key = category, len(self._grammar.rules) + category  # the filler type of its words
                if key not in phrases:
                    _add(
                        phrases,
                        key,
                        self._scores.new_word[category] - _WRONG_CATEGORY_COST,
                        _PhrasePointer(rule),
                    )


@dataclasses.dataclass
class _Backtrace:
    """One walk back through a filled chart, which reads off one derivation.

    At temperature 0 it follows the best backpointers, and at a higher one it samples them. `score`
    adds up what its choices have lost compared with the best ones.
    """

    grammar: Grammar
    rng: np.random.Generator
    temperature: float
    score: float = 0.0

    def derivation(self, parses: Sequence[tuple[np.ndarray, Any]]) -> tuple[Node, float]:
        tops = [(x.max(keepdims=True), (back, int(x.argmax()))) for x, back in parses]
        pending, preorder = [self._pick(tops, 0)], []
        while pending:
            (rule, entry, row, real_subcategory), subcategory = pending.pop()
            subcategory = subcategory if real_subcategory is None else real_subcategory
            skipped: list[Words] = [()]
            # This loop retraces the rule's symbols from right to left.
            while entry is not None and entry.backpointers:
                entry, edge, filler, word = self._pick(entry.backpointers, (row, subcategory))
                if filler is not None:
                    best = int((edge.transitions[row, subcategory] + filler.scores).argmax())
                    pending.append((self._pick(filler.backpointers, best), best))
                    skipped.insert(0, ())
                if edge is None:
                    skipped[0] = (word, *skipped[0])
                else:
                    row = edge.rows[row]
            preorder.append((self.grammar.rules[rule], tuple(skipped) if any(skipped) else ()))
        return Node.from_walk(preorder), self.score

    def _pick(self, backpointers: Sequence[tuple[np.ndarray, Any]], index: Any) -> Any:
        """Chooses a backpointer by its score at this index, using the Gumbel-max trick."""
        if len(backpointers) == 1:
            return backpointers[0][1]
        scores = np.array([scores[index] for scores, _ in backpointers])
        noise = self.temperature and self.temperature * self.rng.gumbel(size=len(scores))
        chosen = int((scores + noise).argmax())
        self.score += scores[chosen] - scores.max()
        return backpointers[chosen][1]
