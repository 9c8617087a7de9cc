"""The `Job`, which is everything that a method gives the runner for one config.

A *run* trains and scores one config over one or more seeds, and stores the outcome in a folder. Its
job holds the `Experiment`, whose pure functions do the computing. The job also holds what the
runner needs on the host: functions that turn scores into readable results, and the checksums by
which the folder recognizes the same run when it is resumed.
"""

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
"""A user's function that training calls as `callback(seed, step, params, values)`."""

Choice = dict[str, Any]
"""A `Chooser`'s decision, as JSON values: what was `chosen`, a `summary`, and any evidence."""

_NUMPY_TYPES = {bool: np.bool_, int: np.int32, float: np.float32}


class Chooser(NamedTuple):
    """A step before training, in which a method decides part of its experiment by trials.

    For example, the transfer variant `best` tries several forms of composition on the training
    data.

    Attributes:
        choose: Takes the job's experiment, runs the trials, and returns the choice.
        apply: Takes that experiment and a choice, and returns the experiment to train.
    """

    choose: Callable[[Any], Choice]
    apply: Callable[[Any, Choice], Experiment]


class Findings(NamedTuple):
    """What a method extracts from one seed's `Scores.items`, for the runner to store.

    Attributes:
        examples: A few test items with their predictions, for `result.json`.
        errors: The most common errors, for `result.json`.
        illustrations: The arrays behind a report's pictures. A run keeps them for one seed only.
        extras: Any arrays that prediction needs besides the parameters.
    """

    examples: list[dict[str, str]]
    errors: list[dict[str, Any]]
    illustrations: dict[str, np.ndarray]
    extras: dict[str, np.ndarray]


def no_findings(items: list[PyTree]) -> Findings:
    return Findings([], [], {}, {})


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """An experiment, with all that the runner needs to store it. `Method.prepare` returns a job.

    Only `config` and `experiment` are required. A method may set the attributes down to `chooser`,
    and the runner fills in the rest.

    Attributes:
        config: The config from which the experiment was made.
        experiment: The experiment, with NumPy arrays or Python numbers as its leaves.
        chunk: The largest number of training steps in one call to the device. The runner can log,
            save or stop only between two chunks.
        can_shard: Whether the experiment's step divides its batch among the devices of a mesh.
        describe: Turns the `Scores.items` of the first evaluation batches into `Findings`.
        answers: Turns the `Scores.answers` of all evaluation batches into one `Answer` for each
            test item.
        remarks: Returns notes for the result. Its argument maps each of the answers' `marks`, such
            as `empty_answers`, to the number of such answers in each seed.
        test_set: The identity of the test set. By default, the entry `test` of `checksums`
            identifies it.
        data_use: Returns the items that the run trains on, selects weights on and tests on, so that
            the runner can check for leaks.
        checksums: Checksums of the data, by name. A run refuses to resume if they have changed.
        rescored: The names of the checksums that may change when `evaluate` is given new test data.
        manifest: JSON values for `manifest.json`, such as vocabularies, which make a checkpoint
            usable without the data. A run refuses to resume if they have changed.
        layout: The names of the `manifest` entries that give the weights their meaning. A run can
            continue the training of another run only if these entries agree.
        hints: Further JSON values for `manifest.json`, which resuming does not compare.
        has_extras: Whether `describe` returns `extras`, which every finished seed must then have.
        arrays: Arrays to store in `data.npz`, for scoring again and for predicting.
        notes: Sentences that a reader of the result should see.
        tracers: Maps the name of a part to a function that takes a key and returns the jaxpr of
            that part alone. The runner hashes the jaxpr, to notice when the part has been edited.
        chooser: A decision to make before training. The runner makes it once, after all its checks,
            and stores it with the run.
        parts: A description of each of the user's parts, by name.
        choice: The decision that `chooser` made.
        numerics: The value of `Method.numerics` under which the run is trained.
        name: The name that the user gave the run, for reports.
        start: The parameters from which each seed starts, if they are not drawn at random.
        started_from: Where those parameters came from: their `source`, its `checksum`, and the
            number of batches that it had drawn, as `earlier_draws`.
        history: The items on which those parameters had been trained and selected.
        callback: The user's function to call after each chunk.

    Examples:
        >>> import compjax
        >>> job = compjax.Job(compjax.Config(), compjax.Experiment(steps=10), notes=("A toy.",))
    """

    config: Config
    experiment: Experiment
    chunk: int = 50
    can_shard: bool = False
    describe: Callable[[list[PyTree]], Findings] = no_findings
    answers: Callable[[list[PyTree]], Iterable[Answer]] = lambda batches: ()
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
    remarks: Callable[[Mapping[str, list[int]]], Iterable[str]] = lambda counts: ()
    test_set: TestSet = dataclasses.field(default_factory=TestSet)
    data_use: Callable[[], DataUse] = DataUse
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
        """The number of training steps."""
        return self.experiment.steps

    @property
    def fingerprint(self) -> str | None:
        """The hashes of the user's parts, or None if the job has no such parts."""
        return self.experiment.fingerprint if self.parts else None

    def with_choice(self, choice: Choice | None) -> "Job":
        """Returns the job with a choice applied. Without a chooser or a choice, nothing changes."""
        if self.chooser is None or choice is None:
            return self
        experiment = with_typed_leaves(self.chooser.apply(self.experiment, choice))
        notes = (*self.notes, choice["summary"])
        return dataclasses.replace(
            self, experiment=experiment, chooser=None, choice=choice, notes=notes
        )


def with_typed_leaves(experiment: Experiment) -> Experiment:
    """Turns Python numbers into NumPy scalars, so that all values share one compiled program."""

    def typed(leaf: Any) -> Any:
        return _NUMPY_TYPES[type(leaf)](leaf) if type(leaf) in _NUMPY_TYPES else leaf

    return jax.tree.map(typed, experiment)
