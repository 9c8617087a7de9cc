"""A stored training as pure functions and parameters. It needs none of the data's files."""

import os
from pathlib import Path
from typing import Any

from compjax.config import MetaConfig, TransferConfig, config_from_json
from compjax.errors import InputError
from compjax.jobs import parts as own
from compjax.runs.store import RunDir
from compjax.trained.meta import MetaRun
from compjax.trained.transfer import TransferRun

_MODEL_PARTS = ("learner", "extractor", "predictor", "decoder", "inference_optimizer")


def load_run(
    run_dir: str | os.PathLike[str], *, seed: int | None = None, **parts: Any
) -> MetaRun | TransferRun:
    """Loads one seed of a finished run.

    Args:
        run_dir: The `out` of the run.
        seed: Which seed; by default the first.
        **parts: Any `learner`, Flax modules or `inference_optimizer` of your own that the run had.

    Raises:
        InputError: The run is unfinished or damaged, or lacks that seed.
    """
    source = RunDir(Path(run_dir))
    manifest = source.manifest()
    config = config_from_json(manifest["config"])
    given = own.take(parts, config.method)
    for name in parts:
        raise InputError(f"load_run takes no {name!r}.")
    own.check_given(manifest.get("parts", {}), given, _MODEL_PARTS)
    seed = manifest["seeds"][0] if seed is None else seed
    if seed not in manifest["seeds"]:
        raise InputError(f"{run_dir} holds no seed {seed}, only {manifest['seeds']}.")
    if isinstance(config, MetaConfig):
        return MetaRun(source, manifest, config, seed, given)
    assert isinstance(config, TransferConfig)
    return TransferRun(source, manifest, config, seed, given)
