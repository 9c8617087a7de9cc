"""Scores how plausible an answer is, by statistics of the training pairs that ignore its length.

An approximate grammar derives some nonsense, and its network prefers answers that are as short as
the training targets. Two penalties make up for that:

```
OMISSION_WEIGHT * sum_w log p(w has no token of its own) - ODDITY_PRICE * (the oddities)
```

The sum runs over the words `w` of the command that have no token in the answer. An *oddity* is a
trigram that no training target has, the lack of a token that nearly all have, or the repetition of
a token that hardly any repeats.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from compjax.datasets.text.pairs import Words
from compjax.meta.learners.grammar.grammar import Grammar

OMISSION_WEIGHT, ODDITY_PRICE = 8.0, 5.0
_HARDLY_ANY = 0.01  # This is the share of the targets that counts as hardly any.
_COMMON_SHARE = 0.05  # A token with more uses than this for each pair never counts as copied.
_COPIED = " "  # In a trigram, this stands for a run of copied words. No token contains a space.


class Plausibility:
    """The statistics of the pairs that a grammar was induced from."""

    def __init__(self, grammar: Grammar, copies: bool) -> None:
        """Takes the grammar, and whether an answer may copy a new word."""
        # These count how often each word began a translation with each token, or had none.
        self._translated: dict[str, Counter[str]] = defaultdict(Counter)
        self._untranslated, self._known = Counter[str](), grammar.words
        for (_, phrase), uses in grammar.listed():
            for word in (x for x in phrase.command if isinstance(x, str)):
                if phrase.slots or phrase.command[1:]:
                    self._untranslated[word] += uses
                else:
                    self._translated[word][str(phrase.target[0])] += uses
        for (*_, word), count in grammar.skipped.items():
            self._untranslated[word] += count

        # By the Good-Turing estimate, a new word is copied as often as the words that came with
        # only one target were. Counting lines would miss the names in a target with paraphrases.
        pairs = [root.pair() for root in grammar.derivations]
        distinct = {(word, target) for command, target in pairs for word in command}
        targets = Counter(word for word, _ in distinct)
        once = [word in target for word, target in distinct if targets[word] == 1]
        self._new_word_ignored = 1 - copies * sum(once) / (len(once) + 1)

        tokens = Counter(x for _, target in pairs for x in target)
        copied = Counter(x for command, target in pairs for x in target if x in command)
        common = _COMMON_SHARE * len(pairs)
        self._never_copied = {x for x, n in tokens.items() if 2 * copied[x] < n or n > common}
        self._trigrams = {x for pair in pairs for x in self._trigrams_of(*pair)}
        having = Counter(x for _, target in pairs for x in set(target))
        repeating = Counter(x for _, y in pairs for x, n in Counter(y).items() if n > 1)
        self._required = {x for x, n in having.items() if n >= (1 - _HARDLY_ANY) * len(pairs)}
        self._single = {x for x, n in having.items() if repeating[x] + 1 <= _HARDLY_ANY * n}

    def __call__(self, command: Words, target: Words) -> float:
        """Returns the sum of both penalties, which is at most zero."""
        counts = Counter(target)
        oddities = sum(x not in self._trigrams for x in self._trigrams_of(command, target))
        oddities += len(self._required - counts.keys())
        oddities += sum(n > 1 and x in self._single for x, n in counts.items())
        omissions = sum(math.log(self.ignored(x)) for x in self._omitted(command, counts))
        return OMISSION_WEIGHT * omissions - ODDITY_PRICE * oddities

    def ignored(self, word: str) -> float:
        """Returns the probability that a word has no token of its own."""
        if word not in self._known:
            return self._new_word_ignored
        untranslated = self._untranslated[word] + 0.2
        return untranslated / (untranslated + self._translated.get(word, Counter()).total())

    def _trigrams_of(self, command: Words, target: Words) -> Iterator[Words]:
        tokens = ["", ""]
        for token in target:
            if token in self._never_copied or token not in command:
                tokens.append(token)
            elif tokens[-1] != _COPIED:
                tokens.append(_COPIED)
        return zip(tokens, tokens[1:], [*tokens[2:], ""], strict=False)

    def _omitted(self, command: Words, counts: Counter[str]) -> Iterator[str]:
        """Yields the words that are left without a token, if the surest words take theirs first."""
        left = counts.copy()
        yield from (x for x in command if x not in self._known and x not in counts)
        for word in sorted(filter(self._translated.__contains__, command), key=self.ignored):
            if tokens := [x for x, _ in self._translated[word].most_common() if left[x]]:
                left[tokens[0]] -= 1
            else:
                yield word
