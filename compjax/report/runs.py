"""Finds stored runs, and gives them short names that tell them apart."""

import functools
import logging
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from compjax.config import Config
from compjax.datasets.named.benchmark_sources import SOURCES
from compjax.datasets.text.tokenization import Tokenizer
from compjax.errors import InputError
from compjax.external.config import ScoreConfig
from compjax.meta.config import file_names
from compjax.runner.store import migrations, predictions
from compjax.runner.store.configs import config_from_json
from compjax.runner.store.formats import read_arrays, read_json
from compjax.runner.store.results import read_result
from compjax.scoring.test_sets import TestSet
from compjax.settings import Role, as_flag
from compjax.transfer import paper

_log = logging.getLogger(__name__)


class Run:
    """A finished run's stored results, without its checkpoints.

    Attributes:
        folder: The run's folder.
        result: The contents of `result.json`.
        method: The name of the run's method, such as `meta`.
        is_external: Whether the run holds answers that were made elsewhere, and only scored here.
        config: The run's settings, as JSON values.
        tokenizer: The rule by which the run divided text into tokens.
        is_locked: Whether the test lines belong to a benchmark that keeps them off the web.
        approach: A label for what was trained, such as `align`.
        data: A label for what it was tested on, such as `addprim_jump, row A`. After `name_apart`,
            two runs have the same label exactly if they have the same test set.
        own_approach: The label `approach` as it is without regard to other runs.
        own_data: The label `data` as it is without regard to other runs.
        data_folders: The folders that hold the run's data files.
        choices: The run's preset and its non-default settings, such as `--width 128`.
        given_name: The name that the user gave the run, if any.
        name: The label by which tables and figures show the run.
    """

    def __init__(self, folder: Path, name: str | None = None) -> None:
        result = read_result(folder)
        if result is None:
            raise InputError(f"{folder} holds no result.json.")
        config = config_from_json(result["config"])
        # The paper's figures do not apply to a continued run, or to one with a user's own parts.
        result["paper"] = {} if result["parts"] or result["started_from"] else config.paper
        self.folder, self.result, self.method = folder, result, config.method
        self.config: dict[str, Any] = config.to_json()
        self.is_external = isinstance(config, ScoreConfig)
        if self.is_external:  # The defaults of settings that do not apply would read as facts.
            self.config |= dict.fromkeys(config.unused())
        self.tokenizer: Tokenizer | None = getattr(config, "tokenizer", None)
        # Scoring stores examples unless it knows that the test lines are locked.
        withholds_examples = self.is_external and not any(result["examples"])
        self.is_locked = withholds_examples or _is_locked(self.config)
        self.approach = self.own_approach = ", ".join(
            filter(None, [config.approach, *(f"own {x}" for x in result["parts"])])
        )
        self.data = self.own_data = config.data_title
        self.data_folders = _data_folders(config)
        self.choices = self._choices(config)
        self.given_name: str | None = name or result["name"]
        self.name = self.given_name or ", ".join(filter(None, [self.approach, self.data]))

    @functools.cached_property
    def test_set(self) -> TestSet:
        """The items and the metric on which the test accuracy was measured."""
        try:
            return migrations.test_set(self.result, predictions.rows(self.folder))
        except InputError:  # A report can do without predictions, so damaged ones are ignored.
            return migrations.test_set(self.result, [])

    @functools.cached_property
    def curves(self) -> dict[str, Any]:
        """The contents of `curves.json`, which are empty if that file is missing."""
        return read_json(self.folder / "curves.json") or {}

    @functools.cached_property
    def illustrations(self) -> dict[str, Any]:
        """The arrays in `illustrations.npz`."""
        return read_arrays(self.folder / "illustrations.npz")

    def share(self, name: str) -> dict[str, Any] | None:
        """Returns a percentage from the result's `metrics` or `analysis`, or None if absent."""
        return self.result["metrics"].get(name) or self.result["analysis"].get(name)

    def paper_figure(self, name: str) -> tuple[float, float | None] | None:
        """Returns the paper's mean and standard deviation for a percentage, if it reports one."""
        if self.method == "transfer":
            return paper.figure(self.result["paper"], self.config, name)
        return (self.result["paper"][name], None) if name in self.result["paper"] else None

    def _choices(self, config: Config) -> list[str]:
        """Lists the preset, and the settings that differ from the row's or variant's defaults."""
        if not self.config["preset"]:
            return []
        naming = [*config.naming, "preset"]
        # A pretrained model has no default, and some defaults depend on it. It is always listed.
        given = {name: x for name in [*naming, "model"] if (x := self.config.get(name))}
        defaults = config.resolve(**given).to_json() | {"model": None}
        skipped = {*naming, *config.unused()}
        choices = [f"preset {config.preset}"]
        for name in config.names(Role.TRAINING, Role.EVALUATION):
            value = self.config[name]
            if name not in skipped and value is not None and value != defaults[name]:
                choices.append(as_flag(name, value))
        source = self.result["started_from"]
        return [*choices, f"--start-from {source}"] if source else choices


