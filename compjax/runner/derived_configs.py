"""Derives things from a config: the cells of a sweep, a new evaluation, and a default folder.

A *sweep* is a grid of runs over the values of some settings, and a *cell* is one combination of
those values. This module imports no JAX, because the command line loads it for `--help`.
"""

import hashlib
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from compjax.config import Config, no_effect
from compjax.errors import InputError, did_you_mean
from compjax.output_files import to_json
from compjax.settings import Role, flag, format_value

MAX_CELLS = 200  # each cell keeps a lock file open, and a process may open only so many files


def sweep_values(config: Config, values: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
    """Checks the values of a sweep, and returns them in the types of their settings."""
    checked = {}
    for name, series in values.items():
        if name not in config.names(*Role):
            raise InputError(
                f"--sweep cannot vary {name!r}.{did_you_mean(name, config.names(*Role))}"
            )
        if isinstance(series, str):
            raise InputError(f"--sweep {name} needs a list of values, not {series!r}.")
        checked[name] = [config.check({name: value})[name] for value in series]
        if len(series) == 0 or len(set(checked[name])) < len(series):
            raise InputError(f"--sweep {name} needs one or more different values.")
    if not values or math.prod(map(len, values.values())) > MAX_CELLS:
        raise InputError(f"A sweep must vary a setting, and have at most {MAX_CELLS:,} cells.")
    return checked


def sweep_cells(config: Config, values: Mapping[str, Sequence[Any]]) -> dict[str, Config]:
    """Returns each cell's config, by the name of the cell's folder, such as `alpha=1.0,eta=0.5`."""
    cells = {}
    for combination in itertools.product(*values.values()):
        changes = dict(zip(values, combination, strict=True))
        texts = {name: quote(format_value(value), safe="+") for name, value in changes.items()}
        folder = ",".join(f"{name}={texts[name]}" for name in sorted(values))
        cells[folder] = config.varied(**changes)
    check_sweep(list(cells.values()), values)
    return cells


def check_sweep(cells: Sequence[Config], swept: Collection[str]) -> None:
    """Refuses a setting that was given or swept, and that has no effect in any cell."""
    never_used = set.intersection(*(set(cell.unused()) for cell in cells))
    for name in swept:
        if name in never_used:
            raise InputError(no_effect(name, cells[0].unused()[name]))
    for cell in cells:
        cell.check_used({name: x for name, x in (cell.given or {}).items() if name in never_used})


def evaluation_settings(kind: type[Config]) -> list[str]:
    """Returns the names of the settings that `evaluate` may change in a stored training."""
    names = [name for name in kind.names(Role.DEFAULTS, Role.EVALUATION) if name != "preset"]
    return [*names, *kind.rescored_with]


def for_evaluation(config: Config, settings: Mapping[str, Any]) -> Config:
    """Returns a stored config with new evaluation settings, and refuses any that need training.

    `settings` may also name another row or variant, provided that it trains in the same way.
    """
    changes = chosen = config.check(settings)
    for name in chosen.keys() - set(evaluation_settings(type(config))):
        raise InputError(f"{flag(name)} belongs to training, so an evaluation cannot change it.")
    all_implied: dict[str, Any] = {}
    for shorthand in config.names(Role.DEFAULTS):  # such as `row`, which stands for other settings
        value = changes.get(shorthand)
        implied = {} if value is None else config.implied_by(shorthand, value)
        for name in config.names(Role.TRAINING):
            if implied.get(name, getattr(config, name)) != getattr(config, name):
                raise InputError(
                    f"{flag(shorthand)} {value} needs its own training: {flag(name)} differs."
                )
        changes, all_implied = implied | changes, implied | all_implied
    changed = config.replace(**changes)
    changed.check_kept(settings)
    changed.check_used(chosen, config.select(*Role) | all_implied)
    return changed


def default_path(config: Config, *more: Any) -> Path:
    """Returns the folder for a run that has no `--out`, named by a hash of the config and `more`.

    The same command always gets the same folder, and therefore resumes. Settings at their defaults
    are not hashed, so the name stays the same when compjax gains a setting.
    """
    digest = hashlib.sha256(to_json([config.changed_settings(), *more]).encode()).hexdigest()
    return Path("runs", f"{config.label}-{digest[:8]}")
