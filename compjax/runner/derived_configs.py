"""Configs made from other configs: stored ones, a sweep's cells, and new evaluations."""

import hashlib
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from compjax.config import Config, no_effect
from compjax.errors import InputError, nearest
from compjax.output_files import to_json
from compjax.settings import Role, flag, spelled

MAX_CELLS = 200  # each holds an open lock file


def sweep_values(config: Config, values: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
    """Checked, and in their settings' types."""
    checked = {}
    for name, series in values.items():
        if name not in config.names(*Role):
            raise InputError(f"--sweep cannot vary {name!r}.{nearest(name, config.names(*Role))}")
        if isinstance(series, str):
            raise InputError(f"--sweep {name} needs a list of values, not {series!r}.")
        checked[name] = [config.check({name: value})[name] for value in series]
        if len(series) == 0 or len(set(checked[name])) < len(series):
            raise InputError(f"--sweep {name} needs one or more different values.")
    if not values or math.prod(map(len, values.values())) > MAX_CELLS:
        raise InputError(f"A sweep must vary a setting, and have at most {MAX_CELLS:,} cells.")
    return checked


def sweep_cells(config: Config, values: Mapping[str, Sequence[Any]]) -> dict[str, Config]:
    """One config for each combination of values, by the name of its folder."""
    cells = {}
    for combination in itertools.product(*values.values()):
        changes = dict(zip(values, combination, strict=True))
        texts = {name: quote(spelled(value), safe="+") for name, value in changes.items()}
        folder = ",".join(f"{name}={texts[name]}" for name in sorted(values))
        cells[folder] = config.varied(**changes)
    check_sweep(list(cells.values()), values)
    return cells


def check_sweep(cells: Sequence[Config], swept: Collection[str]) -> None:
    """Refuses a setting that was given or swept, and that has no effect in any cell."""
    never_used = set.intersection(*(set(cell.unused()) for cell in cells))
    for name in filter(never_used.__contains__, swept):
        raise InputError(no_effect(name, cells[0].unused()[name]))
    for cell in cells:
        cell.check_used({name: x for name, x in (cell.given or {}).items() if name in never_used})


def evaluation_settings(kind: type[Config]) -> list[str]:
    """Those that an evaluation may be given: its own, and those that only fill in others."""
    own = [name for name in kind.names(Role.DEFAULTS, Role.EVALUATION) if name != "preset"]
    return [*own, *kind.rescored_with]


def for_evaluation(config: Config, settings: Mapping[str, Any]) -> Config:
    """`config` under other evaluation settings, or under a row or variant with its training."""
    changes = config.check(settings)
    for name in changes.keys() - set(evaluation_settings(type(config))):
        raise InputError(f"{flag(name)} belongs to training, so an evaluation cannot change it.")
    all_implied: dict[str, Any] = {}
    for label in config.names(Role.DEFAULTS):
        implied = {} if changes.get(label) is None else config.implied_by(label, changes[label])
        for name in config.names(Role.TRAINING):
            if implied.get(name, getattr(config, name)) != getattr(config, name):
                raise InputError(
                    f"{flag(label)} {changes[label]} needs its own training: {flag(name)} differs."
                )
        changes, all_implied = implied | changes, implied | all_implied
    changed = config.replace(**changes)
    changed.check_kept(settings)
    chosen = config.check(settings)
    changed.check_used(chosen, config.select(*Role) | all_implied)
    return changed


def default_path(config: Config, *more: Any) -> Path:
    """A folder that the same settings always name, so that the same command resumes.

    Settings at their defaults play no part, so a version with more settings names the same one.
    """
    digest = hashlib.sha256(to_json([config.changed_settings(), *more]).encode()).hexdigest()
    return Path("runs", f"{config.label}-{digest[:8]}")