def _is_locked(config: dict[str, Any]) -> bool:
    """Recognizes a locked benchmark by its name, or a file of its lines by its own metric."""
    if source := SOURCES.get(config.get("dataset") or ""):
        return bool(source.locked)
    open_metrics = {source.metric for source in SOURCES.values() if not source.locked}
    return config.get("metric") in {source.metric for source in SOURCES.values()} - open_metrics


def _data_folders(config: Config) -> list[Path]:
    """Returns the folders that hold the files which a config names."""
    values = filter(None, (getattr(config, name) for name in config.paths()))
    paths = (path for value in values for path in ([value] if isinstance(value, str) else value))
    return list(dict.fromkeys(Path(path).parent for path in paths))


def _fits(run: Run, group: Sequence[Run]) -> bool:
    """Returns whether a run has the test set of a group of runs."""
    has_match = False
    for other in group:
        differences = set(run.test_set.differences(other.test_set))
        has_match |= not differences
        if not (run.test_set.items and other.test_set.items):
            # Without ids, only checksums can be compared, and a file of labelled items has none.
            if run.is_external or other.is_external:
                differences.discard("items")
            # The checksums of a user's own method need not cover its data.
            elif run.method not in ("meta", "transfer") and run.own_data != other.own_data:
                return False
        if differences:
            return False
    return has_match


def _by_test_set(runs: Sequence[Run]) -> list[list[Run]]:
    """Groups the runs that were tested on the same items, with the same cases and metric."""
    groups: list[list[Run]] = []
    # Runs whose items have ids are placed first, since their test sets are known for certain.
    for run in sorted(runs, key=lambda run: not run.test_set.items):
        if (group := next((group for group in groups if _fits(run, group)), None)) is None:
            groups.append(group := [])
        group.append(run)
    return groups


def _words(label: str) -> list[str]:
    """Splits a label at its commas, but keeps the name of data in memory in one piece."""
    return re.split(r"(?<!in memory), ", label)


def _test_set_label(group: Sequence[Run]) -> str:
    """Returns a label that is true of all runs on one test set, such as `addprim_jump`."""
    if trained := [run for run in group if not run.is_external]:
        first = trained[0].config
        words, *others = (_words(run.own_data) for run in trained)
        if any(run.config["row"] != first["row"] for run in group):
            words = [word for word in words if word != f"row {first['row']}"]
        shared = ", ".join(word for word in words if all(word in other for other in others))
        return shared or file_names(first.get("test"), short=True) or ", ".join(words)

    def is_table_of_answers(run: Run) -> bool:
        return any(run.config["test"] in sources for sources in run.config["answers"])

    # A data set's name says the most, and the name of one model's table of answers the least.
    run = min(group, key=lambda run: (bool(run.config["test"]), is_table_of_answers(run)))
    return f"test set of {run.own_data}" if is_table_of_answers(run) else run.own_data


