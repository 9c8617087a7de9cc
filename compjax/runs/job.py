"""What a method hands over to be run."""

import dataclasses
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from compjax.config import Config
from compjax.training import Hyper, Scores, State


class Trainer(Hashable, Protocol):
    """A hashable value: equal trainers share one compilation."""

    def init(self, key: PRNGKeyArray, data: Any, hyper: Hyper) -> State: ...

    def step(self, state: State, data: Any, hyper: Hyper) -> tuple[State, dict[str, Array]]:
        """One update, and scalars for the learning curves, "loss" among them."""
        ...


class Evaluator(Hashable, Protocol):
    """A hashable value that scores parameters, in parts that each take the same memory."""

    @property
    def parts(self) -> int: ...

    def __call__(
        self, key: PRNGKeyArray, params: PyTree, data: Any, hyper: Hyper, part: Array
    ) -> Scores: ...


class Findings(NamedTuple):
    """What one seed's `Scores.items` show."""

    examples: list[dict[str, str]]
    errors: list[dict[str, Any]]  # the commonest
    illustrations: dict[str, np.ndarray]  # for a report's pictures; a run keeps one seed's
    extras: dict[str, np.ndarray]  # what prediction needs beside the parameters


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """One config, joined with its kernels and its data."""

    config: Config
    trainer: Trainer
    train_data: PyTree
    train_hyper: Mapping[str, float]
    steps: int
    chunk: int  # the most steps in one call to the device, and so between two chances to stop
    evaluator: Evaluator
    eval_data: PyTree
    eval_hyper: Mapping[str, float]
    describe: Callable[[list[PyTree]], Findings]  # takes the `Scores.items` of the first parts
    numerics: int  # raised when the same config would train to another result
    checksums: Mapping[str, str]
    manifest: Mapping[str, Any]  # what else a checkpoint needs to stand alone: JSON values
    arrays: Mapping[str, np.ndarray]  # and arrays
    notes: tuple[str, ...] = ()  # what a reader of the numbers should know
    parts: Mapping[str, str] = dataclasses.field(default_factory=dict)  # the user's own, described
    fingerprint: str | None = None  # of what the kernels compute, where there are such parts
