"""Row B and `auto` on two invented languages, with safe supports.

A phrase is an optional count, an optional adjective and a noun: `du gor ka` means CAT BIG CAT BIG.
A command is a phrase, or two with a connective between. Training has the noun `zu` in one line,
alone, and the test has every other command with it. The languages are written to runs/languages/.
"""

import itertools
from pathlib import Path
from typing import Any

import cells

from compjax.data.pairs import scan_line

FOLDER = Path("runs/languages")
NOUNS = {"ka": "CAT", "lo": "DOG", "mi": "ELK", "nu": "FOX", "po": "OWL", "zu": "YAK"}
ADJECTIVES = {"": "", "gor": "BIG", "pin": "SMALL"}
COUNTS = {"": 1, "du": 2, "ve": 4}
CONNECTIVES = {
    "prefix": {"ne": "{0} AND {1}", "so": "{1} {0}"},
    "sandwich": {"ne": "{0} AND {1}", "wa": "{0} {1} {0}"},  # which needs counting
}
_OTHERS = [noun for noun in NOUNS if noun != "zu"]
FAMILIES: dict[str, dict[str, Any]] = {
    "B": {
        "command_words": " ".join(_OTHERS),
        "target_words": " ".join(NOUNS[noun] for noun in _OTHERS),
    },
    "auto": {"command_words": "auto", "target_words": "auto"},
}


def write(language: str) -> None:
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


def plan(preset: str) -> list[cells.Cell]:
    return [
        cells.meta(
            f"{language}, {family}, {learner}",
            None,
            preset,
            f"{learner}-{language}-{family}",
            learner=learner,
            train=(FOLDER / f"{language}-train.txt").as_posix(),
            test=(FOLDER / f"{language}-test.txt").as_posix(),
            train_support="safe",
            test_support="safe",
            **settings,
        )._replace(seeds=3)
        for language in CONNECTIVES
        for family, settings in FAMILIES.items()
        for learner in ("meta-seq2seq", "align")
    ]


if __name__ == "__main__":
    for each in CONNECTIVES:
        write(each)
    cells.main(__doc__, plan, "quick")
