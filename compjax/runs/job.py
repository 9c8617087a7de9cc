"""What a method hands over to be run."""

import dataclasses
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Protocol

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
    describe: Callable[[PyTree], list[dict[str, str]]]  # `Scores.examples` as text
    numerics: int  # raised when the same config would train to another result
    checksums: Mapping[str, str]
    manifest: Mapping[str, Any]  # what else a checkpoint needs to stand alone: JSON values
    arrays: Mapping[str, np.ndarray]  # and arrays
    notes: tuple[str, ...] = ()  # what a reader of the numbers should know
