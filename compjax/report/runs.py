"""Finding stored runs, and naming them for a reader."""

import functools
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from compjax.config import Config
from compjax.errors import InputError
from compjax.runner.store import migrations, predictions
from compjax.runner.store.configs import config_from_json
from compjax.runner.store.formats import read_arrays, read_json
from compjax.runner.store.results import read_result
from compjax.scoring.test_sets import TestSet
from compjax.settings import Role, as_flag
from compjax.transfer import paper

_log = logging.getLogger(__name__)


class Run:
    """What a run's directory holds, apart from its checkpoints."""

    def __init__(self, folder: Path, name: str | None = None) -> None:
        result = read_result(folder)
        if result is None:
            raise InputError(f"{folder} holds no result.json.")
        config = config_from_json(result["config"])
        result["paper"] = {} if result["parts"] or result["started_from"] else config.paper
        self.folder, self.result, self.method = folder, result, config.method
        self.config: dict[str, Any] = config.to_json()
        self.approach = ", ".join(
            filter(None, [config.approach, *(f"own {x}" for x in result["parts"])])
        )
        self.data = config.data_title
        self.data_folders = _data_folders(config)
        self.choices = self._choices(config)
        self.given_name: str | None = name or result["name"]
        self.name = self.given_name or ", ".join(filter(None, [self.approach, self.data]))

    @functools.cached_property
    def test_set(self) -> TestSet:
        """What its test accuracy was measured on."""
        try:
            return migrations.test_set(self.result, predictions.rows(self.folder))
        except InputError:  # a report needs no predictions, so damaged ones are passed over
            return migrations.test_set(self.result, [])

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
        if self.method == "transfer":
            return paper.figure(self.result["paper"], self.config, name)
        return (self.result["paper"][name], None) if name in self.result["paper"] else None

    def _choices(self, config: Config) -> list[str]:
        """Its preset, and as flags what differs from the defaults of its row or variant."""
        labels = [*config.naming, "preset"]
        usual = config.resolve(**{k: self.config[k] for k in labels if self.config[k]}).to_json()
        labels += config.unused()
        words = [f"preset {config.preset}"]
        for name in config.names(Role.TRAINING, Role.EVALUATION):
            value = self.config[name]
            if name not in labels and value is not None and value != usual[name]:
                words.append(as_flag(name, value))
        source = self.result["started_from"]
        return [*words, f"--start-from {source}"] if source else words


def _data_folders(config: Config) -> list[Path]:
    """Returns the folders that hold the files which a config names."""
    values = filter(None, (getattr(config, name) for name in config.paths()))
    paths = (path for value in values for path in ([value] if isinstance(value, str) else value))
    return list(dict.fromkeys(Path(path).parent for path in paths))


def _separate_test_sets(runs: Sequence[Run]) -> None:
    """Renames the data of runs that would share a table's column and have different test sets."""
    for alike in _grouped(runs, lambda run, other: run.data == other.data):
        groups = _grouped(alike, _has_same_test_set)
        firsts = [group[0] for group in groups]
        labels = [
            [", ".join(folder.name for folder in run.data_folders) for run in firsts],
            [", ".join(map(str, run.data_folders)) for run in firsts],
            [f"metric {run.test_set.scoring}" for run in firsts],
            [f"as tested in {run.folder.name}" for run in firsts],
            [f"as tested in {run.folder}" for run in firsts],
        ]
        distinct = next((each for each in labels if len(set(each)) == len(groups)), labels[-1])
        name = alike[0].data
        for group, label in zip(groups, distinct, strict=True) if len(groups) > 1 else ():
            for run in group:
                run.data = f"{name} ({label or '.'})".strip()


def _has_same_test_set(run: Run, other: Run) -> bool:
    return not run.test_set.differences(other.test_set)


def _grouped(runs: Sequence[Run], are_alike: Callable[[Run, Run], bool]) -> list[list[Run]]:
    """Puts each run into the first group all of whose runs it is like."""
    groups: list[list[Run]] = []
    for run in runs:
        fitting = (group for group in groups if all(are_alike(run, other) for other in group))
        if (group := next(fitting, None)) is None:
            groups.append(group := [])
        group.append(run)
    return groups


def _telling_apart(run: Run, alike: Sequence[Run]) -> list[str]:
    """Its choices that not all of these share; and its folder, where another has the same."""
    if len(alike) == 1:
        return []
    words = [word for word in run.choices if not all(word in other.choices for other in alike)]
    twins = [other.folder for other in alike if other.choices == run.choices]
    if len(twins) > 1:
        is_enough = [folder.name for folder in twins].count(run.folder.name) == 1
        words.append(run.folder.name if is_enough else str(run.folder))
    return words


def name_apart(runs: Sequence[Run]) -> None:
    """Gives each run the user's name, or else one that says only what tells it from the others.

    `approach` becomes what tells it from the others on the same data.
    """
    _separate_test_sets(runs)
    labels = [(run.given_name or run.approach, run.data) for run in runs]
    varies = [len(set(column)) > 1 for column in zip(*labels, strict=True)]
    for run, (approach, data) in zip(runs, labels, strict=True):
        alike = [
            other for other, label in zip(runs, labels, strict=True) if label == (approach, data)
        ]
        words = _telling_apart(run, alike)
        run.approach = ", ".join(filter(None, [approach, *words]))
        if run.given_name:
            is_shared = len({x for name, x in labels if name == approach}) > 1
            shown = [approach, data if is_shared else ""]
        elif any(varies):
            shown = [
                label for label, counts in zip((approach, data), varies, strict=True) if counts
            ]
        else:
            shown = [approach, data] if len(runs) == 1 else []
        run.name = ", ".join(filter(None, [*shown, *words])) or approach or "defaults"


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
    name_apart(runs)
    return runs
