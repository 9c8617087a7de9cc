"""The base class of all methods. This module imports no JAX, so that `--help` starts quickly."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from compjax.config import Config
from compjax.settings import Settings

if TYPE_CHECKING:
    from compjax.interface.job import Job
    from compjax.interface.stored_run import StoredRun, StoredSeed

Parts = Mapping[str, Any]
"""The user's parts, by the keyword under which each was passed, such as `optimizer`."""


class Part(NamedTuple):
    """The declaration of one part that a method accepts.

    A *part* is an object of the user's own, such as a network or an optimizer, that replaces a
    built-in one.

    Attributes:
        replaces: The setting that selects the built-in object, if there is such a setting. A run
            that is given the part stores this setting as null.
        rate: If the part is an optimizer, the setting that holds its learning rate.
        trains: Whether training uses the part.
        predicts: Whether a stored run needs the part in order to predict.
        overrides: The settings that only the built-in object reads. A sweep that is given the part
            cannot vary them.
    """

    replaces: str | None = None
    rate: str | None = None
    trains: bool = True
    predicts: bool = False
    overrides: tuple[str, ...] = ()


class Method:
    """A method, as the runner, the report and the command line see it.

    A subclass sets `config` and `summary`, and defines `prepare`. Everything else is optional.
    `examples/own_method.py` is a complete example.

    Attributes:
        config: The method's subclass of `Config`, whose settings become the flags of `compjax
            NAME`.
        summary: One sentence for `--help`.
        numerics: A version number. Increase it whenever the same config would train to a different
            result, so that runs from before the change are not resumed.
        parts: The parts that users may pass to `run`, by keyword.
        predict_options: The method's flags of `compjax predict`, which are passed to
            `StoredRun.answer`.

    Examples:
        >>> import compjax
        >>> class Toy(compjax.Method):
        ...     summary = "Fit a line."
        ...     def prepare(self, config, kernels, parts, manifest):
        ...         return compjax.Job(config, compjax.Experiment(steps=config.steps))
    """

    config: ClassVar[type[Config]]
    summary: ClassVar[str]
    numerics: ClassVar[int] = 1
    parts: ClassVar[Mapping[str, Part]] = {}
    predict_options: ClassVar[type[Settings]] = Settings

    def prepare(
        self, config: Any, kernels: str, parts: Parts, manifest: Mapping[str, Any] | None
    ) -> Job:
        """Reads a config's data and returns its job, without compiling anything.

        Args:
            config: An instance of this method's `config`.
            kernels: The implementation of the layers: `tuned`, `fused` or `plain`.
            parts: The user's parts, by keyword.
            manifest: None for a new training. When a stored training is scored again or loaded,
                this is its manifest, with its `Job.arrays` added under the key `arrays`.
        """
        raise NotImplementedError

    def prepare_from(
        self, config: Any, kernels: str, parts: Parts, earlier: Mapping[str, Any]
    ) -> Job:
        """Returns the same job as `prepare`, but may save work by reusing what a run has stored.

        Args:
            config: An instance of this method's `config`.
            kernels: The implementation of the layers: `tuned`, `fused` or `plain`.
            parts: The user's parts, by keyword.
            earlier: The manifest of a related run, with its `arrays`. That is the run being resumed
                or continued, or another cell of the sweep, so its settings and its data may differ.
        """
        return self.prepare(config, kernels, parts, None)

    def load(self, stored: StoredSeed) -> StoredRun:
        """Returns the object that `load_run` gives the user for one stored seed."""
        from compjax.interface.stored_run import StoredRun

        return StoredRun(stored)
