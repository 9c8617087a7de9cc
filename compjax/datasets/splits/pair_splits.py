"""Splits a user's pairs into a training set and a test set, by a rule."""

import itertools
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from compjax.datasets.files import normalize_unicode
from compjax.datasets.splits import mcd
from compjax.datasets.text.conflicts import with_commonest_targets
from compjax.datasets.text.lexicons import find_lexicon
from compjax.datasets.text.pairs import Pair, Words, vocabulary
from compjax.datasets.text.tokenization import Tokenizer
from compjax.errors import InputError, did_you_mean

RULES = 'random, length, word:W, phrase:"W W", case:NAME, template or mcd'


def split_pairs(
    pairs: Sequence[Pair],
    by: str,
    *,
    test_share: float = 0.2,
    seed: int = 0,
    cases: Sequence[str] | None = None,
) -> np.ndarray:
    """Returns a mask that is true for the pairs that a rule puts in the test set.

    Pairs with the same command always stay together. These are the rules:

    - `word:W` and `phrase:W W` test the commands that contain the word or phrase, in any letter
      case and beside any punctuation. A command that consists of nothing else stays in training,
      as `jump` does in SCAN's add-jump split.
    - `case:NAME` tests the pairs of that case.
    - `random` tests randomly drawn commands.
    - `length` tests the longest targets.
    - `template` tests all pairs of some random templates. A template is a target in which each
      token that translates or copies a single word is blanked out.
    - `mcd` searches for the maximum compound divergence, at an atom divergence of at most 0.02.
      See `divergences`.

    `template` and `mcd` leave every word in the training set.

    Args:
        pairs: The pairs, each as a command's words and its target's words.
        by: The rule.
        test_share: The approximate share of the distinct commands to test, for the last four rules.
        seed: The seed of the random draws in `random`, `template` and `mcd`.
        cases: The case of each pair, which `case:NAME` needs.

    Examples:
        >>> from compjax import datasets
        >>> lines = [("dax", "RED"), ("dax twice", "RED RED"), ("wif twice", "BLUE BLUE")]
        >>> pairs = [(tuple(x.split()), tuple(y.split())) for x, y in lines]
        >>> datasets.split_pairs(pairs, "word:dax").tolist()
        [False, True, False]
    """
    if not 0 < test_share < 1:
        raise InputError(f"--test-share must be between 0 and 1, not {test_share}.")
    # Each command gets one target. Sorting makes the split independent of the order of the pairs.
    targets = dict(sorted(with_commonest_targets(pairs)))
    commands, distinct = list(targets), list(targets.items())
    rule, _, argument = by.partition(":")
    rng = np.random.default_rng(seed)
    size = max(1, round(test_share * len(distinct)))
    if rule in ("word", "phrase") and argument.strip(' "'):
        is_test = _by_phrase(commands, argument)
    elif rule == "case" and argument:
        is_test = _by_case(commands, pairs, cases, argument)
    elif by == "random":
        is_test = rng.permutation(len(distinct)) < size
    elif by == "length":
        is_test = _by_length(np.array([len(target) for target in targets.values()]), size)
    elif by == "template":
        is_test = _by_groups(distinct, _templates(distinct), size, rng)
    elif by == "mcd":
        is_test = mcd.maximize(distinct, _by_groups(distinct, distinct, size, rng), rng)
    else:
        raise InputError(f"--by must be {RULES}, not {by!r}.")
    if is_test.all() or not is_test.any():
        purpose = "train on" if is_test.all() else "test"
        raise InputError(f"--by {by} leaves none of these lines to {purpose}.")
    by_command = dict(zip(commands, is_test, strict=True))
    return np.array([by_command[command] for command, _ in pairs])


