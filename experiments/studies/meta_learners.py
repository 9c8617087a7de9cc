"""Where do our meta learners generalize, and why?"""

import itertools
from pathlib import Path
from typing import Any

import cells

from compjax.datasets.text.pairs import scan_line

ROWS = "ABCDEFGHIJK123456"
CONTROLS: dict[str, dict[str, Any]] = {
    "no permutations": {"command_words": "none", "target_words": "none", "hold_out": "none"},
    "mismatched supports": {"mismatched_support": True},
}


def _rows(preset: str, learner: str) -> list[cells.Cell]:
    return [cells.meta(row, row, preset, learner, learner=learner) for row in ROWS]


def align(preset: str) -> list[cells.Cell]:
    """Runs `align`, our memory-based learner, on every row of the paper's tables 2 and 3."""
    return _rows(preset, "align")


def fit(preset: str) -> list[cells.Cell]:
    """Runs `fit`, our gradient-based learner, on every row of the paper's tables 2 and 3."""
    return _rows(preset, "fit")


def controls(preset: str) -> list[cells.Cell]:
    """Runs three learners with no permutations, and with supports that teach wrong meanings."""
    return [
        cells.meta(
            f"{learner}, {name}",
            None if "hold_out" in settings else "A",  # Every row permutes some words.
            preset,
            f"{learner}-{name.replace(' ', '-')}",
            learner=learner,
            **settings,
        )
        for learner in ("meta-seq2seq", "align", "fit")
        for name, settings in CONTROLS.items()
    ]


def longer(preset: str) -> list[cells.Cell]:
    """Trains `align` three times as long on row J, whose training tasks it does not quite fit."""
    return [cells.longer("J", "J", preset, "align-longer", times=3, learner="align")]


_AUTO = {"command_words": "auto", "target_words": "auto"}
SPLITS: dict[str, dict[str, Any]] = {
    "add-jump": _AUTO,
    "add-turn-left": _AUTO | {"split": "addprim_turn_left"},
    "around-right": _AUTO | {"split": "template_around_right"},
    **{name: _AUTO | {"split": name} for name in ("length", "mcd1", "mcd2", "mcd3")},
}


def splits(preset: str) -> list[cells.Cell]:
    """Runs the paper's learner and `align` on seven SCAN splits, with word groups set to `auto`."""
    return [
        cells.meta(
            f"{name}, {learner}", None, preset, f"{learner}-{name}", learner=learner, **settings
        )._replace(seeds=3)
        for name, settings in SPLITS.items()
        for learner in ("meta-seq2seq", "align")
    ]


FOLDER = Path("runs/languages")
NOUNS = {"ka": "CAT", "lo": "DOG", "mi": "ELK", "nu": "FOX", "po": "OWL", "zu": "YAK"}
ADJECTIVES = {"": "", "gor": "BIG", "pin": "SMALL"}
COUNTS = {"": 1, "du": 2, "ve": 4}
CONNECTIVES = {
    "prefix": {"ne": "{0} AND {1}", "so": "{1} {0}"},
    "sandwich": {"ne": "{0} AND {1}", "wa": "{0} {1} {0}"},  # `wa` requires counting.
}
_OTHERS = [noun for noun in NOUNS if noun != "zu"]
FAMILIES: dict[str, dict[str, Any]] = {
    "B": {
        "command_words": " ".join(_OTHERS),
        "target_words": " ".join(NOUNS[noun] for noun in _OTHERS),
    },
    "auto": {"command_words": "auto", "target_words": "auto"},
}


def files(language: str) -> dict[str, Any]:
    """Returns the settings `train` and `test` for an invented language."""
    return {half: (FOLDER / f"{language}-{half}.txt").as_posix() for half in ("train", "test")}


def write_languages() -> None:
    for language in CONNECTIVES:
        _write(language)


def _write(language: str) -> None:
    phrases = {
        f"{count} {adjective} {noun}": f"{NOUNS[noun]} {ADJECTIVES[adjective]} " * COUNTS[count]
        for count, adjective, noun in itertools.product(COUNTS, ADJECTIVES, NOUNS)
    }
    pairs = phrases | {
        f"{first} {connective} {second}": form.format(phrases[first], phrases[second])
        for first, second in itertools.product(phrases, repeat=2)
        for connective, form in CONNECTIVES[language].items()
    }
    halves = {"train": "", "test": ""}
    for command, target in pairs.items():
        words = command.split()
        half = "test" if "zu" in words and len(words) > 1 else "train"
        halves[half] += scan_line(" ".join(words), " ".join(target.split()))
    FOLDER.mkdir(parents=True, exist_ok=True)
    for half, text in halves.items():
        (FOLDER / f"{language}-{half}.txt").write_text(text, "utf-8")


def languages(preset: str) -> list[cells.Cell]:
    """Runs the paper's learner and `align` on two invented languages, with safe supports.

    A phrase is an optional count, an optional adjective and a noun: `du gor ka` means CAT BIG CAT
    BIG. A command is one phrase, or two phrases joined by a connective. In training, the noun `zu`
    appears only as a one-word command, and the test set has every other command that contains it.
    The family `B` permutes the other nouns, as row B does with verbs, and the family `auto` finds
    its word groups in the data. The languages are written to runs/languages/.
    """
    return [
        cells.meta(
            f"{language}, {family}, {learner}",
            None,
            preset,
            f"{learner}-{language}-{family}",
            learner=learner,
            **files(language),
            train_support="safe",
            test_support="safe",
            **settings,
        )._replace(seeds=3)
        for language in CONNECTIVES
        for family, settings in FAMILIES.items()
        for learner in ("meta-seq2seq", "align")
    ]
