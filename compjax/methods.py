"""The table of methods, and what the runner, the report and the command line ask of one."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from compjax.config import Config
from compjax.errors import InputError
from compjax.settings import Settings

if TYPE_CHECKING:
    from compjax.report.drawing import Picture
    from compjax.report.runs import Run
    from compjax.report.tables import Table
    from compjax.runner.job import Job
    from compjax.runner.stored import StoredRun, StoredSeed

_METHODS: dict[str, Method | str] = {
    "meta": "compjax.meta.method:META",
    "transfer": "compjax.transfer.method:TRANSFER",
}

Parts = Mapping[str, Any]
"""Objects of the user's own, by the keyword argument that each was given as."""


class Part(NamedTuple):
    """A place in a method where an object of the user's own may stand in for ours."""

    replaces: str | None = None  # a setting that names one of ours, and is then stored as null
    rate: str | None = None  # for an optimizer, the setting that holds its learning rate
    trains: bool = True  # whether training uses it
    predicts: bool = False  # whether a stored run needs it to predict
    overrides: tuple[str, ...] = ()  # settings that only our own part reads, and so no sweep varies


class Command(NamedTuple):
    """One more command that a method gives the command line."""

    name: str
    summary: str
    config_flags: Sequence[str]  # the settings of the method's config that it takes
    options: type[Settings]  # its other flags
    run: Callable[[dict[str, Any]], str | Iterable[str]]  # from the flags given to what it prints
    files: str | None = None  # the help for its positional `files`, if it takes any


class Demo(NamedTuple):
    """A method's share of `compjax demo`."""

    heading: str
    runs: Mapping[str, Config]  # by folder; the last one's examples are shown
    seeds: int


class Method:
    """A method, as the runner, the report and the command line see it.

    A subclass sets `config` and `summary`, and defines `prepare`. All else is optional.
    `examples/own_method.py` is a whole one.

    Attributes:
        config: Its `Config`, whose settings become the flags of `compjax NAME`.
        summary: One sentence for `--help`.
        numerics: Raised whenever the same config would train to another result.
        parts: Where users may pass objects of their own to `run`, by keyword.
        commands: Commands besides its own.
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
    commands: ClassVar[Sequence[Command]] = ()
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
        from compjax.runner.stored import StoredRun

        return StoredRun(stored)

    def demo(self) -> Demo | None:
        """What it runs in `compjax demo`."""
        return None

    def tables(self, runs: Sequence[Run]) -> Iterable[Table]:
        """A report's tables over all runs of this method. The first is the main one."""
        from compjax.report import summaries

        return [summaries.metrics(runs)]

    def figures(self, runs: Sequence[Run]) -> Iterable[Picture]:
        """A report's figures over all runs of this method."""
        return []

    def run_tables(self, run: Run) -> Iterable[Table]:
        """Tables for one run's section of a report, after its examples and errors."""
        return []

    def run_figures(self, run: Run, runs: Sequence[Run]) -> Iterable[Picture]:
        """Figures for one run's section, after its curves. `runs` are all of this method's."""
        return []

    def paper_figure(self, run: Run, name: str) -> tuple[float, float | None] | None:
        """The paper's mean and standard deviation for one of a run's figures."""
        means = run.result["paper"]
        return (means[name], None) if name in means else None


def register_method(method: Method) -> None:
    """Adds a method to `build`, `run`, `load_run`, reports and `compjax.cli.main`, in this process.

    Args:
        method: It takes the name `method.config.method`, and replaces any of yours of that name.

    Examples:
        >>> import compjax
        >>> class ToyConfig(compjax.Config):
        ...     method = "toy"
        >>> class Toy(compjax.Method):
        ...     config, summary = ToyConfig, "Do nothing yet."
        >>> compjax.register_method(Toy())
    """
    name = method.config.method
    if isinstance(_METHODS.get(name), str):
        raise InputError(f"compjax has a method {name!r} of its own. Choose another name.")
    _METHODS[name] = method


def find(name: str) -> Method:
    if name not in _METHODS:
        raise InputError(f"There is no method {name!r}. If it is yours, register it first.")
    entry = _METHODS[name]
    return pkgutil.resolve_name(entry) if isinstance(entry, str) else entry


def of(config: Config) -> Method:
    if not isinstance(config, Config):
        raise InputError(f"Expected a config, such as one from meta_config, not {config!r}.")
    return find(config.method)


def every() -> list[Method]:
    return [find(name) for name in _METHODS]
