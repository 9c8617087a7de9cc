"""Single pictures: reading, resizing and writing them."""

import io
import warnings
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from compjax.errors import InputError

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")


def is_picture(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] in (1, 3)


def read(source: Path | IO[bytes]) -> np.ndarray:
    """Bytes of shape (height, width, channels): one channel if the picture has no colour."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(source) as opened:
                picture = ImageOps.exif_transpose(opened)
        if picture.mode.startswith("I"):  # 16 bits
            return (np.asarray(picture) >> 8).astype(np.uint8)[..., None]
        black = Image.new("RGBA", picture.size, "black")
        pixels = np.asarray(Image.alpha_composite(black, picture.convert("RGBA")))[..., :3]
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise InputError(
            f"{source} is past the limit of {Image.MAX_IMAGE_PIXELS:,} pixels."
        ) from error
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"Cannot read {source} as a picture: {error}.") from error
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
