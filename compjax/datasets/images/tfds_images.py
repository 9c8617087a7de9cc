"""Reads labelled images from a data set that tensorflow-datasets has prepared on this disk."""

import contextlib
import io
import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from compjax.datasets.images import pictures
from compjax.datasets.images.high_bit_depth import RawPicture
from compjax.errors import InputError


class Prepared(NamedTuple):
    """A prepared data set, whose images are decoded as its splits are iterated.

    Attributes:
        names: The name of each class.
        splits: The training split, and the test split if there is one. Each yields a description
            of an image for messages, its pixels and its class.
        largest_split: The number of images in the larger split.
        levels: The values of black and white, if training images have more than 8 bits per channel.
    """

    names: Sequence[str]
    splits: list[Iterable[tuple[object, np.ndarray, int]]]
    largest_split: int
    levels: pictures.Levels | None


def _records(path: Path) -> Iterator[bytes]:
    """Yields the records of a TFRecord file, for which tensorflow-datasets would need TensorFlow.

    Each record consists of its length (8 bytes), a checksum (4), its content and a checksum (4).
    """
    with path.open("rb") as file:
        while head := file.read(12):
            size = struct.unpack("<Q", head[:8])[0] if len(head) == 12 else None
            if size is None or file.tell() + size + 4 > path.stat().st_size:
                raise InputError(f"{path} is cut off or damaged. Prepare the data set again.")
            yield file.read(size + 4)[:size]


def load(name: str) -> Prepared:
    """Finds a data set's training split and any test split.

    It uses only the files under `TFDS_DATA_DIR` or `~/tensorflow_datasets`.
    """
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core import read_only_builder, registered

    try:
        builder = read_only_builder.builder_from_files(name, data_dir=os.getenv("TFDS_DATA_DIR"))
    except (registered.DatasetNotFoundError, ValueError) as error:
        raise InputError(
            f"tfds:{name} is not prepared on this disk. Set TFDS_DATA_DIR to where it is, or run "
            f"`tfds build {name}` in an environment that has TensorFlow."
        ) from error
    info = builder.info

    def feature(kind: type, usual: str) -> str:
        """Returns the key of the one feature of this kind, preferring a supervised or usual key."""
        keys = [key for key, each in info.features.items() if isinstance(each, kind)]
        chosen = [key for key in keys if key in (*(info.supervised_keys or ()), usual)] or keys
        if len(chosen) != 1 or "train" not in info.splits:
            raise InputError(f"tfds:{name} needs a train split with one image and one class label.")
        return chosen[0]

    image, label = feature(tfds.features.Image, "image"), feature(tfds.features.ClassLabel, "label")

    def examples(split: str) -> Iterator[Any]:
        """Yields examples with undecoded images, because tensorflow-datasets ignores palettes."""
        decoders = {image: tfds.decode.SkipDecoding()}
        try:
            if info.file_format in (None, tfds.core.FileFormat.TFRECORD):
                records = (r for path in info.splits[split].filepaths for r in _records(Path(path)))
                for record in records:
                    yield info.features.deserialize_example_np(record, decoders=decoders)
            else:
                yield from builder.as_data_source(split, decoders=decoders)
        except InputError:
            raise
        except Exception as error:  # protobuf and each file format raise their own types.
            cause = str(error).partition("\n")[0]
            raise InputError(f"Cannot read the {split} split of tfds:{name}: {cause}") from error

    @contextlib.contextmanager
    def decoding(split: str, where: str) -> Iterator[None]:
        try:
            yield
        except (InputError, TypeError) as error:
            raise InputError(f"Cannot read the {split} split: {where} is damaged.") from error

    def high_bit_depth_images() -> Iterator[RawPicture]:
        for number, example in enumerate(examples("train")):
            with decoding("train", f"tfds:{name}, train image {number}"):
                raw = pictures.read_high_bit_depth(io.BytesIO(example[image]))
            if raw:
                yield raw

    levels = pictures.shared_levels(high_bit_depth_images())

    def stream(split: str) -> Iterator[tuple[object, np.ndarray, int]]:
        count, promised = 0, info.splits[split].num_examples
        for count, example in enumerate(examples(split), start=1):
            where = f"tfds:{name}, {split} image {count - 1}"
            if example[label] < 0:
                raise InputError(f"{where} has no label.")
            with decoding(split, where):
                pixels = pictures.read(io.BytesIO(example[image]), levels)
            yield where, pixels, int(example[label])
        if count != promised:
            raise InputError(
                f"tfds:{name} is cut off or damaged: its {split} split has {count:,} of its "
                f"{promised:,} images. Prepare the data set again."
            )

    def has_labels(split: str) -> bool:
        return split in info.splits and next(examples(split), {label: 0})[label] >= 0

    test = next(filter(has_labels, ("test", "validation")), None)
    splits = ["train", test] if test else ["train"]
    largest = max(info.splits[split].num_examples for split in splits)
    return Prepared(info.features[label].names, list(map(stream, splits)), largest, levels)
