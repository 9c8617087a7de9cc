"""MNIST (LeCun, Cortes and Burges), from its four official IDX files."""

import gzip
from typing import NamedTuple

import numpy as np

from compjax.data.download import Resource, fetch


class Images(NamedTuple):
    pixels: np.ndarray  # (count, height, width) bytes
    labels: np.ndarray


def _resource(name: str, size: int, sha256: str) -> Resource:
    url = f"https://storage.googleapis.com/cvdf-datasets/mnist/{name}"
    return Resource(f"mnist/{name}", url, size, sha256)


FILES = (
    _resource(
        "train-images-idx3-ubyte.gz",
        9912422,
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    ),
    _resource(
        "train-labels-idx1-ubyte.gz",
        28881,
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    ),
    _resource(
        "t10k-images-idx3-ubyte.gz",
        1648877,
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    ),
    _resource(
        "t10k-labels-idx1-ubyte.gz",
        4542,
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    ),
)


def _read(resource: Resource) -> np.ndarray:
    """An IDX file of bytes: a 4-byte tag that ends in the rank, big-endian sizes, the values."""
    content = gzip.decompress(fetch(resource).read_bytes())
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def load() -> tuple[Images, Images]:
    """The 60,000 training images and the 10,000 test images."""
    arrays = [_read(resource) for resource in FILES]
    return Images(*arrays[:2]), Images(*arrays[2:])
