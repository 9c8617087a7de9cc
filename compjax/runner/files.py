"""Reading and atomically writing the files of a run."""

import contextlib
import hashlib
import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from compjax.config import Config
from compjax.errors import InputError

FORMAT = 1
_RESULT_KEYS = {
    **dict.fromkeys(["config", "environment", "metrics", "samples", "analysis", "parts"], dict),
    **dict.fromkeys(["seeds", "diverged", "notes", "examples", "errors"], list),
}


def _sync(folder: Path) -> None:
    """Makes a new name durable. Windows and some network file systems cannot, and say so."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def atomic(path: Path, draft: str | None = None) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once all of it is on the disk."""
    partial = path.with_name(draft or f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        _sync(path.parent)
    except OSError as error:
        message = f"Could not write {path}: {error.strerror}. What was stored before is intact."
        raise OSError(error.errno, message) from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def to_json(content: Any, indent: int | None = 2) -> str:
    return json.dumps(content, indent=indent, allow_nan=False) + "\n"


def write_json(path: Path, content: dict[str, Any], indent: int | None = 2) -> None:
    with atomic(path) as file:
        file.write(to_json({"format": FORMAT, **content}, indent).encode())


def foreign(path: Path) -> InputError:
    return InputError(f"{path} is damaged, or compjax did not write it: move it away.")


def read_result(folder: Path) -> dict[str, Any] | None:
    from compjax.runner import migrations  # which reads files too

    result = read_json(path := folder / "result.json")
    if result is None:
        return None
    kinds = {key: type(value) for key, value in result.items()}
    if not kinds.items() >= _RESULT_KEYS.items() or "method" not in result["config"]:
        raise foreign(path)
    return migrations.result(result)


def is_whole(path: Path) -> bool:
    """Whether a NumPy archive is there, with the right checksums."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError):
        return False


def read_json(path: Path) -> dict[str, Any] | None:
    """A file from `write_json`, or None where there is none."""
    if not path.is_file():
        return None
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        version = int(content["format"])
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise foreign(path) from error
    if version > FORMAT:
        raise InputError(f"{path} has format {version}, which needs a newer compjax.")
    return content


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    import numpy as np  # `--help` loads this module

    with atomic(path) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def read_arrays(path: Path) -> dict[str, Any]:
    """A file from `write_arrays`; nothing where there is none."""
    import numpy as np

    if not path.is_file():
        return {}
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
            return dict(stored)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise InputError(f"{path} is damaged. Move it away, and run its command again.") from error


def training_checksum(manifest: Mapping[str, Any]) -> str:
    """Hashes a stored training's settings, data and parts, for the runs that start from it."""
    identity = json.dumps([manifest[name] for name in ("config", "data_checksums", "parts")])
    return hashlib.sha256(identity.encode()).hexdigest()


def default_path(config: Config, *more: Any) -> Path:
    """A folder that the same settings always name, so that the same command resumes.

    Settings at their defaults play no part, so a version with more settings names the same one.
    """
    digest = hashlib.sha256(to_json([config.changed_settings(), *more]).encode()).hexdigest()
    return Path("runs", f"{config.label}-{digest[:8]}")
