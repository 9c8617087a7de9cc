"""Finds a pretrained model's files, on the Hugging Face hub or in a folder, and reads them."""

import hashlib
import importlib.util
import json
from pathlib import Path
from typing import Any

import numpy as np

from compjax.errors import InputError

_LIBRARIES = "huggingface_hub", "safetensors", "tokenizers"


def find(
    name: str, revision: str | None = None, example: str = "facebook/dinov2-small"
) -> tuple[Path, str | None]:
    """Returns the folder with a model's files, and the commit of a model from the hub.

    `name` is a folder, or else a name on the hub, whose files are downloaded to the hub's cache.
    `example` is a name to suggest in an error.
    """
    if not all(map(importlib.util.find_spec, _LIBRARIES)):
        raise InputError(
            "Pretrained models need the extra `pretrained`. Install it from compjax's folder, "
            "with: pip install '.[pretrained]'"
        )
    if (folder := Path(name).expanduser()).is_dir():
        return folder, None
    import huggingface_hub
    from huggingface_hub.errors import HFValidationError
    from huggingface_hub.utils.tqdm import tqdm

    class DelayedBar(tqdm):
        """A progress bar that stays hidden if the files are already in the cache."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"delay": 2})

    try:
        found = huggingface_hub.snapshot_download(
            name,
            revision=revision,
            allow_patterns=["*.json", "model*.safetensors"],
            tqdm_class=DelayedBar,
        )
    except HFValidationError as error:
        raise InputError(
            f"{name} is not a folder, nor a name on the hub such as {example}."
        ) from error
    except OSError as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{name} is not a folder, and cannot be downloaded from the Hugging Face hub: {cause} "
            "Check the name and the connection, or give a folder with the model's files."
        ) from error
    return Path(str(found)), Path(str(found)).name


def read_json(folder: Path, name: str) -> dict[str, Any]:
    """Reads one of a model's configuration files."""
    path = folder / name
    try:
        return dict(json.loads(path.read_bytes()))
    except OSError as error:
        raise InputError(f"Cannot read the model's {path}: {error.strerror}.") from error
    except (ValueError, TypeError) as error:
        raise InputError(f"The model's {path} is not a JSON object.") from error


def read_weights(folder: Path) -> tuple[dict[str, np.ndarray], str]:
    """Returns a model's weights as float32, and a checksum of the files that hold them."""
    import safetensors

    paths = sorted(folder.glob("model*.safetensors"))
    if not paths:
        raise InputError(
            f"{folder} has no model.safetensors. If the weights are in PyTorch's format, load the "
            "model with transformers, and save it again with save_pretrained."
        )
    weights: dict[str, np.ndarray] = {}
    digests = hashlib.sha256()
    for path in paths:
        try:
            with safetensors.safe_open(path, "numpy") as file:
                weights |= {x: file.get_tensor(x).astype(np.float32) for x in file.keys()}  # noqa: SIM118
            with path.open("rb") as raw:
                digests.update(hashlib.file_digest(raw, "sha256").digest())
        except (OSError, safetensors.SafetensorError) as error:
            raise InputError(f"{path} is damaged or cut off: {error}.") from error
    return weights, digests.hexdigest()
