"""Checks that a run is not tested on data that its weights were trained or selected on.

A run can start from the weights of another, so each checkpoint carries a `History` of all the data
behind it. Items are compared by their *content ids*, which are hashes of their content. They come
in kinds, such as `pairs`, `samples` and `combinations`, and each kind is checked separately.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Self

import numpy as np

from compjax.errors import InputError

Ids = Mapping[str, np.ndarray]
"""The content ids of the items of each kind, as 64-bit numbers."""

# This share of a development set may also appear in another set, as can happen by chance.
_TOLERATED_SHARE = 0.1
_NONE = np.zeros(0, np.uint64)


def as_numbers(content_ids: Iterable[str]) -> np.ndarray:
    """Packs content ids into an array, which a checkpoint can store."""
    return np.array([int(each, 16) for each in content_ids], np.uint64)


def _union(*groups: Ids) -> dict[str, np.ndarray]:
    kinds = {kind for group in groups for kind in group}
    return {
        kind: np.unique(np.concatenate([group.get(kind, _NONE) for group in groups]))
        for kind in sorted(kinds)
    }


@dataclasses.dataclass(frozen=True)
class History:
    """Everything that some weights were trained or selected on, through any chain of runs.

    Attributes:
        trained: The items that the weights were trained on.
        selected: The development items by which the weights were chosen.
        is_complete: False if the weights may have seen other data too, as when a user gave them.
    """

    trained: Ids = dataclasses.field(default_factory=dict)
    selected: Ids = dataclasses.field(default_factory=dict)
    is_complete: bool = True

    def __or__(self, other: "History") -> "History":
        trained = _union(self.trained, other.trained)
        selected = _union(self.selected, other.selected)
        return History(trained, selected, self.is_complete and other.is_complete)

    def to_arrays(self, name: str) -> dict[str, np.ndarray]:
        """Returns the history as arrays whose names start with `name`."""
        arrays = {f"{name}/is_complete": np.array(self.is_complete)}
        for use, ids in [("trained", self.trained), ("selected", self.selected)]:
            arrays |= {f"{name}/{use}/{kind}": each for kind, each in ids.items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], name: str) -> Self | None:
        """Reads what `to_arrays` wrote, or returns None if the arrays hold no such history."""
        if f"{name}/is_complete" not in arrays:
            return None
        trained, selected = (
            {key.removeprefix(start): x for key, x in arrays.items() if key.startswith(start)}
            for start in (f"{name}/trained/", f"{name}/selected/")
        )
        return cls(trained, selected, bool(arrays[f"{name}/is_complete"]))


@dataclasses.dataclass(frozen=True)
class DataUse:
    """The items that one run uses, and what it uses them for.

    Attributes:
        trained: The items of the training data.
        generated: Further training items that augmentation made from those.
        selected: The development items by which the run chooses its weights, if it does.
        tested: The test items, with any repeats.
    """

    trained: Ids = dataclasses.field(default_factory=dict)
    generated: Ids = dataclasses.field(default_factory=dict)
    selected: Ids = dataclasses.field(default_factory=dict)
    tested: Ids = dataclasses.field(default_factory=dict)

    @property
    def history(self) -> History:
        """What this run adds to the history of its weights."""
        return History(_union(self.trained, self.generated), _union(self.selected))


def _test_leaks(use: DataUse, earlier: History, source: str) -> Iterator[str]:
    """Describes each way in which the weights have seen the test set.

    An overlap between the run's own training set and its test set is part of the user's split, so
    it does not count as a leak.
    """
    current = use.history
    for kind, tested in use.tested.items():
        trained_now = current.trained.get(kind, _NONE)
        only_earlier = np.setdiff1d(earlier.trained.get(kind, _NONE), trained_now)
        if count := np.isin(tested, only_earlier).sum():
            yield (
                f"The weights from {source} were trained on {count:,} of the {len(tested):,} test "
                f"{kind}, beyond any that are in this run's own training set."
            )
        for history, chooser in [(current, "--keep-best"), (earlier, f"The training in {source}")]:
            selected = history.selected.get(kind, _NONE)
            count = np.isin(np.unique(tested), selected).sum()
            if count > _TOLERATED_SHARE * min(len(selected), len(tested)):
                yield (
                    f"{chooser} chooses weights by a development set that holds {count:,} of the "
                    f"{len(tested):,} test {kind}."
                )


def _development_leaks(use: DataUse, earlier: History) -> Iterator[str]:
    """Describes each kind of development item that the weights are also trained on."""
    trained = _union(use.trained, earlier.trained)
    for kind, selected in use.selected.items():
        count = np.isin(selected, trained.get(kind, _NONE)).sum()
        if count > _TOLERATED_SHARE * len(selected):
            yield (
                f"--keep-best needs a development set that training has not seen, and the weights "
                f"are trained on {count:,} of its {len(selected):,} {kind}."
            )


def check(
    use: DataUse, earlier: History, source: str, *, is_new_training: bool, is_new_test: bool
) -> list[str]:
    """Refuses a new training or a new test that leaks, and returns notes on any other leak.

    A finished training can always be scored again on its own test set.

    Args:
        use: The run's own items.
        earlier: The history of the weights that it starts from.
        source: Where those weights come from, for the messages.
        is_new_training: Whether the run is to be trained.
        is_new_test: Whether it is to be scored on a test set other than its own.
    """
    in_test = list(_test_leaks(use, earlier, source))
    in_dev = list(_development_leaks(use, earlier))
    if in_test and (is_new_training or is_new_test):
        raise InputError(f"{' '.join(in_test)} Test on items that the weights have never seen.")
    if in_dev and is_new_training:
        advice = "For pairs, `compjax split --dev-share` draws one from the training file."
        raise InputError(f"{' '.join(in_dev)} {advice}")
    notes = [f"{leak} The test accuracy is too high to report." for leak in in_test] + in_dev
    if not earlier.is_complete:
        notes.append(
            f"The training data of the weights from {source} is not fully known, so the test set "
            "could not be fully checked against it."
        )
    return notes
