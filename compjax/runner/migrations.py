"""All that older files need to open as today's do. Nothing else in the package knows their past."""

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from compjax.errors import InputError
from compjax.runner.files import read_arrays

# For each setting that a stored config may lack, the value that its run was made with.
_IMPLIED_SETTINGS: dict[str, dict[str, Any]] = {
    "meta": {
        "columns": None,
        "dataset": None,
        "dev": None,
        "dev_checks": 10,
        "keep_best": False,
        "augment": None,
        "fragment_size": 1,
        "heads": 4,
        "shared_layers": False,
        "tasks_per_step": 1,
        "role_size": 16,
        "role_penalty": 0.1,
        "fit_steps": 2,
        "fit_rate": 30.0,
        "mismatched_support": False,
        "phrases": True,
        "subcategories": 12,
        "recombined": 3_000,
        "candidates": 8,
    },
    "transfer": {
        "seen": "paper",
        "schedule": "constant",
        "all_combinations": False,
        "recombine": None,
        "separator_width": 256,
        "code_size": 16,
        "code_penalty": 1.5,
        "real_share": 0.2,
        "cohesion": 0.0,
        "jitter": False,
        "factors": None,
        "thresholds": None,
        "columns": None,
    },
}
# The files that version 0.1 wrote for a report and for `predict --components`, with no index.
_REPORT_FILE = re.compile(
    r"(meta|transfer|exposure|seeds|run-\d+-(examples|errors))\.(md|csv|tex)"
    r"|(accuracy|memory-\d+|run-\d+-(curves|search|samples|components|chessboard|latents))\.(png|pdf)"
)
_COMPONENT_FILE = re.compile(r"components\.npz|\d+-(reconstruction|component-\d+)\.png")


def settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A stored config, with every setting of today's."""
    return _IMPLIED_SETTINGS.get(stored["method"], {}) | dict(stored)


def manifest(stored: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """A stored manifest, with every entry of today's."""
    config = stored["config"]
    implied: dict[str, Any] = {}
    if config["method"] == "meta":  # whose vocabularies had the test's words too
        implied = {"unknown_words": []}
    elif config["method"] == "transfer" and "divisor" not in stored:
        divisor, peak = _implied_scale(config, folder)
        implied = {"divisor": divisor, "peak": peak, "levels": None}
    draws = config.get("episodes") or config.get("steps", 0)
    return {"started_from": None, "draws": draws, "choice": None} | implied | dict(stored)


def result(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A stored result, with every key of today's. A kept step of 0 stands for the last."""
    kept = [0] * len(stored["seeds"])
    implied = dict.fromkeys(["name", "started_from", "choice"])
    return implied | {"group_sizes": {}, "kept_steps": kept} | dict(stored)


def outcome(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {"breakdowns": {}, "kept_step": 0} | dict(stored)


def checksums(stored: Mapping[str, str], current: Mapping[str, str]) -> dict[str, str]:
    """Version 0.1 has no checksum of the layout. Its manifest's shapes and labels stand in."""
    return {name: current[name] for name in current.keys() & {"layout"}} | dict(stored)


def _implied_scale(config: Mapping[str, Any], folder: Path) -> tuple[float | None, float]:
    """Version 0.1 divided bytes by 255, and stored only a few samples as the networks saw them.

    Bytes that reach past 16 and floats of 0 to 1 look alike there, and predict alike too. The
    divisor of such a run is None: that of its data is right.
    """
    if not config["data"]:
        return (255.0, 255.0) if config["task"] else (1.0, 0.0)
    inputs = read_arrays(folder / "illustrations.npz").get("inputs")
    if inputs is None:
        return None, 1.0
    raw = 255 * inputs.astype(float)
    if raw.min() >= 0 and 0 < raw.max() < 16.5 and (abs(raw - raw.round()) < 0.01).all():
        return 255.0, float(raw.max().round())
    peak = float(abs(raw).max()) / 255
    return None if 1 / 16 <= peak <= 1 else 1.0, peak


def unindexed_outputs(folder: Path) -> set[str]:
    """Those files of a folder with no index that an earlier version must have written."""
    names = {path.name for path in folder.glob("*")}
    if {"seeds.md", "seeds.csv", "seeds.tex", "accuracy.pdf"} <= names:
        return set(filter(_REPORT_FILE.fullmatch, names))
    with contextlib.suppress(InputError):
        if "reconstructions" in read_arrays(folder / "components.npz"):
            return set(filter(_COMPONENT_FILE.fullmatch, names))
    return set()
