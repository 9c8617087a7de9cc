"""Works out which words a config's tasks permute, and which target token each word means.

The settings `command_words` and `target_words` hold groups of words, in which the keywords `verbs`,
`all`, `none` and `auto` may appear. This module turns them into groups of actual training words.
It also reads or finds the *lexicon*, which maps a word to its token, such as `jump` to `I_JUMP`.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from compjax.datasets.files import normalize_unicode
from compjax.datasets.named import scan_splits
from compjax.datasets.text import pairs
from compjax.datasets.text.conflicts import with_commonest_targets
from compjax.datasets.text.lexicons import find_lexicon, read_lexicon
from compjax.datasets.text.pairs import Pair
from compjax.errors import ErrorCollector, InputError, did_you_mean
from compjax.meta.config import AUTO, MetaConfig
from compjax.meta.data.notes import list_words
from compjax.meta.tasks.word_groups import find_groups
from compjax.settings import Groups


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """The words on one side of the training pairs.

    Attributes:
        side: Either "command" or "target".
        words: The words in sorted order, as the keys of a dictionary for fast lookup.
        verbs: What the keyword `verbs` stands for: this side of each training pair that maps one
            word to one token.
        lowercase: Whether the words were converted to lower case.
    """

    side: str
    words: dict[str, None]
    verbs: list[str]
    lowercase: bool

    def find(self, word: str, where: str) -> str:
        """Returns the training data's spelling of a word. `where` starts the error message."""
        word = normalize_unicode(word)
        spellings = [word, scan_splits.PAPER_NAMES.get(word, word)]
        if self.lowercase:
            spellings += [spelling.lower() for spelling in spellings]
        for spelling in spellings:
            if spelling in self.words:
                return spelling
        hint = did_you_mean(word, self.words)
        raise InputError(f"{where}: no training {self.side} has the word {word!r}.{hint}")

    def expand_groups(self, given: Groups) -> list[list[str]]:
        """Replaces the keywords in the user's groups by words, and drops any empty group."""
        where = f"--{self.side}-words"
        keywords = {"all": list(self.words), "verbs": self.verbs, "none": []}

        def expand(word: str) -> list[str]:
            if word == "verbs" and not self.verbs:
                raise InputError(
                    f"{where}: no training pair maps one word to one token, so there are no "
                    "verbs. Name the words to permute."
                )
            if word in keywords:
                return keywords[word]
            return [self.find(word.removeprefix("word:"), where)]

        groups = [sorted({word for item in group for word in expand(item)}) for group in given]
        for word, count in Counter(word for group in groups for word in group).items():
            if count > 1:
                raise InputError(f"{where}: {word!r} appears in more than one group.")
        return [group for group in groups if group]


def vocabularies_of(train: Sequence[Pair], lowercase: bool) -> Iterator[Vocabulary]:
    """Yields the vocabulary of the training commands, and then that of the training targets."""
    one_word = with_commonest_targets([pair for pair in train if len(pair[0]) == 1])
    verb_pairs = {pair for pair in one_word if len(pair[1]) == 1}
    for index, side in enumerate(["command", "target"]):
        words = pairs.vocabulary(pair[index] for pair in train)
        verbs = {pair[index][0] for pair in verb_pairs}
        if set(words) <= scan_splits.WORDS:  # Some of SCAN's splits have no one-word command.
            verbs = set(words) & set(scan_splits.VERBS)
        yield Vocabulary(side, dict.fromkeys(words), sorted(verbs), lowercase)


class PermutedWords(NamedTuple):
    """The groups within which tasks permute words, and the lexicon.

    A run's manifest stores each field under the same name.
    """

    command_groups: list[list[str]]
    target_groups: list[list[str]]
    lexicon: dict[str, str]

    @classmethod
    def from_manifest(cls, manifest: Mapping[str, Any]) -> Self:
        return cls(*(manifest[name] for name in cls._fields))

    @classmethod
    def from_config(
        cls, config: MetaConfig, train: Sequence[Pair], commands: Vocabulary, targets: Vocabulary
    ) -> Self:
        """Resolves a config's groups and lexicon against the training lines."""
        path = config.lexicon
        lexicon = _read_lexicon(path, commands, targets) if path else find_lexicon(train)
        lexicon = dict(sorted(lexicon.items()))
        found_words = _interchangeable_words(train, lexicon) if config.finds_groups else []
        found_tokens = [sorted(lexicon[word] for word in group) for group in found_words]
        groups, errors = [], ErrorCollector()
        for vocabulary, given, found in [
            (commands, config.command_words, found_words),
            (targets, config.target_words, found_tokens),
        ]:
            with errors.collecting():
                groups.append(found if given == AUTO else vocabulary.expand_groups(given))
        errors.raise_if_any()
        return cls(groups[0], groups[1], lexicon)

    @property
    def groups(self) -> tuple[list[list[str]], list[list[str]]]:
        """The groups of command words, and the groups of target tokens."""
        return self.command_groups, self.target_groups

    def notes_on_found_groups(self, config: MetaConfig) -> Iterator[str]:
        """Lists the groups that the keyword `auto` found."""
        for side, given, groups in [
            ("commands", config.command_words, self.command_groups),
            ("targets", config.target_words, self.target_groups),
        ]:
            if given == AUTO:
                listed = "; ".join(map(list_words, groups))
                yield f"These groups of interchangeable words were found in the {side}: {listed}."

    def notes_on_meanings(self, config: MetaConfig, verbs: Sequence[str]) -> Iterator[str]:
        """Names the permuted words that the lexicon lacks, and the words that count as verbs."""
        words, tokens = (
            {word for group in groups if len(group) > 1 for word in group} for groups in self.groups
        )
        missing = sorted(words - self.lexicon.keys()) + sorted(tokens - set(self.lexicon.values()))
        if missing and config.hold_out == "meaning":
            yield (
                f"The lexicon lacks {list_words(missing)}. A task that renames any of these words "
                "is never held out."
            )
        if config.split is None and any("verbs" in group for group in config.command_words):
            yield f"The verbs are taken to be {list_words(verbs)}."


def _read_lexicon(path: str, commands: Vocabulary, targets: Vocabulary) -> dict[str, str]:
    """Reads a lexicon file, which must pair training words and tokens one to one."""
    lexicon: dict[str, str] = {}
    paired_tokens = set()
    for number, word, token in read_lexicon(path):
        where = f"{path}, line {number}"
        word, token = commands.find(word, where), targets.find(token, where)
        if lexicon.get(word) != token and (word in lexicon or token in paired_tokens):
            raise InputError(
                f"{where}: {word!r} or {token!r} is already paired differently on an earlier line."
            )
        lexicon[word] = token
        paired_tokens.add(token)
    return lexicon


def _interchangeable_words(train: Sequence[Pair], lexicon: Mapping[str, str]) -> list[list[str]]:
    if groups := find_groups(with_commonest_targets(train), lexicon):
        return groups
    raise InputError(
        f"The keyword auto found no interchangeable words among the {len(lexicon):,} words of the "
        "lexicon. Name the words to permute, or pass --lexicon."
    )
