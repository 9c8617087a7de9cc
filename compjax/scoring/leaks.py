"""Checking that a run is not tested on what its weights were trained or selected on.

Items are compared by their content ids. They come in kinds, such as `pairs`, `samples` and
`combinations`, and each kind is checked by itself.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Self

import numpy as np

from compjax.errors import InputError

Ids = Mapping[str, np.ndarray]
"""For each kind of item, the items' content ids as 64-bit numbers."""

_TOLERATED = 0.1  # the share of a development set that may recur elsewhere, as happens by chance
_NONE = np.zeros(0, np.uint64)


def as_numbers(content_ids: Iterable[str]) -> np.ndarray:
    """Packs content ids into an array, which a checkpoint can store."""
    return np.array([int(each, 16) for each in content_ids], np.uint64)


def _union(*groups: Ids) -> dict[str, np.ndarray]:
    kinds = {kind for group in groups for kind in group}
    return {x: np.unique(np.concatenate([y.get(x, _NONE) for y in groups])) for x in sorted(kinds)}


@dataclasses.dataclass(frozen=True)
class History:
    """Everything that some weights were trained or selected on, through any chain of runs."""

    trained: Ids = dataclasses.field(default_factory=dict)
    selected: Ids = dataclasses.field(default_factory=dict)
    is_complete: bool = True

    def __or__(self, other: "History") -> "History":
        trained, selected = (
            _union(self.trained, other.trained),
            _union(self.selected, other.selected),
        )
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
    own = use.history
    for kind, tested in use.tested.items():
        only_earlier = np.setdiff1d(earlier.trained.get(kind, _NONE), own.trained.get(kind, _NONE))
        if count := np.isin(tested, only_earlier).sum():
            yield (
                f"The weights from {source} were trained on {count:,} of the {len(tested):,} test "
                f"{kind}, beyond any that this run's own training data has."
            )
        for history, chooser in [(own, "--keep-best"), (earlier, f"The training in {source}")]:
            selected = history.selected.get(kind, _NONE)
            count = np.isin(np.unique(tested), selected).sum()
            if count > _TOLERATED * min(len(selected), len(tested)):
                yield (
                    f"{chooser} chooses weights by a development set that holds {count:,} of the "
                    f"{len(tested):,} test {kind}."
                )


def _development_leaks(use: DataUse, earlier: History) -> Iterator[str]:
    trained = _union(use.trained, earlier.trained)
    for kind, selected in use.selected.items():
        if (count := np.isin(selected, trained.get(kind, _NONE)).sum()) > _TOLERATED * len(
            selected
        ):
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
        is_new_test: Whether it is to be scored on another test set than its own.
    """
    in_test, in_dev = (
        list(_test_leaks(use, earlier, source)),
        list(_development_leaks(use, earlier)),
    )
    if in_test and (is_new_training or is_new_test):
        raise InputError(f"{' '.join(in_test)} Test on items that the weights have never seen.")
    if in_dev and is_new_training:
        advice = "For pairs, `compjax split --dev-share` cuts one from the training file."
        raise InputError(f"{' '.join(in_dev)} {advice}")
    notes = [f"{leak} The test accuracy is too high to report." for leak in in_test] + in_dev
    if not earlier.is_complete:
        notes.append(
            f"It is not known all that the weights from {source} were trained on, so the test set "
            "could not be fully checked against them."
        )
    return notes
