"""`compjax predict`: a stored run's answers to new inputs."""

import logging
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from compjax.data import pair_files, pictures
from compjax.data.files import to_lines
from compjax.errors import InputError
from compjax.runs.files import atomic, to_json, write_arrays
from compjax.trained import load_run
from compjax.trained.meta import MetaRun
from compjax.trained.transfer import TransferRun

_log = logging.getLogger(__name__)


def predict(
    run_dir: Path,
    inputs: Sequence[str] = (),
    seed: int | None = None,
    support: Path | None = None,
    components: Path | None = None,
    json: bool = False,
) -> str:
    run = load_run(run_dir, seed=seed)
    if components if isinstance(run, MetaRun) else support:
        raise InputError("--support is for a meta run, and --components for a transfer run.")
    if list(inputs) in ([], ["-"]):
        inputs = list(filter(None, map(str.strip, to_lines(sys.stdin.buffer, "Standard input"))))
    rows = _decode(run, inputs, support) if isinstance(run, MetaRun) else _label(run, inputs)
    if components and isinstance(run, TransferRun):
        _save_components(run, inputs, components)
    if json:
        return to_json({"predictions": rows})
    return "".join(f"{row['prediction']}\n" for row in rows)


def _decode(run: MetaRun, inputs: Sequence[str], support: Path | None) -> list[dict[str, Any]]:
    """A SCAN line serves as well as a bare command."""
    commands = [re.sub(r"(?i)^\s*in:|\sout:.*", "", line).strip() for line in inputs]
    shown = [(" ".join(a), " ".join(b)) for a, b in pair_files.read(support)] if support else None
    answers = run.predict(commands, shown)
    return [{"input": x, "prediction": y} for x, y in zip(commands, answers, strict=True)]


def _label(run: TransferRun, inputs: Sequence[str]) -> list[dict[str, Any]]:
    """An .npy file may hold many samples, which get a row each."""
    items = [item for item in inputs for _ in run.encode([item])]
    return [
        {"input": item, "prediction": " ".join(labels), "labels": labels}
        for item, labels in zip(items, run.predict(inputs) if inputs else [], strict=True)
    ]


def _save_components(run: TransferRun, inputs: Sequence[str], folder: Path) -> None:
    found = run.recover(inputs)
    write_arrays(folder / "components.npz", found)
    if pictures.is_picture(run.input_shape):
        for number, whole in enumerate(found["reconstructions"]):
            parts = found["recovered_components"][number] if len(found) > 1 else []
            named = {"reconstruction": whole, **{f"component-{k}": y for k, y in enumerate(parts)}}
            for name, picture in named.items():
                with atomic(folder / f"{number}-{name}.png") as file:
                    file.write(pictures.to_png(pictures.to_bytes(picture)))
    _log.info("Components are in %s", folder)
