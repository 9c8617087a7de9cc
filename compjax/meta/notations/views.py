"""Gives a learner the tree views of the training targets, if those select a notation."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import numpy as np

from compjax import host_progress
from compjax.datasets.text import pairs
from compjax.datasets.text.pairs import Pair, Words
from compjax.meta.notations import selection
from compjax.meta.notations.base import VIEW_GROWTH, Notation
from compjax.scoring.metrics import Metric


@dataclasses.dataclass(frozen=True)
class Views:
    """The form in which a learner sees the targets. Without a notation, they stay as they are.

    Attributes:
        stored: The notation as JSON, or None.
    """

    stored: str | None = None

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Reads what `to_arrays` wrote."""
        return cls(arrays["notation"].tobytes().decode() if "notation" in arrays else None)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Returns the notation as an array of bytes, which a run can store."""
        return {"notation": np.frombuffer(self.stored.encode(), np.uint8)} if self.stored else {}

    @functools.cached_property
    def notation(self) -> Notation | None:
        return selection.from_json(self.stored) if self.stored else None

    def read(self, lines: Sequence[Pair]) -> Sequence[Pair]:
        """Returns the lines with the tree views of their targets."""
        if not self.notation:
            return lines
        views: dict[Pair, Words] = dict.fromkeys(lines, ())
        for number, line in enumerate(views):
            host_progress.report(f"reading target {number + 1:,} of {len(views):,} as a tree")
            views[line] = self.notation.read(*line)
        return [(line[0], views[line]) for line in lines]

    def write(self, command: Words, view: Words) -> Words:
        """Returns the target that a view stands for. An empty answer stays empty."""
        return self.notation.write(command, view) if self.notation and view else view

    def writable(self, lines: Sequence[Pair], view_width: int) -> Words:
        """Returns the tokens that answers to these lines may have, given the width of the views."""
        commands, targets = zip(*lines, strict=True)
        tokens = pairs.vocabulary(commands)
        if self.notation:
            limit = max(view_width, *map(len, targets)) + 2
            count = max(map(len, commands)) + VIEW_GROWTH * limit + 2
            tokens += pairs.vocabulary(targets) + self.notation.variable_tokens(count)
        return tokens

    def notes(self, train: Sequence[Pair], metric: Metric, was_asked: bool) -> Iterator[str]:
        """Says which notation was found. That none was is said only to a user who asked for one."""
        if self.notation:
            share = selection.round_trip_share(self.notation, train, metric)
            yield (
                f"The learner trains on tree views of the targets, which are {self.notation.name}. "
                f"{share:.1%} of a sample of the training targets are written back rightly from "
                "their views. Train accuracy compares answers with the targets as written back."
            )
        elif was_asked:
            yield "No notation fits the training targets, so --tree-view leaves them as they are."


@functools.lru_cache(1)  # Successive runs of a sweep or a script mostly have the same lines.
def find_views(train: tuple[Pair, ...], metric: Metric) -> tuple[Views, Sequence[Pair]]:
    """Returns the views of the notation that the training lines use, and the lines in that form."""
    notation = selection.find_notation(train, metric)
    views = Views(selection.to_json(notation) if notation else None)
    return views, views.read(train)
