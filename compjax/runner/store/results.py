"""Reads `result.json`. This module imports no JAX, so a report starts quickly."""

from pathlib import Path
from typing import Any

from compjax.runner.store import migrations
from compjax.runner.store.formats import foreign, read_json

_RESULT_KEYS = {
    **dict.fromkeys(["config", "environment", "metrics", "samples", "analysis", "parts"], dict),
    **dict.fromkeys(["seeds", "diverged", "notes", "examples", "errors"], list),
}


def read_result(folder: Path) -> dict[str, Any] | None:
    result = read_json(path := folder / "result.json")
    if result is None:
        return None
    kinds = {key: type(value) for key, value in result.items()}
    if not kinds.items() >= _RESULT_KEYS.items() or "method" not in result["config"]:
        raise foreign(path)
    return migrations.result(result)
