"""What the runner and the command line ask of a method. This module imports no JAX."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from compjax.config import Config
from compjax.settings import Settings

if TYPE_CHECKING:
    from compjax.interface.job import Job
    from compjax.interface.stored_run import StoredRun, StoredSeed

Parts = Mapping[str, Any]
"""Objects of the user's own, by the keyword argument that each was given as."""


class Part(NamedTuple):
    """A place in a method where an object of the user's own may stand in for ours."""

    replaces: str | None = None  # a setting that names one of ours, and is then stored as null
    rate: str | None = None  # for an optimizer, the setting that holds its learning rate
    trains: bool = True  # whether training uses it
    predicts: bool = False  # whether a stored run needs it to predict
    overrides: tuple[str, ...] = ()  # settings that only our own part reads, and so no sweep varies


class Method:
    """A method, as the runner, the report and the command line see it.

    A subclass sets `config` and `summary`, and defines `prepare`. All else is optional.
    `examples/own_method.py` is a whole one.

    Attributes:
        config: Its `Config`, whose settings become the flags of `compjax NAME`.
        summary: One sentence for `--help`.
        numerics: Raised whenever the same config would train to another result.
        parts: Where users may pass objects of their own to `run`, by keyword.
        predict_options: Its flags of `compjax predict`, which reach `StoredRun.answer`.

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
        """Reads a config's data, and makes its experiment. It compiles nothing.

        Args:
            config: One of this method's.
            kernels: `tuned`, `fused` or `plain`.
            parts: Those of the user's own.
            manifest: That of the stored training which is to be scored again, if there is one. Its
                entry `arrays` holds those of its job.
        """
        raise NotImplementedError

    def prepare_from(
        self, config: Any, kernels: str, parts: Parts, earlier: Mapping[str, Any]
    ) -> Job:
        """Prepares as `prepare` does, and may save work by reusing what an earlier run stored.

        Args:
            config: One of this method's.
            kernels: `tuned`, `fused` or `plain`.
            parts: Those of the user's own.
            earlier: The manifest of the run that is resumed or trained on, with its `arrays`. That
                run may have other settings and other data.
        """
        return self.prepare(config, kernels, parts, None)

    def load(self, stored: StoredSeed) -> StoredRun:
        """What `load_run` returns."""
        from compjax.interface.stored_run import StoredRun

        return StoredRun(stored)
