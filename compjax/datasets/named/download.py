"""Finding official data files: in `COMPJAX_DATA_DIR`, or else through tensorflow-datasets."""

import contextlib
import hashlib
import itertools
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import platformdirs

from compjax.datasets.files import opened
from compjax.errors import InputError

DATA_DIR = "COMPJAX_DATA_DIR"
_log = logging.getLogger(__name__)


class Resource(NamedTuple):
    """An official file, with its size and checksum."""

    path: str  # under a data directory
    url: str
    size: int
    sha256: str


def cache_dir() -> Path:
    return Path(os.environ.get("COMPJAX_CACHE_DIR") or platformdirs.user_cache_path("compjax"))


def provided(path: str) -> Path | None:
    """The user's own copy of a file, if `COMPJAX_DATA_DIR` holds one."""
    folder = os.environ.get(DATA_DIR)
    own = Path(folder, path).expanduser() if folder else None
    return own if own and own.is_file() else None


def _intact(path: Path, resource: Resource) -> bool:
    return (
        path.is_file()
        and path.stat().st_size == resource.size
        and hashlib.sha256(path.read_bytes()).hexdigest() == resource.sha256
    )


def _damaged(own: Path, resource: Resource) -> InputError:
    return InputError(
        f"{own} is damaged: it should have {resource.size:,} bytes and the SHA-256 "
        f"{resource.sha256}. Replace it with {resource.url}."
    )


def read(resource: Resource) -> bytes:
    """The verified content. The user's own copy may be gzipped."""
    path = provided(f"{resource.path}.gz") or fetch(resource)
    with opened(path) as file:
        content: bytes = file.read(resource.size + 1)
    if hashlib.sha256(content).hexdigest() != resource.sha256:
        raise _damaged(path, resource)
    return content


def fetch(resource: Resource) -> Path:
    """The path of a verified copy. `COMPJAX_DATA_DIR` is only ever read."""
    if own := provided(resource.path):
        if not _intact(own, resource):
            raise _damaged(own, resource)
        return own
    cached = cache_dir() / "data" / resource.path
    if not _intact(cached, resource):
        try:
            _download(resource, cached)
        except OSError as error:
            folder = os.environ.get(DATA_DIR)
            where = Path(folder, resource.path) if folder else f"DIR/{resource.path}"
            hint = "" if folder else f", and set {DATA_DIR}=DIR"
            raise InputError(
                f"Could not download {resource.url} ({error}). Save that file as {where}{hint}."
            ) from error
    return cached


@contextlib.contextmanager
def _retries_announced(url: str) -> Iterator[None]:
    """tensorflow-datasets leaves its retries to urllib3, which tells of them in a debug record."""
    source, tries = logging.getLogger("urllib3.util.retry"), itertools.count(1)
    level, shown = source.level, source.getEffectiveLevel()

    def announce(record: logging.LogRecord) -> bool:
        if str(record.msg).startswith("Incremented Retry"):
            _log.warning("%s is busy or out of reach. Retry %d follows.", url, next(tries))
        return record.levelno >= shown

    source.setLevel(logging.DEBUG)
    source.addFilter(announce)
    try:
        yield
    finally:
        source.removeFilter(announce)
        source.setLevel(level)


def _download(resource: Resource, destination: Path) -> None:
    """Only a file with the right checksum ever reaches `destination`."""
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.download import checksums, download_manager

    info = checksums.UrlInfo(tfds.core.utils.Size(resource.size), resource.sha256, destination.name)
    destination.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=destination.parent) as scratch,
        contextlib.redirect_stdout(sys.stderr),
        _retries_announced(resource.url),
    ):
        manager = tfds.download.DownloadManager(
            download_dir=scratch, url_infos={resource.url: info}, force_checksums_validation=True
        )
        try:
            Path(manager.download(resource.url)).replace(destination)
        except download_manager.NonMatchingChecksumError as error:
            raise OSError("what arrived has the wrong checksum") from error
        except tfds.download.DownloadError as error:
            raise OSError(str(error)) from error
