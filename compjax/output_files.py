"""Writes result files atomically, and never overwrites a file that belongs to the user.

A hidden index in the folder holds the hash of each file that `replace_files` wrote there. A file
that is missing from the index, or whose hash has changed, belongs to the user.
"""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from compjax.errors import InputError

_INDEX = ".compjax-files.json"


def local_path(path: Path | str, name: str = "--out") -> Path:
    """Returns a local path with `~` expanded. `name` is the flag that gave the path.

    A URL is refused, because it would otherwise become a local folder named after its scheme.
    """
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+:[/\\]", str(path)):
        raise InputError(
            f"{name} must be a local path, not a URL such as {path}. For a bucket, mount it (as "
            "gcsfuse does) and give the path of the mounted folder."
        )
    return Path(path).expanduser()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _written_earlier(folder: Path) -> set[str]:
    """Returns the files that `replace_files` wrote here, and that nobody has changed since."""
    try:
        index = json.loads((folder / _INDEX).read_bytes())
        paths = [path for path in folder.iterdir() if path.name in index and path.is_file()]
        return {path.name for path in paths if _digest(path.read_bytes()) in index[path.name]}
    except (OSError, ValueError, TypeError):
        return set()


def replace_files(folder: Path, files: Mapping[str, bytes], name: str = "--out") -> None:
    """Writes these files in place of all that an earlier call wrote, and leaves others alone.

    `name` is the flag that gave the folder, for error messages.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(
            f"{folder} is in the way: it is a file, not a folder. Move it, or choose another "
            f"{name}."
        )
    earlier = _written_earlier(folder)
    taken = sorted(file for file in files.keys() - earlier if (folder / file).exists())
    if taken:
        raise InputError(
            f"{folder} holds {', '.join(taken[:5])}, which compjax did not write or which has "
            f"been edited since. Move the files away, or choose another {name}."
        )

    def write_index(index: Mapping[str, list[str]]) -> None:
        with atomic(folder / _INDEX) as file:
            file.write(json.dumps(index).encode())

    # Until all files are written, the index lists both their old and their new hashes. After an
    # interruption, the next call can then still replace either version.
    new = {file: [_digest(content)] for file, content in files.items()}
    old = {file: [_digest((folder / file).read_bytes())] for file in earlier}
    write_index({file: old.get(file, []) + new.get(file, []) for file in old | new})
    for file, content in files.items():
        with atomic(folder / file) as opened:
            opened.write(content)
    for file in earlier - files.keys():
        with contextlib.suppress(FileNotFoundError):
            (folder / file).unlink()
    write_index(new)


def _sync(folder: Path) -> None:
    """Flushes a folder's entries to disk. Windows and some network file systems cannot do so."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def atomic(path: Path, draft: str | None = None) -> Iterator[IO[bytes]]:
    """Opens a temporary file that replaces `path` only once all of it is on the disk.

    `draft` is the temporary file's name. By default it is derived from the name of `path`.
    """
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
    """Returns strict JSON that ends with a newline. A NaN or an infinity raises `ValueError`."""
    return json.dumps(content, indent=indent, allow_nan=False) + "\n"
