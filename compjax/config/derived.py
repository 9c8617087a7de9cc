"""Configs made from other configs: stored ones, a sweep's cells, and new evaluations."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from compjax.config.base import Config
from compjax.config.fields import Role, flag
from compjax.config.meta import ROWS, MetaConfig
from compjax.config.transfer import TransferConfig, transfer_config
from compjax.errors import InputError, nearest

MAX_CELLS = 200  # each holds an open lock file


def config_from_json(stored: Mapping[str, Any]) -> Config:
    """The inverse of `Config.to_json`."""
    kind = MetaConfig if stored["method"] == "meta" else TransferConfig
    own = kind.names(*Role)
    values = {name: value for name, value in stored.items() if value is not None or name in own}
    del values["method"]
    return kind(**kind.check(values))


def sweep_cells(config: Config, values: Mapping[str, Sequence[float]]) -> dict[str, Config]:
    """One config for each combination of values, by the name of its folder."""
    allowed = config.names(*Role, traced=True)
    for name, series in values.items():
        if name not in allowed:
            hint = nearest(name, allowed) or f" It takes {', '.join(allowed)}."
            raise InputError(f"--sweep cannot vary {name!r}.{hint}")
        if len(series) == 0 or len(set(series)) < len(series):
            raise InputError(f"--sweep {name} needs one or more different values.")
    if not values or math.prod(map(len, values.values())) > MAX_CELLS:
        raise InputError(f"A sweep must vary a setting, and have at most {MAX_CELLS:,} cells.")
    cells = {}
    for combination in itertools.product(*values.values()):
        cell = config.replace(**dict(zip(values, combination, strict=True)))
        cells[",".join(f"{name}={getattr(cell, name)}" for name in sorted(values))] = cell
    return cells


def for_evaluation(config: Config, settings: Mapping[str, Any]) -> Config:
    """`config` under other evaluation settings, or under a row or variant with its training."""
    changes = config.check(settings)
    label = "row" if isinstance(config, MetaConfig) else "variant"
    for name in changes.keys() - {label, *config.names(Role.EVALUATION)}:
        raise InputError(f"{flag(name)} belongs to training, so an evaluation cannot change it.")
    if changes.get(label) is not None:
        implied = _implied(config, changes[label])
        for name in config.names(Role.TRAINING):
            if implied.get(name, getattr(config, name)) != getattr(config, name):
                raise InputError(
                    f"{flag(label)} {changes[label]} needs its own training: {flag(name)} differs."
                )
        changes = implied | changes
    changed = config.replace(**changes)
    changed.check_kept(settings)
    return changed


def _implied(config: Config, value: str) -> dict[str, Any]:
    """The settings that a row fixes, or those that change with the variant."""
    if not isinstance(config, TransferConfig):
        return config.check(ROWS[value])
    old, new = (
        transfer_config(preset=config.preset, task=config.task, variant=variant).select(*Role)
        for variant in (config.variant, value)
    )
    return {name: new[name] for name in new if new[name] != old[name]}
