"""Splitting a user's pairs into a training set and a test set, by a rule."""

import itertools
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from compjax.datasets.files import composed
from compjax.datasets.splits import mcd
from compjax.datasets.text.conflicts import with_commonest_targets
from compjax.datasets.text.lexicons import find_lexicon
from compjax.datasets.text.pairs import Pair, Words, vocabulary
from compjax.datasets.text.tokenization import Tokenizer
from compjax.errors import InputError, nearest

RULES = 'random, length, word:W, phrase:"W W", case:NAME, template or mcd'


def split_pairs(
    pairs: Sequence[Pair],
    by: str,
    *,
    test_share: float = 0.2,
    seed: int = 0,
    cases: Sequence[str] | None = None,
) -> np.ndarray:
    """For each pair, whether it goes to the test. Lines with one command always stay together.

    Args:
        pairs: Each command's words and its target's.
        by: The rule. `word:W` and `phrase:W W` test the commands that hold those words in a row,
            in any letter case and beside any punctuation, and train on the one that has nothing
            else. `case:NAME` tests the lines of that case. `length` tests the longest targets.
            `template` tests whole templates: targets with the tokens that stand for one word
            blanked out. `mcd` seeks the largest compound divergence, at an atom divergence of at
            most 0.02. These two leave every word in training. `random` draws commands.
        test_share: About how many of the distinct commands to test, for the last four rules.
        seed: For `random`, `template` and `mcd`.
        cases: Each pair's case, for `case:NAME`.

    Examples:
        >>> from compjax import datasets
        >>> lines = [("dax", "RED"), ("dax twice", "RED RED"), ("wif twice", "BLUE BLUE")]
        >>> pairs = [(tuple(x.split()), tuple(y.split())) for x, y in lines]
        >>> datasets.split_pairs(pairs, "word:dax").tolist()
        [False, True, False]
    """
    if not 0 < test_share < 1:
        raise InputError(f"--test-share must be between 0 and 1, not {test_share}.")
    targets = dict(sorted(with_commonest_targets(pairs)))  # sorted, so their order changes nothing
    distinct = list(targets.items())
    (rule, _, phrase), rng = by.partition(":"), np.random.default_rng(seed)
    wanted = max(1, round(test_share * len(distinct)))
    if rule in ("word", "phrase") and phrase.strip(' "'):
        held = _by_phrase(list(targets), phrase)
    elif rule == "case" and phrase:
        held = _by_case(list(targets), pairs, cases, phrase)
    elif by == "random":
        held = rng.permutation(len(distinct)) < wanted
    elif by == "length":
        held = _by_length(np.array([len(target) for target in targets.values()]), wanted)
    elif by == "template":
        held = _by_groups(distinct, _templates(distinct), wanted, rng)
    elif by == "mcd":
        held = mcd.maximize(distinct, _by_groups(distinct, distinct, wanted, rng), rng)
    else:
        raise InputError(f"--by must be {RULES}, not {by!r}.")
    if held.all() or not held.any():
        lacking = "train on" if held.all() else "test"
        raise InputError(f"--by {by} leaves none of these lines to {lacking}.")
    is_held = dict(zip(targets, held, strict=True))
    return np.array([is_held[command] for command, _ in pairs])


def development_set(pairs: Sequence[Pair], held: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Draws a share of the distinct commands from the training lines, leaving every word there."""
    trained = sorted({pair for pair, is_held in zip(pairs, held, strict=True) if not is_held})
    commands = [command for command, _ in trained]
    wanted = max(1, round(share * len({command for command, _ in pairs})))
    if wanted >= len(set(commands)):
        raise InputError(f"--dev-share {share} leaves none of these lines to train on.")
    drawn = _by_groups(trained, commands, wanted, np.random.default_rng([seed, 1]))
    if not drawn.any():
        raise InputError("--dev-share can spare no training line: each has a word of its own.")
    chosen = set(itertools.compress(commands, drawn))
    return np.array([command in chosen for command, _ in pairs])


def _by_phrase(commands: Sequence[Words], text: str) -> np.ndarray:
    """Finds the phrase in any spelling, so that `Tokyo?` and `tokyo` count as the word `Tokyo`."""
    plain, text = Tokenizer("words", lowercase=True), composed(text)
    phrase = tuple((text if text in vocabulary(commands) else text.strip('"')).split())
    spelled = list(map(plain, commands))
    known = set(vocabulary(spelled))
    for word in phrase:
        if not known.issuperset(plain(word)):
            hint = nearest(word, vocabulary(commands))
            raise InputError(f"No command has the word {word!r}.{hint}")
    wanted = f" {' '.join(plain(phrase))} "
    return np.array([x != plain(phrase) and wanted in f" {' '.join(x)} " for x in spelled])


def _by_case(
    commands: Sequence[Words], pairs: Sequence[Pair], cases: Sequence[str] | None, name: str
) -> np.ndarray:
    if not cases:
        raise InputError("--by case needs a column of cases. Name it as the third of --columns.")
    name = composed(name) if composed(name) in cases else composed(name.strip('"'))
    if name not in cases:
        raise InputError(f"No line has the case {name!r}.{nearest(name, set(cases))}")
    tested = {command for (command, _), case in zip(pairs, cases, strict=True) if case == name}
    return np.array([command in tested for command in commands])


def _by_length(lengths: np.ndarray, wanted: int) -> np.ndarray:
    """Cuts between two lengths, where that comes nearest."""
    values, counts = np.unique(lengths, return_counts=True)
    longer = len(lengths) - np.cumsum(counts)[:-1]
    return lengths > values[np.abs(longer - wanted).argmin() if len(longer) else 0]


def _templates(pairs: Sequence[Pair]) -> list[Hashable]:
    """A token is blanked if it is a word's in the lexicon, or stands in its own command."""
    meant = set(find_lexicon(pairs).values())

    def template(command: Words, target: Words) -> Hashable:
        blanks: dict[str, int] = {}
        return tuple(
            blanks.setdefault(token, len(blanks)) if token in meant or token in command else token
            for token in target
        )

    return [template(*pair) for pair in pairs]


def _by_groups(
    pairs: Sequence[Pair], groups: Sequence[Hashable], wanted: int, rng: np.random.Generator
) -> np.ndarray:
    """Whole groups in a random order, but none with the last training line of some word."""
    members: dict[Hashable, list[int]] = {}
    for line, group in enumerate(groups):
        members.setdefault(group, []).append(line)
    atoms = [[(side, word) for side in (0, 1) for word in set(pair[side])] for pair in pairs]
    left, held = Counter(atom for each in atoms for atom in each), np.zeros(len(pairs), bool)
    candidates, count = list(members.values()), 0
    for lines in (candidates[index] for index in rng.permutation(len(candidates))):
        own = Counter(atom for line in lines for atom in atoms[line])
        comes_nearer = count == 0 or abs(count + len(lines) - wanted) < abs(count - wanted)
        if comes_nearer and all(left[atom] > n for atom, n in own.items()):
            left.subtract(own)
            held[lines], count = True, count + len(lines)
    return held
