"""Reads and writes a run's JSON files and NumPy archives. Every write is atomic."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from compjax.errors import InputError
from compjax.output_files import atomic, to_json

FORMAT = 1
"""The version of the file formats, which every JSON file records under `format`."""


def write_json(path: Path, content: dict[str, Any], indent: int | None = 2) -> None:
    with atomic(path) as file:
        file.write(to_json({"format": FORMAT, **content}, indent).encode())


def read_json(path: Path) -> dict[str, Any] | None:
    """Returns what `write_json` wrote, or None if the file does not exist."""
    if not path.is_file():
        return None
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        version = int(content["format"])
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise unrecognized_error(path) from error
    if version > FORMAT:
        raise InputError(f"{path} has format {version}, which needs a newer compjax.")
    return content


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    import numpy as np  # imported here, because `--help` loads this module

    with atomic(path) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def read_arrays(path: Path) -> dict[str, Any]:
    """Returns what `write_arrays` wrote, or an empty dictionary if the file does not exist."""
    import numpy as np

    if not path.is_file():
        return {}
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
            return dict(stored)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise InputError(
            f"{path} is damaged. Move it away, and repeat the command that made it."
        ) from error


def is_intact(path: Path) -> bool:
    """Returns whether a NumPy archive exists, and passes the checksums of its zip format."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError):
        return False


def unrecognized_error(path: Path) -> InputError:
    """Returns the error for a file that has the name of a run's file, but not its contents."""
    return InputError(f"{path} is damaged, or compjax did not write it. Move it away.")


def training_checksum(manifest: Mapping[str, Any]) -> str:
    """Hashes a stored training's settings, data and parts, for the runs that start from it."""
    identity = json.dumps([manifest[name] for name in ("config", "data_checksums", "parts")])
    return hashlib.sha256(identity.encode()).hexdigest()
