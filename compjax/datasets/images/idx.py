"""Reads labelled images from IDX files, the format of MNIST and its relatives."""

import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from compjax.datasets.files import MAX_ARRAY_BYTES, opened, too_large
from compjax.errors import InputError

_NAME_PATTERNS = {"train": "train", "test": "t10k|test"}


class Images(NamedTuple):
    """A batch of images, with the class of each.

    Attributes:
        pixels: The images, as bytes of shape `(count, height, width, channels)`.
        labels: The classes, as integers of shape `(count,)`.

    Examples:
        >>> import numpy as np
        >>> from compjax import datasets
        >>> images = datasets.Images(np.zeros((3, 8, 8, 1), np.uint8), np.array([0, 1, 0]))
        >>> images.take(images.labels == 0).pixels.shape
        (2, 8, 8, 1)
    """

    pixels: np.ndarray
    labels: np.ndarray

    def take(self, chosen: np.ndarray | slice) -> "Images":
        """Returns the images that a NumPy index, mask or slice selects, with their labels."""
        return Images(self.pixels[chosen], self.labels[chosen])


def read(path: Path, ranks: tuple[int, ...]) -> np.ndarray:
    """Reads an IDX file of bytes, whose number of dimensions must be one of `ranks`.

    The file has a 4-byte tag that ends in the rank, a big-endian size for each dimension, and then
    the values.
    """
    with opened(path) as file:
        tag = file.read(4)
        if tag not in [bytes([0, 0, 8, rank]) for rank in ranks]:
            raise InputError(f"{path} is not an IDX file of bytes with {ranks[0]} dimension(s).")
        shape = [int.from_bytes(file.read(4)) for _ in range(tag[3])]
        if (size := math.prod(shape)) > MAX_ARRAY_BYTES:
            raise too_large(path, MAX_ARRAY_BYTES)
        content = file.read(size + 1)
    if len(content) != size:
        raise InputError(f"{path} is cut off or damaged: its header promises the shape {shape}.")
    if not size:
        raise InputError(f"{path} is empty.")
    return np.frombuffer(content, np.uint8).reshape(shape)


def read_labelled(images: Path, labels: Path) -> Images:
    """Reads an IDX file of images, and the IDX file of their labels."""
    pixels, classes = read(images, (3, 4)), read(labels, (1,))
    if len(pixels) != len(classes):
        raise InputError(
            f"{images} has {len(pixels):,} images, and {labels} has {len(classes):,} labels."
        )
    return Images(pixels.reshape(*pixels.shape[:3], -1), classes)


def files(folder: Path) -> list[Path]:
    """Lists the files in a folder that are named like IDX files."""
    found = (path for path in folder.iterdir() if re.search(r"idx\d", path.name, re.IGNORECASE))
    return sorted(path for path in found if path.is_file() and not path.name.startswith("."))


def load(folder: Path) -> tuple[Images, Images]:
    """Reads the training and test images from four files that are named as MNIST's are."""

    def find(half: str, kind: str) -> Path:
        pattern = re.compile(rf"({_NAME_PATTERNS[half]}).*{kind}", re.IGNORECASE)
        # A file that is there both gzipped and unpacked counts once.
        found = {p.name.removesuffix(".gz"): p for p in files(folder) if pattern.search(p.name)}
        if len(found) != 1:
            had = ", ".join(found) or "none"
            raise InputError(f"{folder} must hold one IDX file of {half} {kind}, and has {had}.")
        return found.popitem()[1]

    train, test = (
        read_labelled(find(half, "images"), find(half, "labels")) for half in _NAME_PATTERNS
    )
    return train, test
