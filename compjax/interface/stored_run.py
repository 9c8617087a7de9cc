"""A trained run, as `load_run` returns it."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from jaxtyping import PRNGKeyArray, PyTree

from compjax.config import Config
from compjax.errors import InputError
from compjax.experiment import Experiment, State
from compjax.keys import seed_key


class StoredSeed(Protocol):
    """One seed's files. The runner passes this to a method's `load`."""

    folder: Path
    manifest: Mapping[str, Any]
    config: Config
    seed: int
    parts: Mapping[str, Any]

    def arrays(self) -> dict[str, Any]:
        """Returns the `arrays` of the run's job."""

    def extras(self) -> dict[str, Any]:
        """Returns the `extras` of this seed's findings."""

    def check_parts(self, tracers: Mapping[str, Callable[[Any], Any]]) -> None:
        """Refuses any part that prediction needs and that differs from the one used in training."""

    def params(self, init: Callable[[PRNGKeyArray], PyTree], steps: int) -> PyTree:
        """Returns the trained parameters. `init` is only traced, to find their names and shapes."""

    def state(self, init: Callable[[PRNGKeyArray], State], steps: int) -> State:
        """Returns the state after `steps` steps, in the shapes that `init` gives."""

    def experiment(self) -> Experiment:
        """Reads the run's data again, and returns its experiment."""


class StoredRun:
    """One seed of a finished run, from `load_run`. A method may subclass it, to predict.

    Attributes:
        config: The run's settings.
        key: The seed's key.

    Examples:
        >>> import compjax
        >>> config = compjax.transfer_config(task="words", variant="standard", steps=100)
        >>> result = compjax.run(config, out="runs/words", progress=False)
        >>> run = compjax.load_run("runs/words")
        >>> state, curves = run.experiment.advance(run.state, 100)
        >>> int(state.step)
        200
    """

    def __init__(self, stored: StoredSeed) -> None:
        self._stored, self.config, self.key = stored, stored.config, seed_key(stored.seed)

    @functools.cached_property
    def experiment(self) -> Experiment:
        """As `build` gives it. This reads the run's data, and needs all parts that the run had."""
        return self._stored.experiment()

    @functools.cached_property
    def state(self) -> State:
        """The last one, with the optimizer's, for `experiment.step` or `experiment.advance`."""
        return self._stored.state(self.experiment.init, self.experiment.steps)

    @functools.cached_property
    def params(self) -> PyTree:
        """The trained parameters. Ours load without the run's data."""
        return self.state.params

    def answer(self, inputs: Sequence[str], **options: Any) -> list[dict[str, Any]]:
        """What `compjax predict` prints: a row with a `prediction` for each input."""
        raise InputError(f"The method {self.config.method} does not predict from text.")
