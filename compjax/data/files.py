"""Reading a user's file, gzipped or not, up to a limit."""

import gzip
import re
import unicodedata
import zlib
from pathlib import Path

from compjax.errors import InputError

MAX_TEXT_BYTES = 256 * 2**20
MAX_ARRAY_BYTES = 2 * 2**30


def too_large(path: object, limit: int) -> InputError:
    return InputError(f"{path} unpacks to more than the limit of {limit // 2**20:,} MiB.")


def read_bytes(path: str | Path, limit: int) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            if Path(path).expanduser().stat().st_size > limit:
                raise too_large(path, limit)
            is_gzipped = file.peek(2).startswith(b"\x1f\x8b")
            content = (gzip.GzipFile(fileobj=file) if is_gzipped else file).read(limit + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged or cut-off gzip file.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > limit:
        raise too_large(path, limit)
    return content


def composed(text: str) -> str:
    """One spelling for accents, however they were typed."""
    return unicodedata.normalize("NFC", text)


def read_lines(path: str | Path) -> list[str]:
    return to_lines(read_bytes(path, MAX_TEXT_BYTES), path)


def to_lines(content: bytes, path: object) -> list[str]:
    """The lines of a text that has more than white space."""
    from bs4 import UnicodeDammit

    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise InputError(f"{path} is not text. Save it as UTF-8.")
    if not text.strip():
        raise InputError(f"{path} is empty.")
    return re.split(r"\r+\n|\r|\n", composed(text))
