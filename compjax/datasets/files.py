"""Opens and decodes a user's file, which may be gzipped, and limits how much of it is read."""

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
MAX_ARRAY_BYTES = 2**29  # A run holds about four copies of such an array.
# Almost any bytes decode as Windows-1252. Real text in that encoding contains no multi-byte UTF-8
# character and no run of four accented letters, so those reveal some other encoding.
_NOT_WESTERN = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\x80-\xff]{4}")


def too_large(path: object, limit: int) -> InputError:
    """Returns the error for a file that unpacks to more than `limit` bytes."""
    return InputError(f"{path} unpacks to more than the limit of {limit // 2**20:,} MiB.")


@contextlib.contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[Any]:
    """Opens a file as bytes, unpacking it if it is gzipped. Read errors become `InputError`."""
    try:
        with Path(path).expanduser().open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged or cut-off gzip file.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def normalize_unicode(text: str) -> str:
    """Normalizes text to Unicode NFC, so that an accented letter has only one spelling."""
    return unicodedata.normalize("NFC", text)


def natural_order(name: str) -> list[Any]:
    """Returns a sort key that compares the numbers in a name by value, so 2 comes before 10."""
    # The bound stays within what `int` converts, and no file name is longer than that anyway.
    parts = re.split(r"([0-9]{1,255})", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def read_lines(path: str | os.PathLike[str], *, is_parallel: bool = False) -> list[str]:
    """Returns a file's lines, as `to_lines` does."""
    with opened(path) as file:
        return to_lines(file, path, is_parallel=is_parallel)


def to_lines(
    file: io.BufferedIOBase | BinaryIO, path: object, *, is_parallel: bool = False
) -> list[str]:
    """Decodes an open file and returns its lines. It refuses a file that has only white space.

    A lone carriage return ends a line only in a file with no line feeds. Anywhere else it is
    ambiguous, and is refused. The exception is one of two parallel files (`is_parallel`), where it
    counts as a space, because a mistake would show up as a difference in their numbers of lines.
    """
    content = file.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES:
        raise too_large(path, MAX_TEXT_BYTES)
    text = _decoded(content, path)
    if not text.strip():
        raise InputError(f"{path} is empty.")
    ending = r"\r*\n" if "\n" in text.rstrip() else r"\r*\n|\r"
    lines = re.split(ending, normalize_unicode(text), maxsplit=MAX_LINES)
    if len(lines) > MAX_LINES and lines[-1].strip():
        raise InputError(f"{path} is past the limit of {MAX_LINES:,} lines.")
    if "\r" in text and not is_parallel:
        for number, line in enumerate(lines, start=1):
            if "\r" in line.strip():
                raise InputError(
                    f"{path}, line {number}: there is a carriage return inside this line. Replace "
                    "it with a space, or with a line break if a new line starts there."
                )
    return lines if lines[-1] else lines[:-1]


def _decoded(content: bytes, path: object) -> str:
    """Decodes Unicode or Windows-1252, and refuses any other encoding instead of garbling it."""
    from bs4 import UnicodeDammit

    if content in (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return ""
    guess = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text, encoding = guess.unicode_markup or "", str(guess.original_encoding)
    if "\0" in text:
        raise InputError(f"{path} is not text. Save it as UTF-8.")
    is_unicode = encoding.startswith("utf") and not guess.contains_replacement_characters
    if is_unicode or (encoding == "windows-1252" and not _NOT_WESTERN.search(content)):
        return text
    number = 1 + content.decode(errors="replace").partition("\ufffd")[0].count("\n")
    raise InputError(
        f"{path}, line {number}: this line is not valid UTF-8, and the file is not Windows-1252 "
        "either. Correct the line, or save the whole file as UTF-8."
    )
