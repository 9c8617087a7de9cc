"""Single pictures: reading, resizing and writing them."""

import contextlib
import io
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from compjax.errors import InputError

SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".webp",
    ".pgm",
    ".ppm",
    ".pbm",
)
_NEARLY_WHITE = 192

Source = Path | IO[bytes]
Levels = tuple[float, float]  # the values of black and of white


def is_picture(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] in (1, 3)


@contextlib.contextmanager
def _opened(source: Source) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(source) as picture:
                yield picture
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        limit = f"the limit of {Image.MAX_IMAGE_PIXELS:,} pixels"
        raise InputError(f"{source} is past {limit}.") from error
    except (OSError, ValueError, SyntaxError) as error:
        is_empty = isinstance(source, Path) and source.is_file() and not source.stat().st_size
        cause = "it is an empty file" if is_empty else error
        raise InputError(
            f"Cannot read {source} as a picture: {cause}. Replace or remove it."
        ) from error


def _is_deep(picture: Image.Image) -> bool:
    """Whether it is grey with more than 8 bits, whose white the file does not tell."""
    return picture.mode.startswith(("I", "F"))


def _levels(pictures: Iterable[Image.Image]) -> Levels | None:
    """Black is 0 unless a value is lower. White is 1 for floats, or else 8, 10, 12... bits."""
    ranges = [
        (min(float(x.min()), 0), float(x.max()), picture.mode == "F")
        for picture in filter(_is_deep, pictures)
        for x in [np.nan_to_num(np.asarray(picture), posinf=0, neginf=0)]
    ]
    if not ranges:
        return None
    lows, highs, floats = zip(*ranges, strict=True)
    black, span = min(lows), max(highs) - min(lows)
    if all(floats) and (black or span < 2):
        return black, black + (span if black else max(span, 1))
    bits = max(8, int(span).bit_length())
    return black, black + 2 ** (bits + bits % 2) - 1


def levels(paths: Iterable[Path]) -> Levels | None:
    """The values of black and white that these pictures share, if any has more than 8 bits."""

    def each() -> Iterator[Image.Image]:
        for path in paths:
            with _opened(path) as picture:
                if _is_deep(picture):
                    yield picture.copy()

    return _levels(each())


def read(source: Source, shared: Levels | None = None) -> np.ndarray:
    """What a viewer shows, as bytes (height, width, channels): one channel if it has no colour.

    Transparent parts are white, unless what is drawn is nearly white itself.
    """
    with _opened(source) as opened:
        picture = ImageOps.exif_transpose(opened)
        if _is_deep(picture):
            black, white = shared or _levels([picture]) or (0, 1)
            values = np.nan_to_num(np.asarray(picture, np.float64)) - black
            if white - black < 255:
                return to_bytes(values / (white - black))[..., None]
            return np.clip(values * 256 // (white - black + 1), 0, 255).astype(np.uint8)[..., None]
        picture = picture.convert("LA") if picture.mode == "La" else picture
        if picture.has_transparency_data:
            drawn = picture.convert("RGBA")
            grey, opacity = np.asarray(drawn.convert("LA"), float).transpose(2, 0, 1)
            is_light = (grey * opacity).sum() > _NEARLY_WHITE * opacity.sum()
            ground = Image.new("RGBA", drawn.size, "black" if is_light else "white")
            picture = Image.alpha_composite(ground, drawn)
        pixels = np.asarray(picture.convert("RGB"))
    return (pixels[..., :1] if (pixels == pixels[..., :1]).all() else pixels).copy()


def _picture(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def fit(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Scales a picture to fit that size, and centres it on black."""
    if pixels.shape[:2] == (height, width):
        return pixels
    scale = min(height / pixels.shape[0], width / pixels.shape[1])
    size = max(1, round(pixels.shape[1] * scale)), max(1, round(pixels.shape[0] * scale))
    scaled = np.atleast_3d(np.asarray(_picture(pixels).resize(size, Image.Resampling.BILINEAR)))
    return pad(scaled, height, width)


def fit_all(images: np.ndarray, side: int) -> np.ndarray:
    """As `fit`, for a batch of any values. Bytes become half floats, which keep the new greys."""
    if images.shape[1:3] == (side, side):
        return images
    scale = side / max(images.shape[1:3])

    def weights(old: int) -> np.ndarray:
        size = old, max(1, round(old * scale))
        identity = Image.fromarray(np.eye(old, dtype=np.float32))
        return np.asarray(identity.resize(size, Image.Resampling.BILINEAR))

    down, across = map(weights, images.shape[1:3])
    scaled = np.moveaxis(down @ np.moveaxis(images, 3, 1).astype(np.float32) @ across.T, 1, 3)
    return pad(scaled.astype(np.float16 if images.dtype == np.uint8 else np.float32), side, side)


def pad(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Centres one picture, or a batch, on black."""
    gaps = height - pixels.shape[-3], width - pixels.shape[-2], 0
    if not any(gaps):
        return pixels
    return np.pad(pixels, [(0, 0)] * (pixels.ndim - 3) + [(n // 2, n - n // 2) for n in gaps])


def to_bytes(values: np.ndarray) -> np.ndarray:
    return (np.clip(values, 0, 1) * 255).round().astype(np.uint8)


def to_png(pixels: np.ndarray) -> bytes:
    file = io.BytesIO()
    _picture(pixels).save(file, "PNG")
    return file.getvalue()
