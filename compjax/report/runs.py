"""Finding stored runs, and naming them for a reader."""

import functools
import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from compjax import methods
from compjax.config import Config
from compjax.errors import InputError
from compjax.runner.configs import config_from_json
from compjax.runner.files import read_arrays, read_json, read_result
from compjax.settings import Role, as_flag

_log = logging.getLogger(__name__)


class Run:
    """What a run's directory holds, apart from its checkpoints."""

    def __init__(self, folder: Path, name: str | None = None) -> None:
        result = read_result(folder)
        if result is None:
            raise InputError(f"{folder} holds no result.json.")
        config = config_from_json(result["config"])
        result["paper"] = {} if result["parts"] else config.paper
        self.folder, self.result, self.method = folder, result, methods.of(config)
        self.config: dict[str, Any] = config.to_json()
        self.name = name or self._describe(config)

    @functools.cached_property
    def curves(self) -> dict[str, Any]:
        return read_json(self.folder / "curves.json") or {}

    @functools.cached_property
    def illustrations(self) -> dict[str, Any]:
        return read_arrays(self.folder / "illustrations.npz")

    def share(self, name: str) -> dict[str, Any] | None:
        """A metric, or a figure of the analysis."""
        return self.result["metrics"].get(name) or self.result["analysis"].get(name)

    def paper_figure(self, name: str) -> tuple[float, float | None] | None:
        """The paper's mean and standard deviation for a metric, or for a figure of the analysis."""
        return self.method.paper_figure(self, name)

    def _describe(self, config: Config) -> str:
        """Its row or variant, and every setting that differs from what those imply."""
        labels = [*config.naming, "preset"]
        usual = config.resolve(**{name: self.config[name] for name in labels if self.config[name]})
        words = [config.short_title, f"preset {config.preset}"]
        words += [f"own {name}" for name in self.result["parts"]]
        for name in config.names(Role.TRAINING, Role.EVALUATION):
            value = self.config[name]
            if name not in labels and value is not None and value != usual.to_json()[name]:
                words.append(as_flag(name, value))
        return ", ".join(filter(None, words))


def find(paths: Iterable[str | os.PathLike[str]]) -> list[Run]:
    """The runs in these folders, at any depth, each once. Unreadable ones are left out."""
    folders: dict[Path, Path] = {}
    for path in map(Path, paths):
        found = sorted(path.rglob("result.json")) or [path] * (path.name == "result.json")
        if not found:
            raise InputError(f"{path} holds no result.json: name the --out of a finished run.")
        folders |= {file.parent.resolve(): file.parent for file in found}
    runs, faults = [], []
    for folder in folders.values():
        try:
            runs.append(Run(folder))
        except InputError as error:
            faults.append(f"{folder} is left out. {error}")
    if not runs:
        raise InputError(" ".join(faults))
    for fault in faults:
        _log.warning("%s", fault)
    names = [run.name for run in runs]
    for run in runs:
        if names.count(run.name) > 1:
            run.name += f" ({run.folder})"
    return runs
