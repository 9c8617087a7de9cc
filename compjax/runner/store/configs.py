"""Turns the settings that a run stored back into a config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from compjax.config import Config
from compjax.runner import methods
from compjax.runner.store import migrations
from compjax.settings import Role


def config_from_json(stored: Mapping[str, Any]) -> Config:
    """The inverse of `Config.to_json`."""
    kind = methods.find(stored["method"]).config
    own = kind.names(*Role)
    values = {k: v for k, v in migrations.settings(stored).items() if v is not None or k in own}
    del values["method"]
    return kind(**kind.check(values))


def relocated(config: Config, manifest: Mapping[str, Any]) -> Config:
    """A relative path that leads nowhere from here is taken from where the run was started."""

    def found(path: str) -> str | Path:
        there = Path(manifest["started_in"], path)
        return there if there.exists() and not Path(path).exists() else path

    given = {name: getattr(config, name) for name in config.paths() if getattr(config, name)}
    return config.replace(
        **{k: found(x) if isinstance(x, str) else list(map(found, x)) for k, x in given.items()}
    )
