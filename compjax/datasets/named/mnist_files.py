"""Loads MNIST (LeCun, Cortes and Burges) from its four official IDX files."""

import functools

from compjax.datasets.images.idx import read_labelled
from compjax.datasets.images.image_sets import ImageSet
from compjax.datasets.named.download import Resource, fetch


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


@functools.cache
def mnist() -> ImageSet:
    """Loads the 60,000 training and 10,000 test digits from `COMPJAX_DATA_DIR` or a download.

    Examples:
        >>> from compjax import datasets
        >>> datasets.mnist().test.pixels.shape
        (10000, 28, 28, 1)
    """
    paths = [fetch(resource) for resource in FILES]
    return ImageSet(read_labelled(*paths[:2]), read_labelled(*paths[2:]), tuple("0123456789"))
