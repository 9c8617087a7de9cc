"""A trained run, as `load_run` returns it, and the files from which it is loaded."""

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
    """Access to the files of one seed of a stored run. The runner passes this to `Method.load`.

    Attributes:
        folder: The run's folder.
        manifest: The contents of the run's `manifest.json`.
        config: The run's settings.
        seed: The number of the seed.
        parts: The parts that the user passed to `load_run`.
    """

    folder: Path
    manifest: Mapping[str, Any]
    config: Config
    seed: int
    parts: Mapping[str, Any]

    def arrays(self) -> dict[str, Any]:
        """Returns the `Job.arrays` that the run stored."""

    def extras(self) -> dict[str, Any]:
        """Returns the `Findings.extras` that this seed stored."""

    def check_parts(self, tracers: Mapping[str, Callable[[Any], Any]]) -> None:
        """Refuses any part that prediction needs, if training used a different one."""

    def params(self, init: Callable[[PRNGKeyArray], PyTree], steps: int) -> PyTree:
        """Returns the trained parameters. `init` is only traced, to find their names and shapes."""

    def state(self, init: Callable[[PRNGKeyArray], State], steps: int) -> State:
        """Returns the final state of a training of `steps` steps. `init` is only traced."""

    def experiment(self) -> Experiment:
        """Reads the run's data again, and returns its experiment."""


class StoredRun:
    """One seed of a finished run, from `load_run`. A method subclasses it to add prediction.

    Attributes:
        config: The run's settings.
        key: The seed's random key.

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
        """The experiment, as `build` returns it. It needs the run's data and all its parts."""
        return self._stored.experiment()

    @functools.cached_property
    def state(self) -> State:
        """The final training state, from which `experiment.step` or `advance` can continue."""
        return self._stored.state(self.experiment.init, self.experiment.steps)

    @functools.cached_property
    def params(self) -> PyTree:
        """The trained parameters. The built-in methods load them without reading the run's data."""
        return self.state.params

    def answer(self, inputs: Sequence[str], **options: Any) -> list[dict[str, Any]]:
        """Returns the rows that `compjax predict` prints: one for each input, with a `prediction`.

        Args:
            inputs: The inputs from the command line.
            **options: The values of the method's `predict_options`.
        """
        raise InputError(f"The method {self.config.method} does not predict from text.")