def development_set(
    pairs: Sequence[Pair], is_test: np.ndarray, share: float, seed: int
) -> np.ndarray:
    """Returns the mask of a development set that is drawn from the training pairs.

    It holds about `share` of all distinct commands, and leaves every word in the training set.
    """
    train = sorted({pair for pair, is_tested in zip(pairs, is_test, strict=True) if not is_tested})
    commands = [command for command, _ in train]
    size = max(1, round(share * len({command for command, _ in pairs})))
    if size >= len(set(commands)):
        raise InputError(f"--dev-share {share} leaves none of these lines to train on.")
    drawn = _by_groups(train, commands, size, np.random.default_rng([seed, 1]))
    if not drawn.any():
        raise InputError(
            "--dev-share cannot take any training line, because each has a word that appears in "
            "no other."
        )
    chosen = set(itertools.compress(commands, drawn))
    return np.array([command in chosen for command, _ in pairs])


def _by_phrase(commands: Sequence[Words], text: str) -> np.ndarray:
    """Selects the commands that contain the phrase and more. `Tokyo?` and `tokyo` match `Tokyo`."""
    tokenize, text = Tokenizer("words", lowercase=True), normalize_unicode(text)
    words = (text if text in vocabulary(commands) else text.strip('"')).split()
    tokenized = list(map(tokenize, commands))
    known = set(vocabulary(tokenized))
    for word in words:
        if not known.issuperset(tokenize(word)):
            hint = did_you_mean(word, vocabulary(commands))
            raise InputError(f"No command has the word {word!r}.{hint}")
    phrase = tokenize(words)
    padded = f" {' '.join(phrase)} "
    return np.array([x != phrase and padded in f" {' '.join(x)} " for x in tokenized])


def _by_case(
    commands: Sequence[Words], pairs: Sequence[Pair], cases: Sequence[str] | None, name: str
) -> np.ndarray:
    """Selects the commands that have a pair of the named case."""
    if not cases:
        raise InputError("--by case needs a column of cases. Name it as the third of --columns.")
    name = (
        normalize_unicode(name)
        if normalize_unicode(name) in cases
        else normalize_unicode(name.strip('"'))
    )
    if name not in cases:
        raise InputError(f"No line has the case {name!r}.{did_you_mean(name, set(cases))}")
    tested = {command for (command, _), case in zip(pairs, cases, strict=True) if case == name}
    return np.array([command in tested for command in commands])


def _by_length(lengths: np.ndarray, size: int) -> np.ndarray:
    """Selects all lengths above the cut-off that gives a test set closest to `size`."""
    values, counts = np.unique(lengths, return_counts=True)
    longer = len(lengths) - np.cumsum(counts)[:-1]
    return lengths > values[np.abs(longer - size).argmin() if len(longer) else 0]


def _templates(pairs: Sequence[Pair]) -> list[Hashable]:
    """Returns each target with numbered blanks for the tokens that stand for a single word.

    Those are the tokens in the inferred lexicon, and the tokens that are copied from the command.
    """
    lexical = set(find_lexicon(pairs).values())

    def template(command: Words, target: Words) -> Hashable:
        blanks: dict[str, int] = {}
        return tuple(
            blanks.setdefault(token, len(blanks)) if token in lexical or token in command else token
            for token in target
        )

    return [template(*pair) for pair in pairs]


def _by_groups(
    pairs: Sequence[Pair], groups: Sequence[Hashable], size: int, rng: np.random.Generator
) -> np.ndarray:
    """Selects about `size` pairs by drawing whole groups. `groups` gives the group of each pair.

    It skips any group that would take the last occurrence of a word out of the training set.
    """
    members: dict[Hashable, list[int]] = {}
    for row, group in enumerate(groups):
        members.setdefault(group, []).append(row)
    words = [[(side, word) for side in (0, 1) for word in set(pair[side])] for pair in pairs]
    in_training = Counter(itertools.chain.from_iterable(words))
    candidates, is_selected, count = list(members.values()), np.zeros(len(pairs), bool), 0
    for rows in (candidates[index] for index in rng.permutation(len(candidates))):
        in_group = Counter(word for row in rows for word in words[row])
        comes_closer = count == 0 or abs(count + len(rows) - size) < abs(count - size)
        if comes_closer and all(in_training[word] > n for word, n in in_group.items()):
            in_training.subtract(in_group)
            is_selected[rows] = True
            count += len(rows)
    return is_selected
