"""Reading a user's file, gzipped or not, up to a limit."""

import codecs
import contextlib
import gzip
import io
import os
import re
import unicodedata
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from compjax.errors import InputError

MAX_TEXT_BYTES = 128 * 2**20
MAX_LINES = 1_000_000
MAX_ARRAY_BYTES = 2**29  # of which a run holds about four copies
# Western text in Windows-1252 has no valid UTF-8 characters, and no long runs of accented letters.
_NOT_WESTERN = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\x80-\xff]{4}")


def too_large(path: object, limit: int) -> InputError:
    return InputError(f"{path} unpacks to more than the limit of {limit // 2**20:,} MiB.")


@contextlib.contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[Any]:
    """The file's unpacked bytes. What goes wrong in reading them becomes a message."""
    try:
        with Path(path).expanduser().open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged or cut-off gzip file.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def composed(text: str) -> str:
    """One spelling for accents, however they were typed."""
    return unicodedata.normalize("NFC", text)


def natural_order(name: str) -> list[Any]:
    """A key that sorts 2 before 10. No file's name has a longer number than 255 digits."""
    parts = re.split(r"([0-9]{1,255})", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def read_lines(path: str | os.PathLike[str], *, is_parallel: bool = False) -> list[str]:
    """Returns a file's lines, as `to_lines` does."""
    with opened(path) as file:
        return to_lines(file, path, is_parallel=is_parallel)


def to_lines(
    file: io.BufferedIOBase | BinaryIO, path: object, *, is_parallel: bool = False
) -> list[str]:
    """Returns the lines of a text that has more than white space.

    A lone carriage return ends a line only in a file with no line feeds. Otherwise it is refused,
    except that it counts as a space in a parallel file, where the line counts must agree anyway.
    """
    content = file.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES:
        raise too_large(path, MAX_TEXT_BYTES)
    text = _decoded(content, path)
    if not text.strip():
        raise InputError(f"{path} is empty.")
    ending = r"\r*\n" if "\n" in text.rstrip() else r"\r*\n|\r"
    lines = re.split(ending, composed(text), maxsplit=MAX_LINES)
    if len(lines) > MAX_LINES and lines[-1].strip():
        raise InputError(f"{path} is past the limit of {MAX_LINES:,} lines.")
    for number, line in enumerate(lines if "\r" in text and not is_parallel else (), start=1):
        if "\r" in line.strip():
            raise InputError(
                f"{path}, line {number}: there is a carriage return inside this line. Replace it "
                "with a space, or with a line break if a new line starts there."
            )
    return lines if lines[-1] else lines[:-1]


def _decoded(content: bytes, path: object) -> str:
    """Decodes Unicode or Windows-1252, and refuses a file that would come out as other letters."""
    from bs4 import UnicodeDammit

    if content in (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return ""
    found = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text, encoding = found.unicode_markup or "", str(found.original_encoding)
    if "\0" in text:
        raise InputError(f"{path} is not text. Save it as UTF-8.")
    is_unicode = encoding.startswith("utf") and not found.contains_replacement_characters
    if is_unicode or (encoding == "windows-1252" and not _NOT_WESTERN.search(content)):
        return text
    number = 1 + content.decode(errors="replace").partition("\ufffd")[0].count("\n")
    raise InputError(
        f"{path}, line {number}: this line is not valid UTF-8, and the file is not Windows-1252 "
        "either. Correct the line, or save the whole file as UTF-8."
    )
