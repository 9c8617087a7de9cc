"""Decodes pictures that have more than 8 bits per channel, without losing any bits.

Pillow keeps every bit only in plain grey pictures. If a picture has colour or transparency, Pillow
keeps the upper 8 bits, so that 12-bit values in a 16-bit file come out nearly black.
"""

import io
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_BIT_DEPTH_OFFSET = 24


class RawPicture(NamedTuple):
    """The values of a picture with more than 8 bits per channel, as its file stores them.

    Attributes:
        values: The pixels, of shape `(height, width, channels)`, with one channel or three.
        alpha: The opacity, of shape `(height, width)`, where 0 is transparent.
        is_premultiplied: Whether the values have been multiplied by the alpha.
        orientation: The EXIF code that tells a viewer how to turn the picture.
    """

    values: np.ndarray
    alpha: np.ndarray | None = None
    is_premultiplied: bool = False
    orientation: int = 1


def is_plain_grey(picture: Image.Image) -> bool:
    """Returns whether a picture has one channel of more than 8 bits, which Pillow reads in full."""
    return picture.mode.startswith(("I", "F"))


def decode(picture: Image.Image, file: IO[bytes]) -> RawPicture | None:
    """Decodes the file that Pillow has opened as `picture`. It returns None for 8 bits or fewer."""
    if is_plain_grey(picture):
        return RawPicture(np.asarray(ImageOps.exif_transpose(picture))[..., None])
    if picture.format == "PNG":
        return _decode_png(picture, file)
    if picture.format == "PPM" and picture.mode == "RGB":
        return _decode_ppm(picture, file)
    if (
        picture.format == "TIFF"
        and np.max(picture.getexif().get(ExifTags.Base.BitsPerSample, 1)) > 8
    ):
        return decode_tiff(file)
    return None


def _read_from(file: IO[bytes], start: int, size: int = -1) -> bytes:
    file.seek(start)
    return file.read(size)


def _decode_png(picture: Image.Image, file: IO[bytes]) -> RawPicture | None:
    if _read_from(file, _PNG_BIT_DEPTH_OFFSET, 1) != bytes([16]):
        return None
    import imagecodecs

    # Pillow goes first, because it names the cause if the file is damaged.
    picture.load()
    orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
    values = imagecodecs.png_decode(_read_from(file, 0))
    if values.shape[2] == 3:
        return RawPicture(values, orientation=orientation)
    return RawPicture(values[..., :-1], values[..., -1], orientation=orientation)


def _decode_ppm(picture: Any, file: IO[bytes]) -> RawPicture | None:
    """Reads the pixels as a grey PGM file of three times the width, which has the same bytes."""
    decoder, _, start, arguments = picture.tile[0]
    if decoder == "raw" or (largest := arguments[-1]) <= 255:
        return None
    width, height = picture.size
    header = f"{'P2' if decoder == 'ppm_plain' else 'P5'} {3 * width} {height} {largest}\n"
    # `Image.open` would count each pixel three times against its limit.
    with type(picture)(io.BytesIO(header.encode() + _read_from(file, start))) as grey:
        return RawPicture(np.asarray(grey).reshape(height, width, 3))


def decode_tiff(file: IO[bytes]) -> RawPicture | None:
    """Decodes the first page of a grey or RGB TIFF of more than 8 bits, or else returns None.

    Pillow cannot even open some of these, such as colour in floats or grey with transparency.
    """
    if _read_from(file, 0, 4) not in _TIFF_SIGNATURES:
        return None
    import tifffile

    file.seek(0)
    try:
        with tifffile.TiffFile(file) as tiff:
            page = tiff.pages.first
            channels = {tifffile.PHOTOMETRIC.MINISBLACK: 1, tifffile.PHOTOMETRIC.RGB: 3}
            count = channels.get(tifffile.PHOTOMETRIC(page.photometric))
            if not count or page.dtype is None or page.dtype.kind not in "uif":
                return None
            if page.dtype.itemsize == 1 or page.samplesperpixel < count:
                return None
            if page.size > 4 * (Image.MAX_IMAGE_PIXELS or page.size):
                raise Image.DecompressionBombError
            # The axes are separate channels, depth, height, width and interleaved channels.
            planes = page.asarray(squeeze=False)[:, 0]
            orientation = int(page.tags.valueof("Orientation", 1))
    except Image.DecompressionBombError:
        raise
    except Exception as error:  # tifffile and each of its codecs raise their own types of error.
        raise ValueError(f"it is a damaged TIFF file ({error})") from error
    values = np.moveaxis(planes, 0, -1).reshape(*planes.shape[1:3], -1)
    extra = page.extrasamples[0] if page.extrasamples else tifffile.EXTRASAMPLE.UNASSALPHA
    has_alpha = values.shape[2] > count and extra != tifffile.EXTRASAMPLE.UNSPECIFIED
    alpha = values[..., count] if has_alpha else None
    is_premultiplied = extra == tifffile.EXTRASAMPLE.ASSOCALPHA
    return RawPicture(values[..., :count], alpha, is_premultiplied, orientation)