def _label_test_sets(runs: Sequence[Run]) -> None:
    """Gives the runs on each test set one `data` label, which differs from all other labels."""
    by_label: dict[str, list[list[Run]]] = {}
    for group in _by_test_set(runs):
        by_label.setdefault(_test_set_label(group), []).append(group)
    for name, groups in by_label.items():
        firsts = [group[0] for group in groups]
        # The first of these ways of labelling that tells all groups apart is used.
        options = [
            [", ".join(folder.name for folder in run.data_folders) for run in firsts],
            [", ".join(map(str, run.data_folders)) for run in firsts],
            [f"metric {run.test_set.scoring}" for run in firsts],
            [f"as tested in {run.folder.name}" for run in firsts],
            [f"as tested in {run.folder}" for run in firsts],
        ]
        labels = next((each for each in options if len(set(each)) == len(groups)), options[-1])
        for group, label in zip(groups, labels, strict=True):
            is_locked = any(run.is_locked for run in group)
            for run in group:
                run.data = f"{name} ({label or '.'})".strip() if len(groups) > 1 else name
                run.is_locked = is_locked


def _training_data(run: Run) -> list[str]:
    """Lists what a trained run's own label adds to that of its test set, such as `row A`."""
    words = [] if run.is_external else _words(run.own_data)
    return [word for word in words if not re.search(rf"(^|, ){re.escape(word)}($|,| \()", run.data)]


def _distinguishing(run: Run, alike: Sequence[Run]) -> list[str]:
    """Lists the run's choices that not all of `alike` share, and its folder if those tie."""
    choices = {other: [*_training_data(other), *other.choices] for other in alike}
    labels = [x for x in choices[run] if not all(x in others for others in choices.values())]
    twins = [other.folder for other in alike if choices[other] == choices[run]]
    if len(twins) > 1:
        is_unique = [folder.name for folder in twins].count(run.folder.name) == 1
        labels.append(run.folder.name if is_unique else str(run.folder))
    return labels


def name_apart(runs: Sequence[Run]) -> None:
    """Sets each run's `name` to the user's name for it, or to what tells it from the other runs.

    For example, two runs that differ only in their learner are named `meta-seq2seq` and `align`.
    It also sets `approach` and `data`, so that no two runs have both in common.
    """
    _label_test_sets(runs)
    labels = [(run.given_name or run.own_approach, run.data) for run in runs]
    approaches_vary = len({approach for approach, _ in labels}) > 1
    data_varies = len({data for _, data in labels}) > 1
    for run, (approach, data) in zip(runs, labels, strict=True):
        # Files of answers with the same name may come from different models, whatever their data.
        is_file = run.is_external and not run.given_name
        alike = [
            other
            for other, label in zip(runs, labels, strict=True)
            if label[0] == approach and (is_file or label[1] == data)
        ]
        always_shown = [] if run.given_name else _training_data(run)
        details = list(dict.fromkeys([*always_shown, *_distinguishing(run, alike)]))
        run.approach = ", ".join(filter(None, [approach, *details]))
        if run.given_name:
            is_name_shared = len({x for name, x in labels if name == approach}) > 1
            shown = [approach, data if is_name_shared else ""]
        elif len(runs) == 1:
            shown = [approach, data]
        else:
            shown = [approach if approaches_vary else "", data if data_varies else ""]
        run.name = ", ".join(filter(None, [*shown, *details])) or approach or "defaults"


def by_data(runs: Iterable[Run]) -> list[list[Run]]:
    """Groups runs by their `data` label, and keeps their order."""
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(run.data, []).append(run)
    return list(groups.values())


def find(paths: Iterable[str | os.PathLike[str]]) -> list[Run]:
    """Returns the runs in these folders, at any depth, in the order of the folders.

    It skips unreadable runs, with a warning.
    """
    folders: dict[Path, Path] = {}  # The keys are resolved paths, so that no run is listed twice.
    for path in (Path(given).expanduser() for given in paths):
        files = sorted(path.rglob("result.json"))
        if not files and path.name != "result.json":
            raise InputError(f"{path} holds no result.json. Give the folder of a finished run.")
        folders |= {file.parent.resolve(): file.parent for file in files or [path]}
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
