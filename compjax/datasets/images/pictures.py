"""Single pictures: reading, resizing and writing them."""

import contextlib
import io
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from compjax.datasets.images import high_bit_depth
from compjax.datasets.images.high_bit_depth import DeepPicture
from compjax.datasets.limits import MAX_SIDE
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
OWN_LEVELS: Levels = (0, 0)
"""The levels of a set with no deep picture. A deep picture that comes later is read by its own."""


def is_picture(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] in (1, 3)


@contextlib.contextmanager
def _opened(source: Source) -> Iterator[IO[bytes]]:
    """Opens a picture's file, and turns whatever goes wrong in decoding it into a message."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with (
                source.open("rb")
                if isinstance(source, Path)
                else contextlib.nullcontext(source) as file
            ):
                yield file
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise InputError(
            f"{source} has more than {Image.MAX_IMAGE_PIXELS:,} pixels, which is too many to "
            f"decode. Replace it with a copy of at most {MAX_SIDE} a side."
        ) from error
    except (OSError, ValueError, SyntaxError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        if isinstance(source, Path) and source.is_file() and not source.stat().st_size:
            cause = "it is an empty file"
        elif isinstance(error, UnidentifiedImageError):
            cause = "it is damaged, or its format is unknown"
        raise InputError(
            f"Cannot read {source} as a picture: {cause}. Replace or remove it."
        ) from error


def _decode(file: IO[bytes], upper_bytes: bool = False) -> Image.Image | DeepPicture:
    """Decodes a deep picture. Any other is only opened, and is decoded when its pixels are used."""
    try:
        picture = Image.open(file)
    except UnidentifiedImageError:
        if deep := high_bit_depth.decode_tiff(file):
            return deep
        raise
    if upper_bytes and not high_bit_depth.is_plain_grey(picture):
        return picture
    return high_bit_depth.decode(picture, file) or picture


def shared_levels(pictures: Iterable[DeepPicture]) -> Levels | None:
    """Returns the values of black and white that these pictures share, or None for no pictures.

    Black is 0 unless a value is lower. White is 1 for floats, or else the largest value of 8, 10,
    12 or more bits, as the brightest visible pixel needs.
    """
    ranges = []
    for values, alpha, *_ in pictures:
        visible = np.nan_to_num(values if alpha is None else values[alpha > 0], posinf=0, neginf=0)
        if visible.size:
            low, high = float(visible.min()), float(visible.max())
            ranges.append((min(low, 0), high, values.dtype.kind == "f"))
    if not ranges:
        return None
    lows, highs, floats = zip(*ranges, strict=True)
    black, span = min(lows), max(highs) - min(lows)
    if all(floats) and (black or span < 2):
        return black, black + (span if black else max(span, 1))
    bits = max(8, int(span).bit_length())
    return black, black + 2 ** (bits + bits % 2) - 1


def read_deep(source: Source) -> DeepPicture | None:
    """Returns a picture's stored values if they have more than 8 bits, and otherwise None."""
    with _opened(source) as file:
        picture = _decode(file)
    return picture if isinstance(picture, DeepPicture) else None


def _channel_to_bytes(channel: np.ndarray, black: float, white: float) -> np.ndarray:
    values = np.nan_to_num(channel.astype(np.float64)) - black
    if white - black < 255:
        return to_bytes(values / (white - black))
    return np.clip(values * 256 // (white - black + 1), 0, 255).astype(np.uint8)


def _to_eight_bits(deep: DeepPicture, shared: Levels | None) -> Image.Image:
    black, white = shared if shared and shared != OWN_LEVELS else shared_levels([deep]) or (0, 1)
    channels = [_channel_to_bytes(x, black, white) for x in np.moveaxis(deep.values, 2, 0)]
    mode = "L" if len(channels) == 1 else "RGB"
    if deep.alpha is not None:
        # Beside 12-bit values, some programs write 4,095 for opaque, and others 65,535.
        opaque = 1 if deep.alpha.dtype.kind == "f" else np.iinfo(deep.alpha.dtype).max
        is_like_values = deep.alpha.dtype.kind != "f" and deep.alpha.max() <= white
        channels.append(_channel_to_bytes(deep.alpha, 0, white if is_like_values else opaque))
        mode += "a" if deep.is_premultiplied else "A"
    picture = Image.frombytes(mode, deep.values.shape[1::-1], np.dstack(channels).tobytes())
    picture.getexif()[ExifTags.Base.Orientation] = deep.orientation
    return picture


def read(source: Source, shared: Levels | None = None, upper_bytes: bool = False) -> np.ndarray:
    """What a viewer shows, as bytes (height, width, channels): one channel if it has no colour.

    Transparent parts are white, unless what is drawn is nearly white itself.

    Args:
        source: The picture's file.
        shared: The values of black and white for a picture of more than 8 bits. By default, the
            picture's own values decide.
        upper_bytes: Whether a picture of 16 bits with several channels is cut to its upper 8 bits
            instead, whatever its levels.
    """
    with _opened(source) as file:
        decoded = _decode(file, upper_bytes)
        picture = _to_eight_bits(decoded, shared) if isinstance(decoded, DeepPicture) else decoded
        picture = ImageOps.exif_transpose(picture)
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
