"""What a method hands over to be run."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from compjax.config import Config
from compjax.experiment import Experiment
from compjax.scoring.answers import Answer
from compjax.scoring.leaks import DataUse, History
from compjax.scoring.test_sets import TestSet

Callback = Callable[[int, int, PyTree, dict[str, float]], object]


class Findings(NamedTuple):
    """What one seed's `Scores.items` show."""

    examples: list[dict[str, str]]
    errors: list[dict[str, Any]]  # the commonest
    illustrations: dict[str, np.ndarray]  # for a report's pictures; a run keeps one seed's
    extras: dict[str, np.ndarray]  # what prediction needs beside the parameters


Choice = dict[str, Any]
"""JSON values: what was `chosen`, a `summary` for the notes, and any evidence."""


class Chooser(NamedTuple):
    """For a method that settles part of its experiment by trials on the training data."""

    choose: Callable[[Any], Choice]  # from the job's experiment
    apply: Callable[[Any, Choice], Experiment]


def no_findings(items: list[PyTree]) -> Findings:
    return Findings([], [], {}, {})


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """An experiment, and what a run's folder is to say of it. `Method.prepare` returns one.

    Attributes:
        config: What the experiment was made from.
        experiment: With NumPy arrays or Python numbers as its leaves.
        chunk: The most steps in one call to the device, and so between two moments to stop.
        describe: From the `Scores.items` of the first batches to what a result shows of them.
        answers: From the `Scores.answers` of all batches to a prediction for each test item.
        remarks: From each seed's counts of its answers' `marks` to notes for the result.
        test_set: What its test accuracy is measured on. By default the checksum `test` tells that.
        data_use: Returns the items that it trains, selects and tests on, for the leak checks.
        checksums: Of the data, by name. A folder refuses to resume with others.
        rescored: Those of them that may differ when a stored training is scored again.
        manifest: JSON values that a checkpoint needs to stand alone. Resuming needs the same ones.
        layout: The names of those that give the weights their meaning, which training on keeps.
        hints: More such values, on which training does not depend.
        arrays: Arrays that it needs.
        has_extras: Whether a finished seed has `extras` among its findings.
        notes: What a reader of the numbers should know.
        tracers: By a part's name, a function from a key to the jaxpr of that part alone.
        chooser: The runner asks it once, after all checks, and keeps its answer with the run.
        parts: Descriptions of the user's parts. The runner fills in this and all below.
        choice: That answer.
        numerics: Those of the method.
        name: The user's, for reports.
        start: By seed, the parameters to train from.
        started_from: Where those came from.
        history: What those had been trained and selected on.
        callback: The user's.

    Examples:
        >>> import compjax
        >>> job = compjax.Job(compjax.Config(), compjax.Experiment(steps=10), notes=("A toy.",))
    """

    config: Config
    experiment: Experiment
    chunk: int = 50
    describe: Callable[[list[PyTree]], Findings] = no_findings
    answers: Callable[[list[PyTree]], Iterable[Answer]] = lambda batches: ()
    remarks: Callable[[Mapping[str, list[int]]], Iterable[str]] = lambda counts: ()
    test_set: TestSet = dataclasses.field(default_factory=TestSet)
    data_use: Callable[[], DataUse] = DataUse
    checksums: Mapping[str, str] = dataclasses.field(default_factory=dict)
    rescored: tuple[str, ...] = ()
    manifest: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    layout: tuple[str, ...] = ()
    hints: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    has_extras: bool = False
    arrays: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()
    tracers: Mapping[str, Callable[[Any], Any]] = dataclasses.field(default_factory=dict)
    chooser: Chooser | None = None
    parts: Mapping[str, str] = dataclasses.field(default_factory=dict)
    choice: Choice | None = None
    numerics: int = 1
    name: str | None = None
    start: Mapping[int, PyTree] = dataclasses.field(default_factory=dict)
    started_from: Mapping[str, Any] | None = None
    history: History = dataclasses.field(default_factory=History)
    callback: Callback | None = None

    @property
    def steps(self) -> int:
        return self.experiment.steps

    def with_choice(self, choice: Choice | None) -> "Job":
        """Returns the job after its chooser has made this choice. Any other job is unchanged."""
        if self.chooser is None or choice is None:
            return self
        experiment = with_typed_leaves(self.chooser.apply(self.experiment, choice))
        notes = (*self.notes, choice["summary"])
        return dataclasses.replace(
            self, experiment=experiment, chooser=None, choice=choice, notes=notes
        )

    @property
    def fingerprint(self) -> str | None:
        return self.experiment.fingerprint if self.parts else None


_NUMBERS = {bool: np.bool_, int: np.int32, float: np.float32}


def with_typed_leaves(experiment: Experiment) -> Experiment:
    """Turns Python numbers into 32-bit NumPy ones, so that their values share one program."""
    return jax.tree.map(lambda x: _NUMBERS[type(x)](x) if type(x) in _NUMBERS else x, experiment)
